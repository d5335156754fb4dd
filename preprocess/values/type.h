/* The types of variables, as far as it takes to find and show their parts. */
#pragma once

#include "debuginfo/object.h"

enum type_class {
	CLASS_NONE, /* void, a function, or unknown */
	CLASS_SIGNED,
	CLASS_UNSIGNED,
	CLASS_BOOLEAN,
	CLASS_CHARACTER,
	CLASS_FLOAT,
	CLASS_POINTER,
	CLASS_REFERENCE,
	CLASS_ARRAY,
	CLASS_RECORD, /* a struct, union or class */
};

struct type {
	enum type_class class;
	Dwarf_Die written;     /* with its typedefs and qualifiers; `addr` is NULL for void */
	Dwarf_Die die;	       /* without them */
	uint64_t size;	       /* in bytes; 0 if it is not known */
	uint64_t length;       /* of an array; 0 if it is not known */
	uint32_t dimension;    /* how many of an array's dimensions are used up */
	uint32_t indirections; /* it is this many pointers to `written`, which no entry describes */
};

/* The type of a variable or member, or what a function returns. */
struct type type_of(Dwarf_Die *die);

/* The type that this entry itself stands for. */
struct type type_described_by(Dwarf_Die *die);

struct type type_pointer_to(const struct type *type);

/* Whether it is written as one of these typedefs, or as another for one of them. */
bool type_is_named(const struct type *type, const char *const *names);

/* What a pointer or reference points at, or an array's element. */
struct type type_inside(const struct type *type);

bool type_is_signed(const struct type *type);
bool type_is_enum(const struct type *type);

/* Takes a record that is only declared from a unit that defines it. `cache` owns its entries. */
void type_complete(struct type *type, struct object *object, GHashTable *cache);

/* As C spells it, roughly. Free it. */
char *type_name(const struct type *type);

struct member {
	const char *name;
	Dwarf_Die die;
	uint64_t bit_offset; /* in the order of memory */
	uint32_t bits;	     /* of a bit-field, else 0 */
	bool is_virtual;     /* it is in a virtual base, so its offset is not fixed */
};

/* An array of all that can follow a ".", with those of anonymous members, then of base classes. */
GArray *type_members(const struct type *record, bool big_endian);

/* Appends a row to the map for each name of an enum; none for another type. */
struct map_span type_add_enumerators(const struct type *type, struct map *map);

/* A constant attribute's number. Forms without a sign are extended with zeros. */
bool attribute_constant(Dwarf_Attribute *attribute, uint64_t *number);
