#include "record/stream_echo.h"

#include "lib/util/error.h"
#include "lib/util/log.h"

#define MILLISECOND 1000000ULL

/* An echo comes within this time of the write. */
#define ECHO_TIME (100 * MILLISECOND)
/* The silence varies, so that no periodic task keeps step with it. */
#define MIN_SILENCE_MS 250
#define MAX_SILENCE_MS 450
/* A task that runs at random passes one trial at most one time in nine. */
#define TRIALS 4
/* Writes in a row that must each be followed by hits before output is held back. */
#define SUSPECT_WRITES 3
#define MIN_REST (1000 * MILLISECOND)
#define MAX_REST (30000 * MILLISECOND)

/* A routine as one kind of task runs it. */
struct source {
	const char *routine;
	GQuark who;
	bool near, far;	     /* it was hit soon after the last write; later than that */
	unsigned int passed; /* trials of this experiment */
	bool muted;
};

struct echo {
	GHashTable *sources;
	uint64_t began, ended, ended_before; /* of the last write, and of the one before */
	bool answered;			     /* something was hit soon after the last write */
	unsigned int streak, trial;	     /* `trial` counts from 1, and is 0 at rest */
	uint64_t silence, rest, rest_until;
	uint64_t dropped;
};

static guint source_hash(const void *data)
{
	const struct source *source = data;

	return g_direct_hash(source->routine) * 31 + source->who;
}

static gboolean source_equal(const void *one, const void *other)
{
	const struct source *a = one, *b = other;

	return a->routine == b->routine && a->who == b->who;
}

struct echo *echo_new(void)
{
	struct echo *echo = g_new0(struct echo, 1);

	echo->sources = g_hash_table_new_full(source_hash, source_equal, g_free, NULL);
	echo->rest = MIN_REST;
	return echo;
}

void echo_free(struct echo *echo)
{
	if (!echo)
		return;
	g_hash_table_unref(echo->sources);
	g_free(echo);
}

bool echo_admits(struct echo *echo, const char *routine, const char *who, uint64_t time)
{
	struct source key = { .routine = routine, .who = g_quark_from_string(who) };
	struct source *source = g_hash_table_lookup(echo->sources, &key);
	bool since = time >= echo->began;
	bool near = time <= (since ? echo->ended : echo->ended_before) + ECHO_TIME;

	if (!source) {
		source = g_memdup2(&key, sizeof(key));
		g_hash_table_add(echo->sources, source);
	}
	if (near && source->muted) {
		echo->dropped++;
		return false;
	}
	source->near |= since && near;
	source->far |= since && !near;
	echo->answered |= near;
	return true;
}

/* Tells whether any source is still under suspicion. */
static bool echo_judge(struct echo *echo)
{
	GHashTableIter iterator;
	struct source *source;
	bool open = false, told = false;

	g_hash_table_iter_init(&iterator, echo->sources);
	while (g_hash_table_iter_next(&iterator, (void **)&source, NULL)) {
		bool passes = source->near && !source->far && source->passed == echo->trial - 1;

		source->passed = passes ? source->passed + 1 : 0;
		open |= passes && source->passed < TRIALS;
		if (source->passed < TRIALS)
			continue;
		source->muted = true;
		source->passed = 0;
		echo->rest = MIN_REST;
		if (!told)
			log_notice(
				"our own output makes %s run %s, so such hits just after a write are left out\n"
				"  to see them, write to a file with -o",
				g_quark_to_string(source->who), source->routine);
		told = true;
	}
	return open;
}

bool echo_may_write(struct echo *echo, uint64_t horizon)
{
	if (!echo->trial && echo->streak >= SUSPECT_WRITES && horizon >= echo->rest_until)
		echo->trial = 1;
	if (!echo->trial)
		return true;
	if (horizon < echo->ended + ECHO_TIME + echo->silence)
		return false;
	echo->trial = echo_judge(echo) ? echo->trial + 1 : 0;
	if (!echo->trial) {
		echo->streak = 0;
		echo->rest_until = horizon + echo->rest;
		echo->rest = MIN(2 * echo->rest, MAX_REST);
	}
	return true;
}

static void source_forget(void *source, void *same G_GNUC_UNUSED, void *data G_GNUC_UNUSED)
{
	((struct source *)source)->near = false;
	((struct source *)source)->far = false;
}

void echo_note_write(struct echo *echo, uint64_t began, uint64_t ended)
{
	echo->streak = echo->answered ? echo->streak + 1 : 0;
	echo->answered = false;
	echo->ended_before = echo->ended;
	echo->began = began;
	echo->ended = ended;
	echo->silence = g_random_int_range(MIN_SILENCE_MS, MAX_SILENCE_MS) * MILLISECOND;
	g_hash_table_foreach(echo->sources, source_forget, NULL);
}

uint64_t echo_dropped(const struct echo *echo)
{
	return echo->dropped;
}
