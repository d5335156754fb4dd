/*
 * What the SPECs ask to have fetched, and how that has fared. A name need not make sense at every
 * line, so it is an error only once it has made sense at none.
 */
#pragma once

#include "debuginfo/cfi.h"
#include "debuginfo/finder.h"
#include "debuginfo/function_info.h"
#include "preprocess/values/expression.h"
#include "preprocess/values/filter.h"

/* One word after a place. */
struct fetch_request {
	struct expression *expression;
	char *name;
	bool resolved, fetched; /* somewhere */
	const char *absence;	/* why it was not */
	GError *error;		/* why it did not resolve */
};

/* Those of one SPEC. */
struct fetch_list {
	const struct spec *spec;
	GArray *items;	       /* struct fetch_request */
	struct filter *filter; /* or NULL */
	bool tried;	       /* it has a statement */
	bool crowded;	       /* a site had no room for all of them */
	bool crowded_by_cpus;  /* which current took */
	bool result_in_doubt;
	const struct function_info *debuginfo; /* the first that it was tried in */
	GPtrArray *variable_names;	       /* in the scopes of its statements */
	GHashTable *value_names;
};

/* What is kept for each object. */
struct object_notes {
	struct cfi *cfi;
	GHashTable *globals, *types;
};

struct fetch_requests {
	struct map *map;
	struct finder *finder;
	GArray *lists; /* struct fetch_list, by request */
	bool stacks;
	bool list_only; /* only say what is in reach, without the limits of a probe */
	GHashTable *notes, *types;
};

/* Parses the values and filters of the SPECs, which must outlive it. */
struct fetch_requests *fetch_requests_new(struct map *map, GPtrArray *specs, GError **error);
void fetch_requests_free(struct fetch_requests *requests);

typedef struct fetch_requests FetchRequests;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(FetchRequests, fetch_requests_free)

static inline struct fetch_list *fetch_list_of(const struct fetch_requests *requests,
					       uint32_t request)
{
	return &g_array_index(requests->lists, struct fetch_list, request);
}

struct object_notes *fetch_requests_notes(struct fetch_requests *requests, struct object *object);

/* Whether the SPEC names only variables, and so does not depend on being at one instruction. */
bool fetch_list_is_variables(const struct fetch_list *list);

/* Fails for a name, member or filter that made sense nowhere, and tells of what is never had. */
bool fetch_list_report(const struct fetch_list *list, GError **error);
