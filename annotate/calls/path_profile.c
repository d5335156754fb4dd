#include "annotate/calls/path_profile.h"

#include "lib/util/hash.h"

/* The calls of one function from one line of one caller. A recursion stays in one. */
struct profile_callee {
	uint64_t key;
	const struct profile_callee *caller; /* NULL for the outermost call */
	uint32_t function;
	uint64_t results; /* a bit for each kind that it returned, by hash */
	bool has_result;
};

struct profile_branch {
	uint64_t key;
	const struct profile_callee *callee;
	uint64_t line; /* from line_key() */
	guint runs, last_event;
};

struct profile_way {
	uint64_t key;
	struct profile_branch *branch;
	guint first_event;
	guint first_run; /* of its branch, from 1 */
	bool repeats;	 /* the next line was an earlier one of a loop */
};

static void *table_find(GHashTable *table, uint64_t key)
{
	return g_hash_table_lookup(table, &key);
}

/* A row starts with its key. A new one has zeros after it. */
static void *table_enter(GHashTable *table, uint64_t key, size_t size)
{
	uint64_t *row = table_find(table, key);

	if (!row) {
		row = g_malloc0(size);
		*row = key;
		g_hash_table_add(table, row);
	}
	return row;
}

static GHashTable *table_new(void)
{
	return g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
}

/* Keys hold no index of a map, since the two traces have a map each. */
static uint64_t line_key(const struct call *call, const struct map_place *place)
{
	return hash_add(g_str_hash(call_function(call)->name), place->line);
}

static uint64_t result_key(const struct call *call)
{
	int error_number;
	enum result_class class = call_result_class(call, &error_number);

	return hash_add(class, error_number);
}

static struct profile_way *profile_add_branch(struct path_profile *profile,
					      const struct profile_callee *callee,
					      const struct path_event *event)
{
	const struct map *map = event->call->map;
	const struct map_edge *edge = map_edge(map, event->item->edge);
	const struct map_block *from = map_block(map, edge->from);
	/* Values split blocks, so one branch may end blocks that start at different addresses. */
	uint64_t key = hash_add(callee->key, from->address + from->size);
	struct profile_branch *branch = table_enter(profile->branches, key, sizeof(*branch));
	struct profile_way *way =
		table_enter(profile->ways_by_key, hash_add(key, map_block(map, edge->to)->address),
			    sizeof(*way));

	branch->callee = callee;
	branch->line = line_key(event->call, &event->item->place);
	branch->runs++;
	branch->last_event = profile->events->len - 1;
	if (!way->branch) {
		way->branch = branch;
		way->first_event = branch->last_event;
		way->first_run = branch->runs;
		g_ptr_array_add(profile->ways, way);
		profile->signature += way->key;
	}
	return way;
}

static struct profile_callee *profile_enter(struct path_profile *profile,
					    const struct profile_callee *caller,
					    const struct call *call, uint64_t from_line)
{
	uint32_t function = map_scope(call->map, call->scope)->function;
	const struct profile_callee *outer = caller;

	while (outer && outer->function != function)
		outer = outer->caller;

	uint64_t key = outer ? outer->key
			     : hash_add_string(caller ? hash_add(caller->key, from_line) : 0,
					       call_function(call)->name);
	struct profile_callee *callee = table_enter(profile->callees, key, sizeof(*callee));

	if (!outer) {
		callee->caller = caller;
		callee->function = function;
	}
	callee->results |= 1ULL << result_key(call) % 64;
	callee->has_result |= call_result_value(call) != NULL;
	return callee;
}

static void profile_add_call(struct path_profile *profile, const struct profile_callee *callee,
			     const struct call *call, unsigned int frame)
{
	g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
	struct profile_way *latest = NULL; /* since the latest line */
	uint32_t line = 0, calling_line = 0;

	array_each (struct call_item, item, call->items) {
		struct path_event event = { .call = call, .item = item, .frame = frame };

		if (item->kind == ITEM_CALLEE && item->callee->inlined)
			profile_add_call(profile, callee, item->callee, frame);
		else if (item->kind == ITEM_CALLEE)
			profile_add_call(profile,
					 profile_enter(profile, callee, item->callee, calling_line),
					 item->callee, frame + 1);
		if (item->kind == ITEM_LINE || item->kind == ITEM_RESUMED)
			calling_line = item->place.line;
		if (item->kind == ITEM_LINE || item->kind == ITEM_BRANCH)
			g_array_append_val(profile->events, event);
		if (item->kind == ITEM_BRANCH)
			latest = profile_add_branch(profile, callee, &event);
		if (item->kind != ITEM_LINE || item->place.line == line)
			continue;
		if (!g_hash_table_add(seen, GUINT_TO_POINTER(item->place.line)) &&
		    item->place.line < line) {
			table_enter(profile->loop_lines, line_key(call, &item->place),
				    sizeof(uint64_t));
			if (latest)
				latest->repeats = true;
		}
		line = item->place.line;
		latest = NULL;
	}
}

