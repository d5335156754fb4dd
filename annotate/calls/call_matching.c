#include "annotate/calls/call_matching.h"

#include "lib/trace/value.h"
#include "lib/util/hash.h"

/* About 1 GB. */
#define MAX_KEPT_EVENTS 4000000
/* What a profile takes however short it is, in events. */
#define EVENTS_PER_PROFILE 16
/* Each of these is compared with each of its counterparts. */
#define MAX_CANDIDATES 64
#define MAX_COUNTERPARTS 1024
#define MAX_COMPARED_ARGUMENTS 8

/* The calls of a trace that have one signature and the same arguments. */
struct call_group {
	uint64_t key;
	uint64_t arguments; /* 0 if none were fetched */
	uint32_t each_argument[MAX_COMPARED_ARGUMENTS];
	uint64_t function, outcome;
	int error_number;
	uint64_t latest; /* the number of its latest call among the set's */
	struct path_profile *profile;
};

struct call_set {
	GHashTable *groups;
	GHashTable *counts; /* of the calls with each signature, function or outcome */
	uint64_t calls, events, dropped;
};

static void group_free(void *data)
{
	struct call_group *group = data;

	path_profile_free(group->profile);
	g_free(group);
}

struct call_set *call_set_new(void)
{
	struct call_set *set = g_new0(struct call_set, 1);

	set->groups = g_hash_table_new_full(g_int64_hash, g_int64_equal, group_free, NULL);
	set->counts = g_hash_table_new(NULL, NULL);
	return set;
}

void call_set_free(struct call_set *set)
{
	if (!set)
		return;
	g_hash_table_unref(set->groups);
	g_hash_table_unref(set->counts);
	g_free(set);
}

uint64_t call_set_size(const struct call_set *set)
{
	return set->calls;
}

uint64_t call_set_dropped(const struct call_set *set)
{
	return set->dropped;
}

static uint64_t set_count(const struct call_set *set, uint64_t key)
{
	return GPOINTER_TO_SIZE(g_hash_table_lookup(set->counts, GSIZE_TO_POINTER(key)));
}

static void set_count_one(struct call_set *set, uint64_t key)
{
	g_hash_table_insert(set->counts, GSIZE_TO_POINTER(key),
			    GSIZE_TO_POINTER(set_count(set, key) + 1));
}

/* Addresses are left out, since they differ from run to run. */
static void group_hash_arguments(struct call_group *group, const struct call *call)
{
	const struct line_hit *entry = call->arguments.saved ? &call->arguments : &call->first_line;
	g_autoptr(GString) text = g_string_new(NULL);
	unsigned int count = 0;

	if (!entry->saved)
		return;
	span_each (i, entry->statement->values) {
		const struct map_value *value = map_value(call->map, i);

		if (value->type == MAP_NONE || *value->absence ||
		    map_type(call->map, value->type)->format == FORMAT_HEX)
			continue;
		value_append_text(g_string_truncate(text, 0), &entry->saved->reading,
				  entry->statement, value);
		group->arguments = hash_add_string(group->arguments, text->str);
		if (count < MAX_COMPARED_ARGUMENTS)
			group->each_argument[count++] = g_str_hash(text->str);
	}
}

static int groups_count_equal_arguments(const struct call_group *a, const struct call_group *b)
{
	int equal = 0;

	for (size_t i = 0; i < MAX_COMPARED_ARGUMENTS; i++)
		equal += a->each_argument[i] == b->each_argument[i];
	return equal;
}

