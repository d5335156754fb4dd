#include "annotate/input/subprocess.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/util/error.h"

/* Processor time, so that neither a busy machine nor a slow pager counts. */
#define SECONDS_WITHOUT_BEAT 20

static bool is_child;

static void timer_set(time_t seconds)
{
	if (is_child)
		setitimer(ITIMER_PROF, &(struct itimerval){ .it_value.tv_sec = seconds }, NULL);
}

void subprocess_heartbeat(void)
{
	timer_set(SECONDS_WITHOUT_BEAT);
}

void subprocess_pause(void)
{
	timer_set(0);
}

static void child_prepare(void)
{
	static const int fatal[] = { SIGSEGV, SIGBUS, SIGFPE, SIGABRT, SIGPROF };
	int null = open("/dev/null", O_WRONLY | O_CLOEXEC);

	is_child = true;
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	setrlimit(RLIMIT_CORE, &(struct rlimit){ 0 });
	for (size_t i = 0; i < G_N_ELEMENTS(fatal); i++)
		signal(fatal[i], SIG_DFL);
	/* libtracecmd prints some of its complaints there. */
	if (null >= 0) {
		dup2(null, STDOUT_FILENO);
		close(null);
	}
}

/* The reply is the result or the error's text, and then a byte with the error's code or 0. */
G_GNUC_NORETURN static void child_run(subprocess_job *job, void *context, int fd)
{
	GString *reply = g_string_new(NULL);
	FILE *stream = fdopen(fd, "w");
	GError *error = NULL;
	int code = 0;

	child_prepare();
	if (!job(context, reply, &error)) {
		g_string_assign(reply, error->message);
		code = error_kind_of(error);
	}
	g_string_append_c(reply, (char)code);
	_exit(!stream || fwrite(reply->str, 1, reply->len, stream) != reply->len || fclose(stream));
}

static bool child_wait(pid_t child, GError **error)
{
	int status = 0;

	while (waitpid(child, &status, 0) < 0 && errno == EINTR)
		continue;
	if (status == 0)
		return true;
	if (WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL)
		return fail(error, "reading it was killed, most likely for want of memory");
	if (WIFSIGNALED(status) && WTERMSIG(status) == SIGPROF)
		return fail(error,
			    "the trace is damaged: reading it made no progress for %d seconds",
			    SECONDS_WITHOUT_BEAT);
	return fail(
		error,
		"the trace is cut short or damaged: reading it failed (%s)\n  copy or record it again",
		WIFSIGNALED(status) ? g_strsignal(WTERMSIG(status)) : "libtracecmd gave up");
}

static GString *read_to_end(int fd)
{
	GString *data = g_string_new(NULL);
	char piece[1 << 16];

	for (ssize_t size;
	     (size = read(fd, piece, sizeof(piece))) > 0 || (size < 0 && errno == EINTR);)
		g_string_append_len(data, piece, MAX(size, 0));
	return data;
}

static bool reply_is_result(GString *reply, GError **error)
{
	if (reply->len == 0)
		return fail(error, "the trace is damaged: libtracecmd gave up on it");

	int code = (unsigned char)reply->str[reply->len - 1];

	g_string_truncate(reply, reply->len - 1);
	return code == 0 || fail_with(error, code, "%s", reply->str);
}

GBytes *subprocess_run(subprocess_job *job, void *context, GError **error)
{
	int ends[2];

	if (pipe2(ends, O_CLOEXEC) != 0) {
		(void)fail(error, "cannot make a pipe: %s", g_strerror(errno));
		return NULL;
	}

	pid_t child = fork();

	if (child == 0)
		child_run(job, context, ends[1]);
	if (child < 0)
		(void)fail(error, "cannot start a process: %s", g_strerror(errno));
	close(ends[1]);

	g_autoptr(GString) reply = read_to_end(ends[0]);

	close(ends[0]);
	if (child < 0 || !child_wait(child, error) || !reply_is_result(reply, error))
		return NULL;
	return g_string_free_to_bytes(g_steal_pointer(&reply));
}
