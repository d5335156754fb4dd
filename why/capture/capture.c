#include "why/capture/capture.h"

#include <string.h>
#include <unistd.h>

#include "lib/util/error.h"
#include "lib/util/log.h"
#include "record/function_tracer.h"
#include "record/host/running_kernel.h"
#include "record/host/signals.h"
#include "record/host/tracefs.h"
#include "record/run.h"
#include "why/capture/failed_module.h"
#include "why/capture/function_tracker.h"
#include "why/capture/other_contexts.h"
#include "why/capture/syscall_tracker.h"

/* The function tracer can fill buffers faster than they are read: starting a program takes MBs. */
#define ALL_BUFFERS_KB (512 * 1024)
#define MEMORY_SHARE 16 /* they take at most this fraction of what is available */
#define MIN_BUFFER_KB 2048
#define MAX_BUFFER_KB (64 * 1024)

/* How long a process is given to fail again, unless --duration says. */
#define PATIENCE_SECONDS 30

struct capture {
	struct recording_source source;
	struct recording_header header;
	const struct capture_options *options;
	struct kernel_layout *layout; /* at the end of the latest run, if it has changed */
	struct kernel_layout *failed_modules;
	struct probe_set *probes;
	struct run *run; /* NULL until the first run */
	struct session *session;
	const char *instance;
	const char *elsewhere; /* the instance with no PID filter, once one is needed */
	unsigned int runs;
	bool tracing_functions, hides_registration;
	unsigned int buffer_kb; /* for each CPU */
	GPtrArray *calls;	/* the copies of the function of --call, from the first run on */
	GArray *cpu_times;	/* of each CPU's latest record */
};

