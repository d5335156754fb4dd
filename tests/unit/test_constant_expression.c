#include <inttypes.h>

#include "lib/util/array.h"
#include "source/source_text.h"
#include "source/syntax/constant_expression.h"

static const char definitions[] = "#define ONE 1\n"
				  "#define FLAG (ONE << 4 | 2)\n"
				  "#define BARE 1 + 2\n"
				  "#define SELF SELF\n"
				  "#define TWICE 1\n"
				  "#define TWICE 2\n"
				  "#define SHIFT(x, n) ((x) << (n))\n"
				  "#define CALL(x) f(x)\n";

static GPtrArray *lines_of(const char *text)
{
	g_autoptr(GBytes) bytes = g_bytes_new_static(text, strlen(text));

	return source_split(bytes);
}

static bool enumerator_find(const void *context G_GNUC_UNUSED, const char *name, int64_t *value)
{
	*value = -7;
	return g_str_equal(name, "low");
}

/* `expected` has each range as "LOW..HIGH ", or is NULL if the label must be refused. */
static void assert_label(enum source_language language, const char *label, const char *expected)
{
	g_autoptr(GPtrArray) file = lines_of(definitions);
	g_autoptr(GPtrArray) lines = lines_of(label);
	g_autoptr(GArray) tokens = tokenize(lines, language, false);
	g_autoptr(MacroTable) table = macro_table_new();
	g_autoptr(GArray) ranges = array_new(struct value_range);
	g_autoptr(GString) found = g_string_new(NULL);
	struct source_file source = { .lines = file };
	struct macro_context macros = { .table = table, .file = &source, .language = language };
	struct constant_scope scope = { .macros = &macros, .find = enumerator_find };
	const struct source_token *first =
		&g_array_index(tokens, struct source_token, TOKEN_PADDING);
	const struct source_token *end = first;

	tokens_match_brackets(tokens);
	while (end->kind != TOKEN_END && !token_equals(end, "=>"))
		end++;

	bool is_known = case_label_read(&scope, first, end, ranges);

	array_each (struct value_range, range, ranges)
		g_string_append_printf(found, "%" PRId64 "..%" PRId64 " ", range->low, range->high);
	g_assert_cmpstr(is_known ? found->str : NULL, ==, expected);
}

static void test_each_language_has_its_own_forms(void)
{
	assert_label(LANGUAGE_C, "default:", "");
	assert_label(LANGUAGE_C, "case 010UL:", "8..8 ");
	assert_label(LANGUAGE_C, "case '\\n' ... 0x20:", "10..32 ");
	assert_label(LANGUAGE_C, "case -FLAG + 2 * 3:", "-12..-12 ");
	assert_label(LANGUAGE_C, "case 1 << 1 + 1:", "4..4 ");
	assert_label(LANGUAGE_C, "case SHIFT(ONE + 1, 2):", "8..8 ");
	assert_label(LANGUAGE_C, "case (int)12 >> 1 ^ 1:", "7..7 ");
	assert_label(LANGUAGE_CXX, "case Level::low:", "-7..-7 ");
	assert_label(LANGUAGE_GO, "case 1 << 1 + 1, 'a', low:", "3..3 97..97 -7..-7 ");
	assert_label(LANGUAGE_RUST, "b'0'..=b'9' | 010 | 0x1_0u8 =>", "48..57 10..10 16..16 ");
	assert_label(LANGUAGE_RUST, "_ =>", "");
}

static void test_a_value_that_is_not_certain_is_refused(void)
{
	static const char *const labels[] = { "case UNKNOWN:",	"case SELF:",	 "case TWICE:",
					      "case BARE * 2:", "case CALL(1):", "case '\\xff':",
					      "case 'ab':",	"case 1.5:",	 "case (char)300:",
					      "case 4 / 2:",	"case :" };

	for (size_t i = 0; i < G_N_ELEMENTS(labels); i++)
		assert_label(LANGUAGE_C, labels[i], NULL);
	assert_label(LANGUAGE_GO, "case \"a\":", NULL);
	assert_label(LANGUAGE_RUST, "low =>", NULL);
	assert_label(LANGUAGE_RUST, "1..5 =>", NULL);
}

int main(int argc, char **argv)
{
	g_test_init(&argc, &argv, NULL);
	g_test_add_func("/constant-expression/each-language-has-its-own-forms",
			test_each_language_has_its_own_forms);
	g_test_add_func("/constant-expression/a-value-that-is-not-certain-is-refused",
			test_a_value_that_is_not_certain_is_refused);
	return g_test_run();
}
