#include "record/stream.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/trace/stack.h"
#include "lib/util/error.h"
#include "lib/util/log.h"
#include "lib/util/output.h"
#include "record/host/pipeline.h"
#include "record/host/running_kernel.h"
#include "record/host/signals.h"
#include "record/host/tracefs.h"
#include "record/install_monitor.h"
#include "record/stream_calls.h"

/* Output is written, and the end of the run looked for, at least this often. */
#define BATCH_BYTES (64 << 10)
#define BATCH_RECORDS 4096
/* How long a reader that has stalled can keep us once we have been told to stop. */
#define STALL_MS 1000
#define MONITOR_PERIOD (1 * G_TIME_SPAN_SECOND)
/* Output that causes hits never pauses: each write leads to another within about 50 ms. */
#define FEEDBACK_PAUSE (500 * G_TIME_SPAN_MILLISECOND)
#define FEEDBACK_TIME (3 * G_TIME_SPAN_SECOND)

struct stream {
	const struct stream_options *options;
	struct run *run;
	const struct map *map;
	const char *instance;
	struct probes *probes;
	struct live *live;
	struct reader *reader;
	struct stream_calls *calls; /* NULL unless calls are selected */
	struct probe_monitor *monitor;
	struct output *output;
	int fd;
	bool to_file;
	GString *pending;
	bool stopped;	  /* tracing is off */
	bool reader_gone; /* it has closed the output, or stalled after a signal */
	uint64_t lost;
	uint64_t read_until; /* all earlier records have been read */
	gint64 monitored_at;
	unsigned int gaps_logged;
	bool may_feed_back;	     /* our output could cause hits, and we have not said so */
	gint64 busy_since, wrote_at; /* the first and the last of the writes since a pause */
};

static void stream_clear(struct stream *stream)
{
	probe_monitor_free(stream->monitor);
	stream_calls_free(stream->calls);
	reader_free(stream->reader);
	live_free(stream->live);
	probes_free(stream->probes);
	output_free(stream->output);
	g_string_free(stream->pending, TRUE);
}

typedef struct stream Stream;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Stream, stream_clear)

static bool stream_open_output(struct stream *stream, GError **error)
{
	const char *path = stream->options->output;
	struct stat status;

	stream->output = session_open_output(stream->probes->session, path, error);
	if (!stream->output)
		return false;
	stream->fd = output_fd(stream->output);
	if (fstat(stream->fd, &status) != 0)
		return fail(error, "cannot write %s: %s", path ?: "standard output",
			    g_strerror(errno));
	stream->to_file = S_ISREG(status.st_mode);
	stream->may_feed_back = !stream->to_file &&
				scope_kind(run_scope(stream->run)) == SCOPE_SYSTEM &&
				!scope_names_tasks(run_scope(stream->run));
	return true;
}

/* When the whole system is traced, we and the rest of our pipeline are left out. */
static bool stream_exclude_pipeline(struct stream *stream, GError **error)
{
	if (scope_kind(run_scope(stream->run)) != SCOPE_SYSTEM)
		return true;

	g_autoptr(GArray) excluded = pipeline_find_readers(stream->fd);

	g_array_append_vals(excluded, &(pid_t){ getpid() }, 1);
	array_each (pid_t, process, excluded)
		if (!scope_exclude_task(stream->probes->session, stream->instance, *process, error))
			return false;
	return true;
}

/* Reading the kernel's symbols is slow, so it is done only for a value that is shown as one. */
static void symbols_load(const struct map *map, struct tep_handle *formats)
{
	g_autofree char *symbols = NULL;

	map_each (type, map)
		if (type->format == FORMAT_SYMBOL && !symbols &&
		    (symbols = running_kernel_symbols()))
			tep_parse_kallsyms(formats, symbols);
}

