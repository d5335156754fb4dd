#include "record/host/child.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <pwd.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/util/error.h"
#include "lib/util/log.h"
#include "record/host/signals.h"

#define PRIME_SIGNAL SIGUSR1
#define SIGNAL_GRACE (1 * G_TIME_SPAN_SECOND)
#define QUIET_WAIT_MS 2000
#define PID_POLL_MS 100
#define PRIME_POLL_MICROSECONDS 200
#define SPINS_PER_CHECK (1U << 30)

/* Memory that it shares with us, since the use of a pipe would show in its trace. */
struct gate {
	int primed, open;
	int exec_errno;
};

struct child {
	char *name;
	pid_t pid;
	bool released, exited;
	bool traced; /* a ptrace back end waits for it */
	int status;  /* as wait() gives it */
	struct gate *gate;
};

static bool cannot_run(const char *name, int cause, GError **error)
{
	if (cause == ENOENT && !strchr(name, '/'))
		return fail_with(error, ERROR_NOT_FOUND, "%s: command not found", name);
	return fail_with(error, cause == ENOENT ? ERROR_NOT_FOUND : ERROR_CANNOT_RUN,
			 "cannot run %s: %s", name, g_strerror(cause));
}

/* Why no program of this name was found. */
static int search_failure(const char *name)
{
	if (strchr(name, '/'))
		return access(name, X_OK) != 0 ? errno : EISDIR;

	g_auto(GStrv) directories = g_strsplit(g_getenv("PATH") ?: "", ":", -1);

	for (char **directory = directories; *directory; directory++) {
		g_autofree char *path = g_build_filename(*directory, name, NULL);

		if (g_file_test(path, G_FILE_TEST_IS_REGULAR))
			return EACCES;
	}
	return ENOENT;
}

const struct passwd *child_find_user(const char *name, GError **error)
{
	const struct passwd *user = getpwnam(name);

	if (!user)
		(void)fail(error, "there is no user named %s", name);
	else if (geteuid() != 0 && geteuid() != user->pw_uid)
		(void)fail(error, "only root can run a command as %s", name);
	else
		return user;
	return NULL;
}

/* As trace-cmd's --user does it. Anyone but root is that user already. */
static bool become(const struct passwd *user)
{
	if (geteuid() == 0 && (initgroups(user->pw_name, user->pw_gid) != 0 ||
			       setgid(user->pw_gid) != 0 || setuid(user->pw_uid) != 0))
		return false;
	return setenv("HOME", user->pw_dir, 1) == 0 && setenv("USER", user->pw_name, 1) == 0 &&
	       setenv("LOGNAME", user->pw_name, 1) == 0;
}

/* They would close at exec, but that would be traced, and until then would keep our locks held. */
static void descriptors_close(int spared)
{
	g_autoptr(GDir) open_files = g_dir_open("/proc/self/fd", 0, NULL);
	g_autoptr(GArray) fds = g_array_new(FALSE, FALSE, sizeof(int));

	for (const char *name; open_files && (name = g_dir_read_name(open_files));)
		g_array_append_vals(fds, &(int){ (int)g_ascii_strtoll(name, NULL, 10) }, 1);
	g_clear_pointer(&open_files, g_dir_close);
	for (unsigned int i = 0; i < fds->len; i++) {
		int fd = g_array_index(fds, int, i);

		if (fd != spared && fcntl(fd, F_GETFD) == FD_CLOEXEC)
			close(fd);
	}
}

struct launch {
	const char *path;
	char *const *command;
	const struct passwd *user;
	bool stdout_to_stderr, allow_ptrace;
	pid_t parent;
	sigset_t mask;
	int ready; /* closed when all that is left is to wait */
};

