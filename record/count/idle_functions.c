#include "record/count/idle_functions.h"

#include <string.h>

#include "record/count/task_stacks.h"
#include "record/host/kallsyms.h"
#include "record/host/tracefs.h"

/* After this many calls, the first run stops tracing the functions that it has seen. */
#define CALLS_PER_FILTER 100000
#define MAX_NAMES_IN_NOTE 5

/* All the functions that ftrace knows by one name. The map's machine functions may be only some of
 * them. */
struct watched_name {
	GString *rows;		 /* their numbers in available_filter_functions */
	unsigned int symbols;	 /* in kallsyms */
	unsigned int traceable;	 /* of those */
	unsigned int filtered;	 /* how many set_ftrace_filter had when the second run ended */
	bool entered, under_way; /* the second: a task was inside when the tracer started */
};

struct idle_functions {
	struct run *run;
	const struct map *map;
	struct kallsyms *symbols;
	GHashTable *names;			   /* from the name to its struct watched_name */
	struct watched_name **of_machine_function; /* NULL for a program's */
	struct watched_name **of_symbol;	   /* NULL for one that the map does not name */
	bool *idle;
	struct function_tracer *tracer; /* NULL when there is nothing to watch */
	uint64_t calls;			/* since the filter was written */
	const char *loss;
};

bool idle_functions_are_possible(const struct map *map)
{
	map_each (machine_function, map)
		if (map_object(map, machine_function->object)->kind != OBJECT_USER)
			return true;
	return false;
}

static void watched_name_free(void *data)
{
	struct watched_name *name = data;

	g_string_free(name->rows, TRUE);
	g_free(name);
}

static struct watched_name *
idle_add_machine_function(struct idle_functions *idle,
			  const struct map_machine_function *machine_function)
{
	const struct map_object *object = map_object(idle->map, machine_function->object);
	g_autofree char *module = g_strdelimit(g_strdup(object->name), "-", '_');
	g_autofree char *text =
		object->kind == OBJECT_MODULE
			? g_strdup_printf("%s [%s]", machine_function->symbol, module)
			: g_strdup(machine_function->symbol);
	struct watched_name *name = g_hash_table_lookup(idle->names, text);

	if (!name) {
		name = g_new0(struct watched_name, 1);
		name->rows = g_string_new(NULL);
		g_hash_table_insert(idle->names, g_steal_pointer(&text), name);
	}
	return name;
}

/* A filter of numbers is set at once, but for each name the kernel would search all its symbols. */
static bool idle_read_names(struct idle_functions *idle, GError **error)
{
	g_autofree char *available = control_read(NULL, "available_filter_functions", error);
	unsigned int number = 0;

	if (!available || !(idle->symbols = kallsyms_read(error)))
		return false;
	for (char *rest = available, *row; (row = strsep(&rest, "\n"));) {
		struct watched_name *name = g_hash_table_lookup(idle->names, row);

		number++;
		if (!name)
			continue;
		g_string_append_printf(name->rows, "%u ", number);
		name->traceable++;
	}
	idle->of_symbol = g_new(struct watched_name *, idle->symbols->functions->len);
	for (guint i = 0; i < idle->symbols->functions->len; i++) {
		idle->of_symbol[i] =
			g_hash_table_lookup(idle->names, kallsyms_at(idle->symbols, i)->name);
		if (idle->of_symbol[i])
			idle->of_symbol[i]->symbols++;
	}
	return true;
}

/* If only some functions of a name can be traced, ours may not be among them. */
static bool name_is_idle(const struct watched_name *name)
{
	return name && name->traceable && name->traceable == name->symbols && !name->entered &&
	       !name->under_way;
}

/* It is empty if no function is idle, and to the kernel that means all of them. */
static char *idle_filter(const struct idle_functions *idle)
{
	GString *filter = g_string_new(NULL);
	struct watched_name *name;
	GHashTableIter iterator;

	g_hash_table_iter_init(&iterator, idle->names);
	while (g_hash_table_iter_next(&iterator, NULL, (void **)&name))
		if (name_is_idle(name))
			g_string_append(filter, name->rows->str);
	return g_string_free(filter, FALSE);
}

static void idle_take(void *context, const struct traced_call *call)
{
	struct idle_functions *idle = context;
	guint last = kallsyms_find(idle->symbols, call->callee);
	uint64_t address = kallsyms_at(idle->symbols, last)->address;

	/* A function may have several names. */
	for (guint i = last + 1; i-- > 0 && kallsyms_at(idle->symbols, i)->address == address;)
		if (idle->of_symbol[i])
			idle->of_symbol[i]->entered = true;
}

bool idle_functions_arm(struct idle_functions *idle, GError **error)
{
	g_autofree char *filter = idle_filter(idle);
	const struct function_tracer_options options = { .filter = filter,
							 .take = idle_take,
							 .context = idle };

	return !*filter || (idle->tracer = function_tracer_new(idle->run, &options, error));
}

/* A task that is asleep in a function goes on there without entering it. */
static void idle_find_sleepers(struct idle_functions *idle)
{
	const struct scope_options *scope = run_scope(idle->run);
	g_autoptr(CountSnapshot) snapshot = count_snapshot_new(idle->map);
	g_autoptr(GArray) threads = tasks_list(scope, child_pid(run_child(idle->run)));

	if (threads)
		tasks_locate(threads, idle->map, snapshot);
	map_each (block, idle->map)
		if (idle->of_machine_function[block->machine_function] &&
		    (snapshot->sleepers[map_block_index(idle->map, block)] ||
		     snapshot->other_frames[block->machine_function]))
			idle->of_machine_function[block->machine_function]->under_way = true;
}

