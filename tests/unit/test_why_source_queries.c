/* What `why` reads from a function's text to correct the line of a test. */
#include <errno.h>

#include "why/source_queries.h"

static const char text[] = "int f(int op, int flags, int fd)\n" /* 1 */
			   "{\n"
			   "if (flags & A)\n" /* 3 */
			   "	return -EINVAL;\n"
			   "if (flags & B || fd < 0)\n" /* 5 */
			   "	return -EINVAL;\n"
			   "if (!op)\n" /* 7 */
			   "	return -EBADF;\n"
			   "item = find(fd);\n" /* 9 */
			   "if (!item)\n"
			   "	goto busy;\n"
			   "switch (op) {\n" /* 12 */
			   "case ADD:\n"
			   "	if (item->used)\n" /* 14 */
			   "		return -EEXIST;\n"
			   "}\n"
			   "err = -ENOENT;\n" /* 17 */
			   "if (!item->ops)\n"
			   "	goto out;\n"
			   "err = item->ops->run(item);\n" /* 20 */
			   "if (item->locked) {\n"
			   "busy:\n"
			   "	err = -EBUSY;\n"
			   "}\n"
			   "for (i = 0; i < COUNT; i++)\n" /* 25 */
			   "	if (names[i] == op)\n"
			   "		break;\n"
			   "if (i == COUNT)\n" /* 28 */
			   "	return -EINVAL;\n"
			   "out:\n"
			   "return err;\n"
			   "}\n";

static struct source_file file;
static struct function_source *source;

static struct place line(uint32_t number)
{
	return (struct place){ &file, number, 0, 0 };
}

static void test_the_guard_of_an_errno_comes_after_a_test_that_was_made_last(void)
{
	g_assert_cmpuint(source_later_guard(source, line(12), EEXIST).line, ==, 14);
	g_assert_cmpuint(source_later_guard(source, line(10), ENOENT).line, ==, 18);
	g_assert_cmpuint(source_later_guard(source, line(25), EINVAL).line, ==, 28);
}

static void test_a_test_stands_if_the_errno_has_two_makers_or_a_successor_round_its_guard(void)
{
	g_assert_cmpuint(source_later_guard(source, line(3), EINVAL).line, ==, 3);
	g_assert_cmpuint(source_later_guard(source, line(10), EBUSY).line, ==, 10);
}

static void test_neighbours_are_alike_if_they_return_the_same(void)
{
	struct source_test first, test;

	g_assert_true(source_test_at(source, 3, &first));
	test = first;
	g_assert_false(source_next_similar_test(source, &test, -1));
	g_assert_true(source_next_similar_test(source, &test, 1));
	g_assert_cmpuint(test.line, ==, 5);
	g_assert_cmpuint(test.conditions, ==, 2);
	g_assert_true(source_tests_share_variable(source, &first, &test));
	g_assert_false(source_next_similar_test(source, &test, 1));
}

static void test_a_return_holds_no_test_and_a_call_may(void)
{
	g_assert_cmpint(source_role(source, 3), ==, LINE_TESTS);
	g_assert_cmpint(source_role(source, 4), ==, LINE_PLAIN);
	g_assert_cmpint(source_role(source, 9), ==, LINE_UNKNOWN);
	g_assert_cmpuint(source_test_of_result(source, (struct place){ &file, 9, 8, 0 }), ==, 10);
}

#define ADD(name) g_test_add_func("/why/" #name, test_##name)

int main(int argc, char **argv)
{
	g_auto(GStrv) texts = g_strsplit(text, "\n", 0);
	g_autoptr(GPtrArray) lines = g_ptr_array_new();
	g_autoptr(GArray) scopes = array_new(struct scope);
	g_autoptr(GArray) rows = array_new(struct row);

	for (char **one = texts; *one; one++)
		g_ptr_array_add(lines, *one);
	file.lines = lines;
	array_add(struct scope, scopes, .declared = { &file, 1, 5, 0 });

	g_autoptr(FunctionSource) read = function_source_read(
		&(struct function_info){ .scopes = scopes, .rows = rows }, line(1));

	source = read;
	g_test_init(&argc, &argv, NULL);
	ADD(the_guard_of_an_errno_comes_after_a_test_that_was_made_last);
	ADD(a_test_stands_if_the_errno_has_two_makers_or_a_successor_round_its_guard);
	ADD(neighbours_are_alike_if_they_return_the_same);
	ADD(a_return_holds_no_test_and_a_call_may);
	return g_test_run();
}
