/* Parses the expressions of --filter and --when, which have the syntax of the kernel's filters. */
#pragma once

#include <glib.h>
#include <stdbool.h>

/* Each is next to its opposite. */
enum relation {
	IS_EQUAL,
	IS_UNEQUAL,
	IS_LESS,
	IS_AT_LEAST,
	IS_AT_MOST,
	IS_GREATER,
	MATCHES,
	HAS_BITS,
	RELATIONS
};

extern const char *const relation_signs[RELATIONS];

enum node_kind {
	NODE_ALL,
	NODE_ANY,
	NODE_COMPARISON,
};

/* Negations have been moved down to the comparisons. */
struct node {
	enum node_kind kind;
	struct node *left, *right;
	bool negated;
	enum relation relation;
	char *name, *operand; /* a string has its quotes */
	bool host_order;      /* the operand was written in htons() or htonl() */
	const char *name_at, *relation_at, *operand_at;
	bool made_sense;
	GError *error; /* why it did not */
};

struct filter {
	const char *text;
	struct node *root;
	GPtrArray *nodes;
};

/* `text` must outlive it. Fails with ERROR_USAGE. */
struct filter *filter_parse(const char *text, GError **error);
void filter_free(struct filter *filter);

/* The kernel takes a glob that starts with a digit for plain text. This avoids that. Free it. */
char *filter_spell_glob(const char *glob);
