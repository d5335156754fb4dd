/* The decoded instructions of one machine function, and every way that control can pass between
 * them. */
#pragma once

#include "arch/decoder.h"
#include "lib/map/map.h"
#include "lib/util/address_array.h"

/* A way from one instruction to another, other than by falling through or as a direct target. */
struct link {
	uint64_t from, to;
	enum edge_kind kind;
};

struct disassembly {
	struct decoder *decoder;
	GArray *ranges;
	GArray *instructions; /* by address, covering the ranges without a gap */
	GArray *links;	      /* by `from` */
	uint64_t entry;
	const char *unprobeable; /* why no instruction may be probed, or NULL */
};

void disassembly_free(struct disassembly *disassembly);

typedef struct disassembly Disassembly;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Disassembly, disassembly_free)

static inline struct instruction *disassembly_at(const struct disassembly *disassembly,
						 uint32_t index)
{
	return &g_array_index(disassembly->instructions, struct instruction, index);
}

/* The index of the instruction that holds `address`, or MAP_NONE. */
uint32_t disassembly_find(const struct disassembly *disassembly, uint64_t address);

/* The same, if the instruction starts there. */
uint32_t disassembly_find_start(const struct disassembly *disassembly, uint64_t address);

/* Whether one range holds both addresses. */
bool disassembly_same_range(const struct disassembly *disassembly, uint64_t a, uint64_t b);

/* The bytes of an instruction, in the object's section. It must not be INSTRUCTION_UNKNOWN. */
const uint8_t *disassembly_bytes(const struct disassembly *disassembly,
				 const struct instruction *instruction);

/* Says that code reads the bytes at [start, end), so that a probe there would change its result. */
void disassembly_mark_data(struct disassembly *disassembly, uint64_t start, uint64_t end,
			   const char *hazard);
