#include "record/recording.h"

#include <inttypes.h>

#include "lib/map/embedded_map.h"
#include "lib/trace/stack.h"
#include "lib/trace/task_switch.h"
#include "lib/util/descriptor.h"
#include "lib/util/error.h"
#include "lib/util/log.h"
#include "lib/util/output.h"
#include "record/host/cpus.h"
#include "record/host/preflight.h"
#include "record/host/run_directory.h"
#include "record/host/tracefs.h"
#include "record/install_monitor.h"
#include "record/live_reader.h"
#include "record/stop_trigger.h"
#include "record/tracecmd.h"

#define DEFAULT_OUTPUT "trace.dat"
#define TRACECMD_CHECK_MS 1000

struct recording {
	struct run *run;
	struct map *map;
	struct tracecmd_options *options;
	struct probes *probes;
	struct stack_resolver *resolver;
	const bool *stops;
	const char *instance; /* the buffer that has the probes' events */
};

bool recording_check(const struct tracecmd_options *tracecmd, const struct scope_options *scope,
		     GError **error)
{
	if (!preflight_tracefs(error) || !tracecmd_check_installed(error) ||
	    !scope_check_namespace(scope, error))
		return false;
	if (tracecmd->pids->len && in_pid_namespace())
		return fail(error, "-P would match nothing from inside a PID namespace\n"
				   "  run linetrace outside it, or use -F with a command");
	return tracecmd->remote || output_check(tracecmd->output ?: DEFAULT_OUTPUT, error);
}

struct scope_options recording_traced_scope(const struct tracecmd_options *tracecmd,
					    const struct scope_options *scope)
{
	struct scope_options traced = *scope;

	if (tracecmd->pids->len == 1 && !tracecmd->follow)
		traced.pid = g_array_index(tracecmd->pids, pid_t, 0);
	else if (!scope_task(scope))
		traced.all = !tracecmd->follow || tracecmd->pids->len;
	return traced;
}

/* Turns -F, --pid and --tid into trace-cmd's -P. */
static bool recording_set_scope(const struct recording *recording, GError **error)
{
	const struct scope_options *scope = run_scope(recording->run);
	pid_t pid = scope_task(scope);

	if (recording->options->follow) {
		pid = scope_kernel_pid(recording->probes->session,
				       child_pid(run_child(recording->run)), error);
		if (!pid)
			return false;
	}

	g_autofree char *number = g_strdup_printf("%d", pid);

	if (pid)
		tracecmd_options_filter_pids(recording->options, number, scope->pid);
	return true;
}

/* The other threads of --pid are added last, once the kernel follows those that start later. */
static bool recording_add_threads(const struct recording *recording, GError **error)
{
	const struct scope_options *scope = run_scope(recording->run);
	const struct tracecmd_options *options = recording->options;
	struct session *session = recording->probes->session;

	for (unsigned int i = 0; scope->pid && i < options->sections->len; i++) {
		const struct tracecmd_section *section = options->sections->pdata[i];

		if (tracecmd_section_is_used(options, section) &&
		    (!scope_apply(scope, NULL, session, section->instance, SCOPE_EVENTS, error) ||
		     (section->has_tracer && !scope_apply(scope, NULL, session, section->instance,
							  SCOPE_FUNCTIONS, error))))
			return false;
	}
	return true;
}

/* The probes are turned on while the buffers are stopped, so that no path lacks a part. */
static bool recording_arm(const struct recording *recording, GError **error)
{
	if (!recording_add_threads(recording, error) ||
	    !run_confine_to_cgroup(recording->run, recording->instance, error) ||
	    (stacks_are_wanted(recording->map, false) &&
	     !control_write(recording->instance, "options/stacktrace", "1", error)))
		return false;
	tracecmd_set_tracing(recording->options, false);
	tracecmd_hide_probe_handlers(recording->options, recording->probes);
	return probes_enable(recording->probes, recording->instance, error);
}

