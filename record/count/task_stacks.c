#include "record/count/task_stacks.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "record/scope.h"

/* Finds the machine functions that the frames of a kernel stack name. */
struct stack_matcher {
	const struct map *map;
	struct count_snapshot *snapshot;
	GHashTable *first; /* from the symbol of kernel code to 1 + its machine function */
	uint32_t *next;	   /* for each machine function, 1 + the next of that symbol, or 0 */
};

static void stack_matcher_clear(struct stack_matcher *matcher)
{
	g_hash_table_unref(matcher->first);
	g_free(matcher->next);
}

typedef struct stack_matcher StackMatcher;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(StackMatcher, stack_matcher_clear)

static struct stack_matcher stack_matcher_new(const struct map *map,
					      struct count_snapshot *snapshot)
{
	struct stack_matcher matcher = { .map = map,
					 .snapshot = snapshot,
					 .first = g_hash_table_new(g_str_hash, g_str_equal),
					 .next = g_new0(uint32_t, map->machine_functions->len) };

	for (uint32_t i = 0; i < map->machine_functions->len; i++) {
		const struct map_machine_function *machine_function = map_machine_function(map, i);

		if (map_object(map, machine_function->object)->kind == OBJECT_USER)
			continue;
		matcher.next[i] = GPOINTER_TO_UINT(
			g_hash_table_lookup(matcher.first, machine_function->symbol));
		g_hash_table_insert(matcher.first, (char *)machine_function->symbol,
				    GUINT_TO_POINTER(i + 1));
	}
	return matcher;
}

static uint32_t machine_function_call_before(const struct map *map,
					     const struct map_machine_function *machine_function,
					     uint64_t offset)
{
	uint64_t address = map_block(map, machine_function->blocks.first)->address + offset;

	span_each (i, machine_function->blocks) {
		const struct map_block *block = map_block(map, i);

		if (block->end == END_CALLS && block->address + block->size == address)
			return i;
	}
	return MAP_NONE;
}

/* A frame reads "[<0>] pipe_read+0x2f1/0x420", with the name of a module after it. */
static void stack_matcher_note_frame(struct stack_matcher *matcher, char *frame)
{
	char *symbol = strchr(frame, ' '), *plus = strstr(frame, "+0x");

	if (!symbol || !plus)
		return;
	*plus = '\0';

	uint64_t offset = g_ascii_strtoull(plus + 1, NULL, 16);
	char *cold = strstr(++symbol, ".cold");

	if (cold)
		*cold = '\0';
	for (uint32_t found = GPOINTER_TO_UINT(g_hash_table_lookup(matcher->first, symbol)); found;
	     found = matcher->next[found - 1]) {
		const struct map_machine_function *machine_function =
			map_machine_function(matcher->map, found - 1);
		uint32_t call =
			cold ? MAP_NONE
			     : machine_function_call_before(matcher->map, machine_function, offset);

		if (call != MAP_NONE)
			matcher->snapshot->sleepers[call]++;
		else
			matcher->snapshot->other_frames[found - 1]++;
	}
}

static void stack_matcher_note_stack(struct stack_matcher *matcher, const char *stack)
{
	g_auto(GStrv) frames = g_strsplit(stack, "\n", 0);

	for (char **frame = frames; *frame; frame++)
		stack_matcher_note_frame(matcher, *frame);
}

void tasks_note_stack(const char *stack, const struct map *map, struct count_snapshot *snapshot)
{
	g_auto(StackMatcher) matcher = stack_matcher_new(map, snapshot);

	stack_matcher_note_stack(&matcher, stack);
}

/* NULL for a task that has gone. */
static char *task_read(pid_t thread, const char *file)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/%s", thread, file);
	char *text = NULL;

	return g_file_get_contents(path, &text, NULL, NULL) ? text : NULL;
}

/* A task in state S is in a system call, which ends a block. A page fault sleeps in state D. */
static bool task_is_runnable(pid_t thread)
{
	g_autofree char *stat = task_read(thread, "stat");

	return stat && g_regex_match_simple("\\) [RDTt] [^)]*$", stat, G_REGEX_RAW, 0);
}

/* The name can differ by a link, and the inode by an overlay, so either will do. */
static bool task_maps_a_program(pid_t thread, const struct map *map)
{
	g_autofree char *maps = task_read(thread, "maps");

	map_each (object, map) {
		struct stat status;

		if (!maps || object->kind != OBJECT_USER)
			continue;
		if (strstr(maps, object->name) || stat(object->path, &status) != 0)
			return true;

		g_autofree char *inode = g_strdup_printf(" %ju ", (uintmax_t)status.st_ino);

		if (strstr(maps, inode))
			return true;
	}
	return false;
}

void tasks_locate(const GArray *threads, const struct map *map, struct count_snapshot *snapshot)
{
	g_auto(StackMatcher) matcher = stack_matcher_new(map, snapshot);
	bool user = false;

	map_each (object, map)
		user |= object->kind == OBJECT_USER;
	array_each (pid_t, thread, threads) {
		g_autofree char *stack =
			g_hash_table_size(matcher.first) ? task_read(*thread, "stack") : NULL;

		if (stack)
			stack_matcher_note_stack(&matcher, stack);
		snapshot->runnable +=
			user && task_is_runnable(*thread) && task_maps_a_program(*thread, map);
	}
}

static GArray *tasks_list_all(pid_t but)
{
	GArray *all = array_new(pid_t);
	g_autoptr(GDir) proc = g_dir_open("/proc", 0, NULL);

	for (const char *name; proc && (name = g_dir_read_name(proc));) {
		struct scope_options process = { .pid = (pid_t)strtol(name, NULL, 10) };

		if (!process.pid || process.pid == getpid() || process.pid == but)
			continue;

		g_autoptr(GArray) threads = scope_threads(&process, NULL, NULL);

		if (threads)
			g_array_append_vals(all, threads->data, threads->len);
	}
	return all;
}

GArray *tasks_list(const struct scope_options *scope, pid_t but)
{
	GArray *threads = scope_kind(scope) == SCOPE_SYSTEM ? tasks_list_all(but)
							    : scope_threads(scope, NULL, NULL);

	if (threads)
		scope_narrow_threads(scope, threads);
	return threads;
}
