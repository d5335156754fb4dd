#include "lib/map/embedded_map.h"

#include <inttypes.h>
#include <string.h>
#include <zlib.h>

#include "lib/map/map_file.h"
#include "lib/map/probe_definition.h"
#include "lib/util/error.h"

/* A field's name has at most 32 characters, and a definition at most 4,094. */
#define FIELDS_PER_EVENT 108
#define TAG_LENGTH 2
#define DIGITS_PER_FIELD 30
#define FIELD_SUFFIX "=\\0"
#define MISSED_PREFIX "hits_"
/* A field of the gap event is named "g", its number, "_", and these bytes in hex. */
#define GAP_FIELD_BYTES 14
#define GAP_FIELDS 100
#define DIGIT_BITS 5
#define MAX_BYTES \
	((size_t)EMBEDDED_MAP_MAX_EVENTS * FIELDS_PER_EVENT * DIGITS_PER_FIELD * DIGIT_BITS / 8)

static const char alphabet[] = "abcdefghijklmnopqrstuvwxyz234567";

/* It comes before the stored map. Both are little-endian. */
struct frame {
	uint32_t size, crc;
};

/* A tag makes a field's name unique in its event, and starts it with a letter. */
static void field_tag(size_t field, char tag[TAG_LENGTH])
{
	tag[0] = (char)('a' + field % FIELDS_PER_EVENT / 26);
	tag[1] = (char)('a' + field % FIELDS_PER_EVENT % 26);
}

static GString *base32_encode(const GByteArray *bytes)
{
	GString *digits = g_string_new(NULL);
	unsigned int held = 0, bits = 0;

	for (unsigned int i = 0; i < bytes->len; i++) {
		held = (held & 0xff) << 8 | bytes->data[i];
		for (bits += 8; bits >= DIGIT_BITS; bits -= DIGIT_BITS)
			g_string_append_c(digits, alphabet[held >> (bits - DIGIT_BITS) & 31]);
	}
	if (bits)
		g_string_append_c(digits, alphabet[held << (DIGIT_BITS - bits) & 31]);
	return digits;
}

static GByteArray *base32_decode(const GString *digits)
{
	GByteArray *bytes = g_byte_array_new();
	unsigned int held = 0, bits = 0;

	for (size_t i = 0; i < digits->len; i++) {
		held = (held & 0xff) << DIGIT_BITS | (strchr(alphabet, digits->str[i]) - alphabet);
		bits += DIGIT_BITS;
		if (bits >= 8) {
			bits -= 8;
			g_byte_array_append(bytes, &(uint8_t){ held >> bits & 0xff }, 1);
		}
	}
	return bytes;
}

static char *event_arguments(const GString *digits, size_t first_field)
{
	GString *arguments = g_string_new(NULL);

	for (size_t field = first_field;
	     field < first_field + FIELDS_PER_EVENT && field * DIGITS_PER_FIELD < digits->len;
	     field++) {
		char tag[TAG_LENGTH];

		field_tag(field, tag);
		g_string_append_printf(arguments, "%s%.*s%.*s" FIELD_SUFFIX,
				       arguments->len ? " " : "", TAG_LENGTH, tag, DIGITS_PER_FIELD,
				       digits->str + field * DIGITS_PER_FIELD);
	}
	return g_string_free(arguments, FALSE);
}

GPtrArray *embedded_map_encode(const struct map *map, GError **error)
{
	g_autoptr(GBytes) stored = map_encode(map);
	size_t size;
	const uint8_t *data = g_bytes_get_data(stored, &size);

	if (size > MAX_BYTES - sizeof(struct frame)) {
		(void)fail(error,
			   "the map takes %zu bytes, and a trace can carry %zu\n"
			   "  trace less code at once, or pass --no-source",
			   size, MAX_BYTES - sizeof(struct frame));
		return NULL;
	}

	struct frame frame = { GUINT32_TO_LE(size), GUINT32_TO_LE(crc32(0, data, size)) };
	g_autoptr(GByteArray) framed = g_byte_array_new();

	g_byte_array_append(framed, (const uint8_t *)&frame, sizeof(frame));
	g_byte_array_append(framed, data, size);

	g_autoptr(GString) digits = base32_encode(framed);
	GPtrArray *events = g_ptr_array_new_with_free_func(g_free);

	for (size_t field = 0; field * DIGITS_PER_FIELD < digits->len; field += FIELDS_PER_EVENT)
		g_ptr_array_add(events, event_arguments(digits, field));
	return events;
}

static bool damaged(GError **error, const char *how)
{
	return fail(error, "the map in the trace is damaged: %s", how);
}

