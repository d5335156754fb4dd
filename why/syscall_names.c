#include "why/syscall_names.h"

#include <errno.h>
#include <glib.h>
#include <string.h>

#include "lib/util/errno_names.h"

struct errno_name errno_name(int error)
{
	const char *known = errno_symbol(error);
	struct errno_name name;

	if (known)
		g_strlcpy(name.text, known, sizeof(name.text));
	else
		g_snprintf(name.text, sizeof(name.text), "errno %d", error);
	return name;
}

int errno_parse(const char *text)
{
	guint64 number;

	text += *text == '-';
	if (g_ascii_string_to_unsigned(text, 10, 1, MAX_ERRNO, &number, NULL))
		return (int)number;
	if (g_ascii_strcasecmp(text, "EWOULDBLOCK") == 0)
		return EWOULDBLOCK;
	if (g_ascii_strcasecmp(text, "ENOTSUP") == 0)
		return ENOTSUP;
	for (int error = 1; error <= MAX_ERRNO; error++)
		if (g_ascii_strcasecmp(text, errno_name(error).text) == 0)
			return error;
	return 0;
}

bool errno_restarts(int error)
{
	return error != ERESTART && g_str_has_prefix(errno_name(error).text, "ERESTART");
}

static const char *const prefixes[] = { "__x64_",  "__ia32_", "__arm64_", "__s390x_",
					"__s390_", "__se_",   "__do_" };

/* Handlers that are not named as their system calls are. */
static const char *const renamed[][2] = {
	{ "newstat", "stat" },	   { "newlstat", "lstat" }, { "newfstat", "fstat" },
	{ "newuname", "uname" },   { "umount", "umount2" }, { "sendfile64", "sendfile" },
	{ "mmap_pgoff", "mmap2" }, { "llseek", "_llseek" },
};

/* What may follow the prefix. A machine has its own handlers for some 32-bit calls. */
static const char *const infixes[] = { "compat_sys_ia32_", "compat_sys_aarch32_", "compat_sys_",
				       "sys_ia32_", "sys_" };

static const char *prefix_skip(const char *symbol)
{
	for (size_t i = 0; i < G_N_ELEMENTS(prefixes); i++)
		for (size_t j = 0;
		     j < G_N_ELEMENTS(infixes) && g_str_has_prefix(symbol, prefixes[i]); j++)
			if (g_str_has_prefix(symbol + strlen(prefixes[i]), infixes[j]))
				return symbol + strlen(prefixes[i]) + strlen(infixes[j]);
	return NULL;
}

const char *syscall_of_handler(const char *symbol)
{
	const char *name = symbol ? prefix_skip(symbol) : NULL;

	for (size_t i = 0; name && i < G_N_ELEMENTS(renamed); i++)
		if (g_str_equal(name, renamed[i][0]))
			return renamed[i][1];
	return name;
}

bool syscall_exists(struct object *kernel, const char *name)
{
	bool exists = g_regex_match_simple("^(compat_)?syscall_[0-9]+$", name, G_REGEX_RAW, 0);

	for (size_t i = 0; i < G_N_ELEMENTS(renamed); i++)
		if (g_str_equal(name, renamed[i][0]) || g_str_equal(name, renamed[i][1]))
			return g_str_equal(name, renamed[i][1]);
	for (size_t i = 0; !exists && i < G_N_ELEMENTS(prefixes); i++)
		for (size_t j = 0; !exists && j < G_N_ELEMENTS(infixes); j++) {
			g_autofree char *symbol = g_strconcat(prefixes[i], infixes[j], name, NULL);

			exists = object_symbol_named(kernel, symbol);
		}
	return exists;
}

bool function_wraps_syscall(const char *name)
{
	return prefix_skip(name);
}
