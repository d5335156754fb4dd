#include <string.h>

#include "source/source.h"
#include "source/source_text.h"
#include "source/syntax/macro_definitions.h"
#include "tests/unit/statement_graphs.h"

#define ROWS(...) ((const char *const[]){ __VA_ARGS__, NULL })

static GPtrArray *lines_of(const char *text)
{
	g_autoptr(GBytes) bytes = g_bytes_new_static(text, strlen(text));

	return source_split(bytes);
}

/* The description of the graph, or the message of the error. */
static char *outcome_of(enum source_language language, const char *text,
			struct function_query query)
{
	g_autoptr(GPtrArray) lines = lines_of(text);
	g_autoptr(TokenizedFile) file = tokenized_file_new(lines, language);
	g_autoptr(GError) error = NULL;
	g_autoptr(StatementGraph) graph = statement_graph_new(file, &query, &error);

	if (!graph)
		return g_strdup_printf("%s\n", error->message);
	statement_graph_assert_well_formed(graph);
	return statement_graph_describe(graph);
}

static void assert_rows_for(struct function_query query, enum source_language language,
			    const char *text, const char *const *rows)
{
	g_autofree char *outcome = outcome_of(language, text, query);
	g_auto(GStrv) actual = g_strsplit(outcome, "\n", -1);

	for (; *rows; rows++)
		if (!g_strv_contains((const char *const *)actual, *rows))
			g_error("no row \"%s\" in:\n%s", *rows, outcome);
}

static const struct function_query f_on_line_1 = { .name = "f", .declared.line = 1 };

/* Each of `rows` is in the description of the function f, which is on the first line. */
static void assert_rows(enum source_language language, const char *text, const char *const *rows)
{
	assert_rows_for(f_on_line_1, language, text, rows);
}

static void test_conditions_are_taken_apart(void)
{
	assert_rows(LANGUAGE_C, "int f() { if (a && !(b || c)) return 1; x = p ? q : r; }",
		    ROWS("test `if (a && !(b || c))` -> `a`",
			 "condition `a` -> true `b` | false `x = p ? q : r;`",
			 "condition `b` -> true `x = p ? q : r;` | false `c`",
			 "condition `c` -> true `x = p ? q : r;` | false `return 1;`",
			 "condition `p` -> true `q` | false `r`", "return `return 1;` -> `}`"));
	assert_rows(
		LANGUAGE_C, "int f() { if (unlikely(a || b)) g(); }",
		ROWS("condition `unlikely(a || b)` macro short-circuits -> true `g();` | false `}`"));
}

static void test_loops_and_jumps(void)
{
	assert_rows(
		LANGUAGE_C,
		"void f() { for (i = 0; i < n; i++) { if (a) continue; if (b) break; if (c) goto out; }"
		" do x++; while (0); out: y++; }",
		ROWS("jump `continue;` -> `i++)`", "step `i++)` -> `i < n;`",
		     "jump `break;` -> `do`", "jump `goto out;` -> `out:`",
		     "test `while (0)` constant -> `out:`"));
	assert_rows(LANGUAGE_C, "void f() { switch (k) { case 1: a++; case 2: b++; break; } c++; }",
		    ROWS("switch `switch (k)` -> case `case 1:` | case `case 2:` | false `c++;`",
			 "statement `a++;` -> `case 2:`", "jump `break;` -> `c++;`"));
	assert_rows(LANGUAGE_C, "void f() { asm goto(\"\" :::: yes); return; yes: goto *p; }",
		    ROWS("statement `asm goto(\"\" :::: yes);` -> `return;` | early `yes:`",
			 "jump `goto *p;` -> case `yes:`"));
}

