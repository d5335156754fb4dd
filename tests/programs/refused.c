/*
 * Makes system calls fail for the reasons in tests/scenarios/scenarios.tsv: refused SCENARIO...
 * Each runs in a process that is named after it. Exits 1 if all failed, and 2 otherwise.
 *
 * build refused: gcc -O2 -g -D_GNU_SOURCE
 */
#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/bpf.h>
#include <linux/filter.h>
#include <linux/if.h>
#include <linux/if_tun.h>
#include <linux/seccomp.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/msg.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

static int ends[2];

static int udp(void)
{
	return socket(AF_INET, SOCK_DGRAM, 0);
}

static int tcp(void)
{
	return socket(AF_INET, SOCK_STREAM, 0);
}

static long write_file(const char *path, const char *text)
{
	return write(open(path, O_WRONLY), text, strlen(text));
}

static long bind_foreign(void)
{
	struct sockaddr_in address = { AF_INET, 0, { inet_addr("192.0.2.1") }, { 0 } };

	return bind(udp(), (struct sockaddr *)&address, sizeof(address));
}

static long connect_closed(void)
{
	struct sockaddr_in address = { AF_INET, htons(1), { htonl(INADDR_LOOPBACK) }, { 0 } };

	return connect(tcp(), (struct sockaddr *)&address, sizeof(address));
}

static long connect_file(void)
{
	struct sockaddr_un address = { AF_UNIX, "/dev/null" };

	return connect(socket(AF_UNIX, SOCK_STREAM, 0), (struct sockaddr *)&address,
		       sizeof(address));
}

static long listen_udp(void)
{
	return listen(udp(), 1);
}

static long send_nowhere(void)
{
	return send(udp(), "x", 1, 0);
}

static long recv_empty(void)
{
	return recv(udp(), (char[1]){ 0 }, 1, MSG_DONTWAIT);
}

static long socket_family(void)
{
	return socket(1000, SOCK_STREAM, 0);
}

static long tcp_option(void)
{
	return setsockopt(tcp(), IPPROTO_TCP, 999, &(int){ 1 }, sizeof(int));
}

static long tcp_congestion(void)
{
	return setsockopt(tcp(), IPPROTO_TCP, TCP_CONGESTION, "nosuch", 6);
}

static long tun_type(void)
{
	return ioctl(open("/dev/net/tun", O_RDWR), TUNSETIFF, &(struct ifreq){ 0 });
}

static long pipe_ioctl(void)
{
	return pipe(ends) ?: ioctl(ends[0], 0x1234, 0);
}

static long pipe_broken(void)
{
	signal(SIGPIPE, SIG_IGN);
	return pipe(ends) ?: close(ends[0]) ?: write(ends[1], "x", 1);
}

static long pipe_empty(void)
{
	return pipe2(ends, O_NONBLOCK) ?: read(ends[0], (char[1]){ 0 }, 1);
}

static long pipe_seek(void)
{
	return pipe(ends) ?: lseek(ends[0], 1, SEEK_SET);
}

static long mmap_empty(void)
{
	return (long)mmap(NULL, 0, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

static long mprotect_file(void)
{
	void *page = mmap(NULL, 1, PROT_READ, MAP_SHARED, open("/proc/self/exe", O_RDONLY), 0);

	return mprotect(page, 1, PROT_WRITE);
}

static long memfd_sealed(void)
{
	int fd = memfd_create("sealed", MFD_ALLOW_SEALING);

	return fcntl(fd, F_ADD_SEALS, F_SEAL_GROW) ?: ftruncate(fd, 1);
}

static long epoll_twice(void)
{
	struct epoll_event event = { .events = EPOLLIN };
	int poller = epoll_create1(0), fd = udp();

	return epoll_ctl(poller, EPOLL_CTL_ADD, fd, &event)
		       ?: epoll_ctl(poller, EPOLL_CTL_ADD, fd, &event);
}

static long inotify_none(void)
{
	return inotify_rm_watch(inotify_init(), 7);
}

static long timerfd_clock(void)
{
	return timerfd_create(CLOCK_PROCESS_CPUTIME_ID, 0);
}

static long catch_sigkill(void)
{
	return sigaction(SIGKILL, &(struct sigaction){ .sa_handler = SIG_IGN }, NULL);
}

static long dup3_same(void)
{
	return dup3(1, 1, 0);
}

static long rlimit_order(void)
{
	return setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 20, 10 });
}

