#include "arch/decoder.h"

#include "arch/hazards.h"
#include "lib/util/error.h"

bool decoder_open(struct decoder *decoder, struct code_image image, GError **error)
{
	*decoder = (struct decoder){ .arch = arch_find(image.machine), .image = image };
	if (!decoder->arch)
		return fail(error,
			    "%s is for a machine that linetrace cannot decode (ELF machine %u)",
			    image.path, image.machine);
	if (!decoder->arch->capstone_arch)
		return true;

	cs_err cause = cs_open(decoder->arch->capstone_arch, decoder->arch->capstone_mode,
			       &decoder->capstone);

	if (cause != CS_ERR_OK)
		return fail(error, "cannot decode %s: %s", image.path, cs_strerror(cause));
	decoder->scratch = cs_malloc(decoder->capstone);
	return true;
}

void decoder_close(struct decoder *decoder)
{
	if (!decoder->scratch)
		return;
	cs_free(g_steal_pointer(&decoder->scratch), 1);
	cs_close(&decoder->capstone);
}

bool decoder_disassemble(struct decoder *decoder, const uint8_t *bytes, size_t size,
			 uint64_t address)
{
	return cs_disasm_iter(decoder->capstone, &bytes, &size, &address, decoder->scratch);
}

static bool relocation_find(const struct decoder *decoder, const struct instruction *instruction,
			    struct code_relocation *relocation)
{
	return decoder->image.relocation_in(decoder->image.file, instruction->address,
					    instruction->address + instruction->size, relocation);
}

void decoder_relocate(const struct decoder *decoder, struct instruction *instruction,
		      uint64_t origin)
{
	struct code_relocation relocation;

	if (!relocation_find(decoder, instruction, &relocation))
		return;
	instruction->callee = relocation.undefined;
	instruction->target =
		relocation.undefined ? 0 : relocation.target + origin - relocation.address;
}

uint64_t decoder_relocate_reference(const struct decoder *decoder,
				    const struct instruction *instruction, uint64_t origin,
				    uint64_t unrelocated)
{
	struct code_relocation relocation;

	if (!relocation_find(decoder, instruction, &relocation))
		return unrelocated;
	if (relocation.undefined)
		return 0;
	return relocation.target + (origin ? origin - relocation.address : 0);
}

static void name_callee(struct decoder *decoder, struct instruction *instruction)
{
	const struct code_image *image = &decoder->image;
	uint64_t start = 0;
	const char *name = instruction->target
				   ? image->symbol_at(image->file, instruction->target, &start)
				   : NULL;

	/* x86's retpolines have no size of their own, and are known by the array they are in. */
	if (name && (start == instruction->target || g_str_has_suffix(name, "_thunk_array")))
		instruction->callee = name;
	if (!instruction->callee)
		return;
	if (g_str_has_prefix(instruction->callee, "__SCT__"))
		instruction->hazard = "it is a static call, which the kernel rewrites";
	if (decoder->arch->refine)
		decoder->arch->refine(decoder, instruction);
}

bool decoder_decode(struct decoder *decoder, uint64_t address, uint64_t end,
		    struct instruction *instruction)
{
	size_t size = 0;
	const uint8_t *bytes = decoder->image.code_at(decoder->image.file, address, &size);

	*instruction = (struct instruction){ .address = address };
	if (!bytes || address >= end ||
	    !decoder->arch->decode(decoder, bytes, MIN(end - address, size), instruction))
		return false;
	/* Older kernels emulate the call without the shadow stack, so its return is fatal. */
	if (instruction->kind == INSTRUCTION_CALL && decoder->image.shadow_stack &&
	    !instruction->hazard)
		instruction->hazard = HAZARD_SHADOW_STACK;
	name_callee(decoder, instruction);
	return true;
}
