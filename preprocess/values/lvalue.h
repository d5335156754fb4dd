/* Follows an expression at one program point, to the storage and type of what it names. */
#pragma once

#include "debuginfo/finder.h"
#include "preprocess/values/expression.h"
#include "preprocess/values/location.h"
#include "preprocess/values/type_lookup.h"

struct lvalue {
	struct storage storage;
	uint64_t offset;   /* in bits */
	unsigned int bits; /* of a bit-field, else 0 */
	struct type type;
	bool is_raw; /* one of the kernel's forms, which have no type */
};

/* What expressions are looked up in. The caches live as long as the object. */
struct surroundings {
	struct program_point program_point;
	GArray *variables; /* of the place's scope */
	enum reach reach;
	GHashTable *globals, *types; /* caches */
	struct finder *finder;	     /* for the kernel, from a module */
	unsigned int cpu;	     /* see current_task.h */
	bool at_return;
	bool result_pending; /* that return is a tail call, whose callee has yet to run */
};

/*
 * Fails, with a caret, if the expression makes no sense there. A value that only cannot be had is
 * no failure. A name that is not known is one that leaves *error NULL.
 */
bool lvalue_resolve(struct lvalue *lvalue, const struct expression *expression,
		    const struct surroundings *around, GError **error);

/* The variable itself, or what it refers to if it is a reference. */
struct lvalue lvalue_of_variable(const struct variable *variable,
				 const struct surroundings *around);

struct lvalue lvalue_member(const struct lvalue *record, const struct member *member,
			    const struct surroundings *around);

/* A member of it, or of what it points at. The result is absent if there is none. */
struct lvalue lvalue_follow(const struct lvalue *lvalue, const char *member,
			    const struct surroundings *around);

/* Finds the definition of a record that is only declared where it is used. */
void lvalue_complete(struct lvalue *record, const struct surroundings *around);

/* A type by its name, from the code's own file if that has it. */
bool surroundings_find_type(const struct surroundings *around, const char *name,
			    enum type_choice choice, struct type *type);

/* Its first `bits`, in the order of memory. */
const struct term *lvalue_read(const struct lvalue *lvalue, unsigned int bits,
			       const struct surroundings *around);

/* A load from its start, which is absent if it is not in memory. */
const struct term *lvalue_memory(const struct lvalue *lvalue);

/* Takes its value for an address, and gives what is there. `flags` are those of the loads. */
struct lvalue lvalue_pointee(const struct lvalue *pointer, unsigned int flags,
			     const struct surroundings *around);
