#include "record/tracecmd.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "lib/map/embedded_map.h"
#include "lib/util/error.h"
#include "lib/util/log.h"
#include "record/host/journal.h"
#include "record/host/run_directory.h"
#include "record/host/signals.h"
#include "record/host/snapshot.h"
#include "record/host/tracefs.h"

#define PROGRAM "trace-cmd"

/* Its standard input is a socket to us. If we die it exits, and trace-cmd resets its buffers. */
#define STAND_IN "/bin/sh", "-c", "echo >&0; read -r line"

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
	char *output;  /* where the trace belongs */
	char *staging; /* the directory where it is written first, or NULL */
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

/* Gives the path for trace-cmd's -o. */
static char *output_stage(struct tracecmd *tracecmd, const char *path, GError **error)
{
	struct journal *journal = session_journal(tracecmd->session);

	if (g_file_test(path, G_FILE_TEST_EXISTS) && !g_file_test(path, G_FILE_TEST_IS_REGULAR))
		return g_strdup(path);
	tracecmd->output = realpath(path, NULL) ?: g_strdup(path);

	g_autofree char *parent = g_path_get_dirname(tracecmd->output);
	g_autofree char *name = g_path_get_basename(tracecmd->output);
	g_autofree char *real_parent = realpath(parent, NULL);
	g_autofree char *hidden = g_strconcat(".linetrace-", journal->token, NULL);

	tracecmd->staging = g_build_filename(real_parent ? real_parent : parent, hidden, NULL);
	if (!journal_add(journal, JOURNAL_DIRECTORY, tracecmd->staging, "", error))
		return NULL;
	if (mkdir(tracecmd->staging, 0700) == 0)
		return g_build_filename(tracecmd->staging, name, NULL);
	(void)fail(error, "cannot write %s: %s", path, g_strerror(errno));
	return NULL;
}

/*
 * In a session of its own it hears no Ctrl-C or hangup, of which the second would lose the trace.
 */
