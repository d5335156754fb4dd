#include "annotate/input/trace_file.h"

#include <inttypes.h>
#include <trace-cmd.h>

#include "annotate/input/cpu_stats.h"
#include "annotate/input/subprocess.h"
#include "lib/flow/solver.h"
#include "lib/util/error.h"

/* libtracecmd exports these from 3.1.6 to 3.4, but declares them only to itself. */
const char *tracecmd_get_cpustats(struct tracecmd_input *handle);
const char *tracecmd_get_uname(struct tracecmd_input *handle);
off_t tracecmd_get_cpu_file_size(struct tracecmd_input *handle, int cpu);
int tracecmd_page_size(struct tracecmd_input *handle);

#define MAX_CPUS 8192
#define MAX_BUFFERS 1024
#define RECORDS_A_HEARTBEAT 65536

/* One CPU of one buffer. */
struct cpu_stream {
	struct tep_record *head;
	struct tracecmd_input *handle;
	unsigned int buffer;
	int index, cpu;
	const struct cpu_stats *stats; /* or NULL */
	uint64_t page_size, size, page_end;
	uint64_t pages, records; /* seen so far */
	bool raced;		 /* a page began just where the statistics say that reading stood */
};

struct trace_file {
	GPtrArray *handles;
	GArray *streams, *stats;
	uint64_t marked; /* lost, by the marks on pages */
	struct trace_losses losses;
};

static char complaint[256];

/* The library's own is weak, and prints. Its first warning is often the only word on a cause. */
__attribute__((visibility("default"), format(printf, 1, 2))) void
tracecmd_warning(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	if (!*complaint)
		g_vsnprintf(complaint, sizeof(complaint), format, arguments);
	va_end(arguments);
}

static bool unreadable(const char *what, GError **error)
{
	return fail(error, "the trace is cut short or damaged: %s%s%s%s\n  copy or record it again",
		    what, *complaint ? " (" : "", g_strstrip(complaint), *complaint ? ")" : "");
}

static const char *buffer_name(const struct trace_file *file, unsigned int buffer)
{
	return buffer ? tracecmd_buffer_instance_name(file->handles->pdata[0], (int)buffer - 1)
				?: ""
		      : "";
}

static bool file_add_buffer(struct trace_file *file, struct tracecmd_input *handle, GError **error)
{
	if (!handle)
		return unreadable("its headers cannot be read", error);
	g_ptr_array_add(file->handles, handle);
	for (int index = 0;; index++) {
		off_t size = tracecmd_get_cpu_file_size(handle, index);

		if (size == -1)
			return true;
		if (size < 0 || index == MAX_CPUS || file->handles->len > MAX_BUFFERS ||
		    tracecmd_page_size(handle) <= 0)
			return unreadable("its list of CPUs makes no sense", error);
		if (size > 0)
			array_add(struct cpu_stream, file->streams, .handle = handle,
				  .buffer = file->handles->len - 1, .index = index, .cpu = index,
				  .page_size = tracecmd_page_size(handle), .size = size);
	}
}

struct trace_file *trace_file_open(const char *path, GError **error)
{
	g_autoptr(TraceFile) file = g_new0(struct trace_file, 1);

	file->handles = g_ptr_array_new();
	file->streams = array_new(struct cpu_stream);
	tracecmd_set_loglevel(TEP_LOG_NONE);
	subprocess_heartbeat();

	struct tracecmd_input *top = tracecmd_open(g_str_equal(path, "-") ? "/dev/stdin" : path,
						   TRACECMD_FL_LOAD_NO_PLUGINS);

	file->stats = trace_stats_parse(top ? tracecmd_get_cpustats(top) : NULL);
	if (!file_add_buffer(file, top, error))
		return NULL;
	for (int i = 0; i < tracecmd_buffer_instances(top); i++)
		if (!file_add_buffer(file, tracecmd_buffer_instance_handle(top, i), error))
			return NULL;
	*complaint = '\0';
	return g_steal_pointer(&file);
}

void trace_file_close(struct trace_file *file)
{
	if (!file)
		return;
	array_each (struct cpu_stream, stream, file->streams)
		tracecmd_free_record(stream->head);
	for (guint i = file->handles->len; i-- > 0;)
		tracecmd_close(file->handles->pdata[i]);
	g_ptr_array_unref(file->handles);
	g_array_unref(file->streams);
	g_array_unref(file->stats);
	g_free(file);
}

struct tep_handle *trace_file_tep(const struct trace_file *file)
{
	return tracecmd_get_tep(file->handles->pdata[0]);
}

unsigned int trace_file_buffers(const struct trace_file *file)
{
	return file->handles->len;
}

char *trace_file_release(const struct trace_file *file)
{
	g_auto(GStrv) words = g_strsplit(tracecmd_get_uname(file->handles->pdata[0]) ?: "", " ", 4);

	return g_strv_length(words) > 2 ? g_strdup(words[2]) : NULL;
}

struct trace_losses trace_file_losses(const struct trace_file *file)
{
	return file->losses;
}

