#include "record/count/ptrace/breakpoint_image.h"

#include <string.h>

#include "lib/map/select_site.h"

/*
 * An attempt at elimination, or at a select's other outcome, costs about two traps, or 20 to 50
 * microseconds. These bound that for each edge or select: in one process, and in all.
 */
#define MAX_ATTEMPTS_IN_IMAGE 64
#define MAX_ATTEMPTS 1024

/* An attempt may write the traps of all the join's edges, so those of a large one get fewer. */
#define LARGE_JOIN_EDGES 16
#define MAX_ATTEMPT_WEIGHT 8

/* Memory is written in pieces of this size, so that pages without breakpoints stay shared. */
#define WRITE_UNIT 4096

struct watched_file {
	struct breakpoint_table table;
	GArray *fired; /* of uint32_t: breakpoints, in the order that they first fired */
};

/* The state of a join in one address space. */
struct elimination {
	uint32_t edge; /* the one that has no trap just now, or MAP_NONE */
	bool has_begun;
	pid_t tid; /* the thread that was about to leave the edge's source */
	uint64_t sp;
};

/* The state of a select in one address space. */
struct select_watch {
	uint32_t attempts;
	bool is_running; /* its trap is out, and that after it is in */
	uint64_t sp;
};

struct breakpoint_image {
	struct watched_file *file;
	struct address_space *space;
	uint64_t bias;
	bool *armed;			  /* for each breakpoint */
	struct elimination *eliminations; /* for each join */
	uint32_t *edge_attempts;
	struct select_watch *selects;
	guint fired_known; /* how many of the file's `fired` it has acted on */
	bool released;
};

struct watched_file *watched_file_new(struct breakpoint_table table)
{
	struct watched_file *file = g_new(struct watched_file, 1);

	*file = (struct watched_file){ .table = table, .fired = array_new(uint32_t) };
	return file;
}

void watched_file_free(struct watched_file *file)
{
	g_array_unref(file->fired);
	g_free(file);
}

static bool edge_is_pending(const struct breakpoint_image *image, const struct join_edge *edge)
{
	return edge->wanted && !edge->seen &&
	       image->edge_attempts[edge - image->file->table.edges] < MAX_ATTEMPTS_IN_IMAGE &&
	       edge->attempts < MAX_ATTEMPTS;
}

static bool select_is_pending(const struct breakpoint_image *image, uint32_t index)
{
	const struct watched_select *select = &image->file->table.selects[index];

	return !(select->seen[false] && select->seen[true]) &&
	       image->selects[index].attempts < MAX_ATTEMPTS_IN_IMAGE &&
	       select->attempts < MAX_ATTEMPTS;
}

static bool breakpoint_is_needed(const struct breakpoint_image *image,
				 const struct breakpoint *breakpoint)
{
	const struct breakpoint_table *table = &image->file->table;

	if (image->released)
		return false;
	if (breakpoint->flags & BREAKPOINT_WANTED && !breakpoint->fired)
		return true;
	for (uint32_t i = breakpoint->join; i != MAP_NONE; i = table->joins[i].next)
		if (image->eliminations[i].edge != MAP_NONE)
			return true;
	if ((breakpoint->select != MAP_NONE && select_is_pending(image, breakpoint->select) &&
	     !image->selects[breakpoint->select].is_running) ||
	    (breakpoint->after_select != MAP_NONE &&
	     image->selects[breakpoint->after_select].is_running))
		return true;
	span_each (i, breakpoint->guards) {
		const struct join_edge *edge = &table->edges[table->guards[i]];
		uint32_t untrapped = image->eliminations[edge->join].edge;

		if (untrapped == MAP_NONE ? edge_is_pending(image, edge)
					  : untrapped != table->guards[i])
			return true;
	}
	return false;
}

/* What belongs at a breakpoint's patch_address. A trap on a branch hides its redirection. */
static const uint8_t *patch_bytes(const struct breakpoint_image *image, uint32_t index)
{
	const struct breakpoint *breakpoints = image->file->table.breakpoints;
	uint32_t partner = breakpoints[index].partner;

	if (partner != MAP_NONE && image->armed[partner] &&
	    (!image->armed[index] || breakpoints[index].flags & BREAKPOINT_TRAP_TARGET))
		return breakpoints[partner].patched;
	return image->armed[index] ? breakpoints[index].patched : breakpoints[index].original;
}