struct path_profile *path_profile_new(struct call *call)
{
	struct path_profile *profile = g_new(struct path_profile, 1);

	*profile = (struct path_profile){
		.call = call_ref(call),
		.events = array_new(struct path_event),
		.signature = hash_add_string(result_key(call), call_function(call)->name),
		.ways = g_ptr_array_new(),
		.ways_by_key = table_new(),
		.branches = table_new(),
		.callees = table_new(),
		.loop_lines = table_new(),
	};
	profile_add_call(profile, profile_enter(profile, NULL, call, 0), call, 0);
	return profile;
}

void path_profile_free(struct path_profile *profile)
{
	if (!profile)
		return;
	g_array_unref(profile->events);
	g_ptr_array_unref(profile->ways);
	g_hash_table_unref(profile->ways_by_key);
	g_hash_table_unref(profile->branches);
	g_hash_table_unref(profile->callees);
	g_hash_table_unref(profile->loop_lines);
	call_unref(profile->call);
	g_free(profile);
}

/* Whether what happened inside made no difference to what some callee returned. */
static bool callee_hides_difference(const struct profile_callee *callee,
				    const struct path_profile *other)
{
	for (; callee->caller; callee = callee->caller) {
		const struct profile_callee *theirs = table_find(other->callees, callee->key);

		/* In a trace that has results, one without is void. */
		if (theirs && theirs->results == callee->results &&
		    (callee->has_result || call_result_value(other->call)))
			return true;
	}
	return false;
}

/* `way` is one that `other` never took, though it ran the branch `theirs`. */
static enum parting_kind way_kind(const struct path_profile *profile, const struct profile_way *way,
				  const struct path_profile *other,
				  const struct profile_branch *theirs)
{
	const struct profile_branch *branch = way->branch;
	bool same_runs = branch->runs == theirs->runs;

	if (table_find(profile->loop_lines, branch->line) ||
	    table_find(other->loop_lines, branch->line) || (way->repeats && !same_runs))
		return PARTING_LOOP_LENGTH;
	if (callee_hides_difference(branch->callee, other))
		return PARTING_CALLEE;
	return same_runs || way->first_run == branch->runs ? PARTING_CONDITION : PARTING_ITERATION;
}

static void parting_consider(struct parting *best, struct parting other)
{
	if (other.kind < best->kind || (other.kind == best->kind && other.event < best->event))
		*best = other;
}

struct parting path_profile_compare(const struct path_profile *profile,
				    const struct path_profile *base)
{
	struct parting best = { .kind = PARTING_NONE };

	if (call_result_value(profile->call) && call_result_value(base->call) &&
	    result_key(profile->call) != result_key(base->call))
		best = (struct parting){ .kind = PARTING_RESULT,
					 .event = profile->events->len,
					 .base_event = base->events->len };
	for (guint i = 0; i < profile->ways->len; i++) {
		const struct profile_way *way = profile->ways->pdata[i];
		const struct profile_branch *theirs = table_find(base->branches, way->branch->key);

		if (theirs && !table_find(base->ways_by_key, way->key))
			parting_consider(
				&best,
				(struct parting){ .kind = way_kind(profile, way, base, theirs),
						  .event = way->first_event,
						  .base_event = theirs->last_event });
	}
	for (guint i = 0; i < base->ways->len; i++) {
		const struct profile_way *way = base->ways->pdata[i];
		const struct profile_branch *ours = table_find(profile->branches, way->branch->key);

		if (!ours || table_find(profile->ways_by_key, way->key))
			continue;

		enum parting_kind kind = way_kind(base, way, profile, ours);

		/* A call that left a loop early never came to the base's way out of it. */
		if (ours->runs != way->branch->runs)
			kind = MAX(kind, PARTING_ITERATION);
		parting_consider(&best, (struct parting){ .kind = kind,
							  .event = ours->last_event,
							  .base_event = way->first_event });
	}
	return best;
}
