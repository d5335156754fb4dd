#include "lib/util/errno_names.h"

#include <glib.h>
#include <string.h>

/* No name is known for a greater one. */
#define MAX_NAMED 600

const char *errno_symbol(uint64_t number)
{
	/* From include/linux/errno.h. */
	static const char *const kernel_names[] = {
		"ERESTARTSYS",
		"ERESTARTNOINTR",
		"ERESTARTNOHAND",
		"ENOIOCTLCMD",
		"ERESTART_RESTARTBLOCK",
		"EPROBE_DEFER",
		"EOPENSTALE",
		"ENOPARAM",
		NULL,
		"EBADHANDLE",
		"ENOTSYNC",
		"EBADCOOKIE",
		"ENOTSUPP",
		"ETOOSMALL",
		"ESERVERFAULT",
		"EBADTYPE",
		"EJUKEBOX",
		"EIOCBQUEUED",
		"ERECALLCONFLICT",
		"ENOGRACE",
	};
	const uint64_t first = 512;

	if (number - first < G_N_ELEMENTS(kernel_names))
		return kernel_names[number - first];
	return number > 0 && number < first ? strerrorname_np((int)number) : NULL;
}

int errno_by_symbol(const char *name)
{
	for (int number = 1; *name == 'E' && number <= MAX_NAMED; number++)
		if (!g_strcmp0(errno_symbol(number), name))
			return number;
	return 0;
}
