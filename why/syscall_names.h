/* The names of errors and of system calls. */
#pragma once

#include "debuginfo/object.h"
#include "lib/util/errno_names.h"

struct errno_name {
	char text[32];
};

/* Like "EINVAL", also for the kernel's own errors; else like "errno 600". */
struct errno_name errno_name(int error);

/* Takes a name in either case, or a number. 0 if it is neither. */
int errno_parse(const char *text);

/* Whether it only tells the kernel to start the call again after a signal. */
bool errno_restarts(int error);

/* The system call that a kernel function such as __x64_sys_write starts, or NULL. */
const char *syscall_of_handler(const char *symbol);

/* Whether failures can be reported under this name. */
bool syscall_exists(struct object *kernel, const char *name);

/* Whether the function is one of the layers that SYSCALL_DEFINE makes. */
bool function_wraps_syscall(const char *name);
