#include "why/explanation.h"

#include <errno.h>
#include <inttypes.h>

#include "why/path_exploration.h"
#include "why/source_queries.h"
#include "why/syscall_names.h"

struct explanation *explanation_new(const struct failure *failure)
{
	struct explanation *explanation = g_new(struct explanation, 1);

	*explanation = (struct explanation){ .failure = failure,
					     .values = g_ptr_array_new(),
					     .candidates = array_new(struct source_location),
					     .stores = array_new(struct stored_error),
					     .calls = array_new(struct source_location),
					     .replacements = array_new(struct errno_replacement),
					     .causes = array_new(struct failure_cause),
					     .assignments = array_new(struct error_assignment),
					     .next = g_ptr_array_new_with_free_func(g_free),
					     .notes = g_ptr_array_new_with_free_func(g_free) };
	if (failure->compat)
		g_ptr_array_add(explanation->notes,
				g_strdup_printf("this is a 32-bit system call, number %" PRId64,
						failure->number));
	return explanation;
}

void explanation_free(struct explanation *explanation)
{
	g_free(explanation->reason);
	g_free(explanation->condition);
	g_ptr_array_unref(explanation->values);
	g_array_unref(explanation->candidates);
	g_array_unref(explanation->stores);
	array_each (struct failure_cause, cause, explanation->causes)
		g_ptr_array_unref(cause->values);
	g_array_unref(explanation->calls);
	g_array_unref(explanation->replacements);
	g_array_unref(explanation->causes);
	g_array_unref(explanation->assignments);
	g_clear_pointer(&explanation->branches, g_array_unref);
	g_ptr_array_unref(explanation->next);
	g_ptr_array_unref(explanation->notes);
	g_free(explanation);
}

/* The head and the split-off tail of a function are one call to the reader. */
static void calls_add(struct explanation *explanation, const struct kernel_function *function,
		      uint32_t instruction, struct place place, bool is_head)
{
	for (; place.scope != MAP_NONE;
	     place = function_info_scope(function->debuginfo, place.scope)->call) {
		if (!is_head)
			array_append(explanation->calls, (struct source_location[]){ location_at(
								 function, instruction, place) });
		is_head = function_info_scope_is_split_tail(function->debuginfo, place.scope);
	}
}

static void calls_add_at(struct explanation *explanation, const struct kernel_function *caller,
			 uint64_t address)
{
	uint32_t call = function_instruction_at(caller, address);

	if (call != MAP_NONE)
		calls_add(explanation, caller, call, function_place(caller, call), false);
}

static void calls_add_callers(struct explanation *explanation, const struct call_frame *frame)
{
	const GArray *events = frame->events;
	struct kernel_code *code = frame->function->code;

	for (; frame->caller; frame = frame->caller) {
		const struct kernel_function *caller = frame->caller->function;
		uint32_t call = frame_step(frame->caller, frame->caller_step)->instruction;

		calls_add(explanation, caller, call, function_place(caller, call),
			  function_info_scope_is_split_tail(frame->function->debuginfo, 0));
	}
	if (frame->sparse) {
		uint64_t address = frame->return_address - 1;

		if (code_function_at(code, address))
			calls_add_at(explanation, code_function_at(code, address), address);
		g_ptr_array_add(explanation->notes,
				g_strdup("this ran in an interrupt or in another task"));
		return;
	}
	/* A netlink reply is made far below the system call. */
	for (uint32_t call = frame->span.first - 1;
	     call != MAP_NONE && call > explanation->failure->handler;
	     call = events_find_caller(code, events, call)) {
		uint64_t address = event_at(events, call)->return_address - 1;
		const struct kernel_function *caller = code_function_at(code, address);

		if (event_at(events, call)->return_address ==
		    event_at(events, explanation->failure->handler)->return_address)
			break;
		if (caller)
			calls_add_at(explanation, caller, address);
	}
	/* The function of --call is the outermost that was traced, but its caller is known. */
	if (explanation->failure->delivery == DELIVERY_RETURN) {
		uint64_t address = event_at(events, 0)->return_address - 1;
		const struct kernel_function *caller = code_function_at(code, address);

		if (caller)
			calls_add_at(explanation, caller, address);
	}
}

/* Whether the error is one that the tested function made, under another number or the same. */
static bool finding_replaces(const struct finding *finding, struct place place)
{
	const struct kernel_function *function = finding->frame->function;
	const struct finding *inner = finding->inner;

	if (!finding_is_proved(finding) || !finding_is_proved(inner))
		return false;
	if (finding->kind == FINDING_CONVERSION)
		return true;
	if (!finding_tests_errno(finding) || finding->by_earlier_test ||
	    place_is_reduced_to_bool(
		    function,
		    function_place(function,
				   frame_step(finding->frame, finding->call)->instruction),
		    place.scope))
		return false;
	/* -1 is more often "not found" than EPERM. */
	return inner->number != -EPERM ||
	       place_names_errno(inner->frame->function, refine_place(inner), EPERM);
}

