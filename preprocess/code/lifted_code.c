#include "preprocess/code/lifted_code.h"

#include "arch/arch.h"
#include "arch/arithmetic.h"
#include "lib/util/worklist.h"

struct jump {
	uint64_t to; /* they are in this order */
	uint32_t from;
};

static void constants_free(void *constants)
{
	if (constants)
		g_array_unref(constants);
}

struct lifted_code *lifted_code_new(const struct disassembly *disassembly)
{
	const struct semantics *semantics = disassembly->decoder->arch->semantics;

	if (!semantics)
		return NULL;

	struct lifted_code *code = g_new(struct lifted_code, 1);

	*code = (struct lifted_code){
		.disassembly = disassembly,
		.operations = g_new0(struct operation, disassembly->instructions->len),
		.jumps = array_new(struct jump),
		.constants = g_hash_table_new_full(NULL, NULL, NULL, constants_free)
	};
	semantics->lift(disassembly, code->operations);
	lifted_code_relink(code);
	return code;
}

void lifted_code_free(struct lifted_code *code)
{
	if (!code)
		return;
	g_free(code->operations);
	g_array_unref(code->jumps);
	g_hash_table_unref(code->constants);
	g_free(code);
}

void lifted_code_relink(struct lifted_code *code)
{
	const struct disassembly *disassembly = code->disassembly;

	g_hash_table_remove_all(code->constants);
	g_array_set_size(code->jumps, 0);
	for (uint32_t i = 0; i < disassembly->instructions->len; i++)
		if (disassembly_at(disassembly, i)->target &&
		    disassembly_at(disassembly, i)->kind != INSTRUCTION_CALL)
			array_add(struct jump, code->jumps,
				  .to = disassembly_at(disassembly, i)->target, .from = i);
	array_each (struct link, link, disassembly->links)
		array_add(struct jump, code->jumps, .to = link->to,
			  .from = disassembly_find(disassembly, link->from));
	g_array_sort(code->jumps, address_compare);
}

bool lifted_code_is_jump_target(const struct lifted_code *code, uint32_t instruction)
{
	uint64_t address = disassembly_at(code->disassembly, instruction)->address;

	return address_search(code->jumps, address) != address_search(code->jumps, address + 1);
}

/* False at the entry, which the caller leads to as well. */
static bool predecessors_add(const struct lifted_code *code, uint32_t index, struct worklist *work)
{
	const struct instruction *at = disassembly_at(code->disassembly, index);

	if (index && at[-1].address + at[-1].size == at->address &&
	    at[-1].kind != INSTRUCTION_JUMP && at[-1].kind != INSTRUCTION_RETURN &&
	    at[-1].kind != INSTRUCTION_TRAP)
		worklist_add(work, index - 1);
	for (uint32_t i = address_search(code->jumps, at->address);
	     i < code->jumps->len && g_array_index(code->jumps, struct jump, i).to == at->address;
	     i++)
		worklist_add(work, g_array_index(code->jumps, struct jump, i).from);
	return at->address != code->disassembly->entry;
}

bool operation_loads_constant(const struct operation *operation, uint64_t *value)
{
	*value = operation->from.number & size_mask(operation->to.size);
	return operation->to.size >= 4 && operation->second_to.kind == OPERAND_UNKNOWN &&
	       ((operation->kind == OPERATION_ADDRESS && operation->from.is_global) ||
		(operation->kind == OPERATION_MOVE && operation->from.kind == OPERAND_NUMBER));
}

static void constant_add(GArray *constants, uint64_t value)
{
	array_each (uint64_t, known, constants)
		if (*known == value)
			return;
	g_array_append_val(constants, value);
}

static GArray *constants_find(const struct lifted_code *code, uint32_t instruction, uint8_t number)
{
	g_auto(Worklist) work = worklist_new(code->disassembly->instructions->len);
	g_autoptr(GArray) constants = array_new(uint64_t);
	bool is_known = predecessors_add(code, instruction, &work);
	uint64_t value;

	for (uint32_t at; is_known && worklist_next(&work, &at);) {
		if (!operation_writes(&code->operations[at], number))
			is_known = predecessors_add(code, at, &work);
		else if ((is_known = operation_loads_constant(&code->operations[at], &value)))
			constant_add(constants, value);
	}
	return is_known ? g_steal_pointer(&constants) : NULL;
}

const GArray *lifted_code_constants(const struct lifted_code *code, uint32_t instruction,
				    uint8_t number)
{
	void *key = GSIZE_TO_POINTER((size_t)instruction * MAX_REGISTERS + number), *constants;

	if (!g_hash_table_lookup_extended(code->constants, key, NULL, &constants))
		g_hash_table_insert(code->constants, key,
				    constants = constants_find(code, instruction, number));
	return constants;
}
