#include <jansson.h>
#include <stdlib.h>

#include "why/report.h"
#include "why/syscall_names.h"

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

static json_t *json_location(const struct source_location *location)
{
	if (!location->function)
		return NULL;
	return json_pack("{so so? si}", "function", json_text(location->function), "file",
			 json_text(location->file ? location->file->path : NULL), "line",
			 location->line);
}

static json_t *json_origin(const struct explanation *explanation, bool no_source)
{
	json_t *origin = json_location(&explanation->origin);

	if (origin)
		json_object_update_new(
			origin,
			json_pack("{sb so* so* so*}", "exact", explanation->exact, "reason",
				  json_text(explanation->reason), "source",
				  json_text(no_source ? NULL
						      : location_text(&explanation->origin, 0)),
				  "unconditional",
				  explanation->unconditional ? json_true() : NULL));
	return origin;
}

static void json_add_details(json_t *object, const struct explanation *explanation)
{
	json_t *calls = json_array(), *replaced = json_array(), *causes = json_array();
	json_t *branches = json_array();

	array_each (struct source_location, call, explanation->calls)
		json_array_append_new(calls, json_location(call));
	array_each (struct errno_replacement, replacement, explanation->replacements)
		json_array_append_new(replaced, json_pack("{ss ss so}", "from",
							  errno_name(replacement->from).text, "to",
							  errno_name(replacement->to).text, "at",
							  json_location(&replacement->location)));
	array_each (struct failure_cause, cause, explanation->causes)
		json_array_append_new(causes, json_pack("{so ss so?}", "function",
							json_text(cause->function), "returned",
							cause->result, "at",
							json_location(&cause->location)));
	if (explanation->branches)
		array_each (struct traced_branch, branch, explanation->branches)
			json_array_append_new(branches, json_pack("{so so sb}", "from",
								  json_location(&branch->from),
								  "to", json_location(&branch->to),
								  "taken", branch->taken));
	json_object_update_new(object, json_pack("{so so so so}", "calls", calls, "replaced",
						 replaced, "causes", causes, "branches", branches));
	if (explanation->branches)
		json_object_set_new(object, "branches_complete",
				    json_boolean(explanation->branches_complete));
}

static json_t *json_explanation(const struct explanation *explanation, bool no_source)
{
	const struct failure *failure = explanation->failure;
	json_t *object = json_pack(
		"{ss ss si so so* sb so? so*}", "syscall", failure->syscall, "errno",
		errno_name(failure->error).text, "pid", failure->pid, "comm",
		json_text(failure->comm), "path", json_text(failure->path), "netlink",
		failure->reply != MAP_NONE, "origin", json_origin(explanation, no_source), "reason",
		json_text(explanation->origin.function ? NULL : explanation->reason));

	json_add_details(object, explanation);
	json_object_set_new(object, "next", json_texts(explanation->next));
	json_object_set_new(object, "notes", json_texts(explanation->notes));
	return object;
}

void answer_write_json(GString *out, const struct answer *answer, const struct report_style *style)
{
	json_t *failures = json_array(), *others = json_object();

	for (guint i = 0; i < answer->explanations->len; i++)
		json_array_append_new(failures, json_explanation(answer->explanations->pdata[i],
								 style->no_source));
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
