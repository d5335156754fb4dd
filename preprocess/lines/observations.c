#include "preprocess/lines/observations.h"

#include <dwarf.h>

#include "debuginfo/names.h"
#include "lib/util/worklist.h"
#include "preprocess/code/callees.h"
#include "preprocess/values/variable.h"
#include "source/syntax/statement_graph.h"

static void flow_build(struct observed_code *code)
{
	g_autoptr(GArray) arcs = array_new(struct arc);

	for (uint32_t block = 0; block < code->block_count; block++) {
		if (block == 0 || observed_block(code, block)->flags & BLOCK_OPEN_IN)
			array_add(struct arc, arcs, code->block_count, block);
		span_each (edge, observed_block(code, block)->edges)
			array_add(struct arc, arcs, block, edge_target(code, edge));
	}
	digraph_init(&code->flow, code->block_count + 1, arcs, code->block_count);
}

/* A jump whose targets are unknown may lead to any code but a landing pad's. */
static void unwinding_find(struct observed_code *code)
{
	g_auto(Worklist) work = worklist_new(code->block_count);
	bool has_unknown_jump = false;

	if (!code->debuginfo->described)
		return;
	for (uint32_t block = 0; block < code->block_count; block++)
		has_unknown_jump |= observed_block(code, block)->flags & BLOCK_OPEN_OUT &&
				    observed_block(code, block)->end == END_SWITCHES;
	for (uint32_t block = 0; block < code->block_count; block++)
		if (!block ||
		    (has_unknown_jump && observed_block(code, block)->flags & BLOCK_OPEN_IN &&
		     !code->graph->code[block].is_landing_pad))
			worklist_add(&work, block);
	for (uint32_t block; worklist_next(&work, &block);)
		span_each (i, code->flow.next[block])
			worklist_add(&work, code->flow.neighbours[i]);
	for (uint32_t block = 0; block < code->block_count; block++)
		code->unwinds[block] = !worklist_has_seen(&work, block);
}

const char *observed_code_short_name(const struct observed_code *code, const char *name)
{
	if (!name || !strpbrk(name, "<[.:"))
		return name;

	size_t end = strcspn(name, "<["), start = end;

	/* Go: `path.(*T[...]).Method` */
	if (name[end] == '[' && strrchr(name, ']') && strchr(strrchr(name, ']'), '.'))
		start = end = strlen(name);
	while (start > 0 && name[start - 1] != '.' && name[start - 1] != ':')
		start--;
	return g_string_chunk_insert_len(code->names, name + start, (gssize)(end - start));
}

static const char *callee_of(const struct observed_code *code, const struct instruction *call)
{
	Dwarf_Die *declaration = function_info_callee(code->debuginfo, call->address + call->size);
	Dwarf_Die unit = code->debuginfo->unit;

	if (declaration && dwarf_diename(declaration))
		return observed_code_short_name(code, dwarf_diename(declaration));

	uint64_t address = call->indirect ? callee_address(code->debuginfo, call) : 0;
	const struct symbol *symbol =
		address ? object_symbol_at(code->debuginfo->object, address) : NULL;
	const char *callee = symbol ? symbol->name : call->callee ?: call->import;

	if (!callee || !strpbrk(callee, ".ZR") ||
	    source_language_from_dwarf(dwarf_srclang(&unit)) == LANGUAGE_GO)
		return observed_code_short_name(code, callee);

	g_autofree char *name = name_of_symbol(code->debuginfo->object, callee);
	g_autofree char *key = name_key(name);

	return g_string_chunk_insert_const(code->names, key);
}

/* A split-off tail that is inlined back has a marker of the heading, where the head left off. */
static bool row_is_marker(const struct function_info *debuginfo, const struct row *row)
{
	const struct scope *scope = function_info_scope(debuginfo, row->place.scope);

	return row->begins && function_info_scope_has_markers(debuginfo, row->place.scope) &&
	       !(scope->rejoined && row->address != scope->entry &&
		 row->place.line == scope->declared.line &&
		 row->place.column == scope->declared.column);
}

/* Adds the rows from `*next` that are at or before the instruction. */
static void rows_observe(struct observed_code *code, const struct instruction *instruction,
			 uint32_t *next)
{
	const struct function_info *debuginfo = code->debuginfo;

	for (uint32_t view = 0;
	     *next < debuginfo->rows->len &&
	     function_info_row(debuginfo, *next)->address <= instruction->address;
	     view++) {
		const struct row *row = function_info_row(debuginfo, (*next)++);
		struct observation observation = { .kind = OBSERVED_MARKER,

						   .begins_line = row->begins,
						   .view = view,
						   .address = instruction->address,
						   .place = row->place };

		if (!row->place.file)
			continue;
		if (row_is_marker(debuginfo, row))
			array_append(code->observations, &observation);
		observation.kind = OBSERVED_CODE;
		if (function_info_row_describes(debuginfo, row))
			array_append(code->observations, &observation);
	}
}

