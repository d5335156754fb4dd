#include "record/stream_echo.h"

#define MILLISECOND 1000000ULL
#define TICK (20 * MILLISECOND)

static const char routine[] = "flush_to_ldisc";

struct outcome {
	unsigned int echoes, others, others_printed;
	uint64_t last_write, longest_wait;
};

/* A minute of streaming. Each write echoes if `loops`, and another task is hit at random. */
static struct outcome simulate(bool loops, double other_per_tick, guint32 seed)
{
	g_autoptr(Echo) echo = echo_new();
	g_autoptr(GRand) random = g_rand_new_with_seed(seed);
	struct outcome outcome = { 0 };
	uint64_t pending_since = TICK, echo_at = 0;

	g_random_set_seed(seed);
	for (uint64_t now = TICK; now < 60000 * MILLISECOND; now += TICK) {
		bool other = g_rand_double(random) < other_per_tick;
		bool echoed = echo_at && echo_admits(echo, routine, "kworker", echo_at);
		bool printed = other && echo_admits(echo, routine, "sshd", now - 1);

		echo_at = 0;
		outcome.echoes += echoed;
		outcome.others += other;
		outcome.others_printed += printed;
		if (!pending_since && (echoed || printed))
			pending_since = now;
		if (!pending_since || !echo_may_write(echo, now))
			continue;
		echo_note_write(echo, now, now + 1);
		echo_at = loops ? now + MILLISECOND : 0;
		outcome.last_write = now;
		outcome.longest_wait = MAX(outcome.longest_wait, now - pending_since);
		pending_since = 0;
	}
	return outcome;
}

static void test_loop_dies_out(void)
{
	struct outcome outcome = simulate(true, 0, 1);

	g_assert_cmpuint(outcome.echoes, <, 12);
	g_assert_cmpuint(outcome.last_write, <, 3000 * MILLISECOND);
}

static void test_loop_is_found_beside_a_busy_task(void)
{
	struct outcome outcome = simulate(true, 0.9, 1);

	g_assert_cmpuint(outcome.echoes, <, 12);
	g_assert_cmpuint(outcome.others_printed, ==, outcome.others);
}

static void test_unrelated_hits_are_all_printed_promptly(void)
{
	for (guint32 seed = 1; seed <= 50; seed++) {
		struct outcome outcome = simulate(false, seed * seed / 2500.0, seed);

		g_assert_cmpuint(outcome.others_printed, ==, outcome.others);
		g_assert_cmpuint(outcome.longest_wait, <, 600 * MILLISECOND);
	}
}

int main(int argc, char **argv)
{
	g_test_init(&argc, &argv, NULL);
	g_test_add_func("/echo/loop-dies-out", test_loop_dies_out);
	g_test_add_func("/echo/loop-is-found-beside-a-busy-task",
			test_loop_is_found_beside_a_busy_task);
	g_test_add_func("/echo/unrelated-hits-are-all-printed-promptly",
			test_unrelated_hits_are_all_printed_promptly);
	return g_test_run();
}
