#include "preprocess/lines/parsed_functions.h"

#include <dwarf.h>

#include "debuginfo/constants.h"
#include "debuginfo/names.h"
#include "lib/util/digraph.h"

struct noted_row {
	struct text_position position;
	uint8_t traits;
};

struct parsed_functions {
	GHashTable *by_declaration; /* from a key that names the file, position and name */
	GHashTable *tokens;	    /* for each source file, a table by language */
	GHashTable *by_name;
	GHashTable *without_code; /* it owns the functions that have no code */
	GHashTable *known_files;
	GPtrArray *files;
	struct macro_table *macros;
	struct constant_table *constants;
};

static void parsed_function_free(struct parsed_function *function)
{
	statement_graph_free(function->graph);
	g_clear_pointer(&function->rows, g_array_unref);
	g_free(function->problem);
	g_free(function->name);
	g_free(function->facts);
	g_free(function);
}

struct parsed_functions *parsed_functions_new(void)
{
	struct parsed_functions *functions = g_new(struct parsed_functions, 1);

	*functions = (struct parsed_functions){
		.by_declaration = g_hash_table_new_full(g_str_hash, g_str_equal, g_free,
							(GDestroyNotify)parsed_function_free),
		.tokens =
			g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_hash_table_unref),
		.by_name = g_hash_table_new_full(g_str_hash, g_str_equal, g_free,
						 (GDestroyNotify)g_ptr_array_unref),
		.without_code =
			g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_ptr_array_unref),
		.known_files = g_hash_table_new(NULL, NULL),
		.files = g_ptr_array_new(),
		.macros = macro_table_new(),
		.constants = constant_table_new(),
	};
	return functions;
}

void parsed_functions_free(struct parsed_functions *functions)
{
	g_hash_table_unref(functions->by_declaration);
	g_hash_table_unref(functions->tokens);
	g_hash_table_unref(functions->by_name);
	g_hash_table_unref(functions->without_code);
	g_hash_table_unref(functions->known_files);
	g_ptr_array_unref(functions->files);
	macro_table_free(functions->macros);
	constant_table_free(functions->constants);
	g_free(functions);
}

/* It takes over the name. */
static void name_note(struct parsed_functions *functions, char *name,
		      struct parsed_function *function)
{
	GPtrArray *named = g_hash_table_lookup(functions->by_name, name);

	if (named)
		g_free(name);
	else
		g_hash_table_insert(functions->by_name, name, named = g_ptr_array_new());
	g_ptr_array_add(named, function);
}

const GPtrArray *parsed_functions_named(const struct parsed_functions *functions, const char *name)
{
	return g_hash_table_lookup(functions->by_name, name);
}

/* The instances of a template share their text, and so one entry. */
static struct parsed_function *function_of(struct parsed_functions *functions,
					   const struct function_info *debuginfo, uint32_t index)
{
	struct scope *scope = function_info_scope(debuginfo, index);
	const char *name = dwarf_diename(&scope->die) ?: "";
	char *key =
		g_strdup_printf("%p %u %u %.*s", (void *)scope->declared.file, scope->declared.line,
				scope->declared.column, (int)strcspn(name, "<["), name);
	struct parsed_function *function = g_hash_table_lookup(functions->by_declaration, key);

	if (function) {
		g_free(key);
		return function;
	}
	function = g_new(struct parsed_function, 1);
	*function = (struct parsed_function){ .file = scope->declared.file,
					      .debuginfo = debuginfo,
					      .scope = index,
					      .rows = array_new(struct noted_row) };
	g_hash_table_insert(functions->by_declaration, key, function);
	name_note(functions, name_key(name), function);
	return function;
}

static void file_note(struct parsed_functions *functions, struct source_file *file)
{
	if (file && g_hash_table_add(functions->known_files, file))
		g_ptr_array_add(functions->files, file);
}

static void row_note(struct parsed_function *function, const struct place *place, uint8_t traits)
{
	if (function && place->file && place->file == function->file)
		array_add(struct noted_row, function->rows, { place->line, place->column }, traits);
}

