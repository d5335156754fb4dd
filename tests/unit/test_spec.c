#include <string.h>

#include "debuginfo/names.h"
#include "debuginfo/spec.h"
#include "lib/util/error.h"
#include "lib/util/path.h"

static char *spec_describe(const struct spec *spec)
{
	static const char *const kinds[] = { "function", "path", "address" };
	GString *out = g_string_new(NULL);

	g_string_printf(out, "%s(%s)", kinds[spec->kind], spec->place);
	if (spec->file)
		g_string_append_printf(out, " file(%s)", spec->file);
	if (spec->has_lines)
		g_string_append_printf(out, " %u-%u", spec->first_line, spec->last_line);
	if (spec->returns)
		g_string_append(out, " return");
	for (char **value = spec->values; *value; value++)
		g_string_append_printf(out, " value(%s)", *value);
	return g_string_free(out, FALSE);
}

static void test_every_form_parses(void)
{
	static const char *const cases[][2] = {
		{ "tcp_v4_*", "function(tcp_v4_*)" },
		{ "f.isra.0", "function(f.isra.0)" },
		{ "ns::f:3", "function(ns::f) 3-3" },
		{ "\"f<int, char>\":1-2", "function(f<int, char>) 1-2" },
		{ "\"T::operator%\"%return", "function(T::operator%) return" },
		{ "T::operator/=", "function(T::operator/=)" },
		{ "f_[[:digit:]]", "function(f_[[:digit:]])" },
		{ "s_next@kernel/kallsyms.c:0", "function(s_next) file(kernel/kallsyms.c) 0-0" },
		{ "f:10+3@\"a b.c\"", "function(f) file(a b.c) 10-12" },
		{ "pipe.c:960-990", "path(pipe.c) 960-990" },
		{ "fs/ext4/*.c", "path(fs/ext4/*.c)" },
		{ "net/ipv4/", "path(net/ipv4/)" },
		{ "0xBf130%return", "address(0xBf130) return" },
		{ " f:0  s->name:string\tn=+0(%dx) t=\\\"a b\" ",
		  "function(f) 0-0 value(s->name:string) value(n=+0(%dx)) value(t=\\\"a b\")" },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		g_autoptr(GError) error = NULL;
		g_autoptr(Spec) spec = spec_parse(cases[i][0], &error);

		g_assert_no_error(error);

		g_autofree char *description = spec_describe(spec);

		g_assert_cmpstr(description, ==, cases[i][1]);
	}
}

static void test_errors_point_at_the_fault(void)
{
	/* The fault lies between the two halves. */
	static const char *const cases[][2] = {
		{ "", "" },
		{ "f:", "" },
		{ "f:", "x" },
		{ "f:9-", "3" },
		{ "f:1", "x" },
		{ "f@", "" },
		{ "a.c:", "0" },
		{ "a.c", "@b.c" },
		{ "f", "%ret" },
		{ "a.c", "%return" },
		{ "f:1", "%return" },
		{ "f%return", ":1" },
		{ "0x1", "g" },
		{ "0x1", ":2" },
		{ "", "966" },
		{ "f", "+16" },
		{ "f", ";*" },
		{ "", "\"f" },
		{ "f a=", "\"b" },
		{ "f:1", ":2" },
		{ "f:", "99999999999999999999999" },
		{ "", "0x10000000000000000" },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		g_autofree char *text = g_strconcat(cases[i][0], cases[i][1], NULL);
		g_autofree char *end =
			g_strdup_printf("\n  %s\n  %*s^", text, (int)strlen(cases[i][0]), "");
		g_autoptr(GError) error = NULL;

		g_assert_null(spec_parse(text, &error));
		g_assert_error(error, LINETRACE_ERROR, ERROR_USAGE);
		g_assert_cmpstr(strchr(error->message, '\n'), ==, end);
	}
}

static void test_length_is_limited(void)
{
	g_autofree char *text = g_strnfill(SPEC_MAX_LENGTH + 1, 'f');
	g_autoptr(Spec) longest = spec_parse(text + 1, NULL);

	g_assert_nonnull(longest);
	g_assert_null(spec_parse(text, NULL));
}

