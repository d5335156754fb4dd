#include "record/host/write_guard.h"

#include <errno.h>
#include <fcntl.h>
#include <gelf.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/fanotify.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "lib/util/array.h"
#include "lib/util/inode.h"

#define WATCHED_EVENTS (FAN_OPEN_PERM | FAN_MODIFY)
#define LEASE_RETRY_MS 100
/* The kernel sends SIGIO just before the writer goes to sleep and can be found. */
#define WRITER_SEARCH_TIME (1 * G_TIME_SPAN_SECOND)
#define WRITER_SEARCH_PERIOD (10 * G_TIME_SPAN_MILLISECOND)
/* Opens are held no longer than the kernel lets a lease hold them (fs.lease-break-time). */
#define LONGEST_HOLD (45 * G_TIME_SPAN_SECOND)

struct guarded_file {
	int fd; /* for the lease, which changes flags that overlayfs on 5.10 checks at each read */
	int reader;
	struct stat status;
	char *checksum; /* of its code, while it has no lease; otherwise NULL */
};

struct write_guard {
	pid_t exempt;
	GArray *files;
	int lease_signals;
	int fanotify;	   /* -1 until it is needed */
	gint64 changed_at; /* 0 while no code has changed */
};

enum writer_kind {
	WRITER_NONE, /* its open did not wait, as that of touch(1) does not */
	WRITER_UNKNOWN,
	WRITER_KEEPS_CONTENT,
	WRITER_TRUNCATES,
};

struct write_guard *write_guard_new(pid_t exempt)
{
	struct write_guard *guard = g_new(struct write_guard, 1);
	sigset_t signals;

	sigemptyset(&signals);
	sigaddset(&signals, SIGIO);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	elf_version(EV_CURRENT);
	*guard = (struct write_guard){ .exempt = exempt,
				       .files = array_new(struct guarded_file),
				       .lease_signals = signalfd(-1, &signals, SFD_NONBLOCK),
				       .fanotify = -1 };
	return guard;
}

/* Closing the group allows the opens that it has not answered. */
static void fanotify_close(struct write_guard *guard)
{
	if (guard->fanotify >= 0)
		close(guard->fanotify);
	guard->fanotify = -1;
}

void write_guard_free(struct write_guard *guard)
{
	array_each (struct guarded_file, file, guard->files) {
		close(file->fd);
		close(file->reader);
		g_free(file->checksum);
	}
	fanotify_close(guard);
	close(guard->lease_signals);
	g_array_unref(guard->files);
	g_free(guard);
}

/* Covers the place and the bytes of each executable segment. */
static char *code_checksum(int fd)
{
	g_autoptr(GChecksum) checksum = g_checksum_new(G_CHECKSUM_SHA1);
	Elf *elf = elf_begin(fd, ELF_C_READ, NULL);
	GElf_Phdr segment;

	for (int i = 0; gelf_getphdr(elf, i, &segment); i++) {
		if (segment.p_type != PT_LOAD || !(segment.p_flags & PF_X))
			continue;

		Elf_Data *code = elf_getdata_rawchunk(elf, (int64_t)segment.p_offset,
						      segment.p_filesz, ELF_T_BYTE);

		g_checksum_update(checksum, (const guchar *)&segment, sizeof(segment));
		if (code)
			g_checksum_update(checksum, code->d_buf, (gssize)code->d_size);
	}
	elf_end(elf);
	return g_strdup(g_checksum_get_string(checksum));
}

static bool file_code_has_changed(const struct guarded_file *file)
{
	g_autofree char *checksum = file->checksum ? code_checksum(file->reader) : NULL;

	return g_strcmp0(checksum, file->checksum) != 0;
}

/* It fails with EAGAIN while the file is open for writing, or such an open waits. */
static bool file_lease(const struct guarded_file *file)
{
	return fcntl(file->fd, F_SETLEASE, F_RDLCK) == 0;
}

static bool file_watch(struct write_guard *guard, const struct guarded_file *file)
{
	if (guard->fanotify < 0)
		guard->fanotify = fanotify_init(FAN_CLASS_CONTENT | FAN_NONBLOCK, O_RDONLY);
	return fanotify_mark(guard->fanotify, FAN_MARK_ADD, WATCHED_EVENTS, file->fd, NULL) == 0;
}

void write_guard_add(struct write_guard *guard, int fd)
{
	g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", fd);
	struct guarded_file added = { .fd = -1, .reader = fd };
	bool wanted = fstat(fd, &added.status) == 0;

	array_each (struct guarded_file, file, guard->files)
		wanted &= !inode_is_same(&file->status, &added.status);
	wanted = wanted && (added.fd = open(path, O_RDONLY | O_CLOEXEC)) >= 0;
	if (wanted && !file_lease(&added)) {
		wanted = errno == EAGAIN && file_watch(guard, &added);
		added.checksum = wanted ? code_checksum(fd) : NULL;
	}
	if (wanted) {
		g_array_append_val(guard->files, added);
		return;
	}
	close(fd);
	if (added.fd >= 0)
		close(added.fd);
}

/* /proc/PID/syscall has the number and the arguments of the call that a task sleeps in. */
static enum writer_kind process_writer_kind(const char *pid)
{
	g_autofree char *path = g_strdup_printf("/proc/%s/syscall", pid);
	g_autofree char *text = NULL;
	g_auto(GStrv) words =
		g_strsplit(g_file_get_contents(path, &text, NULL, NULL) ? text : "", " ", -1);

