#include "why/call_frame.h"

#include "why/path_reconstruction.h"

/* Deeper recursion would overflow the kernel's stack. */
#define MAX_NESTING 256

struct frame_parser {
	struct call_frame *frame;
	struct path_search *search;
	struct path_position position;
	uint32_t last;	    /* the frame's latest event, or the one before its span */
	uint32_t last_call; /* the step that made it, if it is a call */
	uint32_t hit;	    /* that event, if it is a hit that no step has yet */
	int nesting;
};

static uint32_t frame_parse(struct call_frame *frame, enum frame_end how, int nesting);

static struct call_frame *frame_new(struct kernel_function *function, const GArray *events,
				    uint32_t first, uint32_t end, uint64_t return_address)
{
	struct call_frame *frame = g_new(struct call_frame, 1);

	*frame = (struct call_frame){ .events = events,
				      .function = function,
				      .return_address = return_address,
				      .span = { first, end - first },
				      .steps = array_new(struct frame_step) };
	frame->output = (struct operand){ .kind = OPERAND_REGISTER,
					  .size = 8,
					  .base = function->code->semantics->result };
	return frame;
}

static void steps_drop(struct call_frame *frame, uint32_t first, uint32_t count)
{
	for (uint32_t i = first; i < first + count; i++) {
		g_free(frame_step(frame, i)->gap);
		frame_free(frame_step(frame, i)->callee);
	}
	g_array_remove_range(frame->steps, first, count);
}

static struct call_frame *frame_copy_below(const struct call_frame *frame,
					   struct call_frame *caller, struct call_frame **inner)
{
	struct call_frame *copy = g_memdup2(frame, sizeof(*frame));

	copy->caller = caller;
	copy->steps = g_array_copy(frame->steps);
	copy->assumed = g_memdup2(frame->assumed, frame->function->count);
	copy->entry = copy->exit = NULL; /* they point into the original */
	array_each (struct frame_step, step, copy->steps) {
		step->gap = g_memdup2(step->gap, frame->function->count);
		if (step->callee)
			step->callee = frame_copy_below(step->callee, copy, inner);
	}
	if (*inner == frame)
		*inner = copy;
	return copy;
}

struct call_frame *frame_copy(const struct call_frame *root, struct call_frame **inner)
{
	return frame_copy_below(root, root->caller, inner);
}

void frame_replace_step(struct call_frame *frame, uint32_t index, const GArray *steps)
{
	steps_drop(frame, index, 1);
	g_array_insert_vals(frame->steps, index, steps->data, steps->len);
	for (uint32_t i = index; i < frame->steps->len; i++)
		if (frame_step(frame, i)->callee)
			frame_step(frame, i)->callee->caller_step = i;
}

struct abstract_value frame_output(const struct call_frame *frame,
				   const struct abstract_state *state)
{
	uint32_t last = frame->steps->len - 1;

	if (operand_is_plain_register(&frame->output))
		return state->registers[frame->output.base];
	return state_read(state, &frame->output,
			  (struct provenance){ .frame = (struct call_frame *)frame,
					       .step = last,
					       .instruction = frame_step(frame, last)->instruction,
					       .kind = FROM_INSTRUCTION });
}

void frame_free(struct call_frame *frame)
{
	if (!frame)
		return;
	steps_drop(frame, 0, frame->steps->len);
	g_array_unref(frame->steps);
	g_free(frame->assumed);
	g_free(frame->entry);
	g_free(frame->exit);
	g_free(frame);
}

/* Where the flags or registers of a hit send its instruction, if that is a branch; else MAP_NONE.
 */
static uint32_t hit_successor(const struct trace_event *hit)
{
	uint32_t successors[MAX_SUCCESSORS];

	if (!function_branches_on_flags(hit->function, hit->instruction) ||
	    function_successors(hit->function, hit->instruction, successors) != 2)
		return MAP_NONE;

	const struct operation *branch = &hit->function->operations[hit->instruction];

	if (!branch->has_own_test)
		return successors[condition_holds(branch->condition, hit->flags, FLAGS_ALL)];
	if (!hit->sample || branch->left.kind != OPERAND_REGISTER)
		return MAP_NONE;

	uint64_t tested = hit->sample->registers[branch->left.base];
	uint8_t flags = comparison_flags(
		branch, tested,
		branch->from.kind == OPERAND_NUMBER ? (uint64_t)branch->from.number : tested);

	return successors[condition_holds(branch->condition, flags, FLAGS_ALL)];
}

