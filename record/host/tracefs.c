#include "record/host/tracefs.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <tracefs.h>
#include <unistd.h>

#include "lib/util/error.h"

char *control_path(const char *instance, const char *file)
{
	if (instance)
		return g_build_filename(tracefs_tracing_dir(), "instances", instance, file, NULL);
	return g_build_filename(tracefs_tracing_dir(), file, NULL);
}

bool control_exists(const char *instance, const char *file)
{
	g_autofree char *path = control_path(instance, file);

	return access(path, F_OK) == 0;
}

char *control_read(const char *instance, const char *file, GError **error)
{
	g_autofree char *path = control_path(instance, file);
	char *text = NULL;

	g_file_get_contents(path, &text, NULL, error);
	return text;
}

/* Files that take lists consume one word of each write. */
static bool write_all(int fd, const char *text)
{
	for (size_t left = strlen(text); left > 0;) {
		ssize_t written = write(fd, text, left);

		if (written <= 0)
			return false;
		text += written;
		left -= written;
	}
	return true;
}

bool control_write_path(const char *path, int flags, const char *text, GError **error)
{
	int fd = open(path, O_WRONLY | O_CLOEXEC | flags);
	bool written = fd >= 0 && write_all(fd, text);
	int cause = errno;

	if (fd >= 0)
		close(fd);
	if (!written)
		(void)fail(error, "cannot write '%.200s' to %s: %s", text, path, g_strerror(cause));
	errno = cause;
	return written;
}

bool control_write(const char *instance, const char *file, const char *text, GError **error)
{
	g_autofree char *path = control_path(instance, file);

	return control_write_path(path, O_TRUNC, text, error);
}

bool control_append(const char *instance, const char *file, const char *text, GError **error)
{
	g_autofree char *path = control_path(instance, file);

	return control_write_path(path, O_APPEND, text, error);
}

char **control_subdirectories(const char *directory)
{
	g_autofree char *path = control_path(NULL, directory);
	DIR *entries = opendir(path);
	g_autoptr(GStrvBuilder) names = g_strv_builder_new();

	/* tracefs fills in d_type, which saves a stat() of each of some thousand events. */
	for (const struct dirent *entry; entries && (entry = readdir(entries));)
		if (entry->d_type == DT_DIR && !g_str_equal(entry->d_name, ".") &&
		    !g_str_equal(entry->d_name, ".."))
			g_strv_builder_add(names, entry->d_name);
	if (entries)
		closedir(entries);
	return g_strv_builder_end(names);
}

char **control_instances(void)
{
	return control_subdirectories("instances");
}

bool control_find_field(const char *group, const char *event, const char *name,
			struct event_field *field, GError **error)
{
	int size = 0;
	g_autofree char *format = tracefs_event_file_read(NULL, group, event, "format", &size);
	struct tep_handle *tep = tep_alloc();
	struct tep_event *parsed = NULL;

	if (format)
		tep_parse_format(tep, &parsed, format, size, group);

	const struct tep_format_field *found = parsed ? tep_find_field(parsed, name) : NULL;

	if (found)
		*field = (struct event_field){ .event_id = parsed->id, .offset = found->offset };
	tep_free(tep);
	return found || fail(error, "cannot read the format of the event %s/%s", group, event);
}

/*
 * An entry of error_log is three lines:
 *
 *	[  12.345678] trace_kprobe: error: Invalid register name
 *	  Command: p:group/line _text+16 x=%foo
 *	                                   ^
 */
char *control_logged_error(const char *command, size_t *column)
{
	static const char lead[] = "  Command: ", verdict[] = "error: ";
	g_autofree char *log = control_read(NULL, "error_log", NULL);
	g_auto(GStrv) lines = g_strsplit(log ? log : "", "\n", -1);

	for (int i = (int)g_strv_length(lines) - 2; i > 0; i--) {
		const char *reason = strstr(lines[i - 1], verdict);

		/* Older kernels keep only the start of a command. */
		if (!reason || !g_str_has_prefix(lines[i], lead) ||
		    !g_str_has_prefix(command, lines[i] + strlen(lead)))
			continue;
		*column = MAX(strcspn(lines[i + 1], "^"), strlen(lead)) - strlen(lead);
		return g_strdup(reason + strlen(verdict));
	}
	return NULL;
}
