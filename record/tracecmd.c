#include "record/tracecmd.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "lib/util/error.h"
#include "lib/util/log.h"
#include "lib/util/string_list.h"
#include "record/host/buffer_settings.h"
#include "record/host/journal.h"
#include "record/host/run_directory.h"
#include "record/host/signals.h"
#include "record/host/tracefs.h"
#include "record/tracecmd_files.h"

#define PROGRAM "trace-cmd"

/* Its standard input is a socket to us. If we die it exits, and trace-cmd resets its buffers. */
#define PLACEHOLDER_COMMAND "/bin/sh", "-c", "echo >&0; read -r line"

/* Where the kernel takes a breakpoint or a step, if ftrace can see that. */
#if defined(__aarch64__)
#define TRAP_HANDLERS "do_debug_exception do_el*_brk64 do_el*_softstep"
#elif defined(__s390x__)
#define TRAP_HANDLERS "do_per_trap illegal_op"
#else
#define TRAP_HANDLERS ""
#endif

struct tracecmd {
	struct session *session;
	GPid pid; /* 0 once it has been waited for */
	int socket;
	struct tracecmd_output output;
	struct tracecmd_files *files;
	int lock; /* trace-cmd inherits it, and so holds it for as long as it lives */
};

bool tracecmd_check_installed(GError **error)
{
	g_autofree char *path = g_find_program_in_path(PROGRAM);

	return path ||
	       fail(error, "record needs trace-cmd, which is not on PATH\n"
			   "  install it with: apt install trace-cmd, or dnf install trace-cmd");
}

static bool buffer_claim(struct session *session, const char *instance)
{
	g_autofree char *name = g_strconcat("buffer ", instance, NULL);

	return session_claim(session, name);
}

/* The kernel refuses a mask with a bit for a CPU that it cannot have. */
static void buffer_trace_all_cpus(const char *instance)
{
	long last = sysconf(_SC_NPROCESSORS_CONF) - 1;
	g_autoptr(GString) mask = g_string_new(NULL);

	g_string_printf(mask, "%llx", (2ULL << last % 32) - 1);
	for (long i = 0; i < last / 32; i++)
		g_string_append(mask, ",ffffffff");
	control_write(instance, "tracing_cpumask", mask->str, NULL);
}

static bool buffer_prepare(struct session *session, const char *instance, bool keep, GError **error)
{
	/* trace-cmd would make it, but then we could not tell it from another's after a crash. */
	if (instance && !control_exists(instance, NULL))
		return keep || session_make_instance(session, instance, error);
	if (snapshot_buffer_is_used(instance))
		log_notice(
			"someone else is using the %s%s, and trace-cmd will reset it\n"
			"  pass -B with a new name, before any -e or -p, to record in a buffer of your own",
			instance ? "buffer " : "top-level trace buffer", instance ? instance : "");

	g_autofree char *snapshot = snapshot_take(instance);

	if (!keep && !journal_add(session_journal(session), JOURNAL_BUFFER,
				  instance ? instance : "", snapshot, error))
		return false;
	/* trace-cmd leaves these as they are, and they would hide lines that ran. */
	control_write(instance, "set_event_pid", "", NULL);
	control_write(instance, "set_event_notrace_pid", "", NULL);
	buffer_trace_all_cpus(instance);
	return true;
}

static bool top_claim(struct session *session, struct tracecmd_options *options, GError **error)
{
	const struct tracecmd_section *top = options->sections->pdata[0];

	if (!tracecmd_section_is_used(options, top) || buffer_claim(session, NULL))
		return true;
	if (top->graphs)
		return fail(error, "another linetrace is recording in the top-level buffer\n"
				   "  wait for it, or leave out function_graph and pass -B NAME");

	const char *instance = session_add_instance(session, error);

	if (!instance)
		return false;
	log_notice("another linetrace has the top-level buffer, so this one records with -B %s",
		   instance);
	tracecmd_options_move_top(options, instance);
	return true;
}

bool tracecmd_prepare(struct session *session, struct tracecmd_options *options, GError **error)
{
	if (!top_claim(session, options, error))
		return false;
	for (unsigned int i = 0; i < options->sections->len; i++) {
		const struct tracecmd_section *section = options->sections->pdata[i];

		if (!tracecmd_section_is_used(options, section))
			continue;
		if (section->instance && !buffer_claim(session, section->instance))
			return fail(error,
				    "buffer %s is being recorded already\n"
				    "  give -B another name",
				    section->instance);
		if (!buffer_prepare(session, section->instance, options->keep, error))
			return false;
	}
	return true;
}

