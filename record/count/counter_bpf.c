/*
 * Counts uprobes with a BPF program, for large plans. To add a uprobe, tracefs compares it with
 * every one that it has (validate_ref_ctr_offset() in trace_uprobe.c), so set-up there is quadratic
 * whatever the events. A uprobe_multi link registers its sites directly, in linear time.
 */
#include <errno.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "debuginfo/process_maps.h"
#include "lib/util/descriptor.h"
#include "lib/util/error.h"
#include "record/count/counter_set.h"
#include "record/host/bpf.h"
#include "record/host/perf_rings.h"
#include "record/host/tracefs.h"

/* Up to here, tracefs spends about as long on a site's own work as on comparing it with others. */
#define MIN_SITES 1000
#define MAX_TASKS (4 << 20) /* PID_MAX_LIMIT */

/* The values of the task table, which has a uint32_t for each thread id. */
enum {
	TASK_UNKNOWN, /* out of scope, unless that is the whole system */
	TASK_IN_SCOPE,
	TASK_LINETRACE,
	TASK_LAST_HIT, /* plus the site of its latest hit */
};

struct bpf_tasks {
	struct bpf_memory table;
	uint32_t excluded; /* the value for which hits are not counted */
	int fork_program, fork_event;
};

struct bpf_counter {
	struct bpf_memory hits; /* a uint64_t for each of the event's sites */
	GArray *links;
};

static bool process_maps_program(pid_t process, const struct map *map)
{
	g_autoptr(GArray) mappings = process_maps_read(process);

	array_each (struct process_mapping, mapping, mappings)
		map_each (object, map)
			if (object->kind == OBJECT_USER &&
			    process_mapping_is_of(mapping, object->path))
				return true;
	return false;
}

/* A link's uprobes trap in every process. In a PID namespace, we cannot see them all. */
static bool bystanders_may_trap(const struct map *map, const struct scope_options *scope)
{
	if (scope_kind(scope) == SCOPE_SYSTEM)
		return false;
	if (scope_kind(scope) == SCOPE_THREAD || in_pid_namespace())
		return true;

	g_autoptr(GArray) processes = processes_list();

	array_each (pid_t, process, processes)
		if (*process != scope->pid && process_maps_program(*process, map))
			return true;
	return false;
}

bool bpf_counter_suits(const struct map *map, const bool *chosen, const struct scope_options *scope)
{
	unsigned int sites = 0;

	map_each (site, map) {
		if (map_site_object(map, site)->kind == OBJECT_USER &&
		    (*site->filter || site->kind == SITE_RETURN))
			return false;
		sites += chosen[map_site_index(map, site)];
	}
	return sites >= MIN_SITES && !scope->comm && !scope->cgroup && bpf_can_attach_uprobes() &&
	       !bystanders_may_trap(map, scope);
}

/* Leaves in r0 the address of the current task's entry. */
static void emit_own_entry(GArray *code, const struct bpf_tasks *tasks)
{
	bpf_emit(code, BPF_CALL_HELPER(HELPER_GET_CURRENT_PID_TGID));
	bpf_emit_element_address(code, BPF_REG_0, &tasks->table, sizeof(uint32_t));
}

/* table[new task] = table[current task] ? TASK_IN_SCOPE : TASK_UNKNOWN */
static int fork_program_load(const struct bpf_tasks *tasks, unsigned int pid_offset, GError **error)
{
	g_autoptr(GArray) code = array_new(struct bpf_insn);

	bpf_emit(code, BPF_LOAD_32(BPF_REG_6, BPF_REG_1, pid_offset));
	bpf_emit_element_address(code, BPF_REG_6, &tasks->table, sizeof(uint32_t));
	emit_own_entry(code, tasks);
	bpf_emit(code, BPF_LOAD_32(BPF_REG_1, BPF_REG_0, 0));
	bpf_emit(code, BPF_SKIP_ONE_IF_ZERO(BPF_REG_1));
	bpf_emit(code, BPF_COMPUTE(BPF_MOV, BPF_REG_1, TASK_IN_SCOPE));
	bpf_emit(code, BPF_STORE_32(BPF_REG_6, BPF_REG_1));
	return bpf_load_for_tracepoint(code, error);
}

