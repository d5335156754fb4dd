#include "why/origin.h"

#include "why/branchless_test.h"
#include "why/case_analysis.h"
#include "why/error_variables.h"
#include "why/store_search.h"
#include "why/tested_values.h"
#include "why/variables.h"

/* Slices for one failure in one run. Each takes a millisecond or two. */
#define CASE_BUDGET 400
#define MAX_DEPTH 10 /* of causes and hops through memory, together */
/* So many of the candidates are looked into, so that one more run explains whichever it is. */
#define MAX_EXPLAINED 6
#define CONVERSION_REACH 24 /* steps */
#define NETLINK_ERROR_ARGUMENT 2

struct origin_search {
	struct store_query query; /* the members that all its queries share */
	int budget;
};

static struct finding *value_follow(struct origin_search *search, struct call_frame *root,
				    struct slice_goal goal, int depth);

/* Which way the test's condition came out. */
static bool test_holds(const struct finding *finding, uint8_t flags)
{
	const struct frame_step *step = frame_step(finding->frame, finding->step);

	return condition_holds(finding->frame->function->operations[step->instruction].condition,
			       flags, FLAGS_ALL) == step_outcome(finding->frame, finding->step);
}

/* What a call returned, if the way that the test went leaves only one value. */
static bool result_from_test(const struct finding *finding, struct result_type type,
			     uint64_t *result)
{
	const struct call_frame *frame = finding->frame;
	int64_t equal;

	if (finding->comparison == MAP_NONE || finding->tested.kind != FROM_CALL_RESULT)
		return false;
	if (test_shows_equality(frame, finding->step, finding->comparison, &equal)) {
		/* A long is often kept in an int, and then only its low half is compared. */
		*result = sign_extend(
			equal,
			frame->function
				->operations[frame_step(frame, finding->comparison)->instruction]
				.to.size);
		return true;
	}

	const struct operation *comparison =
		&frame->function->operations[frame_step(frame, finding->comparison)->instruction];

	if (type.kind != RESULT_BOOL || !operation_compares(comparison) ||
	    comparison->kind != OPERATION_AND)
		return false;
	*result = test_holds(finding, 0);
	return *result != test_holds(finding, FLAG_ZERO);
}

/* The step of the call whose result the test looked at, or MAP_NONE. */
static uint32_t tested_call(const struct finding *finding)
{
	const struct provenance *tested = &finding->tested;

	if (tested->frame != finding->frame || frame_step(finding->frame, tested->step)->gap)
		return MAP_NONE;
	if (tested->kind == FROM_INSTRUCTION)
		return call_behind_step(finding->frame, tested->step);
	return tested->kind == FROM_CALL_RESULT ? tested->step : MAP_NONE;
}

/*
 * After `if (err != -EAGAIN) goto out;` the compiler knows the error, and leaves no test on the
 * line that converts it. Finds the call that such a test has shown to return an errno.
 */
static uint32_t converted_call(const struct finding *finding, uint64_t *result)
{
	const struct call_frame *frame = finding->frame;

	for (uint32_t test = finding->step; finding->kind == FINDING_TEST && test-- > 0 &&
					    finding->step - test < CONVERSION_REACH;) {
		uint32_t comparison = step_comparison(frame, test);
		int64_t error;

		if (comparison == MAP_NONE || !test_shows_equality(frame, test, comparison, &error))
			continue;

		const struct operand *compared =
			&frame->function->operations[frame_step(frame, comparison)->instruction].to;

		*result = error = sign_extend(error, compared->size);
		if (error < 0 && error >= -MAX_ERRNO && compared->size >= 4)
			return call_behind_step(frame, comparison);
	}
	return MAP_NONE;
}

/* Without debuginfo, the width of the comparison hints at the type. */
static struct result_type callee_result(const struct finding *finding,
					const struct kernel_function *callee)
{
	const struct call_frame *frame = finding->frame;

	if (callee->debuginfo->described || finding->comparison == MAP_NONE)
		return scope_result(callee->debuginfo, 0);

	uint8_t size =
		frame->function->operations[frame_step(frame, finding->comparison)->instruction]
			.to.size;

	if (size == 8)
		return (struct result_type){ RESULT_POINTER, 8 };
	return size == 1 ? (struct result_type){ RESULT_BOOL, 1 }
			 : (struct result_type){ RESULT_NUMBER, 4 };
}

