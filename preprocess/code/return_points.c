#include "preprocess/code/return_points.h"

#include <string.h>

#include "debuginfo/eh_frame.h"
#include "preprocess/code/object_image.h"

/* Each one costs probes that its other callers hit too. Chains in libc are under ten long. */
#define MAX_CALLEES 64
#define MAX_CALLERS 256

/* A function that is known by its symbol or unwind entry alone. It may be a cold part. */
struct callee {
	struct symbol symbol;
	struct function_info *debuginfo;
	struct flowgraph *graph;
};

struct search {
	const struct flowgraph *own;
	struct object *object;
	struct cfi *cfi;
	struct cfi_rule at_entry;
	struct map *scratch; /* holds the blocks of other functions */
	GPtrArray *callees;
	bool needs_callers;
	struct return_points found;
};

static void callee_free(void *data)
{
	struct callee *callee = data;

	flowgraph_free(callee->graph);
	function_info_free(callee->debuginfo);
	g_free(callee);
}

/* NULL if no function is known to hold `address`. A PLT stub is none. */
static struct callee *callee_load(const struct search *search, uint64_t address)
{
	const struct section *section = object_section_at(search->object, address);
	const struct symbol *symbol = object_symbol_at(search->object, address);
	g_autofree struct callee *callee = g_new0(struct callee, 1);
	g_autoptr(GArray) no_cuts = array_new(uint64_t);

	if (!section || !section->executable || strstr(section->name, "plt"))
		return NULL;
	callee->symbol = symbol ? *symbol : (struct symbol){ .name = "" };
	if (!symbol && !eh_frame_find(search->object, address, &callee->symbol))
		return NULL;
	callee->debuginfo = function_info_read(
		&(struct match){ .object = search->object, .symbol = &callee->symbol }, NULL);
	if (!callee->debuginfo)
		return NULL;
	callee->graph = flowgraph_new(search->scratch, 0, search->own->disassembler,
				      callee->debuginfo, no_cuts);
	return g_steal_pointer(&callee);
}

static bool graph_holds(const struct flowgraph *graph, uint64_t address)
{
	return disassembly_find(graph->disassembly, address) != MAP_NONE;
}

static const struct flowgraph *graph_holding(const struct search *search, uint64_t address)
{
	if (graph_holds(search->own, address))
		return search->own;
	for (guint i = 0; i < search->callees->len; i++) {
		const struct callee *callee = search->callees->pdata[i];

		if (graph_holds(callee->graph, address))
			return callee->graph;
	}
	return NULL;
}

static bool is_jump(const struct instruction *instruction)
{
	return instruction->kind == INSTRUCTION_JUMP || instruction->kind == INSTRUCTION_BRANCH;
}

/* Most cold parts only abort, throw, or jump back into the middle of `parent`. */
static bool graph_can_exit(const struct flowgraph *graph, const struct flowgraph *parent)
{
	span_each (block, graph->blocks) {
		const struct instruction *last = flowgraph_last(graph, block);

		if (!is_jump(last)) {
			if (last->kind == INSTRUCTION_RETURN ||
			    map_block(graph->map, block)->flags & BLOCK_OPEN_OUT)
				return true;
		} else if (last->target == parent->disassembly->entry ||
			   !(graph_holds(graph, last->target) ||
			     graph_holds(parent, last->target))) {
			return true;
		}
	}
	return false;
}

static struct cfi_rule frame_at(const struct search *search, uint64_t address)
{
	struct cfi_rule rule;

	return cfi_rule_at(search->cfi, address, &rule) ? rule : search->at_entry;
}

/*
 * Finds a place before a jump or return that cannot be probed, as none can on s390x. NULL if its
 * block has none. *keeps_result says whether the code from there on leaves the result alone.
 */
static const struct instruction *safe_before(const struct flowgraph *graph,
					     const struct instruction *at, bool *keeps_result)
{
	const struct disassembly *code = graph->disassembly;
	const struct arch *arch = code->decoder->arch;
	uint32_t block = flowgraph_block_at(graph, at->address);
	const struct instruction *first =
		disassembly_at(code, flowgraph_code(graph, block)->instructions.first);

	*keeps_result = arch->preserves_result;
	while (at > first) {
		at--;
		*keeps_result =
			*keeps_result && arch->preserves_result(disassembly_bytes(code, at));
		if (!at->hazard)
			return at;
	}
	return NULL;
}

static void point_add(struct search *search, const struct flowgraph *graph,
		      const struct instruction *at, uint32_t flags, struct cfi_rule frame)
{
	flags |= SITE_AT_INSTRUCTION | (graph == search->own ? 0 : SITE_IN_CALLEE);
	if (at->hazard) {
		bool keeps_result;
		const struct instruction *before = safe_before(graph, at, &keeps_result);

		if (!before) {
			g_ptr_array_add(search->found.obstacles, (char *)at->hazard);
			return;
		}
		if (at->kind == INSTRUCTION_RETURN && !keeps_result) {
			flags |= SITE_TAIL_CALL | SITE_BEFORE_RETURN;
			search->needs_callers = true;
		}
		at = before;
		frame = frame_at(search, at->address);
	}
	/* Two probes at one address would fire in no certain order. */
	array_each (struct return_point, point, search->found.points)
		if (point->address == at->address) {
			point->flags |= flags;
			return;
		}
	array_add(struct return_point, search->found.points, .address = at->address, .flags = flags,
		  .frame = frame);
}

