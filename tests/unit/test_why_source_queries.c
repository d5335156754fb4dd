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
			   "if (op > 1) {\n" /* 30 */
			   "	if (near(fd) && !allowed(fd))\n"
			   "		err = -EPERM;\n"
			   "} else if (!allowed(fd))\n" /* 33 */
			   "	err = -EPERM;\n"
			   "if (err < 0)\n" /* 35 */
			   "	return err;\n"
			   "out:\n"
			   "return err;\n"
			   "}\n";

static struct source_file file;
static const struct function_source *source;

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

static void test_a_condition_is_named_if_no_other_has_the_variable(void)
{
	g_autofree char *condition = source_condition_with(source, 5, "fd");

	g_assert_cmpstr(condition, ==, "fd < 0");
	g_assert_null(source_condition_with(source, 3, "flags"));
	g_assert_null(source_condition_with(source, 31, "fd"));
	g_assert_true(source_line_reads(source, 5, "flags"));
	g_assert_false(source_line_reads(source, 14, "used"));
	g_assert_true(source_tests_for_error(source, 35));
	g_assert_false(source_tests_for_error(source, 7));
}

static void test_a_test_that_shares_its_code_is_told_by_the_line_that_ran_before(void)
{
	g_assert_true(source_lines_exclude(source, 31, 33));
	g_assert_false(source_lines_exclude(source, 30, 33));
	g_assert_cmpuint(source_same_test_after(source, 33, 31), ==, 31);
	g_assert_cmpuint(source_same_test_after(source, 35, 31), ==, 0);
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

	struct source_cache *cache = source_cache_new();

	source = source_cache_get(cache, &(struct function_info){ .scopes = scopes, .rows = rows },
				  line(1), "f");
	g_test_init(&argc, &argv, NULL);
	ADD(the_guard_of_an_errno_comes_after_a_test_that_was_made_last);
	ADD(a_test_stands_if_the_errno_has_two_makers_or_a_successor_round_its_guard);
	ADD(neighbours_are_alike_if_they_return_the_same);
	ADD(a_return_holds_no_test_and_a_call_may);
	ADD(a_condition_is_named_if_no_other_has_the_variable);
	ADD(a_test_that_shares_its_code_is_told_by_the_line_that_ran_before);

	int status = g_test_run();

	source_cache_free(cache);
	return status;
}
