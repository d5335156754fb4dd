#include "why/operand_names.h"

#define MAX_LINKS 6 /* in a chain such as a->b->c, with the copies between */

static struct operand_name memory_name_within(const struct call_frame *frame, uint32_t step,
					      const struct operand *memory, int links);

uint32_t register_writer(const struct call_frame *frame, uint32_t step, uint8_t number)
{
	while (step-- > 0)
		if (step_writes(frame, step, number))
			return step;
	return MAP_NONE;
}

static uint32_t scope_parent(const struct kernel_function *function, uint32_t scope)
{
	return function_info_scope(function->debuginfo, scope)->call.scope;
}

uint32_t scope_named_at(const struct kernel_function *function, uint32_t instruction,
			const char *name)
{
	uint32_t scope = function_place(function, instruction).scope;

	while (scope != MAP_NONE &&
	       g_strcmp0(function_info_scope_name(function->debuginfo, scope), name) != 0)
		scope = scope_parent(function, scope);
	return scope;
}

static bool scope_is_in_header(const struct kernel_function *function, uint32_t scope)
{
	const struct source_file *file =
		function_info_scope(function->debuginfo, scope)->declared.file;

	return file && g_str_has_suffix(file->path, ".h");
}

/* The variables that a register holds, from the innermost scope out, and those of headers last. */
static GArray *register_variables(const struct kernel_function *function, uint32_t instruction,
				  uint8_t number)
{
	GArray *found = array_new(struct variable);
	guint preferred = 0;

	for (uint32_t scope = function_place(function, instruction).scope; scope != MAP_NONE;
	     scope = scope_parent(function, scope)) {
		g_autoptr(GArray) variables = variables_of_scope(function->debuginfo, scope);

		array_each (struct variable, variable, variables)
			if (variable->name && !variable_is_machinery(variable) &&
			    !g_str_has_prefix(variable->name, "_") &&
			    variable_register(function, &variable->die, instruction) == number)
				g_array_insert_vals(found,
						    scope_is_in_header(function, scope)
							    ? found->len
							    : preferred++,
						    variable, 1);
	}
	return found;
}

struct operand_name register_name(const struct call_frame *frame, uint32_t step, uint8_t number)
{
	g_autoptr(GArray) variables =
		register_variables(frame->function, frame_step(frame, step)->instruction, number);

	array_each (struct variable, variable, variables) {
		g_autoptr(GString) name = g_string_new(variable->name);
		struct type type = type_of(&variable->die);

		/* A structure of one member, such as a kuid_t, fits in a register. */
		if (type.size <= 8 && type_find_scalar(&type, 0, type.size, name))
			return (struct operand_name){ g_string_free(g_steal_pointer(&name), FALSE),
						      type };
	}
	return (struct operand_name){ 0 };
}

/* Names what is at an offset from the pointer `name`. */
static struct operand_name pointee_name(const char *name, struct type pointer, int64_t offset,
					uint8_t size)
{
	g_autoptr(GString) path = g_string_new(NULL);
	struct type type =
		pointer.class == CLASS_POINTER ? type_inside(&pointer) : (struct type){ 0 };

	if (!name || offset < 0 || !type_find_scalar(&type, offset, size, path))
		return (struct operand_name){ 0 };
	if (*path->str == '.')
		return (struct operand_name){ g_strconcat(name, "->", path->str + 1, NULL), type };
	return (struct operand_name){ path->len ? g_strconcat("(*", name, ")", path->str, NULL)
						: g_strconcat("*", name, NULL),
				      type };
}

static struct operand_name pointee_of_variables(const struct call_frame *frame, uint32_t step,
						const struct operand *memory)
{
	g_autoptr(GArray) variables = register_variables(
		frame->function, frame_step(frame, step)->instruction, memory->base);
	struct operand_name name = { 0 };

	array_each (struct variable, variable, variables)
		if (!name.text)
			name = pointee_name(variable->name, type_of(&variable->die), memory->number,
					    memory->size);
	return name;
}

/* The base register has no variable, so it is named after what the step `writer` put in it. */
static struct operand_name pointee_of_writer(const struct call_frame *frame, uint32_t writer,
					     struct operand memory, int links)
{
	const struct kernel_function *function = frame->function;
	uint32_t instruction = frame_step(frame, writer)->instruction;
	const struct operation *operation = &function->operations[instruction];
	const struct operand *from = operation_source(operation, memory.base);
	uint32_t current = scope_named_at(function, instruction, "get_current");

	if (current != MAP_NONE)
		return pointee_name(
			"current", type_of(&function_info_scope(function->debuginfo, current)->die),
			memory.number, memory.size);
	if (operation->kind == OPERATION_MOVE && from->kind == OPERAND_MEMORY) {
		struct operand_name pointer = memory_name_within(frame, writer, from, links + 1);
		struct operand_name name =
			pointee_name(pointer.text, pointer.type, memory.number, memory.size);

		g_free(pointer.text);
		return name;
	}
	if (operation->kind == OPERATION_ADD && from->kind == OPERAND_NUMBER &&
	    operand_is_plain_register(&operation->left)) {
		memory.base = operation->left.base;
		memory.number += from->number;
	} else if ((operation->kind == OPERATION_MOVE && operand_is_plain_register(from)) ||
		   (operation->kind == OPERATION_ADDRESS && from->index == NO_REGISTER)) {
		memory.base = from->base;
		memory.number += from->number;
	} else {
		return (struct operand_name){ 0 };
	}
	return memory_name_within(frame, writer, &memory, links + 1);
}

static struct operand_name memory_name_within(const struct call_frame *frame, uint32_t step,
					      const struct operand *memory, int links)
{
	const struct kernel_function *function = frame->function;
	struct operand_name name = { 0 };

	if (memory->is_global) {
		name.text = global_name(function, memory->number, memory->size, &name.type);
		return name;
	}
	if (links > MAX_LINKS || memory->base == NO_REGISTER || memory->index != NO_REGISTER)
		return name;
	name.text = local_name(function, frame_step(frame, step)->instruction, memory, &name.type);
	if (name.text || memory->base == function->code->semantics->stack)
		return name;

	uint32_t writer = register_writer(frame, step, memory->base);

	/* DWARF may describe the register for only a part of the time that it keeps its value. */
	name = pointee_of_variables(frame, step, memory);
	if (!name.text)
		name = pointee_of_variables(frame, writer == MAP_NONE ? 0 : writer + 1, memory);
	if (name.text || writer == MAP_NONE || frame_step(frame, writer)->gap)
		return name;
	return pointee_of_writer(frame, writer, *memory, links);
}

struct operand_name memory_name(const struct call_frame *frame, uint32_t step,
				const struct operand *memory)
{
	return frame->function->debuginfo->described ? memory_name_within(frame, step, memory, 0)
						     : (struct operand_name){ 0 };
}