/* if (table[current task] != excluded) { table[current task] = cookie >> 32; hits[(u32)cookie]++; }
 */
static int hit_program_load(const struct bpf_tasks *tasks, const struct bpf_memory *hits,
			    GError **error)
{
	g_autoptr(GArray) code = array_new(struct bpf_insn);

	bpf_emit(code, BPF_CALL_HELPER(HELPER_GET_ATTACH_COOKIE));
	bpf_emit(code, BPF_MOVE(BPF_REG_6, BPF_REG_0));
	emit_own_entry(code, tasks);
	bpf_emit(code, BPF_LOAD_32(BPF_REG_1, BPF_REG_0, 0));
	bpf_emit_exit_if(code, BPF_REG_1, BPF_JEQ, tasks->excluded);
	bpf_emit(code, BPF_MOVE(BPF_REG_1, BPF_REG_6));
	bpf_emit(code, BPF_COMPUTE(BPF_RSH, BPF_REG_1, 32));
	bpf_emit(code, BPF_STORE_32(BPF_REG_0, BPF_REG_1));
	bpf_emit_element_address(code, BPF_REG_6, hits, sizeof(uint64_t));
	bpf_emit(code, BPF_COMPUTE(BPF_MOV, BPF_REG_1, 1));
	bpf_emit(code, BPF_ATOMIC_ADD_64(BPF_REG_6, BPF_REG_1));
	return bpf_load_for_uprobes(code, error);
}

/* A program that is attached through one CPU's event runs on them all. */
static bool tasks_follow_forks(struct bpf_tasks *tasks, GError **error)
{
	struct event_field pid;

	if (!control_find_field("task", "task_newtask", "pid", &pid, error))
		return false;
	tasks->fork_program = fork_program_load(tasks, pid.offset, error);
	if (tasks->fork_program < 0)
		return false;
	tasks->fork_event = perf_open(
		(struct perf_event_attr){ .type = PERF_TYPE_TRACEPOINT, .config = pid.event_id },
		-1, sched_getcpu());
	return (tasks->fork_event >= 0 &&
		ioctl(tasks->fork_event, PERF_EVENT_IOC_SET_BPF, tasks->fork_program) == 0) ||
	       fail(error, "cannot follow new tasks with BPF: %s", g_strerror(errno));
}

static bool tasks_set_scope(struct bpf_tasks *tasks, struct counter_set *set, GError **error)
{
	const struct scope_options *scope = run_scope(set->run);
	uint32_t *table = tasks->table.data;

	if (scope_kind(scope) == SCOPE_SYSTEM) {
		pid_t self = scope_kernel_pid(set->session, getpid(), error);

		table[self] = tasks->excluded = TASK_LINETRACE;
		return self;
	}
	if (!tasks_follow_forks(tasks, error))
		return false;
	/* The second listing has the threads that started before their parent was marked. */
	for (int listing = 0; listing < 2; listing++) {
		g_autoptr(GArray) threads = scope_threads(scope, run_child(set->run), error);

		if (!threads)
			return false;
		array_each (pid_t, thread, threads)
			table[*thread] = TASK_IN_SCOPE;
	}
	return true;
}

struct bpf_tasks *bpf_tasks_new(struct counter_set *set, GError **error)
{
	struct bpf_tasks *tasks = g_new(struct bpf_tasks, 1);

	*tasks = (struct bpf_tasks){ .excluded = TASK_UNKNOWN,
				     .fork_program = -1,
				     .fork_event = -1 };
	if (bpf_memory_init(&tasks->table, MAX_TASKS * sizeof(uint32_t), error) &&
	    tasks_set_scope(tasks, set, error))
		return tasks;
	bpf_tasks_free(tasks);
	return NULL;
}

