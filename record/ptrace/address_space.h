/* Tracks which files an address space has loaded, and keeps hooks and the client's images in them.
 */
#pragma once

#include "record/ptrace/hooks.h"
#include "record/ptrace/tracer.h"

/* What is known of each file that any process has loaded. */
struct file_cache *file_cache_new(const struct tracer_client *client);
void file_cache_free(struct file_cache *files);

/* It is counted by g_rc_box. */
struct address_space {
	const struct tracer_client *client;
	int memory; /* /proc/PID/mem, or -1 */
	GArray *mappings;
	unsigned int tasks;
	bool instrumented; /* it has had an image, so it has the HOOK_SIGNALS too */
	bool released;	   /* it has no breakpoints any more, and its tasks are to be detached */
};

/* It has nothing loaded. Check `memory`. */
struct address_space *address_space_new(const struct tracer_client *client, pid_t tid);
void address_space_unref(struct address_space *space);

bool address_space_open_memory(struct address_space *space, pid_t tid);

/* Gives a new address space what fork() has copied from `parent`. */
void address_space_inherit(struct address_space *space, const struct address_space *parent);

/* Takes in the files that have been loaded and unloaded. False if /proc does not say. */
bool address_space_update(struct address_space *space, struct file_cache *files, pid_t tid);

/* Removes every breakpoint. `tid` is any of its threads, which need not be stopped. */
void address_space_release(struct address_space *space, pid_t tid);

/* The hook at a run-time address, or NULL. It sets the run-time address to resume at. */
const struct hook *address_space_find_hook(const struct address_space *space, uint64_t address,
					   uint64_t *resume);

/* Offers the client a trap. Its address and `resume` are run-time ones here. */
bool address_space_offer_trap(const struct address_space *space, struct trap trap,
			      uint64_t *resume);

/* The run-time address of any system call instruction, or 0. */
uint64_t address_space_find_syscall(const struct address_space *space);
