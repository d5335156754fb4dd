/* trace-cmd.dat.v6(5) describes the file. Ours is little-endian, with one CPU and no clock. */
#include "why/trace_dat.h"

#include <string.h>

#include "lib/util/error.h"
#include "lib/util/output.h"

#define SIGNATURE "\027\010Dtracing"
#define PAGE_BYTES 4096
#define PAGE_HEADER_BYTES 16  /* a time, and the number of bytes in use */
#define RECORD_HEADER_BYTES 8 /* the ring buffer's long form: a time delta, and a length */
#define COMMON_BYTES 8	      /* the type, flags and PID */
#define FIELD_BYTES 8	      /* a number, or the 4-byte locator of a text and padding */
#define MAX_RECORD_BYTES (PAGE_BYTES - PAGE_HEADER_BYTES - RECORD_HEADER_BYTES)
#define FIRST_EVENT_ID 1000

#define PAGE_FORMAT                                                 \
	"\tfield: u64 timestamp;\toffset:0;\tsize:8;\tsigned:0;\n"  \
	"\tfield: local_t commit;\toffset:8;\tsize:8;\tsigned:1;\n" \
	"\tfield: int overwrite;\toffset:8;\tsize:1;\tsigned:1;\n"  \
	"\tfield: char data;\toffset:16;\tsize:4080;\tsigned:1;\n"
#define COMMON_FORMAT                                                                  \
	"\tfield:unsigned short common_type;\toffset:0;\tsize:2;\tsigned:0;\n"         \
	"\tfield:unsigned char common_flags;\toffset:2;\tsize:1;\tsigned:0;\n"         \
	"\tfield:unsigned char common_preempt_count;\toffset:3;\tsize:1;\tsigned:0;\n" \
	"\tfield:int common_pid;\toffset:4;\tsize:4;\tsigned:1;\n\n"

/* The last page holds this event alone: the SHA-256 of all the bytes before that page. */
static const struct trace_dat_event checksum_event = { .name = "checksum", .fields = "sha256:s" };
#define CHECKSUM_OFFSET (PAGE_HEADER_BYTES + RECORD_HEADER_BYTES + COMMON_BYTES + FIELD_BYTES)

struct trace_dat_writer {
	const struct trace_dat_event *events;
	size_t event_count;
	GString *file;
	size_t size_offset; /* of the header's field for the size of the pages */
	size_t first_page, page;
};

struct trace_dat_reader {
	char *file;
	size_t size;
	size_t at, page, page_end;
	struct tep_handle *formats;
	struct trace_dat_record record; /* its `data` is NULL after the last */
};

static void number_store(char *at, uint64_t number, size_t size)
{
	for (size_t i = 0; i < size; i++)
		at[i] = (char)(number >> 8 * i);
}

static uint64_t number_load(const char *at, size_t size)
{
	uint64_t number = 0;

	for (size_t i = 0; i < size; i++)
		number |= (uint64_t)(uint8_t)at[i] << 8 * i;
	return number;
}

static void number_append(GString *file, uint64_t number, size_t size)
{
	g_string_set_size(file, file->len + size);
	number_store(file->str + file->len - size, number, size);
}

static void name_append(GString *file, const char *name)
{
	g_string_append_len(file, name, (gssize)strlen(name) + 1);
}

static void sized_text_append(GString *file, const char *text)
{
	number_append(file, strlen(text), 8);
	g_string_append(file, text);
}

static void format_append(GString *file, const struct trace_dat_event *event, size_t index)
{
	g_auto(GStrv) fields = g_strsplit(event->fields, " ", 0);
	g_autoptr(GString) format = g_string_new(NULL);
	g_autoptr(GString) print = g_string_new(NULL);
	g_autoptr(GString) arguments = g_string_new(NULL);

	g_string_printf(format, "name: %s\nID: %zu\nformat:\n" COMMON_FORMAT, event->name,
			FIRST_EVENT_ID + index);
	for (int i = 0; fields[i]; i++) {
		char *name = fields[i], *colon = strchr(name, ':');
		bool is_text = colon[1] == 's', is_signed = colon[1] == 'd';

		*colon = '\0';
		g_string_append_printf(format, "\tfield:%s %s;\toffset:%d;\tsize:%d;\tsigned:%d;\n",
				       is_text ? "__data_loc char[]" : (is_signed ? "s64" : "u64"),
				       name, COMMON_BYTES + i * FIELD_BYTES, is_text ? 4 : 8,
				       is_signed);
		g_string_append_printf(print, "%s%s=%s", i ? " " : "", name,
				       is_text ? "%s" : (is_signed ? "%lld" : "0x%llx"));
		g_string_append_printf(arguments, is_text ? ", __get_str(%s)" : ", REC->%s", name);
	}
	g_string_append_printf(format, "\nprint fmt: \"%s\"%s\n", print->str, arguments->str);
	sized_text_append(file, format->str);
}

