/* Which results of the function of --call are failures. */
#pragma once

#include "why/kernel_code.h"

/* Zeroed, it means a negative errno, an error pointer, NULL or false. */
struct return_condition {
	bool less, equal, greater; /* the outcomes of the comparison with `number` that count */
	int64_t number;
};

/* Parses `$retval OP NUMBER`, where NUMBER may also be like -EINVAL. Fails with ERROR_USAGE. */
bool return_condition_parse(struct return_condition *condition, const char *text, GError **error);

/* The value in the result register, as the function's type has it. */
int64_t result_extend(struct result_type type, uint64_t bits);

bool return_condition_holds(const struct return_condition *condition, struct result_type type,
			    int64_t result);