static void breakpoint_set_armed(struct breakpoint_image *image, uint32_t index, bool armed)
{
	if (image->armed[index] == armed)
		return;
	image->armed[index] = armed;
	address_space_write(image->space,
			    image->bias + image->file->table.breakpoints[index].patch_address,
			    patch_bytes(image, index), tracee_support()->trap.size);
}

static void breakpoint_update(struct breakpoint_image *image, uint32_t index)
{
	breakpoint_set_armed(image, index,
			     breakpoint_is_needed(image, &image->file->table.breakpoints[index]));
}

/* Whether the bytes are the file's or ours, and not what the program or the loader has put there.
 */
static bool patch_is_intact(const struct breakpoint_table *table,
			    const struct breakpoint *breakpoint, const uint8_t *bytes)
{
	size_t size = tracee_support()->trap.size;

	return !memcmp(bytes, breakpoint->original, size) ||
	       !memcmp(bytes, breakpoint->patched, size) ||
	       (breakpoint->partner != MAP_NONE &&
		!memcmp(bytes, table->breakpoints[breakpoint->partner].patched, size));
}

/* A copy of the part of an image's code that has patches. */
struct code_copy {
	uint64_t start, size;
	uint8_t *bytes;
	bool *changed; /* for each WRITE_UNIT */
};

static void code_copy_patch(struct code_copy *copy, uint64_t address, const void *bytes)
{
	size_t size = tracee_support()->trap.size, offset = address - copy->start;

	copy->changed[offset / WRITE_UNIT] |= memcmp(copy->bytes + offset, bytes, size) != 0;
	memcpy(copy->bytes + offset, bytes, size);
}

static bool code_copy_write(const struct code_copy *copy, const struct breakpoint_image *image)
{
	bool written = true;

	for (uint64_t offset = 0; offset < copy->size; offset += WRITE_UNIT)
		if (copy->changed[offset / WRITE_UNIT])
			written &= address_space_write(
				image->space, image->bias + copy->start + offset,
				copy->bytes + offset, MIN(WRITE_UNIT, copy->size - offset));
	return written;
}

/* A gap between segments cannot be read. It stays zero, and no patch is there. */
static void code_copy_read(struct code_copy *copy, const struct breakpoint_image *image)
{
	if (address_space_read(image->space, image->bias + copy->start, copy->bytes, copy->size))
		return;
	for (uint64_t offset = 0; offset < copy->size; offset += WRITE_UNIT)
		address_space_read(image->space, image->bias + copy->start + offset,
				   copy->bytes + offset, MIN(WRITE_UNIT, copy->size - offset));
}

/* Brings every breakpoint into the state that it should have, whichever it has now. */
static void image_write_all(struct breakpoint_image *image)
{
	const struct breakpoint_table *table = &image->file->table;
	struct range patches = table->header->patches;
	uint64_t start = patches.start / WRITE_UNIT * WRITE_UNIT, size = patches.end - start;
	g_autofree uint8_t *bytes = g_malloc0(size);
	g_autofree bool *changed = g_new0(bool, size / WRITE_UNIT + 1);
	struct code_copy copy = {
		.start = start, .size = size, .bytes = bytes, .changed = changed
	};

	code_copy_read(&copy, image);
	for (uint32_t i = 0; i < table->header->breakpoints; i++)
		image->armed[i] = breakpoint_is_needed(image, &table->breakpoints[i]);
	for (uint32_t i = 0; i < table->header->breakpoints; i++) {
		const struct breakpoint *breakpoint = &table->breakpoints[i];

		if (!patch_is_intact(table, breakpoint,
				     bytes + breakpoint->patch_address - start)) {
			table->header->unpatchable |= image->armed[i];
			image->armed[i] = false;
			continue;
		}
		code_copy_patch(&copy, breakpoint->patch_address, patch_bytes(image, i));
		if (breakpoint->flags & BREAKPOINT_FILLS &&
		    (image->armed[i] || breakpoint->guards.count))
			code_copy_patch(&copy, breakpoint->address, tracee_support()->trap.bytes);
	}
	table->header->unpatchable |= !code_copy_write(&copy, image) && !image->released;
	image->fired_known = image->file->fired->len;
}