/* Adds the digits of the next field, given its name. */
static bool digits_add(GString *digits, const char *name, size_t length, GError **error)
{
	size_t field = digits->len / DIGITS_PER_FIELD;
	char tag[TAG_LENGTH];

	field_tag(field, tag);
	if (field >= (size_t)EMBEDDED_MAP_MAX_EVENTS * FIELDS_PER_EVENT)
		return damaged(error, "it is longer than the limit");
	if (length <= TAG_LENGTH || length > TAG_LENGTH + DIGITS_PER_FIELD ||
	    digits->len % DIGITS_PER_FIELD || memcmp(name, tag, TAG_LENGTH) != 0)
		return damaged(error, "a field is missing, cut or out of order");
	for (size_t i = TAG_LENGTH; i < length; i++)
		if (!name[i] || !strchr(alphabet, name[i]))
			return damaged(error, "a field is not in base 32");
	g_string_append_len(digits, name + TAG_LENGTH, (gssize)(length - TAG_LENGTH));
	return true;
}

static bool frame_check(const GByteArray *framed, GError **error)
{
	struct frame frame = { 0 };

	if (framed->len >= sizeof(frame))
		memcpy(&frame, framed->data, sizeof(frame));
	if (framed->len < sizeof(frame) + (uint64_t)GUINT32_FROM_LE(frame.size))
		return fail(
			error,
			"the map in the trace is cut short\n"
			"  record the whole group, as in `trace-cmd record -e linetrace`, or pass --map FILE");
	return GUINT32_FROM_LE(frame.crc) ==
		       crc32(0, framed->data + sizeof(frame), framed->len - sizeof(frame)) ||
	       damaged(error, "its checksum is wrong");
}

static struct map *digits_decode(const GString *digits, GError **error)
{
	g_autoptr(GByteArray) framed = base32_decode(digits);

	if (!frame_check(framed, error))
		return NULL;
	return map_decode(framed->data + sizeof(struct frame), framed->len - sizeof(struct frame),
			  error);
}

struct map *embedded_map_decode(const char *text, size_t size, GError **error)
{
	g_autoptr(GString) digits = g_string_new(NULL);

	for (size_t at = 0; at < size;) {
		const char *end = memchr(text + at, FIELD_SUFFIX[0], size - at);
		size_t length = end ? (size_t)(end - text) - at : size - at;

		if (!digits_add(digits, text + at, length, error))
			return NULL;
		at += length + strlen(FIELD_SUFFIX " ");
	}
	return digits_decode(digits, error);
}

static const char *event_identity(struct tep_event *event)
{
	struct tep_format_field *site = tep_find_field(event, DEFINITION_SITE_FIELD);

	if (!site || site->size != sizeof(uint32_t) || !site->next ||
	    !g_str_has_prefix(site->next->name, DEFINITION_IDENTITY_PREFIX))
		return NULL;
	return site->next->name;
}

bool embedded_map_is_line_event(struct tep_event *event)
{
	return event->name && event->system && definition_event_number(event->name) >= 0 &&
	       event_identity(event);
}

static int compare_names(const void *a, const void *b)
{
	return strcmp(*(char *const *)a, *(char *const *)b);
}

char **embedded_map_groups(struct tep_handle *tep)
{
	g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
	GPtrArray *groups = g_ptr_array_new();

	for (int i = 0; i < tep_get_events_count(tep); i++) {
		struct tep_event *event = tep_get_event(tep, i);

		if (embedded_map_is_line_event(event) && g_hash_table_add(seen, event->system))
			g_ptr_array_add(groups, g_strdup(event->system));
	}
	g_ptr_array_sort(groups, compare_names);
	g_ptr_array_add(groups, NULL);
	return (char **)g_ptr_array_free(groups, FALSE);
}

/* The events of the group's embedded map by number, with NULL for those that are missing. */
static GPtrArray *embedded_map_events(struct tep_handle *tep, const char *group)
{
	GPtrArray *events = g_ptr_array_new();

	for (int i = 0; i < tep_get_events_count(tep); i++) {
		struct tep_event *event = tep_get_event(tep, i);
		guint64 number;

		if (g_strcmp0(event->system, group) != 0 || !event->name ||
		    !g_str_has_prefix(event->name, EMBEDDED_MAP_EVENT_PREFIX) ||
		    !g_ascii_string_to_unsigned(event->name + strlen(EMBEDDED_MAP_EVENT_PREFIX), 10,
						0, EMBEDDED_MAP_MAX_EVENTS - 1, &number, NULL))
			continue;
		g_ptr_array_set_size(events, (int)MAX(events->len, number + 1));
		events->pdata[number] = event;
	}
	return events;
}

bool embedded_map_is_present(struct tep_handle *tep, const char *group)
{
	g_autoptr(GPtrArray) events = embedded_map_events(tep, group);

	return events->len > 0;
}

