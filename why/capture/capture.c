#include "why/capture/capture.h"

#include <string.h>
#include <unistd.h>

#include "lib/util/error.h"
#include "lib/util/log.h"
#include "record/host/signals.h"
#include "record/host/tracefs.h"
#include "why/capture/syscall_tracker.h"
#include "why/failure_selection.h"

/* The function tracer can fill buffers faster than they are read: starting a program takes MBs. */
#define ALL_BUFFERS_KB (512 * 1024)
#define MEMORY_SHARE 16 /* they take at most this fraction of what is available */
#define MIN_BUFFER_KB 2048
#define MAX_BUFFER_KB (64 * 1024)

/* How long a process is given to fail again, unless --duration says. */
#define PATIENCE_SECONDS 30

struct observer {
	const struct observer_options *options;
	struct session *session;
	struct sensors *sensors;
	const char *instance;
	struct child *child;
	struct watch watch;
	bool watching; /* the scope is set, and the watch has begun */
	bool tracing_functions;
	unsigned int buffer_kb; /* for each CPU */
	off_t input_offset;
};

bool observer_reruns(const struct observer_options *options)
{
	return options->scope.command && !options->scope.pid && !options->scope.tid;
}

/* Watching every task, we would trace our own reading of the trace. */
static bool observer_exclude_self(struct observer *observer, GError **error)
{
	pid_t self = scope_kernel_pid(observer->session, getpid(), error);
	g_autofree char *text = g_strdup_printf("%d", self);

	return self && control_write(observer->instance, "options/event-fork", "0", error) &&
	       control_write(observer->instance, "options/function-fork", "0", error) &&
	       control_write(observer->instance, "set_event_notrace_pid", text, error) &&
	       control_write(observer->instance, "set_ftrace_notrace_pid", text, error);
}

static bool function_tracer_check(const char *instance, GError **error)
{
	g_autofree char *tracers = control_read(instance, "available_tracers", error);
	g_autofree char *stacks = control_read(instance, "options/func_stack_trace", NULL);
	g_autofree char *enabled = NULL;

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
	if (g_file_get_contents("/proc/sys/kernel/ftrace_enabled", &enabled, NULL, NULL) &&
	    *enabled == '0')
		return fail(error, "the function tracer is turned off\n"
				   "  turn it on with: sysctl kernel.ftrace_enabled=1");
	return true;
}

static unsigned int buffer_choose_kb(void)
{
	static const char label[] = "MemAvailable:";
	g_autofree char *memory = NULL;
	uint64_t all = ALL_BUFFERS_KB;

	if (g_file_get_contents("/proc/meminfo", &memory, NULL, NULL) && strstr(memory, label))
		all = MIN(all, g_ascii_strtoull(strstr(memory, label) + strlen(label), NULL, 10) /
				       MEMORY_SHARE);
	return CLAMP(all / sysconf(_SC_NPROCESSORS_CONF), MIN_BUFFER_KB, MAX_BUFFER_KB);
}

struct observer *observer_new(struct kernel_code *code, const struct observer_options *options,
			      GError **error)
{
	g_autoptr(Observer) observer = g_new0(struct observer, 1);

	observer->options = options;
	observer->buffer_kb = buffer_choose_kb();
	observer->input_offset = lseek(STDIN_FILENO, 0, SEEK_CUR);
	observer->sensors = sensors_new(code, options->max_sites);
	if (!(observer->session = session_begin(error)) ||
	    !(observer->instance = session_add_instance(observer->session, error)) ||
	    !function_tracer_check(observer->instance, error) ||
	    !control_write(observer->instance, "tracing_on", "0", error) ||
	    (scope_kind(&options->scope) == SCOPE_SYSTEM &&
	     !observer_exclude_self(observer, error)))
		return NULL;
	return g_steal_pointer(&observer);
}

bool observer_end(struct observer *observer, GError **error)
{
	if (!session_end(observer->session, error))
		return false;

	g_autoptr(GError) failure = NULL;

	child_finish(observer->child, &failure);
	if (failure)
		g_propagate_error(error, g_error_copy(failure));
	return !failure;
}

void observer_free(struct observer *observer)
{
	if (!observer)
		return;
	session_free(observer->session);
	child_free(observer->child);
	sensors_free(observer->sensors);
	g_free(observer);
}

void observer_rest(struct observer *observer)
{
	observer->tracing_functions =
		!control_write(observer->instance, "current_tracer", "nop", NULL);
}

static bool observer_aim(struct observer *observer, GError **error)
{
	const struct scope_options *scope = &observer->options->scope;
	const char *instance = observer->instance;

	if (observer->watching)
		return true;
	if (scope->command) {
		/* A rerun reads the same input, if that is a file. */
		if (observer->input_offset >= 0)
			lseek(STDIN_FILENO, observer->input_offset, SEEK_SET);
		if (!(observer->child =
			      child_hold(scope->command, &observer->options->child, error)))
			return false;
	}
	/* This forgets what an earlier run has left running. */
	return control_write(instance, "set_event_pid", "", error) &&
	       scope_apply(scope, observer->child, observer->session, instance, SCOPE_EVENTS,
			   error) &&
	       scope_apply(scope, observer->child, observer->session, instance, SCOPE_FUNCTIONS,
			   error);
}