void *breakpoint_image_new(void *data, struct address_space *space, uint64_t bias)
{
	struct watched_file *file = data;
	const struct breakpoint_table_header *header = file->table.header;
	struct breakpoint_image *image = g_new(struct breakpoint_image, 1);

	*image = (struct breakpoint_image){
		.file = file,
		.space = space,
		.bias = bias,
		.armed = g_new0(bool, header->breakpoints),
		.eliminations = g_new(struct elimination, header->joins),
		.edge_attempts = g_new0(uint32_t, header->edges),
		.selects = g_new0(struct select_watch, header->selects),
	};
	for (uint32_t i = 0; i < header->joins; i++)
		image->eliminations[i] = (struct elimination){ .edge = MAP_NONE };
	image_write_all(image);
	return image;
}

/* Removes what has fired in other processes, so that each child of a server need not hit it again.
 */
static void image_catch_up(struct breakpoint_image *image)
{
	const GArray *fired = image->file->fired;

	for (; image->fired_known < fired->len; image->fired_known++)
		breakpoint_update(image, g_array_index(fired, uint32_t, image->fired_known));
}

void *breakpoint_image_fork(void *data, struct address_space *child, bool quiescent)
{
	struct breakpoint_image *parent = data, *image = g_memdup2(parent, sizeof(*parent));
	const struct breakpoint_table_header *header = parent->file->table.header;

	image->space = child;
	image->armed = g_memdup2(parent->armed, header->breakpoints * sizeof(bool));
	image->eliminations =
		g_memdup2(parent->eliminations, header->joins * sizeof(struct elimination));
	image->edge_attempts = g_memdup2(parent->edge_attempts, header->edges * sizeof(uint32_t));
	image->selects = g_memdup2(parent->selects, header->selects * sizeof(struct select_watch));
	if (quiescent) {
		image_catch_up(parent);
		image_catch_up(image);
	} else {
		image_write_all(image);
	}
	return image;
}

/* Other threads keep running, so all traps go in before any comes out. */
static void join_update(struct breakpoint_image *image, const struct join *join)
{
	const struct breakpoint_table *table = &image->file->table;

	for (int needed = true; needed >= false; needed--)
		for (uint32_t i = 0; i <= join->edges.count; i++) {
			uint32_t index = i == join->edges.count
						 ? join->breakpoint
						 : table->edges[join->edges.first + i].breakpoint;

			if (breakpoint_is_needed(image, &table->breakpoints[index]) == needed)
				breakpoint_set_armed(image, index, needed);
		}
}

static void join_doubt(const struct breakpoint_table *table, const struct join *join)
{
	span_each (i, join->edges)
		table->edges[i].doubtful = true;
}

/* A thread has come to the join. Another thread may have been on its way by any edge. */
static void join_reached(struct breakpoint_image *image, uint32_t index, const struct trap *trap,
			 bool was_armed)
{
	const struct breakpoint_table *table = &image->file->table;
	const struct join *join = &table->joins[index];
	struct elimination *elimination = &image->eliminations[index];

	if (elimination->edge == MAP_NONE) {
		if (!was_armed && elimination->has_begun)
			join_doubt(table, join);
		return;
	}
	if (elimination->tid == trap->tid &&
	    (!join->after_call || elimination->sp == tracee_register(trap->registers, sp)))
		table->edges[elimination->edge].seen = true;
	else
		table->edges[elimination->edge].doubtful = true;
	elimination->edge = MAP_NONE;
}

/* A thread may be about to take the edge. After its last attempt, its trap stays out. */
static void guard_reached(struct breakpoint_image *image, uint32_t index, const struct trap *trap)
{
	const struct breakpoint_table *table = &image->file->table;
	struct join_edge *edge = &table->edges[index];
	struct elimination *elimination = &image->eliminations[edge->join];
	uint32_t weight = CLAMP(table->joins[edge->join].edges.count / LARGE_JOIN_EDGES, 1,
				MAX_ATTEMPT_WEIGHT);

	if (!edge_is_pending(image, edge)) {
		elimination->edge = MAP_NONE;
		return;
	}
	*elimination = (struct elimination){ .edge = index,
					     .has_begun = true,
					     .tid = trap->tid,
					     .sp = tracee_register(trap->registers, sp) };
	image->edge_attempts[index] += weight;
	edge->attempts += weight;
	edge->doubtful |= !edge_is_pending(image, edge);
}

