#include "record/host/mapping_history.h"

#include "lib/util/array.h"

/* Bounds a search, which a reused PID could lead in a circle. */
#define MAX_ANCESTORS 64

struct mapping_history {
	GHashTable *tasks; /* by id, an array of struct mapping_change in order of time */
	size_t size;
};

struct mapping_history *mapping_history_new(void)
{
	struct mapping_history *history = g_new0(struct mapping_history, 1);

	history->tasks = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref);
	return history;
}

void mapping_history_free(struct mapping_history *history)
{
	if (!history)
		return;
	g_hash_table_unref(history->tasks);
	g_free(history);
}

static void change_clear(void *data)
{
	const struct mapping_change *change = data;

	if (change->path)
		g_ref_string_release((char *)change->path);
}

void mapping_history_add(struct mapping_history *history, int task, struct mapping_change change)
{
	GArray *changes = g_hash_table_lookup(history->tasks, GINT_TO_POINTER(task));

	if (!changes) {
		changes = array_new(struct mapping_change);
		g_array_set_clear_func(changes, change_clear);
		g_hash_table_insert(history->tasks, GINT_TO_POINTER(task), changes);
	}

	guint place = changes->len;

	while (place && g_array_index(changes, struct mapping_change, place - 1).time > change.time)
		place--;
	if (change.path)
		change.path = g_ref_string_new_intern(change.path);
	g_array_insert_val(changes, place, change);
	history->size++;
}

size_t mapping_history_size(const struct mapping_history *history)
{
	return history->size;
}

static bool change_has_parent(const struct mapping_change *change)
{
	return change->kind == MAPPING_FORK || change->kind == MAPPING_THREAD;
}

static bool task_had_mapping(const struct mapping_history *history, int task, mapping_test *test,
			     const void *context)
{
	for (int ancestors = 0; task && ancestors < MAX_ANCESTORS; ancestors++) {
		const GArray *changes = g_hash_table_lookup(history->tasks, GINT_TO_POINTER(task));

		if (!changes)
			break;
		task = 0;
		array_each (struct mapping_change, change, changes) {
			if (change->kind == MAPPING_MAP && test(change, context))
				return true;
			if (change_has_parent(change))
				task = change->parent;
		}
	}
	return false;
}

/* Adds the task and its ancestors to the set `kept`. */
static void task_keep(const struct mapping_history *history, int task, GHashTable *kept,
		      int ancestors)
{
	const GArray *changes = g_hash_table_lookup(history->tasks, GINT_TO_POINTER(task));

	if (!changes || !ancestors || !g_hash_table_add(kept, GINT_TO_POINTER(task)))
		return;
	array_each (struct mapping_change, change, changes)
		if (change_has_parent(change))
			task_keep(history, change->parent, kept, ancestors - 1);
}

void mapping_history_prune(struct mapping_history *history, uint64_t time, mapping_test *keep,
			   const void *context)
{
	g_autoptr(GHashTable) kept = g_hash_table_new(NULL, NULL);
	GHashTableIter iterator;
	void *task, *value;

	for (g_hash_table_iter_init(&iterator, history->tasks);
	     g_hash_table_iter_next(&iterator, &task, &value);) {
		const GArray *changes = value;
		const struct mapping_change *last =
			&g_array_index(changes, struct mapping_change, changes->len - 1);

		if (last->kind != MAPPING_EXIT || last->time >= time ||
		    (keep && task_had_mapping(history, GPOINTER_TO_INT(task), keep, context)))
			task_keep(history, GPOINTER_TO_INT(task), kept, MAX_ANCESTORS);
	}
	for (g_hash_table_iter_init(&iterator, history->tasks);
	     g_hash_table_iter_next(&iterator, &task, &value);) {
		if (g_hash_table_contains(kept, task))
			continue;
		history->size -= ((const GArray *)value)->len;
		g_hash_table_iter_remove(&iterator);
	}
}

/* Goes back in time through one task's programs, and then its parent's. */
struct search {
	struct known_address known;
	uint64_t address;
	bool is_there;	   /* this program has the known address */
	bool is_ambiguous; /* it has had two things at the address */
	const struct mapping_change *found;
};

static bool changes_agree(const struct mapping_change *a, const struct mapping_change *b)
{
	return a->inode == b->inode && a->start - a->offset == b->start - b->offset;
}

static void search_note(struct search *search, const struct mapping_change *map)
{
	const struct mapping_change *found = search->found;
	uint64_t distance = search->known.address - map->start;

	search->is_there |= distance < map->size && map->offset + distance == search->known.offset;
	if (search->address - map->start >= map->size)
		return;
	search->is_ambiguous |= found && !changes_agree(found, map);
	search->found = found ?: map;
}

static void search_run(struct search *search, const struct mapping_history *history, int task,
		       uint64_t until, int ancestors)
{
	GArray *changes = g_hash_table_lookup(history->tasks, GINT_TO_POINTER(task));

	for (guint i = changes && ancestors ? changes->len : 0; i-- > 0;) {
		const struct mapping_change *change =
			&g_array_index(changes, struct mapping_change, i);

		if (change->time > until || change->kind == MAPPING_EXIT)
			continue;
		if (change->kind == MAPPING_MAP) {
			search_note(search, change);
		} else if (change->kind != MAPPING_EXEC) {
			search_run(search, history, change->parent,
				   change->kind == MAPPING_FORK ? change->time : until,
				   ancestors - 1);
			return;
		} else if (search->is_there) {
			return;
		} else {
			*search = (struct search){ .known = search->known,
						   .address = search->address };
		}
	}
}

const struct mapping_change *mapping_history_find(const struct mapping_history *history, int task,
						  struct known_address known, uint64_t address)
{
	struct search search = { .known = known, .address = address };

	search_run(&search, history, task, UINT64_MAX, MAX_ANCESTORS);
	return search.is_there && !search.is_ambiguous ? search.found : NULL;
}

const struct mapping_change *mapping_history_find_any(const struct mapping_history *history,
						      int *task, struct known_address known,
						      uint64_t address)
{
	const struct mapping_change *found = NULL;
	GHashTableIter iterator;
	void *key;

	for (g_hash_table_iter_init(&iterator, history->tasks);
	     g_hash_table_iter_next(&iterator, &key, NULL);) {
		const struct mapping_change *map =
			key ? mapping_history_find(history, GPOINTER_TO_INT(key), known, address)
			    : NULL;

		if (!map)
			continue;
		if (found && !changes_agree(found, map))
			return NULL;
		found = map;
		*task = GPOINTER_TO_INT(key);
	}
	return found;
}
