#include "preprocess/derived_specs.h"

#include <string.h>

#include "lib/trace/call_condition.h"
#include "lib/trace/value.h"
#include "lib/util/error.h"
#include "lib/util/log.h"
#include "preprocess/values/type.h"

/* What a derived SPEC is for. A function has a return of at most one of the three kinds. */
enum purpose {
	FOR_CALLEES,
	FOR_ARGUMENTS,
	FOR_RESULT,
	FOR_STRING_RESULT, /* as a pointer: a trace must not hold text that nobody asked for */
	FOR_VOID_RETURN,
};

struct derivation {
	enum purpose purpose;
	uint32_t base; /* the request that has the --follow */
};

struct derived_specs {
	const struct plan_options *options;
	GPtrArray *all, *own;
	GArray *derivations;
	GHashTable *pointed_to;
	GPtrArray *arguments, *results; /* the names in --when that need fetching */
};

static void derived_add(struct derived_specs *derived, struct derivation derivation,
			const char *text, const GPtrArray *values)
{
	struct spec *spec = g_new(struct spec, 1);

	*spec = (struct spec){ .text = g_strdup(text),
			       .place = g_strdup(""),
			       .derived = true,
			       .returns = derivation.purpose >= FOR_RESULT,
			       .has_lines = derivation.purpose == FOR_ARGUMENTS,
			       .values = g_new0(char *, values ? values->len + 1 : 1) };
	for (guint i = 0; values && i < values->len; i++)
		spec->values[i] = g_strdup(values->pdata[i]);
	g_ptr_array_add(derived->own, spec);
	g_ptr_array_add(derived->all, spec);
	g_array_append_val(derived->derivations, derivation);
}

static bool spec_is_entry(const struct spec *spec)
{
	return spec->kind == SPEC_FUNCTION && spec->has_lines && spec->last_line == 0;
}

/* Whether a word such as "len=s->len" or "s->len" gives a value the name "len". */
static bool word_renames(const char *word, const char *name)
{
	g_autofree char *body = g_strndup(word, strcspn(word, ":@"));
	size_t length = strlen(name), before = strlen(body) - length;

	return (g_str_has_prefix(word, name) && word[length] == '=') ||
	       (g_str_has_suffix(body, name) && before > 0 && strchr(">.", body[before - 1]));
}

static bool specs_rename_to(const GPtrArray *specs, const char *name)
{
	for (guint i = 0; i < specs->len; i++)
		for (char **word = ((struct spec *)specs->pdata[i])->values; *word; word++)
			if (word_renames(*word, name))
				return true;
	return false;
}

/* A call has one probe for its entry and one for its return, so the user's must fetch it all. */
static void spec_add_values(struct spec *spec, const GPtrArray *names)
{
	for (guint i = 0; i < names->len; i++) {
		guint count = g_strv_length(spec->values);
		g_autofree char *text = spec->text;

		if (g_strv_contains((const char *const *)spec->values, names->pdata[i])) {
			spec->text = g_steal_pointer(&text);
			continue;
		}
		spec->text = g_strconcat(text, " ", names->pdata[i], NULL);
		spec->values = g_renew(char *, spec->values, count + 2);
		spec->values[count] = g_strdup(names->pdata[i]);
		spec->values[count + 1] = NULL;
	}
}

static void derived_read_condition(struct derived_specs *derived)
{
	const struct plan_options *options = derived->options;
	g_autoptr(GPtrArray) names = call_condition_names(options->when);

	for (guint i = 0; i < names->len; i++)
		if (!specs_rename_to(options->specs, names->pdata[i]))
			g_ptr_array_add(call_condition_name_is_result(names->pdata[i])
						? derived->results
						: derived->arguments,
					names->pdata[i]);
	for (guint i = 0; i < options->specs->len; i++) {
		struct spec *spec = options->specs->pdata[i];

		if (spec->returns || spec_is_entry(spec))
			spec_add_values(spec,
					spec->returns ? derived->results : derived->arguments);
	}
}

