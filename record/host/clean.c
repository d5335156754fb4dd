#include "record/host/clean.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "lib/map/embedded_map.h"
#include "lib/map/probe_definition.h"
#include "lib/util/error.h"
#include "lib/util/output.h"
#include "lib/util/progress.h"
#include "record/host/buffer_settings.h"
#include "record/host/run_directory.h"
#include "record/host/setting.h"
#include "record/host/tracefs.h"

#define INSTALLED_PREFIX "installed."

/* The kernel lets go of a dead process's files, and so of its events, a little after its death. */
#define BUSY_PATIENCE (2 * G_TIME_SPAN_SECOND)
#define RECORDER_PATIENCE (10 * G_TIME_SPAN_SECOND)
/* How long the trace-cmd of a killed run has to end by itself. */
#define RECORDER_GRACE (5 * G_TIME_SPAN_SECOND)
#define RETRY_PERIOD (20 * G_TIME_SPAN_MILLISECOND)

/* Pauses and gives true, unless the deadline has passed. */
static bool may_retry(gint64 deadline)
{
	if (g_get_monotonic_time() >= deadline)
		return false;
	g_usleep(RETRY_PERIOD);
	return true;
}

static char **group_events(const char *group, bool ours_only)
{
	g_autofree char *directory = g_strconcat("events/", group, NULL);
	g_auto(GStrv) events = control_subdirectories(directory);
	g_autoptr(GStrvBuilder) chosen = g_strv_builder_new();

	for (char **event = events; *event; event++)
		if (!ours_only || definition_event_number(*event) >= 0 ||
		    g_str_has_prefix(*event, EMBEDDED_MAP_EVENT_PREFIX))
			g_strv_builder_add(chosen, *event);
	return g_strv_builder_end(chosen);
}

/* Gives 0 or an errno. These files must never be truncated: that deletes everyone's probes. */
static int event_delete(const char *group, const char *event)
{
	g_autofree char *command = g_strdup_printf("-:%s/%s\n", group, event);

	if (control_append(NULL, "kprobe_events", command, NULL) ||
	    (errno == ENOENT && control_append(NULL, "uprobe_events", command, NULL)))
		return 0;
	return errno == ENOENT ? 0 : errno;
}

static void event_disable(const char *group, const char *event)
{
	g_autofree char *file = g_strdup_printf("events/%s/%s/enable", group, event);
	g_autofree char *trigger = g_strdup_printf("events/%s/%s/trigger", group, event);
	g_auto(GStrv) instances = control_instances();

	/* The NULL that ends the list is the top level. The trigger is that of --stop-at. */
	for (guint i = 0; i <= g_strv_length(instances); i++) {
		control_write(instances[i], file, "0", NULL);
		control_append(instances[i], trigger, "!traceoff", NULL);
	}
}

static bool events_delete(const char *group, char **events, GError **error)
{
	g_auto(Progress) progress = progress_begin("removing probes", g_strv_length(events));
	g_auto(Descriptor) lock G_GNUC_UNUSED = *events ? state_lock_events(true) : -1;
	gint64 deadline = 0;
	int failure = 0;

	for (char **event = events; *event; event++) {
		int cause = event_delete(group, *event);

		while (cause == EBUSY) {
			event_disable(group, *event);
			cause = event_delete(group, *event);
			if (cause == EBUSY && !deadline)
				deadline = g_get_monotonic_time() + BUSY_PATIENCE;
			if (cause == EBUSY && !may_retry(deadline))
				break;
		}
		failure = failure ? failure : cause;
		progress_update(&progress, event + 1 - events);
	}
	return !failure ||
	       fail(error,
		    "cannot remove the probes of group %s: %s\n"
		    "  stop what is using them, such as perf or a trigger, then run: linetrace clean",
		    group, g_strerror(failure));
}

bool clean_group(const char *group, GError **error)
{
	g_auto(GStrv) events = group_events(group, false);

	return events_delete(group, events, error);
}

bool clean_instance(const char *name, GError **error)
{
	g_autofree char *path = control_path(name, NULL);
	gint64 deadline = g_get_monotonic_time() + BUSY_PATIENCE;

	while (rmdir(path) != 0 && errno != ENOENT) {
		int cause = errno;

		if (cause == EBUSY && may_retry(deadline))
			continue;
		/* It has to stay, but need not hold on to our events. */
		control_write(name, "events/enable", "0", NULL);
		return fail(error,
			    "cannot remove %s: %s\n"
			    "  stop what has its files open, then run: linetrace clean",
			    path, g_strerror(cause));
	}
	return true;
}

static bool recorder_is_alive(const struct journal *journal)
{
	g_auto(Descriptor) lock = journal_open_recorder_lock(journal);

	return lock >= 0 && flock(lock, LOCK_SH | LOCK_NB) != 0;
}

