/* The functions of the running kernel and its modules, by address. */
#pragma once

#include <glib.h>
#include <stdint.h>

struct kallsyms_function {
	uint64_t address;
	const char *name; /* as ftrace has it: "vfs_read", or "tun_get [tun]" */
};

struct kallsyms {
	GArray *functions; /* by rising address */
	char *text;
};

/* Fails if the kernel hides its addresses. */
struct kallsyms *kallsyms_read(GError **error);
void kallsyms_free(struct kallsyms *symbols);

typedef struct kallsyms Kallsyms;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Kallsyms, kallsyms_free)

/* The index of the last function that starts at or before `address`, or 0 if there is none. */
guint kallsyms_find(const struct kallsyms *symbols, uint64_t address);

static inline const struct kallsyms_function *kallsyms_at(const struct kallsyms *symbols,
							  guint index)
{
	return &g_array_index(symbols->functions, struct kallsyms_function, index);
}