/* The count pairs the rows of two files, which shift if another run deletes its events. */
static uint64_t missed_hits_count(const struct probes *probes)
{
	g_auto(Descriptor) lock G_GNUC_UNUSED = state_lock_events(false);

	return probes_missed_hits(probes);
}

/* trace-cmd reads the formats last, so an event that is made now still gets into the trace. */
static void missed_hits_embed(const struct probes *probes, uint64_t missed)
{
	g_autofree char *argument = embedded_map_encode_missed(missed);

	log_notice("the kernel missed %" PRIu64 " hits, such as those inside a probe's own handler",
		   missed);
	probes_embed(probes, EMBEDDED_MAP_MISSED_EVENT, argument, NULL);
}

static void gaps_embed(const struct probes *probes, const GArray *gaps)
{
	g_autoptr(GString) reasons = g_string_new(NULL);

	array_each (struct probe_gap, gap, gaps)
		g_string_append_printf(reasons, "%s%s", reasons->len ? "; " : "", gap->reason);

	g_autofree char *arguments = embedded_map_encode_gap(reasons->str);

	probes_embed(probes, EMBEDDED_MAP_GAP_EVENT, arguments, NULL);
}

/* trace-cmd's reader for a CPU exits at once if the CPU has no buffer yet. */
static void late_cpus_check(const struct recording *recording, const GArray *late_cpus,
			    GArray *gaps)
{
	array_each (int, cpu, late_cpus) {
		if (!cpu_buffer_statistic(recording->instance, *cpu, "entries"))
			continue;

		g_autofree char *reason = g_strdup_printf(
			"CPU %d came online during the run, and trace-cmd may not have read its events",
			*cpu);

		probe_gaps_add(gaps, recording->map, reason);
	}
}

static bool recording_wait(const struct recording *recording, const struct tracecmd *tracecmd,
			   struct stop_trigger *trigger, GError **error)
{
	const struct scope_options *scope = run_scope(recording->run);

	/* As with trace-cmd, -P without a command lasts until all its processes have exited. */
	if (!scope->command)
		run_end_after_tasks(recording->run, recording->options->pids);
	if (!run_start(recording->run, error))
		return false;
	if (!scope->command && !scope->duration)
		log_notice("recording; press Ctrl-C to stop");
	while (run_wait(recording->run, NULL, 0, trigger ? LIVE_PERIOD_MS : TRACECMD_CHECK_MS) ==
		       RUN_ACTIVE &&
	       !tracecmd_has_died(tracecmd) && !(trigger && stop_trigger_has_fired(trigger, false)))
		stack_resolver_forget_unprobed(recording->resolver);
	if (trigger)
		log_notice(stop_trigger_has_fired(trigger, true)
				   ? "the code of --stop-at has run; saving what led up to it"
				   : "the code of --stop-at has not run; saving the latest events");
	return true;
}

/* Returns once trace-cmd has written the whole trace. */
static bool recording_record(const struct recording *recording,
			     const struct tracecmd_output *output, GError **error)
{
	struct probes *probes = recording->probes;
	g_autoptr(GArray) late_cpus = cpus_offline();

	/* trace-cmd turns on every event of the group, so no module may load until that is undone.
	 */
	if (!module_gate_start(session_module_gate(probes->session), error))
		return false;

	g_autoptr(Tracecmd) tracecmd = tracecmd_start(probes, recording->options, output, error);

	if (!tracecmd || !recording_arm(recording, error))
		return false;

	g_autoptr(StopTrigger) trigger = NULL;

	if (recording->stops &&
	    (!tracecmd_keep_latest(tracecmd, recording->options, error) ||
	     !(trigger = stop_trigger_new(recording->run, probes, recording->map, recording->stops,
					  recording->instance, error))))
		return false;

	const struct scope_options traced =
		recording_traced_scope(recording->options, run_scope(recording->run));
	g_autoptr(ProbeMonitor) monitor =
		probes_monitor_new(probes, recording->map, &traced, recording->instance);

	run_prime(recording->run);
	tracecmd_set_tracing(recording->options, true);
	if (trigger)
		stop_trigger_start(trigger);
	if (!recording_wait(recording, tracecmd, trigger, error))
		return false;
	tracecmd_set_tracing(recording->options, false);

	GArray *gaps = probe_monitor_check(monitor);
	uint64_t missed = missed_hits_count(probes);

	g_clear_pointer(&trigger, stop_trigger_free);
	run_add_scope_gaps(recording->run, gaps, recording->map);
	/* If this fails, trace-cmd turns them off. */
	probes_disable(probes, recording->instance, NULL);
	late_cpus_check(recording, late_cpus, gaps);
	probes_monitor_warn(gaps, 0);
	probes_monitor_warn_never_ran(monitor, recording->map);
	if (gaps->len)
		gaps_embed(probes, gaps);
	if (missed)
		missed_hits_embed(probes, missed);
	return tracecmd_finish(tracecmd, error);
}

