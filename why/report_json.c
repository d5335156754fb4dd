#include <jansson.h>
#include <stdlib.h>

#include "why/names.h"
#include "why/report.h"

/* NULL gives NULL, for the optional keys of json_pack(). */
static json_t *json_text(const char *text)
{
	g_autofree char *valid = text ? g_utf8_make_valid(text, -1) : NULL;

	return json_string(valid);
}

static json_t *json_texts(const GPtrArray *texts)
{
	json_t *array = json_array();

	for (guint i = 0; i < texts->len; i++)
		json_array_append_new(array, json_text(texts->pdata[i]));
	return array;
}

static json_t *json_location(const struct location *location)
{
	if (!location->function)
		return NULL;
	return json_pack("{so so? si}", "function", json_text(location->function), "file",
			 json_text(location->file ? location->file->path : NULL), "line",
			 location->line);
}

static json_t *json_origin(const struct verdict *verdict, bool no_source)
{
	json_t *origin = json_location(&verdict->origin);

	if (origin)
		json_object_update_new(
			origin,
			json_pack("{sb so* so* so*}", "exact", verdict->exact, "reason",
				  json_text(verdict->reason), "source",
				  json_text(no_source ? NULL : location_text(&verdict->origin, 0)),
				  "unconditional", verdict->unconditional ? json_true() : NULL));
	return origin;
}

static void json_add_trail(json_t *object, const struct verdict *verdict)
{
	json_t *calls = json_array(), *replaced = json_array(), *causes = json_array();
	json_t *branches = json_array();

	array_each (struct location, call, verdict->calls)
		json_array_append_new(calls, json_location(call));
	array_each (struct replacement, replacement, verdict->replacements)
		json_array_append_new(replaced, json_pack("{ss ss so}", "from",
							  errno_name(replacement->from).text, "to",
							  errno_name(replacement->to).text, "at",
							  json_location(&replacement->location)));
	array_each (struct cause, cause, verdict->causes)
		json_array_append_new(causes, json_pack("{so ss so?}", "function",
							json_text(cause->function), "returned",
							cause->result, "at",
							json_location(&cause->location)));
	if (verdict->branches)
		array_each (struct branch, branch, verdict->branches)
			json_array_append_new(branches, json_pack("{so so sb}", "from",
								  json_location(&branch->from),
								  "to", json_location(&branch->to),
								  "taken", branch->taken));
	json_object_update_new(object, json_pack("{so so so so}", "calls", calls, "replaced",
						 replaced, "causes", causes, "branches", branches));
	if (verdict->branches)
		json_object_set_new(object, "branches_complete",
				    json_boolean(verdict->branches_whole));
}

static json_t *json_verdict(const struct verdict *verdict, bool no_source)
{
	const struct failure *failure = verdict->failure;
	json_t *object =
		json_pack("{ss ss si so so* sb so? so*}", "syscall", failure->syscall, "errno",
			  errno_name(failure->error).text, "pid", failure->pid, "comm",
			  json_text(failure->comm), "path", json_text(failure->path), "netlink",
			  failure->reply != MAP_NONE, "origin", json_origin(verdict, no_source),
			  "reason", json_text(verdict->origin.function ? NULL : verdict->reason));

	json_add_trail(object, verdict);
	json_object_set_new(object, "next", json_texts(verdict->next));
	json_object_set_new(object, "notes", json_texts(verdict->notes));
	return object;
}

void answer_write_json(GString *out, const struct answer *answer, const struct report_style *style)
{
	json_t *failures = json_array(), *others = json_object();

	for (guint i = 0; i < answer->verdicts->len; i++)
		json_array_append_new(failures,
				      json_verdict(answer->verdicts->pdata[i], style->no_source));
	array_each (struct failure_count, count, answer->others->counts)
		if (count->count)
			json_object_set_new(others, count->name,
					    json_integer((json_int_t)count->count));

	json_t *root = json_pack("{so so si si sb}", "failures", failures, "other_failures", others,
				 "runs", answer->runs, "status", answer->status, "lost_events",
				 answer->lossy);
	/* Escaping all but ASCII keeps C1 controls off a terminal. */
	char *text = json_dumps(root, JSON_INDENT(1) | JSON_ENSURE_ASCII);

	g_string_append_printf(out, "%s\n", text);
	free(text);
	json_decref(root);
}
