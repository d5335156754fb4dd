#include "why/capture/system_call_rerun.h"

#include <unistd.h>

#include "lib/util/error.h"
#include "lib/util/log.h"
#include "record/host/preflight.h"
#include "record/host/signals.h"

struct system_call_rerun {
	struct capture_options capture;
	struct analysis_options options;
	struct kernel_code *code;
	struct recording_source *source;
	struct answer *answer;
};

void system_call_rerun_free(struct system_call_rerun *rerun)
{
	answer_free(rerun->answer);
	g_clear_pointer(&rerun->source, recording_source_free);
	code_free(rerun->code);
	g_free(rerun);
}

static bool rerun_analyse(struct system_call_rerun *rerun, const struct plan_options *plan,
			  GError **error)
{
	if (!signals_check("tracing the kernel", error) || !preflight_tracefs(error) ||
	    !(rerun->code = code_open(plan, error)) ||
	    !(rerun->source = capture_source_new(rerun->code, &rerun->capture, error)))
		return false;
	log_notice("running %s again, to follow a system call into the kernel",
		   rerun->capture.scope.command[0]);
	capture_rewind_input(&rerun->capture);
	rerun->answer = analyse_recording(rerun->source, rerun->code, &rerun->options, error);
	return rerun->answer;
}

/* The trace does not show which of several like calls was the library's, so they must agree. */
static const struct explanation *explanation_agreed(const struct answer *answer, GError **error)
{
	const GPtrArray *all = answer->explanations;

	if (!all->len) {
		(void)fail(error, "it did not fail in that way when the command ran again");
		return NULL;
	}

	const struct explanation *last = all->pdata[all->len - 1];

	for (guint i = 0; i < all->len; i++) {
		const struct explanation *other = all->pdata[i];

		if (other->origin.file != last->origin.file ||
		    other->origin.line != last->origin.line ||
		    g_strcmp0(other->failure->path, last->failure->path) != 0) {
			(void)fail(error,
				   "%u calls fail like that, and `why --errno %s` explains each",
				   all->len, errno_name(last->failure->error).text);
			return NULL;
		}
	}
	return last;
}

struct system_call_rerun *system_call_rerun(struct answer *answer,
					    const struct capture_options *capture,
					    const struct plan_options *plan,
					    const struct analysis_options *options)
{
	struct explanation *explanation =
		answer->explanations->len ? answer->explanations->pdata[0] : NULL;
	struct system_call_rerun *rerun = NULL;
	g_autoptr(GError) error = NULL;

	if (!explanation || !explanation->system_call.error)
		return NULL;
	if (capture && options->rerun && options->max_runs != 1 && geteuid() == 0) {
		rerun = g_new0(struct system_call_rerun, 1);
		rerun->capture = *capture;
		rerun->capture.call = NULL;
		rerun->options = *options;
		rerun->options.like = &explanation->system_call;
		rerun->options.max_runs -= options->max_runs > 0;
		if (rerun_analyse(rerun, plan, &error)) {
			answer->runs += rerun->answer->runs;
			explanation->kernel = explanation_agreed(rerun->answer, &error);
		}
	}
	if (!explanation->kernel)
		g_ptr_array_add(
			explanation->notes,
			g_strdup_printf("a system call failed with %s; %s%s",
					errno_name(explanation->system_call.error).text,
					error ? "the kernel's line is not known: "
					      : "as root, --rerun follows it into the kernel",
					error ? error->message : ""));
	return rerun;
}
