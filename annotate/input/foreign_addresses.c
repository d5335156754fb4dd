/* From the run-time addresses in another tool's events to link-time ones. */
#include <elf.h>
#include <gelf.h>
#include <string.h>

#include "annotate/input/foreign_probe.h"
#include "lib/util/error.h"

/*
 * A kernel is the trace's if this many of its symbols, from all over, are where the trace has one.
 */
#define SAMPLES 64
#define SAMPLES_TO_AGREE 58
/* A name may be that of several functions, so the slide is sought from this many neighbours. */
#define ANCHOR_TRIES 16
#define ENDBR_SIZE 4

void probe_read_name(struct foreign_probe *probe)
{
	g_autoptr(GRegex) pattern =
		g_regex_new("^(.+)_([a-zA-Z]+)_L([1-9]\\d{0,6})_C(\\d{1,6})_0x([0-9a-f]{1,16})$",
			    G_REGEX_RAW, 0, NULL);
	g_autoptr(GMatchInfo) match = NULL;

	if (!g_regex_match(pattern, probe->event->name, 0, &match))
		return;

	g_auto(GStrv) parts = g_match_info_fetch_all(match);

	probe->file = g_strconcat(parts[1], ".", parts[2], NULL);
	probe->line = g_ascii_strtoull(parts[3], NULL, 10);
	probe->column = g_ascii_strtoull(parts[4], NULL, 10);
	probe->address = g_ascii_strtoull(parts[5], NULL, 16);
}

static bool slide_fits(struct object *kernel, struct tep_handle *tep, uint64_t slide)
{
	const struct section *text = object_section_named(kernel, ".text");
	unsigned int tried = 0, agreed = 0;

	for (uint64_t i = 0; text && i < 4 * SAMPLES && tried < SAMPLES; i++) {
		/* The stride is odd, so the samples go round the section until there are enough. */
		uint64_t address =
			text->address + text->size / (4 * SAMPLES) * (i * 37 % (4 * SAMPLES));
		const struct symbol *symbol = object_symbol_at(kernel, address);

		if (!symbol || g_str_has_prefix(symbol->name, "__pfx_"))
			continue;
		tried++;
		agreed += tep_find_function_address(tep, symbol->address + slide) ==
			  symbol->address + slide;
	}
	return agreed >= SAMPLES_TO_AGREE;
}

static bool slide_from(struct object *kernel, struct tep_handle *tep, uint64_t ip, uint64_t *slide)
{
	for (int i = 0; i < ANCHOR_TRIES && tep_find_function(tep, ip); i++) {
		const struct symbol *symbol =
			object_symbol_named(kernel, tep_find_function(tep, ip));
		uint64_t start = tep_find_function_address(tep, ip);

		*slide = symbol ? start - symbol->address : 0;
		if (symbol && slide_fits(kernel, tep, *slide))
			return true;
		ip = start - 1;
	}
	return false;
}

static bool slide_find(GPtrArray *probes, struct object *kernel, struct tep_handle *tep,
		       uint64_t *slide)
{
	const struct section *text = object_section_named(kernel, ".text");

	for (guint i = 0; i < probes->len; i++) {
		const struct foreign_probe *probe = probes->pdata[i];

		if (!probe->user && probe->ip && slide_from(kernel, tep, probe->ip, slide))
			return true;
	}
	/*
	 * Every probe may be in a module, or have had no hit. KASLR moves by at least 2 MB on x86.
	 */
	for (*slide = 0; text && *slide < (1U << 30); *slide += 2U << 20)
		if (slide_fits(kernel, tep, *slide))
			return true;
	return false;
}

static void probe_place(struct foreign_probe *probe, struct object *object, uint64_t address)
{
	const struct symbol *symbol = object_symbol_at(object, address);

	if (!symbol)
		return;
	probe->function = g_strdup(symbol->name);
	probe->address = address;
	/* The kernel moves a probe on endbr64 to the next instruction. */
	if (!probe->user && object->machine == EM_X86_64 && address == symbol->address + ENDBR_SIZE)
		probe->address = symbol->address;
}

static void probe_place_in_kernel(struct foreign_probe *probe, struct object *kernel,
				  struct tep_handle *tep, uint64_t slide)
{
	uint64_t address = probe->file ? probe->address : probe->ip - slide;
	const char *name = tep_find_function(tep, probe->ip);

	if (object_section_at(kernel, address)) {
		probe_place(probe, kernel, address);
	} else if (probe->ip && name) {
		probe->function = g_strdup(name);
		probe->in_module = true;
		probe->address = probe->ip - tep_find_function_address(tep, probe->ip);
		if (kernel->machine == EM_X86_64 && probe->address == ENDBR_SIZE)
			probe->address = 0;
	}
}

