#include "record/host/session.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "lib/util/array.h"
#include "lib/util/error.h"
#include "lib/util/inode.h"
#include "lib/util/log.h"
#include "lib/util/output.h"
#include "record/host/clean.h"
#include "record/host/preflight.h"
#include "record/host/run_directory.h"
#include "record/host/setting.h"
#include "record/host/signals.h"
#include "record/host/tracefs.h"
#include "record/host/watchdog.h"

#define RCU_NORMAL "/sys/kernel/rcu_normal"
/* So many take five seconds to remove without expedited RCU. */
#define MANY_PROBES 300

/* A descriptor that stays open for as long as a group exists. */
struct held_file {
	const char *group;
	int fd;
	const char *path; /* of a program, or NULL */
};

struct session {
	struct journal *journal; /* NULL once it has ended */
	struct watchdog *watchdog;
	struct module_gate *module_gate;
	GStringChunk *names;
	unsigned int groups, instances, defined;
	GArray *held;
	int definitions[2]; /* kprobe_events and uprobe_events */
	unsigned int expedite_depth;
	int expedited_rcu, plain_kprobes;
};

/* What cannot be removed has names of its own, so it is not in our way. */
static void leftovers_remove(void)
{
	g_autoptr(GPtrArray) found = g_ptr_array_new_with_free_func(g_free);
	g_autoptr(GError) error = NULL;

	if (!clean_leftovers(&(struct clean_options){ 0 }, found, &error))
		log_notice("%s", error->message);
	else if (found->len)
		log_notice("removed what an earlier run left when it was killed");
}

/* Expedited grace periods interrupt every CPU, so a machine that forbids them is obeyed. */
static void slow_removal_warn(void)
{
	g_autofree char *normal = NULL;

	if (g_file_get_contents(RCU_NORMAL, &normal, NULL, NULL) && *normal != '0')
		log_notice(
			"removing the probes will be slow, minutes for thousands, because " RCU_NORMAL
			" is 1, as on PREEMPT_RT\n"
			"  trace less code, or write 0 to it if real-time tasks can bear expedited RCU");
}

struct session *session_begin(GError **error)
{
	if (!preflight_tracefs(error))
		return NULL;
	signals_catch();

	struct journal *journal = journal_create(error);

	if (!journal)
		return NULL;
	leftovers_remove();

	struct watchdog *watchdog = watchdog_start(journal, error);

	if (!watchdog) {
		journal_discard(journal);
		journal_free(journal);
		return NULL;
	}

	struct session *session = g_new(struct session, 1);

	*session = (struct session){ .journal = journal,
				     .watchdog = watchdog,
				     .names = g_string_chunk_new(256),
				     .held = array_new(struct held_file),
				     .definitions = { -1, -1 },
				     .plain_kprobes = -1 };
	return session;
}

/* Closes the files of one group, or of all. */
static void held_close(struct session *session, const char *group)
{
	for (unsigned int i = session->held->len; i-- > 0;) {
		struct held_file *file = &g_array_index(session->held, struct held_file, i);

		if (!group || g_str_equal(file->group, group)) {
			close(file->fd);
			g_array_remove_index_fast(session->held, i);
		}
	}
}

static void held_add(struct session *session, const char *group, int fd, const char *path)
{
	(void)array_add(struct held_file, session->held,
			g_string_chunk_insert_const(session->names, group), fd,
			path ? g_string_chunk_insert_const(session->names, path) : NULL);
}

bool session_gate_module(struct session *session, const struct map_object *module, GError **error)
{
	if (!session->module_gate) {
		const char *instance = session_add_instance(session, error);

		session->module_gate = instance ? module_gate_new(instance, error) : NULL;
	}
	return session->module_gate && module_gate_add(session->module_gate, module, error);
}

struct module_gate *session_module_gate(const struct session *session)
{
	return session ? session->module_gate : NULL;
}

bool session_restore_kernel(struct session *session, GError **error)
{
	module_gate_leave_instance(session->module_gate);
	if (!clean_kernel_state(session->journal, error))
		return false;
	g_clear_pointer(&session->module_gate, module_gate_free);
	g_clear_pointer(&session->watchdog, watchdog_stop);
	return true;
}

struct output *session_open_output(struct session *session, const char *path, GError **error)
{
	g_autoptr(Output) output = output_open(path, error);
	g_autofree char *name = g_strconcat(".linetrace-", session->journal->token, NULL);

	return output && journal_add(session->journal, JOURNAL_DIRECTORY,
				     output_name_scratch(output, name), "", error)
		       ? g_steal_pointer(&output)
		       : NULL;
}

