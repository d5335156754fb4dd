/*
 * One word after the place of a SPEC: [NAME=]BODY[:TYPE][@user]. The body is a C expression or one
 * of the kernel's own forms. Both are a root and steps that lead on from it.
 */
#pragma once

#include <stdint.h>

#include "lib/util/array.h"
#include "lib/util/caret.h"

enum root_kind {
	ROOT_VARIABLE,
	ROOT_PARAMETERS, /* $params */
	ROOT_LOCALS,	 /* $locals */
	ROOT_VARIABLES,	 /* $vars */
	ROOT_RESULT,	 /* $retval */
	ROOT_ARGUMENT,	 /* $argN */
	ROOT_REGISTER,
	ROOT_STACK,	  /* $stack, $stackN */
	ROOT_TEXT,	  /* $comm, \"text" */
	ROOT_NUMBER,	  /* \N */
	ROOT_MEMORY,	  /* @ADDRESS */
	ROOT_SYMBOL,	  /* @SYMBOL+N */
	ROOT_FILE_OFFSET, /* @+N */
};

enum path_step_kind {
	STEP_MEMBER, /* . or -> */
	STEP_INDEX,
	STEP_POINTEE, /* * */
	STEP_ADDRESS, /* & */
	STEP_OFFSET,  /* +N() */
	STEP_CAST,    /* to `number` pointers to the type `name` */
};

struct path_step {
	enum path_step_kind kind;
	const char *at;
	char *name;
	uint64_t number;
	bool user;
};

enum cast_kind {
	CAST_NONE,
	CAST_NUMBER,
	CAST_BITS,
	CAST_STRING,
	CAST_SYMBOL,
	CAST_SYMBOL_NAME,
	CAST_IPV4,
	CAST_IPV6,
	CAST_PATH,
};

struct cast {
	enum cast_kind kind;
	const char *at;
	char style;		   /* 'u', 's', 'x', 'o', or 'c' for a character */
	unsigned int bits;	   /* 0 keeps the size */
	unsigned int shift, width; /* of a bit-field in those */
	unsigned int length;	   /* of an array, or 0 */
};

/* Each `at` points into `text`, which is the whole SPEC and must outlive this. */
struct expression {
	const char *text, *at;
	char *alias; /* before "=", or NULL */
	char *body;
	enum root_kind root;
	const char *root_at;
	char *root_name;
	uint64_t root_number;
	GArray *steps; /* struct path_step, from the root outwards */
	struct cast cast;
	bool user; /* its pointers lead to user memory */
};

/* Parses the `length` bytes at `word`. Fails with ERROR_USAGE. */
struct expression *expression_parse(const char *text, const char *word, size_t length,
				    GError **error);
void expression_free(struct expression *expression);

typedef struct expression Expression;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Expression, expression_free)

static inline bool expression_is_wildcard(const struct expression *expression)
{
	return expression->root >= ROOT_PARAMETERS && expression->root <= ROOT_VARIABLES;
}

/* What it is called: its alias, its last component, or NULL if it has no name. */
const char *expression_name(const struct expression *expression);
