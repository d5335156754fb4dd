#include "preprocess/values/filter.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "lib/trace/value.h"
#include "lib/util/caret.h"

/* A comparison at one statement. Those that spell one give NULL for "never" and "" for "always". */
struct comparison {
	const struct filter *filter;
	struct node *node;
	const struct fields *fields;
	struct subject subject;
	struct map_type type;
};

static void G_GNUC_PRINTF(3, 4) comparison_fail(const struct comparison *comparison,
						const char *where, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	g_autofree char *reason = g_strdup_vprintf(format, arguments);
	va_end(arguments);

	g_clear_error(&comparison->node->error);
	caret_set(&comparison->node->error, ERROR_FAILED, comparison->filter->text, where,
		  "in the filter, %s", reason);
}

static bool operand_is_string(const struct node *node)
{
	return *node->operand == '"' || *node->operand == '\'';
}

static bool name_read(const struct comparison *comparison, const char *name, uint64_t *number)
{
	static const char *const truths[] = { "false", "true", "NULL" };
	const struct map *map = comparison->fields->map;

	span_each (i, comparison->type.enumerators) {
		*number = bits_extend(map_enumerator(map, i)->number, comparison->type.bits,
				      comparison->type.flags & TYPE_SIGNED);
		if (g_str_equal(map_enumerator(map, i)->name, name))
			return true;
	}
	for (*number = 0; *number < G_N_ELEMENTS(truths); ++*number) {
		if (g_str_equal(truths[*number], name)) {
			*number %= 2;
			return true;
		}
	}
	for (*number = 1; *number <= VALUE_MAX_ERRNO; ++*number)
		if (!g_strcmp0(value_errno_name(*number), name))
			return true;
	return false;
}

/* A negative number stands for an unsigned one too, as for an error pointer. */
static bool constant_read(const struct comparison *comparison, __int128 *constant)
{
	const struct node *node = comparison->node;
	bool negative = *node->operand == '-', is_signed = comparison->type.flags & TYPE_SIGNED;
	const char *word = node->operand + negative;
	uint64_t number = 0;
	char *end = NULL;

	errno = 0;
	if (g_ascii_isdigit(*word))
		number = g_ascii_strtoull(word, &end, 0);
	if (comparison->type.format == FORMAT_CHARACTER && operand_is_string(node) &&
	    strlen(word) == 3)
		*constant = (int64_t)bits_extend(word[1], 8, is_signed);
	else if (end && !*end && errno != ERANGE)
		*constant = number;
	else if (name_read(comparison, word, &number))
		*constant = is_signed ? (__int128)(int64_t)number : (__int128)number;
	else
		return false;
	if (negative)
		*constant = is_signed || *constant == 0
				    ? -*constant
				    : (__int128)bits_mask(comparison->type.bits) + 1 - *constant;
	return true;
}

static void constant_refuse(const struct comparison *comparison)
{
	const struct node *node = comparison->node;
	g_autoptr(GPtrArray) names = g_ptr_array_new();

	comparison_fail(comparison, node->operand_at, "%s is a number, and %s is not one",
			node->name, node->operand);
	span_each (i, comparison->type.enumerators)
		g_ptr_array_add(names, (char *)map_enumerator(comparison->fields->map, i)->name);
	if (names->len)
		caret_offer(&comparison->node->error, node->operand, "its names", names);
}

static char *bound_spell(const struct map_field *field, const char *sign, __int128 bound)
{
	if (bound < 0)
		return g_strdup_printf("%s %s %" PRId64, field->name, sign, (int64_t)bound);
	return g_strdup_printf("%s %s %" PRIu64, field->name, sign, (uint64_t)bound);
}

static char *join(enum node_kind kind, char *left, char *right)
{
	g_autofree char *first = left;
	g_autofree char *second = right;

	if (!first || !second)
		return kind == NODE_ALL ? NULL : g_strdup(first ?: second);
	if (!*first || !*second)
		return g_strdup(kind == NODE_ANY ? "" : *first ? first : second);
	return g_strdup_printf(kind == NODE_ANY ? "(%s || %s)" : "%s && %s", first, second);
}

/*
 * The `count` values from `first` on, wrapping round at the end of the type. Seen so, a field that
 * lacks the value's sign or is off by a constant is only a different stretch of the same circle.
 */
