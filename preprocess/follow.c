#include "preprocess/follow.h"

#include "debuginfo/lookup.h"
#include "lib/util/error.h"
#include "preprocess/code/callees.h"

/* At some 25 sites each, more would pass the default limit on sites, after minutes of planning. */
#define MAX_FUNCTIONS 2000

struct followed {
	struct match match;
	const struct function_info *debuginfo;
	unsigned int level; /* 1 for a callee of the named code */
};

struct follower {
	const struct plan_progress *plan;
	GArray *found;	  /* struct followed, by level but for split tails */
	GHashTable *seen; /* of struct function_info */
	GHashTable *pointed_to;
	unsigned int levels;
};

static bool function_is_excluded(const struct source_filter *filter, struct match *match,
				 const struct function_info *debuginfo)
{
	const struct source_file *file = function_info_scope(debuginfo, 0)->declared.file;

	return source_filter_excludes_function(
		       filter, finder_function_name(match->object, &match->scope)) ||
	       (file && source_filter_excludes_file(filter, file->path, file->location ?: ""));
}

/* `level` is that of the caller. Gives NULL if the function has no lines. */
static const struct function_info *follower_add(struct follower *follower, struct object *object,
						uint64_t address, unsigned int level)
{
	g_autoptr(GArray) matches = array_new(struct match);

	if (!lookup_matches(object, &(struct spec){ .kind = SPEC_ADDRESS, .address = address },
			    matches))
		return NULL;

	struct match *match = &g_array_index(matches, struct match, 0);
	const struct machine_function *function =
		match->symbol ? NULL : function_loader_read(follower->plan->loader, match);
	const struct function_info *debuginfo = function ? function->debuginfo : NULL;

	if (!debuginfo || !debuginfo->rows->len ||
	    !function_info_scope(debuginfo, 0)->declared.file)
		return NULL;
	/* The tail that GCC splits off a function is more of that function. */
	level += !function_info_scope_is_split_tail(debuginfo, 0);
	if (level <= follower->levels && g_hash_table_add(follower->seen, (void *)debuginfo) &&
	    !function_is_excluded(&follower->plan->options->filter, match, debuginfo))
		array_add(struct followed, follower->found, .match = *match, .debuginfo = debuginfo,
			  .level = level);
	return debuginfo;
}

static void follower_add_pointed_to(struct follower *follower, const struct observed_call *call,
				    unsigned int level)
{
	g_hash_table_add(follower->pointed_to,
			 (void *)follower_add(follower, call->callee_object, call->callee, level));
}

/* A call through the PLT or a relocation has only a name. Other programs are not searched. */
static bool follower_add_direct(struct follower *follower, const struct function_info *caller,
				const struct instruction *call, unsigned int level)
{
	struct object *object = caller->object;
	const struct symbol *symbol = call->target ? object_symbol_at(object, call->target) : NULL;
	const char *name = callee_name(caller, call);

	if (symbol && symbol->address == call->target)
		return follower_add(follower, object, call->target, level);
	if (name && object->kind == OBJECT_MODULE)
		object = finder_object(follower->plan->finder, NULL, NULL);
	symbol = name && object ? object_symbol_named(object, name) : NULL;
	return symbol && symbol->address && follower_add(follower, object, symbol->address, level);
}

/*
 * A tail call leaves the return address as it is. So what was seen to return to the same place as
 * `caller`, and later, was tail-called by it, or else called in its stead through a pointer.
 */
static void follower_add_tail_callees(struct follower *follower, const struct function_info *caller,
				      unsigned int level)
{
	const GArray *observed = follower->plan->options->observed_calls;

	array_each (struct observed_call, own, observed)
		if (own->callee_object == caller->object &&
		    object_symbol_at(caller->object, own->callee) ==
			    object_symbol_at(caller->object, caller->entry))
			array_each (struct observed_call, other, observed)
				if (other->caller_object == own->caller_object &&
				    other->return_address == own->return_address && other > own)
					follower_add_pointed_to(follower, other, level);
}

