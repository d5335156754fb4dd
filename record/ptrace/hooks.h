/*
 * Finds where a file needs the tracer's own, permanent breakpoints. They stand in for tracing every
 * system call, which would slow a program down several times, and for a seccomp filter, which could
 * never be removed again.
 */
#pragma once

#include "arch/breakpoints.h"
#include "record/ptrace/program_text.h"

enum hook_kind {
	HOOK_LOADER,  /* _dl_debug_state(), which the loader calls when its libraries change */
	HOOK_SIGNALS, /* before rt_sigaction or rt_sigprocmask */
	HOOK_PTRACE,  /* before a system call that starts another tracer */
};

/*
 * The hook of a system call replaces the instruction that loads its number, which the tracer can
 * carry out itself. So a hook never has to be lifted, and other threads cannot slip past it.
 */
struct hook {
	uint64_t address; /* at link time, as are the others */
	uint64_t resume;  /* where the thread goes on */
	uint32_t kind;
	uint32_t syscall;
	bool arguments_ready;		 /* the system call is the next instruction */
	bool in_notifier;		 /* it is the trap of struct notifier_code */
	uint8_t removed[MAX_PATCH_SIZE]; /* what takes its place when it is removed */
};

struct file_hooks {
	GArray *hooks;		      /* of struct hook, by address */
	uint64_t syscall_instruction; /* any one, or 0 */
	/* Where _dl_debug_state() is, and the room for a notifier to replace it. Either may be 0.
	 */
	uint64_t loader_function, notifier;
};

struct file_hooks hooks_find(struct program_text *text);