static struct live *observer_listen(struct observer *observer, GError **error)
{
	g_autoptr(GPtrArray) groups = g_ptr_array_new();

	g_ptr_array_extend(groups, observer->sensors->groups, NULL, NULL);
	g_ptr_array_add(groups, "raw_syscalls");
	g_ptr_array_add(groups, NULL);

	struct live_options options = { observer->instance, (const char *const *)groups->pdata,
					observer->buffer_kb };

	/* The kernel changes no tracer while the buffer is open for reading. */
	if (!observer->tracing_functions &&
	    (!control_write(observer->instance, "events/raw_syscalls/enable", "1", error) ||
	     !control_write(observer->instance, "current_tracer", "function", error)))
		return NULL;
	observer->tracing_functions = true;
	return live_open(&options, error);
}

struct look {
	struct observer *observer;
	struct live *live;
	struct collector *collector;
	const struct failure *awaited;
};

/* Reads what there is. True if it has stopped at the failure that a process was watched for. */
static bool look_read(const struct look *look, bool stopped)
{
	const struct observer_options *options = look->observer->options;

	live_advance(look->live, stopped);
	for (struct tep_record *record; (record = live_next(look->live));) {
		const struct failure *failure = collector_take(look->collector, record);

		if (failure && !observer_reruns(options) && !failure->lossy &&
		    (look->awaited ? failure_resembles(failure, look->awaited)
				   : failure_is_wanted(failure, &options->filter)))
			return true;
	}
	return false;
}

/* Tells whether there can be another. */
static bool look_run(const struct look *look)
{
	struct observer *observer = look->observer;
	const struct observer_options *options = observer->options;
	gint64 limit = look->awaited && !options->scope.duration && !options->scope.command
			       ? g_get_monotonic_time() + PATIENCE_SECONDS * G_TIME_SPAN_SECOND
			       : G_MAXINT64;
	enum watch_result result = WATCH_GOES_ON;
	bool found = false;

	if (!observer->watching) {
		struct watch_options watch = scope_watch(&options->scope, observer->child);

		observer->watch = watch_begin(&watch);
		observer->watching = true;
	}
	if (!observer_reruns(options))
		log_notice("waiting for %s",
			   look->awaited ? "it to fail again" : "a system call to fail");
	while (result == WATCH_GOES_ON && !found && g_get_monotonic_time() < limit) {
		result = watch_wait(&observer->watch, NULL, 0, LIVE_PERIOD_MS);
		found = result == WATCH_GOES_ON && look_read(look, false);
	}
	control_write(observer->instance, "tracing_on", "0", NULL);
	if (!found)
		look_read(look, true);
	return observer_reruns(options) ? result != WATCH_SIGNALLED : found;
}

static bool observer_finish_command(struct observer *observer, int *status, GError **error)
{
	g_autoptr(Child) child = g_steal_pointer(&observer->child);
	GError *failure = NULL;

	observer->watching = false;
	*status = child_finish(child, &failure);
	if (failure)
		g_propagate_error(error, failure);
	return !failure;
}

bool observer_look(struct observer *observer, GPtrArray *functions, const struct failure *awaited,
		   struct observation *observation, GError **error)
{
	if (!observer_aim(observer, error) ||
	    !sensors_arm(observer->sensors, functions, observer->session, observer->instance,
			 error))
		return false;

	g_autoptr(Failures) failures = failures_new(&observer->options->filter);
	g_autoptr(Live) live = observer_listen(observer, error);
	g_autoptr(Collector) collector =
		live ? collector_new(live, observer->sensors, failures, error) : NULL;

	if (!collector || !signals_check("setting up the trace", error) ||
	    !control_write(observer->instance, "tracing_on", "1", error))
		return false;
	if (awaited && observer_reruns(observer->options))
		log_notice("running %s again, with %u probes", observer->options->scope.command[0],
			   observer->sensors->installed);
	*observation = (struct observation){
		.final = !look_run(&(struct look){ observer, live, collector, awaited }),
	};
	observation->lossy = collector_saw_loss(collector);
	g_clear_pointer(&collector, collector_free);
	g_clear_pointer(&live, live_free);
	/* After a signal the command may take its time to exit, and the kernel must not wait. */
	if (observation->final && signals_count() && !session_end(observer->session, error))
		return false;
	if (observer_reruns(observer->options) &&
	    !observer_finish_command(observer, &observation->status, error))
		return false;
	observation->failures = g_steal_pointer(&failures);
	return true;
}
