#include "preprocess/function_plan.h"

#include <string.h>

#include "lib/flow/statement_counts.h"
#include "preprocess/select_blocks.h"
#include "preprocess/site_fetches.h"
#include "preprocess/sites.h"

/* How many blocks without a site are looked past for a neighbour that can have one. */
#define NEIGHBOUR_REACH 3

#define FILTER_OUT_OF_REACH "its filter needs a value that is optimised out, or out of its reach"

struct planning {
	const struct function_job *job;
	struct map *map;
	struct flowgraph *graph;
	GArray *placements;
	struct capture *capture;
	const enum scope_use *uses;
	uint32_t *last_lines; /* by scope: function_last_line() plus 1, or 0 */
	uint32_t first_condition;
	GPtrArray *block_placements; /* the placement of each statement of the blocks, in order */
};

/* A helper is parsed if it is in the file of the selected line that it is part of. */
static enum scope_use *scopes_choose_uses(const struct function_info *debuginfo, GArray *selections)
{
	uint32_t count = debuginfo->scopes->len;
	enum scope_use *uses = g_new0(enum scope_use, count);
	g_autofree bool *selected = g_new0(bool, count);
	g_autofree const struct source_file **shown_in = g_new0(const struct source_file *, count);

	array_each (struct selection, selection, selections)
		selection_mark_scopes(selection, debuginfo, selected);
	for (uint32_t i = 0; i < count; i++) {
		const struct scope *scope = function_info_scope(debuginfo, i);
		bool is_helper = false;

		array_each (struct selection, selection, selections)
			is_helper = is_helper ||
				    (i > 0 && selection_depth(selection, debuginfo, scope->call) !=
						      MAP_NONE);
		shown_in[i] = selected[i] ? scope->declared.file
			      : is_helper ? shown_in[scope->call.scope]
					  : NULL;
		if (selected[i] || is_helper)
			uses[i] = shown_in[i] == scope->declared.file ? SCOPE_PARSED : SCOPE_HELPER;
	}
	return uses;
}

void function_plan_note_lines(const struct function_info *debuginfo, GArray *selections,
			      struct parsed_functions *parsed)
{
	g_autofree enum scope_use *uses = scopes_choose_uses(debuginfo, selections);

	parsed_functions_note(parsed, debuginfo, uses);
}

/* Where the text of the scope's function ends, or 0 if that is not known. */
static uint32_t function_last_line(const struct planning *planning, uint32_t scope)
{
	if (!planning->last_lines[scope] && planning->uses[scope] == SCOPE_PARSED &&
	    planning->job->debuginfo->described) {
		const struct statement_graph *graph =
			parsed_functions_get(planning->job->parsed, planning->job->debuginfo, scope)
				->graph;

		planning->last_lines[scope] = 1 + (graph ? graph->last_line : 0);
	}
	return planning->last_lines[scope] ? planning->last_lines[scope] - 1 : 0;
}

static uint32_t statement_add(const struct planning *planning, const struct placement *placement,
			      uint32_t depth)
{
	struct map_builder *builder = planning->job->builder;
	const struct parsed_function *callee = placement->callee;
	struct map_place place = callee ? map_builder_place_in_callee(builder, placement->place,
								      callee, placement->call)
					: map_builder_place(builder, placement->place);

	if (depth == 0 && !callee)
		map_builder_want_function(
			builder, placement->place,
			MAX(placement->place.line,
			    function_last_line(planning, placement->place.scope)));
	return map_add(statement, planning->map, .place = place, .block = placement->block,
		       .edge = placement->edge,
		       .via = placement->flags & STATEMENT_VIA ? placement->via : 0,
		       .flags = placement->flags | (depth ? 0 : STATEMENT_SELECTED), .depth = depth,
		       .last_line = placement->last_line, .reason = placement->reason ?: "");
}

static void condition_add(const struct planning *planning, const struct placement *placement)
{
	map_add(condition, planning->map,
		.place = map_builder_place(planning->job->builder, placement->place),
		.block = placement->block, .edge = placement->edge,
		.via = placement->flags & STATEMENT_VIA ? placement->via : 0,
		.value = placement->kind == PLACEMENT_TRUE, .flags = placement->flags,
		.reason = placement->reason);
}

/* A statement is selected by any of its lines. */
static uint32_t placement_depth_in(const struct planning *planning,
				   const struct selection *selection,
				   const struct placement *placement)
{
	if (placement->callee && selection->scope != MAP_NONE)
		return MAP_NONE;
	return selection_depth_of_lines(selection, planning->job->debuginfo, placement->place,
					MAX(placement->place.line, placement->last_line));
}

