#include "why/capture/probe_set.h"

#include "preprocess/sites.h"

static void field_add(struct map *map, uint32_t site, const char *name, const char *fetch,
		      const char *type)
{
	uint32_t index = map_add(field, map, .name = name, .fetch = map_intern(map, fetch),
				 .type = type, .pointer = MAP_NONE, .witness = MAP_NONE);

	if (map_site(map, site)->fields.count++ == 0)
		map_site(map, site)->fields.first = index;
}

/* Gives the site, or MAP_NONE. It stays where it is put, since values are followed up to it. */
static uint32_t sensor_add(struct sensors *sensors, enum sensor_kind kind,
			   struct kernel_function *function, uint32_t instruction, bool exact)
{
	const char *reason;
	uint32_t index = sites_add_one(function->graph, SITE_POINT,
				       disassembly_at(function->disassembly, instruction)->address,
				       exact, &reason);

	if (index == MAP_NONE)
		return MAP_NONE;

	struct map_site *site = map_site(sensors->code->map, index);

	site->moves = 0;
	array_add(struct sensor, sensors->all, kind, function,
		  disassembly_find(function->disassembly, site->address));
	return index;
}

static uint32_t entry_sensor_add(struct sensors *sensors, enum sensor_kind kind, const char *symbol)
{
	struct kernel_function *function = code_function_named(sensors->code, symbol);

	return function ? sensor_add(sensors, kind, function, function->first, true) : MAP_NONE;
}

struct sensors *sensors_new(struct kernel_code *code, unsigned int max_sites)
{
	static const char *const name_readers[] = { "getname", "getname_flags",
						    "getname_flags.part.0", "getname_uflags" };
	struct sensors *sensors = g_new(struct sensors, 1);
	g_autofree char *path =
		g_strdup_printf("+0(%s)", code->arch->abi.names[code->arch->abi.arguments[0]]);
	g_autofree char *message =
		g_strdup_printf("+0(%s)", code->arch->abi.names[code->arch->abi.arguments[1]]);
	uint32_t site;

	*sensors =
		(struct sensors){ code, array_new(struct sensor), g_ptr_array_new(), 0, max_sites };
	if ((site = entry_sensor_add(sensors, SENSOR_REPLY, "netlink_ack")) != MAP_NONE)
		field_add(code->map, site, SENSOR_RESULT,
			  code->arch->abi.names[code->arch->abi.arguments[2]], "u64");
	for (size_t i = 0; i < G_N_ELEMENTS(name_readers); i++)
		if ((site = entry_sensor_add(sensors, SENSOR_NAME, name_readers[i])) != MAP_NONE) {
			field_add(code->map, site, SENSOR_RESULT,
				  code->arch->abi.names[code->arch->abi.arguments[0]], "u64");
			field_add(code->map, site, SENSOR_TEXT, path, "ustring");
		}
	if ((site = entry_sensor_add(sensors, SENSOR_MESSAGE, "vfs_write")) != MAP_NONE)
		field_add(code->map, site, SENSOR_TEXT, message, "ustring");
	return sensors;
}

void sensors_free(struct sensors *sensors)
{
	if (!sensors)
		return;
	g_array_unref(sensors->all);
	g_ptr_array_unref(sensors->groups);
	g_free(sensors);
}

static void step_sensor_add(struct sensors *sensors, struct kernel_function *function,
			    uint32_t instruction)
{
	const struct abi *abi = &sensors->code->arch->abi;
	struct map *map = sensors->code->map;
	uint32_t site = sensor_add(sensors, SENSOR_STEP, function, instruction,
				   !function_starts_block(function, instruction));

	function->info[instruction].probe = PROBE_REFUSED;
	if (site == MAP_NONE)
		return;

	struct instruction_info *info =
		&function->info[g_array_index(sensors->all, struct sensor, site).instruction];

	/* A block's first safe instruction may have a probe for another reason. */
	if (info->probe == PROBE_ARMED) {
		g_array_set_size(map->sites, site);
		g_array_set_size(sensors->all, site);
		return;
	}
	info->probe = PROBE_ARMED;
	field_add(map, site, SENSOR_RESULT, abi->names[abi->results[0]], "u64");
	if (sensors->code->semantics)
		field_add(map, site, SENSOR_FLAGS, abi->flags, "u32");
}

static void function_add_sensors(struct sensors *sensors, struct kernel_function *function)
{
	function->fully_probed = true;
	for (uint32_t i = 0; i < function->count; i++) {
		if (function->info[i].probe == PROBE_WANTED)
			step_sensor_add(sensors, function, i);
		if (function->info[i].probe == PROBE_NONE && function_starts_block(function, i))
			function->fully_probed = false;
	}
}

bool sensors_arm(struct sensors *sensors, GPtrArray *functions, struct session *session,
		 const char *instance, GError **error)
{
	struct map *map = sensors->code->map;
	unsigned int first = sensors->installed;

	for (guint i = 0; i < functions->len; i++)
		function_add_sensors(sensors, functions->pdata[i]);
	if (first == sensors->all->len)
		return true;

	g_autofree bool *chosen = g_new0(bool, map->sites->len);
	struct install_options options = { .events = { .chosen = chosen, .prefix = "why" },
					   .max_sites = sensors->max_sites,
					   .allow_none = true };

	while (sensors->installed < sensors->all->len)
		chosen[sensors->installed++] = true;

	g_autoptr(Probes) probes = probes_install(session, map, &options, error);

	if (!probes)
		return false;
	for (unsigned int i = first; i < sensors->installed; i++) {
		const struct sensor *sensor = &g_array_index(sensors->all, struct sensor, i);

		if (sensor->kind == SENSOR_STEP && *map_site(map, i)->refusal)
			sensor->function->info[sensor->instruction].probe = PROBE_REFUSED;
	}
	g_ptr_array_add(sensors->groups, (char *)probes->group);
	return probes_enable(probes, instance, error);
}
