#include "preprocess/values/fetch_requests.h"

#include <string.h>

#include "lib/util/log.h"
#include "preprocess/values/variable.h"

static void wish_clear(void *data)
{
	struct wish *wish = data;

	expression_free(wish->expression);
	g_free(wish->name);
	g_clear_error(&wish->error);
}

static void list_clear(void *data)
{
	struct wish_list *list = data;

	g_array_unref(list->wishes);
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
static void wish_name(struct wish *wish, const struct wish_list *list, guint position)
{
	const char *name = expression_name(wish->expression);

	array_each (struct wish, other, list->wishes)
		if (other != wish && name && !wish->expression->alias &&
		    !g_strcmp0(name, expression_name(other->expression)))
			name = NULL;
	if (name || !expression_name(wish->expression))
		wish->name = name ? g_strdup(name) : g_strdup_printf("arg%u", position + 1);
	else
		wish->name = g_strdup(list->spec->values[position]);
}

static bool list_parse(struct wish_list *list, GError **error)
{
	const struct spec *spec = list->spec;
	guint count = g_strv_length(spec->values);
	g_autofree const char **words = g_new(const char *, count + 1);

	words[count] = spec->text + strlen(spec->text);
	for (guint i = count; i-- > 0;)
		words[i] = g_strrstr_len(spec->text, words[i + 1] - spec->text, spec->values[i]);
	for (guint i = 0; i < count; i++) {
		struct wish wish = { .expression =
					     expression_parse(spec->text, words[i],
							      strlen(spec->values[i]), error) };

		if (!wish.expression)
			return false;
		g_array_append_val(list->wishes, wish);
	}
	for (guint i = 0; i < count; i++) {
		struct wish *wish = &g_array_index(list->wishes, struct wish, i);

		wish_name(wish, list, i);
		for (struct wish *earlier = wish - i; wish->expression->alias && earlier < wish;
		     earlier++)
			if (g_str_equal(earlier->name, wish->name))
				return caret_fail(error, ERROR_USAGE, spec->text, words[i],
						  "two values are named %s", wish->name);
	}
	return !spec->filter || (list->filter = filter_parse(spec->filter, error));
}

struct wishes *wishes_new(struct map *map, const struct plan_options *options, GError **error)
{
	GPtrArray *specs = options->specs;
	g_autoptr(Wishes) wishes = g_new(struct wishes, 1);

	*wishes = (struct wishes){
		.map = map,
		.stacks = options->stacks,
		.listing = options->list_values,
		.lists = array_new(struct wish_list),
		.notes = g_hash_table_new_full(NULL, NULL, NULL, notes_free),
		.types = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
	};
	g_array_set_clear_func(wishes->lists, list_clear);
	for (guint i = 0; i < specs->len; i++) {
		array_add(struct wish_list, wishes->lists, .spec = specs->pdata[i],
			  .wishes = array_new(struct wish), .variable_names = g_ptr_array_new(),
			  .value_names = g_hash_table_new(g_str_hash, g_str_equal));
		g_array_set_clear_func(wishes_of(wishes, i)->wishes, wish_clear);
		if (!list_parse(wishes_of(wishes, i), error))
			return NULL;
	}
	return g_steal_pointer(&wishes);
}

void wishes_free(struct wishes *wishes)
{
	if (!wishes)
		return;
	g_array_unref(wishes->lists);
	g_hash_table_unref(wishes->notes);
	g_hash_table_unref(wishes->types);
	g_free(wishes);
}

struct object_notes *wishes_notes(struct wishes *wishes, struct object *object)
{
	struct object_notes *notes = g_hash_table_lookup(wishes->notes, object);

	if (notes)
		return notes;
	notes = g_new(struct object_notes, 1);
	*notes = (struct object_notes){
		cfi_new(object), g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
		g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free)
	};
	g_hash_table_insert(wishes->notes, object, notes);
	return notes;
}

bool wishes_are_variables(const struct wish_list *list)
{
	array_each (struct wish, wish, list->wishes)
		if (wish->expression->root > ROOT_VARIABLES)
			return false;
	return list->wishes->len > 0;
}

static bool wish_is_unknown(const struct wish_list *list, const struct expression *expression,
			    GError **error)
{
	const struct body *body = list->body;
	g_autoptr(GPtrArray) names = g_ptr_array_new();

	if (!body->described) {
		caret_set(error, ERROR_FAILED, expression->text, expression->root_at,
			  "%s has no variables: %s", body->symbol,
			  finder_why_no_dwarf(body->object)
				  ?: "the debuginfo does not describe it");
		caret_advise(error,
			     "without it, fetch $arg1, $retval, registers or +OFFSET(...):TYPE");
		return false;
	}
	caret_set(error, ERROR_FAILED, expression->text, expression->root_at,
		  "there is no variable %s here", expression->root_name);
	caret_offer(error, expression->root_name, "arguments and locals", list->variable_names);
	variables_list_globals(body, names);
	if (names->len)
		caret_offer(error, expression->root_name, "globals of its file", names);
	return false;
}

static int name_compare(const void *a, const void *b)
{
	return strcmp(*(char *const *)a, *(char *const *)b);
}

static bool list_check_filter(const struct wish_list *list, GError **error)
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

bool wishes_report(const struct wish_list *list, GError **error)
{
	if (!list->tried)
		return true;
	array_each (struct wish, wish, list->wishes) {
		if (wish->resolved)
			continue;
		if (!wish->error)
			return wish_is_unknown(list, wish->expression, error);
		g_propagate_error(error, g_error_copy(wish->error));
		return false;
	}
	if (list->filter && !list_check_filter(list, error))
		return false;
	array_each (struct wish, wish, list->wishes)
		if (!wish->fetched && wish->absence && !expression_is_wildcard(wish->expression))
			log_notice("%s is %s wherever '%s' is probed", wish->expression->body,
				   wish->absence, list->spec->text);
	if (list->result_in_doubt)
		log_notice(
			"$retval in '%s' means nothing if no caller needs it: clang then has a static "
			"function leave it out",
			list->spec->text);
	if (list->crowded)
		log_notice("one probe cannot hold all the values of '%s', so some are not fetched\n"
			   "  name the ones that you need",
			   list->spec->text);
	return true;
}