/* Whether a jump with unknown targets could stay in the machine function. */
static bool code_has_unknown_entries(const struct observed_code *code)
{
	for (uint32_t block = 1; block < code->block_count; block++)
		if (observed_block(code, block)->flags & BLOCK_OPEN_IN &&
		    !code->graph->code[block].is_landing_pad)
			return true;
	return false;
}

static void block_end_observe(struct observed_code *code, uint32_t index, struct place place,
			      struct place before)
{
	const struct map_block *block = observed_block(code, index);
	const struct instruction *last =
		flowgraph_last(code->graph, code->graph->blocks.first + index);
	struct observation end = { .address = last->address, .place = place };

	bool tail_calls = block->end == END_TAIL_CALLS ||
			  (block->end == END_SWITCHES && !block->edges.count &&
			   !code_has_unknown_entries(code));

	if (block->end == END_CALLS || tail_calls || block->end == END_TRAPS) {
		end.kind = OBSERVED_CALL;
		end.callee = block->end == END_TRAPS ? NULL : callee_of(code, last);
		end.calls_split_tail = end.callee && last->callee && strstr(last->callee, ".part.");
		if (end.callee)
			g_hash_table_add(code->callees, (void *)end.callee);
		array_append(code->observations, &end);
	}
	end = (struct observation){ .address = last->address, .place = place, .compared = before };
	/* A conditional tail call is a branch with one edge. */
	end.kind = block->edges.count > 1 ||
				   (block->end == END_BRANCHES && block->flags & BLOCK_OPEN_OUT)
			   ? OBSERVED_BRANCH
			   : OBSERVED_RETURN;
	if (end.kind == OBSERVED_BRANCH || block->end == END_RETURNS || tail_calls)
		array_append(code->observations, &end);
}

static void block_observe(struct observed_code *code, uint32_t block)
{
	const struct function_info *debuginfo = code->debuginfo;
	uint32_t next = address_search(debuginfo->rows, observed_block(code, block)->address);
	struct place place = { 0 }, before = { 0 };

	code->observed[block].first = code->observations->len;
	span_each (i, code->graph->code[block].instructions) {
		const struct instruction *instruction = disassembly_at(code->graph->disassembly, i);

		rows_observe(code, instruction, &next);
		before = place;
		if (next)
			place = function_info_row(debuginfo, next - 1)->place;
		if (instruction->selects)
			array_add(struct observation, code->observations, .kind = OBSERVED_SELECT,
				  .address = instruction->address, .place = place,
				  .compared = before);
	}
	block_end_observe(code, block, place, before);
	code->observed[block].count = code->observations->len - code->observed[block].first;
}

void observed_code_init(struct observed_code *code, const struct flowgraph *graph)
{
	*code = (struct observed_code){ .graph = graph,
					.debuginfo = graph->debuginfo,
					.block_count = graph->blocks.count,
					.observations = array_new(struct observation),
					.observed = g_new(struct map_span, graph->blocks.count),
					.unwinds = g_new0(bool, graph->blocks.count),
					.lifted = g_new0(struct lifted_code *, 1),
					.variables = g_hash_table_new_full(
						NULL, NULL, NULL, (GDestroyNotify)g_array_unref),
					.names = g_string_chunk_new(1024),
					.callees = g_hash_table_new(g_str_hash, g_str_equal) };
	flow_build(code);
	unwinding_find(code);
	for (uint32_t block = 0; block < code->block_count; block++)
		block_observe(code, block);
}

void observed_code_clear(struct observed_code *code)
{
	digraph_clear(&code->flow);
	g_array_unref(code->observations);
	g_free(code->observed);
	g_free(code->unwinds);
	lifted_code_free(*code->lifted);
	g_free(code->lifted);
	g_hash_table_unref(code->variables);
	g_string_chunk_free(code->names);
	g_hash_table_unref(code->callees);
}

const struct lifted_code *observed_code_lifted(const struct observed_code *code)
{
	if (!*code->lifted)
		*code->lifted = lifted_code_new(code->graph->disassembly);
	return *code->lifted;
}

const GArray *observed_code_variables(const struct observed_code *code, uint32_t scope)
{
	GArray *variables = g_hash_table_lookup(code->variables, GUINT_TO_POINTER(scope));

	if (!variables)
		g_hash_table_insert(code->variables, GUINT_TO_POINTER(scope),
				    variables = variables_of_scope(code->debuginfo, scope));
	return variables;
}

uint32_t block_continuation(const struct observed_code *code, uint32_t block)
{
	const struct map_block *row = observed_block(code, block);

	if (row->end != END_FALLS || row->edges.count != 1 ||
	    block_is_join(code, edge_target(code, row->edges.first)))
		return MAP_NONE;
	return edge_target(code, row->edges.first);
}