static void file_pad(GString *file, size_t alignment)
{
	while (file->len % alignment)
		g_string_append_c(file, '\0');
}

static void page_begin(struct trace_dat_writer *writer)
{
	file_pad(writer->file, PAGE_BYTES);
	writer->page = writer->file->len;
	number_append(writer->file, 0, 8);
	number_append(writer->file, 0, 8);
}

struct trace_dat_writer *trace_dat_writer_new(const char *system,
					      const struct trace_dat_event *events, size_t count)
{
	struct trace_dat_writer *writer = g_new(struct trace_dat_writer, 1);
	GString *file = g_string_new(NULL);

	*writer = (struct trace_dat_writer){ .events = events, .event_count = count, .file = file };
	name_append(file, SIGNATURE "6");
	number_append(file, 0, 1); /* little-endian */
	number_append(file, 8, 1); /* the size of a long */
	number_append(file, PAGE_BYTES, 4);
	name_append(file, "header_page");
	sized_text_append(file, PAGE_FORMAT);
	name_append(file, "header_event");
	sized_text_append(file, "");
	number_append(file, 0, 4); /* ftrace's own events */
	number_append(file, 1, 4); /* systems */
	name_append(file, system);
	number_append(file, count + 1, 4);
	for (size_t i = 0; i <= count; i++)
		format_append(file, i < count ? &events[i] : &checksum_event, i);
	number_append(file, 0, 4);   /* kallsyms */
	number_append(file, 0, 4);   /* printk formats */
	sized_text_append(file, ""); /* the names of tasks */
	number_append(file, 1, 4);   /* CPUs */
	name_append(file, "flyrecord");
	writer->size_offset = file->len + 8;
	number_append(file, 0, 8);
	number_append(file, 0, 8);
	page_begin(writer);
	writer->first_page = writer->page;
	number_store(file->str + writer->size_offset - 8, writer->first_page, 8);
	return writer;
}

void trace_dat_writer_free(struct trace_dat_writer *writer)
{
	g_string_free(writer->file, TRUE);
	g_free(writer);
}

/* Returns the record's size. */
static size_t record_fill(char record[MAX_RECORD_BYTES], const char *fields,
			  const union trace_dat_value *values)
{
	size_t size = COMMON_BYTES, at = COMMON_BYTES, text_count = 0;

	for (const char *colon = fields; (colon = strchr(colon, ':')); colon++) {
		size += FIELD_BYTES;
		text_count += colon[1] == 's';
	}
	for (const char *colon = fields; (colon = strchr(colon, ':')); colon++, values++) {
		uint64_t number = values->number;

		if (colon[1] == 's') {
			size_t length =
				strnlen(values->text, MAX_RECORD_BYTES - size - text_count--);

			memcpy(record + size, values->text, length);
			record[size + length] = '\0';
			number = (length + 1) << 16 | size;
			size += length + 1;
		}
		number_store(record + at, number, FIELD_BYTES);
		at += FIELD_BYTES;
	}
	while (size % 4)
		record[size++] = '\0';
	return size;
}

void trace_dat_add(struct trace_dat_writer *writer, size_t event, int pid,
		   const union trace_dat_value *values)
{
	const struct trace_dat_event *format =
		event < writer->event_count ? &writer->events[event] : &checksum_event;
	GString *file = writer->file;
	char record[MAX_RECORD_BYTES];
	size_t size = record_fill(record, format->fields, values);

	number_store(record, FIRST_EVENT_ID + event, 4);
	number_store(record + 4, (uint32_t)pid, 4);
	if (file->len - writer->page + RECORD_HEADER_BYTES + size > PAGE_BYTES)
		page_begin(writer);
	number_append(file, 0, 4);
	number_append(file, size + 4, 4);
	g_string_append_len(file, record, (gssize)size);
	number_store(file->str + writer->page + 8, file->len - writer->page - PAGE_HEADER_BYTES, 8);
}

static char *checksum_of(const char *bytes, size_t size)
{
	return g_compute_checksum_for_data(G_CHECKSUM_SHA256, (const guchar *)bytes, size);
}

bool trace_dat_save(struct trace_dat_writer *writer, const char *path, GError **error)
{
	GString *file = writer->file;

	page_begin(writer);
	number_store(file->str + writer->size_offset,
		     writer->page + PAGE_BYTES - writer->first_page, 8);

	g_autofree char *checksum = checksum_of(file->str, writer->page);

	trace_dat_add(writer, writer->event_count, 0, &(union trace_dat_value){ .text = checksum });
	file_pad(file, PAGE_BYTES);
	return output_write(path, file->str, file->len, error);
}

/* Returns the next `size` bytes, or NULL if the file lacks them or lacked earlier ones. */
static const char *reader_take(struct trace_dat_reader *reader, uint64_t size)
{
	if (reader->at > reader->size || size > reader->size - reader->at) {
		reader->at = SIZE_MAX;
		return NULL;
	}
	reader->at += size;
	return reader->file + reader->at - size;
}