static void derived_add_return(struct derived_specs *derived, enum purpose purpose,
			       const char *result)
{
	g_autoptr(GPtrArray) words = g_ptr_array_new();
	g_autoptr(GString) text = g_string_new("%return");

	for (guint i = 0; result && i < derived->results->len; i++) {
		const char *name = derived->results->pdata[i];

		if (g_str_equal(name, VALUE_RESULT_NAME) ||
		    g_str_has_prefix(name, VALUE_RESULT_NAME ":"))
			result = name;
		else
			g_ptr_array_add(words, (char *)name);
	}
	if (result)
		g_ptr_array_insert(words, 0, (char *)result);
	for (guint i = 0; i < words->len; i++)
		g_string_append_printf(text, " %s", (char *)words->pdata[i]);
	derived_add(derived, (struct derivation){ .purpose = purpose }, text->str, words);
}

static bool derived_add_callees(struct derived_specs *derived, uint32_t request, GError **error)
{
	const struct spec *spec = derived->options->specs->pdata[request];
	g_autofree char *text = g_strconcat("the callees of ", spec->text, NULL);

	if (spec->filter || spec->returns || spec->kind == SPEC_ADDRESS || spec_is_entry(spec))
		return fail_usage(
			error,
			"--follow needs the path through '%s', which %s\n"
			"  put it after a -L that names lines; --when chooses among calls",
			spec->text, spec->filter ? "--filter hides" : "is a single place");
	derived_add(derived, (struct derivation){ .purpose = FOR_CALLEES, .base = request }, text,
		    NULL);
	return true;
}

struct derived_specs *derived_specs_new(const struct plan_options *options, GError **error)
{
	g_autoptr(DerivedSpecs) derived = g_new(struct derived_specs, 1);

	*derived = (struct derived_specs){
		.options = options,
		.all = g_ptr_array_new(),
		.own = g_ptr_array_new_with_free_func((GDestroyNotify)spec_free),
		.derivations = array_new(struct derivation),
		.pointed_to = g_hash_table_new(NULL, NULL),
		.arguments = g_ptr_array_new(),
		.results = g_ptr_array_new(),
	};
	g_ptr_array_extend(derived->all, options->specs, NULL, NULL);
	for (guint i = 0; i < options->specs->len; i++)
		if (((struct spec *)options->specs->pdata[i])->follow &&
		    !derived_add_callees(derived, i, error))
			return NULL;
	if (options->when)
		derived_read_condition(derived);
	if (derived->arguments->len)
		derived_add(derived, (struct derivation){ .purpose = FOR_ARGUMENTS },
			    call_condition_text(options->when), derived->arguments);
	if (options->results != RESULTS_NONE) {
		derived_add_return(derived, FOR_RESULT, VALUE_RESULT_NAME);
		derived_add_return(derived, FOR_STRING_RESULT, VALUE_RESULT_NAME ":x64");
		derived_add_return(derived, FOR_VOID_RETURN, NULL);
	}
	return g_steal_pointer(&derived);
}

void derived_specs_free(struct derived_specs *derived)
{
	if (!derived)
		return;
	g_ptr_array_unref(derived->all);
	g_ptr_array_unref(derived->own);
	g_array_unref(derived->derivations);
	g_hash_table_unref(derived->pointed_to);
	g_ptr_array_unref(derived->arguments);
	g_ptr_array_unref(derived->results);
	g_free(derived);
}

GPtrArray *derived_specs_all(const struct derived_specs *derived)
{
	return derived->all;
}

static const struct derivation *derivation_of(const struct derived_specs *derived, uint32_t request)
{
	return &g_array_index(derived->derivations, struct derivation,
			      request - derived->options->specs->len);
}

static bool target_has(const struct target *target, enum selection_kind kind, uint32_t scope)
{
	array_each (struct selection, selection, target->selections)
		if (selection->kind == kind && selection->scope == scope &&
		    !selection->spec->filter)
			return true;
	return false;
}

/* Whether the function's own calls are traced, and not only code that is inlined in it. */
static bool target_has_calls(const struct target *target, enum result_scope results)
{
	struct place declared = function_info_scope(target->debuginfo, 0)->declared;

	array_each (struct selection, selection, target->selections) {
		const struct spec *spec = selection->spec;
		bool is_own = selection->scope == 0 ||
			      (selection->scope == MAP_NONE &&
			       (selection_depth(selection, target->debuginfo, declared) == 0 ||
				(spec->has_lines && results == RESULTS_ALL)));

		if (is_own &&
		    (results == RESULTS_ALL
			     ? selection->kind == SELECT_LINES || selection->kind == SELECT_ENTRY
			     : selection->kind == SELECT_LINES && !spec->has_lines))
			return true;
	}
	return false;
}

