#include "why/frame.h"

#include "why/state.h"
#include "why/stretch.h"

/* Deeper recursion would overflow the kernel's stack. */
#define MAX_NESTING 256

struct parser {
	struct frame *frame;
	struct stretch *stretch;
	struct position position;
	uint32_t last;	    /* the frame's latest report, or the event before its span */
	uint32_t last_call; /* the step that made it, if it is a call */
	uint32_t hit;	    /* the report, if it is a hit that no step has yet */
	int nesting;
};

static uint32_t frame_parse(struct frame *frame, enum frame_end how, int nesting);

static struct frame *frame_new(struct routine *routine, const GArray *events, uint32_t first,
			       uint32_t end, uint64_t return_address)
{
	struct frame *frame = g_new(struct frame, 1);

	*frame = (struct frame){ .events = events,
				 .routine = routine,
				 .return_address = return_address,
				 .span = { first, end - first },
				 .steps = array_new(struct step) };
	return frame;
}

void frame_free(struct frame *frame)
{
	if (!frame)
		return;
	array_each (struct step, step, frame->steps) {
		g_free(step->gap);
		frame_free(step->callee);
	}
	g_array_unref(frame->steps);
	g_free(frame->entry);
	g_free(frame->exit);
	g_free(frame);
}

/* Where the flags of a hit send its instruction, if that is a branch; else MAP_NONE. */
static uint32_t hit_way(const struct event *hit)
{
	uint32_t ways[MAX_WAYS];

	if (!routine_branches_on_flags(hit->routine, hit->instruction) ||
	    routine_ways(hit->routine, hit->instruction, ways) != 2)
		return MAP_NONE;
	return ways[condition_holds(hit->routine->operations[hit->instruction].condition,
				    hit->flags, FLAGS_ALL)];
}

/* Adds the steps from the latest report to `target`, which the event `index` reports. */
static bool parser_reach(struct parser *parser, struct target target, uint32_t index, bool lenient)
{
	GArray *steps = parser->frame->steps;
	uint32_t first = steps->len;

	if (!stretch_find(parser->stretch, parser->position, target, lenient, steps))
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
	parser->position =
		(struct position){ target.instruction, target.kind,
				   target.kind == TARGET_HIT
					   ? hit_way(event_at(parser->frame->events, index))
					   : MAP_NONE };
	if (target.kind != TARGET_EXIT)
		parser->last = index;
	return true;
}

/* A function that another jumps to in place of returning has the other's return address. */
static bool call_may_continue(const struct parser *parser, const struct event *event, uint32_t site)
{
	return parser->position.after == TARGET_CALL && parser->position.instruction == site &&
	       !entry_matches(routine_call(parser->frame->routine, site)->callee, event->callee);
}

static bool parser_take_call(struct parser *parser, uint32_t index, uint32_t site, bool lenient)
{
	const struct routine *routine = parser->frame->routine;
	struct target target = { TARGET_CALL, site, 0 };

	if (!call_may_continue(parser, event_at(parser->frame->events, index), site))
		return parser_reach(parser, target, index, false) ||
		       (lenient && parser_reach(parser, target, index, true));
	if (!routine_call(routine, site)->callee)
		parser_reach(parser, target, index, false);
	return true;
}

/* False if the event is of this routine, but cannot be this frame's. */
static bool parser_take(struct parser *parser, uint32_t index, bool lenient)
{
	const struct frame *frame = parser->frame;
	const struct event *event = event_at(frame->events, index);

	if (event->routine) {
		struct target target = { TARGET_HIT, event->instruction, 0 };

		return event->routine != frame->routine ||
		       parser_reach(parser, target, index, false) ||
		       (lenient && parser_reach(parser, target, index, true));
	}

	uint32_t site = routine_find(frame->routine, event->return_address - 1);

	if (site != MAP_NONE)
		return parser_take_call(parser, index, site, lenient);
	if (event->return_address == frame->return_address &&
	    parser->position.after != TARGET_TAIL_CALL)
		parser_reach(parser, (struct target){ TARGET_TAIL_CALL, 0, event->callee }, index,
			     false);
	return true;
}

/* Gives the last event of the routine's further call that starts at `index`. */
static uint32_t parser_skip_nested(struct parser *parser, uint32_t index)
{
	struct frame *frame = parser->frame;
	g_autoptr(Frame) nested = frame_new(frame->routine, frame->events, index + 1,
					    frame->span.first + frame->span.count,
					    event_at(frame->events, index)->return_address);

	frame->recursive = true;
	frame->broken |= parser->nesting == MAX_NESTING;
	return frame->broken ? index : frame_parse(nested, FRAME_ENDS_EARLY, parser->nesting + 1);
}

