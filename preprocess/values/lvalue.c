#include "preprocess/values/lvalue.h"

#include <string.h>

#include "preprocess/values/convention.h"
#include "preprocess/values/current_task.h"
#include "preprocess/values/global.h"

struct resolver {
	const struct expression *expression;
	const struct surroundings *around;
	const struct function_info *debuginfo;
	const struct abi *abi;
	GPtrArray *pool;
	GError **error;
};

#define resolver_fail(resolver, where, ...)                                              \
	caret_fail((resolver)->error, ERROR_FAILED, (resolver)->expression->text, where, \
		   __VA_ARGS__)

static struct object *object_of(const struct surroundings *around)
{
	return around->program_point.frame->graph->debuginfo->object;
}

static struct storage storage_absent(const struct surroundings *around, const char *reason)
{
	return storage_of_value(term_absent(around->program_point.pool, reason), UINT64_MAX);
}

const struct term *lvalue_read(const struct lvalue *lvalue, unsigned int bits,
			       const struct surroundings *around)
{
	const struct piece *first = lvalue->storage.pieces;

	/* The kernel takes the low end of a register, whatever the byte order. */
	if (lvalue->is_raw && first->kind == PIECE_VALUE)
		return first->term;
	return storage_read(&lvalue->storage, lvalue->offset, bits, object_of(around)->big_endian);
}

const struct term *lvalue_memory(const struct lvalue *lvalue)
{
	uint64_t offset = lvalue->offset;
	const struct piece *piece = storage_piece_at(&lvalue->storage, &offset);

	if (piece && piece->term->kind == TERM_ABSENT)
		return piece->term;
	if (!piece || piece->kind != PIECE_MEMORY || lvalue->bits)
		return term_absent(lvalue->storage.pieces->term->pool, ABSENT_OPTIMISED);
	return term_load(term_add(piece->term, offset / 8), 64, piece->flags);
}

struct lvalue lvalue_pointee(const struct lvalue *pointer, unsigned int flags,
			     const struct surroundings *around)
{
	uint64_t offset = pointer->offset;
	const struct piece *piece = storage_piece_at(&pointer->storage, &offset);
	struct lvalue pointee = { .is_raw = pointer->type.class != CLASS_POINTER &&
					    pointer->type.class != CLASS_REFERENCE };
	unsigned int bits = pointer->is_raw ? 64 : pointer->bits ?: 8 * pointer->type.size;

	if (!pointee.is_raw)
		pointee.type = type_inside(&pointer->type);
	if (piece && piece->kind == PIECE_POINTER) {
		pointee.storage = location_of_target(&around->program_point, piece);
		pointee.offset = 8 * piece->offset;
		return pointee;
	}
	if (object_of(around)->kind == OBJECT_USER)
		flags &= ~LOAD_USER;
	pointee.storage = storage_in_memory(term_bits(lvalue_read(pointer, bits, around), 0, bits),
					    flags | LOAD_MAY_FAULT);
	return pointee;
}

static struct lvalue lvalue_settle(struct lvalue lvalue, const struct surroundings *around)
{
	return lvalue.type.class == CLASS_REFERENCE ? lvalue_pointee(&lvalue, 0, around) : lvalue;
}

struct lvalue lvalue_of_variable(const struct variable *variable, const struct surroundings *around)
{
	Dwarf_Die die = variable->die;
	struct lvalue lvalue = { .type = type_of(&die) };

	lvalue.storage = location_of_variable(&around->program_point, variable);
	return lvalue_settle(lvalue, around);
}

struct lvalue lvalue_member(const struct lvalue *record, const struct member *member,
			    const struct surroundings *around)
{
	Dwarf_Die die = member->die;

	return lvalue_settle(
		(struct lvalue){ .storage = member->is_virtual
						    ? storage_absent(around, ABSENT_UNREACHABLE)
						    : record->storage,
				 .offset = record->offset + member->bit_offset,
				 .bits = member->bits,
				 .type = type_of(&die) },
		around);
}

void lvalue_complete(struct lvalue *record, const struct surroundings *around)
{
	type_complete(&record->type, object_of(around), around->types);
}

