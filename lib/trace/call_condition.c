#include "lib/trace/call_condition.h"

#include <errno.h>
#include <fnmatch.h>
#include <jansson.h>
#include <string.h>

#include "lib/map/filter_syntax.h"
#include "lib/map/formula.h"
#include "lib/map/literal.h"
#include "lib/trace/value.h"
#include "lib/util/caret.h"
#include "lib/util/errno_names.h"

#define TASK_NAME "comm"
#define TASK_PID "common_pid"

struct call_condition {
	struct filter *filter;
};

struct call_condition *call_condition_parse(const char *text, GError **error)
{
	struct filter *filter = filter_parse(text, error);

	return filter ? g_memdup2(&(struct call_condition){ .filter = filter },
				  sizeof(struct call_condition))
		      : NULL;
}

void call_condition_free(struct call_condition *condition)
{
	if (condition)
		filter_free(condition->filter);
	g_free(condition);
}

const char *call_condition_text(const struct call_condition *condition)
{
	return condition->filter->text;
}

static bool node_names_value(const struct node *node)
{
	return node->kind == NODE_COMPARISON && !g_str_equal(node->name, TASK_NAME) &&
	       !g_str_equal(node->name, TASK_PID);
}

GPtrArray *call_condition_names(const struct call_condition *condition)
{
	GPtrArray *names = g_ptr_array_new();

	for (guint i = 0; i < condition->filter->nodes->len; i++) {
		const struct node *node = condition->filter->nodes->pdata[i];

		if (node_names_value(node) &&
		    !g_ptr_array_find_with_equal_func(names, node->name, g_str_equal, NULL))
			g_ptr_array_add(names, node->name);
	}
	return names;
}

bool call_condition_name_is_result(const char *name)
{
	return strstr(name, VALUE_RESULT_NAME);
}

/* A name may end in a type, which was applied when the value was fetched. */
static bool value_has_name(const struct map *map, const struct map_site *site,
			   const struct map_value *value, const char *name)
{
	size_t length = strlen(value->expression);

	if (g_str_equal(name, VALUE_RESULT_NAME))
		return value_is_result(map, site, value);
	return g_str_equal(value->name, name) ||
	       (length && g_str_has_prefix(name, value->expression) &&
		(!name[length] || (name[length] == ':' && name[length + 1] != ':')));
}

static bool operand_is_quoted(const struct node *node)
{
	return *node->operand == '"' || *node->operand == '\'';
}

static bool word_read(const struct map *map, const struct map_type *type, const char *word,
		      __int128 *constant)
{
	char *end = NULL;

	errno = 0;
	*constant = g_ascii_isdigit(*word) ? g_ascii_strtoull(word, &end, 0) : 0;
	if (end)
		return !*end && errno != ERANGE;
	span_each (i, type->enumerators) {
		uint64_t number = map_enumerator(map, i)->number;

		*constant = type->flags & TYPE_SIGNED
				    ? (__int128)(int64_t)bits_extend(number, type->bits, true)
				    : (__int128)(number & bits_mask(type->bits));
		if (g_str_equal(map_enumerator(map, i)->name, word))
			return true;
	}
	*constant = g_str_equal(word, "true");
	if (*constant || g_str_equal(word, "false") || g_str_equal(word, "NULL"))
		return true;
	*constant = errno_by_symbol(word);
	return *constant != 0;
}

static bool constant_read(const struct map *map, const struct map_type *type,
			  const struct node *node, __int128 *constant)
{
	bool negative = *node->operand == '-';

	if (operand_is_quoted(node)) {
		*constant = (int64_t)bits_extend((uint8_t)node->operand[1], 8,
						 type->flags & TYPE_SIGNED);
		return type->format == FORMAT_CHARACTER && strlen(node->operand) == 3;
	}
	if (!word_read(map, type, node->operand + negative, constant))
		return false;
	*constant = negative ? -*constant : *constant;
	return true;
}