static void child_setup(void *lock)
{
	setsid();
	signal(SIGPIPE, SIG_IGN);
	dup2(STDERR_FILENO, STDOUT_FILENO);
	fcntl(*(int *)lock, F_SETFD, 0);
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
	if (!g_spawn_async_with_fds(NULL, command, NULL,
				    G_SPAWN_SEARCH_PATH | G_SPAWN_DO_NOT_REAP_CHILD, child_setup,
				    &lock, &tracecmd->pid, theirs, -1, -1, error))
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
static void machinery_hide(const struct probes *probes, const char *instance)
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

static char **command_build(struct tracecmd *tracecmd, const struct tracecmd_options *options,
			    const char *group, GError **error)
{
	g_autoptr(GStrvBuilder) command = g_strv_builder_new();

	g_strv_builder_add_many(command, PROGRAM, "record", NULL);
	if (!options->remote) {
		g_autofree char *path = output_stage(
			tracecmd, options->output ? options->output : TRACECMD_DEFAULT_OUTPUT,
			error);

		if (!path)
			return NULL;
		g_strv_builder_add_many(command, "-o", path, NULL);
	}
	tracecmd_options_spell(options, group, command);
	g_strv_builder_add_many(command, STAND_IN, NULL);
	return g_strv_builder_end(command);
}

struct tracecmd *tracecmd_start(struct probes *probes, const struct tracecmd_options *options,
				GError **error)
{
	g_autoptr(Tracecmd) tracecmd = g_new(struct tracecmd, 1);

	*tracecmd = (struct tracecmd){ .session = probes->session, .socket = -1 };

	g_auto(GStrv) command = command_build(tracecmd, options, probes->group, error);
	g_auto(Descriptor) lock G_GNUC_UNUSED = state_lock_events(false);

	session_hurry(probes->session);

	bool started = command && tracecmd_spawn(tracecmd, command, error) &&
		       tracecmd_await_start(tracecmd, error);

	session_relax(probes->session);
	return started ? g_steal_pointer(&tracecmd) : NULL;
}

static void buffers_switch(const struct tracecmd_options *options, const char *on)
{
	for (unsigned int i = 0; i < options->sections->len; i++) {
		const struct tracecmd_section *section = options->sections->pdata[i];

		if (tracecmd_section_is_used(options, section))
			control_write(section->instance, "tracing_on", on, NULL);
	}
}

bool tracecmd_arm(struct probes *probes, const struct tracecmd_options *options,
		  struct child *child, GError **error)
{
	buffers_switch(options, "0");
	for (unsigned int i = 0; i < options->sections->len; i++) {
		const struct tracecmd_section *section = options->sections->pdata[i];

		if (section->graphs)
			machinery_hide(probes, section->instance);
	}
	if (!probes_enable(probes, tracecmd_options_home(options)->instance, error))
		return false;
	child_prime(child);
	buffers_switch(options, "1");
	return true;
}

/* trace-cmd reads the formats last, so an event that is made now still gets into the trace. */
static void misses_note(const struct probes *probes, uint64_t missed)
{
	g_autofree char *argument = embedded_map_encode_missed(missed);

	log_notice("the kernel missed %" PRIu64 " hits, such as those inside a probe's own handler",
		   missed);
	probes_carry(probes, EMBEDDED_MAP_MISSED_EVENT, argument, NULL);
}

/* The count pairs the rows of two files, which shift if another run deletes its events. */
static uint64_t misses_count(struct probes *probes)
{
	g_auto(Descriptor) lock G_GNUC_UNUSED = state_lock_events(false);

	return probes_missed_hits(probes);
}

void tracecmd_disarm(struct probes *probes, const struct tracecmd_options *options)
{
	buffers_switch(options, "0");

	uint64_t missed = misses_count(probes);

	/* If this fails, trace-cmd turns them off. */
	probes_disable(probes, tracecmd_options_home(options)->instance, NULL);
	if (missed)
		misses_note(probes, missed);
}

static void child_detach(void *data G_GNUC_UNUSED)
{
	setsid();
}

/* trace-cmd does not check its last writes, so it can exit with 0 on a full disk. */
static bool trace_is_whole(const char *path)
{
	const char *command[] = { PROGRAM, "dump", "--validate", "-i", path, NULL };
	int status;

	return g_spawn_sync(NULL, (char **)command, NULL,
			    G_SPAWN_SEARCH_PATH | G_SPAWN_STDOUT_TO_DEV_NULL |
				    G_SPAWN_STDERR_TO_DEV_NULL,
			    child_detach, NULL, NULL, NULL, &status, NULL) &&
	       status == 0;
}

/* With -A there is a file for each guest as well. */
static bool output_deliver(const struct tracecmd *tracecmd, GError **error)
{
	g_autofree char *parent = g_path_get_dirname(tracecmd->staging);
	g_autofree char *base = g_path_get_basename(tracecmd->output);
	g_autofree char *staged = g_build_filename(tracecmd->staging, base, NULL);
	g_autoptr(GDir) files = g_dir_open(tracecmd->staging, 0, error);

	if (!files)
		return false;
	if (!trace_is_whole(staged))
		return fail(
			error,
			"cannot write %s: " PROGRAM " left it cut short\n"
			"  see whether the disk is full; an earlier file of that name is untouched",
			tracecmd->output);
	for (const char *name; (name = g_dir_read_name(files));) {
		g_autofree char *from = g_build_filename(tracecmd->staging, name, NULL);
		g_autofree char *to = g_build_filename(parent, name, NULL);

		if (rename(from, to) != 0)
			return fail(error, "cannot write %s: %s", to, g_strerror(errno));
	}
	return true;
}

bool tracecmd_finish(struct tracecmd *tracecmd, GError **error)
{
	g_auto(Descriptor) lock G_GNUC_UNUSED = state_lock_events(false);

	session_hurry(tracecmd->session);

	bool finished = tracecmd_wait(tracecmd, error);

	session_relax(tracecmd->session);
	return finished && (!tracecmd->staging || output_deliver(tracecmd, error));
}

void tracecmd_free(struct tracecmd *tracecmd)
{
	if (!tracecmd)
		return;
	if (tracecmd->pid)
		tracecmd_wait(tracecmd, NULL);
	if (tracecmd->socket >= 0)
		close(tracecmd->socket);
	g_free(tracecmd->output);
	g_free(tracecmd->staging);
	g_free(tracecmd);
}