static bool stream_arm(struct stream *stream, struct map *map, GError **error)
{
	const struct scope_options *scope = run_scope(stream->run);
	struct session *session = run_session(stream->run, error);
	const struct stream_options *options = stream->options;
	g_autofree char *by_name = scope_event_filter(scope);
	struct install_options install = { .filter = by_name, .max_sites = options->max_sites };

	if (!session || !scope_check_namespace(scope, error) ||
	    !(stream->probes = probes_install(session, map, &install, error)) ||
	    !stream_open_output(stream, error) ||
	    !(stream->instance = session_add_instance(session, error)) ||
	    !control_write(stream->instance, "tracing_on", "0", error))
		return false;

	const char *groups[] = { stream->probes->group, NULL };

	stream->live = live_open(
		&(struct live_options){ stream->instance, groups, options->buffer_kb }, error);
	if (!stream->live)
		return false;
	symbols_load(map, live_formats(stream->live));
	stream->reader = reader_new(live_formats(stream->live));
	reader_offer_map(stream->reader, map);
	if (stream_selects_calls(options))
		stream->calls = stream_calls_new(map, options, stream->live, stream->pending);
	if (stacks_are_wanted(map, false) &&
	    !control_write(stream->instance, "options/stacktrace", "1", error))
		return false;
	return scope_apply(scope, run_child(stream->run), session, stream->instance, SCOPE_EVENTS,
			   error) &&
	       stream_exclude_pipeline(stream, error) &&
	       run_confine_to_cgroup(stream->run, stream->instance, error) &&
	       probes_enable(stream->probes, stream->instance, error);
}

static void stream_log_gaps(struct stream *stream)
{
	GArray *gaps = probe_monitor_check(stream->monitor);

	run_add_scope_gaps(stream->run, gaps, stream->map);
	stream->gaps_logged = probes_monitor_warn(gaps, stream->gaps_logged);
	stream->monitored_at = g_get_monotonic_time();
}

/* The probes are turned off at once, as the reader may take its time over the rest. */
static bool stream_stop(struct stream *stream, GError **error)
{
	stream->stopped = true;
	if (!control_write(stream->instance, "tracing_on", "0", error))
		return false;
	stream_log_gaps(stream);
	probes_monitor_warn_never_ran(stream->monitor, stream->map);
	return probes_disable(stream->probes, stream->instance, error);
}

/*
 * Waits for the output to be `wanted` (G_IO_OUT or 0), or for the time to pass. A pipe or terminal
 * that has lost its reader shows that whatever is wanted.
 */
static bool stream_wait(struct stream *stream, GPollFD *output, int timeout_ms, GError **error)
{
	if (stream->stopped) {
		bool impatient = signals_count();

		if (!signals_poll(output, 1, impatient ? STALL_MS : -1) && impatient)
			stream->reader_gone = !g_poll(output, 1, STALL_MS);
	} else if (run_wait(stream->run, output, 1, timeout_ms) != RUN_ACTIVE &&
		   !stream_stop(stream, error)) {
		return false;
	}
	stream->reader_gone |= output->revents & (G_IO_ERR | G_IO_HUP | G_IO_NVAL);
	return true;
}

/* What a pipe takes without blocking, in whole lines, so that the command's own fall between. */
static size_t piece_size(const struct stream *stream, size_t done)
{
	const char *start = stream->pending->str + done;
	size_t left = stream->pending->len - done;

	if (stream->to_file || left <= PIPE_BUF)
		return left;

	const char *line_end = memrchr(start, '\n', PIPE_BUF);

	return line_end ? (size_t)(line_end + 1 - start) : PIPE_BUF;
}

static bool stream_flush(struct stream *stream, GError **error)
{
	for (size_t done = 0; done < stream->pending->len && !stream->reader_gone;) {
		GPollFD output = { .fd = stream->fd, .events = G_IO_OUT };

		if (g_poll(&output, 1, 0) <= 0) {
			if (!stream_wait(stream, &output, -1, error))
				return false;
			continue;
		}

		ssize_t written =
			write(stream->fd, stream->pending->str + done, piece_size(stream, done));

		if (written >= 0)
			done += written;
		else if (errno == EPIPE || errno == ECONNRESET || output.revents & G_IO_HUP)
			stream->reader_gone = true;
		else if (errno != EAGAIN && errno != EINTR)
			return fail(error, "cannot write %s: %s",
				    stream->options->output ?: "standard output",
				    g_strerror(errno));
	}
	g_string_truncate(stream->pending, 0);
	return true;
}

/*
 * A terminal, sshd or a kernel worker may run traced code to pass a line on, which prints a line.
 * Those hits are real, and nothing tells them from others, so they are not left out.
 */