void parsed_functions_note(struct parsed_functions *functions,
			   const struct function_info *debuginfo, const enum scope_use *uses)
{
	g_autofree struct parsed_function **of_scope =
		g_new0(struct parsed_function *, debuginfo->scopes->len);
	uint8_t tail = function_info_scope_is_split_tail(debuginfo, 0) ? NODE_IN_SPLIT_TAIL : 0;
	const struct source_file *latest = NULL;

	for (uint32_t i = 0; i < debuginfo->scopes->len; i++) {
		const struct scope *scope = function_info_scope(debuginfo, i);

		if (uses[i] != SCOPE_UNUSED)
			file_note(functions, scope->declared.file);
		if (uses[i] == SCOPE_PARSED && debuginfo->described)
			of_scope[i] = function_of(functions, debuginfo, i);
		if (i > 0 && of_scope[i])
			of_scope[i]->is_inlined = true;
		if (i > 0)
			row_note(of_scope[scope->call.scope], &scope->call,
				 NODE_HAS_ROW | NODE_HAS_CODE | (scope->call.scope ? 0 : tail));
	}
	array_each (struct row, row, debuginfo->rows) {
		if (uses[row->place.scope] == SCOPE_UNUSED)
			continue;
		if (row->place.file != latest)
			file_note(functions, row->place.file);
		latest = row->place.file;
		row_note(of_scope[row->place.scope], &row->place,
			 NODE_HAS_ROW | (row->place.scope ? 0 : tail) |
				 (function_info_row_describes(debuginfo, row) ? NODE_HAS_CODE : 0));
	}
}

GPtrArray *parsed_functions_files(const struct parsed_functions *functions)
{
	return g_ptr_array_ref(functions->files);
}

static enum source_language language_of(const struct function_info *debuginfo)
{
	Dwarf_Die unit = debuginfo->unit;

	return source_language_from_dwarf(dwarf_srclang(&unit));
}

const struct tokenized_file *parsed_functions_tokens(struct parsed_functions *functions,
						     struct source_file *file,
						     const struct function_info *debuginfo)
{
	enum source_language language = language_of(debuginfo);
	GHashTable *by_language = g_hash_table_lookup(functions->tokens, file);

	if (!by_language) {
		by_language = g_hash_table_new_full(NULL, NULL, NULL,
						    (GDestroyNotify)tokenized_file_free);
		g_hash_table_insert(functions->tokens, file, by_language);
	}

	struct tokenized_file *tokens = g_hash_table_lookup(by_language, GINT_TO_POINTER(language));

	if (!tokens) {
		tokens = tokenized_file_of(file, language);
		g_hash_table_insert(by_language, GINT_TO_POINTER(language), tokens);
	}
	return tokens;
}

static const struct syntax_node *syntax_at(const struct parsed_function *function, uint32_t index)
{
	return statement_graph_node(function->graph, index);
}

/* The last node of the parts of a loop that are written between its keyword and its body. */
static uint32_t loop_heading_end(const struct parsed_function *function, uint32_t loop)
{
	uint32_t last = loop;

	for (uint8_t before = SYNTAX_LOOP; last + 1 < function->graph->nodes->len;) {
		uint8_t kind = syntax_at(function, last + 1)->kind;

		if (kind != SYNTAX_LOOP_INIT && kind != SYNTAX_LOOP_STEP &&
		    !((kind == SYNTAX_TEST || kind == SYNTAX_LOOP_NEXT) &&
		      (before == SYNTAX_LOOP || before == SYNTAX_LOOP_INIT)))
			break;
		last = function->facts[last + 1].last_inner;
		before = kind;
	}
	return last;
}

static struct node_range position_find(const struct parsed_function *function,
				       struct text_position position)
{
	uint32_t first = statement_graph_find(function->graph, position), last = first;

	if (first == MAP_NONE)
		return (struct node_range){ MAP_NONE, MAP_NONE };
	if (position.column)
		return (struct node_range){ first, syntax_at(function, first)->kind == SYNTAX_LOOP
							   ? loop_heading_end(function, first)
							   : function->facts[first].last_inner };
	for (uint32_t i = first;
	     i < function->graph->nodes->len && syntax_at(function, i)->start.line <= position.line;
	     i++)
		if (syntax_at(function, i)->start.line == position.line)
			last = i;
	return (struct node_range){ first, MAX(last, function->facts[first].last_inner) };
}

struct node_range parsed_function_find(const struct parsed_function *function,
				       const struct place *place)
{
	if (place->file != function->file)
		return (struct node_range){ MAP_NONE, MAP_NONE };
	return position_find(function, (struct text_position){ place->line, place->column });
}

