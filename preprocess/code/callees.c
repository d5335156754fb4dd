#include "preprocess/code/callees.h"

#include <dwarf.h>

#include "preprocess/code/object_image.h"

uint64_t callee_address(const struct function_info *debuginfo, const struct instruction *call)
{
	const struct section *section =
		call->reference ? object_section_at(debuginfo->object, call->reference) : NULL;

	/* Rust calls most functions through the GOT, as does C that is built with -fno-plt. */
	return call->kind == INSTRUCTION_CALL && section && g_str_equal(section->name, ".got")
		       ? object_read_pointer(debuginfo->object, call->reference)
		       : call->target;
}

const char *callee_name(const struct function_info *debuginfo, const struct instruction *call)
{
	Dwarf_Die *declaration = function_info_callee(debuginfo, call->address + call->size);

	return call->callee ?: declaration ? dwarf_diename(declaration) : call->import;
}

static bool callee_is_one_of(const struct function_info *debuginfo, const struct instruction *call,
			     const char *const *names)
{
	const char *name = callee_name(debuginfo, call);

	return name && g_strv_contains(names, name);
}

/* Go puts the calls of its failed checks one after another, and its DWARF has no DW_AT_noreturn. */
static bool callee_is_go_panic(const struct instruction *call)
{
	return call->callee && (g_str_equal(call->callee, "runtime.gopanic") ||
				(g_str_has_prefix(call->callee, "runtime.panic") &&
				 !g_str_has_prefix(call->callee, "runtime.panicCheck")));
}

bool callee_never_returns(const struct function_info *debuginfo, const struct instruction *call)
{
	/* Compilers know these, and may write no declaration for them. */
	static const char *const built_in[] = { "__stack_chk_fail",
						"_Unwind_Resume",
						"__cxa_throw",
						"__cxa_rethrow",
						"abort",
						"exit",
						"_exit",
						"__assert_fail",
						"longjmp",
						"_longjmp",
						"siglongjmp",
						"__longjmp_chk",
						NULL };
	Dwarf_Die *declaration = function_info_callee(debuginfo, call->address + call->size);

	return (declaration && dwarf_hasattr_integrate(declaration, DW_AT_noreturn)) ||
	       callee_is_go_panic(call) || callee_is_one_of(debuginfo, call, built_in);
}

bool callee_returns_twice(const struct function_info *debuginfo, const struct instruction *call)
{
	static const char *const names[] = { "setjmp",	    "_setjmp",	   "sigsetjmp",
					     "__sigsetjmp", "fork",	   "vfork",
					     "getcontext",  "swapcontext", NULL };

	return debuginfo->object->kind == OBJECT_USER && callee_is_one_of(debuginfo, call, names);
}
