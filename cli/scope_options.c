#include "cli/scope_options.h"

#include "lib/util/error.h"

bool scope_set_task(void *target, const char *argument, GError **error)
{
	pid_t *task = target;
	unsigned int number;

	if (*task)
		return fail_usage(error, "it can be given only once");
	if (!option_set_count(&number, argument, error))
		return false;
	*task = (pid_t)number;
	return true;
}
