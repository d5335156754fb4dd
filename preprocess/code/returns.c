/*
 * A return probe swaps the return address for that of a trampoline, which works once. The kernel
 * keeps its own code clear of that, but a program's is up to us.
 */
#include "preprocess/code/returns.h"

/* clang-format off */
static const char *const returns_twice[] = {
	"setjmp", "_setjmp", "__sigsetjmp", "sigsetjmp", "vfork", "clone", "__clone3", "getcontext",
	"swapcontext", NULL,
};

static const char *const reads_its_caller[] = {
	"dlopen", "dlmopen", "dlsym", "dlvsym", "dl_iterate_phdr", "backtrace", "mcount",
	"__fentry__", "pthread_exit", "__pthread_unwind", "__cxa_throw", "__cxa_rethrow",
	"_Unwind_RaiseException", "_Unwind_Resume", "_Unwind_Resume_or_Rethrow",
	"_Unwind_ForcedUnwind", "_Unwind_Backtrace", NULL,
};

static const char *const has_no_caller[] = {
	"_start", "__restore_rt", "__start_context", "_dl_runtime_resolve",
	"_dl_runtime_resolve_fxsave", "_dl_runtime_resolve_xsave", "_dl_runtime_resolve_xsavec",
	NULL,
};
/* clang-format on */

static bool is_one_of(const struct disassembly *disassembly, const char *const *names)
{
	for (; *names; names++) {
		const struct symbol *symbol =
			object_symbol_named(disassembly->decoder->image.file, *names);

		if (symbol && symbol->address == disassembly->entry)
			return true;
	}
	return false;
}

const char *return_hazard(const struct disassembly *disassembly)
{
	struct object *object = disassembly->decoder->image.file;

	if (object->kind != OBJECT_USER)
		return NULL;
	if (object_section_named(object, ".go.buildinfo"))
		return "Go moves its stacks, and crashes on the address that a return probe leaves there";
	if (is_one_of(disassembly, returns_twice))
		return "it returns twice, and a return probe would kill the program the second time";
	if (is_one_of(disassembly, reads_its_caller))
		return "it goes by its return address, which a return probe would change";
	if (is_one_of(disassembly, has_no_caller))
		return "it has no return address, so a return probe would overwrite something else";
	return NULL;
}
