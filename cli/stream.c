#include "record/stream.h"

#include <jansson.h>
#include <stdlib.h>

#include "cli/command.h"
#include "cli/plan_options.h"
#include "cli/scope_options.h"
#include "lib/trace/line_format.h"
#include "lib/trace/value.h"
#include "lib/util/error.h"
#include "lib/util/output.h"
#include "lib/util/text.h"
#include "record/stack_resolver.h"

#define HEADER \
	"#           TASK-PID   [CPU]      SECONDS: PATH:LINE:COLUMN FUNCTION: SOURCE VALUES\n"

struct layout {
	struct line_style style;
	int depth;
	bool json, header;
};

/* That of the hit that was printed last. */
static const struct stack *kernel_stack(const struct layout *layout, struct live *live, bool joined)
{
	struct tep_record *next = layout->style.stacks ? live_peek(live) : NULL;

	return next ? stacks_of_record(layout->style.stacks,
				       tep_find_event_by_record(live_formats(live), next), next,
				       joined)
		    : NULL;
}

static void text_print_hit(void *context, GString *out, const struct reading *reading,
			   struct live *live)
{
	const struct layout *layout = context;
	g_autoptr(GString) line_start = g_string_new("\n");
	size_t before = out->len;

	line_format_task(line_start, live_comm(live, reading->hit.pid), &reading->hit);
	g_string_append(out, line_start->str + 1);
	if (!line_format(out, &layout->style, reading, layout->depth, line_start->str)) {
		g_string_truncate(out, before);
		return;
	}
	stack_format(out, kernel_stack(layout, live, false));
	g_string_append_c(out, '\n');
}

static void text_print_loss(void *context G_GNUC_UNUSED, GString *out,
			    const struct tep_record *record)
{
	if (record->missed_events > 0)
		g_string_append_printf(out, "# CPU %d lost %lld events here\n", record->cpu,
				       record->missed_events);
	else
		g_string_append_printf(out, "# CPU %d lost events here, counted above\n",
				       record->cpu);
}

static int json_append(const char *text, size_t size, void *out)
{
	g_string_append_len(out, text, (gssize)size);
	return 0;
}

/* Takes the value. Escaping all but ASCII keeps C1 controls off a terminal. */
static void json_print(GString *out, json_t *json, size_t flags)
{
	json_dump_callback(json, json_append, out,
			   flags | JSON_ENCODE_ANY | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(15));
	json_decref(json);
}

static json_t *json_text(const char *text)
{
	g_autofree char *valid = g_utf8_make_valid(text, -1);

	return json_string(valid);
}

static double seconds_of(uint64_t nanoseconds)
{
	uint64_t microseconds = (nanoseconds + 500) / 1000;

	return (double)microseconds / G_USEC_PER_SEC;
}

/* Jansson has no numbers above 63 bits, so these do not pass through it. */
static void json_print_values(GString *out, const struct reading *reading,
			      const struct map_statement *statement)
{
	json_t *cut = NULL;

	g_string_append(out, ", \"values\": {");
	span_each (i, statement->values) {
		const struct map_value *value = map_value(reading->map, i);

		g_string_append(out, i > statement->values.first ? ", " : "");
		json_print(out, json_text(value->name), 0);
		g_string_append(out, ": ");
		if (!value_append_json(out, reading, statement, value))
			json_array_append_new(cut ?: (cut = json_array()), json_text(value->name));
	}
	g_string_append_c(out, '}');
	if (cut)
		json_print(g_string_append(out, ", \"values_cut\": "), cut, 0);
}

static void json_print_stack(GString *out, const struct stack *stack)
{
	json_t *callers = json_array();

	array_each (struct caller, caller, stack->callers) {
		g_autofree char *address =
			g_strdup_printf("0x%" G_GINT64_MODIFIER "x", caller->address);

		json_array_append_new(
			callers,
			json_pack("{so? so? si ss* ss* so*}", "function",
				  *caller->function ? json_text(caller->function) : NULL, "path",
				  *caller->path ? json_text(caller->path) : NULL, "line",
				  caller->line, "object", *caller->object ? caller->object : NULL,
				  "address", caller->address ? address : NULL, "inlined",
				  caller->inlined ? json_true() : NULL));
	}
	g_string_append(out, ", ");
	json_print(out, json_pack("{so ss*}", "stack", callers, "stack_cut", stack->cut),
		   JSON_EMBED);
}

/* Code without lines has a null path, and line 0. */
static json_t *json_place(const struct reading *reading, struct live *live,
			  const struct map_place *place)
{
	const struct map *map = reading->map;
	const struct map_site *site = map_site(map, reading->hit.site);
	const char *function =
		place->scope != MAP_NONE
			? map_scope_function(map, place->scope)->name
			: map_routine(map, map_block(map, site->block)->routine)->symbol;
	const char *text = map_line_text(map, place->file, place->line);

	return json_pack("{sf si si so so si si so so* so*}", "time", seconds_of(reading->hit.time),
			 "cpu", reading->hit.cpu, "pid", reading->hit.pid, "comm",
			 json_text(live_comm(live, reading->hit.pid)), "path",
			 place->file == MAP_NONE ? json_null()
						 : json_text(map_file(map, place->file)->path),
			 "line", place->line, "column", place->column, "function",
			 json_text(function), "source", text ? json_text(text) : NULL, "return",
			 site->kind == SITE_RETURN ? json_true() : NULL);
}

