#include "record/host/signals.h"

#include <errno.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "lib/util/error.h"
#include "lib/util/output.h"

static const int stop_signals[] = { SIGINT, SIGTERM, SIGHUP, SIGQUIT };

static volatile sig_atomic_t received, receiver, first_signal;
static int wake_fd = -1;
static sigset_t caught;
static void (*early_handler)(int number);

static void wake(void)
{
	int saved = errno;

	eventfd_write(wake_fd, 1);
	errno = saved;
}

static void on_stop(int number, siginfo_t *info, void *context G_GNUC_UNUSED)
{
	int saved = errno;
	/* The terminal sends its keys to the whole process group. */
	bool has_it =
		info->si_code == SI_KERNEL && number != SIGHUP && getpgid(receiver) == getpgrp();

	if (receiver && !has_it)
		kill(receiver, number);
	if (!received)
		first_signal = number;
	received++;
	errno = saved;
	wake();
}

/* The watchdog sends SIGIO. */
static void on_overwrite(int number G_GNUC_UNUSED, siginfo_t *info G_GNUC_UNUSED,
			 void *context G_GNUC_UNUSED)
{
	static const char message[] = "linetrace: a probed program is being overwritten, so "
				      "tracing ends here\n";
	int saved = errno;

	received++;
	(void)!write(STDERR_FILENO, message, sizeof(message) - 1);
	errno = saved;
	wake();
}

static void on_child(int number G_GNUC_UNUSED, siginfo_t *info G_GNUC_UNUSED,
		     void *context G_GNUC_UNUSED)
{
	wake();
}

static void signal_catch(int number, void (*handler)(int, siginfo_t *, void *))
{
	struct sigaction action = { .sa_sigaction = handler, .sa_flags = SA_SIGINFO | SA_RESTART };
	struct sigaction before;

	sigaction(number, NULL, &before);
	/* nohup is obeyed. A shell's `&` ignores SIGINT too, but scripts still stop us with it. */
	if (before.sa_handler == SIG_IGN && number == SIGHUP)
		return;
	sigaddset(&caught, number);
	sigfillset(&action.sa_mask);
	sigaction(number, &action, NULL);
}

static void on_early_stop(int number, siginfo_t *info G_GNUC_UNUSED, void *context G_GNUC_UNUSED)
{
	early_handler(number);
}

void signals_catch_early(void (*handler)(int number))
{
	early_handler = handler;
	for (size_t i = 0; i < G_N_ELEMENTS(stop_signals); i++)
		signal_catch(stop_signals[i], on_early_stop);
}

void signals_catch(void)
{
	if (wake_fd >= 0)
		return;
	wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	for (size_t i = 0; i < G_N_ELEMENTS(stop_signals); i++)
		signal_catch(stop_signals[i], on_stop);
	signal_catch(SIGIO, on_overwrite);
	signal_catch(SIGCHLD, on_child);
	sigprocmask(SIG_UNBLOCK, &caught, NULL);
	output_set_signal_counter(signals_count);
}

void signals_forget(void)
{
	for (int number = 1; number < NSIG; number++)
		if (sigismember(&caught, number) == 1)
			signal(number, SIG_DFL);
}

unsigned int signals_count(void)
{
	return received;
}

int signals_first(void)
{
	return first_signal;
}

bool signals_check(const char *doing, GError **error)
{
	return !received || fail_with(error, ERROR_INTERRUPTED, "interrupted while %s", doing);
}

void signals_pass_to(pid_t pid)
{
	receiver = pid;
}

int signals_poll(GPollFD *fds, unsigned int count, int timeout_ms)
{
	g_autofree GPollFD *all = g_new0(GPollFD, count + 1);
	eventfd_t ignored;
	int ready = 0;

	for (unsigned int i = 0; i < count; i++)
		all[i] = (GPollFD){ .fd = fds[i].fd, .events = fds[i].events };
	all[count] = (GPollFD){ .fd = wake_fd, .events = G_IO_IN };
	g_poll(all, count + 1, timeout_ms);
	if (all[count].revents)
		eventfd_read(wake_fd, &ignored);
	for (unsigned int i = 0; i < count; i++) {
		fds[i].revents = all[i].revents;
		ready += all[i].revents != 0;
	}
	return ready;
}
