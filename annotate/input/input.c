#include "annotate/input/input.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "annotate/formats/json.h"
#include "annotate/input/call_replay.h"
#include "annotate/input/subprocess.h"
#include "annotate/input/trace_coverage.h"
#include "lib/util/error.h"

#define TRACE_MAGIC "\x17\x08\x44tracing"
#define NEWEST_TRACE_VERSION 7
#define HEAD_SIZE 64
#define MAX_SECTIONS 4096
#define MAX_SECTION_ID 31
#define NO_ORDER "a saved result has counts but no order\n  give the trace itself"

G_DEFINE_AUTOPTR_CLEANUP_FUNC(FILE, fclose)

struct read_job {
	const char *path;
	const struct input_options *options;
	trace_view *view;
	FILE *stream;
};

static bool head_is_json(const GString *head)
{
	const char *text = head->str + (g_str_has_prefix(head->str, "\xef\xbb\xbf") ? 3 : 0);

	return text[strspn(text, " \t\r\n")] == '{';
}

/* Version 7 is a row of sections, and libtracecmd does not notice when the last is cut. */
static bool sections_are_whole(const GString *head, int fd, uint64_t file_size, GError **error)
{
	const char *at = head->str + strlen(TRACE_MAGIC "7") + 1, *end = head->str + head->len;
	bool big_endian = *at;

	/* Past the byte order, two sizes, and the name and version of the compression. */
	at += 6;
	for (int i = 0; i < 2; i++)
		at += at < end ? strlen(at) + 1 : 0;

	uint64_t offset = at - head->str + sizeof(uint64_t);

	for (int i = 0; i < MAX_SECTIONS && at < end && offset < file_size; i++) {
		struct {
			uint16_t id, flags;
			uint32_t name;
			uint64_t size;
		} section = { 0 };
		bool has_header =
			pread(fd, &section, sizeof(section), (off_t)offset) == sizeof(section);
		uint64_t size =
			big_endian ? GUINT64_FROM_BE(section.size) : GUINT64_FROM_LE(section.size);

		/* The format lets a writer put other things between sections. */
		if ((big_endian ? GUINT16_FROM_BE(section.id) : GUINT16_FROM_LE(section.id)) >
		    MAX_SECTION_ID)
			break;
		if (!has_header || size > file_size - offset - sizeof(section))
			return fail(
				error,
				"the trace is cut short: it ends inside a section\n  copy or record it again");
		offset += sizeof(section) + size;
	}
	return true;
}

static bool head_check_trace(const GString *head, FILE *stream, GError **error)
{
	static const struct {
		const char *magic, *what;
	} others[] = {
		{ "PERFILE2",
		  "perf's data\n  `perf script` prints its lines with linetrace's plugin" },
		{ "\177ELF",
		  "an ELF file\n  a program goes after -x, and a kernel after --vmlinux" },
		{ "\x89LTMAP", "a map\n  a map goes after --map" },
		{ "\x1f\x8b", "compressed with gzip\n  unpack it first" },
		{ "\xfd"
		  "7zXZ",
		  "compressed with xz\n  unpack it first" },
		{ "\x28\xb5\x2f\xfd", "compressed with zstd\n  unpack it first" },
		{ "\xff\xfe{", "JSON in UTF-16\n  convert it to UTF-8" },
	};
	struct stat status;

	if (head->len == 0)
		return fail(error, "the file is empty");
	for (size_t i = 0; i < G_N_ELEMENTS(others); i++)
		if (g_str_has_prefix(head->str, others[i].magic))
			return fail(error, "this is not a trace but %s", others[i].what);
	if (memcmp(head->str, TRACE_MAGIC, MIN(head->len, strlen(TRACE_MAGIC))) != 0)
		return fail(error,
			    "this is neither a trace of trace-cmd nor a saved result in JSON");
	if (head->len < HEAD_SIZE)
		return fail(error, "the trace is cut short: it has only %zu bytes", head->len);
	if (g_ascii_strtoull(head->str + strlen(TRACE_MAGIC), NULL, 10) > NEWEST_TRACE_VERSION)
		return fail(error,
			    "the trace is in a newer file version than %d\n"
			    "  `trace-cmd convert --file-version %d` rewrites it",
			    NEWEST_TRACE_VERSION, NEWEST_TRACE_VERSION);
	if (fstat(fileno(stream), &status) != 0 || !S_ISREG(status.st_mode))
		return fail(error, "a trace cannot be read from a pipe\n  save it to a file first");
	return !g_str_equal(head->str, TRACE_MAGIC "7") ||
	       sections_are_whole(head, fileno(stream), status.st_size, error);
}

/* Reads on until `data` has `limit` bytes or the stream ends. */
static bool stream_read(FILE *stream, GString *data, size_t limit, GError **error)
{
	char piece[1 << 16];
	size_t size;

	while (data->len < limit &&
	       (size = fread(piece, 1, MIN(sizeof(piece), limit - data->len), stream)))
		g_string_append_len(data, piece, (gssize)size);
	return !ferror(stream) || fail(error, "%s", g_strerror(errno));
}

