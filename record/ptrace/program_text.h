/* The executable segments of a program or library, and a decoder for them. No debuginfo is read. */
#pragma once

#include "arch/decoder.h"
#include "debuginfo/elf_file.h"

struct text_segment {
	uint64_t address, size; /* at link time */
	uint64_t offset;	/* in the file */
};

struct program_text {
	struct elf_file *file;
	const uint8_t *bytes; /* of the whole file */
	GArray *segments;     /* of struct text_segment */
	struct decoder decoder;
};

/* Fails if the file is not one that this machine runs natively. */
struct program_text *program_text_open(const char *path, GError **error);
void program_text_free(struct program_text *text);

typedef struct program_text ProgramText;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ProgramText, program_text_free)

/* The bytes at `address`, or NULL unless one executable segment holds all `size` of them. */
const uint8_t *program_text_at(const struct program_text *text, uint64_t address, size_t size);

bool program_text_decode(struct program_text *text, uint64_t address,
			 struct instruction *instruction);

/* Calls `visit` for each function that the file's symbol tables define. */
typedef void symbol_visitor(const char *name, const GElf_Sym *symbol, void *data);
void program_text_each_function(const struct program_text *text, symbol_visitor *visit, void *data);
