#include "record/host/journal.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>

#include "lib/util/array.h"
#include "lib/util/error.h"
#include "record/host/run_directory.h"

/*
 * The file is the boot id on a line, then a line for each entry: its kind, name and detail, escaped
 * as in C and parted by tabs.
 */
#define JOURNAL_PREFIX "run."
#define RECORDER_PREFIX "recorder."

#define ADOPT_RETRY_PERIOD (10 * G_TIME_SPAN_MILLISECOND)

static const char *const kind_names[JOURNAL_KINDS] = {
	[JOURNAL_RECORDER] = "recorder",   [JOURNAL_BUFFER] = "buffer",
	[JOURNAL_INSTANCE] = "instance",   [JOURNAL_GROUP] = "group",
	[JOURNAL_DIRECTORY] = "directory",
};

static void entry_clear(void *data)
{
	struct journal_entry *entry = data;

	g_free(entry->name);
	g_free(entry->detail);
}

/* Fails, setting errno, unless the file can be opened and nobody has it locked. */
static struct journal *journal_open(const char *token, int flags)
{
	g_autofree char *name = g_strconcat(JOURNAL_PREFIX, token, NULL);
	g_auto(Descriptor) fd = state_open(name, O_RDWR | O_APPEND | flags);

	if (fd < 0 || flock(fd, LOCK_EX | LOCK_NB) != 0)
		return NULL;

	struct journal *journal = g_new(struct journal, 1);

	*journal = (struct journal){ g_strdup(token), array_new(struct journal_entry), fd };
	g_array_set_clear_func(journal->entries, entry_clear);
	fd = -1;
	return journal;
}

static bool journal_write(struct journal *journal, const char *line, GError **error)
{
	errno = ENOSPC; /* A short write sets none. */
	return write(journal->fd, line, strlen(line)) == (ssize_t)strlen(line) ||
	       fail(error, "cannot write the journal in " STATE_DIRECTORY ": %s",
		    g_strerror(errno));
}

struct journal *journal_create(GError **error)
{
	g_auto(Descriptor) lock = state_lock(error);

	if (lock < 0)
		return NULL;

	/* A process id would not do: containers share the kernel's events but not their ids. */
	g_autofree char *token = g_strdup_printf("%08x", g_random_int());
	g_autofree char *header = g_strconcat(state_boot_id(), "\n", NULL);
	struct journal *journal = journal_open(token, O_CREAT | O_EXCL);

	if (!journal) {
		(void)fail(error, "cannot make a journal in " STATE_DIRECTORY ": %s",
			   g_strerror(errno));
		return NULL;
	}
	if (!journal_write(journal, header, error))
		g_clear_pointer(&journal, journal_free);
	return journal;
}

bool journal_add(struct journal *journal, enum journal_kind kind, const char *name,
		 const char *detail, GError **error)
{
	g_autofree char *escaped_name = g_strescape(name, NULL);
	g_autofree char *escaped_detail = g_strescape(detail, NULL);
	g_autofree char *line =
		g_strdup_printf("%s\t%s\t%s\n", kind_names[kind], escaped_name, escaped_detail);

	if (!journal_write(journal, line, error))
		return false;
	(void)array_add(struct journal_entry, journal->entries, .kind = kind,
			.name = g_strdup(name), .detail = g_strdup(detail));
	return true;
}

static void journal_read(struct journal *journal, const char *name)
{
	g_autofree char *path = state_path(name);
	g_autofree char *text = NULL;

	if (!g_file_get_contents(path, &text, NULL, NULL) ||
	    !g_str_has_prefix(text, state_boot_id()))
		return;

	g_auto(GStrv) lines = g_strsplit(text, "\n", -1);

	/* What follows the last newline was cut, so its change was never made. */
	for (char **line = lines; line[0] && line[1]; line++) {
		g_auto(GStrv) parts = g_strsplit(*line, "\t", -1);

		for (enum journal_kind kind = 0; kind < JOURNAL_KINDS; kind++)
			if (g_strv_length(parts) == 3 && g_str_equal(parts[0], kind_names[kind]))
				(void)array_add(struct journal_entry, journal->entries,
						.kind = kind, .name = g_strcompress(parts[1]),
						.detail = g_strcompress(parts[2]));
	}
}

GPtrArray *journal_adopt_dead(GError **error)
{
	g_auto(Descriptor) lock = state_lock(error);

	if (lock < 0)
		return NULL;

	GPtrArray *journals = g_ptr_array_new_with_free_func((GDestroyNotify)journal_free);
	g_auto(GStrv) names = state_files(JOURNAL_PREFIX);

	for (char **name = names; *name; name++) {
		struct journal *journal = journal_open(*name + strlen(JOURNAL_PREFIX), 0);

		if (journal) {
			journal_read(journal, *name);
			g_ptr_array_add(journals, journal);
		}
	}
	return journals;
}

static bool journal_exists(const char *name)
{
	g_autofree char *path = state_path(name);

	return access(path, F_OK) == 0;
}

struct journal *journal_adopt(const char *token)
{
	g_autofree char *name = g_strconcat(JOURNAL_PREFIX, token, NULL);
	struct journal *journal;

	/* A dying process closes its files one by one, so the lock can outlast the news of it. */
	while (!(journal = journal_open(token, 0)) && journal_exists(name))
		g_usleep(ADOPT_RETRY_PERIOD);
	if (journal)
		journal_read(journal, name);
	return journal;
}

int journal_open_recorder_lock(const struct journal *journal)
{
	g_autofree char *name = g_strconcat(RECORDER_PREFIX, journal->token, NULL);

	return state_open(name, O_RDONLY | O_CREAT);
}

void journal_discard(struct journal *journal)
{
	g_auto(Descriptor) lock G_GNUC_UNUSED = state_lock(NULL);
	g_autofree char *recorder =
		g_strconcat(STATE_DIRECTORY "/" RECORDER_PREFIX, journal->token, NULL);
	g_autofree char *path =
		g_strconcat(STATE_DIRECTORY "/" JOURNAL_PREFIX, journal->token, NULL);

	unlink(recorder);
	unlink(path);
	g_array_set_size(journal->entries, 0);
}

void journal_free(struct journal *journal)
{
	if (!journal)
		return;
	close(journal->fd);
	g_array_unref(journal->entries);
	g_free(journal->token);
	g_free(journal);
}
