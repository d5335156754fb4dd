#include "debuginfo/kernel_address.h"

static struct link_address module_resolve(struct object *module, const struct loaded_module *loaded,
					  uint64_t address)
{
	array_each (struct loaded_section, placed, loaded->sections) {
		const struct section *section = object_section_named(module, placed->name);

		/* The kernel frees the init sections, and reuses their addresses. */
		if (section && section->executable &&
		    (loaded->is_loading || !g_str_has_prefix(placed->name, ".init")) &&
		    address - placed->address < section->size)
			return (struct link_address){ module, section->address + address -
								      placed->address };
	}
	return (struct link_address){ 0 };
}

struct link_address kernel_address_resolve(struct finder *finder,
					   const struct kernel_layout *layout, uint64_t address)
{
	struct object *kernel = finder_object(finder, NULL, NULL);
	const struct symbol *text = kernel ? object_symbol_named(kernel, "_stext") : NULL;
	uint64_t linked = text ? address - layout->text + text->address : 0;
	const struct section *section = text ? object_section_at(kernel, linked) : NULL;

	if (section && section->executable)
		return (struct link_address){ kernel, linked };

	const struct loaded_module *loaded = kernel_layout_module_at(layout, address);
	struct object *module = loaded ? finder_module(finder, loaded->name, NULL) : NULL;

	return module && g_str_equal(module->build_id, loaded->build_id)
		       ? module_resolve(module, loaded, address)
		       : (struct link_address){ 0 };
}
