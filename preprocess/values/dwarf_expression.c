#include "preprocess/values/dwarf_expression.h"

#include <dwarf.h>

#include "preprocess/values/global.h"

#define MAX_DEPTH 32

struct evaluator {
	const struct program_point *program_point;
	const struct frame_facts *frame;
	GPtrArray *pool;
	Dwarf_Attribute *attribute;
	struct evaluation result;
	const struct term *stack[MAX_DEPTH];
	size_t depth;
	struct piece piece;	 /* the one in the making; without a term, it is in memory */
	bool is_typed;		 /* a number was converted, and so is no longer one of 64 bits */
	bool is_pointer;	 /* the variable is */
	const struct term *slot; /* the latest address in the machine function's own frame */
};

static void give_up(struct evaluator *evaluator, const char *reason)
{
	evaluator->piece = (struct piece){ .term = term_absent(evaluator->pool, reason) };
}

static void push(struct evaluator *evaluator, const struct term *term)
{
	if (evaluator->depth == MAX_DEPTH)
		give_up(evaluator, ABSENT_UNREACHABLE);
	else
		evaluator->stack[evaluator->depth++] = term;
}

static const struct term *peek(const struct evaluator *evaluator, uint64_t below)
{
	return below < evaluator->depth ? evaluator->stack[evaluator->depth - 1 - below]
					: term_absent(evaluator->pool, ABSENT_OPTIMISED);
}

static const struct term *pop(struct evaluator *evaluator)
{
	const struct term *top = peek(evaluator, 0);

	evaluator->depth -= evaluator->depth > 0;
	return top;
}

static bool is_general(const struct evaluator *evaluator, uint64_t number)
{
	return number < (uint64_t)evaluator->frame->abi->general_count;
}

static const struct term *register_term(const struct evaluator *evaluator, uint64_t number)
{
	return is_general(evaluator, number)
		       ? term_source(evaluator->pool, evaluator->frame->abi->names[number])
		       : term_absent(evaluator->pool, ABSENT_REGISTER);
}

/* The register that an operation names, or UINT64_MAX. */
static uint64_t op_register(const Dwarf_Op *op)
{
	if (op->atom >= DW_OP_reg0 && op->atom <= DW_OP_reg31)
		return op->atom - DW_OP_reg0;
	return op->atom == DW_OP_regx ? op->number : UINT64_MAX;
}

static void push_slot(struct evaluator *evaluator, struct slot slot)
{
	evaluator->result.in_own_frame |= slot.in_own_frame;
	evaluator->slot = slot.in_own_frame ? slot.address : NULL;
	push(evaluator, slot.address);
}

static void push_relative(struct evaluator *evaluator, uint64_t base, uint64_t offset)
{
	if (is_general(evaluator, base))
		push_slot(evaluator, frame_slot_from_register(evaluator->frame, evaluator->pool,
							      evaluator->program_point->address,
							      (int)base, (int64_t)offset));
	else
		push(evaluator, register_term(evaluator, base));
}

static void push_from_cfa(struct evaluator *evaluator, uint64_t offset)
{
	push_slot(evaluator,
		  frame_slot_from_cfa(evaluator->frame, evaluator->pool,
				      evaluator->program_point->address, (int64_t)offset));
}

static void push_from_frame_base(struct evaluator *evaluator, uint64_t offset)
{
	Dwarf_Die *function = &function_info_scope(evaluator->frame->graph->debuginfo, 0)->die;
	Dwarf_Attribute base;
	Dwarf_Op *op;
	size_t count;

	if (dwarf_getlocation_addr(dwarf_attr(function, DW_AT_frame_base, &base),
				   evaluator->program_point->address, &op, &count, 1) != 1 ||
	    count != 1)
		give_up(evaluator, ABSENT_UNREACHABLE);
	else if (op->atom == DW_OP_call_frame_cfa)
		push_from_cfa(evaluator, offset);
	else if (op->atom >= DW_OP_breg0 && op->atom <= DW_OP_breg31)
		push_relative(evaluator, op->atom - DW_OP_breg0, op->number + offset);
	else
		push_relative(evaluator, op_register(op), offset);
}

