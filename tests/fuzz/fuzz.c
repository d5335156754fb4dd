#include "tests/fuzz/fuzz.h"

#include "annotate/formats/json.h"
#include "annotate/formats/writers.h"
#include "lib/trace/line_format.h"

void fuzz_reports(struct coverage *coverage)
{
	g_autoptr(GString) out = g_string_new(NULL);
	g_autoptr(GError) error = NULL;

	json_write(out, coverage);

	g_autoptr(Coverage) copy = json_read_coverage(out->str, out->len, &error);

	g_assert_no_error(error);
	if (coverage_merge(copy, coverage, NULL))
		coverage_diff(copy, coverage, "base", NULL);
	text_report_write(out, copy, false);
	lcov_write(out, copy);
	lcov2_write(out, copy);
	patch_report_write(out, copy, false);
	gcov_write(out, copy);
	cobertura_write(out, copy);
	g_assert_true(g_utf8_validate(out->str, (gssize)out->len, NULL));
	g_assert_null(strchr(out->str, '\033'));
}

void fuzz_hits(const struct map *map, const uint8_t *data, size_t size)
{
	g_autoptr(PathTracker) tracker = path_tracker_new(map);
	g_autoptr(GString) out = g_string_new(NULL);

	for (size_t i = 0; i + 3 <= size && map->sites->len; i += 3) {
		uint8_t bits = data[i + 2];
		struct hit hit = { .site = (data[i] | data[i + 1] << 8) % map->sites->len,
				   .pid = bits & 3,
				   .cpu = bits >> 2 & 1,
				   .context = bits >> 3 & 3,
				   .vague = bits & 0x20,
				   .time = i };

		if (bits == 0xff)
			path_tracker_lose(tracker, i + data[i]);

		const struct path_extension *extension = path_tracker_hit(tracker, &hit);
		const GPtrArray *lines =
			path_tracker_lines(tracker, bits & 0x40 ? G_MAXINT : DEPTH_SAME_FILE);

		for (guint j = 0; j < lines->len; j++)
			line_format_place(out, &(struct line_style){ 0 }, map, lines->pdata[j]);
		for (uint32_t j = 0; j < extension->count; j++)
			line_format_branch(out, map, &extension->steps[j]);
		g_assert_null(strchr(out->str, '\033'));
		g_string_truncate(out, 0);
	}

	g_autoptr(Flow) flow = path_tracker_finish(tracker);
	g_autoptr(Coverage) coverage = coverage_from_flow(map, flow);

	fuzz_reports(coverage);
}
