#include "record/function_tracer.h"

#include <string.h>
#include <unistd.h>

#include "lib/trace/reader.h"
#include "lib/util/error.h"
#include "record/host/tracefs.h"
#include "record/live_reader.h"

/* Starting a program takes megabytes when every function is traced. */
#define ALL_BUFFERS_KB (128 * 1024)
#define MIN_BUFFER_KB 2048
#define MAX_BUFFER_KB (32 * 1024)

struct function_tracer {
	struct function_tracer_options options;
	struct session *session;
	const char *instance;
	struct live *live;
	struct reader *reader;
	struct tep_event *event;
	struct tep_format_field *callee, *return_address;
	bool has_lost;
};

static bool ftrace_is_off(void)
{
	g_autofree char *enabled = NULL;

	return g_file_get_contents("/proc/sys/kernel/ftrace_enabled", &enabled, NULL, NULL) &&
	       *enabled == '0';
}

bool function_tracer_check(const char *instance, GError **error)
{
	g_autofree char *tracers = control_read(instance, "available_tracers", error);
	g_autofree char *stacks = control_read(instance, "options/func_stack_trace", NULL);

	if (!tracers)
		return false;
	/* All instances share this option, so it is not ours to clear. */
	if (stacks && *stacks == '1')
		return fail(
			error,
			"the tracing option func_stack_trace is on, and would stall the machine\n"
			"  write 0 to options/func_stack_trace first");
	if (!g_regex_match_simple("\\bfunction\\b", tracers, 0, 0))
		return fail(error,
			    "this kernel has no function tracer (CONFIG_FUNCTION_TRACER)\n"
			    "  trace a function that you suspect with `linetrace record -L`");
	return !ftrace_is_off() || fail(error, "the function tracer is turned off\n"
					       "  turn it on with: sysctl kernel.ftrace_enabled=1");
}

static bool tracer_set_scope(const struct function_tracer *tracer, struct run *run, GError **error)
{
	if (scope_kind(run_scope(run)) != SCOPE_SYSTEM)
		return scope_apply(run_scope(run), run_child(run), tracer->session,
				   tracer->instance, SCOPE_FUNCTIONS, error);

	/* Reading the trace would add to it. */
	pid_t self = scope_kernel_pid(tracer->session, getpid(), error);
	g_autofree char *text = g_strdup_printf("%d", self);

	return self && control_write(tracer->instance, "options/function-fork", "0", error) &&
	       control_write(tracer->instance, "set_ftrace_notrace_pid", text, error);
}

static bool tracer_open_buffer(struct function_tracer *tracer, GError **error)
{
	long share = ALL_BUFFERS_KB / sysconf(_SC_NPROCESSORS_ONLN);
	const struct live_options options = {
		.instance = tracer->instance,
		.groups = (const char *[]){ NULL },
		.buffer_kb = tracer->options.filter ? 0 : CLAMP(share, MIN_BUFFER_KB, MAX_BUFFER_KB)
	};

	if (!(tracer->live = live_open(&options, error)))
		return false;
	tracer->reader = reader_new(live_formats(tracer->live));
	tracer->event = tep_find_event_by_name(live_formats(tracer->live), "ftrace", "function");
	return (tracer->event && (tracer->callee = tep_find_field(tracer->event, "ip")) &&
		(tracer->return_address = tep_find_field(tracer->event, "parent_ip"))) ||
	       fail(error, "cannot read the format of the function tracer's events");
}

struct function_tracer *
function_tracer_new(struct run *run, const struct function_tracer_options *options, GError **error)
{
	g_autoptr(FunctionTracer) tracer = g_new0(struct function_tracer, 1);

	tracer->options = *options;
	if (!(tracer->session = run_session(run, error)) ||
	    !(tracer->instance = session_add_instance(tracer->session, error)))
		return NULL;
	session_expedite_rcu_begin(tracer->session);

	/*
	 * Before 6.7, a tracer that is set before any event is on leaves the top-level buffer tiny
	 * for good. The kernel refuses to change the tracer once the buffer is open for reading.
	 */
	bool made =
		function_tracer_check(tracer->instance, error) &&
		control_write(tracer->instance, "tracing_on", "0", error) &&
		control_write(tracer->instance, "events/task/task_newtask/enable", "1", error) &&
		tracer_set_scope(tracer, run, error) &&
		(!options->filter ||
		 control_write(tracer->instance, "set_ftrace_filter", options->filter, error)) &&
		control_write(tracer->instance, "current_tracer", "function", error) &&
		tracer_open_buffer(tracer, error);

	session_expedite_rcu_end(tracer->session);
	return made ? g_steal_pointer(&tracer) : NULL;
}

void function_tracer_free(struct function_tracer *tracer)
{
	if (!tracer)
		return;
	reader_free(tracer->reader);
	live_free(tracer->live);
	/* If this fails, the end of the session tries again and says why. */
	if (tracer->instance)
		session_remove_instance(tracer->session, tracer->instance, NULL);
	g_free(tracer);
}

const char *function_tracer_instance(const struct function_tracer *tracer)
{
	return tracer->instance;
}

bool function_tracer_start(struct function_tracer *tracer, GError **error)
{
	return control_write(tracer->instance, "tracing_on", "1", error);
}

static uint64_t tracer_drain(struct function_tracer *tracer, bool stopped)
{
	uint64_t calls = 0;

	live_advance(tracer->live, stopped);
	for (struct tep_record *record; (record = live_next(tracer->live));) {
		unsigned long long callee, return_address;

		tracer->has_lost |= record->missed_events != 0;
		if (tep_data_type(live_formats(tracer->live), record) != tracer->event->id ||
		    tep_read_number_field(tracer->callee, record->data, &callee) != 0 ||
		    tep_read_number_field(tracer->return_address, record->data, &return_address) !=
			    0)
			continue;

		struct traced_call call = { .callee = callee, .return_address = return_address };

		reader_describe(tracer->reader, record, false, &call.hit);
		tracer->options.take(tracer->options.context, &call);
		calls++;
	}
	return calls;
}

uint64_t function_tracer_read(struct function_tracer *tracer)
{
	return tracer_drain(tracer, false);
}

const char *function_tracer_stop(struct function_tracer *tracer)
{
	g_autofree char *on = control_read(tracer->instance, "tracing_on", NULL);

	control_write(tracer->instance, "tracing_on", "0", NULL);
	tracer_drain(tracer, true);
	if (!on || *on != '1' || ftrace_is_off())
		return "something turned the function tracer off";
	return tracer->has_lost ? "the function tracer lost events" : NULL;
}