/* What a register held at the entry is known only there: later, only the caller could tell. */
static void push_entry_value(struct evaluator *evaluator, const Dwarf_Op *op)
{
	uint64_t address = evaluator->program_point->address;
	Dwarf_Attribute inner;
	Dwarf_Op *ops;
	size_t count;

	if (frame_is_at_entry(evaluator->frame, address) &&
	    !frame_loops_before(evaluator->frame, address) &&
	    dwarf_getlocation_attr(evaluator->attribute, op, &inner) == 0 &&
	    dwarf_getlocation(&inner, &ops, &count) == 0 && count == 1 &&
	    is_general(evaluator, op_register(ops)))
		push(evaluator, register_term(evaluator, op_register(ops)));
	else
		give_up(evaluator, ABSENT_OPTIMISED);
}

static void push_global(struct evaluator *evaluator, const Dwarf_Op *op)
{
	Dwarf_Addr address = op->number;
	Dwarf_Attribute indexed;

	evaluator->result.is_static = true;
	if (op->atom == DW_OP_addr ||
	    (dwarf_getlocation_attr(evaluator->attribute, op, &indexed) == 0 &&
	     dwarf_formaddr(&indexed, &address) == 0))
		push(evaluator, global_at(evaluator->frame->graph->debuginfo->object,
					  evaluator->pool, address));
	else
		give_up(evaluator, ABSENT_UNREACHABLE);
}

static void convert(struct evaluator *evaluator, const Dwarf_Op *op)
{
	Dwarf_Attribute attribute;
	uint64_t encoding;
	Dwarf_Die type;

	evaluator->is_typed = op->number != 0;
	if (!evaluator->is_typed)
		return;
	if (dwarf_getlocation_die(evaluator->attribute, op, &type) != 0 ||
	    !attribute_constant(dwarf_attr(&type, DW_AT_encoding, &attribute), &encoding) ||
	    encoding < DW_ATE_signed || encoding > DW_ATE_unsigned_char ||
	    dwarf_bytesize(&type) < 1 || dwarf_bytesize(&type) > 8)
		give_up(evaluator, ABSENT_UNREACHABLE);
	else
		push(evaluator, term_extend(pop(evaluator), 8 * dwarf_bytesize(&type),
					    encoding <= DW_ATE_signed_char));
}

static const struct term *block_term(const struct program_point *program_point,
				     const Dwarf_Block *block)
{
	bool big_endian = program_point->frame->graph->debuginfo->object->big_endian;
	uint64_t number = 0;

	if (block->length > sizeof(number))
		return term_absent(program_point->pool, ABSENT_UNREACHABLE);
	for (size_t i = 0; i < block->length; i++)
		number = number << 8 | block->data[big_endian ? i : block->length - 1 - i];
	return term_number(program_point->pool, number);
}

static bool step_combine(struct evaluator *evaluator, const Dwarf_Op *op)
{
	static const uint8_t atoms[OPERATORS] = {
		DW_OP_plus, DW_OP_minus, DW_OP_mul, DW_OP_div, DW_OP_mod,  DW_OP_and,
		DW_OP_or,   DW_OP_xor,	 DW_OP_shl, DW_OP_shr, DW_OP_shra, DW_OP_eq,
		DW_OP_ne,   DW_OP_lt,	 DW_OP_le,  DW_OP_gt,  DW_OP_ge,
	};

	for (int i = 0; i < OPERATORS && !evaluator->is_typed; i++) {
		if (atoms[i] != op->atom)
			continue;

		const struct term *right = pop(evaluator);

		/*
		 * Compilers forget to extend the sign of a register that holds a narrower number.
		 */
		if ((i == OPERATOR_SHRA || i == OPERATOR_DIV) &&
		    peek(evaluator, 0)->kind == TERM_SOURCE)
			return false;
		push(evaluator, term_combine(i, pop(evaluator), right));
		return true;
	}
	return false;
}

