/*
 * The events, buffer instances and settings that a run adds to the kernel. Each is written to a
 * journal first, and is undone by session_end() or, after kill -9, by the watchdog.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>

#include "record/host/module_gate.h"

/* Checks for root and tracefs, catches signals, and removes what dead runs left. */
struct session *session_begin(GError **error);

/*
 * Removes the session's instances, with their triggers and filters, and then its events. Close
 * every descriptor on them first, those of perf_event_open() too. It does nothing the second time.
 */
bool session_end(struct session *session, GError **error);

/* The same, but it leaves the files of session_open_output(). Only session_end() may follow. */
bool session_restore_kernel(struct session *session, GError **error);

/* output_open(), with its private directory in the journal. Free it before the session ends. */
struct output *session_open_output(struct session *session, const char *path, GError **error);

/* Ends it if need be, with a notice in place of an error. */
void session_free(struct session *session);

typedef struct session Session;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Session, session_free)

/* A new name for a group of events, "linetrace_" and more. The session owns the string. */
const char *session_add_group(struct session *session, GError **error);

/* Reserves a name among live runs until the session ends. False if another has it. */
bool session_claim(struct session *session, const char *name);

/* Takes a group of the user's naming, which must be empty. */
bool session_claim_group(struct session *session, const char *group, GError **error);

/* Ends the session, but leaves that group, its only one, for `linetrace clean`. */
bool session_end_keeping(struct session *session, const char *group, GError **error);

/*
 * Takes over `fd`, a program that the group probes. Until the group is removed, an attempt to write
 * to the program waits, and ends the run as a signal does. False if `path` was another file when an
 * earlier group probed it.
 */
bool session_guard_program(struct session *session, const char *group, const char *path, int fd);

/* Adds a module to the session's gate, which is NULL until then. See module_gate_add(). */
bool session_gate_module(struct session *session, const struct map_object *module, GError **error);
struct module_gate *session_module_gate(const struct session *session);

/* Writes one definition, of a kprobe or a uprobe in one of its groups. Gives 0 or an errno. */
int session_define(struct session *session, bool user, const char *definition);

/* Deletes the group's events now. It turns them off in every instance first. */
bool session_remove_group(struct session *session, const char *group, GError **error);

/*
 * Makes a buffer instance, with tracing on and no events, and gives its name, which the session
 * owns. tracefs_instance_alloc(NULL, name) opens it for libtracefs.
 */
const char *session_add_instance(struct session *session, GError **error);

/* The same under a name of the user's, which no instance has yet. */
bool session_make_instance(struct session *session, const char *name, GError **error);

bool session_remove_instance(struct session *session, const char *name, GError **error);

/*
 * Between these, RCU grace periods are expedited, which makes turning off and deleting events a
 * hundred times as fast. They nest. The functions here and in install.h call them as needed.
 */
void session_expedite_rcu_begin(struct session *session);
void session_expedite_rcu_end(struct session *session);

/*
 * Until the session ends, kprobes stay breakpoints. A hit costs more, but thousands are armed ten
 * times as fast: the kernel's optimiser holds their lock while it waits for every task.
 */
void session_disable_kprobe_optimiser(struct session *session);

/* Up to this many, arming is quick enough without slowing everyone's kprobes. */
#define MOST_OPTIMISED_KPROBES 2000

/* For changes that the functions above do not cover. */
struct journal *session_journal(struct session *session);
