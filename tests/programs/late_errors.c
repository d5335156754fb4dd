/* Failures that a system call's result does not show, or that the kernel explains in a log. */
#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/bpf.h>
#include <linux/io_uring.h>
#include <linux/mount.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

static int connect_later(const char *host)
{
	struct sockaddr_in address = { .sin_family = AF_INET, .sin_port = htons(9) };
	struct pollfd socket_fd = { socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0), POLLOUT, 0 };
	socklen_t size = sizeof(int);
	int error = 0;

	inet_pton(AF_INET, host, &address.sin_addr);
	if (connect(socket_fd.fd, (struct sockaddr *)&address, sizeof(address)) &&
	    errno != EINPROGRESS)
		return errno;
	poll(&socket_fd, 1, 60000);
	getsockopt(socket_fd.fd, SOL_SOCKET, SO_ERROR, &error, &size);
	return error;
}

static int open_by_ring(const char *path)
{
	struct io_uring_params sizes = { 0 };
	int ring = syscall(SYS_io_uring_setup, 1, &sizes);
	char *queues =
		mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, ring, IORING_OFF_SQ_RING);
	struct io_uring_sqe *request =
		mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, ring, IORING_OFF_SQES);

	if (queues == MAP_FAILED || request == MAP_FAILED)
		return errno;
	*request = (struct io_uring_sqe){ .opcode = IORING_OP_OPENAT,
					  .fd = AT_FDCWD,
					  .addr = (unsigned long)path,
					  .open_flags = O_WRONLY };
	*(unsigned int *)(queues + sizes.sq_off.tail) = 1;
	if (syscall(SYS_io_uring_enter, ring, 1, 1, IORING_ENTER_GETEVENTS, NULL, 0) < 0)
		return errno;
	return -((struct io_uring_cqe *)(queues + sizes.cq_off.cqes))->res;
}

static int load_program_without_result(void)
{
	static char log[4096];
	struct bpf_insn leave = { .code = BPF_JMP | BPF_EXIT };
	union bpf_attr program = { .prog_type = BPF_PROG_TYPE_SOCKET_FILTER,
				   .insns = (unsigned long)&leave,
				   .insn_cnt = 1,
				   .license = (unsigned long)"GPL",
				   .log_buf = (unsigned long)log,
				   .log_size = sizeof(log),
				   .log_level = 1 };

	return syscall(SYS_bpf, BPF_PROG_LOAD, &program, sizeof(program)) < 0 ? errno : 0;
}

static int configure_tmpfs(const char *size)
{
	int context = syscall(SYS_fsopen, "tmpfs", 0);

	return syscall(SYS_fsconfig, context, FSCONFIG_SET_STRING, "size", size, 0) < 0 ? errno : 0;
}

int main(int argc, char **argv)
{
	int error = EINVAL;

	if (argc == 3 && !strcmp(argv[1], "connect"))
		error = connect_later(argv[2]);
	else if (argc == 3 && !strcmp(argv[1], "ring"))
		error = open_by_ring(argv[2]);
	else if (argc == 3 && !strcmp(argv[1], "fsconfig"))
		error = configure_tmpfs(argv[2]);
	else if (argc == 2 && !strcmp(argv[1], "bpf"))
		error = load_program_without_result();
	fprintf(stderr, "%s\n", strerror(error));
	return !!error;
}
