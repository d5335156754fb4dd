/* Follows an expression at one moment, to the storage and type of what it names. */
#pragma once

#include "preprocess/values/expression.h"
#include "preprocess/values/location.h"
#include "preprocess/values/type.h"

struct operand {
	struct storage storage;
	uint64_t offset;   /* in bits */
	unsigned int bits; /* of a bit-field, else 0 */
	struct type type;
	bool is_raw; /* one of the kernel's forms, which have no type */
};

/* What expressions are looked up in. The caches live as long as the object. */
struct surroundings {
	struct moment moment;
	GArray *variables; /* of the place's scope */
	enum reach reach;
	GHashTable *globals, *types; /* caches */
	bool at_return;
};

/*
 * Fails, with a caret, if the expression makes no sense there. A value that only cannot be had is
 * no failure. A name that is not known is one that leaves *error NULL.
 */
bool operand_resolve(struct operand *operand, const struct expression *expression,
		     const struct surroundings *around, GError **error);

/* The variable itself, or what it refers to if it is a reference. */
struct operand operand_of_variable(const struct variable *variable,
				   const struct surroundings *around);

struct operand operand_member(const struct operand *record, const struct member *member,
			      const struct surroundings *around);

/* Its first `bits`, in the order of memory. */
const struct term *operand_read(const struct operand *operand, unsigned int bits,
				const struct surroundings *around);

/* A load from its start, which is absent if it is not in memory. */
const struct term *operand_memory(const struct operand *operand);

/* Takes its value for an address, and gives what is there. `flags` are those of the loads. */
struct operand operand_pointee(const struct operand *pointer, unsigned int flags,
			       const struct surroundings *around);
