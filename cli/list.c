#include <jansson.h>
#include <string.h>

#include "annotate/coverage/line_iterator.h"
#include "cli/command.h"
#include "cli/list_variables.h"
#include "lib/util/error.h"
#include "lib/util/log.h"
#include "lib/util/output.h"
#include "lib/util/text.h"

#define COLOUR_BOLD "\033[1m"
#define COLOUR_TRACEABLE "\033[32m"
#define COLOUR_UNPROBEABLE "\033[33m"
#define COLOUR_VARIABLE "\033[36m"
#define COLOUR_END "\033[m"

static const char help[] =
	"Shows which lines can be traced, or the names of functions. It needs no root.\n\n"
	"  linetrace list -L map_write\n"
	"  linetrace list -x libc -L 'getenv:0-20' --format json\n"
	"  linetrace list --vars -L vfs_write\n"
	"  linetrace list --functions 'tcp_v4_*'\n\n"
	"usage: linetrace list [--vars] -L SPEC...\n"
	"       linetrace list [-x PROGRAM | --kmod NAME] --functions [GLOB]\n\n" PLAN_HELP
	"  --vars              the variables that can be fetched at each line, and their types\n"
	"  --functions [GLOB]  the names that -L takes, one a line; JSON adds where they are\n"
	"  --format F, -o OUT  text (default) or json\n";

struct arguments {
	bool functions, variables, json;
	const char *glob, *output;
};

struct page {
	GString *out;
	bool colour;
	GHashTable *variables; /* from variables_index(), or NULL */
};

static bool set_format(void *json, const char *argument, GError **error)
{
	*(bool *)json = g_str_equal(argument, "json");
	return *(bool *)json || g_str_equal(argument, "text") ||
	       fail_usage(error, "list writes text or json, not '%s'", argument);
}

static bool arguments_parse(struct arguments *arguments, struct plan_arguments *plan, char **words,
			    GError **error)
{
	const struct option options[] = {
		PLAN_OPTIONS(plan),
		OPTION_FLAG("functions", 0, &arguments->functions),
		OPTION_FLAG("vars", 0, &arguments->variables),
		OPTION_WITH("format", 0, set_format, &arguments->json),
		OPTION_STRING("output", 'o', &arguments->output),
		OPTIONS_END,
	};
	const struct option_syntax syntax = { .options = options, .operands_anywhere = true };
	char **operands = options_parse(&syntax, words, error);

	if (!operands)
		return false;
	if (!arguments->functions && *operands)
		return fail_usage(error,
				  "list takes no operand, and was given '%s'\n"
				  "  each SPEC has a -L of its own",
				  *operands);
	if (!arguments->functions)
		return plan_check(plan, error) &&
		       (!arguments->variables || variables_request(plan, error));
	if (plan_is_given(plan) || arguments->variables)
		return fail_usage(error, "--functions takes a GLOB, and no -L, --map or --vars");
	if (*operands && operands[1])
		return fail_usage(error,
				  "--functions takes one GLOB, and was also given '%s'\n"
				  "  quote it, or the shell expands it",
				  operands[1]);
	arguments->glob = *operands ?: "*";
	return strlen(arguments->glob) <= SPEC_MAX_LENGTH ||
	       fail_usage(error, "a GLOB is at most %d bytes long", SPEC_MAX_LENGTH);
}

/* It takes over `json`. */
static void page_json(const struct page *page, json_t *json)
{
	g_autofree char *text = json_dumps(json, JSON_COMPACT);

	g_string_append(page->out, text);
	g_string_append_c(page->out, '\n');
	json_decref(json);
}

static void page_text(const struct page *page, const char *colour, const char *text)
{
	g_string_append(page->out, page->colour ? colour : "");
	text_append_printable(page->out, text);
	g_string_append(page->out, page->colour ? COLOUR_END : "");
}

static void functions_write_json(const struct page *page, const GArray *names)
{
	json_t *list = json_array();

	array_each (struct function_name, name, names) {
		json_t *row = json_pack("{ss ss sb}", "name", name->name, "object",
					name->object->name, "inlined_only", name->inlined_only);

		if (*name->file)
			json_object_set_new(row, "path", json_string(name->file));
		if (name->line)
			json_object_set_new(row, "line", json_integer(name->line));
		json_array_append_new(list, row);
	}
	page_json(page, json_pack("{so}", "functions", list));
}

