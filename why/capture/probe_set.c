#include "why/capture/probe_set.h"

#include "preprocess/sites.h"

struct probe_set *probe_set_new(struct kernel_code *code, unsigned int max_sites)
{
	struct probe_set *set = g_new(struct probe_set, 1);

	*set = (struct probe_set){
		.code = code,
		.probes = array_new(struct capture_probe),
		.armed = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL),
		.groups = g_ptr_array_new(),
		.max_sites = max_sites,
	};
	return set;
}

void probe_set_free(struct probe_set *set)
{
	if (!set)
		return;
	g_array_unref(set->probes);
	g_hash_table_unref(set->armed);
	g_ptr_array_unref(set->groups);
	g_free(set);
}

/* Returns NULL if there is no safe place for it. */
static struct capture_probe *probe_plan(struct probe_set *set, enum probe_purpose purpose,
					const struct kernel_function *function,
					uint32_t instruction, const struct probe_field *fields)
{
	/* To show that a block ran, any instruction of it will do. */
	bool exact =
		purpose != PURPOSE_CONTROL_FLOW || !function_starts_block(function, instruction);
	uint32_t site = sites_add_probe(function->graph,
					disassembly_at(function->disassembly, instruction)->address,
					exact, fields);

	if (site == MAP_NONE)
		return NULL;

	uint32_t placed =
		disassembly_find(function->disassembly, map_site(set->code->map, site)->address);

	array_add(struct capture_probe, set->probes, .purpose = purpose,
		  .address = function_address(function, placed), .function_entry = function->entry);
	return &g_array_index(set->probes, struct capture_probe, site);
}

static void probe_plan_at_entry(struct probe_set *set, enum probe_purpose purpose,
				const char *symbol, const struct probe_field *fields)
{
	const struct kernel_function *function = code_function_named(set->code, symbol);

	if (function)
		probe_plan(set, purpose, function, function->first, fields);
}

static void probes_plan_fixed(struct probe_set *set)
{
	static const char *const name_readers[] = { "getname", "getname_flags",
						    "getname_flags.part.0", "getname_uflags" };
	const struct abi *abi = &set->code->arch->abi;
	const char *arguments[] = { abi->names[abi->arguments[0]], abi->names[abi->arguments[1]],
				    abi->names[abi->arguments[2]] };
	g_autofree char *path = g_strdup_printf("+0(%s)", arguments[0]);
	g_autofree char *buffer = g_strdup_printf("+0(%s)", arguments[1]);
	const struct probe_field reply[] = { { PROBE_FIELD_VALUE, arguments[2], "u64" }, { 0 } };
	const struct probe_field name[] = { { PROBE_FIELD_VALUE, arguments[0], "u64" },
					    { PROBE_FIELD_TEXT, path, "ustring" },
					    { 0 } };
	const struct probe_field text[] = { { PROBE_FIELD_TEXT, buffer, "ustring" }, { 0 } };

	probe_plan_at_entry(set, PURPOSE_NETLINK_ERROR, "netlink_ack", reply);
	for (size_t i = 0; i < G_N_ELEMENTS(name_readers); i++)
		probe_plan_at_entry(set, PURPOSE_FILE_NAME, name_readers[i], name);
	probe_plan_at_entry(set, PURPOSE_WRITTEN_TEXT, "vfs_write", text);
}

static void probe_emit(const struct recording_sink *sink, uint64_t address, bool armed)
{
	recording_emit(sink, (struct recording_entry){
				     .kind = ENTRY_PROBE,
				     .probe = { .address = address, .armed = armed },
			     });
}

static void probe_plan_requested(struct probe_set *set, uint64_t address,
				 const struct recording_sink *sink)
{
	const struct abi *abi = &set->code->arch->abi;
	const struct probe_field fields[] = {
		{ PROBE_FIELD_VALUE, abi->names[abi->results[0]], "u64" },
		{ set->code->semantics ? PROBE_FIELD_FLAGS : NULL, abi->flags, "u32" },
		{ 0 },
	};

	/* The probe for the start of its block may have been placed here. */
	if (g_hash_table_contains(set->armed, &address))
		return;

	uint32_t index;
	const struct kernel_function *function = code_instruction_at(set->code, address, &index);
	struct capture_probe *probe =
		function ? probe_plan(set, PURPOSE_CONTROL_FLOW, function, index, fields) : NULL;

	if (!probe || probe->address != address)
		probe_emit(sink, address, false);
	if (probe)
		probe->duplicate =
			!g_hash_table_add(set->armed, g_memdup2(&probe->address, sizeof(uint64_t)));
}

bool probe_set_arm(struct probe_set *set, const GArray *addresses, struct session *session,
		   const char *instance, const struct recording_sink *sink, GError **error)
{
	struct map *map = set->code->map;
	unsigned int first = set->probes->len, installed = set->installed;

	if (!first)
		probes_plan_fixed(set);
	array_each (uint64_t, address, addresses)
		probe_plan_requested(set, *address, sink);

	g_autofree bool *chosen = g_new0(bool, set->probes->len);
	struct install_options options = { .events = { .chosen = chosen, .prefix = "why" },
					   .max_sites = set->max_sites,
					   .allow_none = true };

	for (unsigned int i = first; i < set->probes->len; i++) {
		chosen[i] = !g_array_index(set->probes, struct capture_probe, i).duplicate;
		set->installed += chosen[i];
	}
	if (set->installed == installed)
		return true;

	g_autoptr(Probes) probes = probes_install(session, map, &options, error);

	if (!probes)
		return false;
	for (unsigned int i = first; i < set->probes->len; i++) {
		const struct capture_probe *probe =
			&g_array_index(set->probes, struct capture_probe, i);
		bool refused = *map_site(map, i)->refusal;

		if (!chosen[i] || probe->purpose != PURPOSE_CONTROL_FLOW)
			continue;
		if (refused)
			g_hash_table_remove(set->armed, &probe->address);
		probe_emit(sink, probe->address, !refused);
	}
	g_ptr_array_add(set->groups, (char *)probes->group);
	return probes_enable(probes, instance, error);
}
