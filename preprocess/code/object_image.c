#include "preprocess/code/object_image.h"

#include <gelf.h>
#include <string.h>

#include "arch/arch.h"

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

static uint64_t read_word(struct object *object, uint64_t address)
{
	int64_t number;

	return object_read_number(object, address, sizeof(number), &number) ? number : 0;
}

/* Linkers put the relative relocations first, by address. */
static uint64_t relative_addend(struct object *object, uint64_t address)
{
	const struct section *table = object_section_named(object, ".rela.dyn");
	uint64_t low = 0, high = table ? table->size / sizeof(Elf64_Rela) : 0;

	while (low < high) {
		uint64_t middle = low + (high - low) / 2;
		uint64_t entry = table->address + middle * sizeof(Elf64_Rela);
		uint64_t field = read_word(object, entry + offsetof(Elf64_Rela, r_offset));
		bool relative = read_word(object, entry + offsetof(Elf64_Rela, r_info)) ==
				arch_find(object->machine)->relocations.relative;

		if (relative && field == address)
			return read_word(object, entry + offsetof(Elf64_Rela, r_addend));
		if (relative && field < address)
			low = middle + 1;
		else
			high = middle;
	}
	return 0;
}

uint64_t object_read_pointer(struct object *object, uint64_t address)
{
	const struct relocation *relocation = object_relocation_in(object, address, address + 1);

	if (relocation)
		return relocation->undefined ? 0 : relocation->target;
	/* lld, and the build of an arm64 kernel, leave zeros where the loader will write. */
	return read_word(object, address) ?: relative_addend(object, address);
}

/* Linkers give .rela.plt an entry for each slot, in the order of the slots. */
const char *object_import_name(struct object *object, uint64_t slot)
{
	const struct section *table = object_section_named(object, ".rela.plt");
	const struct section *symbols = object_section_named(object, ".dynsym");
	const struct section *names = object_section_named(object, ".dynstr");
	int64_t name;

	if (!table || !symbols || !names || !names->bytes || !names->size ||
	    names->bytes[names->size - 1])
		return NULL;

	uint64_t index = (slot - read_word(object, table->address)) / sizeof(uint64_t);
	uint64_t entry = table->address + index * sizeof(Elf64_Rela);

	if (index >= table->size / sizeof(Elf64_Rela) || read_word(object, entry) != slot)
		return NULL;

	uint64_t symbol = ELF64_R_SYM(read_word(object, entry + offsetof(Elf64_Rela, r_info)));

	return object_read_number(object, symbols->address + symbol * sizeof(Elf64_Sym),
				  sizeof(Elf64_Word), &name) &&
			       name > 0 && (uint64_t)name < names->size
		       ? (const char *)names->bytes + name
		       : NULL;
}

static bool image_holds(void *file, uint64_t address)
{
	return object_section_at(file, address);
}

static const uint8_t *image_code_at(void *file, uint64_t address, size_t *size)
{
	const struct section *section = object_section_at(file, address);

	if (!section || !section->bytes || !section->executable)
		return NULL;
	*size = section->size - (address - section->address);
	return section->bytes + (address - section->address);
}

static bool image_read_number(void *file, uint64_t address, size_t size, int64_t *number)
{
	return object_read_number(file, address, size, number);
}

static bool image_relocation_in(void *file, uint64_t start, uint64_t end,
				struct code_relocation *relocation)
{
	const struct relocation *found = object_relocation_in(file, start, end);

	if (found)
		*relocation = (struct code_relocation){ .address = found->address,
							.target = found->target,
							.undefined = found->undefined };
	return found;
}

static const char *image_symbol_at(void *file, uint64_t address, uint64_t *start)
{
	const struct symbol *symbol = object_symbol_at(file, address);

	if (!symbol)
		return NULL;
	*start = symbol->address;
	return symbol->name;
}

static uint32_t word_at(const struct object *object, const uint8_t *bytes)
{
	uint32_t word;

	memcpy(&word, bytes, sizeof(word));
	return object->big_endian ? GUINT32_FROM_BE(word) : GUINT32_FROM_LE(word);
}

/* A GNU property is a type, a size, and data that is padded to 8 bytes. Gives 0 if it is absent. */
static uint32_t property_find(const struct object *object, const uint8_t *bytes, size_t size,
			      uint32_t type)
{
	for (size_t at = 0; at + 12 <= size;
	     at += 8 + ((size_t)word_at(object, bytes + at + 4) + 7) / 8 * 8)
		if (word_at(object, bytes + at) == type)
			return word_at(object, bytes + at + 8);
	return 0;
}

/* The loader goes by the program headers, which a file has even without sections. */
static bool object_uses_shadow_stack(struct object *object)
{
	const struct arch *arch = arch_find(object->machine);
	Elf *elf = object->kind == OBJECT_USER && arch ? object_code_elf(object) : NULL;
	uint32_t features = 0;
	GElf_Phdr segment;

	for (int i = 0; elf && gelf_getphdr(elf, i, &segment); i++) {
		Elf_Data *notes =
			(segment.p_type == PT_NOTE || segment.p_type == PT_GNU_PROPERTY) &&
					segment.p_align == 8
				? elf_getdata_rawchunk(elf, (int64_t)segment.p_offset,
						       segment.p_filesz, ELF_T_NHDR8)
				: NULL;
		size_t name, data;
		GElf_Nhdr note;

		for (size_t at = 0; notes && (at = gelf_getnote(notes, at, &note, &name, &data));)
			if (note.n_type == NT_GNU_PROPERTY_TYPE_0)
				features |=
					property_find(object, (const uint8_t *)notes->d_buf + data,
						      note.n_descsz, arch->feature_property);
	}
	return elf && features & arch->shadow_stack_feature;
}

struct code_image object_image(struct object *object)
{
	return (struct code_image){
		.path = object->path,
		.machine = object->machine,
		.user = object->kind == OBJECT_USER,
		.relocatable = object->kind == OBJECT_MODULE,
		.shadow_stack = object_uses_shadow_stack(object),
		.file = object,
		.holds = image_holds,
		.code_at = image_code_at,
		.read_number = image_read_number,
		.relocation_in = image_relocation_in,
		.symbol_at = image_symbol_at,
	};
}
