#include "debuginfo/package_names.h"

#include <glib.h>
#include <stdbool.h>
#include <string.h>

#include "lib/util/path.h"

#define ADVICE "install it with: "

static bool distribution_is(const char *name)
{
	g_autofree char *id = g_get_os_info(G_OS_INFO_KEY_ID);
	g_autofree char *like = g_get_os_info("ID_LIKE");

	return (id && strstr(id, name)) || (like && strstr(like, name));
}

char *package_advice_for_kernel(const char *release)
{
	const char *flavour = strrchr(release, '-');

	if (distribution_is("ubuntu"))
		return g_strdup_printf(ADVICE "apt install linux-image-%s-dbgsym", release);
	if (distribution_is("debian"))
		return g_strdup_printf(ADVICE "apt install linux-image-%s-dbg", release);
	if (distribution_is("fedora") || distribution_is("rhel"))
		return g_strdup_printf(ADVICE "dnf debuginfo-install kernel-%s", release);
	if (distribution_is("suse") && flavour)
		return g_strdup_printf(ADVICE "zypper install kernel%s-debuginfo", flavour);
	return g_strdup("install the kernel's debug package");
}

char *package_advice_for_kernel_source(const char *release)
{
	const char *minor = strchr(release, '.');
	int series = minor ? (int)(minor + 1 - release + strspn(minor + 1, G_CSET_DIGITS)) : 0;

	if (distribution_is("ubuntu"))
		return g_strdup(ADVICE "apt install linux-source");
	if (distribution_is("debian") && series)
		return g_strdup_printf(ADVICE "apt install linux-source-%.*s", series, release);
	if (distribution_is("suse"))
		return g_strdup_printf(ADVICE "zypper install kernel%s-debugsource",
				       strrchr(release, '-') ?: "");
	return g_strdup("install the kernel's source package");
}

/* dpkg prints "libc6:amd64: /lib/x86_64-linux-gnu/libc.so.6". */
static char *dpkg_search(const char *path)
{
	const char *argv[] = { "dpkg-query", "--search", path, NULL };
	g_autofree char *out = NULL;
	int status;

	if (!g_spawn_sync(NULL, (char **)argv, NULL,
			  G_SPAWN_SEARCH_PATH | G_SPAWN_STDERR_TO_DEV_NULL, NULL, NULL, &out, NULL,
			  &status, NULL) ||
	    status || g_str_has_prefix(out, "diversion"))
		return NULL;
	return g_strndup(out, strcspn(out, ":,"));
}

static bool path_is_packaged(const char *path)
{
	const char *in_usr = path_below(path, "/usr");

	return (in_usr && !path_below(in_usr, "local")) || g_str_has_prefix(path, "/lib") ||
	       path_below(path, "/bin") || path_below(path, "/sbin");
}

/* dpkg knows some files by where they were before /lib moved into /usr. */
static char *debian_package_of(const char *path)
{
	const char *in_usr = path_below(path, "/usr");

	if (!path_is_packaged(path))
		return NULL;
	return dpkg_search(path) ?: in_usr ? dpkg_search(in_usr - 1) : NULL;
}

/* The advice on systems with rpm, whose debug packages end in `suffix`; or NULL. */
static char *rpm_advice(const char *path, const char *suffix)
{
	g_autofree char *quoted = g_shell_quote(path);

	if (!path_is_packaged(path))
		return NULL;
	if (distribution_is("fedora") || distribution_is("rhel"))
		return g_strdup_printf(ADVICE "dnf debuginfo-install $(rpm -qf %s)", quoted);
	if (distribution_is("suse"))
		return g_strdup_printf(ADVICE "zypper install $(rpm -qf --qf '%%{NAME}-%s' %s)",
				       suffix, quoted);
	return NULL;
}

char *package_advice_for_program(const char *path)
{
	char *advice = rpm_advice(path, "debuginfo");
	g_autofree char *package = advice ? NULL : debian_package_of(path);

	if (!package)
		return advice ?: g_strdup("build it with -g and do not strip it");

	bool plain = g_str_equal(package, "libc6") || g_str_has_prefix(package, "python3.");

	if (g_str_has_suffix(package, "-minimal") && plain)
		*strrchr(package, '-') = '\0';
	return g_strdup_printf(ADVICE "apt install %s-%s", package, plain ? "dbg" : "dbgsym");
}

char *package_advice_for_program_source(const char *path)
{
	char *advice = rpm_advice(path, "debugsource");
	g_autofree char *package = advice ? NULL : debian_package_of(path);

	if (!package)
		return advice;
	if (g_str_equal(package, "libc6"))
		return g_strdup("get it with: apt install glibc-source");
	return g_strdup_printf("get it with: apt source %s", package);
}
