/* Preloaded into virtiofsd, to keep it from two things that only the real root may do. */
#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* It would drop them, which a user namespace forbids. */
int getgroups(int size __attribute__((unused)), gid_t list[] __attribute__((unused)))
{
	return 0;
}

/* The guest's overlay asks for O_NOATIME, which is refused on files that one does not own. */
int open_with_atime(int directory, const char *path, int flags) __asm__("__openat64_2");
int open_with_atime(int directory, const char *path, int flags)
{
	return (int)syscall(SYS_openat, directory, path, flags & ~O_NOATIME, 0);
}