/* The child's side. All signals are blocked. It returns only on failure, with errno set. */
static void child_main(const struct launch *launch, struct gate *gate)
{
	sigset_t release;
	siginfo_t info;

	signals_forget();
	descriptors_close(launch->ready);
	if (launch->stdout_to_stderr)
		dup2(STDERR_FILENO, STDOUT_FILENO);
	if (launch->user && !become(launch->user))
		return;
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	if (getppid() != launch->parent)
		return;
	sigemptyset(&release);
	sigaddset(&release, PRIME_SIGNAL);
	if (launch->allow_ptrace)
		prctl(PR_SET_PTRACER, launch->parent);
	close(launch->ready);
	while (sigwaitinfo(&release, &info) < 0 || info.si_pid != launch->parent)
		;
	prctl(PR_SET_PDEATHSIG, 0);
	if (launch->allow_ptrace)
		prctl(PR_SET_PTRACER, 0);
	sigprocmask(SIG_SETMASK, &launch->mask, NULL);
	g_atomic_int_set(&gate->primed, true);
	for (unsigned int spins = 1; !g_atomic_int_get(&gate->open); spins++)
		/* At a real-time priority it could keep us from running at all. */
		if (spins % SPINS_PER_CHECK == 0 && (sched_yield() || getppid() != launch->parent))
			return;
	/* The path has a slash, so nothing is searched; but a script without "#!" still runs. */
	execvp(launch->path, launch->command);
}

static bool child_fork(struct child *child, struct launch *launch, GError **error)
{
	sigset_t all;
	int ready[2];
	char nothing;

	child->gate = mmap(NULL, sizeof(struct gate), PROT_READ | PROT_WRITE,
			   MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (child->gate == MAP_FAILED || pipe2(ready, O_CLOEXEC) != 0)
		return fail(error, "cannot start %s: %s", child->name, g_strerror(errno));
	launch->ready = ready[1];
	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, &launch->mask);
	child->pid = fork();
	if (child->pid == 0) {
		child_main(launch, child->gate);
		child->gate->exec_errno = errno;
		_exit(EXIT_FAILURE);
	}

	int cause = errno;

	sigprocmask(SIG_SETMASK, &launch->mask, NULL);
	close(ready[1]);
	(void)!read(ready[0], &nothing, 1);
	close(ready[0]);
	if (child->pid < 0)
		return fail(error, "cannot start %s: %s", child->name, g_strerror(cause));
	return !child->gate->exec_errno || cannot_run(child->name, child->gate->exec_errno, error);
}

struct child *child_hold(char *const *command, const struct child_options *options, GError **error)
{
	g_autofree char *path = g_find_program_in_path(command[0]);
	struct launch launch = { .path = strchr(command[0], '/') ? command[0] : path,
				 .command = command,
				 .stdout_to_stderr = options->stdout_to_stderr,
				 .allow_ptrace = options->allow_ptrace,
				 .parent = getpid() };

	if (!path) {
		cannot_run(command[0], search_failure(command[0]), error);
		return NULL;
	}
	if (options->user && !(launch.user = child_find_user(options->user, error)))
		return NULL;
	signals_catch();

	g_autoptr(Child) child = g_new0(struct child, 1);

	child->name = g_strdup(command[0]);
	return child_fork(child, &launch, error) ? g_steal_pointer(&child) : NULL;
}

pid_t child_pid(const struct child *child)
{
	return child->pid;
}

void child_set_traced(struct child *child, bool traced)
{
	child->traced = traced;
}

void child_note_exit(struct child *child, int wait_status)
{
	signals_pass_to(0);
	child->status = wait_status;
	child->exited = true;
}

bool child_has_exited(struct child *child)
{
	siginfo_t info = { 0 };

	/* waitid() reports a tracee's stops too, whatever its flags. */
	if (child->traced)
		return child->exited;
	/* Signals stop going to its id before that is given up for reuse. */
	if (!child->exited && waitid(P_PID, child->pid, &info, WEXITED | WNOHANG | WNOWAIT) == 0 &&
	    info.si_pid) {
		signals_pass_to(0);
		waitpid(child->pid, &child->status, 0);
		child->exited = true;
	}
	return child->exited;
}

void child_prime(struct child *child)
{
	if (!child || g_atomic_int_get(&child->gate->primed) || child_has_exited(child))
		return;
	kill(child->pid, PRIME_SIGNAL);
	while (!g_atomic_int_get(&child->gate->primed) && !child_has_exited(child))
		g_usleep(PRIME_POLL_MICROSECONDS);
}

bool child_start(struct child *child, GError **error)
{
	child_prime(child);
	/* In this order, every signal is either seen here or passed on. */
	signals_pass_to(child->exited ? 0 : child->pid);
	if (!signals_check("setting up", error))
		return false;
	child->released = true;
	g_atomic_int_set(&child->gate->open, true);
	return true;
}

