#include "record/ptrace/program_text.h"

#include "lib/util/error.h"
#include "record/ptrace/tracee.h"

static const uint8_t *text_code_at(void *file, uint64_t address, size_t *size)
{
	const struct program_text *text = file;

	array_each (struct text_segment, segment, text->segments)
		if (address - segment->address < segment->size) {
			*size = segment->size - (address - segment->address);
			return text->bytes + segment->offset + (address - segment->address);
		}
	return NULL;
}

static bool text_has_no_relocation(void *file G_GNUC_UNUSED, uint64_t start G_GNUC_UNUSED,
				   uint64_t end G_GNUC_UNUSED,
				   struct code_relocation *relocation G_GNUC_UNUSED)
{
	return false;
}

static const char *text_has_no_symbol(void *file G_GNUC_UNUSED, uint64_t address G_GNUC_UNUSED,
				      uint64_t *start G_GNUC_UNUSED)
{
	return NULL;
}

static void text_read_segments(struct program_text *text)
{
	size_t size = 0;
	GElf_Phdr header;

	text->bytes = (const uint8_t *)elf_rawfile(text->file->elf, &size);
	for (int i = 0; gelf_getphdr(text->file->elf, i, &header); i++)
		if (header.p_type == PT_LOAD && header.p_flags & PF_X && header.p_offset <= size &&
		    header.p_filesz <= size - header.p_offset)
			array_add(struct text_segment, text->segments, .address = header.p_vaddr,
				  .size = header.p_filesz, .offset = header.p_offset);
}

struct program_text *program_text_open(const char *path, GError **error)
{
	g_autoptr(ProgramText) text = g_new0(struct program_text, 1);

	text->segments = array_new(struct text_segment);
	text->file = elf_file_open(path, error);
	if (!text->file)
		return NULL;
	if (text->file->image || text->file->header.e_machine != tracee_machine() ||
	    text->file->header.e_ident[EI_CLASS] != ELFCLASS64) {
		(void)fail(error, "%s is not a 64-bit program for this machine", path);
		return NULL;
	}
	text_read_segments(text);

	struct code_image image = { .path = text->file->path,
				    .machine = tracee_machine(),
				    .user = true,
				    .file = text,
				    .code_at = text_code_at,
				    .relocation_in = text_has_no_relocation,
				    .symbol_at = text_has_no_symbol };

	return decoder_open(&text->decoder, image, error) ? g_steal_pointer(&text) : NULL;
}

void program_text_free(struct program_text *text)
{
	if (!text)
		return;
	decoder_close(&text->decoder);
	elf_file_free(text->file);
	g_array_unref(text->segments);
	g_free(text);
}

const uint8_t *program_text_at(const struct program_text *text, uint64_t address, size_t size)
{
	size_t left = 0;
	const uint8_t *bytes = text_code_at((void *)text, address, &left);

	return size <= left ? bytes : NULL;
}

bool program_text_decode(struct program_text *text, uint64_t address,
			 struct instruction *instruction)
{
	return decoder_decode(&text->decoder, address, UINT64_MAX, instruction);
}

void program_text_each_function(const struct program_text *text, symbol_visitor *visit, void *data)
{
	Elf_Scn *table = elf_file_section_of_type(text->file, SHT_SYMTAB)
				 ?: elf_file_section_of_type(text->file, SHT_DYNSYM);
	Elf_Data *symbols = table ? elf_getdata(table, NULL) : NULL;
	GElf_Shdr header;
	GElf_Sym symbol;

	if (!symbols || !gelf_getshdr(table, &header))
		return;
	for (int i = 0; gelf_getsym(symbols, i, &symbol); i++) {
		int type = GELF_ST_TYPE(symbol.st_info);
		bool wanted =
			symbol.st_shndx != SHN_UNDEF && (type == STT_FUNC || type == STT_GNU_IFUNC);
		const char *name =
			wanted ? elf_strptr(text->file->elf, header.sh_link, symbol.st_name) : NULL;

		if (name)
			visit(name, &symbol, data);
	}
}
