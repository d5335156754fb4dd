/*
 * Kernel-wide settings that runs change for a while. Several runs can hold one at once: the first
 * saves its value, and the last puts that back, as does the next run if they all died.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>

enum setting {
	SETTING_EXPEDITED_RCU,
	SETTING_PLAIN_KPROBES,	  /* breakpoints are not rewritten into jumps */
	SETTING_KERNEL_ADDRESSES, /* root can see them in /proc/kallsyms */
	SETTINGS
};

/* Gives a descriptor for setting_release(). A run works without them, so -1 is no error. */
int setting_hold(enum setting setting);
void setting_release(enum setting setting, int hold);

/* Adds to `found` a line for each that only dead runs hold, and with `restore` puts it back. */
void settings_sweep(bool restore, GPtrArray *found);
