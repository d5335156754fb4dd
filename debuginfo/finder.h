/* Finds the code that a SPEC names: the objects, and the copies of functions in them. */
#pragma once

#include "debuginfo/kernel_layout.h"
#include "debuginfo/object.h"
#include "debuginfo/spec.h"

struct finder_options {
	const char *vmlinux; /* NULL for the running kernel's */
	GPtrArray *kmods;    /* names or files; may be NULL */
	/* The kernel that runs, or that a recording is of, or NULL. It must outlive the finder. */
	const struct kernel_layout *running;
	bool read_memory; /* if that kernel has no debuginfo, take its code from its memory */
	pid_t process;	  /* the one that will be traced, whose own files -x prefers; or 0 */
};

/* One copy of a function. */
struct match {
	struct object *object; /* the finder's */
	/*
	 * Set when no subprogram describes the code. The entries below are then not, unless it is
	 * assembly with lines: then they are its unit, and the code ends at `end`.
	 */
	const struct symbol *symbol;
	Dwarf_Die subprogram; /* the subprogram that has the code, and is not inlined */
	Dwarf_Die scope;      /* the same, or an inlined subroutine somewhere in it */
	uint64_t end;
};

struct finder *finder_new(const struct finder_options *options);
void finder_free(struct finder *finder);

typedef struct finder Finder;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Finder, finder_free)

/*
 * An array of struct match, never empty. For a function: every copy. For a path: every copy of
 * every function that is defined in those files (given lines, it may leave out functions that
 * cannot hold them). For an address: the subprogram that covers it. Code that the linker dropped is
 * left out. If nothing matches, the error offers near names or says what to install or load.
 */
GArray *finder_match(struct finder *finder, const struct spec *spec, GError **error);

/* The name of a function's entry as users write it, in UTF-8. It lives as long as the object. */
const char *finder_function_name(struct object *object, Dwarf_Die *function);

/* The kernel if `program` is NULL, else what -x would name. It is the finder's. */
struct object *finder_object(struct finder *finder, const char *program, GError **error);

/* The `running` of its options. */
const struct kernel_layout *finder_running_kernel(const struct finder *finder);

/* A module by its name or file, as for --kmod. It is the finder's. */
struct object *finder_module(struct finder *finder, const char *name, GError **error);

struct function_name {
	const char *name; /* these live as long as the finder */
	const char *file; /* "" without DWARF */
	uint32_t line;
	struct object *object;
	bool inlined_only;
};

/*
 * A sorted array, never empty, of the functions that `glob` names: in `program`, or else in the
 * --kmod modules, or else in the kernel and its loaded modules.
 */
GArray *finder_functions(struct finder *finder, const char *program, const char *glob,
			 GError **error);

/* Why the object has no DWARF and what to install, or NULL if it has. */
const char *finder_why_no_dwarf(struct object *object);
