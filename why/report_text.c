#include <inttypes.h>
#include <string.h>

#include "lib/util/text.h"
#include "why/report.h"
#include "why/syscall_names.h"

#define BOLD "\033[1m"
#define PLAIN "\033[0m"
#define TAB_WIDTH 8
#define LARGEST_DESCRIPTOR 0xffff
#define MAX_LINES_AFTER 4
#define MAX_COUNTS_SHOWN 6

/* A stray line end in a path is a common cause, so it is written as people know it. */
static void append_path(GString *out, const char *path)
{
	g_autoptr(GString) escaped = g_string_new(path);

	g_string_replace(escaped, "\r", "\\r", 0);
	g_string_replace(escaped, "\n", "\\n", 0);
	g_string_append_c(out, '"');
	text_append_printable(out, escaped->str);
	g_string_append_c(out, '"');
}

void failure_describe(GString *out, const struct failure *failure)
{
	text_append_printable(out, failure->syscall);
	if (failure->delivery == DELIVERY_RETURN) {
		g_string_append_printf(out, "() returned %s", failure_result(failure).text);
		return;
	}
	g_string_append_c(out, '(');
	if (failure->path) {
		append_path(out, failure->path);
		g_string_append(out, ", ");
	} else if (failure->entered && failure->arguments[0] <= LARGEST_DESCRIPTOR) {
		g_string_append_printf(out, "%" PRIu64 ", ", failure->arguments[0]);
	}
	g_string_append_printf(out, "…) failed with %s", errno_name(failure->error).text);
	if (failure->reply != MAP_NONE)
		g_string_append(out, " in its netlink reply");
	else if (failure->delivery == DELIVERY_SOCKET_ERROR)
		g_string_append(out, ", as SO_ERROR later showed");
	else if (failure->delivery == DELIVERY_COMPLETION)
		g_string_append(out, " in a completion");
}

static void append_line(GString *out, const struct source_location *location)
{
	if (location->has_offset) {
		text_append_printable(out, location->function);
		g_string_append_printf(out, "+%#" PRIx64, location->offset);
		return;
	}
	text_append_printable(out, location->file ? location->file->path : "?");
	g_string_append_printf(out, ":%u", location->line);
}

static void append_location(GString *out, const struct source_location *location)
{
	append_line(out, location);
	if (location->has_offset)
		return;
	g_string_append(out, " in ");
	text_append_printable(out, location->function);
}

/* The width of a line's indentation. *text moves past it. */
static int indentation_skip(const char **text)
{
	int width = 0;

	for (; **text == ' ' || **text == '\t'; ++*text)
		width += **text == ' ' ? 1 : TAB_WIDTH - width % TAB_WIDTH;
	return width;
}

static int indentation_of(const char *text)
{
	int width = text ? indentation_skip(&text) : 0;

	return text && *text ? width : -1;
}

/* The line before, and after it what the test guards. */
static void append_excerpt(GString *out, const struct source_location *origin, bool colour)
{
	int own = indentation_of(location_text(origin, 0)), least = own, last = 1;
	int first = indentation_of(location_text(origin, -1)) < 0 ? 0 : -1;

	if (own < 0)
		return;
	while (last < MAX_LINES_AFTER && indentation_of(location_text(origin, last + 1)) > own &&
	       indentation_of(location_text(origin, last)) > own)
		last++;
	last -= indentation_of(location_text(origin, last)) < 0;
	for (int i = first; i <= last; i++)
		least = MIN(least, indentation_of(location_text(origin, i)));

	int digits = g_snprintf(NULL, 0, "%u", origin->line + last);

	for (int i = first; i <= last; i++) {
		const char *text = location_text(origin, i);
		int width = indentation_skip(&text);

		g_string_append_printf(out, "  %s%c %*u    %*s", !i && colour ? BOLD : "",
				       i ? ' ' : '>', digits, origin->line + i, width - least, "");
		text_append_printable(out, text);
		g_string_append(out, !i && colour ? PLAIN "\n" : "\n");
	}
}

/* Ends the line of the output. */
static void append_line_text(GString *out, const struct source_location *location, bool no_source)
{
	const char *text = no_source ? NULL : location_text(location, 0);

	if (text) {
		indentation_skip(&text);
		g_string_append(out, ": ");
		text_append_printable(out, text);
	}
	g_string_append_c(out, '\n');
}

