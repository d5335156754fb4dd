#include "why/recording.h"

#include "lib/util/array.h"

static void recorded_function_clear(struct recorded_function *function)
{
	g_free(function->symbol);
	g_free(function->module);
	g_free(function->build_id);
}

GArray *recorded_functions_new(void)
{
	GArray *functions = array_new(struct recorded_function);

	g_array_set_clear_func(functions, (GDestroyNotify)recorded_function_clear);
	return functions;
}

void recording_header_clear(struct recording_header *header)
{
	g_clear_pointer(&header->layout, kernel_layout_free);
	g_clear_pointer(&header->command, g_strfreev);
	g_clear_pointer(&header->call, g_free);
	g_clear_pointer(&header->program, g_free);
	g_clear_pointer(&header->functions, g_array_unref);
}

bool sample_read_memory(const struct recorded_sample *entry, uint64_t address, uint8_t size,
			uint64_t *bits)
{
	for (uint32_t i = 1; i <= entry->words; i++) {
		if (entry[i].registers[0] != address || size > sizeof(*bits))
			continue;
		*bits = entry[i].memory;
		return true;
	}
	return false;
}