static void facts_link(struct parsed_function *function)
{
	uint32_t count = function->graph->nodes->len;
	struct node_facts *facts = function->facts = g_new0(struct node_facts, count);

	for (uint32_t i = count; i-- > 0;) {
		const struct syntax_node *node = syntax_at(function, i);

		facts[i].position = node->start;
		facts[i].last_line = node->end.line;
		facts[i].last_inner = MAX(facts[i].last_inner, MAX(i, node->finish));
		if (node->parent != MAP_NONE)
			facts[node->parent].last_inner =
				MAX(facts[node->parent].last_inner, facts[i].last_inner);
		function->suspends |= node->flags & SYNTAX_SUSPENDS;
	}
}

/* A loop's own test is in the loop, and has a way out of it or back to an earlier node. */
static bool node_tests_loop(const struct parsed_function *function, uint32_t index)
{
	const struct syntax_node *node = syntax_at(function, index);

	if (node->kind == SYNTAX_LOOP_NEXT)
		return true;
	if (node->kind != SYNTAX_TEST || node->loop == MAP_NONE)
		return false;
	return index <= loop_heading_end(function, node->loop) ||
	       token_equals(statement_graph_token(function->graph, node->tokens.first), "while");
}

static void facts_note_rows(struct parsed_function *function)
{
	array_each (struct noted_row, row, function->rows) {
		struct node_range range = position_find(function, row->position);

		if (range.first == MAP_NONE)
			continue;
		for (uint32_t i = range.first;
		     i <= (row->position.column ? range.first : range.last); i++)
			function->facts[i].traits |= row->traits;
	}
	for (uint32_t i = 0; i < function->graph->nodes->len; i++)
		if (node_tests_loop(function, i))
			for (uint32_t inner = i; inner <= function->facts[i].last_inner; inner++)
				function->facts[inner].traits |= NODE_TESTS_LOOP;
}

/* The line of a loop's heading has the count of its test, if that is on it. */
static bool loop_part_gives_way(const struct parsed_function *function, uint32_t index)
{
	for (uint32_t i = index + 1; i < function->graph->nodes->len;
	     i = function->facts[i].last_inner + 1) {
		const struct syntax_node *next = syntax_at(function, i);

		if (next->kind != SYNTAX_LOOP_INIT)
			return function->facts[i].traits & NODE_TESTS_LOOP &&
			       !(next->flags & SYNTAX_CONSTANT) &&
			       next->start.line == syntax_at(function, index)->start.line;
	}
	return false;
}

static bool node_is_statement(const struct parsed_function *function, uint32_t index)
{
	const struct syntax_node *node = syntax_at(function, index);
	uint8_t traits = function->facts[index].traits;

	if (!node->start.line ||
	    (node->flags & SYNTAX_MAY_BE_EXCLUDED && !(traits & NODE_HAS_ROW)) ||
	    (node->flags & SYNTAX_MAY_BE_EMPTY && !(traits & NODE_HAS_CODE) &&
	     !(macro_jumps_in(&function->macros,
			      statement_graph_token(function->graph, node->tokens.first),
			      node->tokens.count) &
	       ~MACRO_BRANCHES)))
		return false;
	switch (node->kind) {
	case SYNTAX_DECLARATION:
	case SYNTAX_LABEL:
	case SYNTAX_ARM:
		return false;
	case SYNTAX_CLOSING_BRACE:
	case SYNTAX_OPERAND:
	case SYNTAX_INITIALIZER:
		return traits & NODE_HAS_ROW;
	case SYNTAX_LOOP:
	case SYNTAX_LOOP_INIT:
		return !loop_part_gives_way(function, index) &&
		       !token_equals(statement_graph_token(function->graph, node->tokens.first),
				     "do");
	default:
		return true;
	}
}