/* Tells a tail call of the function from a fresh call that happens to have the same frame. */
static void entry_add(struct search *search, const struct flowgraph *graph)
{
	const struct disassembly *code = graph->disassembly;
	const struct instruction *entry = disassembly_at(code, disassembly_find(code, code->entry));

	if (!entry->hazard)
		point_add(search, graph, entry, SITE_ENTRY, frame_at(search, code->entry));
}

static void tail_call_add(struct search *search, const struct flowgraph *graph,
			  const struct instruction *jump, uint32_t flags)
{
	/* Old compilers describe no epilogue, so the frame is read off the target. */
	point_add(search, graph, jump,
		  SITE_TAIL_CALL | flags |
			  (jump->kind == INSTRUCTION_BRANCH ? SITE_CONDITIONAL : 0),
		  flags & SITE_EXITS || !jump->target ? search->at_entry
						      : frame_at(search, jump->target));
}

static void unfollowed_add(struct search *search, const struct flowgraph *graph,
			   const struct instruction *jump, bool certain)
{
	search->needs_callers = true;
	tail_call_add(search, graph, jump, SITE_EXITS | (certain ? 0 : SITE_CONDITIONAL));
	if (!certain)
		g_ptr_array_add(
			search->found.obstacles,
			"a probe cannot tell if a jump there leaves the function, so that return is "
			"seen only in callers that are in the same file and call it directly");
}

static void direct_jump_follow(struct search *search, const struct flowgraph *graph,
			       const struct instruction *jump)
{
	const struct flowgraph *target = graph_holding(search, jump->target);

	if (target == graph && (graph == search->own || jump->target != graph->disassembly->entry))
		return;
	if (!target) {
		struct callee *callee = search->callees->len < MAX_CALLEES
						? callee_load(search, jump->target)
						: NULL;

		if (!callee) {
			unfollowed_add(search, graph, jump, jump->kind == INSTRUCTION_JUMP);
			return;
		}
		if (!graph_can_exit(callee->graph, graph)) {
			callee_free(callee);
			return;
		}
		g_ptr_array_add(search->callees, callee);
		target = callee->graph;
	}
	if (jump->target == target->disassembly->entry)
		entry_add(search, target);
	else if (graph != search->own)
		return;
	search->found.paired = true;
	tail_call_add(search, graph, jump, 0);
}

static bool is_case_of_a_switch(const struct flowgraph *graph, uint32_t block)
{
	span_each (i, flowgraph_code(graph, block)->in_edges) {
		const struct map_block *from =
			map_block(graph->map, map_edge(graph->map, graph->in_edges[i])->from);

		if (from->end == END_SWITCHES && !(from->flags & BLOCK_OPEN_OUT))
			return true;
	}
	return false;
}

/* A computed goto keeps its table of labels in a register, far from most of the jumps. */
static bool takes_label_addresses(const struct flowgraph *graph)
{
	array_each (struct instruction, at, graph->disassembly->instructions) {
		if (!at->reference || is_jump(at))
			continue;

		uint64_t label =
			graph_holds(graph, at->reference)
				? at->reference
				: object_read_pointer(graph->debuginfo->object, at->reference);

		if (label != graph->disassembly->entry && graph_holds(graph, label))
			return true;
	}
	return false;
}

/* Whether the function has code that may be reached only by this jump, whose table is unknown. */
static bool jump_may_stay(const struct flowgraph *graph, uint32_t from)
{
	span_each (i, map_block(graph->map, from)->edges)
		if (!is_case_of_a_switch(graph, map_edge(graph->map, i)->to))
			return true;
	span_each (block, graph->blocks)
		if (block != graph->blocks.first &&
		    map_block(graph->map, block)->flags & BLOCK_OPEN_IN)
			return true;
	return takes_label_addresses(graph);
}

static bool frame_is_live(const struct search *search, uint64_t address)
{
	struct cfi_rule rule = frame_at(search, address);

	return !cfi_rules_share_frame(&rule, &search->at_entry);
}

static void indirect_jump_follow(struct search *search, const struct flowgraph *graph,
				 uint32_t index)
{
	const struct map_block *block = map_block(graph->map, index);
	const struct instruction *jump = flowgraph_last(graph, index);

	if (block->edges.count && !(block->flags & BLOCK_OPEN_OUT))
		return;
	if (jump->kind == INSTRUCTION_BRANCH)
		unfollowed_add(search, graph, jump, false);
	else if (!jump_may_stay(graph, index))
		unfollowed_add(search, graph, jump, true);
	else if (!frame_is_live(search, jump->address))
		/* A jump that ends an epilogue is no switch. */
		unfollowed_add(search, graph, jump, frame_is_live(search, block->address));
}