static bool type_is_text(const struct map_type *type)
{
	return type->format == FORMAT_STRING || type->format == FORMAT_PATH ||
	       type->flags & TYPE_NAME;
}

/* Why a value of this type cannot be compared so, or NULL if it can. */
static const char *comparison_fault(const struct map *map, const struct map_type *type,
				    const struct node *node)
{
	uint32_t address, mask;
	__int128 constant;

	if (type->format == FORMAT_IPV6)
		return node->relation <= IS_UNEQUAL &&
				       literal_read_ipv6(node->operand, (uint8_t[16]){ 0 })
			       ? NULL
			       : "is an IPv6 address, which takes == or != and one like ::1";
	if (type->bits == 32 && !type->length && literal_read_ipv4(node->operand, &address, &mask))
		return node->relation <= IS_UNEQUAL ? NULL : "is an address, which takes == or !=";
	if (type_is_text(type) && g_str_equal(node->operand, "NULL"))
		return node->relation > IS_UNEQUAL ? "is a string, which takes ==, != or ~" : NULL;
	if (type_is_text(type) && !operand_is_quoted(node))
		return "is a string: compare it with one in quotes, or with NULL";
	if (type_is_text(type))
		return node->relation > IS_UNEQUAL && node->relation != MATCHES
			       ? "is a string, which takes ==, != or ~"
			       : NULL;
	if (type->format == FORMAT_FLOAT || type->length || !type->bits)
		return "is neither an integer nor a string";
	if (node->relation == MATCHES || !constant_read(map, type, node, &constant))
		return "is a number, and is not compared with one";
	if (node->relation == IS_LESS && constant <= 0 &&
	    !(type->flags & (TYPE_SIGNED | TYPE_ERRNO)))
		return "has no sign, so it is never negative";
	return NULL;
}

/* What a search of the maps found for one comparison. */
struct value_search {
	const struct node *node;
	GPtrArray *names;
	bool usable;
	const char *fault, *absence;
};

static void search_statement(struct value_search *search, const struct map *map,
			     const struct map_site *site, const struct map_statement *statement)
{
	span_each (i, statement->values) {
		const struct map_value *value = map_value(map, i);

		g_ptr_array_add(search->names, value_is_result(map, site, value)
						       ? VALUE_RESULT_NAME
						       : (char *)value->name);
		if (value->type == MAP_NONE ||
		    !value_has_name(map, site, value, search->node->name))
			continue;

		const char *fault = comparison_fault(map, map_type(map, value->type), search->node);

		if (*value->absence)
			search->absence = value->absence;
		else if (fault)
			search->fault = fault;
		else
			search->usable = true;
	}
}

static void search_map(struct value_search *search, const struct map *map)
{
	map_each (site, map) {
		struct map_span statements = site->kind == SITE_BLOCK
						     ? map_block(map, site->block)->statements
						     : site->statements;

		span_each (i, statements)
			if (site->kind == SITE_RETURN ||
			    map_statement(map, i)->flags & STATEMENT_ENTERS)
				search_statement(search, map, site, map_statement(map, i));
	}
}

static bool node_check(const struct filter *filter, const struct node *node, const GPtrArray *maps,
		       GError **error)
{
	g_autoptr(GPtrArray) names = g_ptr_array_new();
	struct value_search search = { .node = node, .names = names };

	for (guint i = 0; i < maps->len; i++)
		search_map(&search, maps->pdata[i]);
	if (search.usable)
		return true;
	if (search.fault)
		return caret_fail(error, ERROR_FAILED, filter->text, node->name_at,
				  "in --when, %s %s", node->name, search.fault);
	if (search.absence)
		return caret_fail(error, ERROR_FAILED, filter->text, node->name_at,
				  "in --when, %s cannot be had: it is %s", node->name,
				  search.absence);
	caret_set(error, ERROR_FAILED, filter->text, node->name_at,
		  "--when names %s, which is not fetched at any entry or return", node->name);
	if (names->len)
		caret_offer(error, node->name, "values", names);
	if (call_condition_name_is_result(node->name))
		caret_advise(error,
			     "-L 'FUNC%%return %s' fetches it, unless FUNC is void or inlined",
			     node->name);
	else
		caret_advise(error, "-L 'FUNC:0 %s' fetches it", node->name);
	return false;
}

