#include "record/first_run.h"

#include <unistd.h>

#include "lib/util/log.h"
#include "record/host/signals.h"
#include "record/live_reader.h"

bool first_run_make(struct run *run, struct function_tracer *tracer, struct rerun *rerun,
		    void (*after_read)(void *context, uint64_t calls), void *context,
		    GError **error)
{
	off_t input_offset = lseek(STDIN_FILENO, 0, SEEK_CUR);
	GError *failure = NULL;

	log_notice("running %s once to see which functions it enters, and then again",
		   run_scope(run)->command[0]);
	if (!run_start(run, error))
		return false;
	while (run_wait(run, NULL, 0, LIVE_PERIOD_MS) == RUN_ACTIVE) {
		uint64_t calls = tracer ? function_tracer_read(tracer) : 0;

		if (after_read)
			after_read(context, calls);
	}

	const char *loss = tracer ? function_tracer_stop(tracer) : NULL;

	if (!signals_check("making the first run", error))
		return false;
	if (loss)
		log_notice("the first run may not show every function, because %s", loss);
	rerun->status = run_finish(run, &failure);
	rerun->done = true;
	if (failure) {
		g_propagate_error(error, failure);
		return false;
	}
	if (input_offset >= 0)
		lseek(STDIN_FILENO, input_offset, SEEK_SET);
	return signals_check("making the first run", error);
}

void rerun_compare_status(const struct rerun *rerun, int status)
{
	if (rerun->done && status != rerun->status && !signals_count())
		log_notice(
			"the command exited with %d in its first run, but with %d when it was "
			"traced\n"
			"  --rerun needs one that can be repeated, like: sh -c 'touch a; mv a b'",
			rerun->status, status);
}

int rerun_finish(const struct rerun *rerun, struct run *run, GError **error)
{
	int status = run_finish(run, error);

	/* A run that was cut short has had its COMMAND ended. */
	if (run_state(run) == RUN_EXITED)
		rerun_compare_status(rerun, status);
	return status;
}
