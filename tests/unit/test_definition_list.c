#include "lib/util/array.h"
#include "source/source_text.h"
#include "source/syntax/definition_list.h"
#include "source/syntax/statement_graph.h"

/* `expected` has "NAME:LAST_LINE " for each, with `?` if it is conditional and `!` if on demand. */
static void assert_definitions(enum source_language language, const char *text,
			       const char *expected)
{
	g_autoptr(GBytes) bytes = g_bytes_new_static(text, strlen(text));
	g_autoptr(GPtrArray) lines = source_split(bytes);
	g_autoptr(TokenizedFile) file = tokenized_file_new(lines, language);
	g_autoptr(GArray) definitions = tokenized_file_definitions(file);
	g_autoptr(GString) found = g_string_new(NULL);

	array_each (struct listed_definition, definition, definitions)
		g_string_append_printf(found, "%.*s:%u%s%s ", (int)definition->name->length,
				       definition->name->text, definition->last_line,
				       definition->condition ? "?" : "",
				       definition->is_on_demand ? "!" : "");
	g_assert_cmpstr(found->str, ==, expected);
}

static void test_c(void)
{
	assert_definitions(LANGUAGE_C,
			   "int declared(void);\n"
			   "struct s { int (*member)(void); } table[] = { { f(1) } };\n"
			   "static int one(void)\n{\n\tif (x) { }\n}\n"
			   "#ifdef A\nint two(void) { }\n#endif\n"
			   "static inline int three(void) { }\n",
			   "one:6 two:8? three:10! ");
}

static void test_cxx(void)
{
	assert_definitions(LANGUAGE_CXX,
			   "namespace n {\n"
			   "class box { int member() { } };\n"
			   "box::box(int n) : size(n) { }\n"
			   "template <class T> T one(T t) { }\n"
			   "}\n",
			   "box:3 one:4! ");
}

static void test_rust(void)
{
	assert_definitions(LANGUAGE_RUST,
			   "trait T { fn declared(&self); }\n"
			   "impl S {\n    pub fn one(&self) { }\n}\n"
			   "#[cfg(test)]\nmod tests {\n    fn two() { }\n}\n",
			   "one:3 two:7? ");
}

static void test_go(void)
{
	assert_definitions(LANGUAGE_GO,
			   "package p\n"
			   "var f = func() { }\n"
			   "func one() interface{} {\n}\n"
			   "func (s *stack) two(n int) { }\n",
			   "one:4 two:5 ");
}

int main(int argc, char **argv)
{
	g_test_init(&argc, &argv, NULL);
	g_test_add_func("/definition-list/c", test_c);
	g_test_add_func("/definition-list/c++", test_cxx);
	g_test_add_func("/definition-list/rust", test_rust);
	g_test_add_func("/definition-list/go", test_go);
	return g_test_run();
}
