#include "cli/call_options.h"

#include "lib/util/error.h"

void call_arguments_clear(struct call_arguments *calls)
{
	g_clear_pointer(&calls->filter.when, call_condition_free);
	g_clear_pointer(&calls->when, g_free);
}

bool calls_add_condition(void *target, const char *argument, GError **error)
{
	struct call_arguments *calls = target;

	if (!*argument)
		return fail_usage(error, "its argument is empty");

	char *text = calls->when ? g_strdup_printf("(%s) && (%s)", calls->when, argument)
				 : g_strdup(argument);

	call_arguments_clear(calls);
	calls->when = text;
	calls->filter.when = call_condition_parse(text, error);
	return calls->filter.when;
}

bool calls_set_duration(void *target, const char *argument, GError **error)
{
	struct call_filter *filter = &((struct call_arguments *)target)->filter;

	filter->by_duration = true;
	return duration_parse(argument, &filter->slower_than, error);
}