bool idle_functions_watch(struct idle_functions *idle, GError **error)
{
	if (!idle->tracer)
		return true;
	if (!function_tracer_start(idle->tracer, error))
		return false;
	if (scope_kind(run_scope(idle->run)) != SCOPE_COMMAND)
		idle_find_sleepers(idle);
	return true;
}

/* Busy functions would fill the buffer, and hide the rare ones. */
static void idle_narrow_filter(void *context, uint64_t calls)
{
	struct idle_functions *idle = context;

	if ((idle->calls += calls) < CALLS_PER_FILTER)
		return;

	g_autofree char *filter = idle_filter(idle);

	if (*filter)
		control_write(function_tracer_instance(idle->tracer), "set_ftrace_filter", filter,
			      NULL);
	idle->calls = 0;
}

static bool idle_make_first_run(struct idle_functions *idle, struct rerun *rerun, GError **error)
{
	if (!idle_read_names(idle, error) || !idle_functions_arm(idle, error))
		return false;
	if (!idle->tracer)
		return true;
	if (!idle_functions_watch(idle, error) ||
	    !first_run_make(idle->run, idle->tracer, rerun, idle_narrow_filter, idle, error))
		return false;
	g_clear_pointer(&idle->tracer, function_tracer_free);
	return run_restart(idle->run, error);
}

struct idle_functions *idle_functions_find(struct run *run, const struct map *map,
					   struct rerun *rerun, GError **error)
{
	struct idle_functions *idle = g_new(struct idle_functions, 1);

	*idle = (struct idle_functions){
		.run = run,
		.map = map,
		.names = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, watched_name_free),
		.of_machine_function = g_new0(struct watched_name *, map->machine_functions->len),
		.idle = g_new0(bool, map->machine_functions->len),
	};
	map_each (machine_function, map)
		if (map_object(map, machine_function->object)->kind != OBJECT_USER)
			idle->of_machine_function[map_machine_function_index(map,
									     machine_function)] =
				idle_add_machine_function(idle, machine_function);
	if (!idle_make_first_run(idle, rerun, error)) {
		idle_functions_free(idle);
		return NULL;
	}
	for (guint i = 0; i < map->machine_functions->len; i++)
		idle->idle[i] = name_is_idle(idle->of_machine_function[i]);
	return idle;
}

void idle_functions_free(struct idle_functions *idle)
{
	if (!idle)
		return;
	function_tracer_free(idle->tracer);
	kallsyms_free(idle->symbols);
	g_hash_table_unref(idle->names);
	g_free(idle->of_machine_function);
	g_free(idle->of_symbol);
	g_free(idle->idle);
	g_free(idle);
}

const bool *idle_functions_machine_functions(const struct idle_functions *idle)
{
	return idle->idle;
}

/* The numbers shift when a module is unloaded, and its functions leave the filter. */
void idle_functions_stop(struct idle_functions *idle)
{
	if (!idle->tracer)
		return;
	idle->loss = function_tracer_stop(idle->tracer);

	g_autofree char *filter =
		control_read(function_tracer_instance(idle->tracer), "set_ftrace_filter", NULL);

	for (char *rest = filter, *row; (row = strsep(&rest, "\n"));) {
		struct watched_name *name = g_hash_table_lookup(idle->names, row);

		if (name)
			name->filtered++;
	}
	g_clear_pointer(&idle->tracer, function_tracer_free);
}

static void machine_function_set_counts(const struct map *map,
					const struct map_machine_function *machine_function,
					struct count count, struct flow *flow)
{
	span_each (block, machine_function->blocks) {
		flow->blocks[block] = count;
		span_each (edge, map_block(map, block)->edges)
			flow->edges[edge] = count;
	}
}

static void names_note(const GPtrArray *names, const char *what, struct count_result *result)
{
	g_autoptr(GString) list = g_string_new(NULL);

	if (!names->len)
		return;
	for (guint i = 0; i < MIN(names->len, MAX_NAMES_IN_NOTE); i++)
		g_string_append_printf(list, "%s%s", i ? ", " : "", (char *)names->pdata[i]);
	if (names->len > MAX_NAMES_IN_NOTE)
		g_string_append_printf(list, " and %u more", names->len - MAX_NAMES_IN_NOTE);
	count_result_add_note(
		result,
		"Lines are unsure in %s. The first run did not enter %s, so --rerun set no probes there, but %s.",
		list->str, names->len == 1 ? "it" : "them", what);
	result->incomplete = true;
}

void idle_functions_judge(const struct idle_functions *idle, struct flow *flow,
			  struct count_result *result)
{
	const struct map *map = idle->map;
	g_autoptr(GPtrArray) entered = g_ptr_array_new();
	g_autoptr(GPtrArray) unwatched = g_ptr_array_new();

	for (guint i = 0; i < map->machine_functions->len; i++) {
		const struct map_machine_function *machine_function = map_machine_function(map, i);
		const struct watched_name *name = idle->of_machine_function[i];

		if (!idle->idle[i])
			continue;

		bool watched = !idle->loss && name->filtered == name->traceable;

		if (!name_is_idle(name) || !watched)
			g_ptr_array_add(name_is_idle(name) ? unwatched : entered,
					(char *)machine_function->symbol);
		machine_function_set_counts(
			map, machine_function,
			(struct count){ 0, name_is_idle(name) && watched ? 0 : COUNT_UNBOUNDED },
			flow);
	}
	map_each (site, map) {
		if (idle->idle[map_block(map, site->block)->machine_function])
			flow->sites[map_site_index(map, site)] = flow->blocks[site->block];
	}
	names_note(entered, "the second run did", result);
	names_note(unwatched, idle->loss ?: "the function tracer's filter changed", result);
}