/* The least depth of a placement below the lines that are selected as paths, or MAP_NONE. */
static uint32_t placement_depth(const struct planning *planning, const struct placement *placement)
{
	uint32_t least = MAP_NONE;

	array_each (struct selection, selection, planning->job->selections) {
		uint32_t depth = selection->kind == SELECT_LINES
					 ? placement_depth_in(planning, selection, placement)
					 : MAP_NONE;

		planning->job->outcomes[selection->request].found |= depth == 0;
		least = MIN(least, depth);
	}
	return least;
}

static void statements_add(const struct planning *planning)
{
	array_each (struct placement, placement, planning->placements) {
		uint32_t depth = placement_depth(planning, placement);

		if (depth == 0 && placement->kind != PLACEMENT_STATEMENT)
			condition_add(planning, placement);
		/* Doubt matters to coverage alone, which shows only selected lines. */
		if (depth == MAP_NONE || placement->kind != PLACEMENT_STATEMENT ||
		    (depth && placement_is_doubtful(placement)))
			continue;

		uint32_t index = statement_add(planning, placement, depth);
		struct map_block *block = map_block(planning->map, placement->block);

		g_ptr_array_add(planning->block_placements, placement);
		if (block->statements.count++ == 0)
			block->statements.first = index;
	}
}

static bool block_has_safe_instruction(const struct flowgraph *graph, uint32_t block)
{
	span_each (i, flowgraph_code(graph, block)->instructions)
		if (!disassembly_at(graph->disassembly, i)->hazard)
			return true;
	return false;
}

/* A block that can have no site is known by its neighbours, so those are wanted in its place. */
static void block_want(const struct flowgraph *graph, uint32_t index, int reach)
{
	struct map_block *block = map_block(graph->map, index);
	bool was_wanted = block->flags & BLOCK_WANTED;

	block->flags |= BLOCK_WANTED;
	if (was_wanted || reach == 0 || block_has_safe_instruction(graph, index))
		return;
	span_each (i, block->edges)
		block_want(graph, map_edge(graph->map, i)->to, reach - 1);
	span_each (i, flowgraph_code(graph, index)->in_edges)
		block_want(graph, map_edge(graph->map, graph->in_edges[i])->from, reach - 1);
}

static void block_want_with_successors(const struct flowgraph *graph, uint32_t index)
{
	block_want(graph, index, NEIGHBOUR_REACH);
	if (map_block(graph->map, index)->edges.count > 1)
		span_each (i, map_block(graph->map, index)->edges)
			block_want(graph, map_edge(graph->map, i)->to, NEIGHBOUR_REACH);
}

static void in_edges_want(const struct flowgraph *graph, uint32_t block)
{
	block_want(graph, block, NEIGHBOUR_REACH);
	span_each (i, flowgraph_code(graph, block)->in_edges)
		block_want_with_successors(graph, map_edge(graph->map, graph->in_edges[i])->from);
}

static void flow_point_want(const struct flowgraph *graph, struct flow_point flow_point)
{
	block_want(graph, flow_point.block, NEIGHBOUR_REACH);
	if (flow_point.edge != MAP_NONE)
		block_want_with_successors(graph, map_edge(graph->map, flow_point.edge)->from);
	if (flow_point.flags & STATEMENT_FROM_OUTSIDE)
		in_edges_want(graph, flow_point.block);
	for (uint32_t edge = flow_point.via, i = 0;
	     flow_point.flags & STATEMENT_VIA && edge != MAP_NONE && i < MAX_STRAIGHT_EDGES;
	     edge = edge_straight_on(graph->map, edge), i++)
		in_edges_want(graph, map_edge(graph->map, edge)->to);
}

static void blocks_want(const struct planning *planning)
{
	const struct flowgraph *graph = planning->graph;

	span_each (index, graph->blocks) {
		struct map_block *block = map_block(planning->map, index);
		struct placement exit = { .place = function_info_place_at(
						  graph->debuginfo,
						  flowgraph_last(graph, index)->address) };
		bool inside = false;

		block->exit = map_builder_place(planning->job->builder, exit.place);
		array_each (struct selection, selection, planning->job->selections)
			inside |= selection->kind == SELECT_LINES &&
				  ((selection->scope == 0 && !selection->spec->has_lines) ||
				   selection_depth(selection, graph->debuginfo, exit.place) !=
					   MAP_NONE);
		if (inside)
			block_want_with_successors(graph, index);
		span_each (i, block->statements)
			flow_point_want(graph, FLOW_POINT_OF(map_statement(planning->map, i)));
	}
	for (uint32_t i = planning->first_condition; i < planning->map->conditions->len; i++)
		flow_point_want(graph, FLOW_POINT_OF(map_condition(planning->map, i)));
}

