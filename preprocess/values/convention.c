#include "preprocess/values/convention.h"

#include "preprocess/values/die.h"

#define WORD 8
#define MAX_RECORD 16
#define IN_DOUBT (-1)

const struct term *convention_argument(const struct abi *abi, GPtrArray *pool, unsigned int index)
{
	if (index < (unsigned int)abi->argument_count)
		return term_source(pool, abi->names[abi->arguments[index]]);
	return term_load(term_add(term_source(pool, abi->names[abi->stack_pointer]),
				  abi->entry_cfa + WORD * (index - abi->argument_count)),
			 64, 0);
}

/* A class with methods or bases may have to be passed by its address. */
static bool is_plain_integers(struct type type, int nesting)
{
	if (nesting > MAX_RECORD)
		return false;
	if (type.class == CLASS_ARRAY)
		return is_plain_integers(type_inside(&type), nesting + 1);
	if (type.class != CLASS_RECORD)
		return type.class != CLASS_NONE && type.class != CLASS_FLOAT && type.size <= WORD;
	for (Dwarf_Die die = die_child(&type.die); die.addr; die = die_next(die))
		if (dwarf_tag(&die) != DW_TAG_member ||
		    !is_plain_integers(type_of(&die), nesting + 1))
			return false;

	g_autoptr(GArray) members = type_members(&type, false);

	array_each (struct member, member, members) {
		struct type own = type_of(&member->die);

		if (own.class < CLASS_ARRAY && !member->bits &&
		    member->bit_offset % (8 * own.size ?: 8))
			return false;
	}
	return type.size > 0;
}

/* How many general registers a value takes. */
static int registers_for(const struct abi *abi, const struct type *type)
{
	if (type->class == CLASS_FLOAT)
		return type->size <= WORD ? 0 : IN_DOUBT;
	if (type->class == CLASS_RECORD && (!abi->passes_records || type->size > MAX_RECORD))
		return IN_DOUBT;
	return is_plain_integers(*type, 0) ? (int)(type->size + WORD - 1) / WORD : IN_DOUBT;
}

static struct storage storage_in_registers(const struct abi *abi, GPtrArray *pool,
					   const int *registers, int count, const struct type *type)
{
	struct storage storage = storage_of_value(
		term_absent(pool, count ? ABSENT_UNREACHABLE : ABSENT_REGISTER), UINT64_MAX);

	for (int i = 0; i < count; i++) {
		storage.pieces[i] =
			(struct piece){ .term = term_source(pool, abi->names[registers[i]]),
					.bits = 8 * MIN(WORD, type->size - WORD * i) };
		storage.count = i + 1;
	}
	return storage;
}

static bool result_is_in_memory(const struct abi *abi, const struct type *type)
{
	return type->class == CLASS_RECORD && (!abi->passes_records || type->size > MAX_RECORD);
}

/* How many registers come before the first parameter's. */
static int registers_for_result(const struct abi *abi, Dwarf_Die *function)
{
	struct type result = type_of(function);

	if (!abi->result_address_is_argument || !result.written.addr)
		return 0;
	if (result_is_in_memory(abi, &result))
		return 1;
	return registers_for(abi, &result) == IN_DOUBT ? IN_DOUBT : 0;
}

struct storage convention_parameter(const struct abi *abi, GPtrArray *pool, Dwarf_Die *function,
				    Dwarf_Die *parameter)
{
	int used = registers_for_result(abi, function);
	/* A copy may list its parameters in any order. */
	Dwarf_Die source = die_origin(*function);
	bool is_first = true;

	for (Dwarf_Die die = die_child(&source); die.addr; die = die_next(die)) {
		if (used == IN_DOUBT || dwarf_tag(&die) == DW_TAG_GNU_formal_parameter_pack)
			break;
		if (dwarf_tag(&die) != DW_TAG_formal_parameter)
			continue;
		/* Only some copies of a constructor have the hidden ones that follow `this`. */
		if (!is_first && dwarf_hasattr(&die, DW_AT_artificial))
			break;
		is_first = false;

		struct type type = type_of(&die);
		int count = registers_for(abi, &type);

		if (count == IN_DOUBT || used + count > abi->argument_count)
			break;
		if (die.addr == die_origin(*parameter).addr)
			return storage_in_registers(abi, pool, abi->arguments + used, count, &type);
		used += count;
	}
	return storage_of_value(term_absent(pool, ABSENT_UNREACHABLE), UINT64_MAX);
}

struct storage convention_result(const struct abi *abi, GPtrArray *pool, const struct type *type)
{
	if (abi->returns_result_address && result_is_in_memory(abi, type))
		return storage_in_memory(term_source(pool, abi->names[abi->results[0]]), 0);
	return storage_in_registers(abi, pool, abi->results, registers_for(abi, type), type);
}
