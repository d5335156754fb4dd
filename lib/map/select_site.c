#include "lib/map/select_site.h"

uint32_t flags_test_row(struct flags_test test, uint32_t index)
{
	uint32_t flags = 0;

	for (uint32_t rest = test.mask; rest; rest &= rest - 1, index >>= 1)
		flags |= index & 1 ? rest & -rest : 0;
	return flags;
}

bool flags_test_holds(struct flags_test test, uint64_t flags)
{
	uint32_t index = 0, bit = 1;

	for (uint32_t rest = test.mask; rest; rest &= rest - 1, bit <<= 1)
		index |= flags & rest & -rest ? bit : 0;
	return test.truth >> index & 1;
}

char *flags_test_filter(struct flags_test test)
{
	GString *filter = g_string_new(NULL);

	for (uint32_t index = 0; index < 1U << __builtin_popcount(test.mask); index++) {
		if (!(test.truth >> index & 1))
			continue;
		g_string_append(filter, filter->len ? " || " : "");
		for (uint32_t rest = test.mask; rest; rest &= rest - 1)
			g_string_append_printf(filter, "%s%s(" SELECT_FIELD " & %#x)",
					       rest == test.mask ? "" : " && ",
					       flags_test_row(test, index) & rest & -rest ? ""
											  : "!",
					       rest & -rest);
	}
	return g_string_free(filter, FALSE);
}