static void graph_search(struct search *search, const struct flowgraph *graph)
{
	span_each (block, graph->blocks) {
		const struct instruction *last = flowgraph_last(graph, block);

		if (last->kind == INSTRUCTION_RETURN)
			point_add(search, graph, last, SITE_EXITS, search->at_entry);
		else if (is_jump(last) && last->target)
			direct_jump_follow(search, graph, last);
		else if (is_jump(last))
			indirect_jump_follow(search, graph, block);
		else if (map_block(graph->map, block)->flags & BLOCK_OPEN_OUT)
			g_ptr_array_add(search->found.obstacles,
					last->kind == INSTRUCTION_UNKNOWN
						? (char *)last->hazard
						: "its code runs on into another function");
	}
}

/* A handler that caught an exception from the call may jump to a place with other ways in. */
static void after_call_add(struct search *search, const struct flowgraph *caller, uint64_t address)
{
	uint32_t index = disassembly_find_start(caller->disassembly, address);

	if (index == MAP_NONE || index + 1 == caller->disassembly->instructions->len)
		return;

	const struct instruction *call = disassembly_at(caller->disassembly, index);
	uint32_t next = caller->block_of[index + 1];

	if (call->kind != INSTRUCTION_CALL || call->target != search->own->disassembly->entry ||
	    call[1].hazard || next == MAP_NONE || next == caller->block_of[index] ||
	    flowgraph_code(caller, next)->in_edges.count != 1 ||
	    map_block(caller->map, next)->flags & BLOCK_OPEN_IN)
		return;
	search->found.paired = true;
	array_add(struct return_point, search->found.points, .address = call[1].address,
		  .flags = SITE_AT_INSTRUCTION | SITE_AFTER_CALL, .frame = search->at_entry);
}

static void callers_search(struct search *search)
{
	const struct disassembly *own = search->own->disassembly;
	const struct section *section = object_section_at(search->object, own->entry);
	g_autoptr(GArray) calls = array_new(uint64_t);
	struct callee *caller = NULL;

	own->decoder->arch->scan_calls(section->bytes, section->size, section->address, own->entry,
				       calls);
	g_array_set_size(calls, MIN(calls->len, MAX_CALLERS));
	array_each (uint64_t, call, calls) {
		if (caller && !graph_holds(caller->graph, *call))
			g_clear_pointer(&caller, callee_free);
		/* In a function that has points, the two hits at one address would have no order.
		 */
		if (!caller && !graph_holding(search, *call))
			caller = callee_load(search, *call);
		if (caller)
			after_call_add(search, caller->graph, *call);
	}
	g_clear_pointer(&caller, callee_free);
}

/* The function's own loops back to its entry would pass for fresh calls. */
static void own_loops_add(struct search *search)
{
	const struct flowgraph *own = search->own;

	span_each (block, own->blocks) {
		const struct instruction *last = flowgraph_last(own, block);

		if (is_jump(last) && last->target == own->disassembly->entry)
			tail_call_add(search, own, last, SITE_IN_CALLEE);
	}
}

bool graph_returns_plainly(const struct flowgraph *graph)
{
	span_each (i, graph->blocks) {
		const struct map_block *block = map_block(graph->map, i);
		const struct instruction *last = flowgraph_last(graph, i);

		if (block->flags & BLOCK_OPEN_OUT || block->end == END_TAIL_CALLS ||
		    (is_jump(last) && !graph_holds(graph, last->target) &&
		     block->end != END_SWITCHES) ||
		    (block->end == END_RETURNS &&
		     (last->kind != INSTRUCTION_RETURN || last->hazard)))
			return false;
	}
	return !graph->disassembly->unprobeable;
}

bool graph_probes_returns(const struct flowgraph *graph)
{
	span_each (i, graph->blocks)
		if (map_block(graph->map, i)->end == END_RETURNS &&
		    map_block(graph->map, i)->site == MAP_NONE)
			return false;
	return true;
}

struct return_points return_points_find(const struct flowgraph *graph, struct cfi *cfi)
{
	g_autoptr(Map) scratch = map_new();
	g_autoptr(GPtrArray) callees = g_ptr_array_new_with_free_func(callee_free);
	struct search search = {
		.own = graph,
		.object = graph->debuginfo->object,
		.cfi = cfi,
		.at_entry = cfi_entry_rule(&graph->disassembly->decoder->arch->abi),
		.scratch = scratch,
		.callees = callees,
		.found = { .points = array_new(struct return_point),
			   .obstacles = g_ptr_array_new() },
	};
	bool reentered = false;

	graph_search(&search, graph);
	for (guint i = 0; i < callees->len; i++)
		graph_search(&search, ((struct callee *)callees->pdata[i])->graph);
	array_each (struct return_point, point, search.found.points)
		reentered |= point->flags & SITE_ENTRY && !(point->flags & SITE_IN_CALLEE);
	if (reentered)
		own_loops_add(&search);
	if (search.needs_callers)
		callers_search(&search);
	return search.found;
}

void return_points_clear(struct return_points *found)
{
	g_array_unref(found->points);
	g_ptr_array_unref(found->obstacles);
}
