/* How a decoder reads a kernel, module or program, without knowing about ELF or DWARF. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* What a module's relocation points at. */
struct code_relocation {
	uint64_t address;      /* of the field that it fills in */
	uint64_t target;       /* symbol plus addend; meaningless if `undefined` */
	const char *undefined; /* the symbol's name if the module does not define it, else NULL */
};

/* Addresses are link-time ones. Each function takes `file` as its first argument. */
struct code_image {
	const char *path;  /* for messages */
	uint32_t machine;  /* the ELF machine */
	bool user;	   /* it gets uprobes, not kprobes */
	bool relocatable;  /* it is a module, whose addresses are filled in by relocations */
	bool shadow_stack; /* it is marked as able to run with a shadow stack */
	void *file;
	/* Whether any section covers `address`. */
	bool (*holds)(void *file, uint64_t address);
	/* The executable bytes at `address` and how many follow in their section, or NULL. */
	const uint8_t *(*code_at)(void *file, uint64_t address, size_t *size);
	/* Reads `size` bytes of any section in the file's byte order, and extends their sign. */
	bool (*read_number)(void *file, uint64_t address, size_t size, int64_t *number);
	/* Finds a module's first relocation of a field in [start, end). */
	bool (*relocation_in)(void *file, uint64_t start, uint64_t end,
			      struct code_relocation *relocation);
	/* The name and start of the function symbol that covers `address`, or NULL. */
	const char *(*symbol_at)(void *file, uint64_t address, uint64_t *start);
};
