/*
 * What the source text of one function says of its errors and its tests. Every function here takes
 * NULL for a text that is not to be had, and then finds nothing.
 */
#pragma once

#include "preprocess/lines/body.h"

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

/* The test below `test` that guards the one line which makes the errno; failing that, `test`. */
struct place passage_later_guard(const struct passage *passage, struct place test, int error);

/*
 * The lines of the `if` just before (-1) or after (1) that of `place`, if both look at one variable
 * and end in the same jump. The compiler may make one test of the two.
 */
struct map_span passage_like_test(const struct passage *passage, struct place place, int direction);
