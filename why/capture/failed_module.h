/*
 * A module whose init function fails is freed at once, and each attempt loads it somewhere else. So
 * the recording gives it one made-up place for all runs, and its events are moved there.
 */
#pragma once

#include "why/capture/call_log.h"

/* What a probe reads of a module as its init function is about to be called. */
struct module_load {
	char name[64]; /* "" if there was none */
	uint64_t text, init;
};

/*
 * Moves the addresses that are in the module, and adds it to `failed` unless it is there. It does
 * nothing if the module's file is not found.
 */
void failed_module_move_events(struct kernel_code *code, const struct module_load *load,
			       struct kernel_layout *failed, GArray *events);

/* Adds the modules of `failed` that a layout lacks. */
void failed_modules_add_to(struct kernel_layout *layout, const struct kernel_layout *failed);