bool probes_locate_in_kernel(GPtrArray *probes, struct tep_handle *tep, struct finder *finder,
			     GError **error)
{
	struct object *kernel = finder_object(finder, NULL, error);
	uint64_t slide = 0;

	if (!kernel)
		return false;
	if (!kernel->dwarf)
		return fail(error, "its kprobes need the debuginfo of the kernel that recorded it\n"
				   "  pass that with --vmlinux FILE");
	if (!slide_find(probes, kernel, tep, &slide))
		return fail(
			error,
			"the symbols in the trace are missing, or are not those of %s\n"
			"  pass the debuginfo of the kernel that recorded it with --vmlinux FILE",
			kernel->path);
	for (guint i = 0; i < probes->len; i++)
		if (!((struct foreign_probe *)probes->pdata[i])->user)
			probe_place_in_kernel(probes->pdata[i], kernel, tep, slide);
	return true;
}

/* An address that a uprobe may have had. */
struct address_candidate {
	struct object *object;
	const char *program;
	uint64_t address;
	int rank;
};

static bool address_begins_row(struct object *object, uint64_t address)
{
	Dwarf_Die machine_function, unit;
	Dwarf_Addr start;

	return object_subprogram_at(object, address, &machine_function) &&
	       object_line_unit(object, &machine_function, &unit) &&
	       dwarf_lineaddr(dwarf_getsrc_die(&unit, address), &start) == 0 && start == address;
}

/* perf names an event FUNCTION, FUNCTION_L12, FUNCTION_1 or FUNCTION__return. */
static bool name_is_after(const char *name, const char *symbol)
{
	size_t length = strcspn(symbol, ".");

	return strncmp(name, symbol, length) == 0 &&
	       g_regex_match_simple("^(_L\\d+|__return)?(_\\d+)?$", name + length, G_REGEX_RAW, 0);
}

/* 0 if it cannot be the probe's address, and more the better it fits. */
static int address_rank(const struct foreign_probe *probe, struct object *object, uint64_t address)
{
	const struct symbol *symbol = object_symbol_at(object, address);

	if (!symbol || (probe->returns && symbol->address != address))
		return 0;
	return 1 + (symbol->address == address || address_begins_row(object, address)) +
	       2 * name_is_after(probe->event->name, symbol->name);
}

static bool object_is_fixed(struct object *object)
{
	GElf_Ehdr header;

	return gelf_getehdr(object_code_elf(object) ?: object_debug_elf(object), &header) &&
	       header.e_type == ET_EXEC;
}

/* Keeps only those of the best rank. */
static void candidates_add(GArray *candidates, const struct foreign_probe *probe,
			   struct object *object, const char *program)
{
	const struct section *text = object_section_named(object, ".text");

	for (uint64_t offset = 0; text && offset < text->size + PROBE_PAGE_BITS;
	     offset += PROBE_PAGE_BITS + 1) {
		uint64_t address = ((text->address + offset) & ~(uint64_t)PROBE_PAGE_BITS) |
				   (probe->ip & PROBE_PAGE_BITS);
		int best = candidates->len
				   ? g_array_index(candidates, struct address_candidate, 0).rank
				   : 1;
		int rank = address == probe->ip || !object_is_fixed(object)
				   ? address_rank(probe, object, address)
				   : 0;

		if (rank > best)
			g_array_set_size(candidates, 0);
		if (rank >= best)
			array_add(struct address_candidate, candidates, object, program, address,
				  rank);
	}
}

/* The probes of one process in one object were all moved by the same amount. */
static unsigned int candidate_support(const struct address_candidate *candidate,
				      const struct foreign_probe *probe, GPtrArray *probes)
{
	unsigned int support = 0;

	for (guint i = 0; i < probes->len; i++) {
		const struct foreign_probe *other = probes->pdata[i];

		if (other->user && other->pid == probe->pid)
			support += address_rank(other, candidate->object,
						other->ip - (probe->ip - candidate->address));
	}
	return support;
}

static void probe_choose(struct foreign_probe *probe, const GArray *candidates, GPtrArray *probes)
{
	const struct address_candidate *best = NULL;
	unsigned int most = 0;

	array_each (struct address_candidate, candidate, candidates) {
		unsigned int support =
			candidates->len > 1 ? candidate_support(candidate, probe, probes) : 1;

		if (support >= most)
			best = support > most ? candidate : NULL;
		most = MAX(most, support);
	}
	if (!best)
		return;
	probe->program = best->program;
	probe_place(probe, best->object, best->address);
}

bool probes_locate_in_programs(GPtrArray *probes, const GPtrArray *programs, struct finder *finder,
			       GError **error)
{
	for (guint i = 0; i < probes->len; i++) {
		struct foreign_probe *probe = probes->pdata[i];
		g_autoptr(GArray) candidates = array_new(struct address_candidate);

		for (guint j = 0; probe->user && j < programs->len; j++) {
			struct object *object = finder_object(finder, programs->pdata[j], error);

			if (!object)
				return false;
			candidates_add(candidates, probe, object, programs->pdata[j]);
		}
		probe_choose(probe, candidates, probes);
	}
	return true;
}