/* Whether the way that the test went shows that a kernel function returned an errno. */
static bool test_is_for_errno(const struct finding *finding)
{
	uint64_t result;

	return !code_is_program(finding->frame->function->code) &&
	       result_from_test(finding, (struct result_type){ RESULT_NUMBER, 4 }, &result) &&
	       -result - 2 < MAX_ERRNO - 1;
}

static bool function_makes_errno(const struct kernel_function *function)
{
	for (uint32_t i = 0; i < function->count; i++) {
		const struct operation *operation = &function->operations[i];
		int32_t number = (int32_t)operation->from.number;

		/* -1 is more often "not found" than EPERM. */
		if (!operation->discards && operation->from.kind == OPERAND_NUMBER &&
		    operation->from.size >= 4 && number < -1 && number >= -MAX_ERRNO &&
		    (operation->kind == OPERATION_MOVE || operation->kind == OPERATION_AND))
			return true;
	}
	return false;
}

static void finding_add_cause(struct origin_search *search, struct finding *finding, int depth)
{
	struct call_frame *frame = finding->frame;
	uint32_t step = tested_call(finding);
	uint64_t result = 0;

	finding->by_earlier_test = step == MAP_NONE;
	if (finding->by_earlier_test)
		step = converted_call(finding, &result);

	struct call_frame *callee = step == MAP_NONE ? NULL : frame_descend(frame, step);

	if (step == MAP_NONE || step_makes_system_call(frame, step, &finding->system_call))
		return;
	if (!callee) {
		if (!finding->by_earlier_test && test_is_for_errno(finding))
			finding->inexact_reason = g_strdup(
				"this replaces the error of a function whose code is not known");
		return;
	}
	finding->type = callee_result(finding, callee->function);
	if (finding->type.kind == RESULT_NOTHING)
		return;
	if (!finding->by_earlier_test && !frame_call_result(frame, step, &result) &&
	    !result_from_test(finding, finding->type, &result)) {
		/* If it was an errno, the origin is further down. */
		if (!callee->function->disassembly->unprobeable) {
			finding_want_probe(finding, frame->function, frame_next(frame, step));
			finding->needs_probes = finding->wanted->len ? callee : NULL;
			finding->may_replace = finding->needs_probes &&
					       finding->type.kind != RESULT_BOOL &&
					       function_makes_errno(callee->function);
		}
		return;
	}
	finding->call = step;
	finding->result = sign_extend(result, finding->type.size);
	if (depth == MAX_DEPTH || (finding->type.kind == RESULT_POINTER && finding->result &&
				   !finding_tests_errno(finding)))
		return;
	finding->inner = value_follow(
		search, callee,
		(struct slice_goal){ .number = finding->result,
				     .size = finding->result ? MIN(finding->type.size, 4)
							     : finding->type.size },
		depth + 1);
}

/* Returns `inner`, which goes on from where `outer` stopped, and takes over what that owned. */
static struct finding *finding_continue(struct finding *outer, struct call_frame *root,
					struct finding *inner)
{
	g_ptr_array_add(inner->frames, root);
	if (outer) {
		g_ptr_array_extend_and_steal(inner->frames, g_steal_pointer(&outer->frames));
		outer->frames = g_ptr_array_new();
		finding_free(outer);
	}
	return inner;
}

/* Returns NULL if no store has been seen, and then adds the probes that would to `stopped`. */
static struct finding *store_follow(struct origin_search *search, const struct store_query *query,
				    struct finding *stopped, int depth)
{
	struct code_point load = query->load;
	g_autoptr(GArray) wanted = array_new(struct code_point);
	int64_t stored;
	struct call_frame *frame = store_search(query, &stored, wanted);

	if (!frame)
		stopped->suspect = store_find_in_waker(query, wanted);
	array_each (struct code_point, store, wanted)
		finding_want_probe(stopped, store->function, store->instruction);
	if (load.function && (frame || wanted->len))
		finding_want_probe(stopped, load.function, load.instruction);
	/* Without the address that was read, the store may be to another structure. */
	if (!frame || (load.function && !query->address)) {
		frame_free(frame);
		return NULL;
	}

