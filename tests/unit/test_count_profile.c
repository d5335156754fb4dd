#include "record/count/counter.h"

/* Parses `text` for a counter of two sites in the event "ours1". */
static bool parse(bool user, const char *text, struct site_counts rows[2])
{
	g_autoptr(GArray) sites = g_array_set_size(array_new(uint32_t), 2);
	struct definition_event event = { .name = { "ours1" }, .user = user, .sites = sites };
	struct counter counter = { .event = &event, .profile = rows };
	g_autoptr(GPtrArray) counters = g_ptr_array_new();
	g_autofree char *copy = g_strdup(text);

	g_ptr_array_add(counters, &counter);
	return profile_parse(counters, user, copy);
}

static void test_rows_are_found_among_those_of_others(void)
{
	struct site_counts rows[2] = { 0 };

	g_assert_true(parse(false, "  ours1   5   0\n  ours11   9   9\n  ours1   7   2\n", rows));
	g_assert_cmpmem(rows, sizeof(rows), ((struct site_counts[]){ { 5, 0, 0 }, { 7, 2, 0 } }),
			sizeof(rows));
	g_assert_true(parse(true, "  /a b ours1  3\n  ours1 line  9\n  /a b ours1  4\n", rows));
	g_assert_cmpmem(rows, sizeof(rows), ((struct site_counts[]){ { 3, 0, 0 }, { 4, 0, 0 } }),
			sizeof(rows));
}

static void test_skipped_or_repeated_row_is_noticed(void)
{
	struct site_counts rows[2] = { 0 };

	g_assert_false(parse(false, "  ours1   7   2\n", rows));
	g_assert_false(parse(false, "  ours1 1 0\n  ours1 1 0\n  ours1 2 0\n", rows));
}

int main(int argc, char **argv)
{
	g_test_init(&argc, &argv, NULL);
	g_test_add_func("/profile/rows-are-found-among-those-of-others",
			test_rows_are_found_among_those_of_others);
	g_test_add_func("/profile/skipped-or-repeated-row-is-noticed",
			test_skipped_or_repeated_row_is_noticed);
	return g_test_run();
}