	if (g_strv_length(words) < 4)
		return WRITER_UNKNOWN;

	gint64 call = g_ascii_strtoll(words[0], NULL, 10);

	if (call == SYS_openat)
		return g_ascii_strtoull(words[3], NULL, 16) & O_TRUNC ? WRITER_TRUNCATES
								      : WRITER_KEEPS_CONTENT;
	return WRITER_UNKNOWN;
}

/*
 * /proc/locks lists those who wait for a lease just after it:
 *
 *	1: LEASE  BREAKING  UNLCK 210 00:1a:37 0 EOF
 *	1: -> LEASE  BREAKER   WRITE 215 <none>:0 0 EOF
 */
static enum writer_kind file_waiting_writer(const struct guarded_file *file)
{
	g_autofree char *locks = NULL;
	g_autofree char *pattern =
		g_strdup_printf("LEASE +BREAKING .*:%ju .*\n.*BREAKER +WRITE (\\d+)",
				(uintmax_t)file->status.st_ino);
	g_autoptr(GRegex) regex = g_regex_new(pattern, G_REGEX_RAW, 0, NULL);
	g_autoptr(GMatchInfo) match = NULL;

	if (!g_file_get_contents("/proc/locks", &locks, NULL, NULL) ||
	    !g_regex_match(regex, locks, 0, &match))
		return WRITER_UNKNOWN;

	g_autofree char *pid = g_match_info_fetch(match, 1);

	return process_writer_kind(pid);
}

/* Asking again for a lease that is being broken does not renew it, but tells if a writer waits. */
static enum writer_kind file_find_writer(const struct guarded_file *file)
{
	gint64 deadline = g_get_monotonic_time() + WRITER_SEARCH_TIME;

	for (;; g_usleep(WRITER_SEARCH_PERIOD)) {
		enum writer_kind kind = file_lease(file) ? WRITER_NONE : file_waiting_writer(file);

		if (kind != WRITER_UNKNOWN || g_get_monotonic_time() >= deadline)
			return kind;
	}
}

/* Takes the lease back if the writers have gone. Returns false if the code may have changed. */
static bool file_renew_lease(struct write_guard *guard, struct guarded_file *file)
{
	if (!file_lease(file))
		return file_watch(guard, file);
	if (file_code_has_changed(file))
		return false;
	fanotify_mark(guard->fanotify, FAN_MARK_REMOVE, WATCHED_EVENTS, file->fd, NULL);
	g_clear_pointer(&file->checksum, g_free);
	return true;
}

/* Returns false if the code has changed, or is about to. */
static bool file_check(struct write_guard *guard, struct guarded_file *file)
{
	if (file->checksum)
		return file_renew_lease(guard, file);
	if (fcntl(file->fd, F_GETLEASE) == F_RDLCK)
		return true;

	enum writer_kind writer = file_find_writer(file);

	if (writer == WRITER_TRUNCATES || (writer != WRITER_NONE && !file_watch(guard, file)))
		return false;
	file->checksum = code_checksum(file->reader);
	fcntl(file->fd, F_SETLEASE, F_UNLCK);
	return file_renew_lease(guard, file);
}

/* The events are read before the code is, so that no open is allowed on an older comparison. */
static void events_answer(struct write_guard *guard)
{
	struct fanotify_event_metadata events[64];
	ssize_t size = read(guard->fanotify, events, sizeof(events));

	array_each (struct guarded_file, file, guard->files)
		if (size > 0 && !guard->changed_at && file_code_has_changed(file))
			guard->changed_at = g_get_monotonic_time();
	for (ssize_t i = 0; i < size / (ssize_t)sizeof(*events); i++) {
		struct fanotify_response response = { .fd = events[i].fd, .response = FAN_ALLOW };
		bool asks = events[i].mask & FAN_OPEN_PERM;

		/* An answer names its event by the descriptor, so a held one stays open. */
		if (asks && guard->changed_at && events[i].pid != guard->exempt)
			continue;
		if (asks)
			(void)!write(guard->fanotify, &response, sizeof(response));
		close(events[i].fd);
	}
}

static bool guard_has_unleased_file(const struct write_guard *guard)
{
	array_each (struct guarded_file, file, guard->files)
		if (file->checksum)
			return true;
	return false;
}

enum write_guard_event write_guard_wait(struct write_guard *guard, int fd)
{
	for (bool reported = guard->changed_at;;) {
		GPollFD fds[] = { { .fd = fd, .events = G_IO_IN },
				  { .fd = guard->lease_signals, .events = G_IO_IN },
				  { .fd = guard->fanotify, .events = G_IO_IN } };
		struct signalfd_siginfo signal;

		g_poll(fds, G_N_ELEMENTS(fds),
		       guard_has_unleased_file(guard) ? LEASE_RETRY_MS : -1);
		if (fds[0].revents)
			return WRITE_GUARD_READABLE;
		if (fds[1].revents)
			(void)!read(guard->lease_signals, &signal, sizeof(signal));
		if (fds[2].revents)
			events_answer(guard);
		array_each (struct guarded_file, file, guard->files)
			if (!guard->changed_at && !file_check(guard, file))
				guard->changed_at = g_get_monotonic_time();
		if (guard->changed_at && !reported)
			return WRITE_GUARD_CODE_CHANGES;
		if (reported && g_get_monotonic_time() > guard->changed_at + LONGEST_HOLD)
			fanotify_close(guard);
	}
}