static FILE *input_open(const char *path, GString *head, GError **error)
{
	g_autoptr(FILE) stream = fopen(g_str_equal(path, "-") ? "/dev/stdin" : path, "re");

	if (!stream) {
		(void)fail(error, "%s%s", g_strerror(errno),
			   errno == ENOENT ? "\n  name a trace, or make one with `linetrace record`"
					   : "");
		return NULL;
	}
	return stream_read(stream, head, HEAD_SIZE, error) ? g_steal_pointer(&stream) : NULL;
}

static struct coverage *saved_load(FILE *stream, GString *data, GError **error)
{
	struct stat status;
	bool too_big = fstat(fileno(stream), &status) == 0 && status.st_size > SAVED_MAX_BYTES;

	if (!too_big && !stream_read(stream, data, SAVED_MAX_BYTES + 1, error))
		return NULL;
	if (too_big || data->len > SAVED_MAX_BYTES) {
		(void)fail(error, "a saved result may have at most %u MiB", SAVED_MAX_BYTES >> 20);
		return NULL;
	}
	return json_read_coverage(data->str, data->len, error);
}

static struct coverage *trace_count(const char *path, const struct input_options *options,
				    GError **error)
{
	g_autoptr(Replay) replay = call_replay_open(path, options, error);

	return replay ? trace_coverage(replay, options->with_paths, error) : NULL;
}

static bool job_count(void *context, GString *result, GError **error)
{
	const struct read_job *job = context;
	g_autoptr(Coverage) coverage = trace_count(job->path, job->options, error);
	struct input_options again = *job->options;

	again.quiet = true;
	if (!coverage ||
	    (again.add_times && !again.add_times(job->path, &again, coverage, error)) ||
	    (again.add_divergence && !again.add_divergence(job->path, &again, coverage, error)))
		return false;
	json_write_with_paths(result, coverage);
	return true;
}

static struct coverage *trace_load(const char *path, const struct input_options *options,
				   GError **error)
{
	g_autoptr(GBytes) json = subprocess_run(
		job_count, &(struct read_job){ .path = path, .options = options }, error);

	if (!json)
		return NULL;

	struct coverage *coverage =
		json_read_coverage(g_bytes_get_data(json, NULL), g_bytes_get_size(json), error);
	g_autofree char *scope = g_strconcat("the trace ", path, NULL);

	if (coverage)
		coverage->scope = coverage_intern(coverage, scope);
	return coverage;
}

struct coverage *input_read(const char *path, const struct input_options *options, GError **error)
{
	g_autoptr(GString) head = g_string_new(NULL);
	g_autoptr(FILE) stream = input_open(path, head, error);
	struct coverage *coverage = NULL;

	if (stream && head_is_json(head) &&
	    (options->add_times || options->add_divergence || call_filter_narrows(&options->calls)))
		(void)fail(error, NO_ORDER);
	else if (stream && head_is_json(head))
		coverage = saved_load(stream, head, error);
	else if (stream && head_check_trace(head, stream, error))
		coverage = trace_load(path, options, error);
	if (!coverage)
		g_prefix_error(error, "%s: ", path);
	return coverage;
}

static bool job_print(void *context, GString *result G_GNUC_UNUSED, GError **error)
{
	const struct read_job *job = context;
	bool done = job->view(job->path, job->options, job->stream, error);

	/* A failed write leaves nothing to flush, so another is needed to learn why it failed. */
	if (fflush(job->stream) == 0 && !ferror(job->stream))
		return done;
	g_clear_error(error);
	return write(fileno(job->stream), "\n", 1) < 0 && errno == EPIPE
		       ? true
		       : fail(error, "cannot write the output: %s", g_strerror(errno));
}

bool input_check_trace(const char *path, GError **error)
{
	g_autoptr(GString) head = g_string_new(NULL);
	g_autoptr(FILE) stream = input_open(path, head, error);

	if (stream && head_is_json(head))
		return fail(error, NO_ORDER);
	return stream && head_check_trace(head, stream, error);
}

bool input_print(const char *path, const struct input_options *options, trace_view *view, int fd,
		 GError **error)
{
	/* A copy, since the child's standard output leads nowhere. */
	g_autoptr(FILE) stream = fdopen(fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1), "w");
	struct read_job job = { .path = path, .options = options, .view = view, .stream = stream };

	if (!stream)
		return fail(error, "cannot write the output: %s", g_strerror(errno));

	g_autoptr(GBytes) result =
		input_check_trace(path, error) ? subprocess_run(job_print, &job, error) : NULL;

	if (!result)
		g_prefix_error(error, "%s: ", path);
	return result != NULL;
}
