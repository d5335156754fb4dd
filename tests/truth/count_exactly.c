/*
 * Runs a program with a breakpoint on every block of a map, and writes the coverage as JSON. It
 * needs no probes, so the line rules can be tested on the host with exact counts. x86-64 only.
 *
 * usage: count_exactly MAP OUTPUT PROFILE [PROGRAM [ARG...]]
 *
 * PROFILE is written if there is a PROGRAM, and read otherwise: it serves any map with the same
 * sites.
 */
#include <elf.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#include "annotate/formats/writers.h"
#include "lib/flow/statement_counts.h"
#include "lib/map/map_file.h"
#include "lib/map/select_site.h"

/* A task got to `to` straight after `from`. For a select, `from` holds the flags instead. */
struct transfer {
	uint64_t to, from, count;
};

#define FLAGS_MARK (1ULL << 63)
#define ARITHMETIC_FLAGS 0x8c5

struct breakpoint {
	uint8_t original;
	bool starts_block, reads_flags;
};

struct run {
	GHashTable *breakpoints; /* by link-time address */
	GHashTable *transfers;
	GHashTable *latest; /* each thread's latest block */
	uint64_t bias;
	int memory;
};

static guint transfer_hash(const void *key)
{
	const struct transfer *transfer = key;

	return transfer->to * 31 + transfer->from;
}

static gboolean transfer_equal(const void *left, const void *right)
{
	return memcmp(left, right, 2 * sizeof(uint64_t)) == 0;
}

static void transfer_add(GHashTable *transfers, struct transfer added)
{
	struct transfer *known = g_hash_table_lookup(transfers, &added);

	if (known)
		known->count += added.count;
	else
		g_hash_table_add(transfers, g_memdup2(&added, sizeof(added)));
}

static void byte_write(const struct run *run, uint64_t address, uint8_t byte)
{
	if (pwrite(run->memory, &byte, 1, (off_t)(address + run->bias)) != 1)
		g_error("cannot write at 0x%" PRIx64, address);
}

static struct breakpoint *breakpoint_set(struct run *run, uint64_t address)
{
	struct breakpoint *breakpoint = g_hash_table_lookup(run->breakpoints, (void *)address);

	if (breakpoint)
		return breakpoint;
	breakpoint = g_new0(struct breakpoint, 1);
	if (pread(run->memory, &breakpoint->original, 1, (off_t)(address + run->bias)) != 1)
		g_error("cannot read at 0x%" PRIx64, address);
	byte_write(run, address, 0xcc);
	g_hash_table_insert(run->breakpoints, (void *)address, breakpoint);
	return breakpoint;
}

static uint64_t bias_of(pid_t pid)
{
	g_autofree char *program = g_strdup_printf("/proc/%d/exe", pid), *text = NULL;
	g_autofree char *vector = g_strdup_printf("/proc/%d/auxv", pid);
	int file = open(program, O_RDONLY);
	Elf64_Ehdr header;

	if (read(file, &header, sizeof(header)) != sizeof(header) ||
	    !g_file_get_contents(vector, &text, NULL, NULL))
		g_error("cannot read %s", program);
	close(file);

	const Elf64_auxv_t *entry = (const void *)text;

	while (entry->a_type != AT_ENTRY)
		entry++;
	return entry->a_un.a_val - header.e_entry;
}

/* Gives the signal to resume the thread with, or -1 if it has ended. */
static int trap_handle(struct run *run, pid_t thread)
{
	struct user_regs_struct registers;
	int status, held = 0;

	ptrace(PTRACE_GETREGS, thread, 0, &registers);

	uint64_t address = --registers.rip - run->bias;
	const struct breakpoint *breakpoint =
		g_hash_table_lookup(run->breakpoints, (void *)address);
	void *key = GINT_TO_POINTER(thread);

	if (!breakpoint)
		return 0;
	if (breakpoint->starts_block) {
		transfer_add(run->transfers,
			     (struct transfer){
				     address, (uint64_t)g_hash_table_lookup(run->latest, key), 1 });
		g_hash_table_insert(run->latest, key, (void *)address);
	}
	if (breakpoint->reads_flags)
		transfer_add(run->transfers,
			     (struct transfer){ address,
						FLAGS_MARK | (registers.eflags & ARITHMETIC_FLAGS),
						1 });
	ptrace(PTRACE_SETREGS, thread, 0, &registers);
	byte_write(run, address, breakpoint->original);
	do {
		ptrace(PTRACE_SINGLESTEP, thread, 0, 0);
		if (waitpid(thread, &status, __WALL) < 0 || !WIFSTOPPED(status))
			return -1;
		held = WSTOPSIG(status) == SIGTRAP ? held : WSTOPSIG(status);
	} while (WSTOPSIG(status) == SIGURG || WSTOPSIG(status) == SIGCHLD);
	byte_write(run, address, 0xcc);
	return held;
}

