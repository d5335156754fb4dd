#include "why/call_frame.h"

#include "why/abstract_state.h"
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
	return frame;
}

void frame_free(struct call_frame *frame)
{
	if (!frame)
		return;
	array_each (struct frame_step, step, frame->steps) {
		g_free(step->gap);
		frame_free(step->callee);
	}
	g_array_unref(frame->steps);
	g_free(frame->entry);
	g_free(frame->exit);
	g_free(frame);
}

/* Where the flags of a hit send its instruction, if that is a branch; else MAP_NONE. */
static uint32_t hit_successor(const struct trace_event *hit)
{
	uint32_t successors[MAX_SUCCESSORS];

	if (!function_branches_on_flags(hit->function, hit->instruction) ||
	    function_successors(hit->function, hit->instruction, successors) != 2)
		return MAP_NONE;
	return successors[condition_holds(hit->function->operations[hit->instruction].condition,
					  hit->flags, FLAGS_ALL)];
}

/* Adds the steps from the latest event to `target`, which is event `index`. */
static bool parser_reach(struct frame_parser *parser, struct path_target target, uint32_t index,
			 bool lenient)
{
	GArray *steps = parser->frame->steps;
	uint32_t first = steps->len;

	if (!path_reconstruct(parser->search, parser->position, target, lenient, steps))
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
	frame_parse(frame, how, 0);
	return frame;
}

uint32_t frame_next(const struct call_frame *frame, uint32_t step)
{
	return step + 1 < frame->steps->len ? frame_step(frame, step + 1)->instruction
					    : frame->function->count;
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

	if (!function)
		return step->callee;

	struct map_span span = callee_span(frame, index);
	const struct trace_event *call =
		step->call == MAP_NONE ? NULL : event_at(frame->events, step->call);
	bool traced = call && entry_matches(function->entry, call->callee);

	step->callee = frame_new(function, frame->events, span.first + traced,
				 span.first + span.count, call ? call->return_address : 0);
	step->callee->caller = frame;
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

uint32_t events_find_caller(struct kernel_code *code, const GArray *events, uint32_t call)
{
	const struct kernel_function *caller =
		code_function_at(code, event_at(events, call)->return_address - 1);

	for (uint32_t i = call; caller && i-- > 0;)
		if (!event_at(events, i)->function &&
		    entry_matches(caller->entry, event_at(events, i)->callee))
			return i;
	return MAP_NONE;
}