static void test_a_declaration_that_does_nothing_is_no_statement(void)
{
	assert_rows(LANGUAGE_C, "void f() { struct s *p; T a, b[2]; static int n = 1; int c = 2; }",
		    ROWS("declaration `struct s *p;` -> `T a, b[2];`",
			 "declaration `T a, b[2];` -> `static int n = 1;`",
			 "declaration `static int n = 1;` -> `int c = 2;`",
			 "statement `int c = 2;` -> `}`"));
	assert_rows(
		LANGUAGE_CXX, "void f() { std::string s; T *p; }",
		ROWS("statement `std::string s;` empty -> `T *p;`", "declaration `T *p;` -> `}`"));
}

static void test_a_macro_may_head_a_statement(void)
{
	assert_rows(LANGUAGE_C,
		    "void f() {\n\teach(p)\n\t\tif (a)\n\t\t\tbreak;\n\tLOCK(l)\n\tx++;\n}",
		    ROWS("next `each(p)` macro -> true `if (a)` | false `LOCK(l)`",
			 "jump `break;` -> `LOCK(l)`", "statement `LOCK(l)` macro -> `x++;`"));
}

static void test_code_chooses_the_arm_of_an_if_directive(void)
{
	const char *text = "void f() {\n#ifdef A\nif (a) {\n#else\nif (b) {\n#endif\nx++; }\n"
			   "#if B\ny++;\n#endif\n}";
	struct function_query query = f_on_line_1;

	query.code = &(struct text_position){ .line = 5, .column = 1 };
	query.code_count = 1;
	assert_rows_for(query, LANGUAGE_C, text,
			ROWS("entry `f() {` -> `if (b)`", "statement `x++;` -> `y++;` | `}`",
			     "statement `y++;` excluded -> `}`"));
}

static void test_cxx(void)
{
	assert_rows(LANGUAGE_CXX,
		    "f::f() : a(1), b{2} { try { throw 1; } catch (int) { h(); }"
		    " auto l = [&] { return 1; }; v<x, y>(z); }",
		    ROWS("initializer `a(1)` macro -> `b{2}`",
			 "jump `throw 1;` throws -> throw `catch (int)` | throw exit",
			 "statement `auto l = [&] { return 1; };` closure -> `v<x, y>(z);`"));
	assert_rows_for((struct function_query){ .name = "operator()", .declared = { 1, 15 } },
			LANGUAGE_CXX, "void f() { g([](int n) { return n; }); }",
			ROWS("return `return n;` -> `}`"));
}

static void test_a_class_is_not_its_implicit_destructor(void)
{
	assert_rows_for(
		(struct function_query){ .name = "~A", .declared.line = 1, .artificial = true },
		LANGUAGE_CXX, "struct A { void g() { h(); } };",
		ROWS("the text at line 1 is not this function's body"));
}

static void test_rust(void)
{
	assert_rows(LANGUAGE_RUST,
		    "fn f() -> R { let a = g()?; let Some(b) = a else { return E; };"
		    " 'o: loop { while c { break 'o; } } match b { A if d => 1, _ => 2 } }",
		    ROWS("statement `let a = g()?;` propagates -> `let Some(b) = a` | early `}`",
			 "condition `let Some(b) = a` -> true `'o: loop` | false `return E;`",
			 "jump `break 'o;` -> `match b`", "condition `d` -> true `1` | false `_`",
			 "statement `2` value -> `}`"));
}

static void test_a_rust_function_may_never_return(void)
{
	assert_rows(LANGUAGE_RUST, "fn f() -> ! { g(); } fn h() {}",
		    ROWS("statement `g();` -> `}`"));
}

static void test_go(void)
{
	assert_rows(LANGUAGE_GO,
		    "func f() {\ndefer g()\nif e := h(); e != nil {\nreturn\n}\nswitch {\ncase a:\n"
		    "fallthrough\ndefault:\nx++\n}\nfor range []int{1} {\ny++\n}\n}",
		    ROWS("statement `if e := h()` -> `e != nil`", "jump `fallthrough` -> `x++`",
			 "condition `a` -> true `fallthrough` | false `default:`",
			 "next `range []int{1}` -> true `y++` | false `}`",
			 "end `}` defers -> exit"));
}