bool surroundings_find_type(const struct surroundings *around, const char *name,
			    enum type_choice choice, struct type *type)
{
	const struct function_info *debuginfo = around->program_point.frame->graph->debuginfo;
	Dwarf_Die unit = debuginfo->unit;

	if (type_lookup(debuginfo->object, debuginfo->described ? &unit : NULL, name, choice,
			around->types, type))
		return true;

	struct object *kernel = debuginfo->object->kind == OBJECT_MODULE
					? finder_object(around->finder, NULL, NULL)
					: NULL;

	return kernel && type_lookup(kernel, NULL, name, choice, around->types, type);
}

static bool member_find(struct lvalue *record, const char *name, const struct surroundings *around,
			GPtrArray *names)
{
	lvalue_complete(record, around);

	g_autoptr(GArray) members = type_members(&record->type, object_of(around)->big_endian);

	array_each (struct member, member, members) {
		if (g_str_equal(member->name, name)) {
			*record = lvalue_member(record, member, around);
			return true;
		}
		if (names)
			g_ptr_array_add(names, (char *)member->name);
	}
	return false;
}

struct lvalue lvalue_follow(const struct lvalue *lvalue, const char *member,
			    const struct surroundings *around)
{
	struct lvalue record =
		lvalue->type.class == CLASS_POINTER ? lvalue_pointee(lvalue, 0, around) : *lvalue;

	if (record.type.class == CLASS_RECORD && member_find(&record, member, around, NULL))
		return record;
	return (struct lvalue){ .storage = storage_absent(around, ABSENT_UNREACHABLE) };
}

static bool root_member_of_this(const struct resolver *resolver, struct lvalue *lvalue,
				const struct viewpoint *viewpoint)
{
	enum visibility visibility;
	const struct variable *self =
		variables_find(resolver->around->variables, "this", viewpoint, &visibility);
	struct lvalue pointer, object;

	if (!self)
		return false;
	pointer = lvalue_of_variable(self, resolver->around);
	object = lvalue_pointee(&pointer, 0, resolver->around);
	if (object.type.class != CLASS_RECORD ||
	    !member_find(&object, resolver->expression->root_name, resolver->around, NULL))
		return false;
	*lvalue = object;
	return true;
}

static bool root_has_returned(const struct resolver *resolver)
{
	const struct expression *expression = resolver->expression;

	(void)resolver_fail(resolver, expression->root_at,
			    "%s is gone once the function has returned", expression->root_name);
	caret_advise(resolver->error,
		     "a return has $retval and globals; add -L '%s:0 %s' for the rest",
		     function_info_scope_name(resolver->debuginfo, 0), expression->body);
	return false;
}

static bool root_variable(const struct resolver *resolver, struct lvalue *lvalue)
{
	const struct surroundings *around = resolver->around;
	const char *name = resolver->expression->root_name;
	struct viewpoint viewpoint = { resolver->debuginfo, around->program_point.place,
				       around->program_point.address };
	enum visibility visibility;
	const struct variable *local =
		variables_find(around->variables, name, &viewpoint, &visibility);
	const struct variable *global = NULL;

	if (visibility == INVISIBLE && !around->at_return &&
	    root_member_of_this(resolver, lvalue, &viewpoint))
		return true;
	if (visibility == INVISIBLE)
		global = variables_find_global(name, &viewpoint, local ? REACH_UNIT : around->reach,
					       around->globals);
	if (!global && !local)
		return false;
	/* A static outlasts its scope. */
	if (!global && visibility != UNCERTAIN && variable_is_static(local))
		global = local;
	if (!global && around->at_return)
		return root_has_returned(resolver);
	*lvalue = lvalue_of_variable(global ?: local, around);
	if (!global && visibility != VISIBLE)
		lvalue->storage = storage_absent(around, ABSENT_OPTIMISED);
	return true;
}

static struct lvalue raw_value(const struct term *term)
{
	return (struct lvalue){ .storage = storage_of_value(term, 64), .is_raw = true };
}

static struct lvalue raw_memory(const struct term *address, unsigned int flags)
{
	return (struct lvalue){ .storage = storage_in_memory(address, flags), .is_raw = true };
}

