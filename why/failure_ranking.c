#include "why/failure_ranking.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>

#include "why/syscall_names.h"

#define SHORTEST_DISTINCT_NAME 4

static bool path_is_searched_by_libraries(const char *path)
{
	static const char *const patterns[] = {
		"/etc/ld.so.*",	    "*.so",	  "*.so.*",
		"*/glibc-hwcaps/*", "*/locale/*", "*/locale-langpack/*",
		"*/gconv/*",	    "*/selinux",  "/etc/selinux/*",
		"/run/mount/utab*", "*<*>", /* Python's name for code that has no file */
	};

	for (size_t i = 0; i < G_N_ELEMENTS(patterns); i++)
		if (g_pattern_match_simple(patterns[i], path))
			return true;
	return false;
}

static bool command_names(char *const *command, const char *path)
{
	for (; command && *command && *path; command++)
		if (strstr(*command, path))
			return true;
	return false;
}

static bool failure_only_looks(const struct failure *failure)
{
	if (g_str_equal(failure->syscall, "openat"))
		return failure->arguments[2] & O_PATH;
	return strstr(failure->syscall, "stat") || strstr(failure->syscall, "access") ||
	       strstr(failure->syscall, "readlink") || strstr(failure->syscall, "getxattr");
}

static enum weight lookup_weight(const struct failure *failure, char *const *command)
{
	if (failure->path && command_names(command, failure->path))
		return failure_only_looks(failure) ? WEIGHT_LOOKUP : WEIGHT_NOTABLE;
	return failure->path && path_is_searched_by_libraries(failure->path) ? WEIGHT_NOISE
									     : WEIGHT_LOOKUP;
}

/* What libraries and shells do whatever the program is for. */
static bool failure_is_noise(const struct failure *failure)
{
	int first = (int)failure->arguments[0];

	if (g_str_equal(failure->syscall, "prctl")) /* libcap counts the capabilities */
		return first == PR_CAPBSET_READ;
	/* If the connection fails, its error comes later. */
	if (failure->error == EINPROGRESS || failure->error == EALREADY)
		return g_str_equal(failure->syscall, "connect") || failure->error == EINPROGRESS;
	return errno_restarts(failure->error) || g_str_equal(failure->syscall, "arch_prctl") ||
	       (failure->error == ECHILD && first == -1);
}

static bool failure_is_query(const struct failure *failure)
{
	const char *syscall = failure->syscall;
	uint32_t request = (uint32_t)failure->arguments[1];

	if (g_str_equal(syscall, "ioctl"))
		return request == TCGETS || request == TIOCGWINSZ || request == TIOCGPGRP;
	return failure->error == ESPIPE || g_str_has_prefix(syscall, "futex") ||
	       g_str_has_prefix(syscall, "fadvise") ||
	       (failure->error == EINVAL && g_str_has_prefix(syscall, "readlink"));
}

static enum weight failure_weight(const struct failure *failure, char *const *command)
{
	if (failure->delivery == DELIVERY_RETURN)
		return WEIGHT_NOTABLE;
	if (failure_is_noise(failure))
		return WEIGHT_NOISE;
	if (failure_is_query(failure))
		return WEIGHT_QUERY;
	switch (failure->error) {
	case ENOENT:
		/* With no path, what is missing is a module, a key or a rule, say. */
		return failure->reply == MAP_NONE &&
				       (failure->path || failure->has_path || failure->lossy)
			       ? lookup_weight(failure, command)
			       : WEIGHT_NOTABLE;
	case EAGAIN:
	case ETIME:
	case EINTR:
	case ENODATA:
	case ENOSYS:
		return WEIGHT_EXPECTED;
	default:
		return WEIGHT_NOTABLE;
	}
}

/* The task's latest failure of at least that weight, since it began to run its program; or NULL. */
static struct failure *task_latest(const struct failures *failures, int pid, enum weight least)
{
	for (guint i = failures->kept->len; i-- > 0;) {
		struct failure *failure = failures_at(failures, i);

		if (failure->pid == pid && failure->rank >= least && !failure->recovered)
			return failure;
	}
	return NULL;
}

/*
 * Programs look at their files after a failure, to compose the message. A look that fails then is
 * not the failure, unless the message goes on to quote its error and not the other.
 */
