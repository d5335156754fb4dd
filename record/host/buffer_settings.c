#include "record/host/buffer_settings.h"

#include <string.h>

#include "record/host/tracefs.h"

#define SECTION "files"

enum form {
	FORM_VALUE,
	FORM_LIST, /* opening it for writing empties it, and each line is added */
	FORM_PIDS, /* a list that reads as empty both when it is off and when its tasks are dead */
	FORM_EVENTS, /* a list that also names events that only a trigger uses */
	FORM_FLAGS,  /* each line sets or clears one */
	FORM_CHOICE, /* "local [global] counter" */
	FORM_SIZE,   /* "1408", or "7 (expanded: 1408)" before its first use */
	FORM_FILTER, /* "none" is written as "0" */
};

/* Limits come back before the tracer and events that they limit. */
static const struct {
	const char *name;
	enum form form;
} files[] = {
	{ "set_event_pid", FORM_PIDS },	       { "set_event_notrace_pid", FORM_PIDS },
	{ "set_ftrace_pid", FORM_PIDS },       { "set_ftrace_notrace_pid", FORM_PIDS },
	{ "set_ftrace_filter", FORM_LIST },    { "set_ftrace_notrace", FORM_LIST },
	{ "set_graph_function", FORM_LIST },   { "set_graph_notrace", FORM_LIST },
	{ "max_graph_depth", FORM_VALUE },     { "tracing_cpumask", FORM_VALUE },
	{ "trace_clock", FORM_CHOICE },	       { "buffer_size_kb", FORM_SIZE },
	{ "buffer_percent", FORM_VALUE },      { "buffer_subbuf_size_kb", FORM_VALUE },
	{ "saved_cmdlines_size", FORM_VALUE }, { "options/funcgraph-irqs", FORM_VALUE },
	{ "current_tracer", FORM_VALUE },      { "trace_options", FORM_FLAGS },
	{ "set_event", FORM_EVENTS },	       { "tracing_on", FORM_VALUE },
};

static enum form form_of(const char *file)
{
	for (size_t i = 0; i < G_N_ELEMENTS(files); i++)
		if (g_str_equal(files[i].name, file))
			return files[i].form;
	return FORM_FILTER;
}

static char *text_between(const char *text, const char *before, const char *after)
{
	const char *start = strstr(text, before);

	start = start ? start + strlen(before) : text;
	return g_strndup(start, strcspn(start, after));
}

static bool form_is_list(enum form form)
{
	return form == FORM_LIST || form == FORM_PIDS || form == FORM_EVENTS;
}

/* An event that is on only for a trigger's sake reads "0*" in its own file. */
static char *events_keep_enabled(const char *instance, const char *listed)
{
	g_auto(GStrv) events = g_strsplit(listed, "\n", -1);
	GString *enabled = g_string_new(NULL);

	for (char **event = events; *event; event++) {
		g_autofree char *file = g_strdup_printf("events/%s/enable", *event);
		g_autofree char *state = control_read(instance, g_strdelimit(file, ":", '/'), NULL);

		if (state && *state == '1')
			g_string_append_printf(enabled, "%s%s", enabled->len ? "\n" : "", *event);
	}
	return g_string_free(enabled, FALSE);
}

/* A file's content in the form that can be written back, or NULL if there is no such file. */
static char *value_read(const char *instance, const char *file)
{
	g_autofree char *text = control_read(instance, file, NULL);
	enum form form = form_of(file);

	if (!text)
		return NULL;
	g_strchomp(text);
	if (form == FORM_CHOICE)
		return text_between(text, "[", "]");
	if (form == FORM_SIZE)
		return text_between(text, "expanded: ", ")");
	if (form == FORM_EVENTS)
		return events_keep_enabled(instance, text);
	if (form_is_list(form) && (*text == '#' || g_str_equal(text, "no pid")))
		return g_strdup("");
	if (form == FORM_FILTER && g_str_equal(text, "none"))
		return g_strdup("0");
	return g_steal_pointer(&text);
}

