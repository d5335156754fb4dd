/*
 * A plugin sees nothing of a trace but its formats. In trace-cmd.dat.v7(5) an option holds the
 * offset of each section, so a new section can go at the end, whatever the others are compressed
 * with.
 */
#include "record/trace_append.h"

#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <string.h>
#include <unistd.h>

#include "lib/util/error.h"
#include "record/host/run_directory.h"
#include "record/host/tracefs.h"

#define SIGNATURE "\027\010Dtracing7"
#define OPTION_DONE 0
#define OPTION_FTRACE_EVENTS 17
/* Types are 16 bits, so no record can be of this event. */
#define EVENT_ID (1 << 21)

struct __attribute__((packed)) section_header {
	uint16_t id, flags;
	uint32_t description;
	uint64_t size;
};

struct __attribute__((packed)) offset_option {
	uint16_t id;
	uint32_t size;
	uint64_t offset;
};

/* After the signature come the byte order, the sizes of a long and a page, and two strings. */
static uint64_t first_options(int fd)
{
	char start[256] = { 0 };
	const char *at = start + sizeof(SIGNATURE) + 6;
	uint64_t offset;

	if (pread(fd, start, sizeof(start) / 2, 0) <= 0 || strcmp(start, SIGNATURE) != 0)
		return 0;
	at += strlen(at) + 1;
	at += strlen(at) + 1;
	memcpy(&offset, at, sizeof(offset));
	return offset;
}

/* Where the option that leads to the formats is, or 0. */
static uint64_t option_find(int fd, struct offset_option *option)
{
	uint64_t section = first_options(fd), at = section + sizeof(struct section_header);

	while (section && pread(fd, option, sizeof(*option), (off_t)at) == sizeof(*option)) {
		if (option->id == OPTION_FTRACE_EVENTS)
			return at;
		if (option->id == OPTION_DONE && option->offset <= section)
			break;
		if (option->id == OPTION_DONE)
			section = option->offset;
		at = option->id == OPTION_DONE
			     ? section + sizeof(struct section_header)
			     : at + offsetof(struct offset_option, offset) + option->size;
	}
	return 0;
}

static void format_append(GString *section, uint32_t *count, const char *format)
{
	uint64_t size = strlen(format);

	g_string_append_len(section, (const char *)&size, sizeof(size));
	g_string_append(section, format);
	++*count;
}

static GString *section_make(struct section_header header, const char *event, const char *text)
{
	g_auto(GStrv) names = control_subdirectories("events/ftrace");
	g_autofree char *own = g_strdup_printf(
		"name: %s\nID: %d\nformat:\n"
		"\tfield:unsigned short common_type;\toffset:0;\tsize:2;\tsigned:0;\n"
		"\tfield:unsigned char common_flags;\toffset:2;\tsize:1;\tsigned:0;\n"
		"\tfield:unsigned char common_preempt_count;\toffset:3;\tsize:1;\tsigned:0;\n"
		"\tfield:int common_pid;\toffset:4;\tsize:4;\tsigned:1;\n\n"
		"\tfield:int unused;\toffset:8;\tsize:4;\tsigned:1;\n\nprint fmt: \"%s\"\n",
		event, EVENT_ID, text);
	uint32_t count = 0;
	GString *section = g_string_set_size(g_string_new(NULL), sizeof(header) + sizeof(count));

	for (char **name = names; *name; name++) {
		g_autofree char *file = g_strdup_printf("events/ftrace/%s/format", *name);
		g_autofree char *format = control_read(NULL, file, NULL);

		if (format)
			format_append(section, &count, format);
	}
	format_append(section, &count, own);
	header.flags = 0;
	header.size = section->len - sizeof(header);
	memcpy(section->str, &header, sizeof(header));
	memcpy(section->str + sizeof(header), &count, sizeof(count));
	return section;
}

bool trace_append_event(const char *path, const char *event, const char *text, GError **error)
{
	g_auto(Descriptor) fd = open(path, O_RDWR | O_CLOEXEC);
	struct section_header header;
	struct offset_option option;

	if (fd < 0)
		return fail(error, "cannot open %s: %s", path, g_strerror(errno));

	uint64_t at = option_find(fd, &option);

	if (!at || pread(fd, &header, sizeof(header), (off_t)option.offset) != sizeof(header))
		return fail(error, "%s is not of file version 7", path);

	g_autoptr(GString) section = section_make(header, event, text);
	off_t end = lseek(fd, 0, SEEK_END);

	option.offset = end;
	if (pwrite(fd, section->str, section->len, end) == (ssize_t)section->len &&
	    pwrite(fd, &option, sizeof(option), (off_t)at) == sizeof(option))
		return true;
	return fail(error, "cannot add to %s%s; see whether the disk is full", path,
		    ftruncate(fd, end) == 0 ? "" : ", nor undo that");
}