static void functions_write_text(const struct page *page, const GArray *names)
{
	const char *last = "";

	array_each (struct function_name, name, names) {
		if (g_str_equal(name->name, last))
			continue;
		last = name->name;
		text_append_printable(page->out, last);
		g_string_append_c(page->out, '\n');
	}
}

static bool list_functions(const struct page *page, const struct arguments *arguments,
			   const struct plan_arguments *plan, GError **error)
{
	g_autoptr(Finder) finder = finder_new(&plan->options.finder);
	g_autoptr(GArray) names = finder_functions(finder, plan->program, arguments->glob, error);

	if (!names)
		return false;
	if (arguments->json)
		functions_write_json(page, names);
	else
		functions_write_text(page, names);
	return true;
}

static json_t *variables_json(const GArray *variables)
{
	json_t *list = json_array();

	if (variables)
		array_each (struct listed_variable, variable, variables)
			json_array_append_new(list, json_pack("{ss ss}", "name", variable->name,
							      "type", variable->type));
	return list;
}

static json_t *line_json(const struct page *page, const struct coverage_file *file,
			 const struct coverage_line *line)
{
	bool unprobeable = line->hits.state == STATE_UNPROBEABLE;

	return json_pack("{si ss ss* ss* so*}", "line", line->line, "state",
			 unprobeable ? "unprobeable" : "traceable", "reason",
			 unprobeable ? line->reason : NULL, "text", coverage_text(file, line->line),
			 "variables",
			 page->variables ? variables_json(variables_at(page->variables, file->path,
								       line->line))
					 : NULL);
}

static json_t *file_json(const struct page *page, const struct coverage_file *file)
{
	json_t *lines = json_array(), *functions = json_array();

	array_each (struct coverage_line, line, file->lines)
		json_array_append_new(lines, line_json(page, file, line));
	array_each (struct coverage_function, function, file->functions)
		json_array_append_new(functions, json_pack("{ss si si}", "name", function->name,
							   "first_line", function->first_line,
							   "last_line", function->last_line));
	return json_pack("{ss so so}", "path", file->path, "lines", lines, "functions", functions);
}

static void lines_write_json(const struct page *page, const struct coverage *coverage)
{
	json_t *files = json_array();

	array_each (struct coverage_file, file, coverage->files)
		if (file->lines->len)
			json_array_append_new(files, file_json(page, file));
	page_json(page, json_pack("{so}", "files", files));
}

/* The innermost one, as a lambda's lines are its own. */
static const struct coverage_function *function_at(const struct coverage_file *file, uint32_t line)
{
	const struct coverage_function *found = NULL;

	array_each (struct coverage_function, function, file->functions) {
		if (function->first_line > line)
			break;
		if (line <= function->last_line)
			found = function;
	}
	return found;
}

static void names_write(const struct page *page, const GArray *variables)
{
	const char *separator = "  // ";

	array_each (struct listed_variable, variable, variables) {
		g_string_append(page->out, separator);
		page_text(page, COLOUR_VARIABLE, variable->name);
		separator = ", ";
	}
}

/* Writes what the lines of one function have named, and forgets it. */
static void types_write(const struct page *page, GArray *variables)
{
	size_t width = 0;

	array_each (struct listed_variable, variable, variables)
		width = MAX(width, strlen(variable->name));
	g_string_append(page->out, variables->len ? "\n" : "");
	array_each (struct listed_variable, variable, variables) {
		g_string_append_c(page->out, '\t');
		page_text(page, COLOUR_VARIABLE, variable->name);
		g_string_append_printf(page->out, "%*s  ", (int)(width - strlen(variable->name)),
				       "");
		text_append_printable(page->out, variable->type);
		g_string_append_c(page->out, '\n');
	}
	g_array_set_size(variables, 0);
}

/* The text starts at a tab stop, so that its own tabs line up. */
static void row_write(const struct page *page, const struct line_iterator *row,
		      const struct coverage_function *function, const GArray *variables)
{
	bool unprobeable = row->line && row->line->hits.state == STATE_UNPROBEABLE;
	g_autofree char *offset =
		function ? g_strdup_printf(":%u", row->number - function->first_line) : NULL;

	g_string_append_printf(page->out, "%6u %-6s", row->number, offset ?: "");
	if (row->line)
		page_text(page, unprobeable ? COLOUR_UNPROBEABLE : COLOUR_TRACEABLE,
			  unprobeable ? " x" : " *");
	if (row->text && *row->text) {
		g_string_append(page->out, row->line ? " " : "   ");
		text_append_printable(page->out, row->text);
	}
	if (unprobeable) {
		g_string_append(page->out, "  // ");
		page_text(page, COLOUR_UNPROBEABLE, row->line->reason);
	} else if (variables) {
		names_write(page, variables);
	}
	while (page->out->str[page->out->len - 1] == ' ')
		g_string_truncate(page->out, page->out->len - 1);
	g_string_append_c(page->out, '\n');
}

