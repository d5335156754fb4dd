/* The back end that needs no root: it runs COMMAND under ptrace, with one-shot breakpoints. */
#include "lib/util/error.h"
#include "record/count/ptrace/programs.h"
#include "record/run.h"

struct ptrace_count {
	struct count_result *result;
	struct programs *programs;
	struct tracer_process *tracer;
	GHashTable *gap_notes; /* those that have been given */
	bool throughout;       /* no process has run unseen that could load any file */
	bool finished;	       /* the tracer has let go of every process */
};

/* A suite may have hundreds of programs with the same gap. */
#define MAX_GAP_NOTES 10

static const struct {
	const char *cause;
	bool is_local; /* only the files that the process had loaded can have run unseen */
} gap_kinds[] = {
	[GAP_USES_PTRACE] = { .cause =
				      "uses ptrace itself. A process can have only one tracer, so linetrace let go of the one that it wanted" },
	[GAP_LEAK_CHECK] = { .cause =
				     "uses ptrace itself, for LeakSanitizer, so linetrace let go of it there. ASAN_OPTIONS=detect_leaks=0 avoids this",
			     .is_local = true },
	[GAP_PRIVILEGED] = { .cause =
				     "is set-user-ID, set-group-ID or has capabilities. It does not get those under ptrace, so linetrace let go of it" },
	[GAP_UNREADABLE] = { .cause = "does not let its memory be read or written" },
	[GAP_OUTLIVED] = { .cause =
				   "was still running when the measurement ended, and went on without breakpoints",
			   .is_local = true },
};

static void count_note_gap(struct ptrace_count *count, enum tracer_gap gap, const char *program)
{
	char *note = g_strdup_printf(
		"Lines that were not seen are unsure rather than missed, because %s %s.", program,
		gap_kinds[gap].cause);

	count->throughout &= gap_kinds[gap].is_local;
	if (g_hash_table_add(count->gap_notes, note) &&
	    g_hash_table_size(count->gap_notes) <= MAX_GAP_NOTES)
		count_result_add_note(count->result, "%s", note);
}

/* Handles the tracer's next message. */
static bool count_serve(struct ptrace_count *count, GError **error)
{
	struct tracer_message message;
	struct shared_table table;

	if (!tracer_process_receive(count->tracer, &message))
		return fail(error,
			    "the tracer was killed, and the kernel killed the command with it");
	count->finished = message.kind == MESSAGE_FINISHED;
	if (message.kind == MESSAGE_GAP)
		count_note_gap(count, message.number, message.path);
	if (message.kind != MESSAGE_FILE)
		return true;
	if (!programs_load(count->programs, message.path, count->tracer, &table, error))
		return false;
	tracer_process_answer(count->tracer, table);
	return true;
}

static bool count_trace(struct ptrace_count *count, struct run *run, GError **error)
{
	GPollFD messages = { .fd = tracer_process_fd(count->tracer), .events = G_IO_IN };

	if (!run_start(run, error))
		return false;
	while (run_wait(run, &messages, !count->finished, -1) == RUN_ACTIVE)
		if (!count->finished && messages.revents && !count_serve(count, error))
			return false;
	tracer_process_stop(count->tracer);
	while (!count->finished)
		if (!count_serve(count, error))
			return false;
	count->result->exited = run_state(run) == RUN_EXITED;
	count->result->incomplete |= !count->throughout;
	programs_count(count->programs, count->throughout);
	return true;
}

static bool request_check(const struct count_request *request, GError **error)
{
	if (!tracee_support())
		return fail(error, "the ptrace back end works only on x86-64 and arm64\n"
				   "  name the code with -x and -L, and run as root");
	if (scope_kind(request->scope) != SCOPE_COMMAND)
		return fail_usage(
			error,
			"the ptrace back end measures only a COMMAND that it starts\n"
			"  for --pid, --tid or the whole system, use --backend probes with -L");
	if (!request->map)
		return true;
	map_each (object, request->map)
		if (object->kind != OBJECT_USER)
			return fail_usage(error,
					  "the ptrace back end cannot measure the kernel\n"
					  "  put -x PROGRAM before -L, or use --backend probes");
	for (guint i = 0; i < request->map->requests->len; i++)
		if (*map_request(request->map, i)->filter)
			return fail_usage(error, "--filter needs probes, and so root\n"
						 "  the ptrace back end reads no values");
	return true;
}

static bool ptrace_backend_count(const struct count_request *request, struct count_result *result,
				 GError **error)
{
	struct run_options options = { .scope = request->scope, .child = request->launch };

	options.child.allow_ptrace = true;
	if (!request_check(request, error))
		return false;

	g_autoptr(Programs) programs = programs_new(request, result, error);
	g_autoptr(Run) run = programs ? run_new(&options, error) : NULL;
	g_autoptr(GHashTable) notes = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	struct ptrace_count count = {
		.result = result,
		.programs = programs,
		.tracer = run ? tracer_process_start(child_pid(run_child(run)), error) : NULL,
		.gap_notes = notes,
		.throughout = true,
	};
	bool counted = count.tracer && count_trace(&count, run, error);

	tracer_process_free(count.tracer);
	if (counted)
		result->state = g_steal_pointer(&run);
	return counted;
}

const struct count_backend ptrace_backend = {
	.name = "ptrace",
	.count = ptrace_backend_count,
	.finish = count_finish_run,
	.abandon = count_abandon_run,
};
