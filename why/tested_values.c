#include "why/tested_values.h"

#include <inttypes.h>

#include "lib/trace/value.h"
#include "lib/util/errno_names.h"
#include "why/kernel_settings.h"
#include "why/operand_names.h"
#include "why/path_interpreter.h"

#define MAX_DEPTH 8	   /* of copies and arithmetic behind an operand */
#define SETTING_REACH 200  /* steps before the test in which a setting counts as consulted */
#define CAPABILITY_REACH 8 /* and lines, for a capability */

/* What was known of the registers just before a step. */
struct known_registers {
	uint64_t bits[MAX_REGISTERS];
	uint8_t sizes[MAX_REGISTERS];
};

struct known_number {
	uint64_t bits;
	uint8_t size; /* how many of its bytes are known */
};

struct value_search {
	struct finding *finding;
	GHashTable *registers; /* from each frame on the way to the test to an array of those */
	bool hexadecimal;      /* the test is of bits */
	/* The way that the test went tells as much as the value would, so that is not worth a run.
	 */
	bool outcome_suffices;
};

/* A register just before a step. */
struct register_use {
	const struct call_frame *frame;
	uint32_t step;
	uint8_t number;
};

static void registers_note(void *context, const struct call_frame *frame, uint32_t step,
			   const struct abstract_state *state)
{
	GArray *all = g_hash_table_lookup(((struct value_search *)context)->registers, frame);

	if (!all)
		return;

	struct known_registers *known = &g_array_index(all, struct known_registers, step);

	for (int i = 0; i < state->semantics->register_count; i++) {
		known->bits[i] = state->registers[i].bits;
		known->sizes[i] =
			state->registers[i].kind == ABSTRACT_NUMBER ? state->registers[i].size : 0;
	}
}

static void search_interpret(struct value_search *search)
{
	struct call_frame *root = search->finding->root;
	struct interpreter interpreter = { .at_step = registers_note, .context = search };
	struct abstract_state state = *root->entry;

	for (const struct call_frame *frame = search->finding->frame; frame;
	     frame = frame == root ? NULL : frame->caller)
		g_hash_table_insert(
			search->registers, (void *)frame,
			g_array_set_size(array_new(struct known_registers), frame->steps->len + 1));
	interpreter_run(&interpreter, root, &state);
}

static struct known_number register_value(const struct value_search *search,
					  struct register_use use)
{
	const GArray *all = g_hash_table_lookup(search->registers, use.frame);

	if (!all || use.step >= all->len)
		return (struct known_number){ 0 };

	const struct known_registers *known = &g_array_index(all, struct known_registers, use.step);

	return (struct known_number){ known->bits[use.number], known->sizes[use.number] };
}

static void value_clear(struct tested_value *value)
{
	g_free(value->name);
	g_free(value->text);
}

/* Much code uses -1 for any failure, so a variable's name does not make that EPERM. */
static bool number_is_errno(const struct finding *finding, const char *name, int64_t number)
{
	return number == finding->number ||
	       (number != -1 && g_regex_match_simple("^(err|ret|rc)", name, G_REGEX_RAW, 0));
}

static void value_format(const struct value_search *search, const struct type *type, uint64_t bits,
			 struct tested_value *value)
{
	uint8_t size = CLAMP(type->size, 1, 8);
	bool is_signed = type_is_signed(type) || type->class == CLASS_POINTER;
	int64_t number = is_signed ? sign_extend(bits, size)
				   : (int64_t)(bits & UINT64_MAX >> (64 - 8 * size));
	const char *word = type_enumerator(type, number);
	const char *error = number < 0 && is_signed ? errno_symbol(-number) : NULL;

	if (type->class == CLASS_BOOLEAN)
		word = number ? "true" : "false";
	if (type->class == CLASS_POINTER && !error)
		word = number ? code_symbol_at(search->finding->frame->function->code, number)
					?: "a pointer"
			      : "NULL";
	value->is_number = !word && type->class != CLASS_POINTER && (is_signed || number >= 0);
	value->is_opaque = !g_strcmp0(word, "a pointer");
	value->number = number;
	if (word)
		value->text = g_strdup(word);
	else if (error && number_is_errno(search->finding, value->name, number))
		value->text = g_strconcat("-", error, NULL);
	else if (strstr(value->name, "mode") && size == 2)
		value->text = g_strdup_printf("%#" PRIo64, number);
	else if ((search->hexadecimal && value->role == VALUE_COMPARED) ||
		 (!is_signed && number < 0))
		value->text = g_strdup_printf("%#" PRIx64, bits & UINT64_MAX >> (64 - 8 * size));
	else
		value->text = g_strdup_printf("%" PRId64, number);
}

/* It takes over the name. Returns whether the value is known. */
static bool value_add(const struct value_search *search, struct operand_name name,
		      struct known_number known, enum value_role role, uint32_t scope)
{
	struct tested_value value = { .name = name.text, .role = role, .scope = scope };

