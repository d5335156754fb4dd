/* What makes large kernel plans quick: where sites go, and which calls their callee counts. */
#include <elf.h>

#include "record/count/callers.h"
#include "record/install_cost.h"

#define TEXT 0x9000
#define SIZE 32
#define MOVES (1 << 3 | 1 << 20)

/* The blocks of two functions, each with the site of its own index. */
enum {
	CALLER_ENTRY,
	FIRST_CALL,
	SECOND_CALL,
	INDIRECT_CALL,
	CALLEE_ENTRY,
	CALLEE_EXIT,
	BLOCKS
};

static struct map *two_functions(void)
{
	static const uint32_t ends[BLOCKS] = { END_BRANCHES, END_CALLS, END_CALLS,
					       END_CALLS,    END_FALLS, END_RETURNS };
	struct map *map = map_new();

	map_add(object, map, .kind = OBJECT_KERNEL, .machine = EM_X86_64);
	map_add(machine_function, map, .blocks = { CALLER_ENTRY, CALLEE_ENTRY });
	map_add(machine_function, map, .blocks = { CALLEE_ENTRY, BLOCKS - CALLEE_ENTRY });
	for (uint32_t i = 0; i < BLOCKS; i++) {
		uint64_t address = SIZE * (1 + i);

		map_add(site, map, .block = i, .address = address + 5, .anchor = "_text",
			.offset = address + 5, .moves = MOVES, .refusal = "");
		map_add(block, map, .address = address, .size = SIZE, .site = i, .end = ends[i],
			.machine_function = i >= CALLEE_ENTRY,
			.callee_address = i == FIRST_CALL || i == SECOND_CALL
						  ? SIZE * (1 + CALLEE_ENTRY)
						  : 0);
	}
	return map;
}

static void test_sites_move_to_plain_ends_on_kernels_that_emulate_them(void)
{
	g_autoptr(Map) map = two_functions();
	const bool chosen[BLOCKS] = { true, true, false, true };

	cost_place_sites(map, chosen, "5.15.0-25-generic");
	g_assert_cmpuint(map_site(map, CALLER_ENTRY)->offset % SIZE, ==, 5);
	cost_place_sites(map, chosen, "6.12.4");
	for (uint32_t i = 0; i < BLOCKS; i++) {
		g_assert_cmpuint(map_site(map, i)->offset % SIZE, ==, i <= FIRST_CALL ? 25 : 5);
		g_assert_cmpuint(map_site(map, i)->address, ==, map_site(map, i)->offset);
	}
}

static void test_return_addresses_give_each_call_its_hits_and_its_doubt(void)
{
	g_autoptr(Map) map = two_functions();
	struct callers *callers = callers_new(map, TEXT, NULL);
	g_autoptr(GArray) in_edges = array_new(struct caller_hits);
	struct site_counts sites[BLOCKS] = { [CALLEE_ENTRY] = { .hits = 30, .missed = 1 } };

	array_add(struct caller_hits, in_edges, CALLEE_ENTRY, false, TEXT + SIZE * (2 + FIRST_CALL),
		  7);
	array_add(struct caller_hits, in_edges, CALLEE_ENTRY, false, 0x1234, 20);
	array_add(struct caller_hits, in_edges, CALLEE_ENTRY, true, 0x5678, 3);
	callers_attribute(callers, in_edges, sites);
	g_assert_cmpuint(sites[FIRST_CALL].hits, ==, 7);
	g_assert_cmpuint(sites[SECOND_CALL].hits, ==, 0);
	g_assert_cmpuint(sites[SECOND_CALL].missed, ==, 4);
	g_assert_cmpuint(map_site(map, CALLEE_ENTRY)->moves, ==, 0);
	callers_free(callers);
}

static unsigned int calls_derived(struct map *map, const char *refusal)
{
	struct callers *callers = callers_new(map, TEXT, NULL);
	bool counted[BLOCKS] = { false };

	callers_mark(callers, counted);
	map_site(map, CALLEE_ENTRY)->refusal = refusal;
	callers_mark(callers, counted);
	callers_free(callers);
	return counted[FIRST_CALL] + counted[SECOND_CALL] + counted[INDIRECT_CALL];
}

static void test_entry_tells_nothing_if_refused_late_or_passed_twice(void)
{
	g_autoptr(Map) plain = two_functions(), refused = two_functions();
	g_autoptr(Map) late = two_functions(), tail_calling = two_functions();

	map_site(late, CALLEE_ENTRY)->address += 1;
	map_block(tail_calling, CALLEE_EXIT)->end = END_TAIL_CALLS;
	g_assert_cmpuint(calls_derived(plain, ""), ==, 2);
	g_assert_cmpuint(calls_derived(refused, "no"), ==, 0);
	g_assert_cmpuint(calls_derived(late, ""), ==, 0);
	g_assert_cmpuint(calls_derived(tail_calling, ""), ==, 0);
}

int main(int argc, char **argv)
{
	g_test_init(&argc, &argv, NULL);
	g_test_add_func("/count-kernel/sites-move-to-plain-ends-on-kernels-that-emulate-them",
			test_sites_move_to_plain_ends_on_kernels_that_emulate_them);
	g_test_add_func("/count-kernel/return-addresses-give-each-call-its-hits-and-its-doubt",
			test_return_addresses_give_each_call_its_hits_and_its_doubt);
	g_test_add_func("/count-kernel/entry-tells-nothing-if-refused-late-or-passed-twice",
			test_entry_tells_nothing_if_refused_late_or_passed_twice);
	return g_test_run();
}
