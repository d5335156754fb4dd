/*
 * Finds the instruction that stored an error which was later read from memory. The candidates are
 * the stores to a member at the same offset, in the functions that ran before, and in those
 * on the stack of whatever woke the task. Probes then show
 * which of them wrote that value to that address.
 */
#pragma once

#include "why/failure.h"
#include "why/finding.h"

struct store_query {
	struct kernel_code *code;
	const struct failure *failure;
	const GPtrArray *elsewhere; /* as in struct failures */
	const GArray *events;
	uint32_t before;	/* the event before which the load ran */
	struct code_point load; /* where a probe would show the address; or none */
	int64_t offset;		/* of the member */
	uint8_t size;
	int64_t number;	  /* the value, with either sign */
	uint64_t address; /* that was read; or 0, and then any address will do */
};

/* Fills in the rest of a query for a FINDING_LOADED. False if its load has no base register to go
 * by. */
bool store_query_of_load(struct store_query *query, const struct finding *loaded);

/*
 * Returns a new frame that ends at the last such store, with the stored operand as its output, and
 * sets *stored to its value. If probes have yet to show one, it returns NULL and adds those that
 * would to `wanted`, an array of struct code_point.
 */
struct call_frame *store_search(const struct store_query *query, int64_t *stored, GArray *wanted);

/*
 * The likeliest store among the functions that woke the task. Its `function` is NULL if there is
 * none. It adds to `wanted` the probes that would show its path in that other context.
 */
struct code_point store_find_in_waker(const struct store_query *query, GArray *wanted);

/* The address of a memory operand that has a base. */
uint64_t operand_address(const struct operand *operand, const struct recorded_sample *sample);

/* Whether the event is a hit on a store, and the low four bytes of what that stored. */
bool hit_stored_number(const struct trace_event *hit, int64_t *stored);

/* The call in which such a hit happened, up to it, with the stored operand as its output. */
struct call_frame *frame_open_at_hit(const GArray *events, uint32_t index);
