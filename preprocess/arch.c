#include "preprocess/arch.h"

#include "lib/error.h"

static const struct arch *const arches[] = { &arch_x86 };

bool decoder_open(struct decoder *decoder, struct object *object, GError **error)
{
	*decoder = (struct decoder){ .object = object };
	for (size_t i = 0; i < G_N_ELEMENTS(arches); i++)
		if (arches[i]->machine == object->machine)
			decoder->arch = arches[i];
	if (!decoder->arch)
		return fail(error,
			    "%s is for a machine that linetrace cannot decode (ELF machine %u)",
			    object->path, object->machine);

	cs_err cause = cs_open(decoder->arch->capstone_arch, decoder->arch->capstone_mode,
			       &decoder->capstone);

	if (cause != CS_ERR_OK)
		return fail(error, "cannot decode %s: %s", object->path, cs_strerror(cause));
	if (decoder->arch->capstone_detail)
		cs_option(decoder->capstone, CS_OPT_DETAIL, CS_OPT_ON);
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

void decoder_relocate(const struct decoder *decoder, struct instruction *instruction,
		      uint64_t origin)
{
	const struct relocation *relocation = object_relocation_in(
		decoder->object, instruction->address, instruction->address + instruction->size);

	if (!relocation)
		return;
	instruction->callee = relocation->undefined;
	instruction->target =
		relocation->undefined ? 0 : relocation->target + origin - relocation->address;
}

static void name_callee(struct decoder *decoder, struct instruction *instruction)
{
	const struct symbol *symbol =
		instruction->target ? object_symbol_at(decoder->object, instruction->target) : NULL;

	if (symbol && symbol->address == instruction->target)
		instruction->callee = symbol->name;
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
	const struct section *section = object_section_at(decoder->object, address);

	*instruction = (struct instruction){ .address = address };
	if (!section || !section->bytes || !section->executable || address >= end)
		return false;

	uint64_t offset = address - section->address;

	if (!decoder->arch->decode(decoder, section->bytes + offset,
				   MIN(end - address, section->size - offset), instruction))
		return false;
	name_callee(decoder, instruction);
	return true;
}

bool object_read_number(struct object *object, uint64_t address, size_t size, int64_t *number)
{
	const struct section *section = object_section_at(object, address);

	if (!section || !section->bytes || section->size - (address - section->address) < size)
		return false;

	const uint8_t *bytes = section->bytes + (address - section->address);
	uint64_t bits = bytes[object->big_endian ? 0 : size - 1] & 0x80 ? UINT64_MAX : 0;

	for (size_t i = 0; i < size; i++)
		bits = bits << 8 | bytes[object->big_endian ? i : size - 1 - i];
	*number = (int64_t)bits;
	return true;
}
