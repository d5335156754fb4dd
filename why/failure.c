#include "why/failure.h"

#include <inttypes.h>

#include "why/failure_ranking.h"
#include "why/syscall_names.h"

#define KEPT_OF_EACH_WEIGHT 64
#define LEAST_ADDRESS 0x400000 /* of a program's own data, where linkers put it */

void failure_free(struct failure *failure)
{
	g_free(failure->comm);
	g_free(failure->syscall);
	g_free(failure->path);
	g_array_unref(failure->events);
	g_free(failure->samples);
	g_strfreev(failure->messages);
	g_free(failure->lookup);
	g_clear_pointer(&failure->waker, g_array_unref);
	g_free(failure);
}

struct errno_name failure_result(const struct failure *failure)
{
	struct errno_name name;

	if (failure->error)
		g_snprintf(name.text, sizeof(name.text), "-%s", errno_name(failure->error).text);
	else if (failure->returned_kind == RESULT_BOOL)
		g_strlcpy(name.text, failure->returned ? "true" : "false", sizeof(name.text));
	else if (failure->returned_kind == RESULT_POINTER && failure->returned >= 0)
		g_strlcpy(name.text, failure->returned ? "a pointer" : "NULL", sizeof(name.text));
	else
		g_snprintf(name.text, sizeof(name.text), "%" PRId64, failure->returned);
	return name;
}

struct failures *failures_new(const struct failure_filter *filter)
{
	struct failures *failures = g_new(struct failures, 1);

	*failures =
		(struct failures){ filter,
				   g_ptr_array_new_with_free_func((GDestroyNotify)failure_free),
				   array_new(struct failure_count), 0,
				   g_ptr_array_new_with_free_func((GDestroyNotify)failure_free) };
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
	g_ptr_array_unref(failures->elsewhere);
	g_free(failures);
}

/* Addresses differ from run to run, but descriptors, flags and sizes do not. */
static bool failure_is_like(const struct failure *failure, const struct system_call *call)
{
	for (int i = 0; i < SYSCALL_ARGUMENTS; i++)
		if (call->arguments[i] < LEAST_ADDRESS &&
		    failure->arguments[i] != call->arguments[i])
			return false;
	return failure->number == call->number && failure->error == call->error && !failure->compat;
}

static bool filter_allows(const struct failure_filter *filter, const struct failure *failure)
{
	bool allowed = !filter->errors;

	if (filter->like)
		return failure_is_like(failure, filter->like);
	if (filter->errors)
		array_each (int, error, filter->errors)
			allowed |= *error == failure->error;
	return allowed && (!filter->syscalls ||
			   g_ptr_array_find_with_equal_func(filter->syscalls, failure->syscall,
							    g_str_equal, NULL));
}

static struct failure_count *count_of(struct failures *failures, const struct failure *failure)
{
	g_autofree char *name = g_strdup_printf(
		"%s %s", failure->syscall,
		(failure->error ? errno_name(failure->error) : failure_result(failure)).text);

	array_each (struct failure_count, count, failures->counts)
		if (g_str_equal(count->name, name))
			return count;

	guint index = array_add(struct failure_count, failures->counts, g_steal_pointer(&name), 0);

	return &g_array_index(failures->counts, struct failure_count, index);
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
	failures_rank(failures, failure);
	for (guint i = failures->kept->len; i-- > 0;)
		if (failures_at(failures, i)->weight == failure->weight &&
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

bool failure_resembles(const struct failure *a, const struct failure *b)
{
	return a->error == b->error && a->weight == b->weight && a->delivery == b->delivery &&
	       a->returned == b->returned && g_str_equal(a->syscall, b->syscall) &&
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

	for (guint i = earlier->kept->len; i-- > 0 && failures_at(earlier, i) != failure;)
		behind += failures_agree(failures_at(earlier, i), failure, by_path);
	for (guint i = later->kept->len; i-- > 0;)
		if (failures_agree(failures_at(later, i), failure, by_path) && behind-- == 0)
			return failures_at(later, i);
	return NULL;
}

struct failure *failures_match(const struct failures *earlier, const struct failure *failure,
			       const struct failures *later)
{
	/* The name of a temporary file differs from run to run. */
	return match_from_end(earlier, failure, later, true)
		       ?: match_from_end(earlier, failure, later, false);
}
