/*
 * Runs through the entries of a unit in order, several times as fast as dwarf_siblingof() can. A
 * kernel has some twenty million, and the index must look at most of them but reads few.
 */
#pragma once

#include <elfutils/libdw.h>
#include <glib.h>
#include <stdbool.h>

struct skim_entry {
	Dwarf_Die die; /* for libdw to read the rest */
	unsigned int tag;
	bool has_children, has_code;
	void *origin; /* the address of its DW_AT_abstract_origin, if that is in the same unit */
	void *sibling;
};

struct skim *skim_new(void);
void skim_free(struct skim *skim);

typedef struct skim Skim;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Skim, skim_free)

/* The first entry will be `unit` itself. */
void skim_begin(struct skim *skim, Dwarf_Die *unit);

/* False at the end of a list of children. An entry's own follow it, unless they are passed. */
bool skim_next(struct skim *skim, struct skim_entry *entry);
void skim_past_children(struct skim *skim, const struct skim_entry *entry);

/* Whether the unit turned out to be damaged. */
bool skim_failed(const struct skim *skim);
