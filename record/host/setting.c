#include "record/host/setting.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>

#include "record/host/run_directory.h"
#include "record/host/tracefs.h"

static const struct {
	const char *name, *path, *value;
} settings[SETTINGS] = {
	[SETTING_EXPEDITED_RCU] = { "rcu_expedited", "/sys/kernel/rcu_expedited", "1" },
	[SETTING_PLAIN_KPROBES] = { "kprobes-optimization", "/proc/sys/debug/kprobes-optimization",
				    "0" },
	[SETTING_KERNEL_ADDRESSES] = { "kptr_restrict", "/proc/sys/kernel/kptr_restrict", "1" },
};

/* The state file holds the boot id, a space and the earlier value. */
static char *saved_value(enum setting setting)
{
	g_autofree char *path = state_path(settings[setting].name);
	g_autofree char *saved = NULL;

	if (!g_file_get_contents(path, &saved, NULL, NULL) ||
	    !g_str_has_prefix(saved, state_boot_id()))
		return NULL;
	return g_strstrip(g_strdup(saved + strlen(state_boot_id())));
}

static bool value_save(enum setting setting, int fd)
{
	g_autofree char *saved = saved_value(setting);
	g_autofree char *value = NULL;

	return saved || (g_file_get_contents(settings[setting].path, &value, NULL, NULL) &&
			 ftruncate(fd, 0) == 0 && dprintf(fd, "%s %s", state_boot_id(), value) > 0);
}

static bool setting_is_abandoned(enum setting setting)
{
	g_auto(Descriptor) fd = state_open(settings[setting].name, O_RDONLY);

	return fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0;
}

static void setting_restore(enum setting setting)
{
	g_autofree char *saved = saved_value(setting);
	g_autofree char *path = state_path(settings[setting].name);

	if (saved)
		control_write_path(settings[setting].path, 0, saved, NULL);
	unlink(path);
}

int setting_hold(enum setting setting)
{
	g_auto(Descriptor) lock = state_lock(NULL);
	int hold = lock < 0 ? -1 : state_open(settings[setting].name, O_RDWR | O_CREAT);

	if (hold >= 0 && flock(hold, LOCK_SH) == 0 && value_save(setting, hold))
		control_write_path(settings[setting].path, 0, settings[setting].value, NULL);
	return hold;
}

void setting_release(enum setting setting, int hold)
{
	if (hold < 0)
		return;

	g_auto(Descriptor) lock = state_lock(NULL);

	/* Closing is not enough if a child has a copy of the descriptor. */
	flock(hold, LOCK_UN);
	close(hold);
	if (lock >= 0 && setting_is_abandoned(setting))
		setting_restore(setting);
}

void settings_sweep(bool restore, GPtrArray *found)
{
	g_auto(Descriptor) lock = state_lock(NULL);

	for (enum setting setting = 0; lock >= 0 && setting < SETTINGS; setting++) {
		if (!setting_is_abandoned(setting))
			continue;
		g_ptr_array_add(found, g_strconcat("setting ", settings[setting].path, NULL));
		if (restore)
			setting_restore(setting);
	}
}