/* The map also has the text of helpers that are inlined into the lines, and those are left out. */
static void file_write(const struct page *page, const struct coverage_file *file)
{
	const struct coverage_function *current = NULL;
	g_autoptr(GArray) named = array_new(struct listed_variable);

	for (struct line_iterator row = { .file = file }; line_iterator_next(&row);) {
		const struct coverage_function *function = function_at(file, row.number);
		const GArray *variables =
			page->variables ? variables_at(page->variables, file->path, row.number)
					: NULL;

		if (!function && !row.line)
			continue;
		if (function != current || !page->out->len) {
			g_autofree char *title = g_strconcat(function ? function->name : "",
							     function ? "@" : "", file->path, NULL);

			types_write(page, named);
			g_string_append(page->out, page->out->len ? "\n" : "");
			page_text(page, COLOUR_BOLD, title);
			g_string_append_c(page->out, '\n');
		}
		current = function;
		row_write(page, &row, function, variables);
		if (variables)
			variables_merge(named, variables);
	}
	types_write(page, named);
}

static void lines_write_text(const struct page *page, const struct coverage *coverage)
{
	struct totals totals = coverage_totals(coverage);

	array_each (struct coverage_file, file, coverage->files)
		file_write(page, file);
	g_string_append_printf(
		page->out,
		"%s%" G_GUINT64_FORMAT " traceable (*), %" G_GUINT64_FORMAT
		" unprobeable (x); lines without a mark have no code of their own, or were not named\n",
		page->out->len ? "\n" : "", totals.lines[STATE_UNSURE],
		totals.lines[STATE_UNPROBEABLE]);
}

/* Code without debuginfo has probes and no lines, and an empty listing would deny them. */
static void map_tell_lineless(const struct map *map)
{
	map_each (site, map) {
		if (site->kind == SITE_BLOCK ||
		    (site->kind == SITE_RETURN && !map_site_counts_calls(site)) ||
		    map_statement(map, site->statements.first)->place.file != MAP_NONE)
			continue;
		log_notice("%s has no lines; it can be traced at %s0x%" G_GINT64_MODIFIER "x",
			   map_machine_function(map, map_block(map, site->block)->machine_function)
				   ->symbol,
			   site->kind == SITE_RETURN ? "its return, from " : "", site->address);
	}
}

/* Before any run every line is unsure, but for those that no run could show. */
static bool list_lines(const struct page *page, const struct arguments *arguments,
		       const struct plan_arguments *plan, GError **error)
{
	g_autoptr(Map) map = plan_get_map(plan, error);

	if (!map)
		return false;

	g_autoptr(Flow) flow = flow_new(map);
	g_autoptr(Coverage) coverage = coverage_from_flow(map, flow);
	g_autoptr(GHashTable) variables = arguments->variables ? variables_index(map) : NULL;
	struct page own = { page->out, page->colour, variables };

	map_tell_lineless(map);
	if (arguments->json)
		lines_write_json(&own, coverage);
	else
		lines_write_text(&own, coverage);
	return true;
}

static int list_run(char **words, GError **error)
{
	g_auto(PlanArguments) plan = plan_arguments_new();
	g_autoptr(GString) out = g_string_new(NULL);
	struct arguments arguments = { 0 };

	if (!arguments_parse(&arguments, &plan, words, error) ||
	    !output_check(arguments.output, error))
		return STATUS_FAILED;

	struct page page = { out, .colour = output_is_stdout(arguments.output) &&
					    text_wants_colour(stdout) };

	if (!(arguments.functions ? list_functions : list_lines)(&page, &arguments, &plan, error))
		return STATUS_FAILED;
	return output_write(arguments.output, out->str, out->len, error) ? 0 : STATUS_FAILED;
}

const struct command list_command = {
	"list", "show the lines that can be traced, or the names of functions", help, list_run
};
