#include "source/exclusion_markers.h"

#include <string.h>

#include "lib/util/log.h"

#define MARKER "(?:LCOV|GCOVR?)_EXCL_(BR_)?(LINE|START|STOP)\\b"

struct marker_scan {
	GArray *exclusions;
	uint32_t starts[EXCLUSION_KINDS]; /* the line of each kind's open region, or 0 */
};

static void marker_add(struct marker_scan *scan, const GMatchInfo *match, uint32_t line)
{
	g_autofree char *branches = g_match_info_fetch(match, 1);
	g_autofree char *action = g_match_info_fetch(match, 2);
	enum exclusion_kind kind = *branches ? EXCLUDE_BRANCHES : EXCLUDE_LINES;
	uint32_t *start = &scan->starts[kind];

	if (g_str_equal(action, "LINE")) {
		array_add(struct map_exclusion, scan->exclusions, .kind = kind, .first_line = line,
			  .last_line = line);
	} else if (g_str_equal(action, "START")) {
		*start = *start ?: line;
	} else if (*start) {
		/* As in lcov, the line of the STOP is not in the region. */
		array_add(struct map_exclusion, scan->exclusions, .kind = kind,
			  .first_line = *start, .last_line = MAX(line - 1, *start));
		*start = 0;
	}
}

void exclusion_markers_find(const GPtrArray *lines, const char *path, GArray *exclusions)
{
	struct marker_scan scan = { .exclusions = exclusions };
	g_autoptr(GRegex) marker = NULL;

	for (uint32_t line = 1; line <= MIN(lines->len, MAP_MAX_LINE); line++) {
		g_autoptr(GMatchInfo) match = NULL;

		if (!strstr(lines->pdata[line - 1], "_EXCL_"))
			continue;
		marker = marker ?: g_regex_new(MARKER, G_REGEX_RAW, 0, NULL);
		for (g_regex_match(marker, lines->pdata[line - 1], 0, &match);
		     g_match_info_matches(match); g_match_info_next(match, NULL))
			marker_add(&scan, match, line);
	}
	for (int kind = 0; kind < EXCLUSION_KINDS; kind++)
		if (scan.starts[kind])
			log_notice("%s:%u: this EXCL_%sSTART has no STOP, so it excludes nothing",
				   path, scan.starts[kind], kind == EXCLUDE_BRANCHES ? "BR_" : "");
}