void bpf_tasks_free(struct bpf_tasks *tasks)
{
	if (!tasks)
		return;
	if (tasks->fork_event >= 0)
		close(tasks->fork_event);
	if (tasks->fork_program >= 0)
		close(tasks->fork_program);
	bpf_memory_clear(&tasks->table);
	g_free(tasks);
}

void bpf_tasks_count_last_hits(const struct bpf_tasks *tasks, uint32_t *last_hits)
{
	const uint32_t *table = tasks->table.data;

	for (uint32_t task = 0; task < MAX_TASKS; task++) {
		uint32_t value = __atomic_load_n(&table[task], __ATOMIC_RELAXED);

		if (value >= TASK_LAST_HIT)
			last_hits[value - TASK_LAST_HIT]++;
	}
}

const char *bpf_tasks_loss_reason(const struct bpf_tasks *tasks)
{
	return tasks->fork_program >= 0 && bpf_program_misses(tasks->fork_program)
		       ? "a task started while another BPF program had its CPU, so it may not have been followed"
		       : NULL;
}

static bool counter_attach_object(const struct counter_set *set, struct counter *counter,
				  int program, uint32_t object, GError **error)
{
	const GArray *sites = counter->event->sites;
	g_autoptr(GArray) offsets = array_new(uint64_t);
	g_autoptr(GArray) cookies = array_new(uint64_t);

	for (uint32_t i = 0; i < sites->len; i++) {
		uint32_t index = g_array_index(sites, uint32_t, i);
		const struct map_site *site = map_site(set->map, index);

		if (map_site_object(set->map, site) != map_object(set->map, object))
			continue;
		(void)array_add(uint64_t, offsets, site->offset);
		(void)array_add(uint64_t, cookies, (uint64_t)(TASK_LAST_HIT + index) << 32 | i);
	}
	if (!offsets->len)
		return true;

	int link = bpf_attach_uprobes(program, counter->probes->programs[object], offsets, cookies,
				      error);

	if (link >= 0)
		g_array_append_val(counter->bpf->links, link);
	return link >= 0;
}

static bool bpf_counter_arm(struct counter_set *set, struct counter *counter, GError **error)
{
	counter->bpf = g_new0(struct bpf_counter, 1);
	counter->bpf->links = descriptors_new();
	if (!bpf_memory_init(&counter->bpf->hits, counter->event->sites->len * sizeof(uint64_t),
			     error))
		return false;

	g_auto(Descriptor) program = hit_program_load(set->bpf_tasks, &counter->bpf->hits, error);
	bool armed = program >= 0;

	for (uint32_t object = 0; armed && object < set->map->objects->len; object++)
		armed = counter_attach_object(set, counter, program, object, error);
	return armed;
}

void bpf_counter_free(struct bpf_counter *counter)
{
	if (!counter)
		return;
	g_array_unref(counter->links);
	bpf_memory_clear(&counter->hits);
	g_free(counter);
}

static bool bpf_counter_disarm(struct counter_set *set G_GNUC_UNUSED, struct counter *counter,
			       GError **error G_GNUC_UNUSED)
{
	g_clear_pointer(&counter->bpf, bpf_counter_free);
	return true;
}

static bool bpf_counter_read(struct counter_set *set G_GNUC_UNUSED, struct counter *counter,
			     GError **error G_GNUC_UNUSED)
{
	const uint64_t *hits = counter->bpf->hits.data;

	for (unsigned int i = 0; i < counter->event->sites->len; i++)
		counter->counts[i].hits = __atomic_load_n(&hits[i], __ATOMIC_RELAXED);
	return true;
}

const struct counter_ops bpf_counter_ops = {
	.arm = bpf_counter_arm,
	.disarm = bpf_counter_disarm,
	.read = bpf_counter_read,
};
