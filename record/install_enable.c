/* The half of install.h that turns probes on and off. */
#include "record/install.h"

#include <errno.h>
#include <string.h>

#include "lib/util/error.h"
#include "lib/util/progress.h"
#include "record/host/signals.h"
#include "record/host/tracefs.h"

/* The kernel's own ENOTSUPP, which is not meant to reach us. */
#define KERNEL_ENOTSUPP 524

static char *event_file(const struct probes *probes, const struct definition_event *event,
			const char *file)
{
	return g_strdup_printf("events/%s/%s/%s", probes->group, event->name.text, file);
}

/* After a failed write the file shows the filter, a caret under the fault, and the reason. */
static bool filter_refused(const char *instance, const char *file, const char *filter,
			   GError **error)
{
	static const char lead[] = "parse_error: ";
	const char *reason = g_strerror(errno);
	g_autofree char *shown = control_read(instance, file, NULL);
	g_auto(GStrv) lines = g_strsplit(shown ? shown : "", "\n", -1);

	if (g_strv_length(lines) < 3 || !g_str_has_prefix(lines[2], lead))
		return fail(error, "the kernel refused the filter '%s': %s", filter, reason);
	return fail(error, "the kernel refused the filter: %s\n  %s\n  %s", lines[2] + strlen(lead),
		    lines[0], lines[1]);
}

bool probes_set_filters(struct probes *probes, const char *instance, GError **error)
{
	for (unsigned int i = 0; i < probes->events->len; i++) {
		const struct definition_event *event = probes->events->pdata[i];
		g_autofree char *file = event_file(probes, event, "filter");

		if (event->filter && !control_write(instance, file, event->filter, NULL))
			return filter_refused(instance, file, event->filter, error);
	}
	return true;
}

static bool event_switch(const struct probes *probes, const struct definition_event *event,
			 const char *instance, bool on, GError **error)
{
	g_autofree char *file = event_file(probes, event, "enable");

	if (on && !signals_check("arming probes", error))
		return false;
	/* An event that its user has deleted is off. */
	if (control_write(instance, file, on ? "1" : "0", NULL) || (!on && errno == ENOENT))
		return true;
	if (errno == KERNEL_ENOTSUPP)
		return fail(error,
			    "the kernel cannot step over one of the probed instructions\n"
			    "  trace less code to find which, and report it as a bug in linetrace");
	return fail(error, "cannot turn %s %s/%s: %s", on ? "on" : "off", probes->group,
		    event->name.text, g_strerror(errno));
}

static bool event_is_allowed(const struct probes *probes, const struct definition_event *event)
{
	return module_gate_allows(session_module_gate(probes->session),
				  definition_event_object(probes->map, event));
}

static bool probes_follow_gate(void *owner, GError **error)
{
	const struct probes *probes = owner;
	const struct module_gate *gate = session_module_gate(probes->session);
	bool switched = true;

	session_expedite_rcu_begin(probes->session);
	for (unsigned int i = 0; switched && i < probes->events->len; i++) {
		const struct definition_event *event = probes->events->pdata[i];

		if (module_gate_has(gate, definition_event_object(probes->map, event)))
			switched = event_switch(probes, event, probes->instance,
						event_is_allowed(probes, event), error);
	}
	session_expedite_rcu_end(probes->session);
	return switched;
}

static bool probes_switch(struct probes *probes, const char *instance, bool on, GError **error)
{
	g_auto(Progress) progress =
		progress_begin(on ? "arming probes" : "disarming probes", probes->installed);
	unsigned int done = 0;
	bool switched = true;

	session_expedite_rcu_begin(probes->session);
	for (unsigned int i = 0; switched && i < probes->events->len; i++) {
		const struct definition_event *event = probes->events->pdata[i];

		switched = event_switch(probes, event, instance,
					on && event_is_allowed(probes, event), error);
		done += event->sites->len;
		progress_update(&progress, done);
	}
	session_expedite_rcu_end(probes->session);
	return switched;
}

bool probes_enable(struct probes *probes, const char *instance, GError **error)
{
	unsigned int kprobes = 0;

	for (unsigned int i = 0; i < probes->events->len; i++) {
		const struct definition_event *event = probes->events->pdata[i];

		kprobes += event->user ? 0 : event->sites->len;
	}
	if (kprobes > MOST_OPTIMISED_KPROBES)
		session_disable_kprobe_optimiser(probes->session);
	probes->instance = instance;
	module_gate_listen(session_module_gate(probes->session), probes, probes_follow_gate);
	return probes_set_filters(probes, instance, error) &&
	       probes_switch(probes, instance, true, error);
}

bool probes_disable(struct probes *probes, const char *instance, GError **error)
{
	module_gate_listen(session_module_gate(probes->session), probes, NULL);
	return probes_switch(probes, instance, false, error);
}

/* kprobe_profile does not name groups, but its rows are those of kprobe_events. */
uint64_t probes_missed_hits(const struct probes *probes)
{
	g_autofree char *ours = g_strconcat(":", probes->group, "/", NULL);
	g_autofree char *definitions = control_read(NULL, "kprobe_events", NULL);
	g_autofree char *profile = control_read(NULL, "kprobe_profile", NULL);
	char *next_definition = definitions, *next_row = profile;
	uint64_t missed = 0;

	while (next_definition && next_row) {
		const char *definition = strsep(&next_definition, "\n");
		const char *last_column = strrchr(strsep(&next_row, "\n"), ' ');

		if (last_column && strstr(definition, ours))
			missed += g_ascii_strtoull(last_column, NULL, 10);
	}
	return missed;
}
