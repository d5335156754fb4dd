/*
 * Makes system calls fail through the 32-bit ABI, and one through the native ABI in between. It
 * needs no C library, and so no 32-bit one.
 *
 * build compat_calls: gcc -O2 -g -static -nostdlib -no-pie -fno-pie -fno-stack-protector
 */
#include <asm/unistd.h>
#include <linux/errno.h>
#include <linux/filter.h>
#include <linux/prctl.h>
#include <linux/seccomp.h>

/* Beside each number is the 64-bit call that has it. */
#define I386_WRITE 4	    /* stat */
#define I386_CLOSE 6	    /* lstat */
#define I386_CHDIR 12	    /* brk */
#define I386_BREAK 17	    /* pread64; the 32-bit call is not implemented */
#define I386_FSTAT64 197    /* removexattr */
#define I386_FGETXATTR 231  /* exit_group */
#define I386_EXIT_GROUP 252 /* ioprio_get */
#define I386_DUP3 330	    /* pkey_alloc */

static void call32(long number, long first, long second, long third)
{
	__asm__ volatile("int $0x80"
			 : "+a"(number)
			 : "b"(first), "c"(second), "d"(third), "S"(0)
			 : "memory", "r8", "r9", "r10", "r11");
}

static void call64(long number, long first, long second, long third)
{
	__asm__ volatile("syscall"
			 : "+a"(number)
			 : "D"(first), "S"(second), "d"(third)
			 : "memory", "rcx", "r11");
}

/* A call that seccomp denies runs no handler, so only its number can name it. */
static struct sock_filter deny_chdir[] = {
	BPF_STMT(BPF_LD | BPF_W | BPF_ABS, __builtin_offsetof(struct seccomp_data, nr)),
	BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, I386_CHDIR, 1, 0),
	BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, __NR_chdir, 0, 1),
	BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
	BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
};
static struct sock_fprog filter = { sizeof(deny_chdir) / sizeof(*deny_chdir), deny_chdir };
static volatile char message[] = "dup3: Invalid argument\n";

void _start(void)
{
	call32(I386_FGETXATTR, -1, (long)"user.x", 0);
	call64(__NR_prctl, PR_SET_SECCOMP, SECCOMP_MODE_FILTER, (long)&filter);
	call32(I386_CHDIR, (long)"/", 0, 0);
	call64(__NR_chdir, (long)"/", 0, 0);
	call32(I386_BREAK, 0, 0, 0);
	call32(I386_FSTAT64, -1, 0, 0);
	call32(I386_DUP3, 1, 1, 0);
	/* Only the message shows that dup3() is the failure that matters, and not this one. */
	call32(I386_CLOSE, -1, 0, 0);
	message[0] = 'd'; /* a probe cannot read a page that has yet to be touched */
	call32(I386_WRITE, 2, (long)message, sizeof(message) - 1);
	call32(I386_EXIT_GROUP, 1, 0, 0);
}
