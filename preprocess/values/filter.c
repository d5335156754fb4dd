#include "preprocess/values/filter.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "lib/map/literal.h"
#include "lib/map/path_fields.h"
#include "lib/trace/value.h"
#include "lib/util/caret.h"
#include "lib/util/errno_names.h"
#include "lib/util/log.h"

/* The rest of the kernel's page is for the other comparisons. */
#define MAX_PATH_FILTER 3000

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
	*number = errno_by_symbol(name);
	return *number != 0;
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
 * lacks the value's sign or is off by a constant is only a different interval of the same circle.
 */
static char *interval_spell(const struct comparison *comparison, __int128 first, __int128 count)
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

static char *negate(char *given)
{
	g_autofree char *text = given;

	return !text ? g_strdup("") : *text ? g_strdup_printf("!(%s)", text) : NULL;
}

/* The kernel cannot swap bytes, so this goes through the bits, from the lowest up. */
static char *swapped_less_spell(const struct comparison *comparison, __int128 bound)
{
	const struct map_field *field = fields_at(comparison->fields, comparison->subject.field);
	char *text = NULL;

	if (bound >> comparison->type.bits)
		return g_strdup("");
	for (unsigned int bit = 0; bit < comparison->type.bits; bit++)
		text = join(bound >> bit & 1 ? NODE_ANY : NODE_ALL,
			    negate(bound_spell(field, "&",
					       type_swap_bytes(&comparison->type, 1ULL << bit))),
			    text);
	return text;
}

static char *swapped_spell(const struct comparison *comparison, __int128 constant)
{
	enum relation relation = comparison->node->relation ^ comparison->node->negated;
	uint64_t swapped = type_swap_bytes(&comparison->type, constant);

	if (comparison->node->relation == HAS_BITS)
		return mask_spell(comparison, swapped);
	if (relation == IS_EQUAL)
		return interval_spell(comparison, swapped, 1);
	if (relation == IS_UNEQUAL)
		return interval_spell(comparison, (__int128)swapped + 1,
				      bits_mask(comparison->type.bits));
	if (comparison->subject.addend)
		return NULL;

	char *less = swapped_less_spell(comparison, constant + (relation >= IS_AT_MOST));

	return relation == IS_LESS || relation == IS_AT_MOST ? less : negate(less);
}

/* For a comparison that is only == or !=. Sets *equal to whether it wants the two to be equal. */
static bool comparison_is_equality(const struct comparison *comparison, const char *kind,
				   bool *equal)
{
	struct node *node = comparison->node;

	*equal = (node->relation == IS_UNEQUAL) == node->negated;
	if (node->relation > IS_UNEQUAL)
		comparison_fail(comparison, node->relation_at, "%s takes == or !=", kind);
	else
		node->made_sense = true;
	return node->relation <= IS_UNEQUAL;
}

static char *ipv4_spell(const struct comparison *comparison, uint32_t address, uint32_t mask)
{
	bool equal;

	if (!comparison_is_equality(comparison, "an address", &equal) ||
	    comparison->subject.field == MAP_NONE || comparison->subject.addend)
		return NULL;

	const struct map_field *field = fields_at(comparison->fields, comparison->subject.field);
	char *text =
		mask == UINT32_MAX
			? interval_spell(comparison, type_swap_bytes(&comparison->type, address), 1)
		: mask & ~address
			? negate(bound_spell(field, "&",
					     type_swap_bytes(&comparison->type, mask & ~address)))
			: g_strdup("");

	for (uint32_t bit = 1; mask != UINT32_MAX && bit; bit <<= 1)
		if (address & bit)
			text = join(
				NODE_ALL, text,
				bound_spell(field, "&", type_swap_bytes(&comparison->type, bit)));
	return equal ? text : negate(text);
}

