#include "why/failure.h"

#include <errno.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>

#include "why/names.h"

#define KEPT_OF_EACH_WEIGHT 64
#define MAX_CHOSEN 64

static void failure_free(struct failure *failure)
{
	g_free(failure->comm);
	g_free(failure->syscall);
	g_free(failure->path);
	g_array_unref(failure->events);
	g_free(failure);
}

struct failures *failures_new(const struct failure_filter *filter)
{
	struct failures *failures = g_new(struct failures, 1);

	*failures = (struct failures){ filter,
				       g_ptr_array_new_with_free_func((GDestroyNotify)failure_free),
				       array_new(struct failure_count), 0 };
	return failures;
}

void failures_free(struct failures *failures)
{
	if (!failures)
		return;
	array_each (struct failure_count, count, failures->counts)
		g_free(count->name);
	g_array_unref(failures->counts);
	g_ptr_array_unref(failures->kept);
	g_free(failures);
}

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
	return strstr(failure->syscall, "stat") || strstr(failure->syscall, "access") ||
	       strstr(failure->syscall, "readlink");
}

static enum weight lookup_weigh(const struct failure *failure, char *const *command)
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

static enum weight failure_weigh(const struct failure *failure, char *const *command)
{
	if (failure_is_noise(failure))
		return WEIGHT_NOISE;
	if (failure_is_query(failure))
		return WEIGHT_QUERY;
	switch (failure->error) {
	case ENOENT:
		return failure->reply == MAP_NONE ? lookup_weigh(failure, command) : WEIGHT_NOTABLE;
	case EAGAIN:
	case EINPROGRESS:
	case EINTR:
	case ENODATA:
	case ENOSYS:
		return WEIGHT_ROUTINE;
	default:
		return WEIGHT_NOTABLE;
	}
}

static bool filter_allows(const struct failure_filter *filter, const struct failure *failure)
{
	bool allowed = !filter->errors;

	if (filter->errors)
		array_each (int, error, filter->errors)
			allowed |= *error == failure->error;
	return allowed && (!filter->syscalls ||
			   g_ptr_array_find_with_equal_func(filter->syscalls, failure->syscall,
							    g_str_equal, NULL));
}

static struct failure_count *count_of(struct failures *failures, const struct failure *failure)
{
	g_autofree char *name =
		g_strdup_printf("%s %s", failure->syscall, errno_name(failure->error).text);

	array_each (struct failure_count, count, failures->counts)
		if (g_str_equal(count->name, name))
			return count;

	guint index = array_add(struct failure_count, failures->counts, g_steal_pointer(&name), 0);

	return &g_array_index(failures->counts, struct failure_count, index);
}

static struct failure *kept_at(const struct failures *failures, guint index)
{
	return failures->kept->pdata[index];
}

/* The task's latest failure of at least that weight, since it began to run its program; or NULL. */
static struct failure *task_latest(const struct failures *failures, int pid, enum weight least)
{
	for (guint i = failures->kept->len; i-- > 0;) {
		struct failure *failure = kept_at(failures, i);

		if (failure->pid == pid && failure->weight >= least && !failure->forgiven)
			return failure;
	}
	return NULL;
}

/* mount, for one, looks at its files after a failure to word its message. */
static bool failure_is_diagnosis(const struct failures *failures, const struct failure *failure)
{
	const struct failure *cause = task_latest(failures, failure->pid, WEIGHT_LOOKUP);

	return cause && cause->weight == WEIGHT_NOTABLE && !cause->complained &&
	       cause->error == ENOENT && failure->error == ENOENT && failure_only_looks(failure) &&
	       !failure_only_looks(cause);
}

bool failures_add(struct failures *failures, struct failure *failure)
{
	unsigned int alike = 0;

	failures->total++;
	count_of(failures, failure)->count++;
	if (!filter_allows(failures->filter, failure)) {
		failure_free(failure);
		return false;
	}
	failure->weight = failure_is_diagnosis(failures, failure)
				  ? WEIGHT_NOISE
				  : failure_weigh(failure, failures->filter->command);
	for (guint i = failures->kept->len; i-- > 0;)
		if (kept_at(failures, i)->weight == failure->weight &&
		    ++alike >= KEPT_OF_EACH_WEIGHT)
			g_ptr_array_remove_index(failures->kept, i);
	g_ptr_array_add(failures->kept, failure);
	return true;
}

void failures_discount(struct failures *failures, const struct failure *failure)
{
	failures->total--;
	count_of(failures, failure)->count--;
}

void failures_note_complaint(struct failures *failures, int pid)
{
	struct failure *latest = task_latest(failures, pid, WEIGHT_QUERY);
	const struct failure *heavier = task_latest(failures, pid, WEIGHT_ROUTINE);

	/* An interpreter opens its script again in the middle of a message. */
	if (latest && !(heavier && heavier->complained))
		latest->complained = true;
}

static void failures_forgive(struct failures *failures, int pid)
{
	for (guint i = 0; i < failures->kept->len; i++)
		kept_at(failures, i)->forgiven |= kept_at(failures, i)->pid == pid;
}