static void append_calls(GString *out, const struct explanation *explanation)
{
	const char *separator = "  called from ";

	array_each (struct source_location, call, explanation->calls) {
		if (function_wraps_syscall(call->function))
			continue;
		g_string_append(out, separator);
		text_append_printable(out, call->function);
		separator = ", ";
	}
	if (*separator == ',')
		g_string_append_c(out, '\n');
}

static void append_value_line(GString *out, const char *indent, const GPtrArray *values,
			      bool settings)
{
	guint shown = 0;

	for (guint i = 0; i < values->len; i++) {
		const struct tested_value *value = values->pdata[i];

		if ((value->role == VALUE_SETTING) != settings)
			continue;
		if (shown++)
			g_string_append(out, ", ");
		else
			g_string_append_printf(out, "%s%s", indent,
					       settings ? "on the way it consulted " : "with ");
		text_append_printable(out, value->name);
		if (value->text) {
			g_string_append(out, " = ");
			text_append_printable(out, value->text);
		}
	}
	g_string_append(out, shown ? "\n" : "");
}

/* Settings stand apart, because the test may not depend on them. */
static void append_values(GString *out, const char *indent, const GPtrArray *values)
{
	append_value_line(out, indent, values, false);
	append_value_line(out, indent, values, true);
}

static void append_reason(GString *out, const struct explanation *explanation, bool no_source)
{
	if (explanation->condition && !no_source) {
		g_string_append(out, "  decided by ");
		text_append_printable(out, explanation->condition);
		g_string_append_c(out, '\n');
	}
	append_values(out, "  ", explanation->values);
	if (explanation->lookup) {
		g_string_append(out, "  while looking up ");
		append_path(out, explanation->lookup);
		g_string_append_c(out, '\n');
	}
}

static void append_stores(GString *out, const struct explanation *explanation)
{
	array_each (struct stored_error, store, explanation->stores) {
		g_string_append(out, "  stored at ");
		append_location(out, &store->stored);
		if (store->read.function) {
			g_string_append(out, ", and read at ");
			append_location(out, &store->read);
		}
		g_string_append_c(out, '\n');
	}
}

static void append_candidates(GString *out, const struct explanation *explanation, bool no_source)
{
	array_each (struct source_location, candidate, explanation->candidates) {
		g_string_append(out, "    or ");
		append_location(out, candidate);
		append_line_text(out, candidate, no_source);
	}
}

static void append_causes(GString *out, const struct explanation *explanation, bool no_source)
{
	array_each (struct errno_replacement, replacement, explanation->replacements) {
		g_string_append_printf(out, "  %s became %s at ",
				       errno_name(replacement->from).text,
				       errno_name(replacement->to).text);
		append_location(out, &replacement->location);
		g_string_append_c(out, '\n');
	}
	array_each (struct failure_cause, cause, explanation->causes) {
		g_string_append(out, "  because ");
		text_append_printable(out, cause->function);
		g_string_append_printf(out, cause->is_inlined ? " decided%s" : " returned %s",
				       cause->result);
		if (cause->location.function) {
			g_string_append(out, " at ");
			(g_str_equal(cause->function, cause->location.function)
				 ? append_line
				 : append_location)(out, &cause->location);
		}
		append_line_text(out, &cause->location, no_source);
		append_values(out, "    ", cause->values);
	}
}

static void append_assignments(GString *out, const struct explanation *explanation, bool no_source)
{
	array_each (struct error_assignment, assignment, explanation->assignments) {
		g_string_append(out, "  it set ");
		text_append_printable(out, assignment->name);
		g_string_append(out, " to ");
		text_append_printable(out, assignment->value);
		g_string_append(out, " at ");
		append_location(out, &assignment->stored);
		g_string_append_c(out, '\n');
		if (!assignment->decided.function ||
		    (assignment->decided.file == assignment->stored.file &&
		     assignment->decided.line == assignment->stored.line))
			continue;
		g_string_append(out, "    decided at ");
		append_location(out, &assignment->decided);
		append_line_text(out, &assignment->decided, no_source);
	}
}

static void append_branches(GString *out, const struct explanation *explanation)
{
	g_string_append_printf(
		out, "  branches, oldest first%s:\n",
		explanation->branches_complete ? "" : " (some are not known, and left out)");
	array_each (struct traced_branch, branch, explanation->branches) {
		g_string_append(out, "    ");
		append_line(out, &branch->from);
		if (!branch->from.has_offset) {
			g_string_append_c(out, ' ');
			text_append_printable(out, branch->from.function);
		}
		g_string_append(out, " -> ");
		append_line(out, &branch->to);
		g_string_append(out, branch->taken ? " taken\n" : " not taken\n");
	}
}

