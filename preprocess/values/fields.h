/*
 * Spells terms in the kernel's syntax, as the fields of one site, within the kernel's limits.
 *
 * The kernel does not say when it fails to read a number: the field keeps whatever the buffer held.
 * So a field that follows a pointer names two more, which tell; see struct map_field.
 */
#pragma once

#include "debuginfo/object.h"
#include "preprocess/values/term.h"

#define FIELDS_MAX_ELEMENTS 64 /* the kernel's limit on an array */

struct fields {
	struct map *map;
	struct object *object;
	uint64_t address; /* of code near the site */
	GArray *rows;	  /* struct map_field, which refer to each other by position */
	size_t size, length;
	bool is_full; /* there was no room for one */
};

void fields_init(struct fields *fields, struct map *map, struct object *object, uint64_t address);
void fields_clear(struct fields *fields);

/* Drops all its fields, to start on another site near the same code. */
void fields_reset(struct fields *fields);

/* Whether `size` bytes more would still leave room for a good many small fields. */
bool fields_can_spare(const struct fields *fields, size_t size);

static inline struct map_field *fields_at(const struct fields *fields, uint32_t position)
{
	return &g_array_index(fields->rows, struct map_field, position);
}

/*
 * These give the position of the field, which may be an old one, or MAP_NONE if the kernel cannot
 * fetch it or there is no room. A `name` is changed as needed; NULL is for a field that only helps.
 */

/* The low `bits` of a term, which must be no operation. `style` is 'u', 's' or 'x'. */
uint32_t fields_add_number(struct fields *fields, const char *name, const struct term *term,
			   unsigned int bits, char style);

/* What is at the address of `load`, as the kernel's `type`: a string, or `size` bytes. */
uint32_t fields_add_memory(struct fields *fields, const char *name, const struct term *load,
			   const char *type, size_t size);

/* A register or a load that is known not to fault, so that it needs no other field. */
uint32_t fields_add_trusted(struct fields *fields, const struct term *term, const char *type);

/* The first `words` words of the string at the address of `load`, however far they can be read. */
uint32_t fields_add_string_start(struct fields *fields, const char *name, const struct term *load,
				 unsigned int words);

/* A string that the kernel makes of the term itself: $comm, \"text", a symbol's name. */
uint32_t fields_add_text(struct fields *fields, const char *name, const struct term *term,
			 const char *type);

/* Appends the words of any term to a formula, adding the fields that it needs. */
bool fields_add_formula(struct fields *fields, const struct term *term, GString *formula);

/* Enters the fields in the map. */
struct map_span fields_commit(const struct fields *fields);
