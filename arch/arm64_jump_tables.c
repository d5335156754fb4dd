/*
 * arm64's switches. Their tables hold bytes or halfwords, of which any value leads to some
 * instruction, so both the table and its length have to be found from the code:
 *
 *	cmp	w0, #LAST
 *	b.hi	default
 *	adrp	x1, TABLE		(these two may be far away, outside a loop)
 *	add	x1, x1, :lo12:TABLE
 *	ldrb	w0, [x1, w0, uxtw]
 *	adr	x1, BASE
 *	add	x0, x1, w0, sxtb #2
 *	br	x0
 */
#include "arch/arm64.h"

#define MAX_CASES 4096
#define MAX_STEPS 6	   /* copies and spills that a value is followed through */
#define GUARD_REACH 12	   /* instructions from the test of the index to the load */
#define UNKNOWN UINT64_MAX /* not 0, which is the first page of a small program */
#define FRAME_POINTER 29
#define STACK_POINTER 31

#define word_is_move(word) word_is(word, 0x7fe0ffe0, 0x2a0003e0)
#define word_is_store(word) word_is(word, 0xffc00000, 0xf9000000)
#define word_is_load(word) word_is(word, 0xffc00000, 0xf9400000)
#define word_is_pair_store(word) word_is(word, 0xffc00000, 0xa9000000)
#define word_is_pair_load(word) word_is(word, 0xffc00000, 0xa9400000)

struct arrival {
	uint64_t to;
	uint32_t from;
};

struct tracer {
	const struct disassembly *disassembly;
	GArray *arrivals; /* by `to` */
};

/* A register, or eight bytes of the stack at `offset` from it. */
struct holder {
	uint32_t reg;
	bool slot;
	int64_t offset;
};

struct table {
	uint64_t address, base;
	size_t entry_size;
	bool is_signed;
	unsigned int shift;
};

static GArray *arrivals_of(const struct disassembly *disassembly)
{
	GArray *arrivals = array_new(struct arrival);

	for (uint32_t i = 0; i < disassembly->instructions->len; i++)
		if (disassembly_at(disassembly, i)->target &&
		    disassembly_at(disassembly, i)->kind != INSTRUCTION_CALL)
			array_add(struct arrival, arrivals, disassembly_at(disassembly, i)->target,
				  i);
	array_each (struct link, link, disassembly->links)
		array_add(struct arrival, arrivals, link->to,
			  disassembly_find(disassembly, link->from));
	g_array_sort(arrivals, address_compare);
	return arrivals;
}

static void predecessors_add(const struct tracer *tracer, uint32_t index, GArray *indexes)
{
	uint64_t address = disassembly_at(tracer->disassembly, index)->address;
	uint8_t before =
		index ? disassembly_at(tracer->disassembly, index - 1)->kind : INSTRUCTION_TRAP;
	uint32_t end = address_search(tracer->arrivals, address + 1);

	if (before <= INSTRUCTION_INERT || before == INSTRUCTION_BRANCH ||
	    before == INSTRUCTION_CALL)
		array_add(uint32_t, indexes, index - 1);
	for (uint32_t i = address_search(tracer->arrivals, address); i < end; i++)
		array_add(uint32_t, indexes,
			  g_array_index(tracer->arrivals, struct arrival, i).from);
}

/* The slot that a load or store of 64-bit registers moves `reg` from or to. */
static struct holder slot_of(uint32_t word, uint32_t reg)
{
	bool pair = word_is_pair_load(word) || word_is_pair_store(word);

	return (struct holder){ word_rn(word), true,
				8 * (pair ? word_signed(word, 15, 7) + (word_rd(word) != reg)
					  : word_field(word, 10, 12)) };
}

/* The register that the instruction stores in the slot, or ARM64_NO_REGISTER. */
static uint32_t word_stores(uint32_t word, struct holder slot)
{
	if ((!word_is_store(word) && !word_is_pair_store(word)) || word_rn(word) != slot.reg)
		return ARM64_NO_REGISTER;

	int64_t first = slot_of(word, word_rd(word)).offset;

	if (first == slot.offset)
		return word_rd(word);
	return word_is_pair_store(word) && first + 8 == slot.offset ? word_second(word)
								    : ARM64_NO_REGISTER;
}

