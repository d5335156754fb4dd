#include <string.h>

#include "lib/map/embedded_map.h"
#include "lib/map/map_file.h"
#include "lib/map/probe_definition.h"
#include "tests/unit/probe_map.h"

typedef struct tep_handle Tep;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Tep, tep_free)

/* Random names do not compress, so the map grows by about this many bytes. */
static struct map *map_of_size(uint32_t blocks, unsigned int bytes)
{
	struct map *map = probe_map_new(OBJECT_KERNEL, blocks);
	g_autoptr(GRand) random = g_rand_new_with_seed(bytes);
	g_autoptr(GString) noise = g_string_new(NULL);

	for (unsigned int i = 0; i < bytes; i++)
		g_string_append_c(noise, (char)g_rand_int_range(random, 1, 256));
	map_object(map, 0)->path = map_intern(map, noise->str);
	return map;
}

static char *text_of(const struct map *map)
{
	g_autoptr(GPtrArray) parts = embedded_map_encode(map, NULL);

	g_ptr_array_add(parts, NULL);
	return g_strjoinv("\n", (char **)parts->pdata);
}

static void assert_same(const struct map *a, const struct map *b)
{
	g_autoptr(GBytes) a_bytes = map_encode(a);
	g_autoptr(GBytes) b_bytes = map_encode(b);

	g_assert_true(g_bytes_equal(a_bytes, b_bytes));
}

/* Adds the format that the kernel gives an event with these arguments. */
static void event_add(struct tep_handle *tep, const char *group, const char *name,
		      const char *arguments)
{
	g_autoptr(GString) format = g_string_new(NULL);
	g_auto(GStrv) fields = g_strsplit(arguments, " ", -1);

	g_string_printf(format,
			"name: %s\nID: %d\nformat:\n"
			"\tfield:unsigned short common_type;\toffset:0;\tsize:2;\tsigned:0;\n\n"
			"\tfield:unsigned long __probe_ip;\toffset:8;\tsize:8;\tsigned:0;\n",
			name, tep_get_events_count(tep) + 1);
	for (int i = 0; fields[i]; i++)
		g_string_append_printf(format,
				       "\tfield:u32 %.*s;\toffset:%d;\tsize:4;\tsigned:0;\n",
				       (int)strcspn(fields[i], "="), fields[i], 16 + 4 * i);
	g_string_append(format, "\nprint fmt: \"\"\n");
	g_assert_cmpint(tep_parse_event(tep, format->str, format->len, group), ==, 0);
}

static void line_add(struct tep_handle *tep, const char *group, const char *name,
		     const struct map *map)
{
	g_autofree char *identity = definition_identity_with_refusals(map);
	g_autofree char *arguments = g_strconcat("site ", identity, NULL);

	event_add(tep, group, name, arguments);
}

static void embedded_map_add(struct tep_handle *tep, const char *group, const struct map *map,
			     int left_out)
{
	g_autoptr(GPtrArray) parts = embedded_map_encode(map, NULL);

	for (int i = (int)parts->len - 1; i >= 0; i--) {
		g_autofree char *name = g_strdup_printf(EMBEDDED_MAP_EVENT_PREFIX "%d", i);

		g_assert_cmpuint(strlen(parts->pdata[i]), <, DEFINITION_MAX_LENGTH - 120);
		if (i != left_out)
			event_add(tep, group, name, parts->pdata[i]);
	}
}

static void test_maps_of_every_length_come_back_whole(void)
{
	for (unsigned int bytes = 1200; bytes < 1700; bytes++) {
		g_autoptr(Map) map = map_of_size(3, bytes);
		g_autofree char *text = text_of(map);
		g_autoptr(Map) back = embedded_map_decode(text, strlen(text), NULL);

		assert_same(map, back);
	}
}