	struct memory_hop hop = {
		.store = { frame->function, frame_step(frame, frame->steps->len - 1)->instruction },
		.load = load,
	};
	struct finding *finding = value_follow(
		search, frame, (struct slice_goal){ .number = stored, .size = 4 }, depth + 1);

	g_array_append_val(finding->hops, hop);
	return finding_continue(stopped, frame, finding);
}

/* Returns a finding that goes further and replaces `finding`, or else NULL. */
static struct finding *finding_go_on(struct origin_search *search, struct finding *finding,
				     struct slice_goal goal, int depth)
{
	struct call_frame *root = finding->root;
	struct store_query query = search->query;

	if (finding->kind == FINDING_LOADED && store_query_of_load(&query, finding))
		return store_follow(search, &query, finding, depth);
	if (finding->kind != FINDING_ARGUMENT || root->caller)
		return NULL;

	struct call_frame *caller = frame_open_caller(root->function->code, root->events,
						      root->span.first - 1, finding->stop.step);

	return caller ? finding_continue(finding, caller,
					 value_follow(search, caller, goal, depth + 1))
		      : NULL;
}

static bool alternative_is_new(const struct finding *finding, guint index)
{
	const struct finding *alternative = finding->alternatives->pdata[index];

	for (guint i = 0; i < index; i++)
		if (findings_coincide(alternative, finding->alternatives->pdata[i]))
			return false;
	return !findings_coincide(alternative, finding);
}

/* Looks into one of several candidates, only to learn which probes it would need. */
static void candidate_prepare(const struct origin_search *search, struct finding *candidate,
			      int depth)
{
	struct origin_search no_cases = { .query = search->query };
	g_autoptr(GArray) stores = array_new(struct code_point);
	struct store_query query = search->query;
	int64_t stored;

	if (!candidate->inexact_reason) {
		tested_values_find(candidate);
		finding_add_cause(&no_cases, candidate, depth);
	} else if (candidate->kind == FINDING_LOADED && store_query_of_load(&query, candidate) &&
		   query.size == 4) {
		frame_free(store_search(&query, &stored, stores));
		candidate->suspect = store_find_in_waker(&query, stores);
		array_append(stores, &query.load);
	}
	array_each (struct code_point, point, stores)
		finding_want_probe(candidate, point->function, point->instruction);
}

/* Whether it is distinctive enough to be followed through memory. Too much is 0 or 1. */
static bool goal_may_travel(struct slice_goal goal, const struct call_frame *root)
{
	return goal.size == 4 && goal.number && goal.number >= -MAX_ERRNO &&
	       goal.number <= MAX_ERRNO &&
	       (goal.number < 0 || !root->caller || code_is_program(root->function->code));
}

static struct finding *value_follow(struct origin_search *search, struct call_frame *root,
				    struct slice_goal goal, int depth)
{
	struct finding *finding = cases_analyse(root, &goal, &search->budget);
	unsigned int explained = 1;

	if (!finding_alternatives_coincide(finding)) {
		candidate_prepare(search, finding, depth);
		for (guint i = 0; i < finding->alternatives->len && explained < MAX_EXPLAINED; i++)
			if (alternative_is_new(finding, i)) {
				candidate_prepare(search, finding->alternatives->pdata[i], depth);
				explained++;
			}
		return finding;
	}
	if (finding->inexact_reason)
		return (depth < MAX_DEPTH && goal_may_travel(goal, root)
				? finding_go_on(search, finding, goal, depth)
				: NULL)
			       ?: finding;
	tested_values_find(finding);
	if (finding->kind == FINDING_SYSTEM_CALL)
		return finding;
	/* The kernel's own message gives the reason, so the values are not worth a run. */
	if (*search->query.failure->messages)
		g_array_set_size(finding->wanted, 0);
	finding_add_cause(search, finding, depth);
	return finding;
}

