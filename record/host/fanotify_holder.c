#include "record/host/fanotify_holder.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/fanotify.h>
#include <sys/socket.h>
#include <unistd.h>

struct open_holder {
	int fanotify;
	int taker, giver; /* the thread sends struct open_event from the second to the first */
	int exempt;
	GThread *thread;
};

void open_holder_release(struct open_holder *holder, const struct open_event *event)
{
	struct fanotify_response response = { .fd = event->fd, .response = FAN_ALLOW };

	if (event->kind != OPEN_EVENT_CLOSE)
		(void)!write(holder->fanotify, &response, sizeof(response));
	close(event->fd);
}

static void holder_pass_on(struct open_holder *holder, const struct fanotify_event_metadata *raw)
{
	struct open_event event = { .kind = raw->mask & FAN_OPEN_EXEC_PERM ? OPEN_EVENT_EXEC
					    : raw->mask & FAN_OPEN_PERM	   ? OPEN_EVENT_OPEN
									   : OPEN_EVENT_CLOSE,
				    .fd = raw->fd };
	bool exempt = raw->pid == getpid() || (event.kind == OPEN_EVENT_EXEC && raw->pid &&
					       raw->pid == g_atomic_int_get(&holder->exempt));

	if (exempt || fstat(event.fd, &event.file) != 0 ||
	    send(holder->giver, &event, sizeof(event), MSG_NOSIGNAL) < 0)
		open_holder_release(holder, &event);
}

static void *holder_run(void *data)
{
	struct open_holder *holder = data;
	GPollFD fds[] = { { .fd = holder->fanotify, .events = G_IO_IN },
			  { .fd = holder->giver, .events = G_IO_IN } };
	struct fanotify_event_metadata raw;

	while (g_poll(fds, G_N_ELEMENTS(fds), -1) >= 0 && !fds[1].revents)
		if (read(holder->fanotify, &raw, sizeof(raw)) == sizeof(raw))
			holder_pass_on(holder, &raw);
	return NULL;
}

struct open_holder *open_holder_new(void)
{
	int fanotify =
		fanotify_init(FAN_CLASS_CONTENT | FAN_NONBLOCK | FAN_CLOEXEC, O_RDONLY | O_CLOEXEC);
	sigset_t all, before;
	int ends[2];

	if (fanotify < 0)
		return NULL;
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0) {
		close(fanotify);
		return NULL;
	}

	struct open_holder *holder = g_new(struct open_holder, 1);

	*holder = (struct open_holder){ .fanotify = fanotify, .taker = ends[0], .giver = ends[1] };
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	holder->thread = g_thread_new("open-holder", holder_run, holder);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return holder;
}

void open_holder_free(struct open_holder *holder)
{
	struct open_event event;

	if (!holder)
		return;
	shutdown(holder->taker, SHUT_RDWR);
	g_thread_join(holder->thread);
	while (open_holder_next(holder, &event))
		open_holder_release(holder, &event);
	close(holder->fanotify);
	close(holder->taker);
	close(holder->giver);
	g_free(holder);
}

bool open_holder_add_file(struct open_holder *holder, const char *path)
{
	return fanotify_mark(holder->fanotify, FAN_MARK_ADD, FAN_OPEN_PERM | FAN_CLOSE, AT_FDCWD,
			     path) == 0;
}

bool open_holder_add_program(struct open_holder *holder, const char *path)
{
	return fanotify_mark(holder->fanotify, FAN_MARK_ADD, FAN_OPEN_EXEC_PERM, AT_FDCWD, path) ==
	       0;
}

void open_holder_exempt(struct open_holder *holder, pid_t process)
{
	g_atomic_int_set(&holder->exempt, process);
}

int open_holder_fd(const struct open_holder *holder)
{
	return holder->taker;
}

bool open_holder_next(struct open_holder *holder, struct open_event *event)
{
	return recv(holder->taker, event, sizeof(*event), MSG_DONTWAIT) == sizeof(*event);
}