static void descriptor_inherit(int fd)
{
	if (fd >= 0)
		fcntl(fd, F_SETFD, 0);
}

/* In a session of its own it gets no Ctrl-C or hangup, and a hangup would lose the trace. */
static void child_setup(void *data)
{
	const struct tracecmd *tracecmd = data;

	setsid();
	signal(SIGPIPE, SIG_IGN);
	dup2(STDERR_FILENO, STDOUT_FILENO);
	descriptor_inherit(tracecmd->lock);
	descriptor_inherit(tracecmd->output.directory);
	tracecmd_files_mount(tracecmd->files);
}

static bool tracecmd_spawn(struct tracecmd *tracecmd, char **command, GError **error)
{
	struct journal *journal = session_journal(tracecmd->session);
	g_auto(Descriptor) lock = journal_open_recorder_lock(journal);
	int ends[2];

	if (lock < 0 || flock(lock, LOCK_EX) != 0 ||
	    socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
		return fail(error, "cannot start " PROGRAM ": %s", g_strerror(errno));

	g_auto(Descriptor) theirs = ends[1];

	tracecmd->socket = ends[0];
	tracecmd->lock = lock;
	if (!g_spawn_async_with_fds(NULL, command, NULL,
				    G_SPAWN_SEARCH_PATH | G_SPAWN_DO_NOT_REAP_CHILD, child_setup,
				    tracecmd, &tracecmd->pid, theirs, -1, -1, error))
		return false;

	g_autofree char *pid = g_strdup_printf("%d", tracecmd->pid);
	g_autofree char *namespace = g_file_read_link("/proc/self/ns/pid", NULL);

	return journal_add(journal, JOURNAL_RECORDER, pid, namespace ? namespace : "", error);
}

/* Its readers share the socket and can outlive it, so that may not show its death. */
bool tracecmd_has_died(const struct tracecmd *tracecmd)
{
	siginfo_t info = { 0 };

	return waitid(P_PID, tracecmd->pid, &info, WEXITED | WNOHANG | WNOWAIT) != 0 || info.si_pid;
}

static bool tracecmd_wait(struct tracecmd *tracecmd, GError **error)
{
	int status = 0;

	kill(-tracecmd->pid, SIGCONT);
	shutdown(tracecmd->socket, SHUT_WR);
	waitpid(tracecmd->pid, &status, 0);
	tracecmd->pid = 0;
	if (WIFSIGNALED(status))
		return fail(error, PROGRAM " was killed (%s), so nothing was saved",
			    g_strsignal(WTERMSIG(status)));
	return WEXITSTATUS(status) == 0 ||
	       fail(error, PROGRAM " failed, so nothing was saved\n  its own message is above");
}

static bool tracecmd_await_start(struct tracecmd *tracecmd, GError **error)
{
	GPollFD socket = { .fd = tracecmd->socket, .events = G_IO_IN };
	char newline;

	while (!tracecmd_has_died(tracecmd) && !signals_poll(&socket, 1, -1))
		if (!signals_check("starting " PROGRAM, error)) {
			kill(-tracecmd->pid, SIGKILL);
			return false;
		}
	if (socket.revents && read(tracecmd->socket, &newline, 1) == 1)
		return true;
	return tracecmd_wait(tracecmd, error) &&
	       fail(error, PROGRAM " ended before it began to record");
}

static void names_add(const char *instance, const char *file, const char *names)
{
	g_auto(GStrv) words = g_strsplit(names, " ", -1);

	for (char **word = words; *word; word++)
		control_append(instance, file, *word, NULL);
}

/* These would otherwise surround each line in a call graph. Not every kernel has them all. */
static void handlers_hide(const struct probes *probes, const char *instance)
{
	bool has_kernel = false, has_user = false, has_returns = false;
	const char *file = control_exists(instance, "set_graph_notrace") ? "set_graph_notrace"
									 : "set_ftrace_notrace";

	for (unsigned int i = 0; i < probes->events->len; i++) {
		const struct definition_event *event = probes->events->pdata[i];

		has_kernel |= !event->user;
		has_user |= event->user;
		has_returns |= !event->user && event->returns;
	}
	names_add(instance, file, TRAP_HANDLERS);
	if (has_kernel)
		names_add(
			instance, file,
			"*kprobe* optimized_callback *_pre_handler *_singlestep setup_detour_execution");
	if (has_user)
		names_add(instance, file, "*uprobe*");
	if (has_returns)
		names_add(instance, file, "*rethook* *kretprobe*");
}

void tracecmd_hide_probe_handlers(const struct tracecmd_options *options,
				  const struct probes *probes)
{
	for (unsigned int i = 0; i < options->sections->len; i++) {
		const struct tracecmd_section *section = options->sections->pdata[i];

		if (section->graphs)
			handlers_hide(probes, section->instance);
	}
}

static char **command_build(const struct tracecmd_options *options, const char *path,
			    const char *group)
{
	g_autoptr(GStrvBuilder) command = g_strv_builder_new();

	string_list_add(command, PROGRAM, "record");
	if (path)
		string_list_add(command, "-o", path);
	tracecmd_options_append(options, group, command);
	string_list_add(command, PLACEHOLDER_COMMAND);
	return g_strv_builder_end(command);
}

struct tracecmd *tracecmd_start(struct probes *probes, const struct tracecmd_options *options,
				const struct tracecmd_output *output, GError **error)
{
	struct session *session = probes->session;
	g_autoptr(Tracecmd) tracecmd = g_new(struct tracecmd, 1);
	g_auto(GStrv) command = command_build(options, output->path, probes->group);
	g_auto(Descriptor) lock G_GNUC_UNUSED = state_lock_events(false);

	*tracecmd =
		(struct tracecmd){ .session = session,
				   .socket = -1,
				   .output = *output,
				   .files = tracecmd_files_new(session_journal(session)->token) };
	/* A listener or a host gets these files before the events, and a local trace after them. */
	if (options->remote)
		tracecmd_files_update(tracecmd->files);
	session_expedite_rcu_begin(session);

	bool started = tracecmd_spawn(tracecmd, command, error);

	tracecmd_files_unlink(tracecmd->files);
	started = started && tracecmd_await_start(tracecmd, error);
	session_expedite_rcu_end(session);
	return started ? g_steal_pointer(&tracecmd) : NULL;
}

bool tracecmd_keep_latest(struct tracecmd *tracecmd, const struct tracecmd_options *options,
			  GError **error)
{
	for (unsigned int i = 0; i < options->sections->len; i++) {
		const struct tracecmd_section *section = options->sections->pdata[i];

		if (tracecmd_section_is_used(options, section) &&
		    !control_write(section->instance, "options/overwrite", "1", error))
			return false;
	}
	return kill(-tracecmd->pid, SIGSTOP) == 0 ||
	       fail(error, "cannot pause " PROGRAM ": %s", g_strerror(errno));
}

void tracecmd_set_tracing(const struct tracecmd_options *options, bool on)
{
	for (unsigned int i = 0; i < options->sections->len; i++) {
		const struct tracecmd_section *section = options->sections->pdata[i];

		if (tracecmd_section_is_used(options, section))
			control_write(section->instance, "tracing_on", on ? "1" : "0", NULL);
	}
}

static void validator_setup(void *output)
{
	setsid();
	descriptor_inherit(((const struct tracecmd_output *)output)->directory);
}

/* trace-cmd does not check its last writes, so it can exit with 0 on a full disk. */
static bool trace_validate(struct tracecmd_output *output, GError **error)
{
	const char *command[] = { PROGRAM, "dump", "--validate", "-i", output->path, NULL };
	int status;

	if (g_spawn_sync(NULL, (char **)command, NULL,
			 G_SPAWN_SEARCH_PATH | G_SPAWN_STDOUT_TO_DEV_NULL |
				 G_SPAWN_STDERR_TO_DEV_NULL,
			 validator_setup, output, NULL, NULL, &status, NULL) &&
	    status == 0)
		return true;
	return fail(error,
		    "cannot write %s: " PROGRAM " left it cut short\n"
		    "  see whether the disk is full; an earlier file of that name is untouched",
		    output->name);
}

bool tracecmd_finish(struct tracecmd *tracecmd, GError **error)
{
	tracecmd_files_update(tracecmd->files);

	g_auto(Descriptor) lock G_GNUC_UNUSED = state_lock_events(false);

	session_expedite_rcu_begin(tracecmd->session);

	bool finished = tracecmd_wait(tracecmd, error);

	session_expedite_rcu_end(tracecmd->session);
	return finished && (!tracecmd->output.path || trace_validate(&tracecmd->output, error));
}

void tracecmd_free(struct tracecmd *tracecmd)
{
	if (!tracecmd)
		return;
	if (tracecmd->pid)
		tracecmd_wait(tracecmd, NULL);
	if (tracecmd->socket >= 0)
		close(tracecmd->socket);
	tracecmd_files_free(tracecmd->files);
	g_free(tracecmd);
}
