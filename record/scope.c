#include "record/scope.h"

#include <fnmatch.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "lib/map/filter_syntax.h"
#include "lib/util/array.h"
#include "lib/util/error.h"
#include "record/host/cgroup.h"
#include "record/host/tracefs.h"

/* Threads that start while we list the others are found by listing again. */
#define MAX_LISTINGS 8
/* The kernel keeps no more of a task's name. */
#define COMM_LENGTH 15

enum scope_kind scope_kind(const struct scope_options *options)
{
	if (options->pid)
		return SCOPE_PROCESS;
	if (options->tid)
		return SCOPE_THREAD;
	return options->command && !options->all && !scope_names_tasks(options) ? SCOPE_COMMAND
										: SCOPE_SYSTEM;
}

/* A row of /proc/TID/status, or NULL if there is no such task. */
static char *task_status(pid_t tid, const char *key)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/status", tid);
	g_autofree char *text = NULL;

	if (!g_file_get_contents(path, &text, NULL, NULL))
		return NULL;

	g_auto(GStrv) rows = g_strsplit(text, "\n", 0);

	for (char **row = rows; *row; row++)
		if (g_str_has_prefix(*row, key))
			return g_strstrip(g_strdup(*row + strlen(key)));
	return NULL;
}

/* After `unshare --pid --fork` without --mount-proc, /proc numbers tasks otherwise than we do. */
static bool proc_is_ours(void)
{
	g_autofree char *self = g_file_read_link("/proc/self", NULL);

	return self && strtol(self, NULL, 10) == getpid();
}

static bool task_check(const struct scope_options *options, GError **error)
{
	pid_t task = scope_task(options);
	g_autofree char *leader = task_status(task, "Tgid:");

	if (!proc_is_ours())
		return fail(error,
			    "/proc is not that of this PID namespace, so %d cannot be found\n"
			    "  mount one that is, as `unshare --mount-proc` does",
			    task);
	if (!leader)
		return fail(error, "there is no %s %d", options->pid ? "process" : "thread", task);
	if (task == getpid())
		return fail(error, "%d is linetrace itself", task);
	if (options->pid && strtol(leader, NULL, 10) != task)
		return fail(error, "%d is a thread of process %s\n  give --tid %d or --pid %s",
			    task, leader, task, leader);
	return true;
}

bool scope_check(const struct scope_options *options, GError **error)
{
	g_autofree char *cgroup = NULL;

	if (!!options->pid + !!options->tid + !!options->cgroup + options->all > 1)
		return fail_usage(error, "give only one of --pid, --tid, --cgroup and --all");
	/* The kernel's filters have no way to escape these. */
	if (options->comm && strpbrk(options->comm, "\"\\\n"))
		return fail_usage(error, "--comm cannot have a quote, a backslash or a newline\n"
					 "  write * in its place");
	if (options->cgroup && !(cgroup = cgroup_directory(options->cgroup, error)))
		return false;
	if (options->user && !options->command)
		return fail_usage(error, "--user acts on COMMAND, and there is none");
	if (options->user && !child_find_user(options->user, error))
		return false;
	return (!options->pid && !options->tid) || task_check(options, error);
}

static bool comm_is_glob(const char *comm)
{
	return strchr(comm, '*');
}

char *scope_event_filter(const struct scope_options *options)
{
	if (!options->comm)
		return NULL;

	g_autofree char *glob = filter_spell_glob(options->comm);

	return comm_is_glob(options->comm)
		       ? g_strdup_printf("COMM ~ \"%s\"", glob)
		       : g_strdup_printf("COMM == \"%.*s\"", COMM_LENGTH, options->comm);
}

static bool task_has_comm(pid_t thread, const char *comm)
{
	g_autofree char *name = task_status(thread, "Name:");

	return name && (comm_is_glob(comm) ? fnmatch(comm, name, 0)
					   : strncmp(comm, name, COMM_LENGTH)) == 0;
}

