#include "preprocess/values/term.h"

/* DW_OP_dup can double a term at each step. */
#define MAX_WEIGHT 60

GPtrArray *term_pool_new(void)
{
	return g_ptr_array_new_with_free_func(g_free);
}

static const struct term *term_new(GPtrArray *pool, struct term term)
{
	if (term.left && term.left->kind == TERM_ABSENT)
		return term.left;
	if (term.right && term.right->kind == TERM_ABSENT)
		return term.right;
	term.pool = pool;
	term.weight =
		1 + (term.left ? term.left->weight : 0) + (term.right ? term.right->weight : 0);
	if (term.weight > MAX_WEIGHT)
		return term_absent(pool, ABSENT_UNREACHABLE);
	g_ptr_array_add(pool, g_memdup2(&term, sizeof(term)));
	return pool->pdata[pool->len - 1];
}

const struct term *term_absent(GPtrArray *pool, const char *reason)
{
	return term_new(pool, (struct term){ .kind = TERM_ABSENT, .text = reason });
}

const struct term *term_number(GPtrArray *pool, uint64_t number)
{
	return term_new(pool, (struct term){ .kind = TERM_NUMBER, .number = number, .bits = 64 });
}

const struct term *term_address(GPtrArray *pool, uint64_t address, const char *symbol)
{
	return term_new(pool,
			(struct term){ .kind = TERM_ADDRESS, .number = address, .text = symbol });
}

const struct term *term_source(GPtrArray *pool, const char *text)
{
	return term_new(pool, (struct term){ .kind = TERM_SOURCE, .text = text, .bits = 64 });
}

const struct term *term_load(const struct term *address, unsigned int bits, unsigned int flags)
{
	return term_new(
		address->pool,
		(struct term){ .kind = TERM_LOAD, .left = address, .bits = bits, .flags = flags });
}

static const struct term *term_with(const struct term *term, enum formula_operator operation,
				    uint64_t number)
{
	return term_combine(operation, term, term_number(term->pool, number));
}

const struct term *term_bits(const struct term *term, unsigned int shift, unsigned int bits)
{
	if (shift == 0 && bits >= (term->bits ?: 64))
		return term;
	if ((term->kind != TERM_SOURCE && term->kind != TERM_LOAD) || shift + bits > term->bits)
		return term_with(term_with(term, OPERATOR_SHR, shift), OPERATOR_AND,
				 bits_mask(bits));
	return term_new(
		term->pool,
		(struct term){ .kind = TERM_BITS, .left = term, .number = shift, .bits = bits });
}

const struct term *term_extend(const struct term *term, unsigned int bits, bool is_signed)
{
	if (!is_signed || bits >= 64)
		return term_bits(term, 0, bits);
	return term_with(term_with(term, OPERATOR_SHL, 64 - bits), OPERATOR_SHRA, 64 - bits);
}

const struct term *term_split(const struct term *term, uint64_t *addend)
{
	bool adds = term->kind == TERM_OPERATION && term->operation == OPERATOR_ADD &&
		    term->right->kind == TERM_NUMBER;

	*addend = adds ? term->right->number : 0;
	return adds ? term->left : term;
}

static const struct term *operation_new(enum formula_operator operation, const struct term *left,
					const struct term *right)
{
	return term_new(left->pool, (struct term){ .kind = TERM_OPERATION,
						   .operation = operation,
						   .left = left,
						   .right = right });
}

const struct term *term_add(const struct term *term, uint64_t number)
{
	uint64_t addend;
	const struct term *base = term_split(term, &addend);

	addend += number;
	if (base->kind == TERM_NUMBER)
		return term_number(term->pool, base->number + addend);
	return addend ? operation_new(OPERATOR_ADD, base, term_number(term->pool, addend)) : base;
}

const struct term *term_combine(enum formula_operator operation, const struct term *left,
				const struct term *right)
{
	uint64_t result;

	if (left->kind == TERM_NUMBER && right->kind == TERM_NUMBER)
		return formula_apply(operation, left->number, right->number, &result)
			       ? term_number(left->pool, result)
			       : term_absent(left->pool, ABSENT_OPTIMISED);
	if (right->kind == TERM_NUMBER && operation <= OPERATOR_SUB)
		return term_add(left, operation == OPERATOR_ADD ? right->number : -right->number);
	if (left->kind == TERM_NUMBER && operation == OPERATOR_ADD)
		return term_add(right, left->number);
	return operation_new(operation, left, right);
}