bool call_condition_check(const struct call_condition *condition, const GPtrArray *maps,
			  GError **error)
{
	const struct filter *filter = condition->filter;

	for (guint i = 0; i < filter->nodes->len; i++) {
		const struct node *node = filter->nodes->pdata[i];

		if (node->kind != NODE_COMPARISON)
			continue;
		if (node_names_value(node)) {
			if (!node_check(filter, node, maps, error))
				return false;
			continue;
		}

		const char *fault = comparison_fault(
			NULL,
			&(struct map_type){ .format = g_str_equal(node->name, TASK_NAME)
							      ? FORMAT_STRING
							      : FORMAT_DECIMAL,
					    .bits = 32 },
			node);

		if (fault)
			return caret_fail(error, ERROR_FAILED, filter->text, node->name_at,
					  "in --when, %s %s", node->name, fault);
	}
	return true;
}

static enum truth truth_of(const struct node *node, bool holds)
{
	return holds != node->negated ? TRUTH_TRUE : TRUTH_FALSE;
}

static enum truth string_compare(const struct node *node, const char *text, bool is_path)
{
	if (!operand_is_quoted(node))
		return truth_of(node, node->relation == IS_UNEQUAL);

	g_autofree char *operand = g_strndup(node->operand + 1, strlen(node->operand) - 2);

	if (node->relation == MATCHES)
		return truth_of(node, is_path ? path_matches_glob(text, operand)
					      : fnmatch(operand, text, 0) == 0);
	return truth_of(node, g_str_equal(operand, text) == (node->relation == IS_EQUAL));
}

static enum truth string_value_compare(const struct node *node, const struct line_hit *line,
				       const struct map_value *value)
{
	g_autoptr(GString) text = g_string_new(NULL);

	value_append_text(text, &line->saved->reading, line->statement, value);
	if (g_str_equal(text->str, "NULL") && !operand_is_quoted(node))
		return truth_of(node, node->relation == IS_EQUAL);
	if (*text->str != '"')
		return TRUTH_UNKNOWN;
	if (!value_append_readable_json(g_string_truncate(text, 0), &line->saved->reading,
					line->statement, value))
		value_append_json(text, &line->saved->reading, line->statement, value);

	json_t *json = json_loads(text->str, JSON_DECODE_ANY, NULL);
	enum truth truth =
		json_is_string(json)
			? string_compare(node, json_string_value(json),
					 map_type(line->saved->reading.map, value->type)->format ==
						 FORMAT_PATH)
			: TRUTH_UNKNOWN;

	json_decref(json);
	return truth;
}

static enum truth ipv6_compare(const struct node *node, const struct line_hit *line,
			       const struct map_value *value)
{
	g_autoptr(GString) text = g_string_new(NULL);
	uint8_t own[16], wanted[16];

	value_append_text(text, &line->saved->reading, line->statement, value);
	if (!literal_read_ipv6(text->str, own) || !literal_read_ipv6(node->operand, wanted))
		return TRUTH_UNKNOWN;
	return truth_of(node, !memcmp(own, wanted, sizeof(own)) == (node->relation == IS_EQUAL));
}

static bool relation_holds(enum relation relation, __int128 number, __int128 constant)
{
	switch (relation) {
	case IS_LESS:
		return number < constant;
	case IS_AT_LEAST:
		return number >= constant;
	case IS_AT_MOST:
		return number <= constant;
	case IS_GREATER:
		return number > constant;
	default:
		return number & constant;
	}
}

