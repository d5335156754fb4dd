/*
 * Preloaded, it answers EINVAL to the first REFUSALS definitions of site 0, as a kernel does that
 * knows of an obstacle that the planner does not. All else goes to the kernel.
 *
 * build librefuse.so: gcc -O2 -shared -fPIC
 */
#define _GNU_SOURCE
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

ssize_t write(int fd, const void *data, size_t size)
{
	static const char site[] = " site=\\0:";
	static int refused;

	if (memmem(data, size, site, strlen(site)) && refused++ < atoi(getenv("REFUSALS"))) {
		errno = EINVAL;
		return -1;
	}
	return syscall(SYS_write, fd, data, size);
}
