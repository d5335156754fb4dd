/*
 * What the source text of one function says of its errors and its tests. Every function here takes
 * NULL for a text that is not to be had, and then finds nothing.
 */
#pragma once

#include "debuginfo/function_info.h"

#define ANY_ERRNO (-1)

/* The function that `place` is in, if its file has been loaded and can be trusted. */
struct passage *passage_read(const struct body *body, struct place place);
void passage_free(struct passage *passage);

typedef struct passage Passage;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Passage, passage_free)

/* The first of the lines `first` to `last` that makes the errno, or 0. */
uint32_t passage_find_errno(const struct passage *passage, int error, uint32_t first,
			    uint32_t last);

/* The line that makes the errno, if just one does; else 0. */
uint32_t passage_sole_maker(const struct passage *passage, int error);

/*
 * In `p = find(x); if (!p) return -ENOENT;` the compiler jumps from inside an inlined find()
 * straight to the error, and leaves the `if` no code. Gives the line of that `if`, or the call's.
 */
uint32_t passage_test_of_result(const struct passage *passage, struct place call);

enum line_role {
	LINE_UNKNOWN, /* a call or a macro may hide a test */
	LINE_TESTS,
	LINE_PLAIN,
};

enum line_role passage_role(const struct passage *passage, uint32_t line);

/*
 * The test below `test` that guards the one line which makes the errno, or that makes it after the
 * loop which `test` ends. Failing those, `test`.
 */
struct place passage_later_guard(const struct passage *passage, struct place test, int error);

/* An `if` that ends in a jump. */
struct written_test {
	uint32_t line, last_line;
	unsigned int conditions; /* that && and || join */
};

bool passage_test_at(const struct passage *passage, uint32_t line, struct written_test *test);

/* Moves to the test before (-1) or after (1), if that guards the same statements as this does. */
bool passage_like_test(const struct passage *passage, struct written_test *test, int direction);

bool passage_mentions(const struct passage *passage, const struct written_test *test,
		      const char *name);
bool passage_tests_share_variable(const struct passage *passage, const struct written_test *a,
				  const struct written_test *b);
