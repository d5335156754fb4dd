#include "why/capture/failed_module.h"

#include "debuginfo/module_layout.h"

/* No code can be at a non-canonical address. */
#define MADE_UP_BASE 0xdead000000000000
#define MADE_UP_SIZE (1ULL << 40)

struct placed_section {
	const struct section *section;
	uint64_t offset; /* from the start of the module's text, or of its init text */
	bool is_init;
};

static GArray *sections_place(struct object *module)
{
	g_autoptr(GArray) text = module_text_sections(module);
	GArray *placed = array_new(struct placed_section);

	array_each (struct text_section, one, text)
		if (object_section_named(module, one->name))
			array_add(struct placed_section, placed,
				  object_section_named(module, one->name), one->offset,
				  one->is_init);
	return placed;
}

/* Where the module's init text began, or 0. */
static uint64_t init_text_find(struct object *module, const GArray *placed, uint64_t init)
{
	const struct symbol *symbol = object_symbol_named(module, "init_module");

	array_each (struct placed_section, one, placed)
		if (symbol && one->is_init &&
		    symbol->address - one->section->address < one->section->size)
			return init - (symbol->address - one->section->address) - one->offset;
	return 0;
}

static void address_move(uint64_t *address, const GArray *placed, const uint64_t starts[2],
			 uint64_t base)
{
	array_each (struct placed_section, one, placed) {
		uint64_t within = *address - starts[one->is_init] - one->offset;

		if (starts[one->is_init] && within < one->section->size) {
			*address = base + one->section->address + within;
			return;
		}
	}
}

static const struct loaded_module *module_add(struct kernel_layout *failed,
					      const struct object *module, const GArray *placed)
{
	struct loaded_module *added = kernel_layout_add_module(
		failed, module->name, module->build_id,
		MADE_UP_BASE + failed->modules->len * MADE_UP_SIZE, MADE_UP_SIZE);

	array_each (struct placed_section, one, placed)
		loaded_module_add_section(added, one->section->name,
					  added->base + one->section->address);
	return added;
}

void failed_module_move_events(struct kernel_code *code, const struct module_load *load,
			       struct kernel_layout *failed, GArray *events)
{
	struct object *module = finder_module(code->finder, load->name, NULL);

	if (!module)
		return;

	g_autoptr(GArray) placed = sections_place(module);
	uint64_t starts[2] = { load->text, init_text_find(module, placed, load->init) };
	const struct loaded_module *known =
		kernel_layout_module(failed, module->name) ?: module_add(failed, module, placed);

	array_each (struct recorded_event, event, events) {
		if (event->is_hit)
			continue;
		address_move(&event->address, placed, starts, known->base);
		address_move(&event->value, placed, starts, known->base);
	}
}

void failed_modules_add_to(struct kernel_layout *layout, const struct kernel_layout *failed)
{
	for (guint i = 0; i < failed->modules->len; i++) {
		const struct loaded_module *module = failed->modules->pdata[i];

		if (kernel_layout_module(layout, module->name))
			continue;

		struct loaded_module *copy = kernel_layout_add_module(
			layout, module->name, module->build_id, module->base, module->size);

		copy->is_loading = true;
		array_each (struct loaded_section, section, module->sections)
			loaded_module_add_section(copy, section->name, section->address);
	}
}