/* The error was left in a member of a structure, which one of `function`'s parameters points at. */
static struct finding *origin_of_member(struct origin_search *search, struct call_frame *root,
					const struct failure *failure, const char *function_name,
					const char *member)
{
	struct kernel_code *code = root->function->code;
	const struct kernel_function *function = code_function_named(code, function_name);
	struct store_query query = search->query;
	struct finding *stopped = finding_new(
		root, root->function->first, -failure->error,
		g_strdup(
			"the error was stored after the call had begun, and the store was not seen"));
	uint64_t offset;

	if (!function || !parameter_member_offset(function, 0, member, &offset))
		return stopped;
	query.events = failure->events;
	query.before = failure->events->len;
	query.offset = (int64_t)offset;
	query.size = 4;
	query.number = failure->error;
	query.address = failure->member;
	return store_follow(search, &query, stopped, 0) ?: stopped;
}

static struct call_frame *failure_open_root(struct kernel_code *code, const struct failure *failure,
					    const char **no_origin)
{
	*no_origin = "events of this call were lost: the trace buffer overflowed";
	if (failure->lossy)
		return NULL;
	*no_origin = failure->entered
			     ? "the kernel has no such system call, or ran no code for it"
			     : "it was rejected before it began, for example by a seccomp filter";
	if (failure->handler == MAP_NONE)
		return NULL;
	*no_origin = "no debuginfo describes the function that gave the error";
	if (failure->reply == MAP_NONE)
		return frame_open(code, failure->events, failure->handler, failure->events->len,
				  FRAME_RETURNS);
	return frame_open_caller(code, failure->events, failure->reply,
				 code->semantics->arguments[NETLINK_ERROR_ARGUMENT]);
}

static struct slice_goal failure_goal(const struct failure *failure, const struct call_frame *root)
{
	const struct kernel_function *function = root->function;
	struct slice_goal goal = { .number = -failure->error, .size = 4 };

	if (failure->delivery == DELIVERY_RETURN) {
		uint8_t size = scope_result(function->debuginfo, 0).size;

		goal.number = failure->returned;
		goal.size = failure->returned ? MIN(size, 4) : size;
	} else if (failure->reply == MAP_NONE &&
		   g_str_has_prefix(function->debuginfo->symbol,
				    function->code->semantics->handler_prefix)) {
		goal.arguments = failure->arguments;
	}
	return goal;
}

/* One whose value was only put back, from before the call, is left out. */
static GArray *error_variables_follow(struct origin_search *search, const GArray *events)
{
	GArray *variables = array_new(struct error_variable);

	g_array_set_clear_func(variables, (GDestroyNotify)error_variable_clear);
	error_variables_find(search->query.code, events, variables);
	for (guint i = variables->len; i-- > 0;) {
		struct error_variable *variable =
			&g_array_index(variables, struct error_variable, i);
		struct call_frame *frame = frame_open_at_hit(events, variable->event);
		struct slice_goal goal = { .number = variable->number,
					   .size = frame ? MIN(frame->output.size, 4) : 0 };

		if (frame)
			variable->cause =
				finding_continue(NULL, frame, value_follow(search, frame, goal, 0));
		if (!frame || variable->cause->kind == FINDING_LOADED)
			g_array_remove_index(variables, i);
	}
	return variables;
}

struct finding *origin_find(struct kernel_code *code, const struct failures *run,
			    const struct failure *failure, const char **no_origin)
{
	struct call_frame *root = failure_open_root(code, failure, no_origin);
	struct origin_search search = {
		.query = { .code = code, .failure = failure, .elsewhere = run->elsewhere },
		.budget = CASE_BUDGET
	};
	struct finding *finding;

	if (!root)
		return NULL;
	if (failure->delivery == DELIVERY_SOCKET_ERROR)
		finding = origin_of_member(&search, root, failure, "sk_getsockopt", "sk_err");
	else if (failure->delivery == DELIVERY_COMPLETION)
		finding = origin_of_member(&search, root, failure, "io_issue_sqe", "cqe.res");
	else
		finding = value_follow(&search, root, failure_goal(failure, root), 0);
	if (code_is_program(code))
		finding->error_variables = error_variables_follow(&search, failure->events);
	return finding_continue(NULL, root, finding);
}
