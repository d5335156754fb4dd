#include "lib/trace/reader.h"

#include <string.h>

#include "lib/map/embedded_map.h"
#include "lib/map/probe_definition.h"
#include "lib/map/select_site.h"
#include "lib/trace/tail_calls.h"
#include "lib/util/error.h"

/* Every record begins with its type (2 bytes), flags, preempt count and pid (4 bytes). */
#define COMMON_FLAGS_OFFSET 2
#define COMMON_PID_OFFSET 4
#define COMMON_SIZE 8
#define EVENT_TYPES 65536

#define FLAG_HARDIRQ 0x08
#define FLAG_SOFTIRQ 0x10
#define FLAG_NMI 0x40

/* Loading moves code by whole pages, so these bits of an address stay. */
#define PAGE_BITS 0xfff

/* What is learnt of a site at its first hit. */
struct known_site {
	const struct known_event *event;
	uint32_t address_bits;
	bool user;
	struct tep_format_field **fields;
};

struct group {
	struct reader_group public;
	struct map *own_map;
	struct known_site *sites;
	struct tail_calls *tail_calls; /* made at the first return */
	GError *error;		       /* why it has no map */
};

struct known_event {
	struct tep_event *event;
	struct group *group; /* NULL if it is not ours */
	int size;	     /* the least that a record has */
	int site_offset;
	int address_offset; /* of the low half of the probe's address, or 0 */
};

struct reader {
	struct tep_handle *tep;
	bool swaps, has_lost;
	uint64_t lost_until;
	GPtrArray *offers, *groups, *events;
	struct known_event **by_type;
	struct reading reading;
};

static void group_free(void *data)
{
	struct group *group = data;

	for (guint i = 0; group->sites && i < group->public.map->sites->len; i++)
		g_free(group->sites[i].fields);
	g_free(group->sites);
	tail_calls_free(group->tail_calls);
	path_tracker_free(group->public.tracker);
	map_free(group->own_map);
	g_clear_error(&group->error);
	g_free(group->public.name);
	g_free(group);
}

struct reader *reader_new(struct tep_handle *tep)
{
	struct reader *reader = g_new0(struct reader, 1);

	reader->tep = tep;
	reader->swaps = tep_is_file_bigendian(tep) != (G_BYTE_ORDER == G_BIG_ENDIAN);
	reader->offers = g_ptr_array_new();
	reader->groups = g_ptr_array_new_with_free_func(group_free);
	reader->events = g_ptr_array_new_with_free_func(g_free);
	reader->by_type = g_new0(struct known_event *, EVENT_TYPES);
	return reader;
}

void reader_free(struct reader *reader)
{
	if (!reader)
		return;
	g_ptr_array_unref(reader->offers);
	g_ptr_array_unref(reader->groups);
	g_ptr_array_unref(reader->events);
	g_free(reader->by_type);
	g_free(reader);
}

void reader_offer_map(struct reader *reader, struct map *map)
{
	g_ptr_array_add(reader->offers, map);
}

static const struct map *group_find_map(struct reader *reader, struct group *group)
{
	const char *name = group->public.name;

	for (guint i = 0; i < reader->offers->len; i++) {
		g_clear_error(&group->error);
		if (embedded_map_adopt(reader->tep, name, reader->offers->pdata[i], &group->error))
			return reader->offers->pdata[i];
	}
	if (group->error && !embedded_map_is_present(reader->tep, name))
		return NULL;
	g_clear_error(&group->error);
	group->own_map = embedded_map_recover(reader->tep, name, &group->error);
	return group->own_map;
}

static struct group *reader_find_group(struct reader *reader, const char *name)
{
	for (guint i = 0; i < reader->groups->len; i++) {
		struct group *group = reader->groups->pdata[i];

		if (g_str_equal(group->public.name, name))
			return group;
	}

	struct group *group = g_new0(struct group, 1);

