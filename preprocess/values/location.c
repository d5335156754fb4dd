#include "preprocess/values/location.h"

#include <dwarf.h>
#include <string.h>

#include "preprocess/values/convention.h"
#include "preprocess/values/dwarf_expression.h"
#include "preprocess/values/global.h"

/* GCC keeps the views that each entry of a location list begins and ends at in a second list. */
struct views {
	const uint8_t *at, *end;
};

static Elf_Data *list_section(Dwarf_CU *unit)
{
	Elf *elf = dwarf_getelf(dwarf_cu_getdwarf(unit));
	Dwarf_Half version = 0;
	GElf_Shdr header;
	size_t names;

	if (dwarf_cu_info(unit, &version, NULL, NULL, NULL, NULL, NULL, NULL) != 0 ||
	    elf_getshdrstrndx(elf, &names) != 0)
		return NULL;
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		const char *name = gelf_getshdr(section, &header)
					   ? elf_strptr(elf, names, header.sh_name)
					   : NULL;
		const char *kind =
			name && strstr(name, ".rela") != name ? strstr(name, "debug_loc") : NULL;

		/* libdw has unpacked it by now. */
		if (kind && !!strstr(kind, "loclists") == (version >= 5))
			return elf_getdata(section, NULL);
	}
	return NULL;
}

static struct views views_of(Dwarf_Die *die)
{
	Dwarf_Attribute attribute;
	Dwarf_Word offset;
	Elf_Data *data;

	if (dwarf_formudata(dwarf_attr(die, DW_AT_GNU_locviews, &attribute), &offset) != 0 ||
	    !(data = list_section(attribute.cu)) || !data->d_buf || offset > data->d_size)
		return (struct views){ NULL, NULL };
	return (struct views){ (uint8_t *)data->d_buf + offset,
			       (uint8_t *)data->d_buf + data->d_size };
}

static uint32_t views_take(struct views *views)
{
	uint32_t view = 0;

	for (unsigned int shift = 0; views->at != views->end && shift < 32; shift += 7) {
		view |= (uint32_t)(*views->at & 0x7f) << shift;
		if (!(*views->at++ & 0x80))
			break;
	}
	return view;
}

/* The expression of a location list that holds at the view. */
static bool list_choose(Dwarf_Attribute *list, Dwarf_Die *die, uint64_t address, uint32_t view,
			Dwarf_Op **ops, size_t *count)
{
	struct views views = views_of(die);
	Dwarf_Addr base, start, end;

	for (ptrdiff_t next = 0;
	     (next = dwarf_getlocations(list, next, &base, &start, &end, ops, count)) > 0;) {
		uint32_t first = views_take(&views), after = views_take(&views);

		if ((start < address || (start == address && first <= view)) &&
		    (address < end || (address == end && view < after)))
			return true;
	}
	return false;
}

static struct storage storage_absent(const struct program_point *program_point, const char *reason)
{
	return storage_of_value(term_absent(program_point->pool, reason), UINT64_MAX);
}

static bool is_list(Dwarf_Attribute *location)
{
	unsigned int form = dwarf_whatform(location);

	return form == DW_FORM_sec_offset || form == DW_FORM_loclistx || form == DW_FORM_data4 ||
	       form == DW_FORM_data8;
}

static struct evaluation location_evaluate(const struct program_point *program_point,
					   Dwarf_Attribute *location, Dwarf_Die *die)
{
	const struct frame_facts *frame = program_point->frame;
	uint64_t entry = frame->graph->debuginfo->entry;
	struct type type = type_of(die);
	Dwarf_Op *ops = NULL;
	size_t count = 0;
	bool found;

	if (dwarf_whatattr(location) == DW_AT_const_value)
		return (struct evaluation){ .storage = evaluate_constant(program_point, location,
									 &type) };
	if (!is_list(location))
		found = dwarf_getlocation(location, &ops, &count) == 0;
	else /* The lists of parameters may start after the room that is left for ftrace. */
		found = list_choose(location, die, program_point->address, program_point->view,
				    &ops, &count) ||
			(program_point->address == entry &&
			 frame_skip_inert(frame, entry) != entry &&
			 dwarf_tag(die) == DW_TAG_formal_parameter &&
			 program_point->place.scope == 0 &&
			 list_choose(location, die, frame_skip_inert(frame, entry), 0, &ops,
				     &count));
	return evaluate_location(program_point, location, ops, found ? count : 0, &type);
}

