#include "lib/map/probe_definition.h"
#include "tests/unit/probe_map.h"

static GPtrArray *events_of(const struct map *map, GError **error)
{
	return definition_events(map, &(struct definition_options){ 0 }, error);
}

static char *line_of(const struct map *map, uint32_t site)
{
	g_autoptr(GPtrArray) events = events_of(map, NULL);
	g_autofree char *place = definition_place(map, map_site(map, site), NULL);

	return definition_line(map, &(struct definition_style){ "g", "map_0" }, events->pdata[0],
			       site, place);
}

static void test_each_kind_of_object_has_its_syntax(void)
{
	const char *const expected[OBJECT_KINDS] = {
		[OBJECT_KERNEL] = "p:g/line _text+32 site=\\2:u32 map_0=\\0:u8",
		[OBJECT_MODULE] = "p:g/line demo:_text+32 site=\\2:u32 map_0=\\0:u8",
		[OBJECT_USER] = "p:g/line /bin/demo:0x20 site=\\2:u32 map_0=\\0:u8",
	};

	for (enum object_kind kind = 0; kind < OBJECT_KINDS; kind++) {
		g_autoptr(Map) map = probe_map_new(kind, 3);
		g_autofree char *line = line_of(map, 2);

		g_assert_cmpstr(line, ==, expected[kind]);
	}
}

static void test_sites_share_an_event_when_their_fields_agree(void)
{
	g_autoptr(Map) map = probe_map_new(OBJECT_USER, 5);

	probe_map_add_field(map, 0, "n", "%di", "s32");
	probe_map_add_field(map, 1, "n", "+8(%sp)", "s32");
	probe_map_add_field(map, 3, "n", "%di", "u64");

	g_autoptr(GPtrArray) events = events_of(map, NULL);
	const uint32_t expected[][2] = { { 0, 1 }, { 2, 4 } };

	g_assert_cmpuint(events->len, ==, 3);
	for (unsigned int i = 0; i < G_N_ELEMENTS(expected); i++) {
		const struct definition_event *event = events->pdata[i];

		g_assert_cmpmem(event->sites->data, event->sites->len * sizeof(uint32_t),
				expected[i], sizeof(expected[i]));
		g_assert_cmpint(definition_event_number(event->name.text), ==, i);
	}
}

static void assert_refused(const struct map *map, const char *message)
{
	g_autoptr(GError) error = NULL;

	g_assert_null(events_of(map, &error));
	g_assert_nonnull(g_strrstr(error->message, message));
}

static void test_a_map_cannot_add_words_to_a_definition(void)
{
	const char *const anchors[] = { "0xffffffff81000000", "f%return", "/bin/sh:0", "a#",
					"a b" };
	const char *const fetches[] = { "%di\n-:probe/theirs", "%di x=%si", "%di#", "%di\xa0x" };

	for (size_t i = 0; i < G_N_ELEMENTS(anchors); i++) {
		g_autoptr(Map) map = probe_map_new(OBJECT_KERNEL, 1);

		map_site(map, 0)->anchor = anchors[i];
		assert_refused(map, "bad place");
	}
	for (size_t i = 0; i < G_N_ELEMENTS(fetches); i++) {
		g_autoptr(Map) map = probe_map_new(OBJECT_KERNEL, 1);

		probe_map_add_field(map, 0, "n", fetches[i], "u8");
		assert_refused(map, "cannot be asked");
	}
	g_assert_false(definition_field_name_is_valid("site"));
	g_assert_false(definition_field_name_is_valid("a=%di b"));
	g_assert_false(definition_path_is_plain("/tmp/a b"));
	g_assert_false(definition_path_is_plain("/tmp/a\n-:probe/theirs"));
	g_assert_false(definition_path_is_plain("/tmp/voil\xc3\xa0"));
}

static void test_running_out_of_event_names_is_an_error(void)
{
	g_autoptr(Map) map = probe_map_new(OBJECT_USER, DEFINITION_MAX_EVENTS + 1);

	for (uint32_t i = 0; i < map->sites->len; i++) {
		g_autofree char *name = g_strdup_printf("v%u", i);

		probe_map_add_field(map, i, name, "%di", "u8");
	}
	assert_refused(map, "limit of 1024 events");
	g_assert_cmpint(definition_event_number("line1023"), ==, 1023);
	g_assert_cmpint(definition_event_number("line1024"), ==, -1);
	g_assert_cmpint(definition_event_number("line01"), ==, -1);
}

static void test_identity_outlasts_installing_but_not_another_build(void)
{
	g_autoptr(Map) map = probe_map_new(OBJECT_KERNEL, 3);
	g_autofree char *planned = definition_identity(map);

	map_site(map, 0)->address += 4;
	definition_refuse(map, 1, "no");

	g_autofree char *installed = definition_identity(map);
	g_autofree char *with_refusals = definition_identity_with_refusals(map);

	map_object(map, 0)->build_id = "ffff";

	g_autofree char *rebuilt = definition_identity(map);

	g_assert_cmpstr(installed, ==, planned);
	g_assert_cmpstr(with_refusals, !=, planned);
	g_assert_cmpstr(rebuilt, !=, planned);
}

int main(int argc, char **argv)
{
	g_test_init(&argc, &argv, NULL);
#define ADD(name) g_test_add_func("/definition/" #name, test_##name)
	ADD(each_kind_of_object_has_its_syntax);
	ADD(sites_share_an_event_when_their_fields_agree);
	ADD(a_map_cannot_add_words_to_a_definition);
	ADD(running_out_of_event_names_is_an_error);
	ADD(identity_outlasts_installing_but_not_another_build);
	return g_test_run();
}