void call_set_add(void *context, struct call *call)
{
	struct call_set *set = context;

	if (call->caller || call->end == CALL_LOST || !call->items->len)
		return;

	struct call_group new = { .function = hash_add_string(0, call_function(call)->name),
				  .latest = ++set->calls,
				  .profile = path_profile_new(call) };

	group_hash_arguments(&new, call);
	call_result_class(call, &new.error_number);
	new.outcome = hash_add(new.function, new.error_number);
	new.key = hash_add(new.profile->signature, new.arguments);

	/* When the set is half full, arguments no longer make groups of their own. */
	if (set->events > MAX_KEPT_EVENTS / 2 && !g_hash_table_contains(set->groups, &new.key)) {
		new.arguments = 0;
		new.key = hash_add(new.profile->signature, 0);
	}
	set_count_one(set, new.profile->signature);
	set_count_one(set, new.function);
	set_count_one(set, new.outcome);

	const struct call_group *old = g_hash_table_lookup(set->groups, &new.key);

	if (!old && set->events > MAX_KEPT_EVENTS) {
		set->dropped++;
		path_profile_free(new.profile);
		return;
	}
	set->events += EVENTS_PER_PROFILE + new.profile->events->len;
	if (old)
		set->events -= EVENTS_PER_PROFILE + old->profile->events->len;
	g_hash_table_add(set->groups, g_memdup2(&new, sizeof(new)));
}

static int compare_later(const void *first, const void *second)
{
	const struct call_group *a = *(struct call_group *const *)first;
	const struct call_group *b = *(struct call_group *const *)second;

	return COMPARE(b->latest, a->latest);
}

/* The latest first. */
static GPtrArray *set_groups(const struct call_set *set)
{
	GPtrArray *groups = g_ptr_array_new();
	GHashTableIter iterator;
	void *group;

	for (g_hash_table_iter_init(&iterator, set->groups);
	     g_hash_table_iter_next(&iterator, &group, NULL);)
		g_ptr_array_add(groups, group);
	g_ptr_array_sort(groups, compare_later);
	return groups;
}

struct matching {
	const struct call_set *set, *base;
	GPtrArray *base_groups;
};

/* A call that the base lacks, or has fewer of. */
struct candidate {
	const struct call_group *group;
	bool has_new_error, has_new_path;
	uint64_t alike; /* the calls of its function that ended as it did */
	const struct call_group *counterpart;
	struct parting parting;
};

/* Whether the two traces look like the same run of calls, some of which went differently. */
static bool calls_are_in_step(const struct matching *matching, const struct call_group *group)
{
	return set_count(matching->set, group->function) ==
	       set_count(matching->base, group->function);
}

static bool base_has_more_of(const struct matching *matching, const struct call_group *group)
{
	return set_count(matching->base, group->profile->signature) >
	       set_count(matching->set, group->profile->signature);
}

/* Above 0 if `a` is the better counterpart, for reasons other than its path. */
static int counterparts_compare(const struct matching *matching, const struct candidate *candidate,
				const struct call_group *a, const struct call_group *b)
{
	const struct call_group *group = candidate->group;
	bool in_step = calls_are_in_step(matching, group);

	return COMPARE(group->arguments && a->arguments == group->arguments,
		       group->arguments && b->arguments == group->arguments)
		       ?: COMPARE(in_step && base_has_more_of(matching, a),
				  in_step && base_has_more_of(matching, b))
			  ?: COMPARE(candidate->has_new_error && !a->error_number,
				     candidate->has_new_error && !b->error_number);
}

/* Above 0 if `a` shows the more similar paths. */
static int partings_compare(const struct parting *a, const struct parting *b)
{
	return COMPARE(MAX(a->kind, PARTING_ITERATION), MAX(b->kind, PARTING_ITERATION))
		       ?: COMPARE(a->event, b->event);
}

static void candidate_find_counterpart(const struct matching *matching, struct candidate *candidate)
{
	const struct call_group *group = candidate->group;
	unsigned int compared = 0;

	for (guint i = 0; i < matching->base_groups->len; i++) {
		const struct call_group *other = matching->base_groups->pdata[i];

		if (other->function != group->function ||
		    other->profile->signature == group->profile->signature)
			continue;

		int order = candidate->counterpart
				    ? counterparts_compare(matching, candidate, other,
							   candidate->counterpart)
				    : 1;

		if (order < 0 || (order == 0 && ++compared > MAX_COUNTERPARTS))
			continue;

		struct parting parting = path_profile_compare(group->profile, other->profile);

		/* Two copies of an inlined function have no branch in common. */
		if (parting.kind == PARTING_NONE)
			continue;
		if (order == 0)
			order = partings_compare(&parting, &candidate->parting)
					?: groups_count_equal_arguments(group, other) -
						   groups_count_equal_arguments(
							   group, candidate->counterpart);
		if (order > 0) {
			candidate->counterpart = other;
			candidate->parting = parting;
		}
	}
}