static void result_describe(const struct finding *finding, struct failure_cause *cause)
{
	const char *word = NULL;

	if (finding->type.kind == RESULT_BOOL)
		word = finding->result ? "true" : "false";
	else if (finding->type.kind == RESULT_POINTER &&
		 !(finding->result < 0 && finding->result >= -MAX_ERRNO))
		word = finding->result ? "a pointer" : "NULL";
	if (word)
		g_strlcpy(cause->result, word, sizeof(cause->result));
	else if (finding_tests_errno(finding) &&
		 (finding->result != -EPERM ||
		  (finding->inner && place_names_errno(finding->inner->frame->function,
						       refine_place(finding->inner), EPERM))))
		g_snprintf(cause->result, sizeof(cause->result), "-%s",
			   errno_name((int)-finding->result).text);
	else
		g_snprintf(cause->result, sizeof(cause->result), "%" PRId64, finding->result);
}

static bool values_have_name(const GPtrArray *values, const struct tested_value *wanted)
{
	for (guint i = 0; i < values->len; i++) {
		const struct tested_value *value = values->pdata[i];

		if (g_str_equal(value->name, wanted->name) &&
		    (value->role != VALUE_SETTING || !g_strcmp0(value->text, wanted->text)))
			return true;
	}
	return false;
}

/* Takes the values that the comparison used if `compared`, and the others that apply if `others`.
 */
static void values_take_some(GPtrArray *values, const struct finding *finding, struct place place,
			     bool compared, bool others)
{
	const struct function_source *source = function_source(finding->frame->function, place);

	if (!finding->values)
		return;
	array_each (struct tested_value, value, finding->values) {
		bool is_used = others;

		if (value->role == VALUE_COMPARED)
			is_used = compared && !refine_changes_test(finding);
		else if (value->role == VALUE_IN_SCOPE)
			is_used = value->scope == place.scope &&
				  source_line_reads(source, place.line, value->name);
		if (is_used && !value->is_opaque && (value->text || value->role == VALUE_SETTING) &&
		    !values_have_name(values, value))
			g_ptr_array_add(values, value);
	}
}

/* What an inlined helper compared is shown with that helper. */
static void values_take(GPtrArray *values, const struct finding *finding, struct place place)
{
	values_take_some(values, finding, place,
			 refine_helper_place(finding, place).scope == place.scope, true);
}

/* If the branch is in a helper that is inlined at `place`, that helper's test is a cause. */
static void causes_add_inlined(struct explanation *explanation, const struct finding *finding,
			       struct place place)
{
	struct place inner = refine_helper_place(finding, place);

	if (inner.scope == place.scope)
		return;

	struct failure_cause cause = { .is_inlined = true,
				       .location = location_of(finding->frame->function, inner),
				       .values = g_ptr_array_new() };

	cause.function = cause.location.function;
	values_take_some(cause.values, finding, inner, true, false);
	g_array_append_val(explanation->causes, cause);
}

/* Whether a security module refused a capability, where mostly the task just lacks it. */
static bool capability_was_denied_by_policy(const struct finding *finding)
{
	for (; finding_is_proved(finding); finding = finding->inner) {
		const struct source_file *file =
			function_info_scope(finding->frame->function->debuginfo, 0)->declared.file;

		if (file && g_pattern_match_simple("security/*/*", file->path))
			return true;
	}
	return false;
}

static void causes_add(struct explanation *explanation, const struct finding *finding)
{
	for (; finding_is_proved(finding); finding = finding->inner) {
		causes_add_inlined(explanation, finding, refine_place(finding));
		if (finding->system_call.error)
			explanation->system_call = finding->system_call;
		if (finding->call == MAP_NONE)
			break;

		const struct call_frame *callee = frame_step(finding->frame, finding->call)->callee;
		const struct finding *inner = finding->inner;
		struct failure_cause cause = {
			.function = function_info_scope_name(callee->function->debuginfo, 0),
			.values = g_ptr_array_new(),
		};

		result_describe(finding, &cause);
		if (finding_tests_capability(finding) && !capability_was_denied_by_policy(inner)) {
			g_array_append_val(explanation->causes, cause);
			break;
		}
		if (finding_is_proved(inner)) {
			cause.location = location_at(inner->frame->function, inner->instruction,
						     refine_place(inner));
			values_take(cause.values, inner, refine_place(inner));
		}
		g_array_append_val(explanation->causes, cause);
	}
}