/* A line that comes round again, as that of a `for` does, has code after that of later lines. */
static bool line_is_revisited(const struct program_point *program_point,
			      const struct variable *variable)
{
	const struct function_info *debuginfo = program_point->frame->graph->debuginfo;
	Dwarf_Die block = variable->block;

	for (uint32_t i = address_search(debuginfo->rows, program_point->address);
	     block.addr && !program_point->frame->optimised && i-- > 0;) {
		const struct row *row = function_info_row(debuginfo, i);

		if (dwarf_haspc(&block, row->address) <= 0)
			break;
		if (row->place.scope == program_point->place.scope &&
		    row->place.line > variable->line)
			return true;
	}
	return false;
}

/* A clone, or a function that says so, has a convention of its own. */
static bool convention_holds(const struct program_point *program_point)
{
	const struct function_info *debuginfo = program_point->frame->graph->debuginfo;

	return program_point->place.scope == 0 &&
	       frame_is_at_entry(program_point->frame, program_point->address) &&
	       !strchr(debuginfo->symbol, '.') &&
	       !dwarf_hasattr_integrate(&function_info_scope(debuginfo, 0)->die,
					DW_AT_calling_convention);
}

/* The list of a parameter may start some way into the function, as GCC's does for a struct. */
static bool list_starts_late(const struct program_point *program_point,
			     const struct variable *variable, const struct storage *found)
{
	return variable->is_parameter && found->count == 1 &&
	       found->pieces->term->kind == TERM_ABSENT && convention_holds(program_point) &&
	       !frame_has_private_convention(program_point->frame) &&
	       !frame_loops_before(program_point->frame, program_point->address);
}

/* A location without ranges claims the whole scope, even before anything has been put there. */
static struct storage storage_if_written(const struct program_point *program_point,
					 const struct variable *variable,
					 const struct evaluation *found)
{
	const struct frame_facts *frame = program_point->frame;
	const struct function_info *debuginfo = frame->graph->debuginfo;
	Dwarf_Die *function = &function_info_scope(debuginfo, 0)->die, die = variable->die;
	bool doubtful = found->in_register && frame->untracked;
	bool is_copied =
		found->in_own_frame || doubtful || (found->in_register && !frame->optimised);

	if (!variable->is_parameter) {
		if (!found->is_static && program_point->place.line == variable->line &&
		    !line_is_revisited(program_point, variable))
			doubtful = true;
	} else if (program_point->place.scope != 0) {
		doubtful |=
			is_copied && frame->optimised &&
			program_point->address ==
				function_info_scope(debuginfo, program_point->place.scope)->entry;
	} else if (is_copied && program_point->address - debuginfo->entry <
					frame->prologue_end - debuginfo->entry) {
		if (convention_holds(program_point))
			return convention_parameter(frame->abi, program_point->pool, function,
						    &die);
		doubtful = true;
	}
	return doubtful ? storage_absent(program_point, ABSENT_OPTIMISED) : found->storage;
}

struct storage location_of_variable(const struct program_point *program_point,
				    const struct variable *variable)
{
	const struct function_info *debuginfo = program_point->frame->graph->debuginfo;
	Dwarf_Die die = variable->die;
	Dwarf_Attribute attribute;
	bool has_location = dwarf_attr_integrate(&die, DW_AT_location, &attribute);

	/* A variable whose only known value is a constant is said to have it from the start. */
	if (!has_location && dwarf_attr_integrate(&die, DW_AT_const_value, &attribute))
		return !variable->is_global && variable_is_set_later(variable, debuginfo,
								     &program_point->place)
			       ? storage_absent(program_point, ABSENT_OPTIMISED)
			       : location_evaluate(program_point, &attribute, &die).storage;

	const struct term *address =
		variable->is_global
			? global_address(debuginfo->object, program_point->pool, &die, has_location)
			: NULL;

	if (address)
		return storage_in_memory(address, 0);
	if (!has_location)
		return storage_absent(program_point, ABSENT_OPTIMISED);

	struct evaluation found = location_evaluate(program_point, &attribute, &die);

	if (is_list(&attribute) && list_starts_late(program_point, variable, &found.storage))
		return convention_parameter(program_point->frame->abi, program_point->pool,
					    &function_info_scope(debuginfo, 0)->die, &die);
	if (variable->is_global || is_list(&attribute))
		return found.storage;
	return storage_if_written(program_point, variable, &found);
}

struct storage location_of_target(const struct program_point *program_point,
				  const struct piece *pointer)
{
	Dwarf_Die die = pointer->target;
	Dwarf_Attribute attribute;

	if (!dwarf_attr_integrate(&die, DW_AT_location, &attribute) &&
	    !dwarf_attr_integrate(&die, DW_AT_const_value, &attribute))
		return storage_absent(program_point, ABSENT_OPTIMISED);
	return location_evaluate(program_point, &attribute, &die).storage;
}