void child_release(struct child *child)
{
	child_prime(child);
	child->released = true;
	signals_pass_to(child->exited ? 0 : child->pid);
	g_atomic_int_set(&child->gate->open, true);
}

static void child_wait(struct child *child)
{
	gint64 quiet_until = g_get_monotonic_time() + QUIET_WAIT_MS * G_TIME_SPAN_MILLISECOND;

	while (!child_has_exited(child) && g_get_monotonic_time() < quiet_until)
		signals_poll(NULL, 0, QUIET_WAIT_MS);
	if (!child->exited)
		log_notice("tracing has ended; waiting for %s (process %d) to exit", child->name,
			   child->pid);
	while (!child_has_exited(child))
		signals_poll(NULL, 0, -1);
}

int child_finish(struct child *child, GError **error)
{
	if (!child || !child->released)
		return 0;
	child->traced = false;

	bool ended_by_us = !child_has_exited(child) && !signals_count();

	if (ended_by_us)
		kill(child->pid, SIGTERM);
	child_wait(child);
	if (child->gate->exec_errno) {
		cannot_run(child->name, child->gate->exec_errno, error);
		return child->gate->exec_errno == ENOENT ? 127 : 126; /* as a shell would */
	}
	if (!WIFSIGNALED(child->status))
		return WEXITSTATUS(child->status);
	return ended_by_us && WTERMSIG(child->status) == SIGTERM ? 0
								 : 128 + WTERMSIG(child->status);
}

void child_free(struct child *child)
{
	if (!child)
		return;
	if (child->pid > 0 && !child_has_exited(child)) {
		signals_pass_to(0);
		kill(child->pid, child->released ? SIGTERM : SIGKILL);
		if (!child->released)
			waitpid(child->pid, NULL, 0);
	}
	if (child->gate && child->gate != MAP_FAILED)
		munmap(child->gate, sizeof(struct gate));
	g_free(child->name);
	g_free(child);
}

struct watch watch_begin(const struct watch_options *options)
{
	struct watch watch = { .options = *options, .deadline = G_MAXINT64 };

	if (options->duration > 0)
		watch.deadline =
			g_get_monotonic_time() + (gint64)(options->duration * G_USEC_PER_SEC);
	/* After a signal the command is better not started: it would never hear of it. */
	if (options->child && !signals_count())
		child_release(options->child);
	return watch;
}

/* A pidfd would not do for a thread. The leader of a process stays a zombie while others run. */
static bool task_has_exited(pid_t pid)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/status", pid);
	g_autofree char *status = NULL;

	return !g_file_get_contents(path, &status, NULL, NULL) ||
	       (strstr(status, "\nState:\tZ") && strstr(status, "\nThreads:\t1\n"));
}

static enum watch_result watch_check(struct watch *watch)
{
	struct child *child = watch->options.child;
	gint64 now = g_get_monotonic_time();

	if (signals_count() && !watch->signalled) {
		watch->signalled = true;
		watch->deadline = child && child->released ? now + SIGNAL_GRACE : now;
	}
	if ((child && child_has_exited(child)) ||
	    (watch->options.pid && task_has_exited(watch->options.pid)))
		return watch->signalled ? WATCH_SIGNALLED : WATCH_EXITED;
	if (now >= watch->deadline)
		return watch->signalled ? WATCH_SIGNALLED : WATCH_EXPIRED;
	return WATCH_GOES_ON;
}

enum watch_result watch_wait(struct watch *watch, GPollFD *fds, unsigned int count, int timeout_ms)
{
	gint64 until = timeout_ms < 0
			       ? G_MAXINT64
			       : g_get_monotonic_time() + timeout_ms * G_TIME_SPAN_MILLISECOND;

	for (bool enough = false;;) {
		enum watch_result result = watch_check(watch);

		if (result != WATCH_GOES_ON || enough)
			return result;

		gint64 left = MIN(until, watch->deadline) - g_get_monotonic_time();
		int most = watch->options.pid ? PID_POLL_MS : G_MAXINT;

		enough =
			signals_poll(fds, count, left <= 0 ? 0 : (int)MIN(left / 1000 + 1, most)) ||
			g_get_monotonic_time() >= until;
	}
}