static char *ipv6_half_spell(const struct comparison *comparison, bool second, uint64_t bytes)
{
	const char *formula = formula_select(comparison->subject.formula, 0, second);

	return bound_spell(fields_at(comparison->fields, g_ascii_strtoull(formula + 1, NULL, 10)),
			   "==",
			   comparison->fields->object->big_endian ? GUINT64_FROM_BE(bytes)
								  : GUINT64_FROM_LE(bytes));
}

static char *ipv6_spell(const struct comparison *comparison)
{
	const struct node *node = comparison->node;
	uint64_t halves[2];
	bool equal;

	if (!literal_read_ipv6(node->operand, (uint8_t *)halves)) {
		comparison_fail(comparison, node->operand_at, "%s is not an IPv6 address",
				node->operand);
		return NULL;
	}
	if (!comparison_is_equality(comparison, "an address", &equal) ||
	    !g_regex_match_simple("^\\$\\d+\\|\\$\\d+$", comparison->subject.formula, 0, 0))
		return NULL;

	char *text = join(NODE_ALL, ipv6_half_spell(comparison, false, halves[0]),
			  ipv6_half_spell(comparison, true, halves[1]));

	return equal ? text : negate(text);
}

struct path_comparison {
	const struct comparison *comparison;
	struct path_fields path;
	char **names;
	bool is_suffix;
};

/*
 * That the first `left` of the names lead up from a field of a chain. A mount may begin at any of
 * them: the root of a file system is named "/".
 */
static char *path_rest_spell(const struct path_comparison *wanted, uint32_t chain, uint32_t index,
			     guint left)
{
	const struct node *node = wanted->comparison->node;
	const struct path_chain *own = &wanted->path.chains[chain];

	if (chain == wanted->path.count || (!left && (wanted->is_suffix || !own->count)))
		return left ? NULL : g_strdup("");
	if (index == own->count)
		return NULL;

	const char *field = fields_at(wanted->comparison->fields, own->names[index])->name;
	char *at_root = join(NODE_ALL, g_strdup_printf("%s == \"/\"", field),
			     path_rest_spell(wanted, chain + 1, 0, left));

	if (!left)
		return at_root;

	g_autofree char *name = node->relation == MATCHES
					? filter_spell_glob(wanted->names[left - 1])
					: g_strdup(wanted->names[left - 1]);

	return join(NODE_ANY, at_root,
		    join(NODE_ALL,
			 g_strdup_printf("%s %s %c%s%c", field,
					 node->relation == MATCHES ? "~" : "==", *node->operand,
					 name, *node->operand),
			 path_rest_spell(wanted, chain, index + 1, left - 1)));
}

static char *path_spell(const struct comparison *comparison)
{
	struct node *node = comparison->node;
	struct path_comparison wanted = { .comparison = comparison,
					  .is_suffix = node->relation == MATCHES &&
						       node->operand[1] == '*' };

	if ((node->relation > IS_UNEQUAL && node->relation != MATCHES) ||
	    !operand_is_string(node) || (node->operand[1] != '/' && !wanted.is_suffix)) {
		comparison_fail(
			comparison, node->relation_at,
			"%s is a path, which takes == \"/a/b\", != or ~ with a glob from / or *",
			node->name);
		return NULL;
	}
	if (!path_fields_parse(comparison->subject.formula, &wanted.path)) {
		node->made_sense = true;
		return NULL;
	}

	g_autofree char *pattern = g_strndup(node->operand + 1, strlen(node->operand) - 2);
	g_auto(GStrv) names = g_strsplit(pattern + !wanted.is_suffix, "/", -1);

	wanted.names = names;

	char *text = g_strv_length(names) <= PATH_NAMES
			     ? path_rest_spell(&wanted, 0, 0, g_strv_length(names))
			     : NULL;

	if (!text || strlen(text) > MAX_PATH_FILTER) {
		comparison_fail(
			comparison, node->operand_at,
			"this path has too many parts for the kernel: match its end with ~ \"*/NAME\", or use --when");
		g_free(text);
		return NULL;
	}
	node->made_sense = true;
	return (node->relation == IS_UNEQUAL) == node->negated ? text : negate(text);
}