static char *stretch_spell(const struct comparison *comparison, __int128 first, __int128 count)
{
	const struct map_field *field = fields_at(comparison->fields, comparison->subject.field);
	__int128 all = (__int128)bits_mask(comparison->type.bits) + 1;
	__int128 least = *field->type == 's' ? -all / 2 : 0, most = least + all - 1;

	if (count <= 0 || count >= all)
		return count <= 0 ? NULL : g_strdup("");
	first = least + ((first - comparison->subject.addend - least) & (all - 1));

	__int128 last = least + ((first + count - 1 - least) & (all - 1));

	if (count == 1)
		return bound_spell(field, "==", first);
	if (count == all - 1)
		return bound_spell(field, "!=", first == least ? most : first - 1);
	return join(first <= last ? NODE_ALL : NODE_ANY,
		    first == least ? g_strdup("") : bound_spell(field, ">=", first),
		    last == most ? g_strdup("") : bound_spell(field, "<=", last));
}

static char *mask_spell(const struct comparison *comparison, __int128 mask)
{
	const struct map_field *field = fields_at(comparison->fields, comparison->subject.field);
	g_autofree char *test = bound_spell(field, "&",
					    *field->type == 's' ? (__int128)(int64_t)mask
								: (__int128)(uint64_t)mask);

	if (comparison->subject.addend)
		return NULL;
	return g_strdup_printf(comparison->node->negated ? "!(%s)" : "%s", test);
}

static char *number_spell(const struct comparison *comparison)
{
	struct node *node = comparison->node;
	__int128 all = (__int128)bits_mask(comparison->type.bits) + 1, constant;
	__int128 least = comparison->type.flags & TYPE_SIGNED ? -all / 2 : 0;

	if (node->relation == MATCHES) {
		comparison_fail(comparison, node->relation_at,
				"~ takes a string, and %s is a number", node->name);
		return NULL;
	}
	if (!constant_read(comparison, &constant)) {
		constant_refuse(comparison);
		return NULL;
	}
	if (node->relation != HAS_BITS && (constant < least || constant >= least + all)) {
		comparison_fail(comparison, node->operand_at, "%s has %u bits%s, and cannot be %s",
				node->name, comparison->type.bits, least ? " with a sign" : "",
				node->operand);
		return NULL;
	}
	node->made_sense = true;
	if (comparison->subject.field == MAP_NONE)
		return NULL;
	switch (node->relation == HAS_BITS ? HAS_BITS : node->relation ^ node->negated) {
	case IS_EQUAL:
		return stretch_spell(comparison, constant, 1);
	case IS_UNEQUAL:
		return stretch_spell(comparison, constant + 1, all - 1);
	case IS_LESS:
		return stretch_spell(comparison, least, constant - least);
	case IS_AT_MOST:
		return stretch_spell(comparison, least, constant + 1 - least);
	case IS_AT_LEAST:
		return stretch_spell(comparison, constant, least + all - constant);
	case IS_GREATER:
		return stretch_spell(comparison, constant + 1, least + all - constant - 1);
	default:
		return mask_spell(comparison, constant);
	}
}

static char *verbatim_spell(const struct node *node, const char *name)
{
	return g_strdup_printf(node->negated ? "!(%s %s %s)" : "%s %s %s", name,
			       relation_signs[node->relation], node->operand);
}

static char *string_spell(const struct comparison *comparison)
{
	struct node *node = comparison->node;

	if (node->relation > IS_UNEQUAL && node->relation != MATCHES) {
		comparison_fail(comparison, node->relation_at,
				"%s is a string, which takes ==, != or ~", node->name);
		return NULL;
	}
	if (!operand_is_string(node)) {
		comparison_fail(comparison, node->operand_at,
				"%s is a string: put this in quotes, or compare with NULL",
				node->name);
		return NULL;
	}
	node->made_sense = true;
	if (comparison->subject.field == MAP_NONE)
		return NULL;
	return verbatim_spell(node, fields_at(comparison->fields, comparison->subject.field)->name);
}