static bool root_current(const struct resolver *resolver, struct lvalue *lvalue)
{
	const struct surroundings *around = resolver->around;
	struct object *kernel = finder_object(around->finder, NULL, NULL);
	const struct term *term =
		kernel ? current_task_term(kernel, resolver->pool, around->cpu) : NULL;
	struct type task;

	if (!term) {
		(void)resolver_fail(resolver, resolver->expression->root_at,
				    "a probe cannot reach current on this kernel");
		caret_advise(resolver->error, "fetch $comm; a filter has comm and common_pid");
		return false;
	}
	*lvalue = raw_value(term);
	if (surroundings_find_type(around, "struct task_struct", TYPE_FIRST, &task))
		*lvalue = (struct lvalue){ .storage = lvalue->storage,
					   .type = type_pointer_to(&task) };
	return true;
}

static bool root_result(const struct resolver *resolver, struct lvalue *lvalue)
{
	const struct function_info *debuginfo = resolver->debuginfo;
	const char *at = resolver->expression->root_at;

	if (!resolver->around->at_return) {
		(void)resolver_fail(resolver, at, "only a return has $retval");
		caret_advise(resolver->error, "write %s%%return as the place",
			     function_info_scope_name(debuginfo,
						      resolver->around->program_point.place.scope));
		return false;
	}
	*lvalue = raw_value(resolver->around->result_pending
				    ? term_absent(resolver->pool, ABSENT_PENDING)
				    : term_source(resolver->pool,
						  resolver->abi->names[resolver->abi->results[0]]));
	/* An assembler describes its functions too, but knows nothing of their types. */
	if (!debuginfo->described || !resolver->around->program_point.frame->is_compiled)
		return true;

	struct type type = type_of(&function_info_scope(debuginfo, 0)->die);

	if (!type.written.addr)
		return resolver_fail(resolver, at, "%s returns nothing",
				     function_info_scope_name(debuginfo, 0));
	*lvalue =
		(struct lvalue){ .storage = convention_result(resolver->abi, resolver->pool, &type),
				 .type = type };
	/* A clone may have been made to return nothing, since no caller looks. */
	if (strstr(debuginfo->symbol, ".isra"))
		lvalue->storage = storage_absent(resolver->around, ABSENT_UNREACHABLE);
	if (resolver->around->result_pending)
		lvalue->storage = storage_absent(resolver->around, ABSENT_PENDING);
	*lvalue = lvalue_settle(*lvalue, resolver->around);
	return true;
}

static bool root_argument(const struct resolver *resolver, struct lvalue *lvalue)
{
	const struct program_point *program_point = &resolver->around->program_point;

	if (resolver->around->at_return)
		return root_has_returned(resolver);
	*lvalue = raw_value(frame_is_at_entry(program_point->frame, program_point->address) &&
					    !program_point->place.scope
				    ? convention_argument(resolver->abi, resolver->pool,
							  resolver->expression->root_number - 1)
				    : term_absent(resolver->pool, ABSENT_OPTIMISED));
	return true;
}

static bool root_register(const struct resolver *resolver, struct lvalue *lvalue)
{
	const char *name = resolver->expression->root_name;
	g_autoptr(GPtrArray) names = g_ptr_array_new();

	for (const char *const *own = resolver->abi->names; *own; own++) {
		/* The kernel leaves out the r of x86's %rdi. */
		if (g_str_equal(*own, name) ||
		    (name[1] == 'r' && g_str_equal(*own + 1, name + 2))) {
			*lvalue = raw_value(term_source(resolver->pool, *own));
			return true;
		}
		g_ptr_array_add(names, (char *)*own);
	}
	(void)resolver_fail(resolver, resolver->expression->root_at,
			    "a probe on this machine has no register %s", name);
	caret_offer(resolver->error, name, "registers", names);
	return false;
}

static bool root_symbol(const struct resolver *resolver, struct lvalue *lvalue)
{
	const struct expression *expression = resolver->expression;
	struct object *object = resolver->debuginfo->object;
	const struct term *address = global_named(object, resolver->pool, expression->root_name);

	if (!address)
		return resolver_fail(resolver, expression->root_at + 1, "%s has no symbol %s",
				     object->name, expression->root_name);
	*lvalue = raw_memory(term_add(address, expression->root_number), 0);
	return true;
}

