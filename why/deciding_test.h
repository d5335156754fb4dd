/*
 * Finds the test that decided a call's result: the last branch or conditional select on its path
 * from which another result was reachable. Branches whose direction is fixed by constants are
 * skipped, and so are those in clean-up code, which cannot change the result.
 */
#pragma once

#include "why/abstract_state.h"
#include "why/call_frame.h"

enum decision_kind {
	DECISION_TEST,
	DECISION_NONE,	   /* the outcome was certain from the entry on */
	DECISION_IN_GAP,   /* somewhere in this step, where the path is not known */
	DECISION_COMPUTED, /* the outcome is no constant of this frame's */
};

struct decision {
	enum decision_kind kind;
	uint32_t step;
	uint32_t instruction;	  /* the one whose line is that of the test */
	struct provenance tested; /* of the value that it looked at */
	uint32_t doubt;		  /* a gap whose path could change this test, or MAP_NONE */
};

/* The value whose origin the slice looks for. */
struct tracked_value {
	int64_t number;
	uint8_t size;
	struct provenance provenance;
};

/* The frame must have been interpreted, and must hold the tracked value when it ends. */
struct decision decision_find(struct call_frame *frame, const struct tracked_value *tracked);

/* Whether the interpreted frame's output is the tracked value. */
bool frame_gives_tracked(const struct call_frame *frame, const struct tracked_value *tracked);

/* The argument register in which the frame received the tracked value, or NO_REGISTER. */
uint8_t frame_argument_register(const struct call_frame *frame,
				const struct tracked_value *tracked);