static void json_print_hit(void *context, GString *out, const struct reading *reading,
			   struct live *live)
{
	const struct layout *layout = context;
	const GPtrArray *lines = path_tracker_lines(reading->tracker, layout->depth);
	const struct stack *stack =
		layout->style.stacks ? stacks_of_hit(layout->style.stacks, reading, lines) : NULL;

	kernel_stack(layout, live, true);
	for (unsigned int i = 0; i < lines->len; i++) {
		const struct map_statement *statement = lines->pdata[i];

		g_string_append_c(out, '{');
		json_print(out, json_place(reading, live, &statement->place), JSON_EMBED);
		json_print_values(out, reading, statement);
		if (stack && i == lines->len - 1)
			json_print_stack(out, stack);
		g_string_append(out, "}\n");
	}
}

static void json_print_loss(void *context G_GNUC_UNUSED, GString *out,
			    const struct tep_record *record)
{
	json_print(out,
		   json_pack("{sf si sI}", "time", seconds_of(record->ts), "cpu", record->cpu,
			     "lost", (json_int_t)MAX(record->missed_events, 0)),
		   0);
	g_string_append_c(out, '\n');
}

static bool set_format(void *json, const char *argument, GError **error)
{
	*(bool *)json = g_str_equal(argument, "json");
	return *(bool *)json || g_str_equal(argument, "text") ||
	       fail_usage(error, "'%s' is not text or json", argument);
}

static bool set_depth(void *depth, const char *argument, GError **error)
{
	return line_parse_depth(argument, depth, error);
}

static struct stream_printer printer_for(struct layout *layout)
{
	if (layout->json)
		return (struct stream_printer){ json_print_hit, json_print_loss, layout, NULL };
	return (struct stream_printer){ text_print_hit, text_print_loss, layout,
					layout->header ? HEADER : NULL };
}

static bool stream_in_session(struct map *map, const struct stream_options *options, GError **error)
{
	g_autoptr(Session) session = session_begin(error);

	return session && stream_run(session, map, options, error) && session_end(session, error);
}

static int stream_map(struct map *map, const struct finder_options *finder,
		      struct stream_options *options, struct layout *layout, GError **error)
{
	bool to_stdout = output_is_stdout(options->output);
	struct child_options launch = { .stdout_to_stderr = layout->json && to_stdout };
	char *const *command = options->scope->command;
	g_autoptr(Child) child = NULL;

	if (command && !(child = child_hold(command, &launch, error)))
		return STATUS_FAILED;

	g_autoptr(StackResolver) resolver = stack_resolver_new(map, finder);

	layout->style.stacks = stack_resolver_stacks(resolver);
	layout->style.colour = to_stdout && text_wants_colour(stdout);
	options->child = child;
	options->printer = printer_for(layout);
	return stream_in_session(map, options, error) ? child_finish(child, error) : STATUS_FAILED;
}

static int stream_main(char **words, GError **error)
{
	g_auto(PlanArguments) plan = plan_arguments_new();
	struct scope_options scope = { 0 };
	struct stream_options stream = { .scope = &scope };
	struct layout layout = { .depth = DEPTH_SAME_FILE };
	const struct option options[] = {
		PLAN_OPTIONS(&plan),
		SCOPE_OPTIONS(&scope),
		OPTION_WITH("format", 0, set_format, &layout.json),
		OPTION_STRING("output", 'o', &stream.output),
		OPTION_FLAG("header", 0, &layout.header),
		OPTION_WITH("depth", 0, set_depth, &layout.depth),
		OPTION_WITH("buffer-size", 0, option_set_count, &stream.buffer_kb),
		OPTION_WITH("max-sites", 0, option_set_count, &stream.max_sites),
		OPTIONS_END,
	};
	char **command = options_parse(&(struct option_syntax){ .options = options }, words, error);

	if (!command)
		return STATUS_USAGE;
	scope.command = *command ? command : NULL;
	if (!plan_check(&plan, error) || !scope_check(&scope, error) ||
	    !output_check(stream.output, error))
		return STATUS_FAILED;

	g_autoptr(Map) map = plan_get_map_to_install(&plan, error);

	return map ? stream_map(map, &plan.options.finder, &stream, &layout, error) : STATUS_FAILED;
}

const struct command stream_command = {
	.name = "stream",
	.summary = "print lines as they run",
	.help = "  linetrace stream -L pipe_write -- sh -c 'echo hello | cat'\n"
		"  linetrace stream -x bash -L 'readline%return +0($retval):string'\n"
		"  linetrace stream -x libc -L 'fopen%return file=$retval' --filter 'file == 0'\n\n"
		"usage: linetrace stream -L SPEC... [OPTION...] [-- COMMAND...]\n\n"
		"Watches COMMAND and its children, or else the whole system until Ctrl-C.\n\n" PLAN_HELP
		"  --filter EXPR       print only hits whose values, in the -L before it, match\n"
		"  --stacks            print the call stack of each hit\n" SCOPE_HELP
		"  --format F, -o OUT  text (default), or json: an object a line\n"
		"  --header            name the columns of text\n"
		"  --depth N|file|all  inlined helpers to show (default: those of the same file)\n"
		"  --buffer-size KB    of each CPU's buffer; --max-sites N raises the limit on sites\n",
	.run = stream_main,
};