	if (known.size && known.size >= name.type.size)
		value_format(search, &name.type, known.bits, &value);
	g_array_append_val(search->finding->values, value);
	return value.text;
}

static void value_add_compared(const struct value_search *search, struct operand_name name,
			       struct known_number known, const struct call_frame *frame,
			       uint32_t step)
{
	if (!value_add(search, name, known, VALUE_COMPARED, MAP_NONE) &&
	    !search->outcome_suffices && name.type.class != CLASS_POINTER)
		finding_want_probe(search->finding, frame->function,
				   frame_step(frame, step)->instruction);
}

/* The name of the sysctl or the resource limit that a step reads, or NULL. */
static char *setting_name(const struct call_frame *frame, uint32_t step,
			  const struct operand *memory)
{
	const struct kernel_function *function = frame->function;
	uint32_t instruction = frame_step(frame, step)->instruction;
	uint32_t scope = scope_named_at(function, instruction, "task_rlimit");
	const char *name = memory->is_global ? function_sysctl_at(function, memory->number) : NULL;
	uint64_t limit;

	if (name)
		return g_strconcat("sysctl ", name, NULL);
	if (scope != MAP_NONE && parameter_constant(function, scope, "limit", &limit))
		return g_strdup(resource_limit_name(limit));
	return NULL;
}

static const struct operand *memory_read_by(const struct operation *operation)
{
	if (operation->kind == OPERATION_ADDRESS)
		return NULL;
	if (operation->from.kind == OPERAND_MEMORY)
		return &operation->from;
	return operation_compares(operation) && operation->to.kind == OPERAND_MEMORY
		       ? &operation->to
		       : NULL;
}

static struct known_number memory_sample(const struct call_frame *frame, uint32_t index)
{
	const struct frame_step *step = frame_step(frame, index);
	const struct recorded_sample *sample =
		step->hit == MAP_NONE ? NULL : event_at(frame->events, step->hit)->sample;

	return sample && sample->has_memory ? (struct known_number){ sample->memory, 8 }
					    : (struct known_number){ 0 };
}

static const struct operation *operation_at(const struct call_frame *frame, uint32_t step)
{
	return &frame->function->operations[frame_step(frame, step)->instruction];
}

static void register_follow(const struct value_search *search, struct register_use use,
			    struct known_number known, bool named, int depth);

/* The value in `use` was loaded at the step `writer`. */
static void load_follow(const struct value_search *search, struct register_use use, uint32_t writer,
			struct known_number known, bool named)
{
	const struct operand *memory =
		operation_source(operation_at(use.frame, writer), use.number);
	struct operand_name name = memory_name(use.frame, writer, memory);
	char *setting = setting_name(use.frame, writer, memory);

	if (setting) {
		g_free(name.text);
		name.text = setting;
		name.type = name.type.size ? name.type
					   : (struct type){ .class = CLASS_UNSIGNED,
							    .size = memory->size };
		/* A limit may have been narrowed since. */
		name.type.size = known.size ? MIN(name.type.size, known.size) : name.type.size;
	}
	if (name.text && (setting || !named))
		value_add_compared(search, name, known, use.frame, use.step);
	else
		g_free(name.text);
}

static void arithmetic_follow(const struct value_search *search, const struct call_frame *frame,
			      uint32_t step, bool named, int depth)
{
	const struct operation *operation = operation_at(frame, step);
	const struct operand *left = &operation->left, *from = &operation->from;
	bool is_address = operation->kind == OPERATION_ADDRESS;
	uint8_t inputs[] = {
		is_address			 ? from->index
		: left->kind == OPERAND_REGISTER ? left->base
						 : NO_REGISTER,
		is_address || from->kind == OPERAND_REGISTER ? from->base : NO_REGISTER,
	};

	if (inputs[0] == inputs[1] && operation->kind == OPERATION_XOR)
		return;
	for (size_t i = 0; i < G_N_ELEMENTS(inputs); i++)
		if (inputs[i] != NO_REGISTER && (!i || inputs[0] != inputs[1]))
			register_follow(search, (struct register_use){ frame, step, inputs[i] },
					(struct known_number){ 0 }, named, depth + 1);
}

/*
 * `known` is the value if a later copy of it is known. Once a value is `named`, the search goes on
 * only to see whether it came from a setting.
 */
static void register_follow(const struct value_search *search, struct register_use use,
			    struct known_number known, bool named, int depth)
{
	const struct call_frame *frame = use.frame;
	uint32_t writer = register_writer(frame, use.step, use.number);
	struct operand_name name =
		named ? (struct operand_name){ 0 } : register_name(frame, use.step, use.number);