static long clone_thread(void)
{
	return syscall(SYS_clone, CLONE_THREAD, 0, 0, 0, 0);
}

static long msgget_none(void)
{
	return msgget(0x1234, 0);
}

static long bpf_key_size(void)
{
	union bpf_attr map = {
		.map_type = BPF_MAP_TYPE_ARRAY, .key_size = 8, .value_size = 4, .max_entries = 1
	};

	return syscall(SYS_bpf, BPF_MAP_CREATE, &map, sizeof(map));
}

static long sysctl_range(void)
{
	return write_file("/proc/sys/vm/swappiness", "999");
}

static long uidmap_other(void)
{
	return unshare(CLONE_NEWUSER) ?: write_file("/proc/self/uid_map", "0 1000 5\n");
}

static long open_directory(void)
{
	return open("/dev", O_WRONLY);
}

static long pidfd_flags(void)
{
	return syscall(SYS_pidfd_open, 1, 1);
}

static long msync_both(void)
{
	return msync(NULL, 0, MS_SYNC | MS_ASYNC);
}

static long sleep_fault(void)
{
	return syscall(SYS_nanosleep, 1, NULL);
}

static long seccomp_denial(void)
{
	struct sock_filter rules[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_chdir, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};

	return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){ 4, rules })
		       ?: chdir("/");
}

/* clang-format off */
#define SCENARIO(name) { #name, name }
/* clang-format on */

static const struct {
	const char *name;
	long (*run)(void);
} scenarios[] = {
	SCENARIO(bind_foreign),	 SCENARIO(connect_closed), SCENARIO(connect_file),
	SCENARIO(listen_udp),	 SCENARIO(send_nowhere),   SCENARIO(recv_empty),
	SCENARIO(socket_family), SCENARIO(tcp_option),	   SCENARIO(tcp_congestion),
	SCENARIO(tun_type),	 SCENARIO(pipe_ioctl),	   SCENARIO(pipe_broken),
	SCENARIO(pipe_empty),	 SCENARIO(pipe_seek),	   SCENARIO(mmap_empty),
	SCENARIO(mprotect_file), SCENARIO(memfd_sealed),   SCENARIO(epoll_twice),
	SCENARIO(inotify_none),	 SCENARIO(timerfd_clock),  SCENARIO(catch_sigkill),
	SCENARIO(dup3_same),	 SCENARIO(rlimit_order),   SCENARIO(clone_thread),
	SCENARIO(msgget_none),	 SCENARIO(bpf_key_size),   SCENARIO(sysctl_range),
	SCENARIO(uidmap_other),	 SCENARIO(open_directory), SCENARIO(seccomp_denial),
	SCENARIO(pidfd_flags),	 SCENARIO(msync_both),	   SCENARIO(sleep_fault),
};

static int scenario_fails(const char *name)
{
	int status = 0;

	if (fork() == 0) {
		prctl(PR_SET_NAME, name);
		for (size_t i = 0; i < sizeof(scenarios) / sizeof(*scenarios); i++)
			if (!strcmp(name, scenarios[i].name))
				_exit(scenarios[i].run() < 0);
		_exit(0);
	}
	wait(&status);
	return WEXITSTATUS(status);
}

int main(int argc, char **argv)
{
	int status = 1;

	for (int i = 1; i < argc; i++)
		if (!scenario_fails(argv[i]))
			status = 2;
	return status;
}