static void append_remark(GString *out, const char *label, const char *text)
{
	g_auto(GStrv) lines = g_strsplit(text, "\n", 0);

	for (char **line = lines; *line; line++) {
		g_string_append_printf(out, "  %s", line == lines ? label : "");
		text_append_printable(out, *line);
		g_string_append_c(out, '\n');
	}
}

static void append_advice(GString *out, const struct explanation *explanation, bool wanted_rerun)
{
	if (!explanation->next->len && explanation->unfinished && wanted_rerun)
		g_string_append_printf(out, "  to %s, add --rerun\n",
				       explanation->exact ? "follow it further" : "find the line");
	if (!explanation->next->len)
		return;
	g_string_append_printf(out, "  to %s, add %s",
			       explanation->exact ? "follow it further" : "find the line",
			       wanted_rerun ? "--rerun, or for a single run " : "");
	for (guint i = 0; i < explanation->next->len; i++) {
		g_string_append(out, i ? " -L " : "-L ");
		text_append_printable(out, explanation->next->pdata[i]);
	}
	g_string_append_c(out, '\n');
}

static void append_explanation(GString *out, const struct explanation *explanation,
			       const struct report_style *style)
{
	g_string_append(out, style->colour ? BOLD : "");
	failure_describe(out, explanation->failure);
	g_string_append(out, style->colour ? PLAIN "\n" : "\n");
	for (char **message = explanation->failure->messages; *message; message++)
		append_remark(out, "the kernel said: ", *message);
	if (explanation->origin.function) {
		g_string_append(out, "  ");
		append_location(out, &explanation->origin);
		g_string_append(out, !explanation->exact	  ? " (inexact)\n"
				     : explanation->unconditional ? ", which always fails\n"
								  : "\n");
	}
	if (!style->no_source)
		append_excerpt(out, &explanation->origin, style->colour);
	append_reason(out, explanation, style->no_source);
	append_calls(out, explanation);
	append_stores(out, explanation);
	append_causes(out, explanation, style->no_source);
	append_assignments(out, explanation, style->no_source);
	if (explanation->reason)
		append_remark(out, explanation->origin.function ? "inexact: " : "no origin: ",
			      explanation->reason);
	append_candidates(out, explanation, style->no_source);
	for (guint i = 0; i < explanation->notes->len; i++)
		append_remark(out, "", explanation->notes->pdata[i]);
	if (explanation->kernel) {
		g_string_append(out, "because ");
		append_explanation(out, explanation->kernel, style);
	}
}

static int count_compare(const void *first, const void *second)
{
	return COMPARE(((const struct failure_count *)second)->count,
		       ((const struct failure_count *)first)->count);
}

static void append_others(GString *out, const struct answer *answer)
{
	g_autoptr(GArray) counts = g_array_copy(answer->others->counts);
	uint64_t total = answer->others->total;
	int shown = 0;

	if (!total) {
		g_string_append(out, answer->explanations->len ? ""
				     : answer->call	       ? "no call of the function failed\n"
							       : "no system call failed\n");
		return;
	}
	if (answer->explanations->len)
		g_string_append_printf(out, "\n%" PRIu64 " other", total);
	else
		g_string_append_printf(out, "no failure to explain\n%" PRIu64, total);
	g_string_append_printf(out, " failed call%s", total == 1 ? "" : "s");
	g_array_sort(counts, count_compare);
	array_each (struct failure_count, count, counts)
		if (count->count && shown++ < MAX_COUNTS_SHOWN)
			g_string_append_printf(out, "%s %" PRIu64 " %s", shown > 1 ? "," : ":",
					       count->count, count->name);
	g_string_append_printf(out, "%s; --errno and --%s select them\n",
			       shown > MAX_COUNTS_SHOWN ? ", …" : "",
			       answer->call ? "when" : "syscall");
}

void answer_write_text(GString *out, const struct answer *answer, const struct report_style *style)
{
	for (guint i = 0; i < answer->explanations->len; i++) {
		const struct explanation *explanation = answer->explanations->pdata[i];

		g_string_append(out, i ? "\n" : "");
		append_explanation(out, explanation, style);
		append_advice(out, explanation, answer->wanted_rerun);
		if (explanation->branches)
			append_branches(out, explanation);
	}
	append_others(out, answer);
	if (answer->lossy)
		g_string_append(out, "events were lost, so more calls may have failed\n");
}
