/* The input is taken as each kind of text that is parsed: a SPEC, a filter and a formula. */
#include "debuginfo/spec.h"
#include "lib/map/formula.h"
#include "preprocess/values/expression.h"
#include "preprocess/values/filter.h"
#include "tests/fuzz/fuzz.h"

static void value_try(const char *text)
{
	g_autoptr(GError) error = NULL;
	g_autoptr(Expression) expression = expression_parse(text, text, strlen(text), &error);

	g_assert_true(!expression != !error);
	if (expression)
		expression_name(expression);
}

static void spec_try(const char *text)
{
	g_autoptr(GError) error = NULL;
	g_autoptr(Spec) spec = spec_parse(text, &error);

	g_assert_true(!spec != !error);
	if (!spec)
		return;
	if (spec->kind == SPEC_PATH)
		spec_path_matches(spec->place, "/usr/src/linux/fs/ext4/inode.c");
	for (char **value = spec->values; *value; value++)
		value_try(*value);
}

static void filter_try(const char *text)
{
	g_autoptr(GError) error = NULL;
	struct filter *filter = filter_parse(text, &error);

	g_assert_true(!filter != !error);
	filter_free(filter);
}

static bool field_read(const void *context G_GNUC_UNUSED, uint64_t position, uint64_t *number)
{
	static const uint64_t edges[] = { 0, UINT64_MAX, 1ULL << 63, 64 };

	*number = edges[position % G_N_ELEMENTS(edges)];
	return position < G_N_ELEMENTS(edges);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	g_autofree char *text = size ? g_strndup((const char *)data, size) : g_strdup("");
	uint64_t result;

	spec_try(text);
	filter_try(text);
	formula_evaluate(text, &(struct formula_inputs){ .field = field_read }, &result);
	return 0;
}