static void stream_turn_page(struct trace_file *file, struct cpu_stream *stream,
			     const struct trace_visitor *visitor)
{
	const struct tep_record *record = stream->head;

	if (stream->pages++ == 0) {
		stream->cpu = record->cpu;
		stream->stats = trace_stats_find(file->stats, buffer_name(file, stream->buffer),
						 record->cpu);
	}
	stream->page_end = record->offset - record->offset % stream->page_size + stream->page_size;
	stream->raced |= stream->stats && stream->records == stream->stats->read;
	if (!record->missed_events)
		return;
	/* A page that is full has no room for the number. */
	if (record->missed_events > 0)
		file->marked = count_sum(file->marked, record->missed_events);
	else
		file->losses.uncounted |= !stream->stats || !stream->stats->overrun;
	visitor->gap(visitor->context, stream->buffer, record->ts);
}

static void stream_advance(struct trace_file *file, struct cpu_stream *stream,
			   const struct trace_visitor *visitor)
{
	tracecmd_free_record(stream->head);
	stream->head = tracecmd_read_data(stream->handle, stream->index);
	if (!stream->head)
		return;
	if (stream->head->offset >= stream->page_end)
		stream_turn_page(file, stream, visitor);
	if (++stream->records % RECORDS_A_HEARTBEAT == 0)
		subprocess_heartbeat();
}

/*
 * trace-cmd takes the statistics while its readers still run, and the kernel prints `entries` a
 * moment before `read`. Pages that were read in between are counted twice.
 */
static uint64_t stream_shortfall(const struct cpu_stream *stream)
{
	const struct cpu_stats *stats = stream->stats;
	uint64_t shortfall = count_excess(count_sum(stats->entries, stats->read), stream->records);
	bool raced = stream->raced || stream->records == stats->read;

	return raced && shortfall <= MIN(stats->entries, stats->read) ? 0 : shortfall;
}

/* The library stops at a bad page, and skips a blank one, as if all were well. */
static bool stream_check(struct trace_file *file, const struct cpu_stream *stream, GError **error)
{
	uint64_t pages = stream->size / stream->page_size;
	uint64_t shortfall = stream->stats ? stream_shortfall(stream) : 0;
	g_autofree char *what =
		g_strdup_printf("%" PRIu64 " of the %" PRIu64 " pages of CPU %d cannot be read",
				count_excess(pages, stream->pages), pages, stream->cpu);

	/* A page may hold nothing but discarded events, and then the statistics agree. */
	if (stream->pages < pages &&
	    (shortfall || file->stats->len == 0 || (!stream->stats && file->losses.trimmed)))
		return unreadable(what, error);
	file->losses.trimmed = count_sum(file->losses.trimmed, shortfall);
	return true;
}

static bool file_has_stream(const struct trace_file *file, const struct cpu_stats *stats)
{
	array_each (struct cpu_stream, stream, file->streams)
		if (stream->stats == stats)
			return true;
	return false;
}

static bool file_check(struct trace_file *file, GError **error)
{
	struct trace_losses *losses = &file->losses;
	uint64_t overrun = 0, dropped = 0;

	array_each (struct cpu_stats, stats, file->stats) {
		overrun = count_sum(overrun, stats->overrun);
		dropped = count_sum(dropped, stats->dropped);
		if (!file_has_stream(file, stats))
			losses->trimmed =
				count_sum(losses->trimmed, count_sum(stats->entries, stats->read));
	}
	array_each (struct cpu_stream, stream, file->streams)
		if (!stream_check(file, stream, error))
			return false;
	losses->lost = count_sum(count_sum(MAX(overrun, file->marked), dropped), losses->trimmed);
	return true;
}

/* Nothing marks where events were dropped rather than overwritten, so it may be anywhere. */
static void file_announce_drops(const struct trace_file *file, const struct trace_visitor *visitor)
{
	array_each (struct cpu_stats, stats, file->stats)
		for (unsigned int buffer = 0; stats->dropped && buffer < file->handles->len;
		     buffer++)
			if (g_str_equal(stats->buffer, buffer_name(file, buffer)))
				visitor->gap(visitor->context, buffer, UINT64_MAX);
}

static bool stream_is_before(const struct cpu_stream *a, const struct cpu_stream *b)
{
	return a->head->ts != b->head->ts ? a->head->ts < b->head->ts : a < b;
}

static void heap_sift(struct cpu_stream **heap, guint count, guint index)
{
	for (guint child; (child = 2 * index + 1) < count; index = child) {
		struct cpu_stream *parent = heap[index];

		child += child + 1 < count && stream_is_before(heap[child + 1], heap[child]);
		if (stream_is_before(parent, heap[child]))
			return;
		heap[index] = heap[child];
		heap[child] = parent;
	}
}

/* The library's own iterator takes one buffer at a time, and cannot look ahead for a gap. */
bool trace_file_read(struct trace_file *file, const struct trace_visitor *visitor, GError **error)
{
	g_autofree struct cpu_stream **heap = g_new(struct cpu_stream *, file->streams->len + 1);
	guint count = 0;

	file_announce_drops(file, visitor);
	array_each (struct cpu_stream, stream, file->streams) {
		stream_advance(file, stream, visitor);
		if (stream->head)
			heap[count++] = stream;
	}
	for (guint i = count / 2; i-- > 0;)
		heap_sift(heap, count, i);
	while (count) {
		struct cpu_stream *first = heap[0];

		if (!visitor->record(visitor->context, first->buffer, first->head, error))
			return false;
		stream_advance(file, first, visitor);
		if (!first->head)
			heap[0] = heap[--count];
		heap_sift(heap, count, 0);
	}
	return file_check(file, error);
}