static struct source_location point_location(struct code_point point)
{
	if (!point.function)
		return (struct source_location){ 0 };
	return location_at(
		point.function, point.instruction,
		place_outside_headers(point.function,
				      function_place(point.function, point.instruction)));
}

static void stores_add(struct explanation *explanation, const struct finding *finding)
{
	for (guint i = finding->hops->len; i-- > 0;) {
		const struct memory_hop *hop = &g_array_index(finding->hops, struct memory_hop, i);
		struct stored_error store = { point_location(hop->store),
					      point_location(hop->load) };

		g_array_prepend_val(explanation->stores, store);
	}
}

static void assignments_add(struct explanation *explanation, GArray *variables)
{
	array_each (struct error_variable, variable, variables) {
		const struct trace_event *store =
			event_at(explanation->failure->events, variable->event);
		const struct finding *cause = variable->cause;
		g_autofree char *doubt = refine_inexact_reason(cause);
		struct error_assignment assignment = {
			.name = variable->name,
			.value = variable->text,
			.stored = point_location((struct code_point){
				(struct kernel_function *)store->function, store->instruction }),
		};

		if (finding_is_proved(cause) && !doubt)
			assignment.decided = location_at(cause->frame->function, cause->instruction,
							 refine_place(cause));
		if (finding_is_proved(cause) && !explanation->system_call.error)
			explanation->system_call = cause->system_call;
		g_array_append_val(explanation->assignments, assignment);
	}
}

static bool locations_equal(const struct source_location *a, const struct source_location *b)
{
	return a->file == b->file && a->line == b->line && a->offset == b->offset &&
	       !g_strcmp0(a->function, b->function);
}

/* Lists the other places that fit the trace. Returns whether every path is known to end at one. */
static bool candidates_add(struct explanation *explanation, const struct finding *finding)
{
	bool complete = !finding->unexplored;

	for (guint i = 0; i < finding->alternatives->len; i++) {
		const struct finding *other = finding->alternatives->pdata[i];
		struct source_location location = location_at(
			other->frame->function, other->instruction, refine_place(other));
		g_autofree char *reason = refine_inexact_reason(other);
		bool is_new = !locations_equal(&location, &explanation->origin);

		complete &= !reason;
		array_each (struct source_location, earlier, explanation->candidates)
			is_new &= !locations_equal(&location, earlier);
		if (is_new && !other->inexact_reason)
			g_array_append_val(explanation->candidates, location);
	}
	return complete;
}

/* Says so if the origin is in the last of several handlers, of which any could have succeeded. */
static void handlers_note(struct explanation *explanation, const struct finding *finding)
{
	for (const struct call_frame *frame = finding->frame; frame->caller;
	     frame = frame->caller) {
		const struct call_frame *caller = frame->caller;
		uint32_t site = frame_step(caller, frame->caller_step)->instruction;
		g_autoptr(GPtrArray) names = g_ptr_array_new();

		for (uint32_t i = 0; i <= frame->caller_step; i++) {
			const struct kernel_function *handler =
				frame_step(caller, i)->instruction == site &&
						frame_step(caller, i)->call != MAP_NONE
					? code_function_at(caller->function->code,
							   frame_callee_address(caller, i))
					: NULL;
			const char *name =
				handler ? function_info_scope_name(handler->debuginfo, 0) : NULL;

			if (name &&
			    !g_ptr_array_find_with_equal_func(names, name, g_str_equal, NULL))
				g_ptr_array_add(names, (char *)name);
		}
		if (names->len < 2 ||
		    !call_is_repeated_after(caller->function, site, finding->number))
			continue;
		g_ptr_array_add(names, NULL);

		g_autofree char *list = g_strjoinv(", ", (char **)names->pdata);

		g_ptr_array_add(
			explanation->notes,
			g_strdup_printf(
				"%s tried several handlers, and the error is the last one's: %s",
				location_of(caller->function,
					    function_place(caller->function, site))
					.function,
				list));
	}
}

/* Whether one of the calls that led to the origin began by taking the kernel's own path. */
static bool lookup_led_to(const struct failure *failure, const struct call_frame *frame)
{
	uint32_t event = failure->lookup_event - 1;

	if (!failure->lookup || event >= failure->events->len ||
	    !g_strcmp0(failure->lookup, failure->path))
		return false;
	for (; frame->caller; frame = frame->caller)
		for (uint32_t i = 0; i < frame->caller_step; i++)
			if (frame_step(frame->caller, i)->call == event)
				return true;
	return false;
}