static void stream_warn_of_feedback(struct stream *stream)
{
	gint64 now = g_get_monotonic_time();

	if (now - stream->wrote_at > FEEDBACK_PAUSE)
		stream->busy_since = now;
	stream->wrote_at = now;
	if (!stream->may_feed_back || now - stream->busy_since < FEEDBACK_TIME)
		return;
	stream->may_feed_back = false;
	log_notice("the output has not paused; if showing it runs the traced code, it never will\n"
		   "  to rule that out, write to a file with -o, or trace one process with --pid");
}

/* Sets *behind if there are more records than one batch. */
static bool stream_read_batch(struct stream *stream, bool *behind, GError **error)
{
	const struct stream_options *options = stream->options;
	size_t full = stream->pending->len + BATCH_BYTES;

	*behind = true;
	for (int records = 0; records < BATCH_RECORDS && stream->pending->len < full; records++) {
		struct tep_record *record = live_next(stream->live);

		if (!record) {
			*behind = false;
			break;
		}
		stream->read_until = record->ts;
		if (record->missed_events) {
			stream->lost += MAX(record->missed_events, 0);
			options->format->loss(stream->pending, record);
		}

		const struct reading *reading = reader_read(stream->reader, record, error);

		if (*error)
			return false;
		if (reading && stream->calls)
			stream_calls_add(stream->calls, reading);
		else if (reading)
			options->format->hit(stream->pending, &options->style, reading,
					     stream->live);
	}
	return true;
}

static bool stream_pump(struct stream *stream, GError **error)
{
	while (!stream->reader_gone) {
		bool last = stream->stopped, behind;
		GPollFD output = { .fd = stream->fd };
		uint64_t horizon = live_advance(stream->live, last);

		if (!stream_read_batch(stream, &behind, error))
			return false;
		if (!behind)
			stream->read_until = horizon;
		if (stream->calls)
			stream_calls_advance(stream->calls, stream->read_until);

		bool done = (last && !behind) ||
			    (stream->calls && stream_calls_are_done(stream->calls));

		if (done && stream->calls)
			stream_calls_finish(stream->calls);
		if (stream->pending->len)
			stream_warn_of_feedback(stream);
		if (!stream_flush(stream, error))
			return false;
		if (done)
			break;
		if (stream->stopped)
			continue;
		if (g_get_monotonic_time() - stream->monitored_at > MONITOR_PERIOD) {
			stream_log_gaps(stream);
			stack_resolver_forget_before(stream->options->resolver, stream->read_until);
		}
		if (!stream_wait(stream, &output, behind ? 0 : LIVE_PERIOD_MS, error))
			return false;
	}
	return true;
}

/* The header goes first, so that it comes before anything that COMMAND prints. */
static bool stream_start(struct stream *stream, GError **error)
{
	const struct scope_options *scope = run_scope(stream->run);

	stream->monitor = probes_monitor_new(stream->probes, stream->map, scope, stream->instance);
	if (!output_publish(stream->output, error) || !stream_flush(stream, error))
		return false;
	run_prime(stream->run);
	if (!control_write(stream->instance, "tracing_on", "1", error) ||
	    !run_start(stream->run, error))
		return false;
	if (!scope->command)
		log_notice("tracing at %u site%s%s", stream->probes->installed,
			   stream->probes->installed == 1 ? "" : "s",
			   scope->duration > 0 ? "" : "; press Ctrl-C to stop");
	return true;
}

static bool stream_print(struct run *run, struct map *map, const struct stream_options *options,
			 GError **error)
{
	g_auto(Stream) stream = {
		.options = options,
		.run = run,
		.map = map,
		.pending = g_string_new(options->header ? options->format->header : NULL),
	};

	if (!stream_arm(&stream, map, error) || !stream_start(&stream, error) ||
	    !stream_pump(&stream, error))
		return false;
	if (stream.lost)
		log_notice("%" PRIu64 " events were lost, where the output says so\n"
			   "  trace less, raise --buffer-size, or count with `linetrace cover`",
			   stream.lost);
	return output_commit(stream.output, error);
}

bool stream_run(struct run *run, struct map *map, const struct stream_options *options,
		GError **error)
{
	return stream_print(run, map, options, error) && run_end_session(run, error);
}
