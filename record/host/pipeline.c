#include "record/host/pipeline.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/util/array.h"

static pid_t process_parent(pid_t pid)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/status", pid);
	g_autofree char *status = NULL;

	if (!g_file_get_contents(path, &status, NULL, NULL) || !strstr(status, "\nPPid:"))
		return 0;
	return (pid_t)strtol(strstr(status, "\nPPid:") + strlen("\nPPid:"), NULL, 10);
}

/* The link reads like "pipe:[1234]". It is NULL for anything else. */
static char *process_pipe(pid_t pid, int fd)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/fd/%d", pid, fd);
	g_autofree char *target = g_file_read_link(path, NULL);

	return target && g_str_has_prefix(target, "pipe:") ? g_steal_pointer(&target) : NULL;
}

/* Adds those whose standard input is the pipe, unless they are `known`. */
static void pipe_add_readers(const char *pipe, GHashTable *known, GArray *readers)
{
	g_autoptr(GDir) proc = g_dir_open("/proc", 0, NULL);

	for (const char *name; proc && (name = g_dir_read_name(proc));) {
		pid_t pid = (pid_t)strtol(name, NULL, 10);
		g_autofree char *input = pid ? process_pipe(pid, STDIN_FILENO) : NULL;

		if (!g_strcmp0(input, pipe) && g_hash_table_add(known, GINT_TO_POINTER(pid)))
			g_array_append_val(readers, pid);
	}
}

GArray *pipeline_find_readers(int fd)
{
	g_autoptr(GHashTable) known = g_hash_table_new(NULL, NULL);
	g_autofree char *ours = process_pipe(getpid(), fd);
	GArray *readers = array_new(pid_t);

	for (pid_t pid = getpid(); pid && g_hash_table_add(known, GINT_TO_POINTER(pid));)
		pid = process_parent(pid);
	if (ours)
		pipe_add_readers(ours, known, readers);
	for (unsigned int i = 0; i < readers->len; i++) {
		g_autofree char *output =
			process_pipe(g_array_index(readers, pid_t, i), STDOUT_FILENO);

		if (output)
			pipe_add_readers(output, known, readers);
	}
	return readers;
}
