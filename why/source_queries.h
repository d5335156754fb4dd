/*
 * Queries on the source of one function: where it produces an errno, and which tests guard that.
 * Every query accepts NULL for source that is not available, and then finds nothing.
 */
#pragma once

#include "debuginfo/function_info.h"

#define ANY_ERRNO (-1)

/* Holds the functions that have been parsed. */
struct source_cache *source_cache_new(void);
void source_cache_free(struct source_cache *cache);

/* The function that `place` is in, if its file has been loaded and can be trusted. */
const struct function_source *source_cache_get(struct source_cache *cache,
					       const struct function_info *debuginfo,
					       struct place place, const char *name);

/* The first line from `first` to `last` that produces the errno, or 0. */
uint32_t source_find_errno(const struct function_source *source, int error, uint32_t first,
			   uint32_t last);

/* The line that produces the errno, if there is exactly one; else 0. */
uint32_t source_only_errno_line(const struct function_source *source, int error);

/*
 * In `p = find(x); if (!p) return -ENOENT;` the compiler jumps from inside an inlined find()
 * straight to the error, and leaves the `if` no code. Gives the line of that `if`, or the call's.
 */
uint32_t source_test_of_result(const struct function_source *source, struct place call);

enum line_role {
	LINE_UNKNOWN, /* a call or a macro may hide a test */
	LINE_TESTS,
	LINE_PLAIN,
};

enum line_role source_role(const struct function_source *source, uint32_t line);

/*
 * The test after `test` that guards the only line which produces the errno, or that produces it
 * after the loop which `test` ends. Returns `test` if there is neither.
 */
struct place source_later_guard(const struct function_source *source, struct place test, int error);

/* An `if` that ends in a jump. */
struct source_test {
	uint32_t line, last_line;
	unsigned int conditions; /* that && and || join */
	struct map_span tokens;
};

bool source_test_at(const struct function_source *source, uint32_t line, struct source_test *test);

/* Moves to the test before (-1) or after (1), if that guards the same statements as this does. */
bool source_next_similar_test(const struct function_source *source, struct source_test *test,
			      int direction);

bool source_mentions(const struct function_source *source, const struct source_test *test,
		     const char *name);
bool source_tests_share_variable(const struct function_source *source, const struct source_test *a,
				 const struct source_test *b);

/* Whether the statement or test on the line reads the variable. */
bool source_line_reads(const struct function_source *source, uint32_t line, const char *variable);

/* Of a test with several conditions, the text of the only one that has the name, or NULL. */
char *source_condition_with(const struct function_source *source, uint32_t line, const char *name);

/* Whether the line is like `if (err) goto out;` or `if (err < 0) return err;`. */
bool source_tests_for_error(const struct function_source *source, uint32_t line);

/* Whether no call of the function can run both lines. */
bool source_lines_exclude(const struct function_source *source, uint32_t first, uint32_t second);

/* The only other test that shares a condition with that on `line`, and can follow `ran`; or 0. */
uint32_t source_same_test_after(const struct function_source *source, uint32_t line, uint32_t ran);

/* The switch of which the line is an arm, if the only line that produces the errno is too; or 0. */
uint32_t source_switch_around(const struct function_source *source, uint32_t line, int error);
