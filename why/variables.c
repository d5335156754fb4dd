#include "why/variables.h"

#include <inttypes.h>

#include "preprocess/values/die.h"

uint8_t variable_register(const struct kernel_function *function, Dwarf_Die *variable,
			  uint32_t instruction)
{
	const struct semantics *semantics = function->code->semantics;
	Dwarf_Attribute attribute;
	Dwarf_Op *location;
	size_t length;

	if (!dwarf_attr(variable, DW_AT_location, &attribute) ||
	    dwarf_getlocation_addr(&attribute,
				   disassembly_at(function->disassembly, instruction)->address,
				   &location, &length, 1) != 1 ||
	    length != 1)
		return NO_REGISTER;
	for (uint8_t i = 0; i < semantics->register_count; i++)
		if (location->atom == DW_OP_reg0 + semantics->dwarf_registers[i])
			return i;
	return NO_REGISTER;
}

bool parameter_find(const struct kernel_function *function, unsigned int index, Dwarf_Die *die)
{
	if (!function->debuginfo->described)
		return false;
	for (*die = die_child(&function_info_scope(function->debuginfo, 0)->die); die->addr;
	     *die = die_next(*die))
		if (dwarf_tag(die) == DW_TAG_formal_parameter && index-- == 0)
			return true;
	return false;
}

static bool member_enter(struct type *type, const char *name, bool big_endian, uint64_t *offset)
{
	if (type->class != CLASS_RECORD)
		return false;

	g_autoptr(GArray) members = type_members(type, big_endian);

	array_each (struct member, member, members) {
		if (g_strcmp0(member->name, name) != 0)
			continue;
		*offset += member->bit_offset / 8;
		*type = type_of(&member->die);
		return true;
	}
	return false;
}

bool parameter_member_offset(const struct kernel_function *function, unsigned int index,
			     const char *path, uint64_t *offset)
{
	g_auto(GStrv) names = g_strsplit(path, ".", 0);
	Dwarf_Die parameter;

	if (!parameter_find(function, index, &parameter))
		return false;

	struct type type = type_of(&parameter);

	if (type.class != CLASS_POINTER)
		return false;
	type = type_inside(&type);
	*offset = 0;
	for (char **name = names; *name; name++)
		if (!member_enter(&type, *name, function->debuginfo->object->big_endian, offset))
			return false;
	return true;
}

static bool location_constant(const struct kernel_function *function, uint32_t scope,
			      Dwarf_Die *variable, uint64_t *value)
{
	Dwarf_Attribute attribute;
	Dwarf_Addr base, start, end;
	Dwarf_Op *location;
	size_t length;

	if (dwarf_attr(variable, DW_AT_const_value, &attribute))
		return attribute_constant(&attribute, value);
	if (!function_info_scope(function->debuginfo, scope)->depth ||
	    !dwarf_attr(variable, DW_AT_location, &attribute) ||
	    dwarf_getlocations(&attribute, 0, &base, &start, &end, &location, &length) <= 0 ||
	    length != 2 || location[1].atom != DW_OP_stack_value || location->atom < DW_OP_lit0 ||
	    location->atom > DW_OP_lit31)
		return false;
	*value = location->atom - DW_OP_lit0;
	return true;
}

bool parameter_constant(const struct kernel_function *function, uint32_t scope, const char *name,
			uint64_t *value)
{
	g_autoptr(GArray) variables = variables_of_scope(function->debuginfo, scope);

	array_each (struct variable, variable, variables)
		if (variable->is_parameter && !g_strcmp0(variable->name, name))
			return location_constant(function, scope, &variable->die, value);
	return false;
}

static bool record_find_scalar(struct type *type, uint64_t offset, uint64_t size, GString *path)
{
	g_autoptr(GArray) members = type_members(type, G_BYTE_ORDER == G_BIG_ENDIAN);
	size_t length = path->len;

	array_each (struct member, member, members) {
		struct type inner = type_of(&member->die);
		uint64_t start = member->bit_offset / 8;

		if (member->bits || offset < start || offset - start >= inner.size)
			continue;
		/* The only member of a wrapper, such as atomic_t, adds nothing to the name. */
		if (members->len > 1 || inner.size != type->size || !length)
			g_string_append_printf(path, ".%s", member->name);
		if (type_find_scalar(&inner, offset - start, size, path)) {
			*type = inner;
			return true;
		}
		g_string_truncate(path, length);
	}
	return false;
}