/* A line is reported by its first statement, and by any other that can run without that one. */
static void facts_choose_reported(struct parsed_function *function)
{
	g_autoptr(GArray) arcs = array_new(struct arc);
	struct node_facts *facts = function->facts;
	uint32_t latest = MAP_NONE;
	struct digraph flow;

	array_each (struct syntax_edge, edge, function->graph->edges)
		array_add(struct arc, arcs, edge->from, edge->to);
	digraph_init(&flow, function->graph->nodes->len, arcs, SYNTAX_ENTRY_NODE);
	array_each (uint32_t, index, function->graph->with_text) {
		if (!node_is_statement(function, *index))
			continue;
		if (latest == MAP_NONE ||
		    facts[latest].position.line != facts[*index].position.line)
			facts[*index].traits |= NODE_COUNTS_LINE;
		else if (!flow.order[*index] || digraph_dominates(&flow, latest, *index))
			continue;
		facts[*index].traits |= NODE_REPORTED;
		if (latest != MAP_NONE)
			facts[latest].last_line =
				CLAMP(facts[*index].position.line - 1, facts[latest].position.line,
				      MAX(facts[latest].last_line, facts[latest].position.line));
		latest = *index;
	}
	digraph_clear(&flow);
}

static void facts_find(struct parsed_function *function, struct text_position declared)
{
	facts_link(function);
	function->facts[SYNTAX_ENTRY_NODE].position = declared;
	facts_note_rows(function);
	facts_choose_reported(function);
}

static int noted_row_compare(const void *left, const void *right)
{
	const struct noted_row *a = left, *b = right;

	return COMPARE(text_position_key(a->position), text_position_key(b->position));
}

/* Sorts the rows and merges those with one position. Gives the positions. */
static GArray *rows_merge(GArray *rows)
{
	GArray *positions = array_new(struct text_position);
	struct noted_row *kept = (struct noted_row *)rows->data;

	g_array_sort(rows, noted_row_compare);
	array_each (struct noted_row, row, rows) {
		if (positions->len && noted_row_compare(row, &kept[positions->len - 1]) == 0)
			kept[positions->len - 1].traits |= row->traits;
		else
			kept[array_append(positions, &row->position)] = *row;
	}
	g_array_set_size(rows, positions->len);
	return positions;
}

/* Text that has been edited since the build has rows on its comments and blank lines. */
static bool text_fits_rows(const struct parsed_function *function,
			   const struct tokenized_file *tokens)
{
	array_each (struct noted_row, row, function->rows)
		if (row->position.line >= function->graph->first_line &&
		    row->position.line <= function->graph->last_line &&
		    !tokenized_file_has_text(tokens, row->position.line))
			return false;
	return true;
}

/* GCC moves a coroutine's body to another function, and leaves one that only makes its frame. */
static bool function_is_ramp(const struct parsed_function *function)
{
	const struct statement_graph *graph = function->graph;
	bool is_coroutine = false;

	if (graph->language != LANGUAGE_CXX)
		return false;
	array_each (struct source_token, token, graph->tokens)
		is_coroutine |= token_is_one_of(token, "co_await co_yield co_return");
	array_each (struct noted_row, row, function->rows) {
		uint32_t node = statement_graph_find(graph, row->position);

		is_coroutine &= node == MAP_NONE || node == SYNTAX_ENTRY_NODE ||
				node == graph->closing_brace;
	}
	return is_coroutine;
}

/* Go does not say where a function that is only inlined starts. Gives 0 if the text does not
 * either. */
static uint32_t go_heading_find(const struct source_file *file, const GArray *code)
{
	uint32_t line = code->len ? g_array_index(code, struct text_position, 0).line : 0;

	while (line > 0 && line <= file->lines->len &&
	       !g_str_has_prefix(file->lines->pdata[line - 1], "func "))
		line--;
	return line;
}

/* After link-time optimisation, the unit with the code has no types. */
static Dwarf_Die declaring_unit(const struct function_info *debuginfo, struct scope *scope)
{
	Dwarf_Die unit = debuginfo->unit;
	Dwarf_Attribute name;

	if (dwarf_attr_integrate(&scope->die, DW_AT_name, &name))
		dwarf_cu_die(name.cu, &unit, NULL, NULL, NULL, NULL, NULL, NULL);
	return unit;
}