static bool root_file_offset(const struct resolver *resolver, struct lvalue *lvalue)
{
	const struct function_info *debuginfo = resolver->debuginfo;
	const char *anchor;
	uint64_t entry;

	if (debuginfo->object->kind != OBJECT_USER ||
	    !object_probe_place(debuginfo->object, debuginfo->entry, &anchor, &entry))
		return resolver_fail(resolver, resolver->expression->root_at,
				     "only a program has file offsets");
	*lvalue = raw_memory(
		term_address(resolver->pool,
			     debuginfo->entry - entry + resolver->expression->root_number, NULL),
		0);
	return true;
}

static bool root_resolve(const struct resolver *resolver, struct lvalue *lvalue)
{
	const struct expression *expression = resolver->expression;
	GPtrArray *pool = resolver->pool;

	switch (expression->root) {
	case ROOT_VARIABLE:
		return expression_is_of_current(expression, resolver->debuginfo->object)
			       ? root_current(resolver, lvalue)
			       : root_variable(resolver, lvalue);
	case ROOT_RESULT:
		return root_result(resolver, lvalue);
	case ROOT_ARGUMENT:
		return root_argument(resolver, lvalue);
	case ROOT_REGISTER:
		return root_register(resolver, lvalue);
	case ROOT_SYMBOL:
		return root_symbol(resolver, lvalue);
	case ROOT_FILE_OFFSET:
		return root_file_offset(resolver, lvalue);
	case ROOT_MEMORY:
		*lvalue = raw_memory(term_number(pool, expression->root_number), LOAD_MAY_FAULT);
		return true;
	case ROOT_NUMBER:
		*lvalue = raw_value(term_number(pool, expression->root_number));
		return true;
	case ROOT_STACK:
	case ROOT_TEXT:
		*lvalue = raw_value(term_source(pool, expression->root_name));
		return true;
	default: /* a wildcard is resolved only where it has nothing to stand for */
		return resolver->around->at_return && root_has_returned(resolver);
	}
}

static bool step_refuse(const struct resolver *resolver, const struct lvalue *lvalue,
			const struct path_step *step, const char *lack)
{
	g_autofree char *name = type_name(&lvalue->type);

	if (!lvalue->is_raw)
		return resolver_fail(resolver, step->at, "%s %s", name, lack);
	(void)resolver_fail(resolver, step->at, "this has no known type");
	caret_advise(resolver->error,
		     "give it one, as in ((struct sock *)%%di)->sk_err, or read +OFFSET(...):TYPE");
	return false;
}

static bool step_member(const struct resolver *resolver, struct lvalue *lvalue,
			const struct path_step *step, unsigned int flags)
{
	g_autoptr(GPtrArray) names = g_ptr_array_new();

	if (lvalue->type.class == CLASS_POINTER)
		*lvalue = lvalue_pointee(lvalue, flags, resolver->around);
	else if (lvalue->type.class == CLASS_ARRAY && step->at[-1] == '>')
		lvalue->type = type_inside(&lvalue->type);
	if (lvalue->type.class != CLASS_RECORD)
		return step_refuse(resolver, lvalue, step, "has no members");
	if (member_find(lvalue, step->name, resolver->around, names))
		return true;
	if (!lvalue->type.size && !names->len)
		return step_refuse(resolver, lvalue, step, "is not defined in the debuginfo");

	g_autofree char *lack = g_strdup_printf("has no member %s", step->name);

	step_refuse(resolver, lvalue, step, lack);
	caret_offer(resolver->error, step->name, "members", names);
	return false;
}

static bool step_index(const struct resolver *resolver, struct lvalue *lvalue,
		       const struct path_step *step, unsigned int flags)
{
	struct lvalue whole = *lvalue;
	struct piece *first = lvalue->storage.pieces;

	if (whole.type.class != CLASS_POINTER && whole.type.class != CLASS_ARRAY)
		return step_refuse(resolver, &whole, step, "is neither a pointer nor an array");
	/* One element may stand for many at the end of a struct. */
	if (whole.type.length > 1 && step->number >= whole.type.length)
		return step_refuse(resolver, &whole, step, "has no such element");
	if (whole.type.class == CLASS_POINTER)
		*lvalue = lvalue_pointee(&whole, flags, resolver->around);
	else
		lvalue->type = type_inside(&whole.type);
	type_complete(&lvalue->type, resolver->debuginfo->object, resolver->around->types);
	if (!lvalue->type.size)
		return step_refuse(resolver, &whole, step, "leads to nothing of a known size");
	if (lvalue->storage.count == 1 && first->kind == PIECE_MEMORY)
		first->term = term_add(first->term, step->number * lvalue->type.size);
	else
		lvalue->offset += 8 * step->number * lvalue->type.size;
	return true;
}