static void test_any_text_parses_or_fails_cleanly(void)
{
	static const char alphabet[] = "f0x1:-+@%\"/ .c*[]\xe9";
	g_autoptr(GRand) random = g_rand_new_with_seed(1);

	for (int round = 0; round < 20000; round++) {
		char text[10] = "";
		g_autoptr(GError) error = NULL;

		for (int i = g_rand_int_range(random, 0, sizeof(text)); i--;)
			text[i] = alphabet[g_rand_int_range(random, 0, sizeof(alphabet) - 1)];

		g_autoptr(Spec) spec = spec_parse(text, &error);

		g_assert_true(spec ? !error && *spec->place && spec->first_line <= spec->last_line
				   : !!error);
	}
}

struct pair {
	const char *pattern, *subject;
	bool matches;
};

static void test_paths_match_by_whole_components(void)
{
	static const struct pair cases[] = {
		{ "pipe.c", "fs/pipe.c", true },
		{ "ipe.c", "fs/pipe.c", false },
		{ "x/fs/pipe.c", "fs/pipe.c", false },
		{ "./fs//pipe.c", "/src/fs/pipe.c", true },
		{ "/usr/src/linux/fs/pipe.c", "fs/pipe.c", true },
		{ "/fs/pipe.c", "/src/fs/pipe.c", false },
		{ "fs/*.c", "fs/ext4/inode.c", false },
		{ "fs/*", "fs/ext4/inode.c", false },
		{ "fs/*/*.c", "fs/ext4/inode.c", true },
		{ "fs/", "fs/ext4/inode.c", true },
		{ "fs/ext4", "fs/ext4/inode.c", true },
		{ "fs/", "sysfs/file.c", false },
		{ "inode.c/", "fs/inode.c", false },
		{ "/src/", "/src/fs/pipe.c", true },
		{ "/usr/src/linux/fs/", "fs/pipe.c", true },
		{ "/usr/src/linux/fs/", "mm/slub.c", false },
		{ "a[1].c", "a[1].c", true },
	};

	for (const struct pair *pair = cases; pair < cases + G_N_ELEMENTS(cases); pair++)
		if (spec_path_matches(pair->pattern, pair->subject) != pair->matches)
			g_error("%s against %s", pair->pattern, pair->subject);
}

static void test_names_match_as_users_write_them(void)
{
	static const struct pair cases[] = {
		{ "push", "a::Stack<b::T>::push", true },
		{ "T>::push", "a::Stack<b::T>::push", false },
		{ "ack::push", "a::Stack<b::T>::push", false },
		{ "Stack<b::T>::push", "a::Stack<b::T>::push<int>", true },
		{ "Stack<int>::push", "a::Stack<b::T>::push", false },
		{ "f<g<int>>", "f<g<int> >", true },
		{ "operator<", "T::operator<<", false },
		{ "operator<<", "operator<< <char>", true },
		{ "operator*", "T::operator*", true },
		{ "operator*", "T::operator+", false },
		{ "operator new", "T::operator new", true },
		{ "::f", "a::f", false },
		{ "a::*", "a::b::f", true },
	};

	for (const struct pair *pair = cases; pair < cases + G_N_ELEMENTS(cases); pair++)
		if (name_matches(pair->pattern, pair->subject, "") != pair->matches)
			g_error("%s against %s", pair->pattern, pair->subject);
}

static void test_paths_are_normalised_as_text(void)
{
	static const char *const cases[][2] = {
		{ "./a/../b//c.h", "b/c.h" },
		{ "../../a", "../../a" },
		{ "a/../../b", "../b" },
		{ "/../a/./b/..", "/a" },
		{ "/", "/" },
		{ ".", "" },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		g_autofree char *path = path_normalise(cases[i][0]);

		g_assert_cmpstr(path, ==, cases[i][1]);
	}
}

int main(int argc, char **argv)
{
	g_test_init(&argc, &argv, NULL);
	g_test_add_func("/spec/every_form_parses", test_every_form_parses);
	g_test_add_func("/spec/errors_point_at_the_fault", test_errors_point_at_the_fault);
	g_test_add_func("/spec/length_is_limited", test_length_is_limited);
	g_test_add_func("/spec/any_text_parses_or_fails_cleanly",
			test_any_text_parses_or_fails_cleanly);
	g_test_add_func("/spec/paths_match_by_whole_components",
			test_paths_match_by_whole_components);
	g_test_add_func("/spec/names_match_as_users_write_them",
			test_names_match_as_users_write_them);
	g_test_add_func("/spec/paths_are_normalised_as_text", test_paths_are_normalised_as_text);
	return g_test_run();
}
