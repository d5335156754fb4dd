/*
 * Keeps a module's probes disarmed unless the build that they were planned for is loaded, or is
 * about to be. The kernel plants them, unchecked, in any module of that name that loads.
 *
 * fanotify holds each open of the module's file while the probes are armed, so they see its init
 * function. They are disarmed again when the file is closed with no module loaded, or when the
 * module is freed. Each start of insmod or modprobe is held until that has been done.
 */
#pragma once

#include "lib/map/map.h"

/* Whether it is a module that is not loaded, or one from outside the kernel's tree. */
bool module_needs_gate(const struct map_object *object);

/* It reads the kernel's module events in the buffer instance, whose name must outlive it. */
struct module_gate *module_gate_new(const char *instance, GError **error);

/* Lets all that was held go on. Call it when the probes are gone. */
void module_gate_free(struct module_gate *gate);

/* Closes its file in the instance, which can then be removed. */
void module_gate_leave_instance(struct module_gate *gate);

/* Fails unless the loaded module, or else the object's file, is the planned build. */
bool module_gate_add(struct module_gate *gate, const struct map_object *object, GError **error);

/* These take a NULL gate, which has no modules. */
bool module_gate_has(const struct module_gate *gate, const struct map_object *object);
bool module_gate_allows(const struct module_gate *gate, const struct map_object *object);
bool module_gate_saw_no_load(const struct module_gate *gate, const struct map_object *object);

/* Why the module's code may have run with no probes, as a clause; or NULL. */
const char *module_gate_gap(struct module_gate *gate, const struct map_object *object);

/* Arms and disarms its owner's probes to agree with module_gate_allows(). */
typedef bool module_gate_listener(void *owner, GError **error);

/* NULL for `listener` removes the owner's. */
void module_gate_listen(struct module_gate *gate, void *owner, module_gate_listener *listener);

/* Starts to hold opens, unless it has already. From then on, call module_gate_serve() promptly. */
bool module_gate_start(struct module_gate *gate, GError **error);

/* Until it is called with 0, this process may start a loader without being served. */
void module_gate_exempt(struct module_gate *gate, pid_t process);

/* Fills in the descriptors that are readable when there is something to serve. */
#define MODULE_GATE_FDS 2
void module_gate_fds(const struct module_gate *gate, GPollFD fds[MODULE_GATE_FDS]);
void module_gate_serve(struct module_gate *gate);