static bool function_was_entered(const GArray *observed, const struct object *object,
				 const struct instruction *jump)
{
	array_each (struct observed_call, call, observed) {
		const struct symbol *symbol =
			call->callee_object == object && jump->target
				? object_symbol_at(call->callee_object, call->callee)
				: NULL;

		if (symbol && symbol->address == jump->target)
			return true;
	}
	return false;
}

static void follower_add_observed(struct follower *follower, const struct function_info *caller,
				  const struct instruction *instruction, unsigned int level)
{
	const GArray *observed = follower->plan->options->observed_calls;

	if (instruction->kind != INSTRUCTION_CALL) {
		if (instruction->target &&
		    function_was_entered(observed, caller->object, instruction))
			follower_add_direct(follower, caller, instruction, level);
		else if (!instruction->target || instruction->indirect ||
			 caller->object->kind == OBJECT_MODULE)
			follower_add_tail_callees(follower, caller, level);
		return;
	}
	array_each (struct observed_call, call, observed) {
		if (call->caller_object != caller->object ||
		    call->return_address != instruction->address + instruction->size)
			continue;
		/*
		 * The others that return here are the tail callees of a direct callee. If that has
		 * no lines it is a trampoline, as for a static call, which is patched at run time.
		 */
		if (instruction->indirect ||
		    !follower_add_direct(follower, caller, instruction, level))
			follower_add_pointed_to(follower, call, level);
	}
}

static bool instruction_calls(const struct disassembly *disassembly,
			      const struct instruction *instruction)
{
	if (instruction->kind == INSTRUCTION_CALL)
		return !instruction->traced;
	/* A jump through a table is taken for a tail call too, which at worst adds a function. */
	return (instruction->kind == INSTRUCTION_JUMP || instruction->kind == INSTRUCTION_BRANCH) &&
	       disassembly_find(disassembly, instruction->target) == MAP_NONE;
}

/* With a `selection`, only the calls that its lines make. */
static bool follower_scan(struct follower *follower, const struct function_info *debuginfo,
			  const struct selection *selection, unsigned int level, GError **error)
{
	const struct plan_options *options = follower->plan->options;
	g_autoptr(Disassembly) disassembly =
		function_loader_disassemble(follower->plan->loader, debuginfo, error);
	bool is_observed = options->observed_calls && debuginfo->object->kind != OBJECT_USER;

	if (!disassembly)
		return false;
	array_each (struct instruction, instruction, disassembly->instructions) {
		if (!instruction_calls(disassembly, instruction) ||
		    (selection &&
		     selection_depth(selection, debuginfo,
				     function_info_place_at(debuginfo, instruction->address)) ==
			     MAP_NONE))
			continue;
		if (is_observed || (options->observed_calls && instruction->indirect))
			follower_add_observed(follower, debuginfo, instruction, level);
		if (!is_observed && (!instruction->indirect || callee_name(debuginfo, instruction)))
			follower_add_direct(follower, debuginfo, instruction, level);
	}
	return follower->found->len <= MAX_FUNCTIONS ||
	       fail(error,
		    "--follow reaches more than %d functions by level %u\n"
		    "  give fewer levels, leave some out with --exclude, or find the real calls "
		    "with --rerun",
		    MAX_FUNCTIONS, level + 1);
}

GArray *follow_calls(const struct plan_progress *plan, uint32_t request, unsigned int levels,
		     GHashTable *pointed_to, GError **error)
{
	g_autoptr(GArray) found = array_new(struct followed);
	g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
	g_autoptr(GArray) matches = array_new(struct match);
	struct follower follower = { .plan = plan,
				     .found = found,
				     .seen = seen,
				     .pointed_to = pointed_to,
				     .levels = levels };

	for (guint i = 0; i < plan->targets->len; i++) {
		const struct target *target = plan->targets->pdata[i];

		array_each (struct selection, selection, target->selections)
			if (selection->request == request &&
			    !follower_scan(&follower, target->debuginfo, selection, 0, error))
				return NULL;
	}
	/* The last level is scanned only for its split tails. */
	for (guint i = 0; i < found->len; i++) {
		struct followed next = g_array_index(found, struct followed, i);

		g_array_append_val(matches, next.match);
		if (!follower_scan(&follower, next.debuginfo, NULL, next.level, error))
			return NULL;
	}
	return g_steal_pointer(&matches);
}