static void step_offset(const struct resolver *resolver, struct lvalue *lvalue,
			const struct path_step *step, unsigned int flags)
{
	struct lvalue pointee =
		lvalue->type.class >= CLASS_ARRAY
			? *lvalue
			: lvalue_pointee(lvalue, flags | (step->user ? LOAD_USER : 0),
					 resolver->around);
	const struct term *load = lvalue_memory(&pointee);

	*lvalue = raw_memory(term_add(load->left ?: load, step->number), load->flags);
}

/* As in C, but memory of no type, such as +8(%di), may be given any. */
static bool step_cast(const struct resolver *resolver, struct lvalue *lvalue,
		      const struct path_step *step)
{
	const struct surroundings *around = resolver->around;
	struct type type;

	if (!surroundings_find_type(around, step->name, TYPE_UNAMBIGUOUS, &type))
		return resolver_fail(resolver, step->at + 1,
				     "the debuginfo has no type %s, or several that differ",
				     step->name);
	for (uint64_t i = 0; i < step->number; i++)
		type = type_pointer_to(&type);
	if (lvalue->is_raw && lvalue->storage.pieces->kind == PIECE_MEMORY) {
		*lvalue = (struct lvalue){ .storage = lvalue->storage, .type = type };
		return true;
	}
	if (type.class == CLASS_NONE || type.class > CLASS_POINTER || type.size > 8 ||
	    type.class == CLASS_FLOAT || lvalue->type.class == CLASS_RECORD ||
	    lvalue->type.class == CLASS_FLOAT ||
	    (lvalue->type.class != CLASS_ARRAY && lvalue->type.size > 8))
		return resolver_fail(resolver, step->at, "only integers and pointers can be cast");

	unsigned int bits = lvalue->is_raw ? 64 : lvalue->bits ?: 8 * lvalue->type.size;
	const struct term *load = lvalue_memory(lvalue);
	const struct term *term = lvalue->type.class == CLASS_ARRAY
					  ? load->left ?: load
					  : lvalue_read(lvalue, bits, around);

	if (lvalue->type.class != CLASS_ARRAY && bits < 8 * type.size)
		term = term_extend(term, bits, type_is_signed(&lvalue->type));
	*lvalue = (struct lvalue){ .storage = storage_of_value(term, 8 * type.size), .type = type };
	return true;
}

static bool step_take(const struct resolver *resolver, struct lvalue *lvalue,
		      const struct path_step *step, unsigned int flags)
{
	const struct term *load;

	switch (step->kind) {
	case STEP_MEMBER:
		return step_member(resolver, lvalue, step, flags);
	case STEP_OFFSET:
		step_offset(resolver, lvalue, step, flags);
		return true;
	case STEP_CAST:
		return step_cast(resolver, lvalue, step);
	case STEP_ADDRESS:
		load = lvalue_memory(lvalue);
		*lvalue = raw_value(load->left ?: load);
		return true;
	default:
		return step_index(resolver, lvalue, step, flags);
	}
}

bool lvalue_resolve(struct lvalue *lvalue, const struct expression *expression,
		    const struct surroundings *around, GError **error)
{
	const struct frame_facts *frame = around->program_point.frame;
	struct resolver resolver = {
		expression, around, frame->graph->debuginfo, frame->abi, around->program_point.pool,
		error
	};
	/* With :ustring only the string is in user memory, and not the pointers that lead to it. */
	unsigned int flags =
		expression->user && expression->cast.kind != CAST_STRING ? LOAD_USER : 0;

	if (!root_resolve(&resolver, lvalue))
		return false;
	array_each (struct path_step, step, expression->steps)
		if (!step_take(&resolver, lvalue, step, flags))
			return false;
	return true;
}
