#include "preprocess/values/current_task.h"

#include <elf.h>
#include <string.h>
#include <unistd.h>

#define FETCH "$current"
/* No probe has room for more. */
#define MAX_CPUS 64

bool expression_is_of_current(const struct expression *expression, const struct object *object)
{
	return expression->root == ROOT_VARIABLE && object->kind != OBJECT_USER &&
	       (g_str_equal(expression->root_name, "current") ||
		g_str_equal(expression->root_name, FETCH));
}

/* This is the text of tracefs's README, which lists what a probe can fetch. */
static bool kernel_has_fetch(struct object *kernel)
{
	const struct symbol *readme = object_symbol_named(kernel, "readme_msg");
	const struct section *section = readme ? object_section_at(kernel, readme->address) : NULL;

	if (!section || !section->bytes)
		return false;

	uint64_t offset = readme->address - section->address;

	return memmem(section->bytes + offset, MIN(readme->size, section->size - offset), FETCH,
		      strlen(FETCH));
}

unsigned int current_task_cpus(struct object *kernel)
{
	return kernel_has_fetch(kernel) ? 0 : CLAMP(sysconf(_SC_NPROCESSORS_ONLN), 1, MAX_CPUS);
}

const struct term *current_task_term(struct object *kernel, GPtrArray *pool, unsigned int cpu)
{
	if (kernel_has_fetch(kernel))
		return term_source(pool, FETCH);

	/* From 6.2 it is the first member of a struct. */
	const struct symbol *variable = object_symbol_named(kernel, "current_task")
						?: object_symbol_named(kernel, "pcpu_hot");
	const struct symbol *bases = object_symbol_named(kernel, "__per_cpu_offset");
	const struct symbol *text = object_symbol_named(kernel, "_text");

	/* Where a per-CPU variable's address is not a small offset, it moves with the kernel. */
	if (kernel->machine != EM_X86_64 || !variable || !bases || !text ||
	    variable->address >= text->address)
		return NULL;

	const struct term *base = term_load(term_add(term_address(pool, 0, text->name),
						     bases->address - text->address + 8 * cpu),
					    64, 0);

	return term_load(term_add(base, variable->address), 64, 0);
}
