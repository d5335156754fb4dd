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
	if (location->has_offset)
		return json_pack("{so sn si sI}", "function", json_text(location->function), "file",
				 "line", 0, "offset", (json_int_t)location->offset);
	return json_pack("{so so? si}", "function", json_text(location->function), "file",
			 json_text(location->file ? location->file->path : NULL), "line",
			 location->line);
}

/* A test that asks for several capabilities gives a list of them. */
static json_t *json_values(const GPtrArray *values)
{
	json_t *object = json_object();

	for (guint i = 0; i < values->len; i++) {
		const struct tested_value *value = values->pdata[i];
		g_autofree char *name = g_utf8_make_valid(value->name, -1);
		json_t *earlier = json_object_get(object, name);
		json_t *item = value->is_number ? json_integer(value->number)
						: json_text(value->text) ?: json_null();

		if (json_is_array(earlier))
			json_array_append_new(earlier, item);
		else
			json_object_set_new(object, name,
					    earlier ? json_pack("[Oo]", earlier, item) : item);
	}
	return object;
}

static json_t *json_origin(const struct explanation *explanation, bool no_source)
{
	json_t *origin = json_location(&explanation->origin);

	if (origin)
		json_object_update_new(
			origin,
			json_pack("{sb so so* so* so* so*}", "exact", explanation->exact, "values",
				  json_values(explanation->values), "condition",
				  json_text(no_source ? NULL : explanation->condition), "reason",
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
		json_array_append_new(
			causes, json_pack("{so ss so? sb so}", "function",
					  json_text(cause->function), "returned", cause->result,
					  "at", json_location(&cause->location), "inlined",
					  cause->is_inlined, "values", json_values(cause->values)));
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

static void json_add_evidence(json_t *object, const struct explanation *explanation)
{
	static const char *const deliveries[DELIVERIES] = {
		[DELIVERY_SOCKET_ERROR] = "SO_ERROR", [DELIVERY_COMPLETION] = "io_uring"
	};
	const struct failure *failure = explanation->failure;
	json_t *messages = json_array(), *stored = json_array(), *candidates = json_array();

	for (char **message = failure->messages; *message; message++)
		json_array_append_new(messages, json_text(*message));
	array_each (struct stored_error, store, explanation->stores)
		json_array_append_new(stored,
				      json_pack("{so so?}", "at", json_location(&store->stored),
						"read", json_location(&store->read)));
	array_each (struct source_location, candidate, explanation->candidates)
		json_array_append_new(candidates, json_location(candidate));
	json_object_update_new(object, json_pack("{so so so so* ss*}", "messages", messages,
						 "stored", stored, "candidates", candidates,
						 "lookup", json_text(explanation->lookup),
						 "through", deliveries[failure->delivery]));
	if (failure->delivery == DELIVERY_RETURN)
		json_object_update_new(object, json_pack("{sn so ss}", "syscall", "call",
							 json_text(failure->syscall), "returned",
							 failure_result(failure).text));
	if (!failure->error)
		json_object_set_new(object, "errno", json_null());
}

static json_t *json_assignments(const struct explanation *explanation)
{
	json_t *array = json_array();

	array_each (struct error_assignment, assignment, explanation->assignments)
		json_array_append_new(
			array, json_pack("{so so so so?}", "variable", json_text(assignment->name),
					 "value", json_text(assignment->value), "at",
					 json_location(&assignment->stored), "decided",
					 json_location(&assignment->decided)));
	return array;
}

static json_t *json_explanation(const struct explanation *explanation, bool no_source)
{
	const struct failure *failure = explanation->failure;
	json_t *object = json_pack(
		"{so ss si so so* sb so? so*}", "syscall", json_text(failure->syscall), "errno",
		errno_name(failure->error).text, "pid", failure->pid, "comm",
		json_text(failure->comm), "path", json_text(failure->path), "netlink",
		failure->reply != MAP_NONE, "origin", json_origin(explanation, no_source), "reason",
		json_text(explanation->origin.function ? NULL : explanation->reason));

	json_add_details(object, explanation);
	json_add_evidence(object, explanation);
	if (explanation->assignments->len)
		json_object_set_new(object, "set", json_assignments(explanation));
	if (explanation->kernel)
		json_object_set_new(object, "kernel",
				    json_explanation(explanation->kernel, no_source));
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