/* Comparing a string with a number means its pointer. */
static void comparison_choose_pointer(struct comparison *comparison)
{
	const struct node *node = comparison->node;
	uint32_t *field = &comparison->subject.field;

	if (comparison->type.format != FORMAT_STRING || !(comparison->type.flags & TYPE_INDIRECT) ||
	    !(g_ascii_isdigit(*node->operand) || *node->operand == '-' ||
	      g_str_equal(node->operand, "NULL")))
		return;
	comparison->type = (struct map_type){ .format = FORMAT_HEX, .bits = 64 };
	if (*field != MAP_NONE)
		*field = fields_at(comparison->fields, *field)->pointer;
}

static char *value_spell(struct comparison *comparison)
{
	const struct fields *fields = comparison->fields;
	char *text;

	comparison_choose_pointer(comparison);
	if (comparison->type.format == FORMAT_STRING) {
		text = string_spell(comparison);
	} else if (comparison->type.format == FORMAT_FLOAT || comparison->type.length ||
		   !comparison->type.bits) {
		comparison_fail(comparison, comparison->node->name_at,
				"%s is neither an integer nor a string", comparison->node->name);
		return NULL;
	} else {
		text = number_spell(comparison);
	}
	for (uint32_t i = comparison->subject.field;
	     text && (i = fields_at(fields, i)->pointer) != MAP_NONE;)
		text = join(NODE_ALL, text,
			    g_strdup_printf("%s >= %d && %s < 0x%" PRIx64,
					    fields_at(fields, i)->name, VALUE_LEAST_POINTER,
					    fields_at(fields, i)->name,
					    (uint64_t)-VALUE_MAX_ERRNO));
	return text;
}

/* The kernel's own fields. Their kinds are all that is checked here. */
static char *common_spell(const struct comparison *comparison)
{
	static const char *const strings[] = { "comm", "COMM", NULL };
	static const char *const numbers[] = {
		"common_pid", "common_flags", "common_preempt_count", "common_type", "cpu", "CPU",
		NULL
	};
	struct node *node = comparison->node;
	bool is_string = g_strv_contains(strings, node->name);

	if (!is_string && !g_strv_contains(numbers, node->name))
		return NULL;
	if (is_string ? !operand_is_string(node) : !g_ascii_isdigit(*node->operand)) {
		comparison_fail(comparison, node->operand_at, "%s takes a %s", node->name,
				is_string ? "quoted string" : "number");
		return NULL;
	}
	node->made_sense = true;
	return verbatim_spell(node, node->name);
}

static char *node_spell(const struct filter *filter, struct node *node, const struct fields *fields,
			GArray *subjects)
{
	struct comparison comparison = { .filter = filter, .node = node, .fields = fields };

	if (node->kind != NODE_COMPARISON)
		return join(node->kind, node_spell(filter, node->left, fields, subjects),
			    node_spell(filter, node->right, fields, subjects));
	array_each (struct subject, subject, subjects) {
		if (!g_str_equal(subject->name, node->name) &&
		    !g_str_equal(subject->other_name, node->name))
			continue;
		if (subject->type == MAP_NONE)
			return NULL;
		comparison.subject = *subject;
		comparison.type = *map_type(fields->map, subject->type);
		return value_spell(&comparison);
	}
	return common_spell(&comparison);
}

char *filter_spell(struct filter *filter, const struct fields *fields, GArray *subjects)
{
	return node_spell(filter, filter->root, fields, subjects);
}

bool filter_mentions(const struct filter *filter, const char *name)
{
	for (guint i = 0; filter && i < filter->nodes->len; i++)
		if (!g_strcmp0(((struct node *)filter->nodes->pdata[i])->name, name))
			return true;
	return false;
}

bool filter_check(const struct filter *filter, const GPtrArray *names, GError **error)
{
	for (guint i = 0; i < filter->nodes->len; i++) {
		const struct node *node = filter->nodes->pdata[i];

		if (node->kind != NODE_COMPARISON || node->made_sense)
			continue;
		if (node->error) {
			g_propagate_error(error, g_error_copy(node->error));
			return false;
		}
		caret_set(error, ERROR_FAILED, filter->text, node->name_at,
			  "the filter names %s, which is not among the values of its -L",
			  node->name);
		caret_offer(error, node->name, "values", names);
		caret_advise(error,
			     "to fetch one, name it after the place; comm, cpu and common_pid are "
			     "always there");
		return false;
	}
	return true;
}
