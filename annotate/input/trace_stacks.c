#include "annotate/input/trace_stacks.h"

#include <string.h>

#include "annotate/input/replay.h"
#include "annotate/input/subprocess.h"
#include "lib/map/map_file.h"
#include "lib/util/log.h"
#include "record/trace_append.h"

struct stack_replay {
	const char *path;
	struct stacks *stacks;
};

static bool resolve_hit(void *stacks, struct hit_stream *track G_GNUC_UNUSED,
			const struct reading *reading, GError **error G_GNUC_UNUSED)
{
	/* Debuginfo may take long to open. */
	subprocess_pause();
	stacks_of_hit(stacks, reading, NULL);
	return true;
}

static void resolve_other(void *stacks, struct tep_event *event, struct tep_record *record)
{
	subprocess_pause();
	stacks_of_record(stacks, event, record, false);
}

static bool frames_gather(void *context, GString *result, GError **error)
{
	const struct stack_replay *job = context;
	const struct input_options options = { 0 };
	g_autoptr(Replay) replay = replay_open(job->path, &options, error);

	if (!replay || !replay_run(replay,
				   &(struct replay_listener){ .hit = resolve_hit,
							      .other = resolve_other,
							      .context = job->stacks },
				   error))
		return false;

	g_autoptr(GBytes) bytes = map_encode(stacks_frames(job->stacks));
	g_autofree char *text =
		g_base64_encode(g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes));

	g_string_append_len(result, text, (gssize)strlen(text) + 1);
	return true;
}

void trace_add_stack_lines(struct stack_resolver *resolver, const char *path)
{
	g_autoptr(GError) error = NULL;
	g_autoptr(GBytes) text = NULL;
	struct stack_replay job = { .path = path, .stacks = stack_resolver_stacks(resolver) };

	if (!resolver)
		return;
	stack_resolver_stop(resolver);
	if (path && g_file_test(path, G_FILE_TEST_IS_REGULAR))
		text = subprocess_run(frames_gather, &job, &error);
	if (!text ||
	    !trace_append_event(path, STACK_MAP_EVENT, g_bytes_get_data(text, NULL), &error))
		log_notice(
			"the stacks will show the kernel's symbols and bare addresses, and no lines: %s",
			error ? error->message : "the trace is not in a file here");
}