static uint64_t reader_number(struct trace_dat_reader *reader, size_t size)
{
	const char *at = reader_take(reader, size);

	return at ? number_load(at, size) : 0;
}

static bool reader_expect(struct trace_dat_reader *reader, const char *name)
{
	const char *at = reader_take(reader, strlen(name) + 1);

	return at && memcmp(at, name, strlen(name) + 1) == 0;
}

static bool reader_find_system(struct trace_dat_reader *reader, const char *system)
{
	return reader_expect(reader, SIGNATURE "6") && reader_take(reader, 1 + 1 + 4) &&
	       reader_expect(reader, "header_page") &&
	       reader_take(reader, reader_number(reader, 8)) &&
	       reader_expect(reader, "header_event") &&
	       reader_take(reader, reader_number(reader, 8)) && reader_number(reader, 4) == 0 &&
	       reader_number(reader, 4) == 1 && reader_expect(reader, system);
}

static bool reader_checksum_matches(const struct trace_dat_reader *reader)
{
	if (reader->size % PAGE_BYTES)
		return false;

	size_t last_page = reader->size - PAGE_BYTES;
	g_autofree char *checksum = checksum_of(reader->file, last_page);

	return g_str_has_prefix(reader->file + last_page + CHECKSUM_OFFSET, checksum);
}

static bool reader_load_formats(struct trace_dat_reader *reader, const char *system)
{
	for (uint64_t count = reader_number(reader, 4); count > 0; count--) {
		uint64_t size = reader_number(reader, 8);
		const char *format = reader_take(reader, size);

		if (!format || tep_parse_event(reader->formats, format, size, system) != 0)
			return false;
	}
	reader_take(reader, reader_number(reader, 4));
	reader_take(reader, reader_number(reader, 4));
	reader_take(reader, reader_number(reader, 8));
	if (reader_number(reader, 4) != 1 || !reader_expect(reader, "flyrecord"))
		return false;
	reader->page = reader_number(reader, 8);
	reader->at = reader->page_end = 0;
	return reader->page < reader->size && reader->page % PAGE_BYTES == 0;
}

struct trace_dat_reader *trace_dat_open(const char *path, const char *system, GError **error)
{
	struct trace_dat_reader *reader = g_new0(struct trace_dat_reader, 1);

	reader->formats = tep_alloc();
	if (g_file_get_contents(path, &reader->file, &reader->size, error) &&
	    (reader_find_system(reader, system) ||
	     fail(error, "%s is not a recording that `linetrace why --save` wrote", path)) &&
	    ((reader_checksum_matches(reader) && reader_load_formats(reader, system)) ||
	     fail(error, "the recording %s is cut short or damaged\n  copy it again", path))) {
		trace_dat_advance(reader);
		return reader;
	}
	trace_dat_close(reader);
	return NULL;
}

void trace_dat_close(struct trace_dat_reader *reader)
{
	tep_free(reader->formats);
	g_free(reader->file);
	g_free(reader);
}

const struct trace_dat_record *trace_dat_peek(const struct trace_dat_reader *reader)
{
	return reader->record.data ? &reader->record : NULL;
}

void trace_dat_advance(struct trace_dat_reader *reader)
{
	reader->record.data = NULL;
	while (reader->at + RECORD_HEADER_BYTES > reader->page_end) {
		if (reader->page >= reader->size - PAGE_BYTES)
			return;
		reader->at = reader->page + PAGE_HEADER_BYTES;
		reader->page_end = reader->at + MIN(number_load(reader->file + reader->page + 8, 8),
						    PAGE_BYTES - PAGE_HEADER_BYTES);
		reader->page += PAGE_BYTES;
	}

	const char *data = reader->file + reader->at + RECORD_HEADER_BYTES;
	size_t size = number_load(data - 4, 4) - 4;

	if (size < COMMON_BYTES || size > reader->page_end - reader->at - RECORD_HEADER_BYTES)
		return;
	reader->at += RECORD_HEADER_BYTES + size;
	reader->record = (struct trace_dat_record){
		.format = tep_find_event(reader->formats, (int)number_load(data, 2)),
		.pid = (int)number_load(data + 4, 4),
		.size = size,
	};
	reader->record.data = reader->record.format ? data : NULL;
}

uint64_t trace_dat_number(const struct trace_dat_record *record, const char *field)
{
	const struct tep_format_field *format = tep_find_field(record->format, field);

	if (!format || format->offset < 0 || (size_t)format->offset + FIELD_BYTES > record->size)
		return 0;
	return number_load(record->data + format->offset, FIELD_BYTES);
}

const char *trace_dat_text(const struct trace_dat_record *record, const char *field)
{
	size_t offset = trace_dat_number(record, field) & UINT16_MAX;

	if (!offset || offset >= record->size ||
	    !memchr(record->data + offset, '\0', record->size - offset))
		return "";
	return record->data + offset;
}
