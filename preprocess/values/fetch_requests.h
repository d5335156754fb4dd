/*
 * What the SPECs ask to have fetched, and how that has fared. A name need not make sense at every
 * line, so it is an error only once it has made sense at none.
 */
#pragma once

#include "debuginfo/cfi.h"
#include "preprocess/plan.h"
#include "preprocess/values/expression.h"
#include "preprocess/values/filter.h"

/* One word after a place. */
struct wish {
	struct expression *expression;
	char *name;
	bool resolved, fetched; /* somewhere */
	const char *absence;	/* why it was not */
	GError *error;		/* why it did not resolve */
};

/* Those of one SPEC. */
struct wish_list {
	const struct spec *spec;
	GArray *wishes;
	struct filter *filter; /* or NULL */
	bool tried;	       /* it has a statement */
	bool crowded;	       /* a site had no room for all of them */
	bool result_in_doubt;
	const struct body *body;   /* the first that it was tried in */
	GPtrArray *variable_names; /* in the scopes of its statements */
	GHashTable *value_names;
};

/* What is kept for each object. */
struct object_notes {
	struct cfi *cfi;
	GHashTable *globals, *types;
};

struct wishes {
	struct map *map;
	GArray *lists; /* struct wish_list, by request */
	bool stacks;
	bool listing; /* only say what is in reach, without the limits of a probe */
	GHashTable *notes, *types;
};

/* Parses the values and filters of the SPECs, which must outlive it. */
struct wishes *wishes_new(struct map *map, const struct plan_options *options, GError **error);
void wishes_free(struct wishes *wishes);

typedef struct wishes Wishes;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Wishes, wishes_free)

static inline struct wish_list *wishes_of(const struct wishes *wishes, uint32_t request)
{
	return &g_array_index(wishes->lists, struct wish_list, request);
}

struct object_notes *wishes_notes(struct wishes *wishes, struct object *object);

/* Whether the SPEC names only variables, and so does not depend on being at one instruction. */
bool wishes_are_variables(const struct wish_list *list);

/* Fails for a name, member or filter that made sense nowhere, and tells of what is never had. */
bool wishes_report(const struct wish_list *list, GError **error);
