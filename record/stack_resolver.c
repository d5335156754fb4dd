#include "record/stack_resolver.h"

#include <string.h>
#include <sys/stat.h>

#include "debuginfo/symboliser.h"
#include "lib/trace/value.h"
#include "record/host/mappings.h"
#include "record/host/running_kernel.h"

struct stack_resolver {
	const struct map *map;
	uint64_t *inodes; /* of each of its objects that is a program */
	struct finder_options options;
	struct finder *finder; /* for programs */
	struct symboliser *symboliser;
	struct mappings *mappings;
	struct stacks *stacks;
	/* These wait for the first kernel address, since the run may load modules. */
	struct kernel_layout *layout;
	struct finder *kernel_finder;
};

static bool section_is_lasting_code(const struct loaded_section *section)
{
	return section->address && strstr(section->name, ".text") &&
	       !strstr(section->name, ".init");
}

static void module_resolve(struct stack_resolver *resolver, uint64_t address, struct map *frames)
{
	const struct loaded_section *nearest = NULL;
	const char *name = NULL;

	for (guint i = 0; i < resolver->layout->modules->len; i++) {
		const struct loaded_module *loaded = resolver->layout->modules->pdata[i];

		array_each (struct loaded_section, section, loaded->sections) {
			if (section_is_lasting_code(section) && section->address < address &&
			    (!nearest || section->address > nearest->address)) {
				nearest = section;
				name = loaded->name;
			}
		}
	}

	struct object *module = name ? finder_module(resolver->kernel_finder, name, NULL) : NULL;
	const struct section *own = module ? object_section_named(module, nearest->name) : NULL;

	if (own && address - nearest->address <= own->size)
		symboliser_describe(resolver->symboliser, module,
				    own->address + address - nearest->address, frames);
}

static void kernel_resolve(struct stack_resolver *resolver, uint64_t address, struct map *frames)
{
	if (!resolver->layout) {
		resolver->layout = running_kernel_read(RUNNING_KERNEL_ADDRESSES);
		resolver->options.running = resolver->layout;
		resolver->kernel_finder = finder_new(&resolver->options);
	}

	struct object *kernel = finder_object(resolver->kernel_finder, NULL, NULL);
	const struct symbol *text = kernel ? object_symbol_named(kernel, "_stext") : NULL;
	uint64_t loaded_at = resolver->layout->text;
	uint64_t linked = text && loaded_at ? address - loaded_at + text->address : 0;
	const struct section *section = linked ? object_section_at(kernel, linked - 1) : NULL;
	const struct symbol *next = section ? object_symbol_at(kernel, linked) : NULL;

	/* Older kernels leave a return probe's trampoline in the stack, and stop there. */
	if (next && next->address == linked && g_str_has_suffix(next->name, "_trampoline"))
		map_add(frame, frames, .function = "", .path = "", .object = "",
			.flags = FRAME_TRAMPOLINE);
	else if (section && section->executable)
		symboliser_describe(resolver->symboliser, kernel, linked, frames);
	else
		module_resolve(resolver, address, frames);
}

/* The probe's own address shows where its object is, so callers in that one need no mapping. */
static void user_resolve(struct stack_resolver *resolver, const struct reading *reading,
			 uint64_t address, struct map *frames)
{
	const struct map_site *site = map_site(reading->map, reading->hit.site);
	const struct map_object *probed = map_site_object(reading->map, site);
	struct object *object = finder_object(resolver->finder, probed->path, NULL);
	uint64_t bias = value_load_bias(reading), linked = address - bias, offset;
	const struct section *section = object && g_str_equal(object->build_id, probed->build_id)
						? object_section_at(object, linked - 1)
						: NULL;

	if (!section || !section->executable) {
		g_autofree char *path =
			mappings_find(resolver->mappings, reading->hit.pid,
				      (struct known_address){ .address = site->address + bias,
							      .offset = site->offset },
				      address, &offset);

		object = path ? finder_object(resolver->finder, path, NULL) : NULL;
		linked = object ? symboliser_address_at(object, offset) : 0;
	}
	if (linked)
		symboliser_describe(resolver->symboliser, object, linked, frames);
}

static void resolve(void *resolver, const struct reading *reading, uint64_t address,
		    struct map *frames)
{
	if (reading)
		user_resolve(resolver, reading, address, frames);
	else
		kernel_resolve(resolver, address, frames);
}

static uint64_t *inodes_read(const struct map *map)
{
	uint64_t *inodes = g_new0(uint64_t, map->objects->len);
	struct stat status;

	map_each (object, map)
		if (object->kind == OBJECT_USER && stat(object->path, &status) == 0)
			inodes[map_object_index(map, object)] = status.st_ino;
	return inodes;
}

struct stack_resolver *stack_resolver_new(const struct map *map,
					  const struct finder_options *options)
{
	bool in_user = stacks_are_wanted(map, true);

	if (!in_user && !stacks_are_wanted(map, false))
		return NULL;

	struct stack_resolver *resolver = g_new(struct stack_resolver, 1);

	*resolver = (struct stack_resolver){
		.map = map,
		.inodes = inodes_read(map),
		.options = *options,
		.finder = finder_new(options),
		.symboliser = symboliser_new(),
		.mappings = in_user ? mappings_watch() : NULL,
		.stacks = stacks_new(resolve, resolver),
	};
	return resolver;
}

void stack_resolver_free(struct stack_resolver *resolver)
{
	if (!resolver)
		return;
	stacks_free(resolver->stacks);
	mappings_free(resolver->mappings);
	symboliser_free(resolver->symboliser);
	finder_free(resolver->kernel_finder);
	finder_free(resolver->finder);
	kernel_layout_free(resolver->layout);
	g_free(resolver->inodes);
	g_free(resolver);
}

struct stacks *stack_resolver_stacks(const struct stack_resolver *resolver)
{
	return resolver ? resolver->stacks : NULL;
}

void stack_resolver_forget_before(struct stack_resolver *resolver, uint64_t time)
{
	if (resolver && resolver->mappings)
		mappings_prune(resolver->mappings, time, NULL, NULL);
}

/* By name, as an overlay changes inode numbers; and by inode, as a hard link has another name. */
static bool mapping_may_be_probed(const struct mapping_change *mapping, const void *context)
{
	const struct stack_resolver *resolver = context;

	map_each (object, resolver->map)
		if (object->kind == OBJECT_USER &&
		    (strstr(mapping->path, object->name) ||
		     mapping->inode == resolver->inodes[map_object_index(resolver->map, object)]))
			return true;
	return false;
}

void stack_resolver_forget_unprobed(struct stack_resolver *resolver)
{
	if (resolver && resolver->mappings)
		mappings_prune(resolver->mappings, (uint64_t)g_get_monotonic_time() * 1000,
			       mapping_may_be_probed, resolver);
}

void stack_resolver_stop(struct stack_resolver *resolver)
{
	if (resolver->mappings)
		mappings_stop(resolver->mappings);
}