	g_ptr_array_add(reader->groups, group);
	group->public.name = g_strdup(name);
	group->public.map = group_find_map(reader, group);
	if (!group->public.map)
		return group;
	group->public.tracker = path_tracker_new(group->public.map);
	group->sites = g_new0(struct known_site, group->public.map->sites->len);
	if (reader->has_lost)
		path_tracker_lose(group->public.tracker, reader->lost_until);
	return group;
}

static bool group_has_map(const struct group *group, GError **error)
{
	if (group->error)
		g_propagate_error(error, g_error_copy(group->error));
	return !group->error;
}

const struct reader_group *reader_group(struct reader *reader, const char *name, GError **error)
{
	const struct group *group = reader_find_group(reader, name);

	return group_has_map(group, error) ? &group->public : NULL;
}

void reader_lose(struct reader *reader, uint64_t until)
{
	reader->has_lost = true;
	reader->lost_until = MAX(reader->lost_until, until);
	for (guint i = 0; i < reader->groups->len; i++) {
		struct group *group = reader->groups->pdata[i];

		if (group->public.tracker)
			path_tracker_lose(group->public.tracker, until);
	}
}

/* A format is other people's text too, so a field may claim to be anywhere. */
static int event_least_size(const struct tep_event *event)
{
	gint64 size = COMMON_SIZE;

	for (const struct tep_format_field *field = event->format.fields; field;
	     field = field->next) {
		if (field->offset < 0 || field->size < 0)
			return G_MAXINT;
		size = MAX(size, (gint64)field->offset + field->size);
	}
	return (int)MIN(size, G_MAXINT);
}

static struct known_event *reader_learn_event(struct reader *reader, uint16_t type)
{
	struct known_event *known = g_new0(struct known_event, 1);

	g_ptr_array_add(reader->events, known);
	reader->by_type[type] = known;
	known->event = tep_find_event(reader->tep, type);
	if (!known->event || !embedded_map_is_line_event(known->event))
		return known;

	const struct tep_format_field *site = tep_find_field(known->event, DEFINITION_SITE_FIELD);
	const struct tep_format_field *address = tep_find_field(known->event, "__probe_ip");

	known->group = reader_find_group(reader, known->event->system);
	known->size = site->size == 4 ? event_least_size(known->event) : G_MAXINT;
	known->site_offset = site->offset;
	if (known->size != G_MAXINT && address && address->size == 8)
		known->address_offset =
			address->offset + (tep_is_file_bigendian(reader->tep) ? 4 : 0);
	return known;
}

static uint32_t record_word(const struct reader *reader, const struct tep_record *record,
			    int offset)
{
	uint32_t word;

	memcpy(&word, (const char *)record->data + offset, sizeof(word));
	return reader->swaps ? GUINT32_SWAP_LE_BE(word) : word;
}

void reader_describe(const struct reader *reader, const struct tep_record *record, bool user,
		     struct hit *hit)
{
	/*
	 * A program always runs in task context, but its uprobes' flags vary: the kernel subtracts
	 * 1 from a preempt count of 0, and the borrow spoils the flags above it.
	 */
	uint8_t flags = user ? 0 : ((const uint8_t *)record->data)[COMMON_FLAGS_OFFSET];

	hit->pid = (int)record_word(reader, record, COMMON_PID_OFFSET);
	hit->cpu = record->cpu;
	hit->time = record->ts;
	/*
	 * x86 handles a kernel breakpoint as if it were an NMI, so a kprobe that is not optimised
	 * has both of these flags wherever it fires. Only the softirq flag comes through.
	 */
	hit->vague = flags & FLAG_NMI;
	if (flags & FLAG_HARDIRQ && !hit->vague)
		hit->context = CONTEXT_HARDIRQ;
	else
		hit->context = flags & FLAG_SOFTIRQ ? CONTEXT_SOFTIRQ : CONTEXT_TASK;
}