/* Adds the steps from the latest event to `target`, which is event `index`. */
static bool parser_reach(struct frame_parser *parser, struct path_target target, uint32_t index,
			 bool lenient)
{
	GArray *steps = parser->frame->steps;
	uint32_t first = steps->len;

	if (!path_reconstruct(parser->search, parser->position, target,
			      lenient || parser->frame->sparse, steps))
		return false;
	for (uint32_t i = first; i < steps->len; i++) {
		frame_step(parser->frame, i)->after = parser->last;
		frame_step(parser->frame, i)->before = index;
	}
	if (first < steps->len)
		frame_step(parser->frame, first)->hit = parser->hit;
	parser->hit = target.kind == TARGET_HIT ? index : MAP_NONE;
	parser->last_call = MAP_NONE;
	if (target.kind == TARGET_CALL || target.kind == TARGET_TAIL_CALL) {
		parser->last_call = steps->len - 1;
		frame_step(parser->frame, parser->last_call)->call = index;
	}
	parser->position = (struct path_position){
		target.instruction, target.kind,
		target.kind == TARGET_HIT ? hit_successor(event_at(parser->frame->events, index))
					  : MAP_NONE
	};
	if (target.kind != TARGET_EXIT)
		parser->last = index;
	return true;
}

/* The target of a tail call has the return address of the function that jumped to it. */
static bool call_may_continue(const struct frame_parser *parser, const struct trace_event *event,
			      uint32_t site)
{
	return parser->position.after == TARGET_CALL && parser->position.instruction == site &&
	       !entry_matches(function_call_info(parser->frame->function, site)->callee,
			      event->callee);
}

static bool parser_take_call(struct frame_parser *parser, uint32_t index, uint32_t site,
			     bool lenient)
{
	const struct kernel_function *function = parser->frame->function;
	struct path_target target = { TARGET_CALL, site, 0 };

	if (!call_may_continue(parser, event_at(parser->frame->events, index), site))
		return parser_reach(parser, target, index, false) ||
		       (lenient && parser_reach(parser, target, index, true));
	if (!function_call_info(function, site)->callee)
		parser_reach(parser, target, index, false);
	return true;
}

/* False if the event is in this function, but cannot belong to this call of it. */
static bool parser_take(struct frame_parser *parser, uint32_t index, bool lenient)
{
	const struct call_frame *frame = parser->frame;
	const struct trace_event *event = event_at(frame->events, index);

	if (event->function) {
		struct path_target target = { TARGET_HIT, event->instruction, 0 };

		return event->function != frame->function ||
		       parser_reach(parser, target, index, false) ||
		       (lenient && parser_reach(parser, target, index, true));
	}

	uint32_t site = function_instruction_at(frame->function, event->return_address - 1);

	if (site != MAP_NONE)
		return parser_take_call(parser, index, site, lenient);
	if (event->return_address == frame->return_address &&
	    parser->position.after != TARGET_TAIL_CALL)
		parser_reach(parser, (struct path_target){ TARGET_TAIL_CALL, 0, event->callee },
			     index, false);
	return true;
}

/* Skips the recursive call that starts at `index`, and returns its last event. */
static uint32_t parser_skip_nested(struct frame_parser *parser, uint32_t index)
{
	struct call_frame *frame = parser->frame;
	g_autoptr(CallFrame) nested = frame_new(frame->function, frame->events, index + 1,
						frame->span.first + frame->span.count,
						event_at(frame->events, index)->return_address);

	frame->recursive = true;
	frame->broken |= parser->nesting == MAX_NESTING;
	return frame->broken ? index : frame_parse(nested, FRAME_ENDS_EARLY, parser->nesting + 1);
}

/* Gives the frame's last event. */
static uint32_t frame_parse(struct call_frame *frame, enum frame_end how, int nesting)
{
	g_autoptr(PathSearch) search = path_search_new(frame->function);
	struct frame_parser parser = {
		frame,	  search, { 0, TARGET_ENTRY, MAP_NONE }, frame->span.first - 1, MAP_NONE,
		MAP_NONE, nesting
	};
	uint32_t end = frame->span.first + frame->span.count;
	struct path_target exit = { TARGET_EXIT, 0, 0 };

	for (uint32_t i = frame->span.first; i < end && !frame->broken; i++) {
		const struct trace_event *event = event_at(frame->events, i);
		bool enters =
			!event->function && entry_matches(frame->function->entry, event->callee);

		if (!parser_take(&parser, i, how != FRAME_ENDS_EARLY)) {
			frame->broken = how != FRAME_ENDS_EARLY;
			break;
		}
		if (how == FRAME_ENDS_EARLY && (enters || parser.last == i) &&
		    path_has_no_more_events(search, parser.position))
			break;
		if (enters)
			i = parser_skip_nested(&parser, i);
	}
	if (how == FRAME_UNFINISHED && parser.hit == end - 1)
		array_add(struct frame_step, frame->steps,
			  .instruction = parser.position.instruction, .hit = parser.hit,
			  .call = MAP_NONE, .after = parser.hit, .before = end);
	if (how != FRAME_UNFINISHED && !frame->broken && parser.position.after != TARGET_TAIL_CALL)
		frame->broken = !parser_reach(&parser, exit, end, false) &&
				!parser_reach(&parser, exit, end, true);
	return parser.last;
}

