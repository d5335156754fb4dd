#include "arch/arch.h"

#include <elf.h>

#include "lib/util/error.h"

static const struct arch *const arches[] = { &arch_x86, &arch_arm64, &arch_s390x };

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
	if (!decoder->arch->capstone_arch)
		return true;

	cs_err cause = cs_open(decoder->arch->capstone_arch, decoder->arch->capstone_mode,
			       &decoder->capstone);

	if (cause != CS_ERR_OK)
		return fail(error, "cannot decode %s: %s", object->path, cs_strerror(cause));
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

uint64_t decoder_relocate_reference(const struct decoder *decoder,
				    const struct instruction *instruction, uint64_t origin,
				    uint64_t unrelocated)
{
	const struct relocation *relocation = object_relocation_in(
		decoder->object, instruction->address, instruction->address + instruction->size);

	if (!relocation)
		return unrelocated;
	if (relocation->undefined)
		return 0;
	return relocation->target + (origin ? origin - relocation->address : 0);
}

static uint64_t read_word(struct object *object, uint64_t address)
{
	int64_t number;

	return object_read_number(object, address, sizeof(number), &number) ? number : 0;
}

/* Linkers put the relative relocations first, by address. */
static uint64_t relative_addend(const struct decoder *decoder, uint64_t address)
{
	struct object *object = decoder->object;
	const struct section *table = object_section_named(object, ".rela.dyn");
	uint64_t low = 0, high = table ? table->size / sizeof(Elf64_Rela) : 0;

	while (low < high) {
		uint64_t middle = low + (high - low) / 2;
		uint64_t entry = table->address + middle * sizeof(Elf64_Rela);
		uint64_t field = read_word(object, entry + offsetof(Elf64_Rela, r_offset));
		bool relative = read_word(object, entry + offsetof(Elf64_Rela, r_info)) ==
				decoder->arch->relative_relocation;

		if (relative && field == address)
			return read_word(object, entry + offsetof(Elf64_Rela, r_addend));
		if (relative && field < address)
			low = middle + 1;
		else
			high = middle;
	}
	return 0;
}

uint64_t decoder_read_pointer(const struct decoder *decoder, uint64_t address)
{
	const struct relocation *relocation =
		object_relocation_in(decoder->object, address, address + 1);

	if (relocation)
		return relocation->undefined ? 0 : relocation->target;
	/* lld, and the build of an arm64 kernel, leave zeros where the loader will write. */
	return read_word(decoder->object, address) ?: relative_addend(decoder, address);
}

static void name_callee(struct decoder *decoder, struct instruction *instruction)
{
	const struct symbol *symbol =
		instruction->target ? object_symbol_at(decoder->object, instruction->target) : NULL;

	/*
	 * x86's retpolines have no size of their own, and are known by the array that holds them.
	 */
	if (symbol && (symbol->address == instruction->target ||
		       g_str_has_suffix(symbol->name, "_thunk_array")))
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