void scope_narrow_threads(const struct scope_options *options, GArray *threads)
{
	g_autofree char *directory =
		options->cgroup ? cgroup_directory(options->cgroup, NULL) : NULL;
	g_autoptr(GHashTable) members = directory ? cgroup_threads(directory, -1) : NULL;
	guint kept = 0;

	array_each (pid_t, thread, threads)
		if ((!members || g_hash_table_contains(members, GINT_TO_POINTER(*thread))) &&
		    (!options->comm || task_has_comm(*thread, options->comm)))
			g_array_index(threads, pid_t, kept++) = *thread;
	g_array_set_size(threads, kept);
}

static char *command_describe(char *const *command)
{
	GString *text = g_string_new(NULL);

	for (char *const *word = command; *word; word++) {
		bool plain = **word && !strpbrk(*word, " \t\n'\"\\$`&|;<>()*?[#~");
		g_autofree char *quoted = plain ? g_strdup(*word) : g_shell_quote(*word);

		g_string_append_printf(text, "%s%s", word == command ? "" : " ", quoted);
	}
	return g_string_free(text, FALSE);
}

char *scope_describe(const struct scope_options *options)
{
	g_autofree char *command = options->command ? command_describe(options->command) : NULL;
	g_autofree char *name = task_status(scope_task(options), "Name:");
	GString *text = g_string_new(NULL);

	switch (scope_kind(options)) {
	case SCOPE_COMMAND:
		g_string_printf(text, "the command `%s` and its children", command);
		return g_string_free(text, FALSE);
	case SCOPE_PROCESS:
		g_string_printf(text, "process %d (%s)", options->pid, name ? name : "gone");
		break;
	case SCOPE_THREAD:
		g_string_printf(text, "thread %d (%s)", options->tid, name ? name : "gone");
		break;
	case SCOPE_SYSTEM:
		g_string_printf(text, "%s%s", options->cgroup ? "cgroup " : "the whole system",
				options->cgroup ?: "");
		break;
	}
	if (options->comm) {
		g_autofree char *named = g_strdup_printf("the tasks named %s in ", options->comm);

		g_string_prepend(text, named);
	}
	if (command)
		g_string_append_printf(text, ", while `%s` ran", command);
	return g_string_free(text, FALSE);
}

struct watch_options scope_watch(const struct scope_options *options, struct child *child)
{
	return (struct watch_options){ .child = child,
				       .duration = options->duration,
				       .pid = scope_task(options) };
}

static bool process_list_threads(pid_t pid, GArray *threads, GError **error)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/task", pid);
	g_autoptr(GDir) directory = g_dir_open(path, 0, NULL);

	for (const char *name; directory && (name = g_dir_read_name(directory));)
		g_array_append_vals(threads, &(pid_t){ (pid_t)strtol(name, NULL, 10) }, 1);
	return threads->len || fail(error, "process %d has exited", pid);
}

GArray *scope_threads(const struct scope_options *options, struct child *child, GError **error)
{
	g_autoptr(GArray) threads = array_new(pid_t);

	switch (scope_kind(options)) {
	case SCOPE_COMMAND:
		g_array_append_vals(threads, &(pid_t){ child_pid(child) }, 1);
		break;
	case SCOPE_THREAD:
		g_array_append_vals(threads, &options->tid, 1);
		break;
	case SCOPE_PROCESS:
		if (!process_list_threads(options->pid, threads, error))
			return NULL;
		break;
	case SCOPE_SYSTEM:
		break;
	}
	return g_steal_pointer(&threads);
}

