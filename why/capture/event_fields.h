/* Reads the fields of live trace records. */
#pragma once

#include <event-parse.h>
#include <glib.h>
#include <stdint.h>

/* It makes no call, for the sake of the millions of function records. */
static inline uint64_t field_number(const struct tep_format_field *field,
				    const struct tep_record *record)
{
	union {
		uint8_t u8;
		uint16_t u16;
		uint32_t u32;
		uint64_t u64;
	} __attribute__((packed, may_alias)) const *at =
		(void *)((char *)record->data + field->offset);

	if (field->size <= 2)
		return field->size == 1 ? at->u8 : at->u16;
	return field->size == 4 ? at->u32 : at->u64;
}

/* 0 for a field that the event lacks. */
static inline uint64_t event_number(struct tep_event *event, const char *name,
				    const struct tep_record *record)
{
	const struct tep_format_field *field = tep_find_field(event, name);

	return field ? field_number(field, record) : 0;
}

/* "" if the event lacks the field, or the kernel could not read the text. Free it. */
static inline char *event_text(struct tep_event *event, const char *name, struct tep_record *record)
{
	int size = 0;
	const char *text = tep_get_field_raw(NULL, event, name, record, &size, 0);

	return g_strndup(text ?: "", text ? MAX(size, 0) : 0);
}