static bool failure_is_diagnosis(const struct failures *failures, const struct failure *failure)
{
	const struct failure *cause = task_latest(failures, failure->pid, WEIGHT_LOOKUP);

	return cause && cause->rank == WEIGHT_NOTABLE && !cause->reported &&
	       !failure_only_looks(cause) &&
	       (failure_only_looks(failure) || failure->weight == WEIGHT_QUERY);
}

void failures_rank(const struct failures *failures, struct failure *failure)
{
	failure->weight = failure_weight(failure, failures->filter->command);
	failure->rank = failure_is_diagnosis(failures, failure) ? WEIGHT_NOISE : failure->weight;
}

void failures_note_stderr_write(struct failures *failures, int pid, bool discarded)
{
	struct failure *latest = task_latest(failures, pid, WEIGHT_QUERY);
	const struct failure *heavier = task_latest(failures, pid, WEIGHT_EXPECTED);

	/* An interpreter opens its script again in the middle of a message. */
	if (latest && !(heavier && heavier->reported)) {
		latest->reported = true;
		latest->silenced = discarded;
	}
}

static void failures_mark_recovered(struct failures *failures, int pid)
{
	for (guint i = 0; i < failures->kept->len; i++)
		failures_at(failures, i)->recovered |= failures_at(failures, i)->pid == pid;
}

void failures_note_exec(struct failures *failures, int pid)
{
	/* Its files were looked for along PATH. */
	for (guint i = 0; i < failures->kept->len; i++)
		if (failures_at(failures, i)->pid == pid &&
		    failures_at(failures, i)->weight == WEIGHT_LOOKUP)
			failures_at(failures, i)->weight = failures_at(failures, i)->rank =
				WEIGHT_NOISE;
	failures_mark_recovered(failures, pid);
}

void failures_note_exit(struct failures *failures, int pid, int status)
{
	struct failure *latest = task_latest(failures, pid, WEIGHT_EXPECTED);

	if (!status)
		failures_mark_recovered(failures, pid);
	else if (latest && latest->rank == WEIGHT_EXPECTED) /* as `flock -n` does, without a word */
		latest->reported = true;
}

static bool message_has_error(const char *message, int error)
{
	const char *description = strerrordesc_np(error);

	/* Go writes it in lower case. */
	return strstr(message, errno_name(error).text) ||
	       (description && strcasestr(message, description));
}

static bool message_has_path(const char *message, const char *path)
{
	const char *slash = path ? strrchr(path, '/') : NULL;

	if (slash && strlen(slash + 1) >= SHORTEST_DISTINCT_NAME)
		path = slash + 1;
	return path && strstr(message, path);
}

/* How well a message of the task fits the failure; 0 if it is not about that. */
static int message_fit(const char *message, int pid, const struct failure *failure)
{
	if (failure->recovered || !message_has_error(message, failure->error))
		return 0;

	/* realpath() asks of every file whether it is a link. */
	bool named = failure->weight != WEIGHT_QUERY && message_has_path(message, failure->path);
	bool own = failure->pid == pid;

	if (!named && failure->weight < (own ? WEIGHT_QUERY : WEIGHT_NOTABLE))
		return 0;
	/* It was found to be a look after another failure, which fits as well if it fits at all. */
	if (failure->rank < failure->weight)
		return 1;
	return (2 * named + own) * WEIGHTS + (int)failure->weight + 2;
}

void failures_note_message(struct failures *failures, int pid, const char *message, bool discarded)
{
	guint best = 0;
	int best_fit = 0;

	for (guint i = 0; i < failures->kept->len; i++) {
		int fit = message_fit(message, pid, failures_at(failures, i));

		if (fit && fit >= best_fit) {
			best = i;
			best_fit = fit;
		}
	}
	if (!best_fit)
		return;

	struct failure *quoted = failures_at(failures, best);

	quoted->rank = WEIGHT_NOTABLE;
	quoted->silenced = discarded && (quoted->silenced || !quoted->reported);
	quoted->reported = quoted->quoted = true;
	/* Calls that failed between the error and its message were part of the error handling. */
	for (guint i = best + 1; i < failures->kept->len; i++) {
		struct failure *later = failures_at(failures, i);

		if (!later->quoted && (later->pid == pid || later->pid == quoted->pid))
			later->rank = WEIGHT_NOISE;
	}
}