static bool step_shuffle(struct evaluator *evaluator, const Dwarf_Op *op)
{
	const struct term *first, *second, *third;

	switch (op->atom) {
	case DW_OP_dup:
	case DW_OP_over:
	case DW_OP_pick:
		push(evaluator,
		     peek(evaluator, op->atom == DW_OP_pick ? op->number : op->atom == DW_OP_over));
		return true;
	case DW_OP_drop:
		pop(evaluator);
		return true;
	case DW_OP_swap:
	case DW_OP_rot:
		first = pop(evaluator);
		second = pop(evaluator);
		third = op->atom == DW_OP_rot ? pop(evaluator) : NULL;
		push(evaluator, first);
		if (third)
			push(evaluator, third);
		push(evaluator, second);
		return true;
	default:
		return op->atom == DW_OP_nop;
	}
}

static bool step_compute(struct evaluator *evaluator, const Dwarf_Op *op)
{
	GPtrArray *pool = evaluator->pool;
	uint64_t size = op->atom == DW_OP_deref ? 8 : op->number;

	switch (op->atom) {
	case DW_OP_plus_uconst:
		push(evaluator, term_add(pop(evaluator), op->number));
		return true;
	case DW_OP_neg:
	case DW_OP_not:
		push(evaluator,
		     term_combine(OPERATOR_SUB, term_number(pool, -(op->atom == DW_OP_not)),
				  pop(evaluator)));
		return true;
	case DW_OP_deref:
	case DW_OP_deref_size:
		push(evaluator, term_load(pop(evaluator), 8 * size, 0));
		return size == 1 || size == 2 || size == 4 || size == 8;
	case DW_OP_convert:
	case DW_OP_GNU_convert:
		convert(evaluator, op);
		return true;
	default:
		return step_combine(evaluator, op) || step_shuffle(evaluator, op);
	}
}

static bool step_push(struct evaluator *evaluator, const Dwarf_Op *op)
{
	switch (op->atom) {
	case DW_OP_lit0 ... DW_OP_lit31:
		push(evaluator, term_number(evaluator->pool, op->atom - DW_OP_lit0));
		break;
	case DW_OP_const1u ... DW_OP_consts:
		push(evaluator, term_number(evaluator->pool, op->number));
		break;
	case DW_OP_addr:
	case DW_OP_addrx:
	case DW_OP_GNU_addr_index:
		push_global(evaluator, op);
		break;
	case DW_OP_breg0 ... DW_OP_breg31:
		push_relative(evaluator, op->atom - DW_OP_breg0, op->number);
		break;
	case DW_OP_bregx:
		push_relative(evaluator, op->number, op->number2);
		break;
	case DW_OP_fbreg:
		push_from_frame_base(evaluator, op->number);
		break;
	case DW_OP_call_frame_cfa:
		push_from_cfa(evaluator, 0);
		break;
	case DW_OP_entry_value:
	case DW_OP_GNU_entry_value:
		push_entry_value(evaluator, op);
		break;
	default:
		return false;
	}
	return true;
}

