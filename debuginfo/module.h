/* Finds and opens a kernel's modules. Their names are the kernel's: "_" stands for "-". */
#pragma once

#include "debuginfo/kernel_layout.h"
#include "debuginfo/object.h"

/* The modules of `kernel`, or if that is NULL of `running`, which may be NULL too. */
struct modules *modules_new(const struct object *kernel, const struct kernel_layout *running);
void modules_free(struct modules *modules);

/* The name of the module that a name or file given to --kmod means. */
char *module_name_of(const char *name_or_file);

struct object *modules_open(struct modules *modules, const char *name_or_file, GError **error);

/* The names of those that are loaded: none unless the kernel is the running one. */
GStrv modules_loaded(const struct modules *modules);

/* Whether the kernel is the running one and the module is not loaded in it. */
bool modules_needs_loading(const struct modules *modules, const char *name);

/* Whether `text` is in any name of a symbol, function or file. Far cheaper than opening it. */
bool modules_mentions(struct modules *modules, const char *name, const char *text);

/* The few installed modules that, by their names and exports, might hold a function or path. */
GStrv modules_guess(struct modules *modules, const char *place, bool is_path);

/* The loaded module that kallsyms puts `symbol` in, or NULL. */
char *modules_owner_of(const struct modules *modules, const char *symbol);