struct call_frame *frame_open(struct kernel_code *code, const GArray *events, uint32_t entry,
			      uint32_t end, enum frame_end how)
{
	struct kernel_function *function = code_function_at(code, event_at(events, entry)->callee);

	if (!function)
		return NULL;

	struct call_frame *frame = frame_new(function, events, entry + 1, end,
					     event_at(events, entry)->return_address);

	frame->unfinished = how == FRAME_UNFINISHED;
	frame->sparse = event_at(events, entry)->is_sparse;
	frame_parse(frame, how, 0);
	return frame;
}

struct call_frame *frame_open_caller(struct kernel_code *code, const GArray *events, uint32_t call,
				     uint8_t argument)
{
	uint32_t entry = events_find_caller(code, events, call);
	struct call_frame *frame =
		entry == MAP_NONE ? NULL
				  : frame_open(code, events, entry, call + 1, FRAME_UNFINISHED);

	/* If that made an earlier call, its callee went on to this one by a tail call. */
	while (frame && !frame->broken && frame->steps->len &&
	       (entry = frame_step(frame, frame->steps->len - 1)->call) < call) {
		frame_free(frame);
		frame = frame_open(code, events, entry, call + 1, FRAME_UNFINISHED);
	}
	if (frame) {
		frame->broken |= !frame->steps->len;
		frame->output.base = argument;
	}
	return frame;
}

uint32_t frame_next(const struct call_frame *frame, uint32_t step)
{
	return step + 1 < frame->steps->len ? frame_step(frame, step + 1)->instruction
					    : frame->function->count;
}

enum truth step_outcome(const struct call_frame *frame, uint32_t index)
{
	const struct frame_step *step = frame_step(frame, index);
	const struct operation *operation = &frame->function->operations[step->instruction];

	if (step->gap)
		return TRUTH_UNKNOWN;
	if (!operation_selects(operation))
		return frame_next(frame, index) == step->instruction + 1 ? TRUTH_NO : TRUTH_YES;
	if (step->settled)
		return step->holds ? TRUTH_YES : TRUTH_NO;
	if (step->hit == MAP_NONE)
		return TRUTH_UNKNOWN;
	return condition_holds(operation->condition, event_at(frame->events, step->hit)->flags,
			       FLAGS_ALL);
}

uint32_t step_comparison(const struct call_frame *frame, uint32_t test)
{
	if (frame->function->operations[frame_step(frame, test)->instruction].has_own_test)
		return test;
	for (uint32_t i = test; i-- > 0 && !frame_step(frame, i)->gap;) {
		uint32_t instruction = frame_step(frame, i)->instruction;

		if (frame->function->operations[instruction].clobbers_flags)
			return i;
		if (disassembly_at(frame->function->disassembly, instruction)->kind ==
		    INSTRUCTION_CALL)
			break;
	}
	return MAP_NONE;
}

bool test_shows_equality(const struct call_frame *frame, uint32_t test, uint32_t comparison,
			 int64_t *constant)
{
	const struct operation *operations = frame->function->operations;
	const struct operation *compare = &operations[frame_step(frame, comparison)->instruction];
	uint8_t condition = operations[frame_step(frame, test)->instruction].condition;

	if ((condition & ~1) != CONDITION_EQUAL || !operation_compares(compare) ||
	    step_outcome(frame, test) != (condition & 1 ? TRUTH_NO : TRUTH_YES))
		return false;
	*constant = compare->from.number;
	if (operation_selects(compare) && step_outcome(frame, comparison) != TRUTH_YES)
		return false;
	if (operation_arithmetic(compare) == OPERATION_SUBTRACT)
		return compare->from.kind == OPERAND_NUMBER;
	return operation_has_same_inputs(compare);
}

static bool instruction_writes(const struct kernel_function *function, uint32_t index,
			       uint8_t number)
{
	/* A jump is lifted as if it were a tail call. */
	return disassembly_at(function->disassembly, index)->kind != INSTRUCTION_JUMP &&
	       operation_writes(&function->operations[index], number);
}

