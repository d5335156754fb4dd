#include "record/stream.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/trace/stack.h"
#include "lib/util/error.h"
#include "lib/util/log.h"
#include "lib/util/output.h"
#include "record/host/signals.h"
#include "record/host/tracefs.h"
#include "record/install.h"
#include "record/stream_echo.h"

/* Output is written, and the end of the run looked for, at least this often. */
#define BATCH_BYTES (64 << 10)
#define BATCH_RECORDS 4096
/* Beyond this, output is not held back to find an echo. */
#define MAX_HELD_BYTES (64 << 20)
/* How long a reader that has stalled can keep us once we have been told to stop. */
#define STALL_MS 1000

struct stream {
	const struct stream_options *options;
	const char *instance;
	struct probes *probes;
	struct live *live;
	struct reader *reader;
	struct echo *echo; /* NULL where output cannot come back */
	struct watch watch;
	int fd;
	bool to_file;
	GString *pending;
	bool ended;	     /* the run has */
	bool reader_gone;    /* or is given up on */
	uint64_t read_until; /* the time up to which all records have been read */
	uint64_t lost;
};

static void stream_clear(struct stream *stream)
{
	reader_free(stream->reader);
	live_free(stream->live);
	probes_free(stream->probes);
	echo_free(stream->echo);
	g_string_free(stream->pending, TRUE);
	if (stream->fd > STDOUT_FILENO)
		close(stream->fd);
}

typedef struct stream Stream;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Stream, stream_clear)

static uint64_t trace_time(void)
{
	return g_get_monotonic_time() * 1000;
}

/* open() would wait for the reader of a FIFO, deaf to signals. */
static int open_when_read(const char *path)
{
	int fd;
	struct stat status;

	while ((fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NONBLOCK, 0666)) < 0 &&
	       errno == ENXIO && stat(path, &status) == 0 && S_ISFIFO(status.st_mode) &&
	       !signals_count())
		signals_poll(NULL, 0, LIVE_PERIOD_MS);
	return fd;
}

static bool stream_open_output(struct stream *stream, GError **error)
{
	const char *path = stream->options->output;
	struct stat status;

	stream->fd = output_is_stdout(path) ? STDOUT_FILENO : open_when_read(path);
	if (stream->fd < 0 && !signals_check("waiting for a reader", error))
		return false;
	if (stream->fd < 0 || fstat(stream->fd, &status) != 0)
		return fail(error, "cannot write %s: %s", path ?: "standard output",
			    g_strerror(errno));
	stream->to_file = S_ISREG(status.st_mode);
	if (!stream->to_file && scope_kind(stream->options->scope) != SCOPE_COMMAND)
		stream->echo = echo_new();
	return true;
}

/* Neither we nor the rest of our pipeline are traced, unless it was asked for by --pid. */
static bool stream_spare_pipeline(struct stream *stream, struct session *session, GError **error)
{
	if (scope_kind(stream->options->scope) != SCOPE_SYSTEM)
		return true;

	g_autoptr(GArray) spared = output_is_stdout(stream->options->output)
					   ? echo_find_readers(STDOUT_FILENO)
					   : array_new(pid_t);

	g_array_append_vals(spared, &(pid_t){ getpid() }, 1);
	array_each (pid_t, process, spared)
		if (!scope_spare(session, stream->instance, *process, error))
			return false;
	return true;
}

/* Reading the kernel's symbols is slow, so it is done only for a value that is shown as one. */
static void symbols_load(const struct map *map, struct tep_handle *formats)
{
	g_autofree char *symbols = NULL;

	map_each (type, map)
		if (type->format == FORMAT_SYMBOL && !symbols &&
		    g_file_get_contents("/proc/kallsyms", &symbols, NULL, NULL))
			tep_parse_kallsyms(formats, symbols);
}