static void test_a_changed_or_cut_embedded_map_never_gives_another_map(void)
{
	g_autoptr(Map) map = map_of_size(3, 100);
	g_autofree char *text = text_of(map);
	size_t length = strlen(text);

	for (size_t at = 0; at < length; at++) {
		g_autofree char *changed = g_strdup(text);

		changed[at] = text[at] == 'a' ? '7' : 'a';
		for (int cut = 0; cut < 2; cut++) {
			g_autoptr(GError) error = NULL;
			g_autoptr(Map) back = cut ? embedded_map_decode(text, at, &error)
						  : embedded_map_decode(changed, length, &error);

			if (back)
				assert_same(map, back);
			else
				g_assert_nonnull(strstr(error->message, "the map in the trace is"));
		}
	}
}

static void test_each_group_has_its_own_map(void)
{
	g_autoptr(Tep) tep = tep_alloc();
	g_autoptr(Map) big = map_of_size(3, 30000);
	g_autoptr(Map) small = map_of_size(4, 10);

	line_add(tep, "b", "line", big);
	embedded_map_add(tep, "b", big, -1);
	line_add(tep, "a", "line", small);
	embedded_map_add(tep, "a", small, -1);
	event_add(tep, "theirs", "line", "site other");

	g_auto(GStrv) groups = embedded_map_groups(tep);
	g_autoptr(Map) a = embedded_map_recover(tep, "a", NULL);
	g_autoptr(Map) b = embedded_map_recover(tep, "b", NULL);

	g_assert_cmpstrv(groups, ((const char *[]){ "a", "b", NULL }));
	assert_same(a, small);
	assert_same(b, big);
}

static void test_a_missing_part_is_named(void)
{
	g_autoptr(Tep) tep = tep_alloc();
	g_autoptr(Map) map = map_of_size(3, 9000);
	g_autoptr(GError) absent = NULL;
	g_autoptr(GError) cut = NULL;

	line_add(tep, "g", "line", map);
	g_assert_false(embedded_map_is_present(tep, "g"));
	g_assert_null(embedded_map_recover(tep, "g", &absent));
	g_assert_nonnull(strstr(absent->message, "holds no map"));
	embedded_map_add(tep, "g", map, 2);
	g_assert_null(embedded_map_recover(tep, "g", &cut));
	g_assert_nonnull(strstr(cut->message, "cut short"));
}

static void test_sites_of_an_unrecorded_event_are_not_taken_for_missed(void)
{
	g_autoptr(Tep) tep = tep_alloc();
	g_autoptr(Map) map = map_of_size(2, 10);

	probe_map_add_field(map, 1, "n", "%di", "u8");
	line_add(tep, "g", "line", map);
	g_assert_true(embedded_map_adopt(tep, "g", map, NULL));
	g_assert_true(map_block_is_probed(map, map_block(map, 0)));
	g_assert_false(map_block_is_probed(map, map_block(map, 1)));
}

static void test_a_map_that_lacks_a_refusal_does_not_fit(void)
{
	g_autoptr(Tep) tep = tep_alloc();
	g_autoptr(Map) planned = map_of_size(2, 10);
	g_autoptr(Map) installed = map_of_size(2, 10);

	definition_refuse(installed, 1, "no");
	line_add(tep, "g", "line", installed);
	g_assert_false(embedded_map_adopt(tep, "g", planned, NULL));
	g_assert_true(embedded_map_adopt(tep, "g", installed, NULL));
}

int main(int argc, char **argv)
{
	g_test_init(&argc, &argv, NULL);
#define ADD(name) g_test_add_func("/embedded-map/" #name, test_##name)
	ADD(maps_of_every_length_come_back_whole);
	ADD(a_changed_or_cut_embedded_map_never_gives_another_map);
	ADD(each_group_has_its_own_map);
	ADD(a_missing_part_is_named);
	ADD(sites_of_an_unrecorded_event_are_not_taken_for_missed);
	ADD(a_map_that_lacks_a_refusal_does_not_fit);
	return g_test_run();
}
