/* Reads the options that `linetrace record` hands to trace-cmd, and adds its own. */
#pragma once

#include <glib.h>
#include <stdbool.h>

/* One buffer, and the options that follow its -B or -A. */
struct tracecmd_section {
	char *instance;	  /* NULL for the top level */
	GPtrArray *words; /* its -B or -A first */
	bool local;	  /* a buffer of this machine's that trace-cmd is to record */
	bool has_work;	  /* an event or a tracer */
	bool has_tracer, graphs, sets_irqs, follows_children, sets_size;
};

struct tracecmd_options {
	GPtrArray *sections; /* the first is the top level */
	/* We carry these out ourselves, since we are the parent of COMMAND. */
	bool follow; /* -F */
	char *user, *output;
	GArray *pids; /* of pid_t, from every -P */
	bool remote;  /* -N or -V: there is no file here */
	bool keep;    /* -k */
	bool negated; /* a -v is in force */
};

struct tracecmd_options tracecmd_options_new(void);
void tracecmd_options_clear(struct tracecmd_options *options);

typedef struct tracecmd_options TracecmdOptions;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(TracecmdOptions, tracecmd_options_clear)

/* Takes the option in words[0]. Gives the number of words that it used, or 0 with an error. */
int tracecmd_options_take(struct tracecmd_options *options, char **words, GError **error);

/* The section that records our events: that of the first -B, or else the top level. */
struct tracecmd_section *tracecmd_options_probe_section(const struct tracecmd_options *options);

/* Whether trace-cmd will reset the section's buffer, and record it. */
bool tracecmd_section_is_used(const struct tracecmd_options *options,
			      const struct tracecmd_section *section);

/* Makes the options of the top level those of an instance. */
void tracecmd_options_move_top(struct tracecmd_options *options, const char *instance);

/* Records this event too, in the same buffer as ours. */
void tracecmd_options_add_event(struct tracecmd_options *options, const char *event);

/* Sets the size of that buffer, for each CPU, unless the user has. */
void tracecmd_options_default_size(struct tracecmd_options *options, unsigned int kb);

/* Confines every buffer to these tasks, "PID,PID...", and with `children` to what they start. */
void tracecmd_options_filter_pids(struct tracecmd_options *options, const char *pids,
				  bool children);

/* Appends all the options, and those that put the formats of `group` in the trace. */
void tracecmd_options_append(const struct tracecmd_options *options, const char *group,
			     GStrvBuilder *command);