static void statement_capture(const struct planning *planning, struct map_statement *statement,
			      const struct placement *placement)
{
	if (statement->depth || statement->flags & STATEMENT_IMPLIED ||
	    placement_is_doubtful(placement))
		return;
	array_each (struct selection, selection, planning->job->selections)
		if (selection->kind == SELECT_LINES &&
		    placement_depth_in(planning, selection, placement) == 0)
			capture_statement(planning->capture, selection, placement,
					  &statement->values);
}

static void blocks_capture(const struct planning *planning)
{
	struct map *map = planning->map;
	guint next = 0;

	span_each (index, planning->graph->blocks) {
		const struct map_block *block = map_block(map, index);
		bool probed = block->site != MAP_NONE;

		capture_begin(planning->capture, probed ? map_site(map, block->site)->address : 0);
		span_each (i, block->statements)
			statement_capture(planning, map_statement(map, i),
					  planning->block_placements->pdata[next++]);
		if (probed)
			capture_finish(planning->capture, block->site);
	}
}

static void outcome_obstruct(struct outcome *outcome, const char *reason)
{
	outcome->obstacle = reason;
	outcome->obstacles++;
}

static enum site_kind site_kind_of(const struct selection *selection)
{
	return selection->kind == SELECT_RETURN ? SITE_RETURN : SITE_POINT;
}

/* A NULL `filter` is one that cannot match. Gives MAP_NONE if there can be no site. */
static uint32_t point_site_add(const struct planning *planning, const struct selection *selection,
			       const struct placement *placement, const char *filter)
{
	bool exact = *selection->spec->values || selection->kind == SELECT_ADDRESS ||
		     planning->job->requests->stacks;
	const char *reason =
		filter ? "the compiler left it no instruction of its own" : FILTER_OUT_OF_REACH;
	uint32_t index = MAP_NONE;

	if (filter && placement->edge == MAP_NONE && !(placement->flags & STATEMENT_DOUBTFUL))
		index = sites_add_one(planning->graph, site_kind_of(selection), placement->address,
				      exact, &reason);
	if (index == MAP_NONE) {
		outcome_obstruct(&planning->job->outcomes[selection->request], reason);
		return MAP_NONE;
	}

	struct map_site *site = map_site(planning->map, index);

	site->request = selection->request;
	site->filter = filter;
	site->statements.first = planning->map->statements->len;
	planning->job->outcomes[selection->request].found = true;
	return index;
}

/* The placements are at one address, and share a site for as long as they have the same filter. */
static void point_add(const struct planning *planning, const struct selection *selection,
		      const struct placement *placements, size_t count)
{
	struct map *map = planning->map;
	uint32_t first = map->sites->len, site = MAP_NONE;

	capture_begin(planning->capture, placements->address);
	for (size_t i = 0; i < count; i++) {
		struct map_span values = { 0 };
		const char *filter =
			capture_statement(planning->capture, selection, &placements[i], &values);
		struct placement placement = placements[i];

		if (site == MAP_NONE || placement.edge != MAP_NONE ||
		    g_strcmp0(filter, map_site(map, site)->filter))
			site = point_site_add(planning, selection, &placement, filter);
		if (site == MAP_NONE)
			continue;
		placement.block = map_site(map, site)->block;
		map_statement(map, statement_add(planning, &placement, 0))->values = values;
		map_site(map, site)->statements.count++;
	}
	for (site = first; site < map->sites->len; site++)
		capture_finish(planning->capture, site);
}

static void filtered_lines_add(const struct planning *planning, const struct selection *selection)
{
	g_autoptr(GArray) chosen = array_new(struct placement);

	array_each (struct placement, placement, planning->placements)
		if (placement->kind == PLACEMENT_STATEMENT &&
		    !(placement->flags &
		      (STATEMENT_IMPLIED | STATEMENT_DOUBTFUL | STATEMENT_CONTINUES)) &&
		    placement_depth_in(planning, selection, placement) == 0)
			g_array_append_val(chosen, *placement);

	const struct placement *placements = (const struct placement *)(void *)chosen->data;

	for (guint first = 0, end = 0; first < chosen->len; first = end) {
		while (end < chosen->len && placements[end].address == placements[first].address)
			end++;
		point_add(planning, selection, &placements[first], end - first);
	}
}