static bool recorder_wait(const struct journal *journal, GTimeSpan timeout)
{
	gint64 deadline = g_get_monotonic_time() + timeout;

	while (recorder_is_alive(journal))
		if (!may_retry(deadline))
			return false;
	return true;
}

/* While the lock is held the process group exists, so its id cannot have been used again. */
static void recorder_signal(const struct journal_entry *entry, int signal)
{
	g_autofree char *namespace = g_file_read_link("/proc/self/ns/pid", NULL);
	guint64 group;

	if (g_strcmp0(namespace, entry->detail) == 0 &&
	    g_ascii_string_to_unsigned(entry->name, 10, 2, G_MAXINT, &group, NULL))
		kill(-(pid_t)group, signal);
}

static bool recorder_end(const struct journal *journal, const struct journal_entry *entry,
			 GError **error)
{
	if (!recorder_is_alive(journal))
		return true;
	recorder_signal(entry, SIGKILL);
	return recorder_wait(journal, RECORDER_PATIENCE) ||
	       fail(error,
		    "the trace-cmd of a dead run, process %s, is still running\n"
		    "  end it, then run: linetrace clean",
		    entry->name);
}

static bool journal_has_events_on(const struct journal *journal, const char *instance)
{
	array_each (struct journal_entry, entry, journal->entries) {
		if (entry->kind != JOURNAL_GROUP)
			continue;

		g_autofree char *file = g_strdup_printf("events/%s/enable", entry->name);
		g_autofree char *state = control_read(instance, file, NULL);

		if (state && (*state == '1' || *state == 'X'))
			return true;
	}
	return false;
}

/* A run may have died long ago. If someone has taken the buffer over since, it is theirs. */
static void buffer_restore(const struct journal *journal, const struct journal_entry *entry,
			   bool stale)
{
	const char *instance = *entry->name ? entry->name : NULL;
	bool ours = !stale || !snapshot_buffer_is_used(instance) ||
		    journal_has_events_on(journal, instance);

	if (ours)
		snapshot_restore(instance, entry->detail);
}

/* Others may be able to write to its parent, so it is used only if it is still what we made. */
static void directory_remove(const char *path)
{
	g_auto(Descriptor) fd = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	struct stat status;

	if (fd < 0 || fstat(fd, &status) != 0)
		return;

	g_autofree char *opened = g_strdup_printf("/proc/self/fd/%d", fd);
	g_autofree char *actual = g_file_read_link(opened, NULL);
	g_autoptr(GDir) entries = g_strcmp0(actual, path) == 0 ? g_dir_open(opened, 0, NULL) : NULL;

	for (const char *name; entries && (name = g_dir_read_name(entries));)
		unlinkat(fd, name, 0);
	rmdir(path);
}

static void draft_remove(const char *directory)
{
	g_autofree char *path = g_strconcat(directory, OUTPUT_DRAFT_SUFFIX, NULL);

	unlink(path);
}

static bool entry_undo(const struct journal *journal, const struct journal_entry *entry, bool stale,
		       GError **error)
{
	switch (entry->kind) {
	case JOURNAL_RECORDER:
		return recorder_end(journal, entry, error);
	case JOURNAL_BUFFER:
		buffer_restore(journal, entry, stale);
		return true;
	case JOURNAL_INSTANCE:
		return clean_instance(entry->name, error);
	case JOURNAL_GROUP:
		return clean_group(entry->name, error);
	default:
		draft_remove(entry->name);
		directory_remove(entry->name);
		return true;
	}
}

/* Undoes the entries of the kinds before `end`, apart from those that are undone already. */
static bool entries_undo(struct journal *journal, enum journal_kind end, bool stale, GError **error)
{
	int hold = journal->entries->len ? setting_hold(SETTING_EXPEDITED_RCU) : -1;
	bool undone = true;

	for (enum journal_kind kind = 0; kind < end; kind++)
		array_each (struct journal_entry, entry, journal->entries)
			if (entry->kind == kind && !entry->undone) {
				entry->undone =
					entry_undo(journal, entry, stale, undone ? error : NULL);
				undone &= entry->undone;
			}
	setting_release(SETTING_EXPEDITED_RCU, hold);
	return undone;
}

static bool journal_undo(struct journal *journal, bool stale, GError **error)
{
	if (!entries_undo(journal, JOURNAL_KINDS, stale, error))
		return false;
	journal_discard(journal);
	return true;
}

bool clean_kernel_state(struct journal *journal, GError **error)
{
	return entries_undo(journal, JOURNAL_DIRECTORY, false, error);
}

bool clean_own_journal(struct journal *journal, GError **error)
{
	return journal_undo(journal, false, error);
}