/* The kernel traces even a signal that is ignored, and names its target by the outermost PID. */
static pid_t signal_reveal_pid(const char *instance, pid_t pid, GError **error)
{
	siginfo_t signal = { .si_signo = SIGWINCH,
			     .si_code = SI_QUEUE,
			     .si_errno = g_random_int_range(1 << 16, G_MAXINT32) };
	g_autofree char *filter = g_strdup_printf("errno == %d", signal.si_errno);

	if (!control_write(instance, "events/signal/signal_generate/filter", filter, error) ||
	    !control_write(instance, "events/signal/signal_generate/enable", "1", error))
		return 0;
	syscall(SYS_rt_sigqueueinfo, pid, signal.si_signo, &signal);

	g_autofree char *trace = control_read(instance, "trace", error);

	if (!trace)
		return 0;

	const char *field = g_strrstr(trace, " pid=");

	if (!field)
		return fail(error,
			    "cannot learn the PID that process %d has outside its namespace\n"
			    "  run linetrace in the initial PID namespace",
			    pid);
	return (pid_t)strtol(field + strlen(" pid="), NULL, 10);
}

pid_t scope_kernel_pid(struct session *session, pid_t pid, GError **error)
{
	if (!in_pid_namespace())
		return pid;

	const char *instance = session_add_instance(session, error);
	pid_t outer = instance ? signal_reveal_pid(instance, pid, error) : 0;

	return outer && session_remove_instance(session, instance, error) ? outer : 0;
}

bool scope_exclude_task(struct session *session, const char *instance, pid_t task, GError **error)
{
	pid_t pid = scope_kernel_pid(session, task, error);
	g_autofree char *text = g_strdup_printf("%d", pid);

	return pid && control_write(instance, "options/event-fork", "0", error) &&
	       control_append(instance, "set_event_notrace_pid", text, error);
}

bool scope_check_namespace(const struct scope_options *options, GError **error)
{
	if ((!scope_task(options) && !options->cgroup) || !in_pid_namespace())
		return true;
	return fail(
		error,
		"--%s cannot be used inside a PID namespace: tracefs knows tasks by other numbers\n"
		"  run linetrace outside it, with the PID that the task has there, or give a COMMAND",
		options->cgroup ? "cgroup"
		: options->pid	? "pid"
				: "tid");
}

/* Gives the number of threads that the file lacked, or -1. */
static int filter_add_threads(const char *instance, const char *file, const GArray *threads,
			      GError **error)
{
	g_autofree char *present = control_read(instance, file, error);

	if (!present)
		return -1;

	g_auto(GStrv) rows = g_strsplit(present, "\n", 0);
	g_autoptr(GHashTable) known = g_hash_table_new(NULL, NULL);
	g_autoptr(GString) missing = g_string_new(NULL);
	int added = 0;

	for (char **row = rows; *row; row++)
		g_hash_table_add(known, GINT_TO_POINTER(strtol(*row, NULL, 10)));
	array_each (pid_t, thread, threads)
		if (!g_hash_table_contains(known, GINT_TO_POINTER(*thread))) {
			g_string_append_printf(missing, "%d ", *thread);
			added++;
		}
	return !added || control_append(instance, file, missing->str, error) ? added : -1;
}

bool scope_apply(const struct scope_options *options, struct child *child, struct session *session,
		 const char *instance, enum scope_filter filter, GError **error)
{
	const char *file = filter == SCOPE_EVENTS ? "set_event_pid" : "set_ftrace_pid";
	const char *follow =
		filter == SCOPE_EVENTS ? "options/event-fork" : "options/function-fork";
	enum scope_kind kind = scope_kind(options);

	if (kind == SCOPE_SYSTEM)
		return true;
	/* An instance starts with the top level's options, so this is written either way. */
	if (!scope_check_namespace(options, error) ||
	    !control_write(instance, follow, kind == SCOPE_THREAD ? "0" : "1", error))
		return false;
	if (kind == SCOPE_COMMAND) {
		pid_t pid = scope_kernel_pid(session, child_pid(child), error);
		g_autofree char *text = g_strdup_printf("%d", pid);

		return pid && control_append(instance, file, text, error);
	}

	int added = 1;

	for (int listing = 0; listing < MAX_LISTINGS && added > 0; listing++) {
		g_autoptr(GArray) threads = scope_threads(options, child, error);

		added = threads ? filter_add_threads(instance, file, threads, error) : -1;
	}
	return added >= 0;
}
