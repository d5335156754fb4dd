#include "record/count/ptrace/tracer_process.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/util/error.h"
#include "record/count/ptrace/breakpoint_image.h"

/* `killall linetrace` must not match it: the kernel would kill the traced programs with it. */
#define PROCESS_NAME "cover-tracer"

/* Each side has one. */
struct tracer_process {
	pid_t pid;
	int socket;
	int memory; /* a memfd that holds all tables */
	uint64_t memory_size;
	GArray *tables;	   /* of struct shared_table: those that this side has mapped */
	GHashTable *files; /* in the tracer: struct watched_file, by the offset of its table */
};

static void message_send(const struct tracer_process *process, enum tracer_message_kind kind,
			 int number, const char *path)
{
	struct tracer_message message = { .kind = kind, .number = number };

	g_strlcpy(message.path, path, sizeof(message.path));
	TEMP_FAILURE_RETRY(send(process->socket, &message,
				offsetof(struct tracer_message, path) + strlen(message.path) + 1,
				MSG_NOSIGNAL));
}

static bool table_map(struct tracer_process *process, struct shared_table *table)
{
	table->memory = mmap(NULL, table->size, PROT_READ | PROT_WRITE, MAP_SHARED, process->memory,
			     (off_t)table->offset);
	if (table->memory == MAP_FAILED)
		return false;
	g_array_append_val(process->tables, *table);
	return true;
}

static void client_gap(void *process, enum tracer_gap gap, const char *program)
{
	message_send(process, MESSAGE_GAP, gap, program);
}

/* Copies of a file get the same table. */
static void *client_file_open(void *data, const char *path)
{
	struct tracer_process *process = data;
	struct shared_table table;

	message_send(process, MESSAGE_FILE, 0, path);
	if (TEMP_FAILURE_RETRY(recv(process->socket, &table, sizeof(table), 0)) != sizeof(table) ||
	    !table.size)
		return NULL;

	void *key = GSIZE_TO_POINTER(table.offset);

	if (g_hash_table_contains(process->files, key))
		return g_hash_table_lookup(process->files, key);
	if (!table_map(process, &table)) {
		client_gap(process, GAP_UNREADABLE, path);
		return NULL;
	}
	g_hash_table_insert(process->files, key,
			    watched_file_new(breakpoint_table_view(table.memory)));
	return g_hash_table_lookup(process->files, key);
}

/* It must not keep linetrace's pipes open. All signals are blocked. */
static void tracer_main(struct tracer_process *process, pid_t child, pid_t parent)
{
	const struct tracer_client client = { .data = process,
					      .file_open = client_file_open,
					      .image_new = breakpoint_image_new,
					      .image_fork = breakpoint_image_fork,
					      .image_trap = breakpoint_image_trap,
					      .image_release = breakpoint_image_release,
					      .image_free = breakpoint_image_free,
					      .gap = client_gap };

	setsid();
	prctl(PR_SET_NAME, PROCESS_NAME);
	prctl(PR_SET_PDEATHSIG, SIGTERM);
	if (getppid() != parent)
		return;
	dup2(process->socket, STDIN_FILENO);
	dup2(process->memory, STDOUT_FILENO);
	closefrom(STDERR_FILENO + 1);
	process->socket = STDIN_FILENO;
	process->memory = STDOUT_FILENO;
	process->files = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)watched_file_free);

	struct tracer *tracer = tracer_attach(child, &client);

	message_send(process, MESSAGE_ATTACHED, tracer ? 0 : errno, "");
	if (tracer)
		tracer_run(tracer);
	message_send(process, MESSAGE_FINISHED, 0, "");
	g_hash_table_unref(process->files);
}