	if (register_value(search, use).size)
		known = register_value(search, use);
	if (name.text)
		value_add_compared(search, name, known, frame, use.step);
	named |= name.text != NULL;
	if (depth == MAX_DEPTH)
		return;
	if (writer == MAP_NONE) {
		if (frame->caller && g_hash_table_contains(search->registers, frame->caller))
			register_follow(search,
					(struct register_use){ frame->caller, frame->caller_step,
							       use.number },
					known, named, depth + 1);
		return;
	}

	const struct operation *operation = operation_at(frame, writer);
	const struct operand *source = operation_source(operation, use.number);
	bool copies = operation->kind == OPERATION_MOVE || operation->kind == OPERATION_EXTEND;

	if (frame_step(frame, writer)->gap)
		return;
	if (copies && operand_is_plain_register(source))
		register_follow(search, (struct register_use){ frame, writer, source->base }, known,
				named, depth + 1);
	else if (copies && source->kind == OPERAND_MEMORY)
		load_follow(search, use, writer, known, named);
	else if (operation->kind == OPERATION_ADDRESS ||
		 (operation->kind >= OPERATION_ADD && operation->kind <= OPERATION_NEGATE))
		arithmetic_follow(search, frame, writer, named, depth);
}

static void comparison_follow(struct value_search *search, uint32_t step)
{
	const struct finding *finding = search->finding;
	const struct call_frame *frame = finding->frame;
	const struct operation *comparison = operation_at(frame, step);
	const struct operand *left = &comparison->left, *from = &comparison->from;
	bool with_itself = operation_has_same_inputs(comparison);
	struct known_number implied = { 0 };

	if (test_shows_equality(frame, finding->step, step, (int64_t *)&implied.bits))
		implied.size = left->size;
	search->hexadecimal = comparison->kind == OPERATION_AND && !with_itself;
	search->outcome_suffices =
		with_itself || (from->kind == OPERAND_NUMBER && !from->number) ||
		(search->hexadecimal && from->kind == OPERAND_NUMBER &&
		 (!(from->number & (from->number - 1)) ||
		  condition_holds(operation_at(frame, finding->step)->condition, FLAG_ZERO,
				  FLAGS_ALL) == step_outcome(frame, finding->step)));
	for (const struct operand *operand = left; operand;
	     operand = operand == left && !with_itself ? from : NULL) {
		if (operand->kind == OPERAND_REGISTER)
			register_follow(search, (struct register_use){ frame, step, operand->base },
					implied, false, 0);
		if (operand->kind != OPERAND_MEMORY)
			continue;

		struct operand_name name = memory_name(frame, step, operand);

		if (name.text)
			value_add_compared(search, name,
					   implied.size ? implied : memory_sample(frame, step),
					   frame, step);
	}
}

/* Adds the sysctl that a step reads. A network namespace has its own in members named so. */
static void sysctl_note(const struct value_search *search, uint32_t step)
{
	const struct call_frame *frame = search->finding->frame;
	const struct operation *operation = operation_at(frame, step);
	const struct operand *memory = memory_read_by(operation);
	const char *sysctl = memory && memory->is_global
				     ? function_sysctl_at(frame->function, memory->number)
				     : NULL;

	if (!memory || (memory->is_global && !sysctl))
		return;

	struct operand_name name = memory_name(frame, step, memory);
	g_autofree char *own = name.text;
	bool loads = operation->kind == OPERATION_MOVE || operation->kind == OPERATION_EXTEND;

	if (!sysctl && own && strstr(own, ".sysctl_"))
		sysctl = strstr(own, ".sysctl_") + strlen(".sysctl_");
	if (!sysctl)
		return;
	name.text = g_strconcat("sysctl ", sysctl, NULL);
	if (!own)
		name.type = (struct type){ .class = CLASS_SIGNED, .size = memory->size };
	if (!value_add(search, name,
		       loads ? register_value(search, (struct register_use){ frame, step + 1,
									     operation->to.base })
			     : memory_sample(frame, step),
		       VALUE_SETTING, MAP_NONE) &&
	    (loads || operation_compares(operation)))
		finding_want_probe(search->finding, frame->function,
				   frame_step(frame, step + loads)->instruction);
}

/* Adds the capability that a step asks about: the callee's parameter `cap`. */
static void capability_note(const struct value_search *search, uint32_t step)
{
	const struct call_frame *frame = search->finding->frame;
	const char *symbol =
		disassembly_at(frame->function->disassembly, frame_step(frame, step)->instruction)
			->callee;
	const struct kernel_function *callee =
		symbol && strstr(symbol, "capab")
			? code_function_at(frame->function->code, frame_callee_address(frame, step))
			: NULL;
	Dwarf_Die parameter;

	for (int i = 0; callee && i < MAX_ARGUMENTS && parameter_find(callee, i, &parameter); i++) {
		uint8_t number = variable_register(callee, &parameter, callee->first);
		struct known_number known =
			number == NO_REGISTER || g_strcmp0(dwarf_diename(&parameter), "cap") != 0
				? (struct known_number){ 0 }
				: register_value(search,
						 (struct register_use){ frame, step, number });

		if (known.size >= 4 && capability_name((uint32_t)known.bits))
			array_add(struct tested_value, search->finding->values,
				  .name = g_strdup("capability"),
				  .text = g_strdup(capability_name((uint32_t)known.bits)),
				  .role = VALUE_SETTING);
	}
}

