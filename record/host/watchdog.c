#include "record/host/watchdog.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/util/error.h"
#include "record/host/clean.h"
#include "record/host/tracefs.h"
#include "record/host/write_guard.h"

/* Without "linetrace" in it, so that `pkill -9 linetrace` and killall leave it to do its work. */
#define PROCESS_NAME "probe-watchdog"
#define WATCHDOG_SOCKET (STDERR_FILENO + 1)

/*
 * The run sends one byte for each request: with a descriptor to have that file guarded, and without
 * one to stop. The watchdog sends a byte when it is ready, and after each file.
 */
struct watchdog {
	pid_t pid;
	int socket;
};

struct watchdog_message {
	struct msghdr header;
	struct iovec data;
	char byte;
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
};

static struct msghdr *message_init(struct watchdog_message *message)
{
	*message = (struct watchdog_message){
		.header = { .msg_iov = &message->data,
			    .msg_iovlen = 1,
			    .msg_control = message->control,
			    .msg_controllen = sizeof(message->control) },
		.data = { .iov_base = &message->byte, .iov_len = 1 },
	};
	return &message->header;
}

static void byte_send(int socket)
{
	send(socket, "", 1, MSG_NOSIGNAL);
}

static bool byte_receive(int socket)
{
	char byte;

	return TEMP_FAILURE_RETRY(recv(socket, &byte, 1, 0)) == 1;
}

/* It must survive what kills the run, and must keep none of the run's locks or pipes open. */
static void watchdog_detach(int socket)
{
	sigset_t all;

	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, NULL);
	setsid();
	prctl(PR_SET_NAME, PROCESS_NAME);
	control_write_path("/proc/self/oom_score_adj", 0, "-1000", NULL);
	dup2(socket, WATCHDOG_SOCKET);

	int null = open("/dev/null", O_RDWR);

	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		if (dup2(null, fd) < 0)
			close(fd);
	closefrom(WATCHDOG_SOCKET + 1);
}

/* Returns true if the run asked it to stop, and false if the run has died. */
static bool watchdog_serve(struct write_guard *guard, pid_t run)
{
	for (;;) {
		struct watchdog_message message;
		int fd;

		byte_send(WATCHDOG_SOCKET);
		while (write_guard_wait(guard, WATCHDOG_SOCKET) == WRITE_GUARD_CODE_CHANGES)
			/* A run that was suspended has to wake, as the writer waits only so long.
			 */
			if (getppid() == run && kill(run, SIGIO) == 0)
				kill(run, SIGCONT);
		if (recvmsg(WATCHDOG_SOCKET, message_init(&message), 0) <= 0)
			return false;

		const struct cmsghdr *control = CMSG_FIRSTHDR(&message.header);

		if (!control)
			return true;
		memcpy(&fd, CMSG_DATA(control), sizeof(fd));
		write_guard_add(guard, fd);
	}
}

static void G_GNUC_NORETURN watchdog_main(int socket, pid_t run, const char *token)
{
	watchdog_detach(socket);

	struct write_guard *guard = write_guard_new(run);

	if (!watchdog_serve(guard, run)) {
		clean_killed_run(token);
		/* The uprobes of BPF links go as its files are closed, which ends before we are
		 * orphaned. */
		while (getppid() == run)
			g_usleep(G_TIME_SPAN_MILLISECOND);
	}
	write_guard_free(guard);
	_exit(EXIT_SUCCESS);
}

static struct watchdog *cannot_start(GError **error)
{
	(void)fail(error, "cannot start the process that removes the probes after a crash: %s",
		   g_strerror(errno));
	return NULL;
}

struct watchdog *watchdog_start(const struct journal *journal, GError **error)
{
	pid_t run = getpid();
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
		return cannot_start(error);

	struct watchdog watchdog = { .pid = fork(), .socket = ends[0] };

	if (watchdog.pid == 0)
		watchdog_main(ends[1], run, journal->token);
	close(ends[1]);
	if (watchdog.pid > 0 && byte_receive(watchdog.socket))
		return g_memdup2(&watchdog, sizeof(watchdog));
	close(watchdog.socket);
	return cannot_start(error);
}

void watchdog_guard_file(struct watchdog *watchdog, int fd)
{
	struct watchdog_message message;
	struct msghdr *header = message_init(&message);
	struct cmsghdr *control = (struct cmsghdr *)message.control;

	*control = (struct cmsghdr){ .cmsg_len = CMSG_LEN(sizeof(fd)),
				     .cmsg_level = SOL_SOCKET,
				     .cmsg_type = SCM_RIGHTS };
	memcpy(CMSG_DATA(control), &fd, sizeof(fd));
	if (sendmsg(watchdog->socket, header, MSG_NOSIGNAL) == 1)
		byte_receive(watchdog->socket);
}

void watchdog_stop(struct watchdog *watchdog)
{
	if (!watchdog)
		return;
	byte_send(watchdog->socket);
	TEMP_FAILURE_RETRY(waitpid(watchdog->pid, NULL, 0));
	close(watchdog->socket);
	g_free(watchdog);
}