/* The operations that say what kind of place the piece has. */
static bool step_conclude(struct evaluator *evaluator, const Dwarf_Op *op)
{
	struct piece *piece = &evaluator->piece;
	Dwarf_Block block;

	switch (op->atom) {
	case DW_OP_reg0 ... DW_OP_reg31:
	case DW_OP_regx:
		evaluator->result.in_register = true;
		piece->term = register_term(evaluator, op_register(op));
		return true;
	case DW_OP_stack_value:
		piece->term = pop(evaluator);
		return true;
	case DW_OP_implicit_value:
		if (dwarf_getlocation_implicit_value(evaluator->attribute, op, &block) == 0)
			piece->term = block_term(evaluator->program_point, &block);
		return piece->term;
	case DW_OP_implicit_pointer:
	case DW_OP_GNU_implicit_pointer:
		give_up(evaluator, ABSENT_OPTIMISED);
		if (dwarf_getlocation_die(evaluator->attribute, op, &piece->target) == 0)
			piece->kind = PIECE_POINTER;
		piece->offset = (int64_t)op->number2;
		return true;
	case DW_OP_form_tls_address:
	case DW_OP_GNU_push_tls_address:
		give_up(evaluator, ABSENT_THREAD);
		return true;
	case DW_OP_regval_type:
	case DW_OP_GNU_regval_type:
		give_up(evaluator,
			is_general(evaluator, op->number) ? ABSENT_UNREACHABLE : ABSENT_REGISTER);
		return true;
	case DW_OP_GNU_parameter_ref:
	case DW_OP_GNU_variable_value:
		give_up(evaluator, ABSENT_OPTIMISED);
		return true;
	default:
		return false;
	}
}

/*
 * When clang 14 spills one operand of an expression, it names the slot and leaves out the load.
 * What is computed from the address of a slot is then not the value.
 */
static bool step_forgets_load(const struct evaluator *evaluator, const Dwarf_Op *op)
{
	return peek(evaluator, 0) == evaluator->slot && !evaluator->frame->by_gcc &&
	       op->atom != DW_OP_deref && op->atom != DW_OP_deref_size &&
	       (op->atom != DW_OP_stack_value || !evaluator->is_pointer);
}

static void piece_finish(struct evaluator *evaluator, uint64_t bits, bool is_whole)
{
	struct storage *storage = &evaluator->result.storage;
	struct piece piece = evaluator->piece;

	if (!piece.term)
		piece = (struct piece){ .kind = PIECE_MEMORY, .term = pop(evaluator) };
	piece.bits = is_whole && (piece.kind == PIECE_MEMORY || !bits) ? UINT64_MAX : bits;
	if (storage->count < MAX_PIECES)
		storage->pieces[storage->count++] = piece;
	evaluator->piece = (struct piece){ 0 };
	evaluator->depth = 0;
	evaluator->is_typed = false;
}

struct evaluation evaluate_location(const struct program_point *program_point,
				    Dwarf_Attribute *attribute, const Dwarf_Op *ops, size_t count,
				    const struct type *type)
{
	struct evaluator evaluator = { .program_point = program_point,
				       .frame = program_point->frame,
				       .pool = program_point->pool,
				       .attribute = attribute,
				       .is_pointer = type->class >= CLASS_POINTER };

	for (size_t i = 0; i < count; i++) {
		const Dwarf_Op *op = &ops[i];

		if (op->atom == DW_OP_bit_piece && op->number2)
			give_up(&evaluator, ABSENT_UNREACHABLE);
		if (op->atom == DW_OP_piece || op->atom == DW_OP_bit_piece)
			piece_finish(&evaluator, op->number * (op->atom == DW_OP_piece ? 8 : 1),
				     false);
		else if (op->atom == DW_OP_GNU_uninit || step_forgets_load(&evaluator, op))
			give_up(&evaluator, ABSENT_OPTIMISED);
		else if (!evaluator.piece.term && !step_push(&evaluator, op) &&
			 !step_conclude(&evaluator, op) && !step_compute(&evaluator, op))
			give_up(&evaluator, ABSENT_UNREACHABLE);
	}
	if (!evaluator.result.storage.count)
		piece_finish(&evaluator, 8 * type->size, true);
	return evaluator.result;
}

struct storage evaluate_constant(const struct program_point *program_point,
				 Dwarf_Attribute *attribute, const struct type *type)
{
	const struct term *term = term_absent(program_point->pool, ABSENT_UNREACHABLE);
	Dwarf_Block block;
	uint64_t number;

	if (dwarf_formblock(attribute, &block) == 0)
		term = block_term(program_point, &block);
	else if (attribute_constant(attribute, &number))
		term = term_number(program_point->pool, number);
	return storage_of_value(term, 8 * (type->size ?: 8));
}
