#include "why/kernel_settings.h"

#include <string.h>

/* The start of struct ctl_table, which has been the same since Linux 2.6.33. */
struct sysctl_entry {
	uint64_t name, data;
	int32_t length;
	uint16_t mode;
};

#define LONGEST_SYSCTL_NAME 64

static const char *sysctl_name_at(struct object *kernel, uint64_t address)
{
	const struct section *section = object_section_at(kernel, address);

	if (!section || !section->bytes ||
	    section->address + section->size - address <= LONGEST_SYSCTL_NAME)
		return NULL;

	const char *name = (const char *)section->bytes + (address - section->address);
	size_t length = 0;

	while (length < LONGEST_SYSCTL_NAME &&
	       (g_ascii_isalnum(name[length]) || name[length] == '_' || name[length] == '-'))
		length++;
	return length && !name[length] ? name : NULL;
}

static void section_find_sysctls(struct object *kernel, const struct section *section,
				 GHashTable *sysctls)
{
	struct sysctl_entry entry;

	for (uint64_t at = 0; section && section->bytes && at + sizeof(entry) <= section->size;
	     at += 8) {
		memcpy(&entry, section->bytes + at, sizeof(entry));
		if ((entry.mode != 0644 && entry.mode != 0600) || entry.length < 1 ||
		    entry.length > 8 || !object_section_at(kernel, entry.data))
			continue;

		const char *name = sysctl_name_at(kernel, entry.name);

		if (name)
			g_hash_table_insert(sysctls, GSIZE_TO_POINTER(entry.data), (char *)name);
	}
}

GHashTable *sysctls_find(struct object *kernel)
{
	GHashTable *sysctls = g_hash_table_new(NULL, NULL);

	if (kernel->big_endian == (G_BYTE_ORDER == G_BIG_ENDIAN)) {
		section_find_sysctls(kernel, object_section_named(kernel, ".data"), sysctls);
		section_find_sysctls(kernel, object_section_named(kernel, ".rodata"), sysctls);
	}
	return sysctls;
}

const char *capability_name(uint64_t number)
{
	static const char *const names[] = {
		"CAP_CHOWN",
		"CAP_DAC_OVERRIDE",
		"CAP_DAC_READ_SEARCH",
		"CAP_FOWNER",
		"CAP_FSETID",
		"CAP_KILL",
		"CAP_SETGID",
		"CAP_SETUID",
		"CAP_SETPCAP",
		"CAP_LINUX_IMMUTABLE",
		"CAP_NET_BIND_SERVICE",
		"CAP_NET_BROADCAST",
		"CAP_NET_ADMIN",
		"CAP_NET_RAW",
		"CAP_IPC_LOCK",
		"CAP_IPC_OWNER",
		"CAP_SYS_MODULE",
		"CAP_SYS_RAWIO",
		"CAP_SYS_CHROOT",
		"CAP_SYS_PTRACE",
		"CAP_SYS_PACCT",
		"CAP_SYS_ADMIN",
		"CAP_SYS_BOOT",
		"CAP_SYS_NICE",
		"CAP_SYS_RESOURCE",
		"CAP_SYS_TIME",
		"CAP_SYS_TTY_CONFIG",
		"CAP_MKNOD",
		"CAP_LEASE",
		"CAP_AUDIT_WRITE",
		"CAP_AUDIT_CONTROL",
		"CAP_SETFCAP",
		"CAP_MAC_OVERRIDE",
		"CAP_MAC_ADMIN",
		"CAP_SYSLOG",
		"CAP_WAKE_ALARM",
		"CAP_BLOCK_SUSPEND",
		"CAP_AUDIT_READ",
		"CAP_PERFMON",
		"CAP_BPF",
		"CAP_CHECKPOINT_RESTORE",
	};

	return number < G_N_ELEMENTS(names) ? names[number] : NULL;
}

const char *resource_limit_name(uint64_t number)
{
	static const char *const names[] = {
		"RLIMIT_CPU",	   "RLIMIT_FSIZE", "RLIMIT_DATA",   "RLIMIT_STACK",
		"RLIMIT_CORE",	   "RLIMIT_RSS",   "RLIMIT_NPROC",  "RLIMIT_NOFILE",
		"RLIMIT_MEMLOCK",  "RLIMIT_AS",	   "RLIMIT_LOCKS",  "RLIMIT_SIGPENDING",
		"RLIMIT_MSGQUEUE", "RLIMIT_NICE",  "RLIMIT_RTPRIO", "RLIMIT_RTTIME",
	};

	return number < G_N_ELEMENTS(names) ? names[number] : NULL;
}
