#include "lib/map/formula.h"

#include <glib.h>
#include <string.h>

#define MAX_DEPTH 64

const char *const formula_operator_names[OPERATORS] = {
	"add", "sub",  "mul", "div", "mod", "and", "or", "xor", "shl",
	"shr", "shra", "eq",  "ne",  "lt",  "le",  "gt", "ge",
};

static uint64_t apply(enum formula_operator operation, uint64_t left, uint64_t right)
{
	switch (operation) {
	case OPERATOR_ADD:
		return left + right;
	case OPERATOR_SUB:
		return left - right;
	case OPERATOR_MUL:
		return left * right;
	case OPERATOR_DIV:
		return right == UINT64_MAX ? -left : (uint64_t)((int64_t)left / (int64_t)right);
	case OPERATOR_MOD:
		return left % right;
	case OPERATOR_AND:
		return left & right;
	case OPERATOR_OR:
		return left | right;
	case OPERATOR_XOR:
		return left ^ right;
	case OPERATOR_SHL:
		return right < 64 ? left << right : 0;
	case OPERATOR_SHR:
		return right < 64 ? left >> right : 0;
	case OPERATOR_SHRA:
		return (int64_t)left >> MIN(right, 63);
	case OPERATOR_EQ:
		return left == right;
	case OPERATOR_NE:
		return left != right;
	case OPERATOR_LT:
		return (int64_t)left < (int64_t)right;
	case OPERATOR_LE:
		return (int64_t)left <= (int64_t)right;
	case OPERATOR_GT:
		return (int64_t)left > (int64_t)right;
	default:
		return (int64_t)left >= (int64_t)right;
	}
}

bool formula_apply(enum formula_operator operation, uint64_t left, uint64_t right, uint64_t *result)
{
	if (right == 0 && (operation == OPERATOR_DIV || operation == OPERATOR_MOD))
		return false;
	*result = apply(operation, left, right);
	return true;
}

static bool word_is(const char *word, size_t length, const char *name)
{
	return strncmp(word, name, length) == 0 && !name[length];
}

static bool operand_read(const char *word, size_t length, const struct formula_inputs *inputs,
			 uint64_t *number)
{
	char *end;

	if (word_is(word, length, FORMULA_BIAS)) {
		*number = inputs->bias;
		return true;
	}
	*number = g_ascii_strtoull(word + (*word == '$'), &end, 0);
	return length > 0 && end == word + length &&
	       (*word != '$' || inputs->field(inputs->context, *number, number));
}

static enum formula_operator operator_named(const char *word, size_t length)
{
	enum formula_operator operation = g_ascii_isalpha(*word) ? 0 : OPERATORS;

	while (operation < OPERATORS && !word_is(word, length, formula_operator_names[operation]))
		operation++;
	return operation;
}

const char *formula_select(const char *formula, unsigned int cpu, bool second)
{
	for (const char *end = strchr(formula, ';'); end && cpu-- > 0; end = strchr(formula, ';'))
		formula = end + 1;
	if (!second)
		return formula;
	formula += strcspn(formula, "|;");
	return *formula == '|' ? formula + 1 : "";
}

bool formula_evaluate(const char *formula, const struct formula_inputs *inputs, uint64_t *result)
{
	uint64_t stack[MAX_DEPTH];
	size_t depth = 0, length;

	for (const char *word = formula; !formula_is_empty(word);
	     word += length + (word[length] == ',')) {
		length = strcspn(word, ",|;");

		enum formula_operator operation = operator_named(word, length);

		if (operation == OPERATORS) {
			if (depth == MAX_DEPTH ||
			    !operand_read(word, length, inputs, &stack[depth++]))
				return false;
		} else if (depth-- < 2 || !formula_apply(operation, stack[depth - 1], stack[depth],
							 &stack[depth - 1])) {
			return false;
		}
	}
	if (depth == 1)
		*result = stack[0];
	return depth == 1;
}
