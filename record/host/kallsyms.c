#include "record/host/kallsyms.h"

#include <stdlib.h>
#include <string.h>

#include "lib/util/array.h"
#include "lib/util/error.h"
#include "record/host/running_kernel.h"

static int compare_addresses(const void *first, const void *second)
{
	return COMPARE(((const struct kallsyms_function *)first)->address,
		       ((const struct kallsyms_function *)second)->address);
}

/* A row is "ADDRESS TYPE NAME", and for a module also "\t[MODULE]". */
struct kallsyms *kallsyms_read(GError **error)
{
	g_autoptr(Kallsyms) symbols = g_new(struct kallsyms, 1);

	*symbols = (struct kallsyms){ .functions = array_new(struct kallsyms_function),
				      .text = running_kernel_symbols() };
	for (char *rest = symbols->text, *row; (row = strsep(&rest, "\n"));) {
		uint64_t address = strtoull(row, &row, 16);

		if (address && row[0] == ' ' && row[1] && strchr("tTwW", row[1]) && row[2] == ' ')
			array_add(struct kallsyms_function, symbols->functions, address,
				  g_strdelimit(row + 3, "\t", ' '));
	}
	g_array_sort(symbols->functions, compare_addresses);
	if (symbols->functions->len)
		return g_steal_pointer(&symbols);
	(void)fail(error, "the kernel hides its addresses, so its function trace cannot be read\n"
			  "  show them to root with: sysctl kernel.kptr_restrict=1");
	return NULL;
}

void kallsyms_free(struct kallsyms *symbols)
{
	if (!symbols)
		return;
	g_array_unref(symbols->functions);
	g_free(symbols->text);
	g_free(symbols);
}

guint kallsyms_find(const struct kallsyms *symbols, uint64_t address)
{
	guint low = 0, high = symbols->functions->len;

	while (high - low > 1) {
		guint middle = low + (high - low) / 2;

		*(kallsyms_at(symbols, middle)->address <= address ? &low : &high) = middle;
	}
	return low;
}