/* The innermost function outside headers that an instruction is in, with its place there. */
static struct place step_place(const struct call_frame *frame, uint32_t step)
{
	return place_outside_headers(
		frame->function,
		function_place(frame->function, frame_step(frame, step)->instruction));
}

/* Asks for the probes that would show whether a sysctl was read in a gap, and its value. */
static void gap_want_sysctls(struct finding *finding, const bool *gap, uint32_t scope)
{
	struct kernel_function *function = finding->frame->function;

	for (uint32_t i = 0; i < function->count; i++) {
		const struct operand *memory =
			gap[i] ? memory_read_by(&function->operations[i]) : NULL;

		if (!memory || !memory->is_global ||
		    !function_sysctl_at(function, memory->number) ||
		    !function_info_scope_holds(function->debuginfo, scope,
					       function_place(function, i).scope))
			continue;
		finding_want_probe(finding, function, i);
		if (!operation_compares(&function->operations[i]))
			finding_want_probe(finding, function, i + 1);
	}
}

static void settings_find(const struct value_search *search)
{
	const struct finding *finding = search->finding;
	const struct call_frame *frame = finding->frame;
	struct place test = step_place(frame, finding->step);

	for (uint32_t i = finding->step - MIN(finding->step, SETTING_REACH); i <= finding->step;
	     i++) {
		struct place place = step_place(frame, i);

		if (frame_step(frame, i)->gap)
			gap_want_sysctls(search->finding, frame_step(frame, i)->gap, test.scope);
		if (frame_step(frame, i)->gap ||
		    !function_info_project(frame->function->debuginfo, &place, test.scope))
			continue;
		if (!function_calls_at(frame->function, frame_step(frame, i)->instruction))
			sysctl_note(search, i);
		else if (place.line + CAPABILITY_REACH >= test.line)
			capability_note(search, i);
	}
}

static void variables_note(const struct value_search *search, uint32_t step)
{
	const struct call_frame *frame = search->finding->frame;
	const struct kernel_function *function = frame->function;
	uint32_t instruction = frame_step(frame, step)->instruction;

	for (uint32_t scope = function_place(function, instruction).scope; scope != MAP_NONE;
	     scope = function_info_scope(function->debuginfo, scope)->call.scope) {
		g_autoptr(GArray) variables = variables_of_scope(function->debuginfo, scope);

		array_each (struct variable, variable, variables) {
			uint8_t number = variable_register(function, &variable->die, instruction);
			struct type type = type_of(&variable->die);

			if (number != NO_REGISTER && variable->name && type.class >= CLASS_SIGNED &&
			    type.class <= CLASS_CHARACTER)
				value_add(search,
					  (struct operand_name){ g_strdup(variable->name), type },
					  register_value(search, (struct register_use){ frame, step,
											number }),
					  VALUE_IN_SCOPE, scope);
		}
	}
}

static void values_find_on_path(struct finding *finding)
{
	g_autoptr(GHashTable) registers =
		g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref);
	struct value_search search = { .finding = finding, .registers = registers };

	finding->values = array_new(struct tested_value);
	g_array_set_clear_func(finding->values, (GDestroyNotify)value_clear);
	if (finding->kind != FINDING_TEST || !finding->frame->function->debuginfo->described)
		return;
	search_interpret(&search);
	if (finding->comparison != MAP_NONE) {
		comparison_follow(&search, finding->comparison);
		variables_note(&search, finding->comparison);
	}
	settings_find(&search);
}

static bool values_hold(const GArray *values, const struct tested_value *wanted)
{
	array_each (struct tested_value, value, values)
		if (g_str_equal(value->name, wanted->name) && !g_strcmp0(value->text, wanted->text))
			return true;
	return false;
}

void tested_values_find(struct finding *finding)
{
	values_find_on_path(finding);
	/* Only what holds on every path to this test is known. */
	for (guint i = 0; i < finding->alternatives->len; i++) {
		struct finding *other = finding->alternatives->pdata[i];

		if (!findings_coincide(finding, other))
			continue;
		values_find_on_path(other);
		for (guint j = finding->values->len; j-- > 0;)
			if (!values_hold(other->values,
					 &g_array_index(finding->values, struct tested_value, j)))
				g_array_remove_index(finding->values, j);
	}
}
