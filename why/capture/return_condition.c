#include "why/capture/return_condition.h"

#include <string.h>

#include "lib/util/error.h"
#include "why/abstract_state.h"

static bool number_parse(const char *text, int64_t *number)
{
	char *end;

	*number = (int64_t)g_ascii_strtoull(text, &end, 0);
	if (end != text)
		return !*end;
	*number = *text == '-' ? -errno_parse(text) : errno_parse(text);
	return *number;
}

bool return_condition_parse(struct return_condition *condition, const char *text, GError **error)
{
	g_auto(GStrv) parts = g_regex_split_simple(
		"^\\s*\\$retval\\s*([=!]=|[<>]=?)\\s*(\\S+)\\s*$", text, G_REGEX_RAW, 0);

	if (g_strv_length(parts) < 3 || !number_parse(parts[2], &condition->number))
		return fail_usage(error,
				  "'%s' is not a comparison of $retval with a number\n"
				  "  write it like '$retval != 0' or '$retval == -EBUSY'",
				  text);
	condition->less = strchr("<!", *parts[1]);
	condition->greater = strchr(">!", *parts[1]);
	condition->equal = *parts[1] != '!' && parts[1][1] == '=';
	return true;
}

int64_t result_extend(struct result_type type, uint64_t bits)
{
	if (type.kind == RESULT_BOOL || type.kind == RESULT_OTHER)
		return (int64_t)(bits & UINT64_MAX >> (64 - 8 * type.size));
	return sign_extend(bits, type.size);
}

bool return_condition_holds(const struct return_condition *condition, struct result_type type,
			    int64_t result)
{
	if (condition->less || condition->equal || condition->greater)
		return result == condition->number  ? condition->equal
		       : result < condition->number ? condition->less
						    : condition->greater;
	if (!result)
		return type.kind == RESULT_BOOL || type.kind == RESULT_POINTER;
	return result < 0 && result >= -MAX_ERRNO;
}