static enum purpose return_purpose(const struct target *target)
{
	Dwarf_Die function = target->match.subprogram;

	if (target->match.symbol)
		return FOR_RESULT;

	struct type type = type_of(&function);

	if (!type.written.addr)
		return FOR_VOID_RETURN;
	return type.class == CLASS_POINTER && type_inside(&type).class == CLASS_CHARACTER
		       ? FOR_STRING_RESULT
		       : FOR_RESULT;
}

static void target_match_return(const struct derived_specs *derived, const struct target *target,
				enum purpose purpose, GArray *matches)
{
	struct match match = target->match;

	if (target_has(target, SELECT_RETURN, 0) ||
	    !target_has_calls(target, derived->options->results) ||
	    return_purpose(target) != purpose)
		return;
	if (match.symbol && g_ptr_array_find_with_equal_func(derived->results, VALUE_RESULT_NAME,
							     g_str_equal, NULL))
		log_notice("%s has no debuginfo, so its $retval has 64 bits\n"
			   "  if it returns an int, write $retval:s32",
			   match.symbol->name);
	match.scope = match.subprogram;
	g_array_append_val(matches, match);
}

static void target_match_entries(const struct target *target, GArray *matches)
{
	array_each (struct selection, selection, target->selections) {
		struct match match = target->match;
		uint32_t scope = selection->scope == MAP_NONE ? 0 : selection->scope;

		if (selection->spec->derived || selection->kind == SELECT_FILTERED_LINES ||
		    selection->kind == SELECT_ADDRESS || target_has(target, SELECT_ENTRY, scope))
			continue;
		match.scope = function_info_scope(target->debuginfo, scope)->die;
		g_array_append_val(matches, match);
	}
}

GArray *derived_specs_match(const struct derived_specs *derived, uint32_t request,
			    const struct plan_progress *plan, GError **error)
{
	const struct derivation *derivation = derivation_of(derived, request);

	if (derivation->purpose == FOR_CALLEES)
		return follow_calls(plan, derivation->base,
				    ((struct spec *)derived->all->pdata[derivation->base])->follow,
				    derived->pointed_to, error);

	GArray *matches = array_new(struct match);

	for (guint i = 0; i < plan->targets->len; i++) {
		if (derivation->purpose == FOR_ARGUMENTS)
			target_match_entries(plan->targets->pdata[i], matches);
		else
			target_match_return(derived, plan->targets->pdata[i], derivation->purpose,
					    matches);
	}
	return matches;
}

static bool target_is_followed(const struct target *target)
{
	array_each (struct selection, selection, target->selections)
		if (!selection->spec->derived)
			return false;
	return target->selections->len;
}

bool derived_specs_finish(const struct derived_specs *derived, const struct plan_progress *plan,
			  const struct fetch_requests *requests, GError **error)
{
	uint32_t given = derived->options->specs->len;
	struct map *map = requests->map;

	for (guint i = 0; i < plan->targets->len; i++) {
		const struct target *target = plan->targets->pdata[i];

		if (target_is_followed(target))
			map_machine_function(map, target->function->index)->flags |=
				MACHINE_FUNCTION_FOLLOWED |
				(g_hash_table_contains(derived->pointed_to, target->debuginfo)
					 ? MACHINE_FUNCTION_POINTED_TO
					 : 0);
	}
	map_each (site, map)
		if (site->request != MAP_NONE && site->request >= given)
			site->flags = (site->flags | SITE_IMPLICIT) & ~SITE_STACK;
	for (uint32_t request = given; request < derived->all->len; request++) {
		const struct fetch_list *list = fetch_list_of(requests, request);
		enum purpose purpose = derivation_of(derived, request)->purpose;

		if (purpose == FOR_ARGUMENTS || (purpose == FOR_RESULT && derived->results->len)) {
			if (!fetch_list_report(list, error))
				return false;
		} else if (list->result_in_doubt) {
			log_notice(
				"the result of a static function means nothing if no caller needs "
				"it: clang then leaves it out");
		}
	}
	return true;
}