static struct probes *recording_install(struct session *session, struct map *map,
					const struct scope_options *scope, unsigned int max_sites,
					GError **error)
{
	g_autofree char *by_name = scope_event_filter(scope);
	const struct install_options options = { .filter = by_name,
						 .max_sites = max_sites,
						 .embed_map = true };
	g_autoptr(Probes) probes = probes_install(session, map, &options, error);

	/* Setting the filters here finds a bad one before trace-cmd has reset anything. */
	if (!probes || !probes_set_filters(probes, NULL, error))
		return NULL;
	if (probes->refused)
		log_notice(
			"the kernel refused %u of %u probes; their lines will show as unprobeable",
			probes->refused, probes->refused + probes->installed);
	return g_steal_pointer(&probes);
}

static struct output *trace_output_open(struct session *session, struct tracecmd_output *staged,
					GError **error)
{
	g_autoptr(Output) output = session_open_output(session, staged->name, error);

	staged->path = output ? output_stage(output, &staged->directory, error) : NULL;
	return staged->path ? g_steal_pointer(&output) : NULL;
}

static bool map_follows_calls(const struct map *map)
{
	map_each (machine_function, map)
		if (machine_function->flags & MACHINE_FUNCTION_FOLLOWED)
			return true;
	return false;
}

bool recording_run(struct run *run, struct map *map, const struct recording_options *options,
		   GError **error)
{
	struct tracecmd_options *tracecmd = options->tracecmd;
	struct tracecmd_output staged = { .name = tracecmd->output ?: DEFAULT_OUTPUT,
					  .directory = -1 };
	struct session *session = run_session(run, error);
	g_autoptr(Output) output = NULL;

	if (!session ||
	    (!tracecmd->remote && !(output = trace_output_open(session, &staged, error))))
		return false;

	g_autoptr(Probes) probes =
		recording_install(session, map, run_scope(run), options->max_sites, error);

	/* A callee such as a lock function is hit by everything that runs. */
	if (map_follows_calls(map))
		tracecmd_options_default_size(tracecmd, live_default_buffer_kb());
	if (options->switches)
		tracecmd_options_add_event(tracecmd, TASK_SWITCH_SYSTEM ":" TASK_SWITCH_EVENT);
	if (!probes || !tracecmd_prepare(session, tracecmd, error))
		return false;

	const struct recording recording = {
		.run = run,
		.map = map,
		.options = tracecmd,
		.probes = probes,
		.resolver = options->resolver,
		.stops = options->stops,
		.instance = tracecmd_options_probe_section(tracecmd)->instance,
	};

	if (!recording_set_scope(&recording, error) ||
	    !recording_record(&recording, &staged, error))
		return false;

	/* Amending the trace, or copying it to a slow reader, must not keep the probes in place. */
	g_autoptr(GError) cleanup_error = NULL;

	session_restore_kernel(session, &cleanup_error);
	options->amend(options->resolver, staged.path);
	if (output && !output_commit(output, error))
		return false;
	g_clear_pointer(&output, output_free);
	if (!cleanup_error)
		return run_end_session(run, error);
	run_end_session(run, NULL);
	g_propagate_error(error, g_steal_pointer(&cleanup_error));
	return false;
}