/* Gives the problem, or NULL. */
static char *function_parse(struct parsed_functions *functions, struct parsed_function *function,
			    const struct function_info *debuginfo, struct scope *scope)
{
	if (!function->file || !function->file->lines)
		return g_strdup("the source was not found; pass --source DIR");

	g_autoptr(GError) error = NULL;
	g_autoptr(GArray) code = rows_merge(function->rows);
	enum source_language language = language_of(debuginfo);
	const struct tokenized_file *tokens =
		parsed_functions_tokens(functions, function->file, debuginfo);
	struct function_query query = {
		.name = dwarf_diename(&scope->die),
		.declared = { scope->declared.line, scope->declared.column },
		.artificial = dwarf_hasattr_integrate(&scope->die, DW_AT_artificial),
		.code = (struct text_position *)code->data,
		.code_count = code->len,
		.macros = &function->macros,
	};

	function->macros = (struct macro_context){ .table = functions->macros,
						   .file = function->file,
						   .language = language };

	if (!query.declared.line && language == LANGUAGE_GO)
		query.declared.line = go_heading_find(function->file, code);
	function->graph = statement_graph_new(tokens, &query, &error);
	if (!function->graph)
		return error->code == SYNTAX_ERROR_NO_BODY ? NULL : g_strdup(error->message);
	if (function->file->suspect || !text_fits_rows(function, tokens)) {
		g_clear_pointer(&function->graph, statement_graph_free);
		return g_strdup("the source has changed since the build");
	}
	if (function_is_ramp(function)) {
		g_clear_pointer(&function->graph, statement_graph_free);
		return NULL;
	}
	function->constants = functions->constants;
	function->unit = declaring_unit(debuginfo, scope);
	facts_find(function, query.declared);
	return NULL;
}

const struct parsed_function *parsed_functions_get(struct parsed_functions *functions,
						   const struct function_info *debuginfo,
						   uint32_t scope)
{
	struct parsed_function *function = function_of(functions, debuginfo, scope);

	if (function->rows) {
		function->problem = function_parse(functions, function, debuginfo,
						   function_info_scope(debuginfo, scope));
		g_clear_pointer(&function->rows, g_array_unref);
	}
	return function;
}

struct parsed_function *parsed_functions_add_without_code(struct parsed_functions *functions,
							  struct source_file *file,
							  const struct source_token *name,
							  const struct function_info *planned_with)
{
	struct parsed_function *function = g_new(struct parsed_function, 1);
	GPtrArray *removed = g_hash_table_lookup(functions->without_code, planned_with);

	*function = (struct parsed_function){
		.file = file,
		.macros = { .table = functions->macros,
			    .file = file,
			    .language = language_of(planned_with) },
		.debuginfo = planned_with,
		.scope = MAP_NONE,
		.name = g_strndup(name->text, name->length),
		.rows = array_new(struct noted_row),
	};
	function->graph =
		statement_graph_new(parsed_functions_tokens(functions, file, planned_with),
				    &(struct function_query){ .name = function->name,
							      .declared = name->start,
							      .macros = &function->macros },
				    NULL);
	if (!function->graph) {
		parsed_function_free(function);
		return NULL;
	}
	facts_find(function, name->start);
	name_note(functions, g_strdup(function->name), function);
	if (!removed)
		g_hash_table_insert(functions->without_code, (void *)planned_with,
				    removed = g_ptr_array_new_with_free_func(
					    (GDestroyNotify)parsed_function_free));
	g_ptr_array_add(removed, function);
	return function;
}

const GPtrArray *parsed_functions_without_code(const struct parsed_functions *functions,
					       const struct function_info *planned_with)
{
	return g_hash_table_lookup(functions->without_code, planned_with);
}

static bool function_find_constant(const void *context, const char *name, int64_t *value)
{
	const struct parsed_function *function = context;
	Dwarf_Die unit = function->unit;

	return constant_find(function->constants, &unit, name, value);
}

static struct constant_scope function_constants(const struct parsed_function *function)
{
	return (struct constant_scope){ .macros = &function->macros,
					.find = function_find_constant,
					.context = function };
}

bool parsed_function_read_case(const struct parsed_function *function,
			       const struct syntax_node *arm, GArray *ranges)
{
	const struct source_token *first =
		statement_graph_token(function->graph, arm->tokens.first);
	struct constant_scope scope = function_constants(function);

	return case_label_read(&scope, first, first + arm->tokens.count, ranges);
}

bool parsed_function_read_constant(const struct parsed_function *function, struct map_span tokens,
				   struct value_range *range)
{
	const struct source_token *first = statement_graph_token(function->graph, tokens.first);
	struct constant_scope scope = function_constants(function);

	return constant_read(&scope, first, first + tokens.count, range);
}
