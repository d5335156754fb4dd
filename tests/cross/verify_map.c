/*
 * Checks a map as linetrace does before it installs one, and prints each refusal of a site.
 * usage: verify_map MAP [VMLINUX]
 */
#include "lib/map/map_file.h"
#include "lib/util/log.h"
#include "preprocess/verify.h"
#include "record/host/running_kernel.h"

int main(int argc, char **argv)
{
	g_autoptr(KernelLayout) running = running_kernel_read(0);
	struct finder_options options = { .vmlinux = argc > 2 ? argv[2] : NULL,
					  .running = running };
	g_autoptr(GError) error = NULL;
	g_autoptr(Map) map = map_load(argv[1], &error);

	log_set_handler(log_to_stderr);
	if (map && verify_map(map, &options, &error)) {
		map_each (site, map)
			if (*site->refusal)
				g_print("%s\n", site->refusal);
		return 0;
	}
	g_printerr("%s\n", error->message);
	return 125;
}