static enum truth number_compare(const struct map *map, const struct map_type *type,
				 const struct node *node, uint64_t raw)
{
	uint32_t address, mask;
	bool is_address = literal_read_ipv4(node->operand, &address, &mask);
	uint64_t stored = raw & bits_mask(type->bits);
	uint64_t extended =
		bits_extend(is_address || node->host_order ? type_swap_bytes(type, stored) : stored,
			    type->bits, type->flags & TYPE_SIGNED);
	/* An error pointer is negative, and any other pointer is not. */
	bool is_signed = type->flags & TYPE_SIGNED ||
			 (type->flags & TYPE_ERRNO && extended >= (uint64_t)-VALUE_MAX_ERRNO);
	__int128 number = is_signed ? (__int128)(int64_t)extended : (__int128)extended, constant;

	if (is_address)
		return truth_of(node,
				((extended & mask) == address) == (node->relation == IS_EQUAL));
	constant_read(map, type, node, &constant);
	if (node->relation > IS_UNEQUAL)
		return truth_of(node, relation_holds(node->relation, number, constant));

	bool is_equal = !(((uint64_t)constant ^ extended) & bits_mask(type->bits)) &&
			(constant >> type->bits == 0 || constant >> type->bits == -1);

	return truth_of(node, is_equal == (node->relation == IS_EQUAL));
}

static enum truth line_compare(const struct node *node, const struct line_hit *line)
{
	if (!line->saved)
		return TRUTH_UNKNOWN;

	const struct reading *reading = &line->saved->reading;
	const struct map *map = reading->map;
	const struct map_site *site = map_site(map, line->site);
	uint64_t number;

	span_each (i, line->statement->values) {
		const struct map_value *value = map_value(map, i);

		if (value->type == MAP_NONE || *value->absence ||
		    line->statement->block != site->block ||
		    !value_has_name(map, site, value, node->name))
			continue;

		const struct map_type *type = map_type(map, value->type);

		if (comparison_fault(map, type, node))
			continue;
		if (type->format == FORMAT_IPV6)
			return ipv6_compare(node, line, value);
		if (type_is_text(type))
			return string_value_compare(node, line, value);
		if (value_read_number(reading, value, &number))
			return number_compare(map, type, node, number);
	}
	return TRUTH_UNKNOWN;
}

static enum truth node_test(const struct node *node, const struct call *call, const char *comm)
{
	if (node->kind != NODE_COMPARISON) {
		enum truth left = node_test(node->left, call, comm);
		enum truth right = node_test(node->right, call, comm);

		return node->kind == NODE_ALL ? MIN(left, right) : MAX(left, right);
	}
	if (g_str_equal(node->name, TASK_NAME))
		return string_compare(node, comm, false);
	if (g_str_equal(node->name, TASK_PID))
		return number_compare(call->map,
				      &(struct map_type){ .flags = TYPE_SIGNED, .bits = 32 }, node,
				      (uint64_t)call->pid);

	const struct line_hit *lines[] = { &call->arguments, &call->first_line, &call->result };
	enum truth truth = TRUTH_UNKNOWN;

	for (size_t i = 0; i < G_N_ELEMENTS(lines) && truth == TRUTH_UNKNOWN; i++)
		truth = line_compare(node, lines[i]);
	return truth;
}

enum truth call_condition_test(const struct call_condition *condition, const struct call *call,
			       const char *comm)
{
	return node_test(condition->filter->root, call, comm);
}

static bool line_has_value(const struct map *map, const struct line_hit *line, const char *name)
{
	if (!line->saved)
		return false;
	span_each (i, line->statement->values)
		if (value_has_name(map, map_site(map, line->site), map_value(map, i), name) &&
		    map_value(map, i)->type != MAP_NONE &&
		    map_type(map, map_value(map, i)->type)->bits)
			return true;
	return false;
}

bool call_condition_applies(const struct call_condition *condition, const struct call *call)
{
	for (guint i = 0; i < condition->filter->nodes->len; i++) {
		const struct node *node = condition->filter->nodes->pdata[i];

		if (node_names_value(node) &&
		    !line_has_value(call->map, &call->arguments, node->name) &&
		    !line_has_value(call->map, &call->first_line, node->name) &&
		    !line_has_value(call->map, &call->result, node->name))
			return false;
	}
	return true;
}