static bool stream_arm(struct stream *stream, struct session *session, struct map *map,
		       GError **error)
{
	const struct stream_options *options = stream->options;
	struct install_options install = { .max_sites = options->max_sites };

	if (!scope_check_namespace(options->scope, error) ||
	    !(stream->probes = probes_install(session, map, &install, error)) ||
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
	if (stacks_are_wanted(map, false) &&
	    !control_write(stream->instance, "options/stacktrace", "1", error))
		return false;
	return scope_apply(options->scope, options->child, session, stream->instance, SCOPE_EVENTS,
			   error) &&
	       stream_spare_pipeline(stream, session, error) &&
	       probes_enable(stream->probes, stream->instance, error);
}

/* The probes are turned off at once, as the reader may take its time over the rest. */
static bool stream_end(struct stream *stream, GError **error)
{
	stream->ended = true;
	return control_write(stream->instance, "tracing_on", "0", error) &&
	       probes_disable(stream->probes, stream->instance, error);
}

/*
 * Waits for the output to be `wanted` (G_IO_OUT or 0), or for the time to pass. A pipe or terminal
 * that has lost its reader shows that whatever is wanted.
 */
static bool stream_wait(struct stream *stream, GPollFD *output, int timeout_ms, GError **error)
{
	if (stream->ended) {
		bool impatient = signals_count();

		if (!signals_poll(output, 1, impatient ? STALL_MS : -1) && impatient)
			stream->reader_gone = !g_poll(output, 1, STALL_MS);
	} else if (watch_wait(&stream->watch, output, 1, timeout_ms) != WATCH_GOES_ON &&
		   !stream_end(stream, error)) {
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
	uint64_t began = trace_time();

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
	if (stream->echo && stream->pending->len)
		echo_note_write(stream->echo, began, trace_time());
	g_string_truncate(stream->pending, 0);
	return true;
}

/* Work is handed to whichever kworker is free, and an interrupt lands on any task. */
static bool stream_admits(struct stream *stream, const struct reading *reading)
{
	if (!stream->echo)
		return true;

	const struct map *map = reading->map;
	const struct map_block *block = map_block(map, map_site(map, reading->hit.site)->block);
	const char *who = reading->hit.context == CONTEXT_TASK
				  ? live_comm(stream->live, reading->hit.pid)
				  : "an interrupt";

	return echo_admits(stream->echo, map_routine(map, block->routine)->symbol,
			   g_str_has_prefix(who, "kworker/") ? "kworker" : who, reading->hit.time);
}

/* Sets *behind if there are more records than one batch. */
static bool stream_read_batch(struct stream *stream, bool *behind, GError **error)
{
	const struct stream_printer *printer = &stream->options->printer;
	size_t full = stream->pending->len + BATCH_BYTES;

	*behind = true;
	for (int records = 0; records < BATCH_RECORDS && stream->pending->len < full; records++) {
		struct tep_record *record = live_next(stream->live);

		if (!record) {
			*behind = false;
			break;
		}
		if (record->missed_events) {
			stream->lost += MAX(record->missed_events, 0);
			printer->loss(printer->context, stream->pending, record);
		}

		const struct reading *reading = reader_read(stream->reader, record, error);

		if (*error)
			return false;
		if (reading && stream_admits(stream, reading))
			printer->hit(printer->context, stream->pending, reading, stream->live);
		stream->read_until = record->ts;
	}
	return true;
}

static bool stream_may_write(struct stream *stream)
{
	return !stream->echo || stream->ended || stream->pending->len > MAX_HELD_BYTES ||
	       echo_may_write(stream->echo, stream->read_until);
}

static bool stream_pump(struct stream *stream, GError **error)
{
	while (!stream->reader_gone) {
		bool last = stream->ended, behind;
		uint64_t horizon = live_advance(stream->live, last);
		GPollFD output = { .fd = stream->fd };

		if (!stream_read_batch(stream, &behind, error))
			return false;
		if (!behind)
			stream->read_until = horizon;
		if (stream->pending->len && stream_may_write(stream) &&
		    !stream_flush(stream, error))
			return false;
		if (last && !behind)
			break;
		if (!stream->ended &&
		    !stream_wait(stream, &output, behind ? 0 : LIVE_PERIOD_MS, error))
			return false;
	}
	return true;
}

static void stream_sum_up(const struct stream *stream)
{
	if (stream->lost)
		log_notice("%" PRIu64 " events were lost, where the output says so\n"
			   "  trace less, raise --buffer-size, or count with `linetrace cover`",
			   stream->lost);
	if (stream->echo && echo_dropped(stream->echo))
		log_notice("%" PRIu64 " hits were left out as echoes of our own output",
			   echo_dropped(stream->echo));
}

bool stream_run(struct session *session, struct map *map, const struct stream_options *options,
		GError **error)
{
	g_auto(Stream)
		stream = { .options = options, .pending = g_string_new(options->printer.header) };
	struct watch_options ends = scope_watch(options->scope, options->child);

	if (!stream_arm(&stream, session, map, error) || !stream_open_output(&stream, error))
		return false;
	child_prime(ends.child);
	if (!control_write(stream.instance, "tracing_on", "1", error))
		return false;
	if (!ends.child)
		log_notice("tracing at %u site%s%s", stream.probes->installed,
			   stream.probes->installed == 1 ? "" : "s",
			   ends.duration > 0 ? "" : "; press Ctrl-C to stop");
	/* The header comes before anything that the command prints. */
	stream.watch = watch_begin(&(struct watch_options){ 0 });
	if (!stream_flush(&stream, error))
		return false;
	stream.watch = watch_begin(&ends);
	if (!stream_pump(&stream, error))
		return false;
	stream_sum_up(&stream);
	return true;
}
