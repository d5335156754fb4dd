#include "record/count/backend.h"

#include "lib/util/error.h"

/* The first is the default. */
static const struct count_backend *const backends[] = {
	&probe_backend,
};

const struct count_backend *count_backend_find(const char *name, GError **error)
{
	for (size_t i = 0; i < G_N_ELEMENTS(backends); i++)
		if (!name || g_str_equal(backends[i]->name, name))
			return backends[i];
	(void)fail_usage(error, "there is no back end named '%s'", name);
	return NULL;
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
	g_clear_pointer(&result->notes, g_ptr_array_unref);
	g_clear_error(&result->removal_error);
}