struct map *embedded_map_recover(struct tep_handle *tep, const char *group, GError **error)
{
	g_autoptr(GPtrArray) events = embedded_map_events(tep, group);
	g_autoptr(GString) digits = g_string_new(NULL);

	if (!events->len) {
		(void)fail(
			error,
			"the trace holds no map for the events of group %s\n"
			"  record the whole group, as in `trace-cmd record -e %s`, or pass --map FILE",
			group, group);
		return NULL;
	}
	for (unsigned int i = 0; i < events->len && events->pdata[i]; i++) {
		const struct tep_event *event = events->pdata[i];

		for (struct tep_format_field *field = event->format.fields; field;
		     field = field->next)
			if (!g_str_has_prefix(field->name, "__probe_") &&
			    !digits_add(digits, field->name, strlen(field->name), error))
				return NULL;
	}

	g_autoptr(Map) map = digits_decode(digits, error);

	return map && embedded_map_adopt(tep, group, map, error) ? g_steal_pointer(&map) : NULL;
}

/* Sets present[N] if the group has event N. Fails if one was made from another map. */
static bool events_find(struct tep_handle *tep, const char *group, const struct map *map,
			bool *present, GError **error)
{
	g_autofree char *identity = definition_identity(map);
	g_autofree char *with_refusals = definition_identity_with_refusals(map);

	for (int i = 0; i < tep_get_events_count(tep); i++) {
		struct tep_event *event = tep_get_event(tep, i);

		if (!embedded_map_is_line_event(event) || !g_str_equal(event->system, group))
			continue;
		if (!g_str_equal(event_identity(event), identity) &&
		    !g_str_equal(event_identity(event), with_refusals))
			return fail(error,
				    "the events of group %s were not made from this map\n"
				    "  `linetrace probes --install -o MAP` saves the one that fits",
				    group);
		present[definition_event_number(event->name)] = true;
	}
	return true;
}

bool embedded_map_adopt(struct tep_handle *tep, const char *group, struct map *map, GError **error)
{
	bool present[DEFINITION_MAX_EVENTS] = { false };

	if (!events_find(tep, group, map, present, error))
		return false;

	g_autoptr(GPtrArray) events =
		definition_events(map, &(struct definition_options){ 0 }, error);

	for (unsigned int i = 0; events && i < events->len; i++) {
		const struct definition_event *event = events->pdata[i];

		if (present[i])
			continue;
		array_each (uint32_t, site, event->sites)
			if (!*map_site(map, *site)->refusal)
				definition_refuse(map, *site, "its event was not recorded");
	}
	return events != NULL;
}

char *embedded_map_encode_missed(uint64_t hits)
{
	return g_strdup_printf(MISSED_PREFIX "%" PRIu64 FIELD_SUFFIX, hits);
}

uint64_t embedded_map_missed(struct tep_handle *tep, const char *group)
{
	const struct tep_event *event =
		tep_find_event_by_name(tep, group, EMBEDDED_MAP_MISSED_EVENT);

	for (struct tep_format_field *field = event ? event->format.fields : NULL; field;
	     field = field->next)
		if (g_str_has_prefix(field->name, MISSED_PREFIX))
			return g_ascii_strtoull(field->name + strlen(MISSED_PREFIX), NULL, 10);
	return 0;
}

char *embedded_map_encode_gap(const char *reason)
{
	GString *fields = g_string_new(NULL);

	for (int field = 0; *reason && field < GAP_FIELDS; field++) {
		g_string_append_printf(fields, "%sg%02d_", field ? " " : "", field);
		for (int i = 0; *reason && i < GAP_FIELD_BYTES; i++)
			g_string_append_printf(fields, "%02x", (unsigned char)*reason++);
		g_string_append(fields, FIELD_SUFFIX);
	}
	return g_string_free(fields, FALSE);
}

char *embedded_map_gap(struct tep_handle *tep, const char *group)
{
	const struct tep_event *event = tep_find_event_by_name(tep, group, EMBEDDED_MAP_GAP_EVENT);
	g_autoptr(GString) reason = g_string_new(NULL);

	if (!event)
		return NULL;
	for (struct tep_format_field *field = event->format.fields; field; field = field->next) {
		const char *hex = *field->name == 'g' ? strchr(field->name, '_') : NULL;

		for (; hex && g_ascii_isxdigit(hex[1]) && g_ascii_isxdigit(hex[2]); hex += 2)
			g_string_append_c(reason, (char)(g_ascii_xdigit_value(hex[1]) * 16 +
							 g_ascii_xdigit_value(hex[2])));
	}
	return g_utf8_make_valid(reason->str, -1);
}
