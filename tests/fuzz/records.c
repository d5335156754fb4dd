/* Plays the kernel's part: takes a map's definitions, and makes formats and records for them. */
#include <jansson.h>

#include "lib/map/probe_definition.h"
#include "lib/trace/line_format.h"
#include "lib/trace/value.h"
#include "tests/fuzz/fuzz.h"

#define MAX_SITES 48
#define ADDRESS_OFFSET 8
#define SITE_OFFSET 16
#define FIELDS_OFFSET 21
#define STRINGS_SIZE 32
#define FIRST_TYPE 1000
/* What the kernel's isspace() takes for a gap between words. */
#define SPACES " \t\n\v\f\r\xa0"

struct bytes {
	const uint8_t *data;
	size_t size, at;
};

static uint8_t next_byte(struct bytes *bytes)
{
	return bytes->data[bytes->at++ % bytes->size];
}

static void definition_check(const struct map *map, const struct definition_event *event,
			     uint32_t index)
{
	const struct map_site *site = map_site(map, index);
	bool is_plain = definition_path_is_plain(map_site_object(map, site)->path);
	g_autofree char *place = definition_place(map, site, is_plain ? NULL : "/proc/self/fd/3");
	g_autofree char *line = definition_line(map, &(struct definition_style){ "g", "map_0" },
						event, index, place);
	uint32_t gaps = 0;

	for (const char *at = line; (at = strpbrk(at, SPACES)); at++)
		gaps++;
	g_assert_cmpuint(gaps, ==, 3 + site->fields.count);
	g_assert_null(strpbrk(line, "\n#"));
	g_assert_null(strchr(event->filter ?: "", '\n'));
}

static bool field_is_string(const struct map_field *field)
{
	return strstr(field->type, "str");
}

/* As in "u8", "x64[3]" and "b3@2/32". */
static unsigned int field_size(const struct map_field *field)
{
	const char *bits = strchr(field->type, '/') ?: field->type;
	const char *length = strchr(field->type, '[');

	if (field_is_string(field) || !*bits)
		return 4;
	return MIN(strtoul(bits + 1, NULL, 10) / 8, 8) *
	       (length ? MIN(strtoul(length + 1, NULL, 10), 64) : 1);
}

static void format_add_field(GString *format, const char *type, const char *name,
			     unsigned int *offset, unsigned int size)
{
	g_string_append_printf(format, "\tfield:%s %s;\toffset:%u;\tsize:%u;\tsigned:0;\n", type,
			       name, *offset, size);
	*offset += size;
}

static void format_add(struct tep_handle *tep, const struct map *map,
		       const struct definition_event *event, unsigned int type)
{
	const struct map_site *site = map_site(map, g_array_index(event->sites, uint32_t, 0));
	g_autofree char *identity = definition_identity(map);
	g_autoptr(GString) format = g_string_new(NULL);
	unsigned int offset = 0;

	g_string_printf(format, "name: %s\nID: %u\nformat:\n", event->name.text, type);
	format_add_field(format, "int", "common_type", &offset, 4);
	format_add_field(format, "int", "common_pid", &offset, 4);
	g_string_append_c(format, '\n');
	format_add_field(format, "u64", event->returns ? "__probe_ret_ip" : "__probe_ip", &offset,
			 8);
	format_add_field(format, "u32", DEFINITION_SITE_FIELD, &offset, 4);
	format_add_field(format, "u8", identity, &offset, 1);
	span_each (i, site->fields) {
		const struct map_field *field = map_field(map, i);

		format_add_field(format, field_is_string(field) ? "__data_loc char[]" : "u64",
				 field->name, &offset, field_size(field));
	}
	g_string_append(format, "\nprint fmt: \"\"\n");
	tep_parse_event(tep, format->str, format->len, "g");
}

/* Half of the strings lie inside the record, and the rest anywhere. */
static GByteArray *record_make(const struct map *map, uint32_t index, uint16_t type,
			       struct bytes *bytes)
{
	const struct map_site *site = map_site(map, index);
	GByteArray *record = g_byte_array_set_size(g_byte_array_new(), FIELDS_OFFSET);

