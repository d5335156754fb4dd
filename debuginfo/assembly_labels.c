#include "debuginfo/assembly_labels.h"

#include "debuginfo/index.h"
#include "lib/util/address_array.h"

static bool address_starts_line(Dwarf_Die *unit, uint64_t address)
{
	Dwarf_Addr start;

	return dwarf_lineaddr(dwarf_getsrc_die(unit, address), &start) == 0 && start == address;
}

/* Each runs up to the next symbol that is global or a function, be that code or data. */
static void range_add_labels(Dwarf_Die *unit, struct range range, const GArray *symbols,
			     GArray *labels)
{
	g_autoptr(GArray) bounds = array_new(struct assembly_label);

	for (uint32_t row = 0; row < symbols->len; row++) {
		const struct index_symbol *symbol =
			&g_array_index(symbols, struct index_symbol, row);

		if (symbol->address >= range.start && symbol->address < range.end &&
		    (symbol->flags || symbol->address == range.start))
			array_add(struct assembly_label, bounds, .address = symbol->address,
				  .symbol = row);
	}
	g_array_sort(bounds, address_compare);
	array_each (struct assembly_label, label, bounds) {
		label->end = label + 1 < label_end ? label[1].address : range.end;
		if (label->address < label->end && address_starts_line(unit, label->address))
			g_array_append_val(labels, *label);
	}
}

GArray *assembly_labels(Dwarf_Die *unit, const GArray *symbols)
{
	GArray *labels = array_new(struct assembly_label);
	Dwarf_Addr base, start, end;

	/* What the linker dropped is left at 0. */
	for (ptrdiff_t at = 0; (at = dwarf_ranges(unit, at, &base, &start, &end)) > 0;)
		if (start > 1)
			range_add_labels(unit, (struct range){ start, end }, symbols, labels);
	return labels;
}