bool step_writes(const struct call_frame *frame, uint32_t index, uint8_t number)
{
	const struct frame_step *step = frame_step(frame, index);

	for (uint32_t i = 0; step->gap && i < frame->function->count; i++)
		if (step->gap[i] && instruction_writes(frame->function, i, number))
			return true;
	return instruction_writes(frame->function, step->instruction, number);
}

void frame_narrow_gap(struct call_frame *frame, uint32_t index, uint32_t next)
{
	struct frame_step *step = frame_step(frame, index), rest = *step;

	step->gap = NULL;
	if (next == rest.gap_end && (next >= frame->function->count || !rest.gap[next])) {
		g_free(rest.gap);
		return;
	}
	rest.instruction = next;
	g_array_insert_val(frame->steps, index + 1, rest);
	for (uint32_t i = index + 1; i < frame->steps->len; i++)
		if (frame_step(frame, i)->callee)
			frame_step(frame, i)->callee->caller_step = i;
}

uint64_t frame_callee_address(const struct call_frame *frame, uint32_t index)
{
	const struct frame_step *step = frame_step(frame, index);
	uint64_t direct = !step->gap && function_calls_at(frame->function, step->instruction)
				  ? function_call_info(frame->function, step->instruction)->callee
				  : 0;

	return direct || step->call == MAP_NONE ? direct
						: event_at(frame->events, step->call)->callee;
}

static struct map_span callee_span(const struct call_frame *frame, uint32_t index)
{
	const struct frame_step *step = frame_step(frame, index);
	uint32_t end = frame->span.first + frame->span.count;

	if (step->call == MAP_NONE)
		return (struct map_span){ step->after + 1, step->before - step->after - 1 };
	/* A hit on the very next instruction has no step before it. */
	if (index + 1 < frame->steps->len)
		end = MIN(frame_step(frame, index + 1)->hit, frame_step(frame, index + 1)->before);
	return (struct map_span){ step->call, end - step->call };
}

struct call_frame *frame_descend(struct call_frame *frame, uint32_t index)
{
	struct frame_step *step = frame_step(frame, index);
	uint64_t address = frame_callee_address(frame, index);
	struct kernel_function *function =
		address && !step->callee ? code_function_at(frame->function->code, address) : NULL;

	/* A jump into the middle of other code, such as a cold part of no known function, is no
	 * call. */
	if (!function || !entry_matches(function->entry, address))
		return step->callee;

	struct map_span span = callee_span(frame, index);
	const struct trace_event *call =
		step->call == MAP_NONE ? NULL : event_at(frame->events, step->call);
	bool traced = call && entry_matches(function->entry, call->callee);

	step->callee = frame_new(function, frame->events, span.first + traced,
				 span.first + span.count, call ? call->return_address : 0);
	step->callee->caller = frame;
	step->callee->sparse = frame->sparse;
	step->callee->caller_step = index;
	frame_parse(step->callee, FRAME_RETURNS, 0);
	return step->callee;
}

bool frame_call_result(const struct call_frame *frame, uint32_t step, uint64_t *result)
{
	uint32_t hit = step + 1 < frame->steps->len ? frame_step(frame, step + 1)->hit : MAP_NONE;

	if (hit != MAP_NONE)
		*result = event_at(frame->events, hit)->result;
	return hit != MAP_NONE;
}

/* The stack pointer at an event that is a hit, or 0. */
static uint64_t event_stack_pointer(const GArray *events, uint32_t index)
{
	const struct trace_event *hit = index < events->len ? event_at(events, index) : NULL;

	return hit && hit->function && hit->sample
		       ? hit->sample->registers[hit->function->code->semantics->stack]
		       : 0;
}

uint32_t events_find_entry(const GArray *events, const struct kernel_function *function,
			   uint32_t event)
{
	/* Where every instruction is a hit, the stack pointer shows which calls have returned. */
	uint64_t sp = code_is_program(function->code)
			      ? event_stack_pointer(events, event)
					?: event_stack_pointer(events, event - 1)
			      : 0;

	for (uint32_t i = event; i-- > 0;)
		if (!event_at(events, i)->function &&
		    entry_matches(function->entry, event_at(events, i)->callee) &&
		    event_stack_pointer(events, i + 1) >= sp)
			return i;
	return MAP_NONE;
}

uint32_t events_find_caller(struct kernel_code *code, const GArray *events, uint32_t call)
{
	const struct kernel_function *caller =
		code_function_at(code, event_at(events, call)->return_address - 1);

	return caller ? events_find_entry(events, caller, call) : MAP_NONE;
}
