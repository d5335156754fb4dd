/*
 * Follows a process and all its descendants with ptrace: through threads, fork, vfork, exec, dlopen
 * and dlclose. A client puts breakpoints in the files that they load. The tracer passes on their
 * signals and job control, repairs what a breakpoint does to their signal state, and detaches from
 * them only once no breakpoint is left. If the tracer is killed, the kernel kills them too.
 *
 * It waits for any child and takes over SIGCHLD and SIGTERM, so give it a process of its own.
 */
#pragma once

#include "record/ptrace/tracee.h"

/* The memory that some threads share. */
struct address_space;

bool address_space_read(const struct address_space *space, uint64_t address, void *bytes,
			size_t size);
/* It can write to code. The file is not changed. */
bool address_space_write(const struct address_space *space, uint64_t address, const void *bytes,
			 size_t size);

enum trap_kind {
	TRAP_EXECUTED, /* a trap instruction at the address has fired */
	TRAP_POSSIBLE, /* the same, if one is there now: its SIGTRAP may have merged with another */
	TRAP_ARRIVED,  /* the thread is about to execute the address, or got SIGILL there */
};

struct trap {
	enum trap_kind kind;
	pid_t tid;
	uint64_t address; /* at link time */
	const struct tracee_registers *registers;
	bool has_siblings;    /* other threads run in this address space */
	bool *start_stepping; /* a client with thread_step() may set it for TRAP_EXECUTED */
};

/* Why some code may have run unseen. */
enum tracer_gap {
	GAP_USES_PTRACE, /* a process was released so that another tracer could have it */
	GAP_LEAK_CHECK,	 /* the same, for a tracer in the process itself, as LeakSanitizer's is */
	GAP_PRIVILEGED,	 /* a set-user-ID program was released so that it got its privileges */
	GAP_UNREADABLE,	 /* a process's memory or its list of libraries cannot be read */
	GAP_OUTLIVED,	 /* a process with an image still ran when tracing ended */
};

/* An image is the client's state for one file in one address space. */
struct tracer_client {
	void *data;
	/* Called once for each program or library. NULL means that it needs no breakpoints. */
	void *(*file_open)(void *data, const char *path);
	/*
	 * The file has been loaded `bias` bytes above its link-time addresses. The memory may still
	 * have the breakpoints of a parent that is not known.
	 */
	void *(*image_new)(void *file, struct address_space *space, uint64_t bias);
	/*
	 * The process has forked. Unless `quiescent`, other threads were running, and the child may
	 * have the breakpoints of an earlier moment.
	 */
	void *(*image_fork)(void *image, struct address_space *child, bool quiescent);
	/* False if the trap is not the client's. Else it sets the link-time address to resume at.
	 */
	bool (*image_trap)(void *image, const struct trap *trap, uint64_t *resume);
	/* Removes all breakpoints for good. Traps that have fired already are still reported. */
	void (*image_release)(void *image);
	void (*image_free)(void *image);
	/* Called before each instruction of a thread that steps. False lets it run freely again. */
	bool (*thread_step)(void *data, const struct address_space *space, pid_t tid,
			    const struct tracee_registers *registers);
	void (*gap)(void *data, enum tracer_gap gap, const char *program);
};

/* Attaches to a child of our parent, before its exec. Gives NULL with errno set if it may not. */
struct tracer *tracer_attach(pid_t pid, const struct tracer_client *client);

/*
 * Traces until every process has exited. After a SIGTERM, it releases those that are left and
 * returns. It frees the tracer.
 */
void tracer_run(struct tracer *tracer);