/* Gives the frame's last event. */
static uint32_t frame_parse(struct frame *frame, enum frame_end how, int nesting)
{
	g_autoptr(Stretch) stretch = stretch_new(frame->routine);
	struct parser parser = {
		frame,	  stretch, { 0, TARGET_ENTRY, MAP_NONE }, frame->span.first - 1, MAP_NONE,
		MAP_NONE, nesting
	};
	uint32_t end = frame->span.first + frame->span.count;
	struct target exit = { TARGET_EXIT, 0, 0 };

	for (uint32_t i = frame->span.first; i < end && !frame->broken; i++) {
		const struct event *event = event_at(frame->events, i);
		bool enters =
			!event->routine && entry_matches(frame->routine->entry, event->callee);

		if (!parser_take(&parser, i, how != FRAME_ENDS_EARLY)) {
			frame->broken = how != FRAME_ENDS_EARLY;
			break;
		}
		if (how == FRAME_ENDS_EARLY && (enters || parser.last == i) &&
		    stretch_is_over(stretch, parser.position))
			break;
		if (enters)
			i = parser_skip_nested(&parser, i);
	}
	if (how != FRAME_GOES_ON && !frame->broken && parser.position.after != TARGET_TAIL_CALL)
		frame->broken = !parser_reach(&parser, exit, end, false) &&
				!parser_reach(&parser, exit, end, true);
	return parser.last;
}

struct frame *frame_open(struct code *code, const GArray *events, uint32_t entry, uint32_t end,
			 enum frame_end how)
{
	struct routine *routine = code_routine_at(code, event_at(events, entry)->callee);

	if (!routine)
		return NULL;

	struct frame *frame =
		frame_new(routine, events, entry + 1, end, event_at(events, entry)->return_address);

	frame->goes_on = how == FRAME_GOES_ON;
	frame_parse(frame, how, 0);
	return frame;
}

uint32_t frame_next(const struct frame *frame, uint32_t step)
{
	return step + 1 < frame->steps->len ? frame_step(frame, step + 1)->instruction
					    : frame->routine->count;
}

void frame_narrow_gap(struct frame *frame, uint32_t index, uint32_t next)
{
	struct step *step = frame_step(frame, index), rest = *step;

	step->gap = NULL;
	if (next == rest.gap_end && (next >= frame->routine->count || !rest.gap[next])) {
		g_free(rest.gap);
		return;
	}
	rest.instruction = next;
	g_array_insert_val(frame->steps, index + 1, rest);
	for (uint32_t i = index + 1; i < frame->steps->len; i++)
		if (frame_step(frame, i)->callee)
			frame_step(frame, i)->callee->caller_step = i;
}

uint64_t frame_callee_address(const struct frame *frame, uint32_t index)
{
	const struct step *step = frame_step(frame, index);
	uint64_t direct = !step->gap && routine_calls_at(frame->routine, step->instruction)
				  ? routine_call(frame->routine, step->instruction)->callee
				  : 0;

	return direct || step->call == MAP_NONE ? direct
						: event_at(frame->events, step->call)->callee;
}

static struct map_span callee_span(const struct frame *frame, uint32_t index)
{
	const struct step *step = frame_step(frame, index);
	uint32_t end = frame->span.first + frame->span.count;

	if (step->call == MAP_NONE)
		return (struct map_span){ step->after + 1, step->before - step->after - 1 };
	/* A hit on the very next instruction has no step before it. */
	if (index + 1 < frame->steps->len)
		end = MIN(frame_step(frame, index + 1)->hit, frame_step(frame, index + 1)->before);
	return (struct map_span){ step->call, end - step->call };
}

struct frame *frame_descend(struct frame *frame, uint32_t index)
{
	struct step *step = frame_step(frame, index);
	uint64_t address = frame_callee_address(frame, index);
	struct routine *routine =
		address && !step->callee ? code_routine_at(frame->routine->code, address) : NULL;

	if (!routine)
		return step->callee;

	struct map_span span = callee_span(frame, index);
	const struct event *call =
		step->call == MAP_NONE ? NULL : event_at(frame->events, step->call);
	bool announced = call && entry_matches(routine->entry, call->callee);

	step->callee = frame_new(routine, frame->events, span.first + announced,
				 span.first + span.count, call ? call->return_address : 0);
	step->callee->caller = frame;
	step->callee->caller_step = index;
	frame_parse(step->callee, FRAME_RETURNS, 0);
	return step->callee;
}

bool frame_call_result(const struct frame *frame, uint32_t step, uint64_t *result)
{
	uint32_t hit = step + 1 < frame->steps->len ? frame_step(frame, step + 1)->hit : MAP_NONE;

	if (hit != MAP_NONE)
		*result = event_at(frame->events, hit)->result;
	return hit != MAP_NONE;
}

uint32_t events_find_caller(struct code *code, const GArray *events, uint32_t call)
{
	const struct routine *caller =
		code_routine_at(code, event_at(events, call)->return_address - 1);

	for (uint32_t i = call; caller && i-- > 0;)
		if (!event_at(events, i)->routine &&
		    entry_matches(caller->entry, event_at(events, i)->callee))
			return i;
	return MAP_NONE;
}
