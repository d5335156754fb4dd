#include "why/error_variables.h"

#include <inttypes.h>

#include "why/store_search.h"
#include "why/variables.h"

#define ERRNO_SIZE 4

/* The C library reaches errno by an offset from the thread pointer, and others by its address. */
struct errno_place {
	const struct kernel_function *locator; /* __errno_location(), or NULL */
	uint64_t slot;			       /* in its file: the word that holds the offset */
	uint64_t offset, address;	       /* 0 until the call has used them */
};

static const struct operation *hit_operation(const struct trace_event *hit)
{
	return &hit->function->operations[hit->instruction];
}

static void errno_place_locate(struct errno_place *place, struct kernel_code *code)
{
	place->locator = code_function_in_process(code, "__errno_location");
	for (uint32_t i = 0; place->locator && i < place->locator->count && !place->slot; i++)
		if (place->locator->operations[i].from.is_global)
			place->slot = place->locator->operations[i].from.number;
}

static struct errno_place errno_place_find(struct kernel_code *code, const GArray *events)
{
	struct errno_place place = { 0 };

	errno_place_locate(&place, code);
	for (uint32_t i = 0; place.slot && i + 1 < events->len; i++) {
		const struct trace_event *hit = event_at(events, i), *next = hit + 1;

		if (!hit->function ||
		    hit->function->debuginfo->object != place.locator->debuginfo->object)
			continue;

		const struct operation *load = hit_operation(hit);

		if (hit->function == place.locator &&
		    disassembly_at(hit->function->disassembly, hit->instruction)->kind ==
			    INSTRUCTION_RETURN)
			place.address = hit->result;
		else if (load->kind == OPERATION_MOVE && load->from.is_global &&
			 (uint64_t)load->from.number == place.slot && next->function &&
			 next->sample)
			place.offset = next->sample->registers[load->to.base];
	}
	return place;
}

static bool store_is_to_errno(const struct trace_event *hit, const struct errno_place *place)
{
	const struct operand *to = &hit_operation(hit)->to;
	uint64_t address = to->base == NO_REGISTER ? 0 : operand_address(to, hit->sample);

	return address && to->size == ERRNO_SIZE &&
	       (address == place->offset || address == place->address);
}

/* Fills in the name and the text, if the store is to a global with a name such as `lib_error`. */
static void global_describe(const struct trace_event *hit, struct error_variable *variable)
{
	const struct operand *to = &hit_operation(hit)->to;
	struct type type;
	g_autofree char *name = to->is_global && hit->function->debuginfo->described
					? global_name(hit->function, to->number, to->size, &type)
					: NULL;

	if (!name || type.class == CLASS_POINTER ||
	    !g_regex_match_simple("err(or|no|_?code)?$", name, G_REGEX_RAW | G_REGEX_CASELESS, 0))
		return;
	variable->name = g_steal_pointer(&name);
	variable->text = g_strdup(type_enumerator(&type, variable->number))
				 ?: g_strdup_printf("%" PRId64, variable->number);
}

/* Functions such as free() put errno back as it was. Gives the store that first made it so. */
static uint32_t errno_first_store(const GArray *events, const struct errno_place *place,
				  const struct error_variable *last)
{
	uint32_t first = last->event;
	int64_t number;

	for (uint32_t i = first; i-- > 0;) {
		if (!hit_stored_number(event_at(events, i), &number) ||
		    !store_is_to_errno(event_at(events, i), place))
			continue;
		if (number != last->number)
			break;
		first = i;
	}
	return first;
}

void error_variables_find(struct kernel_code *code, const GArray *events, GArray *variables)
{
	struct errno_place place = errno_place_find(code, events);
	bool has_errno = false, has_global = false;

	for (uint32_t i = events->len; i-- > 0 && !(has_errno && has_global);) {
		const struct trace_event *hit = event_at(events, i);
		struct error_variable variable = { .event = i };

		if (!hit_stored_number(hit, &variable.number))
			continue;
		if (!has_errno && store_is_to_errno(hit, &place)) {
			variable.name = g_strdup("errno");
			variable.text = g_strdup(errno_name((int)variable.number).text);
			variable.event = errno_first_store(events, &place, &variable);
			has_errno = true;
		} else if (!has_global) {
			global_describe(hit, &variable);
			has_global = variable.name;
		}
		/* Zero is no error, and hides any earlier one. */
		if (variable.name && variable.number)
			array_append(variables, &variable);
		else
			error_variable_clear(&variable);
	}
}