static void program_run(const struct map *map, char **words, GHashTable *transfers)
{
	g_autoptr(GHashTable) breakpoints = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	g_autoptr(GHashTable) latest = g_hash_table_new(NULL, NULL);
	pid_t pid = fork();
	int status;

	if (pid == 0) {
		ptrace(PTRACE_TRACEME, 0, 0, 0);
		execv(words[0], words);
		_exit(127);
	}
	if (waitpid(pid, &status, 0) < 0 || !WIFSTOPPED(status))
		g_error("cannot start %s", words[0]);
	ptrace(PTRACE_SETOPTIONS, pid, 0, PTRACE_O_TRACECLONE | PTRACE_O_EXITKILL);

	g_autofree char *memory = g_strdup_printf("/proc/%d/mem", pid);
	struct run run = { breakpoints, transfers, latest, bias_of(pid), open(memory, O_RDWR) };

	map_each (block, map)
		breakpoint_set(&run, block->address)->starts_block = true;
	map_each (site, map)
		if (site->flags & SITE_SELECT)
			breakpoint_set(&run, site->address)->reads_flags = true;
	ptrace(PTRACE_CONT, pid, 0, 0);
	while ((pid = waitpid(-1, &status, __WALL)) > 0) {
		int signal = WIFSTOPPED(status) ? WSTOPSIG(status) : -1;

		if (signal == SIGTRAP)
			signal = status >> 16 ? 0 : trap_handle(&run, pid);
		if (signal >= 0)
			ptrace(PTRACE_CONT, pid, 0, signal == SIGSTOP ? 0 : signal);
	}
	close(run.memory);
}

static void profile_write(const char *path, GHashTable *transfers)
{
	g_autoptr(GString) text = g_string_new(NULL);
	GHashTableIter iterator;
	struct transfer *transfer;

	g_hash_table_iter_init(&iterator, transfers);
	while (g_hash_table_iter_next(&iterator, (void **)&transfer, NULL))
		g_string_append_len(text, (char *)transfer, sizeof(*transfer));
	g_assert_true(g_file_set_contents(path, text->str, (gssize)text->len, NULL));
}

static void profile_read(const char *path, GHashTable *transfers)
{
	g_autofree struct transfer *all = NULL;
	size_t size;

	g_assert_true(g_file_get_contents(path, (char **)&all, &size, NULL));
	for (size_t i = 0; i < size / sizeof(*all); i++)
		transfer_add(transfers, all[i]);
}

/* The edge from the thread's latest block, or else the one by which a call returns. */
static uint32_t transfer_edge(const struct in_edges *in_edges, uint32_t block, uint64_t from)
{
	const struct map *map = in_edges->map;
	uint32_t returning = MAP_NONE;

	span_each (i, in_edges_of(in_edges, block)) {
		const struct map_block *before =
			map_block(map, map_edge(map, in_edges->edges[i])->from);

		if (before->address == from)
			return in_edges->edges[i];
		if (before->end == END_CALLS)
			returning = in_edges->edges[i];
	}
	return returning;
}

static void count_add(struct count *count, uint64_t more)
{
	count->high = count->low += more;
}

static struct flow *flow_make(const struct map *map, GHashTable *transfers)
{
	g_autoptr(GHashTable) by_address =
		g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_list_free);
	struct flow *flow = flow_new(map);
	g_auto(InEdges) in_edges;
	GHashTableIter iterator;
	struct transfer *transfer;

	in_edges_init(&in_edges, map);
	g_hash_table_iter_init(&iterator, transfers);
	while (g_hash_table_iter_next(&iterator, (void **)&transfer, NULL)) {
		GList *list = g_hash_table_lookup(by_address, (void *)transfer->to);

		g_hash_table_steal(by_address, (void *)transfer->to);
		g_hash_table_insert(by_address, (void *)transfer->to,
				    g_list_prepend(list, transfer));
	}
	memset(flow->blocks, 0, map->blocks->len * sizeof(struct count));
	for (uint32_t edge = 0; edge < map->edges->len; edge++)
		flow->edges[edge] = (struct count){ 0 };
	for (uint32_t block = 0; block < map->blocks->len; block++)
		for (GList *item = g_hash_table_lookup(by_address,
						       (void *)map_block(map, block)->address);
		     item; item = item->next) {
			transfer = item->data;
			if (transfer->from & FLAGS_MARK)
				continue;

			uint32_t edge = transfer_edge(&in_edges, block, transfer->from);

			count_add(&flow->blocks[block], transfer->count);
			if (edge != MAP_NONE)
				count_add(&flow->edges[edge], transfer->count);
		}
	map_each (site, map) {
		if (!(site->flags & SITE_SELECT))
			continue;
		memset(flow->selects[site->block], 0, sizeof(*flow->selects));
		for (GList *item = g_hash_table_lookup(by_address, (void *)site->address); item;
		     item = item->next) {
			transfer = item->data;
			if (transfer->from & FLAGS_MARK)
				count_add(&flow->selects[site->block][flags_test_holds(
						  site->test, transfer->from)],
					  transfer->count);
		}
	}
	return flow;
}

int main(int argc, char **argv)
{
	g_autoptr(GError) error = NULL;
	g_autoptr(Map) map = argc > 3 ? map_load(argv[1], &error) : NULL;
	g_autoptr(GHashTable) transfers =
		g_hash_table_new_full(transfer_hash, transfer_equal, g_free, NULL);

	if (!map) {
		fprintf(stderr, "%s\n",
			error ? error->message
			      : "usage: count_exactly MAP OUTPUT PROFILE [PROGRAM [ARG...]]");
		return 2;
	}
	if (argc > 4) {
		program_run(map, argv + 4, transfers);
		profile_write(argv[3], transfers);
	} else {
		profile_read(argv[3], transfers);
	}

	g_autoptr(Flow) flow = flow_make(map, transfers);
	g_autoptr(Coverage) coverage = coverage_from_flow(map, flow);
	g_autoptr(GString) json = g_string_new(NULL);

	json_write(json, coverage);
	return !g_file_set_contents(argv[2], json->str, (gssize)json->len, NULL);
}