/* When every task is traced, our own reading of the trace would be traced too. */
static bool capture_exclude_self(struct capture *capture, GError **error)
{
	pid_t self = scope_kernel_pid(capture->session, getpid(), error);
	g_autofree char *text = g_strdup_printf("%d", self);

	return self && control_write(capture->instance, "options/event-fork", "0", error) &&
	       control_write(capture->instance, "options/function-fork", "0", error) &&
	       control_write(capture->instance, "set_event_notrace_pid", text, error) &&
	       control_write(capture->instance, "set_ftrace_notrace_pid", text, error);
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

static bool capture_begin_session(struct capture *capture, GError **error)
{
	const struct capture_options *options = capture->options;
	struct run_options run = { .scope = &options->scope, .child = options->child };

	return (capture->run = run_new(&run, error)) &&
	       (capture->session = run_session(capture->run, error)) &&
	       (capture->instance = session_add_instance(capture->session, error)) &&
	       function_tracer_check(capture->instance, error) &&
	       control_write(capture->instance, "tracing_on", "0", error) &&
	       (scope_kind(&options->scope) != SCOPE_SYSTEM ||
		capture_exclude_self(capture, error));
}

void capture_rewind_input(const struct capture_options *options)
{
	if (options->input_offset >= 0)
		lseek(STDIN_FILENO, options->input_offset, SEEK_SET);
}

static bool capture_fork_again(struct capture *capture, GError **error)
{
	capture_rewind_input(capture->options);
	return run_restart(capture->run, error);
}

/* Forks the command if it is to run, and confines tracing to the scope. */
static bool capture_prepare_scope(struct capture *capture, GError **error)
{
	const struct scope_options *scope = &capture->options->scope;

	if (capture->runs && !capture->header.reruns)
		return true;
	if (!(capture->runs ? capture_fork_again : capture_begin_session)(capture, error))
		return false;

	struct child *child = run_child(capture->run);
	g_autofree char *by_name = scope_event_filter(scope);

	/* Clearing the list drops the processes that an earlier run has left running. */
	return control_write(capture->instance, "set_event_pid", "", error) &&
	       scope_apply(scope, child, capture->session, capture->instance, SCOPE_EVENTS,
			   error) &&
	       scope_apply(scope, child, capture->session, capture->instance, SCOPE_FUNCTIONS,
			   error) &&
	       run_confine_to_cgroup(capture->run, capture->instance, error) &&
	       (!by_name ||
		control_write(capture->instance, "events/raw_syscalls/filter", by_name, error));
}

/* These tracepoints add to an answer, and a kernel may lack them. */
static const char *const optional_events[] = { "printk/console", "io_uring/io_uring_complete",
					       "sched/sched_waking" };

/* All that can be done before the function tracer is on, as that slows every call of ours too. */
static bool capture_enable_events(struct capture *capture, GError **error)
{
	g_autofree char *size = g_strdup_printf("%u", capture->buffer_kb);

	for (size_t i = 0; i < G_N_ELEMENTS(optional_events); i++) {
		g_autofree char *file = g_strconcat("events/", optional_events[i], "/enable", NULL);

		if (!capture->calls || !i)
			control_write(capture->instance, file, "1", NULL);
	}
	/* Only a trigger with a condition waits for the PID filter. */
	if (!capture->calls && scope_kind(&capture->options->scope) != SCOPE_SYSTEM)
		control_write(capture->instance, "events/sched/sched_waking/trigger",
			      "stacktrace if pid > 0", NULL);
	return (capture->calls ||
		control_write(capture->instance, "events/raw_syscalls/enable", "1", error)) &&
	       control_write(capture->instance, "buffer_size_kb", size, error);
}

static struct live *capture_open_buffer(struct capture *capture, GError **error)
{
	g_autoptr(GPtrArray) groups = g_ptr_array_new();

	g_ptr_array_extend(groups, capture->probes->groups, NULL, NULL);
	g_ptr_array_add(groups, "raw_syscalls");
	for (size_t i = 0; i < G_N_ELEMENTS(optional_events); i++)
		g_ptr_array_add(groups, (char *)optional_events[i]);
	g_ptr_array_add(groups, NULL);

	struct live_options options = { .instance = capture->instance,
					.groups = (const char *const *)groups->pdata,
					.buffer_kb = capture->buffer_kb };

	if (!capture->runs && !capture_enable_events(capture, error))
		return NULL;
	/* The kernel refuses to change the tracer while the buffer is open for reading. */
	if (!capture->tracing_functions &&
	    !control_write(capture->instance, "current_tracer", "function", error))
		return NULL;
	capture->tracing_functions = true;
	return live_open(&options, error);
}

/*
 * For each probe that it registers, the kernel decodes all its jump labels and searches its
 * symbols. That is over 100,000 calls. Traced, they take many times as long, and those of a task
 * that loads a probed module overflow the buffer. A kernel may lack some of these functions.
 */
static void capture_hide_probe_registration(struct capture *capture)
{
	static const char *const patterns[] = { "insn_*", "inat_*", "arch_jump_entry_size",
						"kallsyms_*" };

	if (capture->hides_registration || !capture->runs)
		return;
	capture->hides_registration = true;
	for (size_t i = 0; i < G_N_ELEMENTS(patterns); i++)
		control_append(capture->instance, "set_ftrace_notrace", patterns[i], NULL);
}

static bool capture_add_elsewhere(struct capture *capture, GError **error)
{
	return (capture->elsewhere = session_add_instance(capture->session, error)) &&
	       control_write(capture->elsewhere, "tracing_on", "0", error);
}

static struct live *capture_open_elsewhere(struct capture *capture, GError **error)
{
	g_autoptr(GPtrArray) groups = g_ptr_array_copy(capture->probes->groups, NULL, NULL);

	g_ptr_array_add(groups, NULL);

	g_autoptr(Live) live =
		live_open(&(struct live_options){ .instance = capture->elsewhere,
						  .groups = (const char *const *)groups->pdata },
			  error);

	return live && control_write(capture->elsewhere, "tracing_on", "1", error)
		       ? g_steal_pointer(&live)
		       : NULL;
}

static bool capture_start(struct capture *capture, GError **error)
{
	if (!signals_check("setting up the trace", error) ||
	    !control_write(capture->instance, "tracing_on", "1", error))
		return false;
	if (capture->header.reruns && capture->runs)
		log_notice("running %s again, with %u probes", capture->header.command[0],
			   capture->probes->installed);
	if (!run_has_started(capture->run) && !run_start(capture->run, error))
		return false;
	if (!capture->header.reruns)
		log_notice("waiting for %s", capture->runs    ? "it to fail again"
					     : capture->calls ? "the function to fail"
							      : "a system call to fail");
	return true;
}

/* Reads the records that are ready. Returns true if the sink has asked to end the run. */
static bool buffer_drain(struct capture *capture, const struct tracker_input *input,
			 struct tracker *tracker, bool stopped)
{
	live_advance(input->live, stopped);
	for (struct tep_record *record; (record = live_next(input->live));) {
		if (record->cpu >= (int)capture->cpu_times->len)
			g_array_set_size(capture->cpu_times, record->cpu + 1);

		uint64_t *time = &g_array_index(capture->cpu_times, uint64_t, record->cpu);

		if (record->missed_events) {
			tracker->note_loss(tracker);
			recording_emit(input->sink,
				       (struct recording_entry){ .kind = ENTRY_LOSS,
								 .lost_since = *time });
		}
		*time = record->ts;
		if (tracker->take(tracker, record))
			return true;
	}
	return false;
}

/* Traces one run, and sets *final if there can be no other. */
static bool capture_trace(struct capture *capture, const struct recording_sink *sink, bool *final,
			  GError **error)
{
	const struct scope_options *scope = &capture->options->scope;
	g_autoptr(Live) live = capture_open_buffer(capture, error);
	struct tracker_input input = { .live = live,
				       .probes = capture->probes,
				       .sink = sink,
				       .failed_modules = capture->failed_modules };
	g_autoptr(Live) elsewhere =
		live && capture->elsewhere ? capture_open_elsewhere(capture, error) : NULL;

	if (!live || (capture->elsewhere && !elsewhere) ||
	    !tracker_input_find_formats(&input, error) || !capture_start(capture, error))
		return false;

	g_autoptr(Tracker) tracker = capture->calls
					     ? function_tracker_new(&input, &capture->options->when)
					     : syscall_tracker_new(&input);
	gint64 limit = capture->runs && !scope->duration && !scope->command
			       ? g_get_monotonic_time() + PATIENCE_SECONDS * G_TIME_SPAN_SECOND
			       : G_MAXINT64;
	bool found = false;

	while (!found && g_get_monotonic_time() < limit &&
	       run_wait(capture->run, NULL, 0, LIVE_PERIOD_MS) == RUN_ACTIVE)
		found = buffer_drain(capture, &input, tracker, false);
	control_write(capture->instance, "tracing_on", "0", NULL);
	if (!found)
		buffer_drain(capture, &input, tracker, true);
	if (elsewhere) {
		control_write(capture->elsewhere, "tracing_on", "0", NULL);
		input.live = elsewhere;
		other_contexts_emit(&input);
	}
	*final = capture->header.reruns ? run_state(capture->run) == RUN_SIGNALLED : !found;
	return true;
}

static bool capture_await_command(struct capture *capture, int *status, GError **error)
{
	GError *failure = NULL;

	*status = run_finish(capture->run, &failure);
	if (failure)
		g_propagate_error(error, failure);
	return !failure;
}

/* Reading the modules' sections takes hundreds of files, so it is done only if the modules differ.
 */
static bool layout_is_current(const struct kernel_layout *layout)
{
	g_autoptr(KernelLayout) now = running_kernel_read(0);

	for (guint i = 0; i < now->modules->len; i++) {
		const struct loaded_module *module = now->modules->pdata[i];
		const struct loaded_module *known = kernel_layout_module(layout, module->name);

		if (!known || known->base != module->base ||
		    !g_str_equal(known->build_id, module->build_id))
			return false;
	}
	return now->modules->len == layout->modules->len;
}

static bool capture_next_run(struct recording_source *source, const struct probe_request *probes,
			     const struct recording_sink *sink, GError **error)
{
	struct capture *capture = (struct capture *)source;
	struct recording_entry entry = { .kind = ENTRY_RUN_END };

	if (capture->options->call && !capture->calls &&
	    !(capture->probes->calls = capture->calls =
		      code_find_call(capture->probes->code, capture->options->call, error)))
		return false;
	capture_hide_probe_registration(capture);
	if (!capture_prepare_scope(capture, error) ||
	    (probes->everywhere && !capture->elsewhere && !capture_add_elsewhere(capture, error)) ||
	    !probe_set_arm(capture->probes, probes, capture->session, capture->instance,
			   capture->elsewhere, sink, error) ||
	    !capture_trace(capture, sink, &entry.end.final, error))
		return false;
	capture->runs++;
	/* After a signal the command may take its time to exit, so restore the kernel first. */
	if (entry.end.final && signals_count() && !run_end_session(capture->run, error))
		return false;
	if (capture->header.reruns && !capture_await_command(capture, &entry.end.status, error))
		return false;
	if (capture->failed_modules->modules->len ||
	    !layout_is_current(capture->layout ?: capture->header.layout)) {
		g_clear_pointer(&capture->layout, kernel_layout_free);
		capture->layout = running_kernel_read(RUNNING_KERNEL_ADDRESSES);
		failed_modules_add_to(capture->layout, capture->failed_modules);
	}
	entry.end.layout = capture->layout ?: capture->header.layout;
	recording_emit(sink, entry);
	return true;
}

/* The function tracer slows the whole kernel a little, so it is off while the user is asked. */
static void capture_pause(struct recording_source *source)
{
	struct capture *capture = (struct capture *)source;

	capture->tracing_functions =
		!control_write(capture->instance, "current_tracer", "nop", NULL);
}

static bool capture_finish(struct recording_source *source, GError **error)
{
	struct capture *capture = (struct capture *)source;
	int status;

	return run_end_session(capture->run, error) &&
	       (capture->header.reruns || capture_await_command(capture, &status, error));
}

static void capture_free(struct recording_source *source)
{
	struct capture *capture = (struct capture *)source;

	probe_set_free(capture->probes);
	run_free(capture->run);
	g_clear_pointer(&capture->calls, g_ptr_array_unref);
	g_array_unref(capture->cpu_times);
	kernel_layout_free(capture->failed_modules);
	g_clear_pointer(&capture->layout, kernel_layout_free);
	recording_header_clear(&capture->header);
	g_free(capture);
}

static GArray *functions_of_map(const struct map *map)
{
	GArray *functions = recorded_functions_new();

	array_each (struct map_machine_function, machine_function, map->machine_functions) {
		const struct map_object *object = map_object(map, machine_function->object);

		array_add(struct recorded_function, functions,
			  .symbol = g_strdup(machine_function->symbol),
			  .module = g_strdelimit(
				  g_strdup(object->kind == OBJECT_MODULE ? object->name : ""), "-",
				  '_'),
			  .build_id = g_strdup(object->build_id),
			  .address =
				  machine_function->blocks.count
					  ? map_block(map, machine_function->blocks.first)->address
					  : 0);
	}
	return functions;
}

struct recording_source *capture_source_new(struct kernel_code *code,
					    const struct capture_options *options, GError **error)
{
	const struct scope_options *scope = &options->scope;
	struct capture *capture = g_new(struct capture, 1);

	*capture = (struct capture){
		.source = { .header = &capture->header,
			    .next_run = capture_next_run,
			    .pause = capture_pause,
			    .finish = capture_finish,
			    .free = capture_free },
		.header = { .layout = running_kernel_read(RUNNING_KERNEL_ADDRESSES),
			    .command = g_strdupv((char **)scope->command),
			    .call = g_strdup(options->call),
			    .reruns = scope->command && !scope_names_tasks(scope),
			    .functions = options->functions ? functions_of_map(options->functions)
							    : NULL },
		.options = options,
		.probes = probe_set_new(code, options->max_sites),
		.buffer_kb = buffer_choose_kb(),
		.failed_modules = kernel_layout_new("", "", 0),
		.cpu_times = array_new(uint64_t),
	};
	if (capture->header.layout->text)
		return &capture->source;
	capture_free(&capture->source);
	(void)fail(error, "the kernel hides its addresses, so its trace cannot be read\n"
			  "  show them to root with: sysctl kernel.kptr_restrict=1");
	return NULL;
}