static void test_broken_text_gives_a_reason(void)
{
	GString *deep = g_string_new("void f() {");

	for (int i = 0; i < 1000; i++)
		g_string_append(deep, "if (a)\n");

	g_autofree char *text = g_string_free(g_string_append(deep, "x++; }"), FALSE);

	assert_rows(LANGUAGE_C, text, ROWS("line 299 is nested too deeply"));
	assert_rows(LANGUAGE_C, "void f() { if (a) {",
		    ROWS("the brackets or #if lines of the function at line 1 do not pair up"));
	assert_rows(LANGUAGE_UNKNOWN, "f", ROWS("its language is not C, C++, Rust or Go"));
}

static void test_line_ends_and_encodings_change_nothing(void)
{
	static const char *const variants[] = {
		"void f() {\r\n#define A \\\r\n return;\r\neach(p)\r\n  g(); // \xe9\r\n}\r\n",
		"\xef\xbb\xbfvoid f() {\n#define A \\\n return;\n\teach(p)\n\t\tg();\n}",
		"void f() {\r#define A \\\r return;\reach(p)\r g();\r}",
	};
	g_autofree char *clean =
		outcome_of(LANGUAGE_C, "void f() {\n#define A \\\n return;\neach(p)\n  g();\n}\n",
			   f_on_line_1);

	g_assert_nonnull(strstr(clean, "next `each(p)`"));
	for (size_t i = 0; i < G_N_ELEMENTS(variants); i++) {
		g_autofree char *outcome = outcome_of(LANGUAGE_C, variants[i], f_on_line_1);

		g_assert_cmpstr(outcome, ==, clean);
	}
}

/* The first node of a kind in the function f. */
static struct syntax_node node_of(enum source_language language, const char *text,
				  enum syntax_kind kind)
{
	g_autoptr(GPtrArray) lines = lines_of(text);
	struct source_file source = { .lines = lines, .recoded = !g_utf8_validate(text, -1, NULL) };
	g_autoptr(TokenizedFile) file = tokenized_file_of(&source, language);
	g_autoptr(StatementGraph) graph = statement_graph_new(file, &f_on_line_1, NULL);
	const struct syntax_node *node = statement_graph_node(graph, SYNTAX_ENTRY_NODE);

	while (node->kind != kind)
		node++;

	struct syntax_node found = *node;

	/* For the tests' sake, these become columns. */
	if (found.break_to != MAP_NONE)
		found.break_to = statement_graph_node(graph, found.break_to)->start.column;
	if (found.continue_to != MAP_NONE)
		found.continue_to = statement_graph_node(graph, found.continue_to)->start.column;
	return found;
}

static uint32_t return_column(enum source_language language, const char *text)
{
	return node_of(language, text, SYNTAX_RETURN).start.column;
}

static void test_columns_are_the_compilers(void)
{
	g_assert_cmpuint(return_column(LANGUAGE_C, "f() {\n/*\xc3\xa9*/return; }"), ==, 7);
	g_assert_cmpuint(return_column(LANGUAGE_C, "f() {\n/*\xe9*/return; }"), ==, 6);
	g_assert_cmpuint(return_column(LANGUAGE_C, "f() {\n\t\treturn; }"), ==, 3);
	g_assert_cmpuint(return_column(LANGUAGE_RUST, "fn f() {\n/*\xc3\xa9*/return; }"), ==, 6);
}

static void test_a_node_knows_where_hidden_jumps_would_lead(void)
{
	const char *text = "f() { while (a) { switch (k) { case 1: M(); } x++; } return; }";
	struct syntax_node inside = node_of(LANGUAGE_C, text, SYNTAX_STATEMENT);
	struct syntax_node outside = node_of(LANGUAGE_C, text, SYNTAX_RETURN);

	g_assert_cmpstr(text + inside.break_to - 1, ==, strstr(text, "x++"));
	g_assert_cmpstr(text + inside.continue_to - 1, ==, strstr(text, "(a)"));
	g_assert_cmpuint(outside.break_to, ==, MAP_NONE);
	g_assert_cmpuint(outside.continue_to, ==, MAP_NONE);
}