bool type_find_scalar(struct type *type, uint64_t offset, uint64_t size, GString *path)
{
	if (type->class == CLASS_RECORD)
		return record_find_scalar(type, offset, size, path);
	if (type->class != CLASS_ARRAY)
		return type->class != CLASS_NONE && !offset && type->size == size;
	*type = type_inside(type);
	if (!type->size)
		return false;
	g_string_append_printf(path, "[%" PRIu64 "]", offset / type->size);
	return type_find_scalar(type, offset % type->size, size, path);
}

const char *type_enumerator(const struct type *type, int64_t number)
{
	Dwarf_Die die = type->die;
	Dwarf_Attribute attribute;
	uint64_t value;

	for (die = type_is_enum(type) ? die_child(&die) : (Dwarf_Die){ 0 }; die.addr;
	     die = die_next(die))
		if (dwarf_attr(&die, DW_AT_const_value, &attribute) &&
		    attribute_constant(&attribute, &value) && (int64_t)value == number)
			return dwarf_diename(&die);
	return NULL;
}

static char *variable_part_name(Dwarf_Die *variable, uint64_t offset, uint8_t size,
				struct type *type)
{
	g_autoptr(GString) name = g_string_new(dwarf_diename(variable));

	*type = type_of(variable);
	return name->len && offset < type->size && type_find_scalar(type, offset, size, name)
		       ? g_string_free(g_steal_pointer(&name), FALSE)
		       : NULL;
}

/* 0 if it has none in this file. */
static uint64_t global_address(struct object *object, Dwarf_Die *variable)
{
	const struct symbol *symbol;
	Dwarf_Attribute attribute;
	Dwarf_Op *location;
	size_t length;

	if (dwarf_attr(variable, DW_AT_location, &attribute))
		return dwarf_getlocation(&attribute, &location, &length) == 0 && length == 1 &&
				       location->atom == DW_OP_addr
			       ? location->number
			       : 0;
	symbol = dwarf_hasattr(variable, DW_AT_external) && dwarf_diename(variable)
			 ? object_symbol_named(object, dwarf_diename(variable))
			 : NULL;
	return symbol ? symbol->address : 0;
}

char *global_name(const struct kernel_function *function, uint64_t address, uint8_t size,
		  struct type *type)
{
	Dwarf_Die unit = function->debuginfo->unit;
	char *name = NULL;

	for (Dwarf_Die die = die_child(&unit); die.addr && !name; die = die_next(die)) {
		uint64_t start = dwarf_tag(&die) == DW_TAG_variable
					 ? global_address(function->debuginfo->object, &die)
					 : 0;

		if (start && start <= address)
			name = variable_part_name(&die, address - start, size, type);
	}
	return name;
}

/* GCC makes it so, and clang does not. */
static bool frame_base_is_cfa(const struct kernel_function *function)
{
	Dwarf_Attribute attribute;
	Dwarf_Op *base;
	size_t length;

	return dwarf_attr(&function_info_scope(function->debuginfo, 0)->die, DW_AT_frame_base,
			  &attribute) &&
	       dwarf_getlocation(&attribute, &base, &length) == 0 && length == 1 &&
	       base->atom == DW_OP_call_frame_cfa;
}

/* Where a variable is in memory, as a distance from a register that is named as DWARF does. */
static bool variable_displacement(const struct kernel_function *function, Dwarf_Die *variable,
				  uint32_t instruction, int base, int64_t *displacement)
{
	Dwarf_Attribute attribute;
	struct cfi_rule rule;
	Dwarf_Op *location;
	size_t length;

	if (!dwarf_attr(variable, DW_AT_location, &attribute) ||
	    dwarf_getlocation_addr(&attribute,
				   disassembly_at(function->disassembly, instruction)->address,
				   &location, &length, 1) != 1 ||
	    length != 1)
		return false;
	*displacement = (int64_t)location->number;
	if (location->atom != DW_OP_fbreg)
		return location->atom == DW_OP_breg0 + base &&
		       base == function->code->arch->abi.stack_pointer;
	if (!function_frame_rule(function, instruction, &rule) || rule.base != base)
		return false;
	*displacement += rule.offset;
	return frame_base_is_cfa(function);
}

char *local_name(const struct kernel_function *function, uint32_t instruction,
		 const struct operand *memory, struct type *type)
{
	int base = function->code->semantics->dwarf_registers[memory->base];
	char *name = NULL;
	int64_t start;

	for (uint32_t scope = function_place(function, instruction).scope;
	     scope != MAP_NONE && !name;
	     scope = function_info_scope(function->debuginfo, scope)->call.scope) {
		g_autoptr(GArray) variables = variables_of_scope(function->debuginfo, scope);

		array_each (struct variable, variable, variables)
			if (!name && variable_displacement(function, &variable->die, instruction,
							   base, &start))
				name = variable_part_name(&variable->die, memory->number - start,
							  memory->size, type);
	}
	return name;
}