/* Another thread could pass the select while its trap is out, so then it is read only once. */
static void select_reached(struct breakpoint_image *image, uint32_t index, const struct trap *trap)
{
	struct watched_select *select = &image->file->table.selects[index];
	struct select_watch *watch = &image->selects[index];

	select->seen[flags_test_holds(select->test, tracee_register(trap->registers, flags))] =
		true;
	select->attempts++;
	watch->attempts = trap->has_siblings ? MAX_ATTEMPTS_IN_IMAGE : watch->attempts + 1;
	watch->is_running = select_is_pending(image, index);
	watch->sp = tracee_register(trap->registers, sp);
	select->doubtful |= !watch->is_running;
	breakpoint_update(image, select->next);
}

/* With another stack pointer it is a signal's handler, which may have passed the select unseen. */
static void select_passed(struct breakpoint_image *image, uint32_t index, const struct trap *trap)
{
	struct watched_select *select = &image->file->table.selects[index];
	struct select_watch *watch = &image->selects[index];

	select->doubtful |= watch->is_running && watch->sp != tracee_register(trap->registers, sp);
	watch->is_running = false;
	breakpoint_update(image, select->breakpoint);
}

static void breakpoint_fire(struct breakpoint_image *image, uint32_t index, const struct trap *trap)
{
	const struct breakpoint_table *table = &image->file->table;
	struct breakpoint *breakpoint = &table->breakpoints[index];

	if (!breakpoint->fired)
		g_array_append_val(image->file->fired, index);
	breakpoint->fired = true;
	if (breakpoint->after_select != MAP_NONE)
		select_passed(image, breakpoint->after_select, trap);
	if (breakpoint->select != MAP_NONE)
		select_reached(image, breakpoint->select, trap);
	for (uint32_t i = breakpoint->join; i != MAP_NONE; i = table->joins[i].next)
		join_reached(image, i, trap, image->armed[index]);
	span_each (i, breakpoint->guards)
		guard_reached(image, table->guards[i], trap);
	for (uint32_t i = breakpoint->join; i != MAP_NONE; i = table->joins[i].next)
		join_update(image, &table->joins[i]);
	span_each (i, breakpoint->guards)
		join_update(image, &table->joins[table->edges[table->guards[i]].join]);
	breakpoint_update(image, index);
}

bool breakpoint_image_trap(void *data, const struct trap *trap, uint64_t *resume)
{
	struct breakpoint_image *image = data;
	uint32_t index = breakpoint_table_find(&image->file->table, trap->address);

	if (index == MAP_NONE)
		return false;

	const struct breakpoint *breakpoint = &image->file->table.breakpoints[index];

	if ((trap->kind == TRAP_ARRIVED && !(breakpoint->flags & BREAKPOINT_TRAP_TARGET)) ||
	    (trap->kind == TRAP_POSSIBLE &&
	     (!image->armed[index] || (breakpoint->flags & BREAKPOINT_TRAP_TARGET &&
				       !(breakpoint->flags & BREAKPOINT_FILLS)))))
		return false;

	bool was_armed = image->armed[index];

	breakpoint_fire(image, index, trap);
	/* If the trap is there against our records, the thread would hit it for ever. */
	if (!was_armed && !image->armed[index]) {
		image->armed[index] = true;
		breakpoint_set_armed(image, index, false);
	}
	*resume = breakpoint->resume;
	return !(breakpoint->flags & BREAKPOINT_OWN_TRAP);
}

void breakpoint_image_release(void *data)
{
	struct breakpoint_image *image = data;

	image->released = image->file->table.header->released = true;
	image_write_all(image);
}

void breakpoint_image_free(void *data)
{
	struct breakpoint_image *image = data;

	g_free(image->armed);
	g_free(image->eliminations);
	g_free(image->edge_attempts);
	g_free(image->selects);
	g_free(image);
}
