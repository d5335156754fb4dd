/* A proof by cases is sound only if every path through a gap is in one of its cases. */
#include "why/case_splitting.h"

#define WALKS 40
#define LONGEST_WALK 300
#define SPLITS 25

/* Functions of this program with loops and early returns, whose code serves as flow graphs. */
static const char *const names[] = { "step_cases", "state_join", "frame_open_caller",
				     "path_reconstruct", "code_find_call" };

/* From the entry to a return. NULL if it went on too long, or ran into a trap. */
static GArray *walk_at_random(const struct kernel_function *function)
{
	g_autoptr(GArray) walk = array_new(uint32_t);
	uint32_t successors[MAX_SUCCESSORS], count;

	for (uint32_t at = function->first; walk->len < LONGEST_WALK;
	     at = successors[g_test_rand_int_range(0, (gint32)count)]) {
		g_array_append_val(walk, at);
		if (at == function->count)
			return g_steal_pointer(&walk);
		if (!(count = function_successors(function, at, successors)))
			break;
	}
	return NULL;
}

static bool steps_allow(const struct call_frame *frame, const GArray *walk)
{
	const uint32_t *ran = (const uint32_t *)walk->data;
	g_autofree bool *at =
		g_new0(bool, walk->len); /* where in the walk the next step may begin */

	at[0] = true;
	array_each (struct frame_step, step, frame->steps) {
		bool *next = g_new0(bool, walk->len);

		for (guint i = 0; i + 1 < walk->len; i++) {
			if (!at[i] || ran[i] != step->instruction)
				continue;
			next[i] |= step->gap && step->gap_end == step->instruction;
			next[i + 1] |= !step->gap;
			for (guint j = i + 1; step->gap && j < walk->len; j++) {
				next[j] |= ran[j] == step->gap_end;
				if (j + 1 == walk->len || !step->gap[ran[j]])
					break;
			}
		}
		g_free(at);
		at = next;
	}
	return at[walk->len - 1];
}

/* A frame of which nothing is known but that it ran. */
static struct call_frame *frame_of_one_gap(struct kernel_function *function)
{
	struct call_frame *frame = g_new0(struct call_frame, 1);

	frame->function = function;
	frame->steps = array_new(struct frame_step);
	array_add(struct frame_step, frame->steps, .instruction = function->first, .hit = MAP_NONE,
		  .call = MAP_NONE,
		  .gap = memset(g_new(bool, function->count), true, function->count),
		  .gap_end = function->count);
	return frame;
}

/* Splits the last gap, and returns the first case that allows the walk. NULL if there is no gap. */
static struct call_frame *frame_split_along(const struct call_frame *frame, const GArray *walk)
{
	uint32_t gap = frame->steps->len;

	while (gap-- > 0 && !frame_step(frame, gap)->gap)
		;
	if (gap == MAP_NONE)
		return NULL;

	g_autoptr(GPtrArray) cases = step_cases(frame, gap);

	for (guint i = 0; i < cases->len; i++) {
		struct call_frame *unused = NULL;
		g_autoptr(CallFrame) copy = frame_copy(frame, &unused);

		frame_assume(copy, gap, cases->pdata[i]);
		if (steps_allow(copy, walk))
			return g_steal_pointer(&copy);
	}
	g_error("no case of step %u of %s allows the walk", gap,
		frame->function->debuginfo->symbol);
}

static void test_every_path_through_a_gap_is_in_one_of_its_cases(void)
{
	g_autofree char *self = g_file_read_link("/proc/self/exe", NULL);
	g_autoptr(GError) error = NULL;
	g_autoptr(KernelCode) code = code_open_program(&(struct plan_options){ 0 }, self, &error);
	unsigned int splits = 0;

	g_assert_no_error(error);
	for (size_t i = 0; i < WALKS * G_N_ELEMENTS(names); i++) {
		struct kernel_function *function = code_function_named(code, names[i / WALKS]);
		g_autoptr(GArray) walk = walk_at_random(function);
		struct call_frame *frame = walk ? frame_of_one_gap(function) : NULL;

		for (int j = 0; frame && j < SPLITS; j++, splits++) {
			struct call_frame *narrower = frame_split_along(frame, walk);

			frame_free(frame);
			frame = narrower;
		}
		frame_free(frame);
	}
	g_assert_cmpuint(splits, >, 5 * WALKS);
}

int main(int argc, char **argv)
{
	g_test_init(&argc, &argv, NULL);
	g_test_add_func("/why/every_path_through_a_gap_is_in_one_of_its_cases",
			test_every_path_through_a_gap_is_in_one_of_its_cases);
	return g_test_run();
}
