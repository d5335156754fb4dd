#include "lib/util/path.h"

#include <string.h>

char *path_normalise(const char *path)
{
	GString *out = g_string_new(*path == '/' ? "/" : "");
	size_t fixed = out->len; /* what ".." cannot take back */

	for (const char *end; *path; path = end + (*end == '/')) {
		end = strchrnul(path, '/');

		gboolean up = end - path == 2 && g_str_has_prefix(path, "..");

		if (end == path || (end - path == 1 && *path == '.'))
			continue;
		if (up && (out->len > fixed || *out->str == '/')) {
			const char *slash = strrchr(out->str + fixed, '/');

			g_string_truncate(out, slash ? (size_t)(slash - out->str) : fixed);
			continue;
		}
		if (out->len && out->str[out->len - 1] != '/')
			g_string_append_c(out, '/');
		g_string_append_len(out, path, end - path);
		if (up)
			fixed = out->len;
	}
	return g_string_free(out, FALSE);
}

const char *path_below(const char *path, const char *directory)
{
	size_t length = strlen(directory);

	return length && !strncmp(path, directory, length) && path[length] == '/'
		       ? path + length + 1
		       : NULL;
}

bool path_is_within(const char *path, const char *directory)
{
	return path_below(path, directory) || g_str_equal(directory, "/");
}

size_t path_common_length(const char *a, const char *b)
{
	size_t common = 0;

	for (size_t i = 0;; i++) {
		if ((!a[i] || a[i] == '/') && (!b[i] || b[i] == '/'))
			common = i;
		if (!a[i] || a[i] != b[i])
			return common;
	}
}

bool path_ends_with(const char *path, const char *end)
{
	size_t length = strlen(path), end_length = strlen(end);

	return end_length && g_str_has_suffix(path, end) &&
	       (length == end_length || path[length - end_length - 1] == '/');
}

bool path_is_more_telling(const char *path, const char *than)
{
	if ((*path == '/') != (*than == '/'))
		return *than == '/';
	return strlen(path) != strlen(than) ? strlen(path) > strlen(than) : strcmp(path, than) > 0;
}
