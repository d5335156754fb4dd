#include "record/count/backend.h"

#include "lib/util/error.h"
#include "record/host/preflight.h"
#include "record/run.h"

static const struct count_backend *const backends[] = {
	&probe_backend,
	&ptrace_backend,
};

bool count_backend_find(const char *name, const struct count_backend **backend, GError **error)
{
	*backend = NULL;
	for (size_t i = 0; i < G_N_ELEMENTS(backends); i++)
		if (g_str_equal(backends[i]->name, name))
			*backend = backends[i];
	return *backend || g_str_equal(name, "auto") ||
	       fail_usage(error, "'%s' is not auto, probes or ptrace", name);
}

static bool map_needs_probes(const struct map *map)
{
	map_each (object, map)
		if (object->kind != OBJECT_USER)
			return true;
	map_each (request, map)
		if (*request->filter)
			return true;
	return false;
}

const struct count_backend *count_backend_choose(const struct count_request *request)
{
	if (!request->map)
		return &ptrace_backend;
	if (scope_kind(request->scope) != SCOPE_COMMAND || map_needs_probes(request->map) ||
	    (preflight_tracefs(NULL) && preflight_probes(true, NULL)))
		return &probe_backend;
	return &ptrace_backend;
}

static void counted_map_clear(void *counted)
{
	flow_free(((struct counted_map *)counted)->flow);
}

bool count_run(const struct count_backend *backend, const struct count_request *request,
	       struct count_result *result, GError **error)
{
	*result = (struct count_result){ .backend = backend,
					 .maps = array_new(struct counted_map),
					 .own_maps = g_ptr_array_new_with_free_func(
						 (GDestroyNotify)map_free),
					 .notes = g_ptr_array_new_with_free_func(g_free) };
	g_array_set_clear_func(result->maps, counted_map_clear);
	return backend->count(request, result, error);
}

int count_finish(struct count_result *result, GError **error)
{
	int status = result->backend->finish(result, error);

	result->state = NULL;
	return status;
}

int count_finish_run(struct count_result *result, GError **error)
{
	g_autoptr(Run) run = result->state;

	return run_finish(run, error);
}

void count_abandon_run(struct count_result *result)
{
	run_free(result->state);
}

void count_result_add_note(struct count_result *result, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	g_ptr_array_add(result->notes, g_strdup_vprintf(format, arguments));
	va_end(arguments);
}

void count_result_clear(struct count_result *result)
{
	if (result->state)
		result->backend->abandon(result);
	g_clear_pointer(&result->maps, g_array_unref);
	g_clear_pointer(&result->own_maps, g_ptr_array_unref);
	g_clear_pointer(&result->notes, g_ptr_array_unref);
	g_clear_error(&result->removal_error);
}
