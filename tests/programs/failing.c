/*
 * Makes one system call fail for a known reason: failing SCENARIO.
 * Prints "SCENARIO: ERRNO" and exits 1 when it failed as planned, 2 otherwise.
 *
 * build failing: gcc -O2 -g -D_GNU_SOURCE
 */
#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

static long write_uid_map(const char *text)
{
	if (unshare(CLONE_NEWUSER))
		return 0;
	return write(open("/proc/self/uid_map", O_WRONLY), text, strlen(text));
}

static long uidmap_zero_count(void)
{
	return write_uid_map("0 0 0\n");
}

static long uidmap_overlap(void)
{
	return write_uid_map("0 0 10\n5 100 10\n");
}

static long pipe2_flags(void)
{
	return pipe2((int[2]){ 0 }, O_APPEND);
}

static long mount_tmpfs_size(void)
{
	return mount("none", "/mnt", "tmpfs", 0, "size=1x");
}

static long tcp_keepidle(void)
{
	int seconds = 0;

	return setsockopt(socket(AF_INET, SOCK_STREAM, 0), IPPROTO_TCP, TCP_KEEPIDLE, &seconds,
			  sizeof(seconds));
}

static long openat2_mode(void)
{
	struct open_how how = { .flags = O_RDONLY, .mode = 0644 };

	return syscall(SYS_openat2, AT_FDCWD, "/", &how, sizeof(how));
}

static const struct {
	const char *name;
	long (*run)(void);
} scenarios[] = {
	{ "uidmap_zero_count", uidmap_zero_count },
	{ "uidmap_overlap", uidmap_overlap },
	{ "pipe2_flags", pipe2_flags },
	{ "mount_tmpfs_size", mount_tmpfs_size },
	{ "tcp_keepidle", tcp_keepidle },
	{ "openat2_mode", openat2_mode },
};

int main(int argc, char **argv)
{
	for (size_t i = 0; argc == 2 && i < sizeof(scenarios) / sizeof(*scenarios); i++) {
		if (!strcmp(argv[1], scenarios[i].name) && scenarios[i].run() < 0) {
			printf("%s: %s\n", argv[1], strerrorname_np(errno));
			return 1;
		}
	}
	return 2;
}
