#include "debuginfo/kernel_layout.h"

#include "lib/util/array.h"

static void loaded_module_free(void *data)
{
	struct loaded_module *module = data;

	array_each (struct loaded_section, section, module->sections)
		g_free(section->name);
	g_array_unref(module->sections);
	g_free(module->build_id);
	g_free(module->name);
	g_free(module);
}

struct kernel_layout *kernel_layout_new(const char *release, const char *build_id, uint64_t text)
{
	struct kernel_layout *layout = g_new(struct kernel_layout, 1);

	*layout = (struct kernel_layout){
		.release = g_strdup(release),
		.build_id = g_strdup(build_id ?: ""),
		.text = text,
		.modules = g_ptr_array_new_with_free_func(loaded_module_free),
	};
	return layout;
}

void kernel_layout_free(struct kernel_layout *layout)
{
	if (!layout)
		return;
	g_ptr_array_unref(layout->modules);
	g_free(layout->build_id);
	g_free(layout->release);
	g_free(layout);
}

struct loaded_module *kernel_layout_add_module(struct kernel_layout *layout, const char *name,
					       const char *build_id, uint64_t base, uint64_t size)
{
	struct loaded_module *module = g_new(struct loaded_module, 1);

	*module = (struct loaded_module){
		.name = g_strdup(name),
		.build_id = g_strdup(build_id ?: ""),
		.base = base,
		.size = size,
		.sections = array_new(struct loaded_section),
	};
	g_ptr_array_add(layout->modules, module);
	return module;
}

void loaded_module_add_section(struct loaded_module *module, const char *name, uint64_t address)
{
	array_add(struct loaded_section, module->sections, .name = g_strdup(name),
		  .address = address);
}

const struct loaded_module *kernel_layout_module(const struct kernel_layout *layout,
						 const char *name)
{
	for (guint i = 0; i < layout->modules->len; i++) {
		const struct loaded_module *module = layout->modules->pdata[i];

		if (g_str_equal(module->name, name))
			return module;
	}
	return NULL;
}

/*
 * Since Linux 6.4 a module's data is allocated apart from its code, yet `size` counts both. So the
 * ranges can overlap, and the nearest base decides.
 */
const struct loaded_module *kernel_layout_module_at(const struct kernel_layout *layout,
						    uint64_t address)
{
	const struct loaded_module *nearest = NULL;

	for (guint i = 0; i < layout->modules->len; i++) {
		const struct loaded_module *module = layout->modules->pdata[i];

		if (module->base && address - module->base < module->size &&
		    (!nearest || module->base > nearest->base))
			nearest = module;
	}
	return nearest;
}

uint64_t loaded_module_section(const struct loaded_module *module, const char *name)
{
	array_each (struct loaded_section, section, module->sections)
		if (g_str_equal(section->name, name))
			return section->address;
	return 0;
}
