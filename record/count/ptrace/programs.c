#include "record/count/ptrace/programs.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "lib/util/descriptor.h"
#include "lib/util/error.h"
#include "lib/util/inode.h"
#include "preprocess/project_plan.h"
#include "record/count/ptrace/breakpoint_plan.h"
#include "record/host/preflight.h"

/* An object of a map. */
struct program {
	const struct map *map;
	const struct map_object *object;
	struct stat file;
	struct breakpoint_plan *plan;
	struct shared_table table; /* empty until a process loads it */
};

struct programs {
	const struct count_request *request;
	struct count_result *result;
	GArray *all;		  /* of struct program; those of one map are together */
	GPtrArray *without_lines; /* the paths in the project that have no debuginfo */
};

/* How many programs without debuginfo a note names. */
#define MAX_NAMED 3

static bool programs_add_map(struct programs *programs, const struct map *map, GError **error)
{
	g_autoptr(Demand) demand = demand_new(map);

	map_each (object, map) {
		g_auto(Descriptor) fd = preflight_open_program(object, error);
		g_autoptr(ProgramText) text =
			fd < 0 ? NULL : program_text_open(object->path, error);
		struct program program = { .map = map, .object = object };

		if (!text)
			return false;
		fstat(fd, &program.file);
		program.plan =
			breakpoint_plan_new(map, map_object_index(map, object), demand, text);
		g_array_append_val(programs->all, program);
	}
	return true;
}

struct programs *programs_new(const struct count_request *request, struct count_result *result,
			      GError **error)
{
	g_autoptr(Programs) programs = g_new(struct programs, 1);

	*programs = (struct programs){ .request = request,
				       .result = result,
				       .all = array_new(struct program),
				       .without_lines = g_ptr_array_new_with_free_func(g_free) };
	if (request->map && !programs_add_map(programs, request->map, error))
		return NULL;
	return g_steal_pointer(&programs);
}

void programs_free(struct programs *programs)
{
	if (!programs)
		return;
	array_each (struct program, program, programs->all)
		breakpoint_plan_free(program->plan);
	g_array_unref(programs->all);
	g_ptr_array_unref(programs->without_lines);
	g_free(programs);
}

/* The program that is in this file, or of which the file is a copy. */
static struct program *programs_find(const struct programs *programs, const char *path)
{
	g_auto(Descriptor) fd = programs->all->len ? open(path, O_RDONLY | O_CLOEXEC) : -1;
	g_autofree char *build_id = fd < 0 ? NULL : build_id_read(fd);
	struct program *copy = NULL;
	struct stat file;

	if (fd < 0 || fstat(fd, &file) != 0)
		return NULL;
	array_each (struct program, program, programs->all) {
		if (!g_str_equal(program->object->build_id, build_id))
			continue;
		if (inode_is_same(&file, &program->file) &&
		    !memcmp(&file.st_mtim, &program->file.st_mtim, sizeof(file.st_mtim)))
			return program;
		if (*build_id)
			copy = copy ?: program;
	}
	return copy;
}

static bool programs_plan(struct programs *programs, const char *path, GError **error)
{
	g_autoptr(GError) obstacle = NULL;
	struct project_plan planned = { 0 };

	if (!project_plan_program(programs->request->project, path, &planned, error))
		return false;
	if (planned.lacks_debuginfo)
		g_ptr_array_add(programs->without_lines, g_strdup(path));
	if (!planned.map)
		return true;
	g_ptr_array_add(programs->result->own_maps, planned.map);
	if (!programs_add_map(programs, planned.map, &obstacle))
		count_result_add_note(programs->result, "%s, so it was not measured.",
				      obstacle->message);
	return true;
}

bool programs_load(struct programs *programs, const char *path, struct tracer_process *tracer,
		   struct shared_table *table, GError **error)
{
	struct program *program = programs_find(programs, path);
	guint known = programs->all->len;

	*table = (struct shared_table){ 0 };
	if (!program && !programs->request->map && !programs_plan(programs, path, error))
		return false;
	if (programs->all->len > known)
		program = &g_array_index(programs->all, struct program, known);
	if (!program)
		return true;
	if (!program->table.size) {
		if (!tracer_process_allocate(tracer, breakpoint_plan_size(program->plan), table,
					     error))
			return false;
		breakpoint_plan_write(program->plan, table->memory);
		program->table = *table;
	}
	*table = program->table;
	return true;
}

static void program_count(const struct program *program, bool throughout, struct flow *flow,
			  struct count_result *result)
{
	if (!program->table.size) {
		if (throughout)
			count_result_add_note(
				result, "%s never ran: the command did not execute or load it.",
				program->object->path);
		breakpoint_plan_count(program->plan, NULL, throughout, flow);
		return;
	}

	struct breakpoint_table table = breakpoint_table_view(program->table.memory);
	bool has_gap = table.header->unpatchable || table.header->released;

	if (table.header->unpatchable)
		count_result_add_note(
			result,
			"Lines of %s that were not seen are unsure rather than missed, because its code in memory could not be written, or was not that of the file.",
			program->object->path);
	result->incomplete |= has_gap;
	breakpoint_plan_count(program->plan, &table, throughout && !has_gap, flow);
}

static void programs_note_without_lines(const struct programs *programs)
{
	const GPtrArray *paths = programs->without_lines;
	g_autoptr(GString) names = g_string_new(NULL);

	for (guint i = 0; i < MIN(paths->len, MAX_NAMED); i++)
		g_string_append_printf(names, "%s%s", i ? ", " : "", (const char *)paths->pdata[i]);
	if (paths->len > MAX_NAMED)
		g_string_append_printf(names, " and %u more", paths->len - MAX_NAMED);
	if (paths->len)
		count_result_add_note(programs->result,
				      "Not measured, for lack of debuginfo (build with -g): %s.",
				      names->str);
}

void programs_count(struct programs *programs, bool throughout)
{
	struct flow *flow = NULL;

	array_each (struct program, program, programs->all) {
		flow = flow ?: flow_new(program->map);
		program_count(program, throughout, flow, programs->result);
		if (program + 1 != program_end && program[1].map == program->map)
			continue;
		flow_solve(flow, program->map);
		array_add(struct counted_map, programs->result->maps, .map = program->map,
			  .flow = g_steal_pointer(&flow));
	}
	programs_note_without_lines(programs);
	if (throughout && !programs->all->len && !programs->request->project->filter.patch)
		count_result_add_note(
			programs->result,
			"The command ran no program with debuginfo whose source is under %s. --root names another directory.",
			programs->request->project->filter.root);
}