static char *origin_inexact_reason(struct explanation *explanation, const struct finding *finding)
{
	bool complete = candidates_add(explanation, finding);

	if (finding->suspect.function)
		array_append(explanation->candidates,
			     (struct source_location[]){ point_location(finding->suspect) });
	if (finding->inexact_reason)
		return refine_inexact_reason(finding);
	if (explanation->candidates->len)
		return g_strdup("the trace fits this test, but others as well");
	if (!complete && !finding_is_proved(finding))
		return g_strdup("the trace fits this test, but does not rule out another origin");
	if (finding_tests_errno(finding) && !finding->by_earlier_test &&
	    finding->result != -EPERM && finding->inner &&
	    (finding->inner->needs_probes || !finding_alternatives_coincide(finding->inner)))
		return g_strdup(
			"this replaces the error of a function, in which the test is not yet known");
	if (finding->may_replace)
		return g_strdup(
			"this may replace the error of a function, whose result was not seen");
	if (finding->kind == FINDING_CONVERSION)
		return g_strdup("the error is computed here from what a function returned");
	return refine_inexact_reason(finding);
}

void explanation_take_finding(struct explanation *explanation, const struct finding *finding)
{
	struct place place = refine_place(finding);
	GArray *error_variables = finding->error_variables;

	for (stores_add(explanation, finding); finding_replaces(finding, place);
	     place = refine_place(finding)) {
		struct errno_replacement replacement = {
			location_at(finding->frame->function, finding->instruction, place),
			(int)-finding->result, (int)ABS(finding->number)
		};

		if (finding_tests_errno(finding) && replacement.to &&
		    replacement.from != replacement.to)
			g_array_prepend_val(explanation->replacements, replacement);
		finding = finding->inner;
		stores_add(explanation, finding);
	}

	const struct kernel_function *function = finding->frame->function;

	explanation->origin = location_at(function, finding->instruction, place);
	explanation->unconditional = finding->kind == FINDING_UNCONDITIONAL;
	explanation->reason = origin_inexact_reason(explanation, finding);
	explanation->exact = !explanation->reason;
	if (finding_is_proved(finding)) {
		values_take(explanation->values, finding, place);
		explanation->condition = refine_condition(finding, place);
	}
	if (lookup_led_to(explanation->failure, finding->frame))
		explanation->lookup = explanation->failure->lookup;
	calls_add(explanation, function, finding->instruction, place, true);
	calls_add_callers(explanation, finding->frame);
	causes_add(explanation, finding);
	handlers_note(explanation, finding);
	if (error_variables)
		assignments_add(explanation, error_variables);
}

struct timed_branch {
	uint64_t order; /* twice the event that it ran before, less one; or that it ran after */
	struct traced_branch branch;
};

/* As in a trace listing, code inlined from a header is shown at the line that calls it. */
static struct source_location branch_end(const struct kernel_function *function,
					 uint32_t instruction)
{
	return location_at(function, instruction,
			   place_outside_headers(function, function_place(function, instruction)));
}

static bool frame_list_branches(const struct call_frame *frame, GArray *timed)
{
	const struct kernel_function *function = frame->function;
	bool complete = !frame->broken;

	for (uint32_t i = 0; i < frame->steps->len; i++) {
		const struct frame_step *step = frame_step(frame, i);
		uint32_t next = frame_next(frame, i);
		bool is_last = step->before == frame->span.first + frame->span.count;

		complete &= !step->gap;
		if (step->gap || disassembly_at(function->disassembly, step->instruction)->kind !=
					 INSTRUCTION_BRANCH)
			continue;
		array_add(struct timed_branch, timed,
			  is_last ? 2ULL * step->after : 2ULL * step->before - 1,
			  { branch_end(function, step->instruction),
			    branch_end(function, next < function->count ? next : step->instruction),
			    next != step->instruction + 1 });
	}
	return complete;
}

void explanation_add_branches(struct explanation *explanation, const GPtrArray *functions)
{
	const GArray *events = explanation->failure->events;
	g_autoptr(GArray) timed = array_new(struct timed_branch);

	explanation->branches = array_new(struct traced_branch);
	explanation->branches_complete = !explanation->failure->lossy;
	for (uint32_t i = 0; i < events->len && !explanation->failure->lossy; i++)
		for (guint j = 0; j < functions->len && !event_at(events, i)->function; j++) {
			const struct kernel_function *function = functions->pdata[j];

			if (!entry_matches(function->entry, event_at(events, i)->callee))
				continue;

			g_autoptr(CallFrame) frame = frame_open(function->code, events, i,
								events->len, FRAME_ENDS_EARLY);

			explanation->branches_complete &= frame_list_branches(frame, timed);
		}
	g_array_sort(timed, address_compare);
	array_each (struct timed_branch, one, timed)
		g_array_append_val(explanation->branches, one->branch);
}