static void value_save(GKeyFile *snapshot, const char *instance, const char *file)
{
	g_autofree char *value = value_read(instance, file);

	if (value)
		g_key_file_set_string(snapshot, SECTION, file, value);
}

/* trace-cmd clears the filter of every event, whether it is on or off. */
static void filters_save(GKeyFile *snapshot, const char *instance)
{
	g_auto(GStrv) systems = control_subdirectories("events");

	for (char **system = systems; *system; system++) {
		g_autofree char *directory = g_strconcat("events/", *system, NULL);
		g_auto(GStrv) events = control_subdirectories(directory);

		for (char **event = events; *event; event++) {
			g_autofree char *file = g_build_filename(directory, *event, "filter", NULL);
			g_autofree char *filter = value_read(instance, file);

			if (filter && !g_str_equal(filter, "0"))
				g_key_file_set_string(snapshot, SECTION, file, filter);
		}
	}
}

char *snapshot_take(const char *instance)
{
	g_autoptr(GKeyFile) snapshot = g_key_file_new();

	filters_save(snapshot, instance);
	for (size_t i = 0; i < G_N_ELEMENTS(files); i++)
		value_save(snapshot, instance, files[i].name);
	return g_key_file_to_data(snapshot, NULL, NULL);
}

static void lines_restore(const char *instance, const char *file, const char *saved,
			  const char *present)
{
	g_auto(GStrv) lines = g_strsplit(saved, "\n", -1);
	g_auto(GStrv) there = g_strsplit(present, "\n", -1);

	for (char **line = lines; *line; line++) {
		if (g_strv_contains((const char *const *)there, *line))
			continue;
		/* A function is listed as "name [module]". */
		(*line)[strcspn(*line, " ")] = '\0';
		control_append(instance, file, *line, NULL);
	}
}

static void value_restore(const char *instance, const char *file, const char *saved)
{
	g_autofree char *present = value_read(instance, file);
	enum form form = form_of(file);

	if (!present || (g_str_equal(present, saved) && (form != FORM_PIDS || *saved)))
		return;
	if (form == FORM_FLAGS) {
		lines_restore(instance, file, saved, present);
	} else if (form_is_list(form)) {
		control_write(instance, file, "", NULL);
		lines_restore(instance, file, saved, "");
	} else {
		control_write(instance, file, saved, NULL);
	}
}

/* These are the filters of -f, which a trace-cmd that has failed leaves on its events. */
static void added_filters_clear(const char *instance, GKeyFile *saved)
{
	g_autofree char *enabled = value_read(instance, "set_event");
	g_auto(GStrv) events = g_strsplit(enabled ? enabled : "", "\n", -1);

	for (char **event = events; *event; event++) {
		g_autofree char *file =
			g_strdup_printf("events/%s/filter", g_strdelimit(*event, ":", '/'));

		if (!g_key_file_has_key(saved, SECTION, file, NULL))
			value_restore(instance, file, "0");
	}
}

void snapshot_restore(const char *instance, const char *snapshot)
{
	g_autoptr(GKeyFile) saved = g_key_file_new();

	if (!g_key_file_load_from_data(saved, snapshot, -1, G_KEY_FILE_NONE, NULL))
		return;

	g_auto(GStrv) names = g_key_file_get_keys(saved, SECTION, NULL, NULL);
	g_autofree char *tracer = g_key_file_get_string(saved, SECTION, "current_tracer", NULL);
	g_autofree char *running = value_read(instance, "current_tracer");

	/* A tracer that lost its filters first would trace every function for a moment. */
	if (g_strcmp0(tracer, running) != 0)
		control_write(instance, "current_tracer", "nop", NULL);
	added_filters_clear(instance, saved);
	for (char **name = names; name && *name; name++) {
		g_autofree char *value = g_key_file_get_string(saved, SECTION, *name, NULL);

		if (value)
			value_restore(instance, *name, value);
	}
}

bool snapshot_buffer_is_used(const char *instance)
{
	g_autofree char *tracer = value_read(instance, "current_tracer");
	g_autofree char *events = value_read(instance, "set_event");

	return (tracer && !g_str_equal(tracer, "nop")) || (events && *events);
}
