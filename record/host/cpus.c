#include "record/host/cpus.h"

#include <string.h>

#include "lib/util/array.h"
#include "record/host/tracefs.h"

static int number_compare(const void *a, const void *b)
{
	return *(const int *)a - *(const int *)b;
}

/* sysconf() gives only a count, and the numbers can have holes. */
GArray *cpus_possible(void)
{
	g_auto(GStrv) names = control_subdirectories("per_cpu");
	GArray *cpus = array_new(int);

	for (char **name = names; *name; name++)
		(void)array_add(int, cpus, (int)g_ascii_strtoll(*name + strlen("cpu"), NULL, 10));
	g_array_sort(cpus, number_compare);
	return cpus;
}

/* A CPU that cannot be unplugged has no such file. */
static bool cpu_is_offline(int cpu)
{
	g_autofree char *directory = g_strdup_printf("/sys/devices/system/cpu/cpu%d", cpu);
	g_autofree char *path = g_build_filename(directory, "online", NULL);
	g_autofree char *online = NULL;

	if (g_file_get_contents(path, &online, NULL, NULL))
		return *online == '0';
	return !g_file_test(directory, G_FILE_TEST_IS_DIR);
}

GArray *cpus_offline(void)
{
	GArray *cpus = cpus_possible();

	for (guint i = cpus->len; i-- > 0;)
		if (!cpu_is_offline(g_array_index(cpus, int, i)))
			g_array_remove_index(cpus, i);
	return cpus;
}

uint64_t cpu_buffer_statistic(const char *instance, int cpu, const char *name)
{
	g_autofree char *file = g_strdup_printf("per_cpu/cpu%d/stats", cpu);
	g_autofree char *stats = control_read(instance, file, NULL);

	for (char *rest = stats, *row; (row = strsep(&rest, "\n"));)
		if (g_str_has_prefix(row, name) && row[strlen(name)] == ':')
			return g_ascii_strtoull(row + strlen(name) + 1, NULL, 10);
	return 0;
}
