/*
 * Which build a booted kernel and each of its modules is, and where they are loaded. It is plain
 * data: record/host/running_kernel.h reads it from this machine, and a recording can hold
 * another's.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

struct loaded_section {
	char *name;
	uint64_t address;
};

struct loaded_module {
	char *name;
	char *build_id; /* "" if it has none */
	uint64_t base, size;
	GArray *sections; /* struct loaded_section */
	bool is_loading;  /* it still has its init sections */
};

/* An address is 0 if it is hidden, or was not read. */
struct kernel_layout {
	char *release;	    /* as `uname -r` prints it */
	char *build_id;	    /* "" if it has none */
	uint64_t text;	    /* the address of _stext */
	GPtrArray *modules; /* struct loaded_module */

	/* These two are too large to copy beforehand. They are NULL unless the kernel runs here. */
	char *(*read_symbols)(void); /* the text of kallsyms, or NULL */
	int (*open_memory)(void);    /* a descriptor of kcore, or -1 and errno */
};

/* These copy their strings. */
struct kernel_layout *kernel_layout_new(const char *release, const char *build_id, uint64_t text);
struct loaded_module *kernel_layout_add_module(struct kernel_layout *layout, const char *name,
					       const char *build_id, uint64_t base, uint64_t size);
void loaded_module_add_section(struct loaded_module *module, const char *name, uint64_t address);

void kernel_layout_free(struct kernel_layout *layout);

typedef struct kernel_layout KernelLayout;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(KernelLayout, kernel_layout_free)

/* The module of that name, or the one whose [base, base + size) holds `address`; or NULL. */
const struct loaded_module *kernel_layout_module(const struct kernel_layout *layout,
						 const char *name);
const struct loaded_module *kernel_layout_module_at(const struct kernel_layout *layout,
						    uint64_t address);

/* The address of a module's section, or 0. */
uint64_t loaded_module_section(const struct loaded_module *module, const char *name);