	memset(record->data, 0, FIELDS_OFFSET);
	memcpy(record->data, &type, sizeof(type));
	memcpy(record->data + ADDRESS_OFFSET, &site->address, sizeof(site->address));
	memcpy(record->data + SITE_OFFSET, &index, sizeof(index));
	span_each (i, site->fields) {
		bool is_inside = field_is_string(map_field(map, i)) && next_byte(bytes) & 1;

		for (unsigned int at = 0; at < field_size(map_field(map, i)); at++)
			g_byte_array_append(record,
					    &(uint8_t){ next_byte(bytes) &
							(is_inside ? at % 2 ? 0 : 31 : 255) },
					    1);
	}
	for (int at = 0; at < STRINGS_SIZE; at++)
		g_byte_array_append(record, &(uint8_t){ next_byte(bytes) }, 1);
	return record;
}

/* The frames event of a trace may hold any frames at all. */
static void frames_invent(void *bytes, const struct reading *reading G_GNUC_UNUSED,
			  uint64_t address G_GNUC_UNUSED, struct map *frames)
{
	for (int count = next_byte(bytes) % 4; count > 0; count--)
		(void)map_add(frame, frames, .function = "\033f", .path = count % 2 ? "\033" : "",
			      .object = "\033", .flags = next_byte(bytes),
			      .size = next_byte(bytes) * 8ULL, .return_at = -8ULL,
			      .link_at = (int8_t)next_byte(bytes));
}

static void values_check_json(const struct reading *reading, const struct map_statement *statement)
{
	span_each (i, statement->values) {
		g_autoptr(GString) out = g_string_new(NULL);

		value_append_json(out, reading, statement, map_value(reading->map, i));

		json_t *parsed =
			json_loads(out->str, JSON_DECODE_ANY | JSON_DECODE_INT_AS_REAL, NULL);

		g_assert_nonnull(parsed);
		json_decref(parsed);
	}
}

static void record_print(struct reader *reader, struct stacks *stacks, const GByteArray *content)
{
	/* An exact copy, so that the sanitizer sees a read past its end. */
	g_autofree void *data = g_memdup2(content->data, content->len);
	struct tep_record record = { .data = data, .size = (int)content->len };
	const struct reading *reading = reader_read(reader, &record, NULL);
	g_autoptr(GString) out = g_string_new(NULL);

	if (!reading)
		return;
	line_format(out, &(struct line_style){ .stacks = stacks }, reading, G_MAXINT, "\n");
	g_assert_null(strchr(out->str, '\033'));

	const struct map_site *site = map_site(reading->map, reading->hit.site);

	struct map_span statements = site->kind == SITE_BLOCK
					     ? map_block(reading->map, site->block)->statements
					     : site->statements;

	span_each (i, statements)
		values_check_json(reading, map_statement(reading->map, i));
}

void fuzz_records(struct map *map, const uint8_t *data, size_t size)
{
	g_autoptr(GPtrArray) events =
		definition_events(map, &(struct definition_options){ 0 }, NULL);

	if (!events || !size || map->sites->len > MAX_SITES)
		return;

	struct bytes bytes = { data, size, 0 };
	struct tep_handle *tep = tep_alloc();
	struct reader *reader = reader_new(tep);
	g_autoptr(Stacks) stacks = stacks_new(frames_invent, &bytes);

	reader_offer_map(reader, map);
	for (guint i = 0; i < events->len; i++)
		format_add(tep, map, events->pdata[i], FIRST_TYPE + i);
	for (guint i = 0; i < events->len; i++)
		array_each (uint32_t, site, ((struct definition_event *)events->pdata[i])->sites) {
			g_autoptr(GByteArray) record =
				record_make(map, *site, FIRST_TYPE + i, &bytes);

			definition_check(map, events->pdata[i], *site);
			record_print(reader, stacks, record);
		}
	reader_free(reader);
	tep_free(tep);
}