void failures_note_exec(struct failures *failures, int pid)
{
	/* Its files were looked for along PATH. */
	for (guint i = 0; i < failures->kept->len; i++)
		if (kept_at(failures, i)->pid == pid &&
		    kept_at(failures, i)->weight == WEIGHT_LOOKUP)
			kept_at(failures, i)->weight = WEIGHT_NOISE;
	failures_forgive(failures, pid);
}

void failures_note_exit(struct failures *failures, int pid, int status)
{
	struct failure *latest = task_latest(failures, pid, WEIGHT_ROUTINE);

	if (!status)
		failures_forgive(failures, pid);
	else if (latest &&
		 latest->weight == WEIGHT_ROUTINE) /* as `flock -n` does, without a word */
		latest->complained = true;
}

static bool filter_selects(const struct failure_filter *filter)
{
	return filter->errors || filter->syscalls;
}

bool failure_is_wanted(const struct failure *failure, const struct failure_filter *filter)
{
	if (filter->prefer_probed && !failure->ran_probes)
		return false;
	return filter_selects(filter) || failure->weight >= WEIGHT_LOOKUP;
}

typedef bool failure_test(const struct failure *failure);

static bool is_probed(const struct failure *failure)
{
	return failure->ran_probes;
}

static bool is_not_noise(const struct failure *failure)
{
	return failure->weight > WEIGHT_NOISE;
}

static bool is_serious(const struct failure *failure)
{
	return failure->weight >= WEIGHT_LOOKUP || failure->complained;
}

static bool is_not_forgiven(const struct failure *failure)
{
	return !failure->forgiven;
}

static bool is_notable(const struct failure *failure)
{
	return failure->weight == WEIGHT_NOTABLE;
}

static bool is_complained_of(const struct failure *failure)
{
	return failure->complained;
}

static struct failure *latest_such(const GPtrArray *candidates, failure_test *test)
{
	for (guint i = candidates->len; i-- > 0;)
		if (test(candidates->pdata[i]))
			return candidates->pdata[i];
	return NULL;
}

/* Keeps those that pass. Unless it `must`, it keeps all if none does. */
static void candidates_narrow(GPtrArray *candidates, failure_test *test, bool must)
{
	if (!must && !latest_such(candidates, test))
		return;
	for (guint i = candidates->len; i-- > 0;)
		if (!test(candidates->pdata[i]))
			g_ptr_array_remove_index(candidates, i);
}

/* The last that is notable, the last that was complained of and, failing both, the last. */
static void candidates_keep_last(GPtrArray *candidates)
{
	const struct failure *notable = latest_such(candidates, is_notable);
	const struct failure *complained = latest_such(candidates, is_complained_of);
	const struct failure *last = latest_such(candidates, is_not_noise);

	if (complained && (!notable || complained->time >= notable->time))
		last = NULL;
	for (guint i = candidates->len; i-- > 0;)
		if (candidates->pdata[i] != notable && candidates->pdata[i] != complained &&
		    candidates->pdata[i] != last)
			g_ptr_array_remove_index(candidates, i);
}

/* The lightest go first, and of those the oldest. */
static void candidates_limit(GPtrArray *candidates)
{
	for (enum weight weight = 0; weight < WEIGHTS; weight++)
		for (guint i = 0; i < candidates->len && candidates->len > MAX_CHOSEN;)
			if (((struct failure *)candidates->pdata[i])->weight == weight)
				g_ptr_array_remove_index(candidates, i);
			else
				i++;
}

GPtrArray *failures_choose(const struct failures *failures, bool command_failed)
{
	GPtrArray *candidates = g_ptr_array_new();

	g_ptr_array_extend(candidates, failures->kept, NULL, NULL);
	if (failures->filter->prefer_probed)
		candidates_narrow(candidates, is_probed, false);
	candidates_narrow(candidates, is_not_noise, !filter_selects(failures->filter));
	if (filter_selects(failures->filter)) {
		candidates_limit(candidates);
		return candidates;
	}
	candidates_narrow(candidates, is_serious, !command_failed);
	candidates_narrow(candidates, is_not_forgiven, false);
	candidates_keep_last(candidates);
	return candidates;
}

bool failure_resembles(const struct failure *a, const struct failure *b)
{
	return a->error == b->error && a->weight == b->weight &&
	       g_str_equal(a->syscall, b->syscall) &&
	       (a->reply == MAP_NONE) == (b->reply == MAP_NONE);
}

static bool failures_agree(const struct failure *a, const struct failure *b, bool by_path)
{
	return failure_resembles(a, b) && (!by_path || g_strcmp0(a->path, b->path) == 0);
}

static struct failure *match_from_end(const struct failures *earlier, const struct failure *failure,
				      const struct failures *later, bool by_path)
{
	unsigned int behind = 0;

	for (guint i = earlier->kept->len; i-- > 0 && kept_at(earlier, i) != failure;)
		behind += failures_agree(kept_at(earlier, i), failure, by_path);
	for (guint i = later->kept->len; i-- > 0;)
		if (failures_agree(kept_at(later, i), failure, by_path) && behind-- == 0)
			return kept_at(later, i);
	return NULL;
}

struct failure *failures_match(const struct failures *earlier, const struct failure *failure,
			       const struct failures *later)
{
	/* The name of a temporary file differs from run to run. */
	return match_from_end(earlier, failure, later, true)
		       ?: match_from_end(earlier, failure, later, false);
}
