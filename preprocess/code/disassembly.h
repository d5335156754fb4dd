/* The decoded instructions of one routine, and every way that control can pass between them. */
#pragma once

#include "lib/util/address_array.h"
#include "preprocess/code/kernel_patch_tables.h"

/* What is kept for each object while its routines are decoded. */
struct machine {
	struct decoder decoder;
	struct patches patches;
	GHashTable *returning; /* from a function's struct symbol to whether it can return */
};

/* NULL, with an error, for a machine that is not supported. */
struct machine *machine_new(struct object *object, GError **error);
void machine_free(struct machine *machine);

/* A way from one instruction to another, other than by falling through or as a direct target. */
struct link {
	uint64_t from, to;
	enum edge_kind kind;
};

struct listing {
	struct machine *machine;
	GArray *ranges;
	GArray *instructions; /* by address, covering the ranges without a gap */
	GArray *links;	      /* by `from` */
	uint64_t entry;
	const char *unprobeable; /* why no instruction may be probed, or NULL */
};

/*
 * Decodes `ranges`, an array of struct range. `rows` are sorted structs that start with an address
 * where the line table says that an instruction begins: decoding resumes there after bytes that it
 * does not know. They may be NULL.
 */
struct listing *listing_new(struct machine *machine, GArray *ranges, uint64_t entry, GArray *rows);
void listing_free(struct listing *listing);

typedef struct listing Listing;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Listing, listing_free)

static inline struct instruction *listing_at(const struct listing *listing, uint32_t index)
{
	return &g_array_index(listing->instructions, struct instruction, index);
}

/* The index of the instruction that holds `address`, or MAP_NONE. */
uint32_t listing_find(const struct listing *listing, uint64_t address);

/* The same, if the instruction starts there. */
uint32_t listing_find_start(const struct listing *listing, uint64_t address);

/* Whether one range holds both addresses. */
bool listing_same_range(const struct listing *listing, uint64_t a, uint64_t b);

/* The bytes of an instruction, in the object's section. It must not be INSTRUCTION_UNKNOWN. */
const uint8_t *listing_bytes(const struct listing *listing, const struct instruction *instruction);

/* Says that code reads the bytes at [start, end), so that a probe there would change its result. */
void listing_mark_data(struct listing *listing, uint64_t start, uint64_t end, const char *hazard);

/* False if the function at `address` is seen to have no way back to its caller. */
bool machine_can_return(struct machine *machine, uint64_t address);
