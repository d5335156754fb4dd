#include "preprocess/values/fetch_requests.h"

#include <string.h>

#include "lib/util/log.h"
#include "preprocess/values/variable.h"

static void request_clear(void *data)
{
	struct fetch_request *request = data;

	expression_free(request->expression);
	g_free(request->name);
	g_clear_error(&request->error);
}

static void list_clear(void *data)
{
	struct fetch_list *list = data;

	g_array_unref(list->items);
	filter_free(list->filter);
	g_ptr_array_unref(list->variable_names);
	g_hash_table_unref(list->value_names);
}

static void notes_free(void *data)
{
	struct object_notes *notes = data;

	cfi_free(notes->cfi);
	g_hash_table_unref(notes->globals);
	g_hash_table_unref(notes->types);
	g_free(notes);
}

/* Where two would have one name, as a->len and b->len would, each goes by what was written. */
static void request_name(struct fetch_request *request, const struct fetch_list *list,
			 guint position)
{
	const char *name = expression_name(request->expression);

	array_each (struct fetch_request, other, list->items)
		if (other != request && name && !request->expression->alias &&
		    !g_strcmp0(name, expression_name(other->expression)))
			name = NULL;
	if (name || !expression_name(request->expression))
		request->name = name ? g_strdup(name) : g_strdup_printf("arg%u", position + 1);
	else
		request->name = g_strdup(list->spec->values[position]);
}

static bool list_parse(struct fetch_list *list, GError **error)
{
	const struct spec *spec = list->spec;
	guint count = g_strv_length(spec->values);
	g_autofree const char **words = g_new(const char *, count + 1);

	words[count] = spec->text + strlen(spec->text);
	for (guint i = count; i-- > 0;)
		words[i] = g_strrstr_len(spec->text, words[i + 1] - spec->text, spec->values[i]);
	for (guint i = 0; i < count; i++) {
		struct fetch_request request = { .expression = expression_parse(
							 spec->text, words[i],
							 strlen(spec->values[i]), error) };

		if (!request.expression)
			return false;
		g_array_append_val(list->items, request);
	}
	for (guint i = 0; i < count; i++) {
		struct fetch_request *request =
			&g_array_index(list->items, struct fetch_request, i);

		request_name(request, list, i);
		for (struct fetch_request *earlier = request - i;
		     request->expression->alias && earlier < request; earlier++)
			if (g_str_equal(earlier->name, request->name))
				return caret_fail(error, ERROR_USAGE, spec->text, words[i],
						  "two values are named %s", request->name);
	}
	return !spec->filter || (list->filter = filter_parse(spec->filter, error));
}

struct fetch_requests *fetch_requests_new(struct map *map, GPtrArray *specs, GError **error)
{
	g_autoptr(FetchRequests) requests = g_new(struct fetch_requests, 1);

	*requests = (struct fetch_requests){
		.map = map,
		.lists = array_new(struct fetch_list),
		.notes = g_hash_table_new_full(NULL, NULL, NULL, notes_free),
		.types = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
	};
	g_array_set_clear_func(requests->lists, list_clear);
	for (guint i = 0; i < specs->len; i++) {
		array_add(struct fetch_list, requests->lists, .spec = specs->pdata[i],
			  .items = array_new(struct fetch_request),
			  .variable_names = g_ptr_array_new(),
			  .value_names = g_hash_table_new(g_str_hash, g_str_equal));
		g_array_set_clear_func(fetch_list_of(requests, i)->items, request_clear);
		if (!list_parse(fetch_list_of(requests, i), error))
			return NULL;
	}
	return g_steal_pointer(&requests);
}

void fetch_requests_free(struct fetch_requests *requests)
{
	if (!requests)
		return;
	g_array_unref(requests->lists);
	g_hash_table_unref(requests->notes);
	g_hash_table_unref(requests->types);
	g_free(requests);
}

struct object_notes *fetch_requests_notes(struct fetch_requests *requests, struct object *object)
{
	struct object_notes *notes = g_hash_table_lookup(requests->notes, object);

	if (notes)
		return notes;
	notes = g_new(struct object_notes, 1);
	*notes = (struct object_notes){
		cfi_new(object), g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
		g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free)
	};
	g_hash_table_insert(requests->notes, object, notes);
	return notes;
}

bool fetch_list_is_variables(const struct fetch_list *list)
{
	array_each (struct fetch_request, request, list->items)
		if (request->expression->root > ROOT_VARIABLES)
			return false;
	return list->items->len > 0;
}

static bool request_is_unknown(const struct fetch_list *list, const struct expression *expression,
			       GError **error)
{
	const struct function_info *debuginfo = list->debuginfo;
	g_autoptr(GPtrArray) globals = g_ptr_array_new();

	if (!debuginfo->described) {
		caret_set(error, ERROR_FAILED, expression->text, expression->root_at,
			  "%s has no variables: %s", debuginfo->symbol,
			  finder_why_no_dwarf(debuginfo->object)
				  ?: "the debuginfo does not describe it");
		caret_advise(error,
			     "without it, fetch $arg1, $retval, registers or +OFFSET(...):TYPE");
		return false;
	}
	caret_set(error, ERROR_FAILED, expression->text, expression->root_at,
		  "there is no variable %s here", expression->root_name);
	variables_list_globals(debuginfo, globals);
	caret_offer_with(error, expression->root_name, "arguments and locals", list->variable_names,
			 globals);
	return false;
}

static int name_compare(const void *a, const void *b)
{
	return strcmp(*(char *const *)a, *(char *const *)b);
}

static bool list_check_filter(const struct fetch_list *list, GError **error)
{
	g_autoptr(GPtrArray) names = g_ptr_array_new();
	GHashTableIter iterator;
	void *name;

	for (g_hash_table_iter_init(&iterator, list->value_names);
	     g_hash_table_iter_next(&iterator, &name, NULL);)
		g_ptr_array_add(names, name);
	g_ptr_array_sort(names, name_compare);
	return filter_check(list->filter, names, error);
}

bool fetch_list_report(const struct fetch_list *list, GError **error)
{
	if (!list->tried)
		return true;
	array_each (struct fetch_request, request, list->items) {
		if (request->resolved)
			continue;
		if (!request->error)
			return request_is_unknown(list, request->expression, error);
		g_propagate_error(error, g_error_copy(request->error));
		return false;
	}
	if (list->filter && !list_check_filter(list, error))
		return false;
	array_each (struct fetch_request, request, list->items)
		if (!request->fetched && request->absence &&
		    !expression_is_wildcard(request->expression))
			log_notice("%s is %s wherever '%s' is probed", request->expression->body,
				   request->absence, list->spec->text);
	if (list->result_in_doubt)
		log_notice(
			"$retval in '%s' means nothing if no caller needs it: clang then has a static "
			"function leave it out",
			list->spec->text);
	if (list->crowded_by_cpus)
		log_notice(
			"this kernel has no $current, so '%s' takes fields for each CPU, and they do "
			"not all fit\n"
			"  on the higher CPUs it is not fetched, and no filter on it matches",
			list->spec->text);
	else if (list->crowded)
		log_notice("one probe cannot hold all the values of '%s', so some are not fetched\n"
			   "  name the ones that you need",
			   list->spec->text);
	return true;
}