static char *number_spell(const struct comparison *comparison)
{
	struct node *node = comparison->node;
	__int128 all = (__int128)bits_mask(comparison->type.bits) + 1, constant;
	__int128 least = comparison->type.flags & TYPE_SIGNED ? -all / 2 : 0;
	uint32_t address, mask;

	if (comparison->type.bits == 32 && literal_read_ipv4(node->operand, &address, &mask))
		return ipv4_spell(comparison, address, mask);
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
	bool swapped = comparison->type.flags & TYPE_SWAPPED;

	if (node->host_order && !swapped && !comparison->fields->object->big_endian) {
		comparison_fail(comparison, node->operand_at, "%s has no big-endian type",
				node->name);
		return NULL;
	}
	if (swapped && !node->host_order && constant && !node->made_sense)
		log_notice(
			"%s is shown in host order, but a plain number is compared with it as it is stored\n"
			"  for the value that is shown as %s, write hton%c(%s)",
			node->name, node->operand, comparison->type.bits == 16 ? 's' : 'l',
			node->operand);
	node->made_sense = true;
	if (comparison->subject.field == MAP_NONE)
		return NULL;
	if (swapped && node->host_order)
		return swapped_spell(comparison, constant);
	switch (node->relation == HAS_BITS ? HAS_BITS : node->relation ^ node->negated) {
	case IS_EQUAL:
		return interval_spell(comparison, constant, 1);
	case IS_UNEQUAL:
		return interval_spell(comparison, constant + 1, all - 1);
	case IS_LESS:
		return interval_spell(comparison, least, constant - least);
	case IS_AT_MOST:
		return interval_spell(comparison, least, constant + 1 - least);
	case IS_AT_LEAST:
		return interval_spell(comparison, constant, least + all - constant);
	case IS_GREATER:
		return interval_spell(comparison, constant + 1, least + all - constant - 1);
	default:
		return mask_spell(comparison, constant);
	}
}

static char *verbatim_spell(const struct node *node, const char *name)
{
	bool is_glob = node->relation == MATCHES && operand_is_string(node);
	g_autofree char *rest =
		is_glob ? filter_spell_glob(node->operand + 1) : g_strdup(node->operand + 1);

	return g_strdup_printf(node->negated ? "!(%s %s %c%s)" : "%s %s %c%s", name,
			       relation_signs[node->relation], *node->operand, rest);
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

	if (comparison->type.flags & TYPE_COUNTED) {
		comparison_fail(
			comparison, comparison->node->name_at,
			"%s need not end in a zero, so the kernel cannot compare it: use --when",
			comparison->node->name);
		return NULL;
	}
	comparison_choose_pointer(comparison);
	if (comparison->type.format == FORMAT_IPV6) {
		text = ipv6_spell(comparison);
	} else if (comparison->type.format == FORMAT_PATH) {
		text = path_spell(comparison);
	} else if (comparison->type.format == FORMAT_STRING) {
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
	char *on_cpus = NULL;

	if (node->kind != NODE_COMPARISON)
		return join(node->kind, node_spell(filter, node->left, fields, subjects),
			    node_spell(filter, node->right, fields, subjects));
	array_each (struct subject, subject, subjects) {
		if (!g_str_equal(subject->name, node->name) &&
		    !g_str_equal(subject->other_name, node->name))
			continue;
		if (subject->type == MAP_NONE)
			return on_cpus;
		comparison.subject = *subject;
		comparison.type = *map_type(fields->map, subject->type);
		if (!subject->per_cpu)
			return value_spell(&comparison);
		on_cpus = join(NODE_ANY, on_cpus,
			       join(NODE_ALL, g_strdup_printf("CPU == %u", subject->cpu),
				    value_spell(&comparison)));
	}
	return comparison.subject.per_cpu ? on_cpus : common_spell(&comparison);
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