bool session_end(struct session *session, GError **error)
{
	if (!session->journal)
		return true;

	module_gate_leave_instance(session->module_gate);

	bool undone = clean_own_journal(session->journal, error);

	g_clear_pointer(&session->module_gate, module_gate_free);
	while (session->expedite_depth)
		session_expedite_rcu_end(session);
	setting_release(SETTING_PLAIN_KPROBES, session->plain_kprobes);
	g_clear_pointer(&session->watchdog, watchdog_stop);
	held_close(session, NULL);
	g_clear_pointer(&session->journal, journal_free);
	return undone;
}

bool session_end_keeping(struct session *session, const char *group, GError **error)
{
	if (!clean_remember_group(group, error))
		return false;
	journal_discard(session->journal);
	return session_end(session, error);
}

void session_free(struct session *session)
{
	g_autoptr(GError) error = NULL;

	if (!session)
		return;
	if (!session_end(session, &error))
		log_notice("%s", error->message);
	for (size_t i = 0; i < G_N_ELEMENTS(session->definitions); i++)
		if (session->definitions[i] >= 0)
			close(session->definitions[i]);
	g_array_unref(session->held);
	g_string_chunk_free(session->names);
	g_free(session);
}

static const char *name_new(struct session *session, unsigned int number)
{
	const char *token = session->journal->token;
	g_autofree char *name = number ? g_strdup_printf("linetrace_%s_%u", token, number)
				       : g_strdup_printf("linetrace_%s", token);

	return g_string_chunk_insert_const(session->names, name);
}

const char *session_add_group(struct session *session, GError **error)
{
	const char *name = name_new(session, session->groups++);

	return journal_add(session->journal, JOURNAL_GROUP, name, "", error) ? name : NULL;
}

bool session_claim(struct session *session, const char *name)
{
	int claim = state_claim(name);

	if (claim >= 0)
		held_add(session, "", claim, NULL);
	return claim >= 0;
}

bool session_claim_group(struct session *session, const char *group, GError **error)
{
	bool claimed = session_claim(session, group);
	g_autofree char *directory = g_strconcat("events/", group, NULL);
	g_auto(GStrv) events = control_subdirectories(directory);

	if (!claimed || *events)
		return fail(error,
			    "group %s has events already\n"
			    "  remove ours with `linetrace clean`, or choose another with --group",
			    group);
	return journal_add(session->journal, JOURNAL_GROUP, group, "", error);
}

static bool same_file(int one, int other)
{
	struct stat a, b;

	return fstat(one, &a) == 0 && fstat(other, &b) == 0 && inode_is_same(&a, &b);
}

bool session_guard_program(struct session *session, const char *group, const char *path, int fd)
{
	bool unchanged = true;

	array_each (struct held_file, file, session->held)
		unchanged &= g_strcmp0(file->path, path) || same_file(file->fd, fd);
	watchdog_guard_file(session->watchdog, fd);
	held_add(session, group, fd, path);
	return unchanged;
}

int session_define(struct session *session, bool user, const char *definition)
{
	int *fd = &session->definitions[user];

	if (++session->defined == MANY_PROBES)
		slow_removal_warn();
	if (*fd < 0) {
		g_autofree char *path =
			control_path(NULL, user ? "uprobe_events" : "kprobe_events");

		*fd = open(path, O_WRONLY | O_APPEND | O_CLOEXEC);
	}
	return *fd >= 0 && write(*fd, definition, strlen(definition)) >= 0 ? 0 : errno;
}

bool session_remove_group(struct session *session, const char *group, GError **error)
{
	session_expedite_rcu_begin(session);

	bool removed = clean_group(group, error);

	session_expedite_rcu_end(session);
	if (removed)
		held_close(session, group);
	return removed;
}

bool session_make_instance(struct session *session, const char *name, GError **error)
{
	g_autofree char *path = control_path(name, NULL);

	return journal_add(session->journal, JOURNAL_INSTANCE, name, "", error) &&
	       (mkdir(path, 0750) == 0 ||
		fail(error, "cannot make the buffer instance %s: %s", path, g_strerror(errno)));
}

const char *session_add_instance(struct session *session, GError **error)
{
	const char *name = name_new(session, session->instances++);

	return session_make_instance(session, name, error) ? name : NULL;
}

bool session_remove_instance(struct session *session, const char *name, GError **error)
{
	session_expedite_rcu_begin(session);

	bool removed = clean_instance(name, error);

	session_expedite_rcu_end(session);
	return removed;
}

void session_expedite_rcu_begin(struct session *session)
{
	if (session->expedite_depth++ == 0)
		session->expedited_rcu = setting_hold(SETTING_EXPEDITED_RCU);
}

void session_expedite_rcu_end(struct session *session)
{
	if (session->expedite_depth && --session->expedite_depth == 0)
		setting_release(SETTING_EXPEDITED_RCU, session->expedited_rcu);
}

void session_disable_kprobe_optimiser(struct session *session)
{
	if (session->plain_kprobes < 0)
		session->plain_kprobes = setting_hold(SETTING_PLAIN_KPROBES);
}

struct journal *session_journal(struct session *session)
{
	return session->journal;
}
