/*
 * Prints what the planner makes of some functions, for compare.py.
 * usage: dump_code kernel|module|user FILE <RANGES
 * Each line of input is one machine function: pairs of hexadecimal addresses, the entry's range
 * first.
 */
#include <stdio.h>

#include "debuginfo/kernel.h"
#include "debuginfo/module.h"
#include "debuginfo/program.h"
#include "preprocess/code/jump_tables.h"

static const char *const kinds[] = { "plain", "inert",	"jump", "branch",
				     "call",  "return", "trap", "unknown" };

static struct object *open_as(const char *kind, const char *path, GError **error)
{
	if (g_str_equal(kind, "user"))
		return program_open(path, error);
	if (g_str_equal(kind, "kernel"))
		return kernel_open(path, NULL, false, error);

	struct modules *modules = modules_new(NULL, NULL);
	struct object *module = modules_open(modules, path, error);

	modules_free(modules);
	return module;
}

static void dump_machine_function(struct disassembler *disassembler, char *line)
{
	g_autoptr(GArray) ranges = array_new(struct range);
	struct jump_tables tables;

	while (*line && *line != '\n') {
		uint64_t start = g_ascii_strtoull(line, &line, 16);

		array_add(struct range, ranges, start, g_ascii_strtoull(line, &line, 16));
	}

	uint64_t entry = g_array_index(ranges, struct range, 0).start;

	g_array_sort(ranges, address_compare);

	g_autoptr(Disassembly) disassembly = disassembly_new(disassembler, ranges, entry, NULL);

	jump_tables_resolve(&tables, disassembler->object, disassembly);
	printf("routine\t%lx\t%s\n", entry, disassembly->unprobeable ?: "");
	array_each (struct instruction, at, disassembly->instructions)
		printf("code\t%lx\t%u\t%s\t%lx\t%d\t%s\t%s\n", at->address, at->size,
		       kinds[at->kind], at->target, at->padding, at->callee ?: "",
		       at->hazard ?: "");
	array_each (struct link, link, disassembly->links)
		printf("link\t%lx\t%lx\n", link->from, link->to);
	array_each (uint64_t, address, tables.open_targets)
		printf("link\t0\t%lx\n", *address);
	jump_tables_clear(&tables);
}

int main(int argc, char **argv)
{
	g_autoptr(GError) error = NULL;
	g_autoptr(Object) object = argc == 3 ? open_as(argv[1], argv[2], &error) : NULL;
	struct disassembler *disassembler = object ? disassembler_new(object, &error) : NULL;
	char line[4096];

	if (!disassembler) {
		g_printerr("%s\n", error ? error->message : "usage: dump_code KIND FILE <RANGES");
		return 2;
	}
	while (fgets(line, sizeof(line), stdin))
		dump_machine_function(disassembler, line);
	disassembler_free(disassembler);
	return 0;
}