static bool fail_to_attach(pid_t child, int cause, GError **error)
{
	g_autofree char *status = tracee_read_status(child);
	g_autofree char *yama = NULL;
	uint64_t other = status_number(status, "TracerPid", 0, 10);

	g_file_get_contents("/proc/sys/kernel/yama/ptrace_scope", &yama, NULL, NULL);
	if (other)
		return fail(error,
			    "ptrace is forbidden: process %" G_GUINT64_FORMAT
			    " already traces linetrace's children\n"
			    "  run linetrace outside of strace, a debugger or another linetrace",
			    other);
	if (yama && *yama >= '2')
		return fail(
			error, "ptrace is forbidden: kernel.yama.ptrace_scope is %c\n  %s", *yama,
			*yama == '2'
				? "set it to 1, or run with CAP_SYS_PTRACE"
				: "that holds until the next boot; --backend probes needs no ptrace, but root and -L");
	return fail(
		error, "ptrace is forbidden here (%s)\n  %s", g_strerror(cause),
		status_number(status, "Seccomp", 0, 10)
			? "a seccomp filter may be the cause: in Docker, add --cap-add SYS_PTRACE"
			: "a security module or an emulator may be the cause");
}

static bool tracer_process_fork(struct tracer_process *process, pid_t child, GError **error)
{
	pid_t parent = getpid();
	sigset_t all, mask;
	int sockets[2];

	process->memory = memfd_create("breakpoints", MFD_CLOEXEC);
	if (process->memory < 0 || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, sockets))
		return fail(error, "cannot start the tracer: %s", g_strerror(errno));
	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, &mask);
	process->pid = fork();
	if (process->pid == 0) {
		close(sockets[0]);
		process->socket = sockets[1];
		tracer_main(process, child, parent);
		_exit(EXIT_SUCCESS);
	}

	int cause = errno;

	sigprocmask(SIG_SETMASK, &mask, NULL);
	close(sockets[1]);
	process->socket = sockets[0];
	return process->pid > 0 || fail(error, "cannot start the tracer: %s", g_strerror(cause));
}

struct tracer_process *tracer_process_start(pid_t child, GError **error)
{
	struct tracer_process *process = g_new(struct tracer_process, 1);
	struct tracer_message message;

	*process = (struct tracer_process){ .socket = -1,
					    .memory = -1,
					    .tables = array_new(struct shared_table) };
	if (tracer_process_fork(process, child, error)) {
		/* A seccomp filter can kill the caller of a forbidden system call. */
		int cause = tracer_process_receive(process, &message) ? message.number : EPERM;

		if (!cause)
			return process;
		fail_to_attach(child, cause, error);
	}
	tracer_process_free(process);
	return NULL;
}

void tracer_process_free(struct tracer_process *process)
{
	if (!process)
		return;
	if (process->socket >= 0)
		close(process->socket);
	if (process->pid > 0) {
		tracer_process_stop(process);
		TEMP_FAILURE_RETRY(waitpid(process->pid, NULL, 0));
	}
	if (process->memory >= 0)
		close(process->memory);
	array_each (struct shared_table, table, process->tables)
		munmap(table->memory, table->size);
	g_array_unref(process->tables);
	g_free(process);
}

int tracer_process_fd(const struct tracer_process *process)
{
	return process->socket;
}

bool tracer_process_receive(struct tracer_process *process, struct tracer_message *message)
{
	return TEMP_FAILURE_RETRY(recv(process->socket, message, sizeof(*message), 0)) > 0;
}

bool tracer_process_allocate(struct tracer_process *process, size_t size,
			     struct shared_table *table, GError **error)
{
	uint64_t page = sysconf(_SC_PAGESIZE);

	*table = (struct shared_table){ .offset = process->memory_size, .size = size };
	process->memory_size += (size + page - 1) / page * page;
	return (ftruncate(process->memory, (off_t)process->memory_size) == 0 &&
		table_map(process, table)) ||
	       fail(error, "cannot make room for breakpoints: %s", g_strerror(errno));
}

void tracer_process_answer(struct tracer_process *process, struct shared_table table)
{
	TEMP_FAILURE_RETRY(send(process->socket, &table, sizeof(table), MSG_NOSIGNAL));
}

void tracer_process_stop(struct tracer_process *process)
{
	kill(process->pid, SIGTERM);
}