static bool site_learn(struct known_site *known, const struct known_event *event, uint32_t index,
		       uint32_t address_bits)
{
	const struct map *map = event->group->public.map;
	const struct map_site *site = map_site(map, index);
	const struct map_block *block = map_block(map, site->block);
	bool fixed = site->flags & SITE_AT_INSTRUCTION;
	uint64_t start = fixed ? site->address : block->address;

	if (*site->refusal)
		return false;
	/*
	 * A module's sections are laid out anew when it is loaded. A probe on endbr64 moves by 4.
	 */
	if (event->address_offset && map_site_object(map, site)->kind != OBJECT_MODULE &&
	    ((address_bits - start) & PAGE_BITS) > (fixed ? 0 : (uint64_t)block->size + 4))
		return false;
	known->event = event;
	known->user = map_site_object(map, site)->kind == OBJECT_USER;
	known->address_bits = address_bits;
	known->fields = g_new0(struct tep_format_field *, site->fields.count);
	span_each (i, site->fields)
		known->fields[i - site->fields.first] =
			tep_find_field(event->event, map_field(map, i)->name);
	return true;
}

/* A record names its site twice, by number and by address. If they disagree, it is damaged. */
static const struct known_site *record_site(struct reader *reader, const struct known_event *event,
					    const struct tep_record *record)
{
	if (record->size < event->size)
		return NULL;

	uint32_t index = record_word(reader, record, event->site_offset);
	uint32_t bits = event->address_offset
				? record_word(reader, record, event->address_offset) & PAGE_BITS
				: 0;

	if (index >= event->group->public.map->sites->len)
		return NULL;

	struct known_site *site = &event->group->sites[index];

	if (!site->event && !site_learn(site, event, index, bits))
		return NULL;
	reader->reading.hit.site = index;
	return site->event == event && site->address_bits == bits ? site : NULL;
}

static uint32_t group_count_returns(struct group *group, const struct reading *reading)
{
	if (map_site(reading->map, reading->hit.site)->kind != SITE_RETURN)
		return 0;
	if (!group->tail_calls)
		group->tail_calls = tail_calls_new(reading->map);
	return tail_calls_hit(group->tail_calls, reading);
}

static uint32_t reading_select(const struct reader *reader, const struct reading *reading)
{
	const struct map_site *site = map_site(reading->map, reading->hit.site);

	if (!(site->flags & SITE_SELECT) || !reading->fields[0] ||
	    reading->fields[0]->size != sizeof(uint32_t) ||
	    (uint32_t)reading->fields[0]->offset > reading->record->size - sizeof(uint32_t))
		return 0;
	return flags_test_holds(site->test,
				record_word(reader, reading->record, reading->fields[0]->offset))
		       ? STATEMENT_IF_TRUE
		       : STATEMENT_IF_FALSE;
}

const struct reading *reader_read(struct reader *reader, struct tep_record *record, GError **error)
{
	struct reading *reading = &reader->reading;
	uint16_t type;

	if (record->missed_events)
		reader_lose(reader, record->ts);
	reading->event = NULL;
	if (record->size < COMMON_SIZE)
		return NULL;
	memcpy(&type, record->data, sizeof(type));
	if (reader->swaps)
		type = GUINT16_SWAP_LE_BE(type);

	const struct known_event *event = reader->by_type[type] ?: reader_learn_event(reader, type);

	reading->event = event->event;
	if (!event->group || !group_has_map(event->group, error))
		return NULL;

	const struct known_site *site = record_site(reader, event, record);

	if (!site) {
		reader_lose(reader, record->ts);
		(void)fail(error,
			   "the trace is damaged: an event on CPU %d fits no site of its map",
			   record->cpu);
		return NULL;
	}
	reading->map = event->group->public.map;
	reader_describe(reader, record, site->user, &reading->hit);
	reading->tracker = event->group->public.tracker;
	reading->record = record;
	reading->fields = site->fields;
	reading->hit.returns = group_count_returns(event->group, reading);
	reading->hit.select = reading_select(reader, reading);
	reading->extension = path_tracker_hit(reading->tracker, &reading->hit);
	return reading;
}

struct tep_event *reader_event(const struct reader *reader)
{
	return reader->reading.event;
}