static void test_macros_show_the_jumps_that_escape_them(void)
{
	static const struct {
		enum source_language language;
		const char *text;
		unsigned int jumps;
	} cases[] = {
		{ LANGUAGE_C, "#define M(x) do { if (x) break; } while (0)\nreturn;",
		  MACRO_BRANCHES },
		{ LANGUAGE_C, "# define M(x) if (x) /* a\n b */ \\\r\n break",
		  MACRO_BREAKS | MACRO_BRANCHES },
		{ LANGUAGE_C, "#define M switch (x) { case 1: break; default: continue; }",
		  MACRO_CONTINUES },
		{ LANGUAGE_C, "#define M for (;;) if (x) break; return",
		  MACRO_RETURNS | MACRO_BRANCHES },
		{ LANGUAGE_C, "#define M ({ goto own; own: M; })", 0 },
		{ LANGUAGE_C, "#define N goto out\n#define M N\n#define M return\n#define MM break",
		  MACRO_GOTOS | MACRO_RETURNS },
		{ LANGUAGE_C, "#define N break\n#define M while (1) { N; }", 0 },
		{ LANGUAGE_CXX, "#define M throw 1", MACRO_THROWS },
		{ LANGUAGE_RUST, "macro_rules! M { ($e:expr) => { $e? } }", MACRO_RETURNS },
		{ LANGUAGE_RUST,
		  "macro_rules! M { ($(,)?) => { loop { break } } } fn f() { return }", 0 },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		g_autoptr(GPtrArray) lines = lines_of(cases[i].text);
		g_autoptr(MacroTable) table = macro_table_new();
		struct macro_context context = { .table = table,
						 .file = &(struct source_file){ .lines = lines },
						 .language = cases[i].language };

		g_assert_cmphex(macro_jumps(&context, "M", 1), ==, MACRO_DEFINED | cases[i].jumps);
		g_assert_cmphex(macro_jumps(&context, "Mu", 2), ==, 0);
	}
}

int main(int argc, char **argv)
{
	g_test_init(&argc, &argv, NULL);
	g_test_add_func("/statement-graph/conditions-are-taken-apart",
			test_conditions_are_taken_apart);
	g_test_add_func("/statement-graph/loops-and-jumps", test_loops_and_jumps);
	g_test_add_func("/statement-graph/a-declaration-that-does-nothing-is-no-statement",
			test_a_declaration_that_does_nothing_is_no_statement);
	g_test_add_func("/statement-graph/a-macro-may-head-a-statement",
			test_a_macro_may_head_a_statement);
	g_test_add_func("/statement-graph/code-chooses-the-arm-of-an-if-directive",
			test_code_chooses_the_arm_of_an_if_directive);
	g_test_add_func("/statement-graph/cxx", test_cxx);
	g_test_add_func("/statement-graph/a-class-is-not-its-implicit-destructor",
			test_a_class_is_not_its_implicit_destructor);
	g_test_add_func("/statement-graph/rust", test_rust);
	g_test_add_func("/statement-graph/a-rust-function-may-never-return",
			test_a_rust_function_may_never_return);
	g_test_add_func("/statement-graph/go", test_go);
	g_test_add_func("/statement-graph/broken-text-gives-a-reason",
			test_broken_text_gives_a_reason);
	g_test_add_func("/statement-graph/line-ends-and-encodings-change-nothing",
			test_line_ends_and_encodings_change_nothing);
	g_test_add_func("/statement-graph/columns-are-the-compilers",
			test_columns_are_the_compilers);
	g_test_add_func("/statement-graph/a-node-knows-where-hidden-jumps-would-lead",
			test_a_node_knows_where_hidden_jumps_would_lead);
	g_test_add_func("/statement-graph/macros-show-the-jumps-that-escape-them",
			test_macros_show_the_jumps_that_escape_them);
	return g_test_run();
}