static void journal_disarm(const struct journal *journal)
{
	int hold = setting_hold(SETTING_EXPEDITED_RCU);

	array_each (struct journal_entry, entry, journal->entries) {
		g_auto(GStrv) events =
			entry->kind == JOURNAL_GROUP ? group_events(entry->name, false) : NULL;

		for (char **event = events; event && *event; event++)
			event_disable(entry->name, *event);
	}
	setting_release(SETTING_EXPEDITED_RCU, hold);
}

void clean_killed_run(const char *token)
{
	g_auto(Descriptor) lock G_GNUC_UNUSED = state_lock_cleanup(false);
	g_autoptr(GPtrArray) settings = g_ptr_array_new_with_free_func(g_free);
	struct journal *journal = journal_adopt(token);

	if (!journal)
		return;
	/* Only trace-cmd knows all that its options changed, such as the triggers of -R. */
	if (recorder_is_alive(journal)) {
		journal_disarm(journal);
		/* --stop-at keeps it paused. */
		array_each (struct journal_entry, entry, journal->entries)
			if (entry->kind == JOURNAL_RECORDER)
				recorder_signal(entry, SIGCONT);
		recorder_wait(journal, RECORDER_GRACE);
	}
	journal_undo(journal, false, NULL);
	journal_free(journal);
	settings_sweep(true, settings);
}

static void group_describe(const char *group, char **events, const char *origin, GPtrArray *found)
{
	if (*events)
		g_ptr_array_add(found, g_strdup_printf("group %s (%s)", group, origin));
}

static void journal_describe(const struct journal *journal, GPtrArray *found)
{
	array_each (struct journal_entry, entry, journal->entries) {
		const char *name = entry->name;

		if (entry->kind == JOURNAL_GROUP) {
			g_auto(GStrv) events = group_events(name, false);

			group_describe(name, events, "left by a dead run", found);
		} else if (entry->kind == JOURNAL_INSTANCE && control_exists(name, NULL)) {
			g_ptr_array_add(found, g_strdup_printf("instance %s", name));
		} else if (entry->kind == JOURNAL_DIRECTORY && access(name, F_OK) == 0) {
			g_ptr_array_add(found, g_strdup_printf("directory %s", name));
		} else if (entry->kind == JOURNAL_BUFFER) {
			g_ptr_array_add(found, g_strdup_printf("settings of buffer %s",
							       *name ? name : "at the top level"));
		}
	}
}

bool clean_remember_group(const char *group, GError **error)
{
	g_auto(Descriptor) lock = state_lock(error);
	g_autofree char *name = g_strconcat(INSTALLED_PREFIX, group, NULL);
	g_auto(Descriptor) fd = lock < 0 ? -1 : state_open(name, O_WRONLY | O_CREAT);

	return lock >= 0 && (fd >= 0 || fail(error, "cannot write to " STATE_DIRECTORY ": %s",
					     g_strerror(errno)));
}

static bool installed_group_clean(const char *group, bool list_only, GPtrArray *found,
				  GError **error)
{
	g_auto(Descriptor) claim = state_claim(group);
	g_auto(GStrv) events = group_events(group, true);
	g_autofree char *note = g_strconcat(STATE_DIRECTORY "/" INSTALLED_PREFIX, group, NULL);

	/* It is being installed just now. */
	if (claim < 0)
		return true;
	group_describe(group, events, "installed", found);
	if (list_only)
		return true;

	int hold = *events ? setting_hold(SETTING_EXPEDITED_RCU) : -1;
	bool deleted = events_delete(group, events, error);

	setting_release(SETTING_EXPEDITED_RCU, hold);
	if (deleted)
		unlink(note);
	return deleted;
}

static bool installed_clean(const struct clean_options *options, GPtrArray *found, GError **error)
{
	g_auto(GStrv) notes = state_files(INSTALLED_PREFIX);
	bool cleaned = installed_group_clean(options->group ? options->group : DEFINITION_GROUP,
					     options->list_only, found, error);

	for (char **note = notes; *note && !options->group; note++) {
		const char *group = *note + strlen(INSTALLED_PREFIX);

		if (!g_str_equal(group, DEFINITION_GROUP))
			cleaned &= installed_group_clean(group, options->list_only, found,
							 cleaned ? error : NULL);
	}
	return cleaned;
}

bool clean_leftovers(const struct clean_options *options, GPtrArray *found, GError **error)
{
	g_auto(Descriptor) lock G_GNUC_UNUSED = state_lock_cleanup(true);
	g_autoptr(GPtrArray) journals = journal_adopt_dead(error);
	bool cleaned = true;

	if (!journals)
		return false;
	settings_sweep(!options->list_only, found);
	for (unsigned int i = 0; i < journals->len; i++) {
		journal_describe(journals->pdata[i], found);
		if (!options->list_only)
			cleaned &= journal_undo(journals->pdata[i],
						!recorder_is_alive(journals->pdata[i]),
						cleaned ? error : NULL);
	}
	if (options->installed)
		cleaned &= installed_clean(options, found, cleaned ? error : NULL);
	return cleaned;
}