static bool request_needs_result(const struct planning *planning, uint32_t index)
{
	array_each (struct fetch_request, request,
		    fetch_list_of(planning->job->requests, index)->items)
		if (request->expression->root == ROOT_RESULT)
			return true;
	return false;
}

static void return_point_add(const struct planning *planning, const struct selection *selection,
			     struct placement entry, struct return_point point, bool paired)
{
	struct outcome *outcome = &planning->job->outcomes[selection->request];
	struct map_span values = { 0 };
	const char *filter = "", *reason = FILTER_OUT_OF_REACH;

	if (point.flags & SITE_TAIL_CALL && point.flags & SITE_EXITS && selection->spec->filter &&
	    request_needs_result(planning, selection->request)) {
		point.flags &= ~SITE_EXITS;
		outcome_obstruct(
			outcome,
			"the result is computed after the last place that can be probed, as in a "
			"tail call to another file, so the filter sees it only in callers that are "
			"in the same file and call it directly");
	}
	capture_begin_return(planning->capture, &point, paired);

	bool ends = map_site_can_end_call(&(struct map_site){ .flags = point.flags });

	if (ends)
		filter = capture_statement(planning->capture, selection, &entry, &values);

	uint32_t index =
		filter ? sites_add_return_point(planning->graph, &point, &reason) : MAP_NONE;

	if (index == MAP_NONE) {
		outcome_obstruct(outcome, reason);
		return;
	}

	struct map_site *site = map_site(planning->map, index);

	entry.block = site->block;
	site->request = selection->request;
	site->filter = filter;
	site->statements = (struct map_span){ statement_add(planning, &entry, 0), 1 };
	map_statement(planning->map, site->statements.first)->values = values;
	capture_finish(planning->capture, index);
	outcome->found |= ends;
}

static void return_points_add(const struct planning *planning, const struct selection *selection,
			      const struct placement *entry)
{
	struct outcome *outcome = &planning->job->outcomes[selection->request];
	struct cfi *cfi =
		fetch_requests_notes(planning->job->requests, planning->job->debuginfo->object)
			->cfi;
	g_auto(ReturnPoints) found = return_points_find(planning->graph, cfi);

	for (guint i = 0; i < found.obstacles->len; i++)
		outcome_obstruct(outcome, found.obstacles->pdata[i]);
	array_each (struct return_point, point, found.points)
		return_point_add(planning, selection, *entry, *point, found.paired);
	if (!found.points->len && !found.obstacles->len)
		outcome_obstruct(outcome, "it never returns");
}

static bool placement_enters(const struct placement *placement, uint32_t scope)
{
	return !placement->callee && placement->flags & STATEMENT_ENTERS &&
	       !(placement->flags & STATEMENT_UNREACHABLE) && placement->place.scope == scope;
}

/* Where the statement graph gives no instruction for certain, the entry that DWARF names serves. */
static void inlined_entries_add(const struct planning *planning, const struct selection *selection,
				struct placement entry)
{
	uint64_t named = function_info_scope(planning->job->debuginfo, selection->scope)->entry;
	bool is_entered = false, has_instruction = false;

	array_each (struct placement, placement, planning->placements)
		if (placement_enters(placement, selection->scope)) {
			is_entered = true;
			has_instruction |= placement->edge == MAP_NONE &&
					   !(placement->flags & STATEMENT_DOUBTFUL);
		}
	if (is_entered && !has_instruction &&
	    flowgraph_block_at(planning->graph, named) != MAP_NONE) {
		entry.address = named;
		point_add(planning, selection, &entry, 1);
		return;
	}
	array_each (struct placement, placement, planning->placements) {
		if (!placement_enters(placement, selection->scope))
			continue;
		entry.address = placement->address;
		entry.edge = placement->edge;
		entry.flags = placement->flags;
		point_add(planning, selection, &entry, 1);
	}
}