/* The instructions whose write to the holder can still be there at `index`. */
static GArray *writers_of(const struct tracer *tracer, uint32_t index, struct holder holder)
{
	g_autofree bool *seen = g_new0(bool, tracer->disassembly->instructions->len);
	g_autoptr(GArray) pending = array_new(uint32_t);
	GArray *writers = array_new(uint32_t);

	predecessors_add(tracer, index, pending);
	for (uint32_t done = 0; done < pending->len; done++) {
		uint32_t at = g_array_index(pending, uint32_t, done);

		if (seen[at])
			continue;
		seen[at] = true;

		uint32_t word = word_at(tracer->disassembly, at);

		if (holder.slot ? word_stores(word, holder) != ARM64_NO_REGISTER
				: word_writes(word, holder.reg))
			g_array_append_val(writers, at);
		else
			predecessors_add(tracer, at, pending);
	}
	return writers;
}

static uint64_t constant_in(const struct tracer *tracer, uint32_t index, struct holder holder,
			    int steps);

static uint64_t constant_written(const struct tracer *tracer, uint32_t index, struct holder holder,
				 int steps)
{
	const struct instruction *at = disassembly_at(tracer->disassembly, index);
	const struct decoder *decoder = tracer->disassembly->decoder;
	uint32_t word = word_at(tracer->disassembly, index);

	if (holder.slot)
		return constant_in(tracer, index,
				   (struct holder){ .reg = word_stores(word, holder) }, steps);
	if (word_is_adr(word) || word_is_adrp(word))
		return decoder_relocate_reference(decoder, at, 0, word_address(word, at->address));
	if (word_is_move(word))
		return constant_in(tracer, index, (struct holder){ .reg = word_rm(word) }, steps);
	if ((word_is_load(word) || word_is_pair_load(word)) &&
	    (word_rn(word) == STACK_POINTER || word_rn(word) == FRAME_POINTER))
		return constant_in(tracer, index, slot_of(word, holder.reg), steps);
	if (!word_is_add_immediate(word))
		return UNKNOWN;

	uint64_t page = constant_in(tracer, index, (struct holder){ .reg = word_rn(word) }, steps);

	if (page == UNKNOWN)
		return UNKNOWN;
	return decoder_relocate_reference(decoder, at, 0, page + word_field(word, 10, 12));
}

/*
 * The address in the holder just before `index`, or UNKNOWN. A path through a call that never
 * returns can bring some other value, so it is enough that those which bring an address agree.
 */
static uint64_t constant_in(const struct tracer *tracer, uint32_t index, struct holder holder,
			    int steps)
{
	if (steps == 0)
		return UNKNOWN;

	g_autoptr(GArray) writers = writers_of(tracer, index, holder);
	uint64_t agreed = UNKNOWN;

	array_each (uint32_t, writer, writers) {
		uint64_t value = constant_written(tracer, *writer, holder, steps - 1);

		if (value != UNKNOWN && agreed != UNKNOWN && value != agreed)
			return UNKNOWN;
		agreed = MIN(agreed, value);
	}
	return agreed;
}

static uint32_t only_writer(const struct tracer *tracer, uint32_t index, uint32_t reg)
{
	g_autoptr(GArray) writers = writers_of(tracer, index, (struct holder){ .reg = reg });

	return writers->len == 1 ? g_array_index(writers, uint32_t, 0) : MAP_NONE;
}

/* The one instruction that leads to `index`, or MAP_NONE. */
static uint32_t only_predecessor(const struct tracer *tracer, uint32_t index)
{
	g_autoptr(GArray) all = array_new(uint32_t);

	predecessors_add(tracer, index, all);
	return all->len == 1 ? g_array_index(all, uint32_t, 0) : MAP_NONE;
}

static bool word_may_set_flags(uint32_t word)
{
	return !word_is(word, 0x0a000000, 0x08000000) /* a load or store */ &&
	       !word_is(word, 0x1f800000, 0x12800000) /* mov of a number */ &&
	       !word_is_move(word) && !word_is_adrp(word) && !word_is_add_immediate(word);
}

