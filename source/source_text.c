#include "source/source_text.h"

#include <stdbool.h>
#include <string.h>
#include <sys/stat.h>

GBytes *source_read(int fd, int64_t *modified)
{
	struct stat status;

	if (fstat(fd, &status) || status.st_size > (off_t)SOURCE_MAX_MIB << 20)
		return NULL;
	*modified = status.st_mtime;

	/* Files in /proc claim to be empty, and so nothing is read from them. */
	char *data = g_malloc(status.st_size + 1);
	ssize_t size = status.st_size ? read(fd, data, status.st_size) : 0;

	data[status.st_size] = '\0';
	if (size == status.st_size)
		return g_bytes_new_take(data, size);
	g_free(data);
	return NULL;
}

static char *line_to_utf8(const char *start, size_t length)
{
	bool cut = length > SOURCE_MAX_LINE;

	if (cut)
		for (length = SOURCE_MAX_LINE;
		     length > SOURCE_MAX_LINE - 3 && (start[length] & 0xc0) == 0x80;)
			length--;

	g_autoptr(GString) line = g_string_new_len(start, (gssize)length);

	for (char *at = line->str; (at = memchr(at, '\0', line->str + length - at));)
		*at = ' ';
	if (cut)
		g_string_append(line, "...");
	if (g_utf8_validate_len(line->str, line->len, NULL))
		return g_strndup(line->str, line->len);
	return g_convert(line->str, -1, "UTF-8", "WINDOWS-1252", NULL, NULL, NULL)
		       ?: g_utf8_make_valid(line->str, -1);
}

GPtrArray *source_split(GBytes *bytes)
{
	GPtrArray *lines = g_ptr_array_new_with_free_func(g_free);
	g_autofree char *wide = NULL;
	size_t size, at = 0;
	const char *text = g_bytes_get_data(bytes, &size);

	if (size >= 2 && (!memcmp(text, "\xff\xfe", 2) || !memcmp(text, "\xfe\xff", 2)))
		wide = g_convert(text, (gssize)size, "UTF-8", "UTF-16", NULL, NULL, NULL);
	if (wide) {
		text = wide;
		size = strlen(wide);
	}
	if (size >= 3 && !memcmp(text, "\xef\xbb\xbf", 3))
		at = 3;
	while (at < size) {
		size_t end = at;

		while (end < size && text[end] != '\n' && text[end] != '\r')
			end++;
		g_ptr_array_add(lines, line_to_utf8(text + at, end - at));
		at = end + 1 + (end + 1 < size && text[end] == '\r' && text[end + 1] == '\n');
	}
	return lines;
}

char *source_digest(const GPtrArray *lines)
{
	g_autoptr(GChecksum) sum = g_checksum_new(G_CHECKSUM_SHA1);

	for (guint i = 0; i < lines->len; i++)
		g_checksum_update(sum, lines->pdata[i], (gssize)strlen(lines->pdata[i]) + 1);
	return g_strdup(g_checksum_get_string(sum));
}