/* A failure that the base never has comes first. Start-up tends to repeat its own. */
static int candidates_compare(const void *first, const void *second)
{
	const struct candidate *a = first, *b = second;

	return COMPARE(b->has_new_error, a->has_new_error)
		       ?: COMPARE(a->has_new_error ? a->alike : 0, b->has_new_error ? b->alike : 0)
			  ?: COMPARE(a->parting.kind, b->parting.kind)
			     ?: COMPARE(b->has_new_path, a->has_new_path)
				?: COMPARE(!a->group->error_number, !b->group->error_number)
				   ?: COMPARE(b->group->latest, a->group->latest);
}

static GArray *candidates_find(const struct matching *matching, struct call_match *match)
{
	g_autoptr(GPtrArray) groups = set_groups(matching->set);
	g_autoptr(GHashTable) new_paths = g_hash_table_new(NULL, NULL);
	GArray *candidates = array_new(struct candidate);

	for (guint i = 0; i < groups->len; i++) {
		const struct call_group *group = groups->pdata[i];
		uint64_t signature = group->profile->signature;
		uint64_t in_base = set_count(matching->base, signature);

		if (!set_count(matching->base, group->function))
			continue;
		match->has_common_function = true;
		if (in_base && !(calls_are_in_step(matching, group) &&
				 set_count(matching->set, signature) > in_base))
			continue;
		if (!in_base && !g_hash_table_add(new_paths, GSIZE_TO_POINTER(signature)))
			continue;
		array_add(struct candidate, candidates, .group = group,
			  .has_new_error =
				  group->error_number && !set_count(matching->base, group->outcome),
			  .has_new_path = !in_base,
			  .alike = set_count(matching->set, group->outcome),
			  .parting.kind = PARTING_NONE);
	}
	match->others = g_hash_table_size(new_paths);
	g_array_sort(candidates, candidates_compare);
	return g_array_set_size(candidates, MIN(candidates->len, MAX_CANDIDATES));
}

static struct call_match sets_match(const struct call_set *set, const struct call_set *base)
{
	g_autoptr(GPtrArray) base_groups = set_groups(base);
	const struct matching matching = { .set = set, .base = base, .base_groups = base_groups };
	struct call_match match = { .parting.kind = PARTING_NONE };
	g_autoptr(GArray) candidates = candidates_find(&matching, &match);

	array_each (struct candidate, candidate, candidates)
		candidate_find_counterpart(&matching, candidate);
	g_array_sort(candidates, candidates_compare);
	array_each (struct candidate, candidate, candidates) {
		if (!candidate->counterpart)
			continue;
		match.profile = candidate->group->profile;
		match.base = candidate->counterpart->profile;
		match.parting = candidate->parting;
		match.has_new_error = candidate->has_new_error;
		match.others -= candidate->has_new_path;
		break;
	}
	return match;
}

struct call_match call_sets_match(const struct call_set *set, const struct call_set *base,
				  bool is_whole)
{
	struct call_match match = sets_match(set, base);

	if (match.parting.kind < PARTING_LOOP_LENGTH)
		return match;

	struct call_match reverse = sets_match(base, set);

	if (reverse.parting.kind >= PARTING_LOOP_LENGTH || !(is_whole || reverse.has_new_error))
		return match;
	return (struct call_match){ .profile = reverse.base,
				    .base = reverse.profile,
				    .parting = { .kind = reverse.parting.kind,
						 .event = reverse.parting.base_event,
						 .base_event = reverse.parting.event },
				    .has_common_function = true };
}