/* How many values the test before the load at `index` lets through, or 0 if there is none. */
static uint32_t cases_of(const struct tracer *tracer, uint32_t index)
{
	uint32_t reg = word_rm(word_at(tracer->disassembly, index));
	bool guarded = false;

	for (int step = 0; step < GUARD_REACH; step++) {
		uint32_t before = only_predecessor(tracer, index);

		if (before == MAP_NONE)
			return 0;

		uint32_t word = word_at(tracer->disassembly, before);

		/* Not taking b.hi, or taking b.ls. */
		if (word_is(word, 0xff00001f, before + 1 == index ? 0x54000008 : 0x54000009))
			guarded = true;
		else if (guarded && word_is(word, 0x7fc0001f, 0x7100001f)) /* cmp with a number */
			return word_rn(word) == reg ? word_field(word, 10, 12) + 1 : 0;
		else if (word_writes(word, reg) && word_is_move(word))
			reg = word_rm(word);
		else if (word_writes(word, reg) || (guarded && word_may_set_flags(word)))
			return 0;
		index = before;
	}
	return 0;
}

/* Fills in the table from the `add` that makes the jump's target, and gives the load's index. */
static uint32_t table_find(const struct tracer *tracer, uint32_t sum, struct table *table)
{
	uint32_t add = word_at(tracer->disassembly, sum);
	bool extends = word_is(add, 0xffe00000, 0x8b200000);

	if (!extends && !word_is(add, 0xffe00000, 0x8b000000))
		return MAP_NONE;

	uint32_t index = only_writer(tracer, sum, word_rm(add));
	uint32_t load = index == MAP_NONE ? 0 : word_at(tracer->disassembly, index);

	if (!word_is(load, 0x3f200c00, 0x38200800)) /* from a register plus a register */
		return MAP_NONE;
	*table = (struct table){
		.address = constant_in(tracer, index, (struct holder){ .reg = word_rn(load) },
				       MAX_STEPS),
		.base = constant_in(tracer, sum, (struct holder){ .reg = word_rn(add) }, MAX_STEPS),
		.entry_size = 1U << (load >> 30),
		.is_signed = word_field(load, 23, 1) || (extends && word_field(add, 15, 1)),
		.shift = word_field(add, 10, 3),
	};
	return table->address != UNKNOWN && table->base != UNKNOWN ? index : MAP_NONE;
}

static uint64_t table_target(const struct disassembly *disassembly, const struct table *table,
			     uint32_t index)
{
	const struct code_image *image = &disassembly->decoder->image;
	int64_t entry;

	if (!image->read_number(image->file, table->address + index * table->entry_size,
				table->entry_size, &entry))
		return 0;
	if (!table->is_signed && table->entry_size < sizeof(entry))
		entry &= (1LL << 8 * table->entry_size) - 1;
	return table->base + ((uint64_t)entry << table->shift);
}

bool arm64_jump_targets(const struct disassembly *disassembly, uint32_t index, GArray *targets)
{
	uint32_t jump = word_at(disassembly, index);
	g_autoptr(GArray) arrivals = arrivals_of(disassembly);
	struct tracer tracer = { disassembly, arrivals };
	struct table table;
	uint32_t sum = only_writer(&tracer, index, word_rn(jump));
	uint32_t load = sum == MAP_NONE ? MAP_NONE : table_find(&tracer, sum, &table);

	if (load == MAP_NONE)
		return false;

	uint32_t cases = cases_of(&tracer, load);
	const struct range *last =
		&g_array_index(disassembly->ranges, struct range, disassembly->ranges->len - 1);

	/* With no test, what follows the table is read too, until it leads out of the machine
	 * function. */
	for (uint32_t i = 0; i < (cases ?: MAX_CASES); i++) {
		uint64_t target = table_target(disassembly, &table, i);

		if (disassembly_find_start(disassembly, target) != MAP_NONE)
			g_array_append_val(targets, target);
		else if (!cases && target != last->end)
			break;
	}
	return targets->len;
}