static void entries_add(const struct planning *planning, const struct selection *selection)
{
	const struct function_info *debuginfo = planning->job->debuginfo;
	struct placement entry = {
		.place = function_info_scope(debuginfo, selection->scope)->declared,
		.edge = MAP_NONE,
		.flags = selection->kind == SELECT_ENTRY ? STATEMENT_ENTERS : 0
	};

	if (function_info_scope_is_split_tail(debuginfo, selection->scope) &&
	    !strstr(selection->spec->place, ".part."))
		return;
	if (selection->scope == 0) {
		/* Assembly has rows, but no declaration. */
		if (!entry.place.file)
			entry.place = function_info_place_at(debuginfo, debuginfo->entry);
		entry.address = capture_entry(planning->capture, selection);

		/* A kretprobe is slow to set up, so one that nobody asked for is avoided. */
		bool is_plain = selection->kind == SELECT_RETURN && selection->spec->derived &&
				graph_returns_plainly(planning->graph);

		if (is_plain && !*selection->spec->values && graph_probes_returns(planning->graph))
			return;
		if (is_plain ||
		    (selection->kind == SELECT_RETURN && debuginfo->object->kind == OBJECT_USER &&
		     !planning->job->return_probes))
			return_points_add(planning, selection, &entry);
		else
			point_add(planning, selection, &entry, 1);
		return;
	}
	if (selection->kind == SELECT_RETURN) {
		outcome_obstruct(&planning->job->outcomes[selection->request],
				 "it is inlined, and so has no return");
		return;
	}
	inlined_entries_add(planning, selection, entry);
}

static void points_add(const struct planning *planning, const struct selection *selection)
{
	uint64_t address = selection->spec->address;

	if (selection->kind == SELECT_FILTERED_LINES)
		filtered_lines_add(planning, selection);
	else if (selection->kind == SELECT_ADDRESS)
		point_add(planning, selection,
			  &(struct placement){ .place = function_info_place_at(
						       planning->job->debuginfo, address),
					       .address = address,
					       .edge = MAP_NONE },
			  1);
	else if (selection->kind != SELECT_LINES)
		entries_add(planning, selection);
}

/* Code that stands for two functions shows that neither ran, but not which one did. */
static void folded_code_doubt(const struct function_job *job, GArray *placements)
{
	g_autofree char *other =
		folding_find_other(job->folding, job->debuginfo, job->function->graph->disassembly);

	if (!other)
		return;

	g_autofree char *text = g_strdup_printf(
		"its function and %s were folded into one; build with -fno-ipa-icf and link without --icf to tell",
		other);
	const char *reason = map_intern_text(job->map, text);

	array_each (struct placement, placement, placements) {
		if (placement->call.scope == MAP_NONE)
			continue;
		placement->flags = (placement->flags | STATEMENT_DOUBTFUL) &
				   ~(STATEMENT_CERTAIN | STATEMENT_IF_FALSE | STATEMENT_IF_TRUE);
		placement->reason = reason;
		placement->select_address = 0;
	}
}

bool function_plan(const struct function_job *job, GError **error)
{
	g_autofree enum scope_use *uses = scopes_choose_uses(job->debuginfo, job->selections);
	g_autofree uint32_t *last_lines = g_new0(uint32_t, job->debuginfo->scopes->len);
	g_autoptr(GArray) cuts = array_new(uint64_t);
	bool has_values = job->requests->stacks;

	array_each (struct selection, selection, job->selections) {
		selection_add_cuts(selection, job->debuginfo, cuts);
		has_values |= selection->kind == SELECT_LINES && *selection->spec->values;
	}

	if (!function_loader_decode(job->loader, job->function, cuts, error))
		return false;

	struct flowgraph *graph = job->function->graph;
	g_autoptr(GArray) placements = attribution_run(graph, job->parsed, uses, has_values);

	folded_code_doubt(job, placements);
	select_blocks_split(graph, placements);

	g_autoptr(Capture) capture = capture_new(job->requests, graph);
	g_autoptr(GPtrArray) block_placements = g_ptr_array_new();
	struct planning planning = { .job = job,
				     .map = job->map,
				     .graph = graph,
				     .placements = placements,
				     .capture = capture,
				     .uses = uses,
				     .last_lines = last_lines,
				     .first_condition = job->map->conditions->len,
				     .block_placements = block_placements };

	if (code_is_freed(job->debuginfo->object, job->debuginfo->entry))
		map_machine_function(job->map, job->function->index)->flags |=
			MACHINE_FUNCTION_FREED;
	statements_add(&planning);
	blocks_want(&planning);
	sites_add_for_blocks(graph);
	array_each (struct placement, placement, placements)
		if (placement->select_address && placement_depth(&planning, placement) != MAP_NONE)
			sites_fetch_flags(graph, placement->block, placement->test);
	if (has_values)
		blocks_capture(&planning);
	array_each (struct selection, selection, job->selections)
		points_add(&planning, selection);
	return true;
}
