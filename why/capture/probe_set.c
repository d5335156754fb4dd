#include "why/capture/probe_set.h"

#include <inttypes.h>

#include "lib/util/error.h"
#include "preprocess/sites.h"
#include "why/variables.h"

struct probe_set *probe_set_new(struct kernel_code *code, unsigned int max_sites)
{
	struct probe_set *set = g_new(struct probe_set, 1);

	*set = (struct probe_set){
		.code = code,
		.probes = array_new(struct capture_probe),
		.armed = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL),
		.batches = g_ptr_array_new_with_free_func((GDestroyNotify)probes_free),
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
	g_ptr_array_unref(set->batches);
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
	uint32_t site = sites_add_probe(
		function->graph, purpose == PURPOSE_RETURN ? SITE_RETURN : SITE_POINT,
		disassembly_at(function->disassembly, instruction)->address, exact, fields);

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

static const char *argument_name(const struct probe_set *set, int index)
{
	const struct abi *abi = &set->code->arch->abi;

	return abi->names[abi->arguments[index]];
}

static const char *result_name(const struct probe_set *set)
{
	return set->code->arch->abi.names[set->code->arch->abi.results[0]];
}

static const char *register_name(const struct probe_set *set, uint8_t number)
{
	return set->code->arch->abi.names[set->code->semantics->dwarf_registers[number]];
}

/* Fills in a field for each register, and returns the one after them. */
static struct probe_field *registers_fetch(const struct probe_set *set, struct probe_field *field)
{
	for (uint8_t i = 0; i < set->code->semantics->register_count; i++) {
		g_autofree char *name = g_strdup_printf(PROBE_FIELD_REGISTER "%u", i);

		*field++ = (struct probe_field){ map_intern(set->code->map, name),
						 register_name(set, i), "u64" };
	}
	return field;
}

/* The instruction after the function's first call of `callee`, or MAP_NONE. */
static uint32_t instruction_after_call(const struct kernel_function *function, const char *callee)
{
	for (uint32_t i = 0; function && i + 1 < function->count; i++)
		if (disassembly_at(function->disassembly, i)->kind == INSTRUCTION_CALL &&
		    !g_strcmp0(disassembly_at(function->disassembly, i)->callee, callee))
			return i + 1;
	return MAP_NONE;
}

static void probes_plan_names(struct probe_set *set)
{
	static const char *const readers[] = { "getname", "getname_flags", "getname_flags.part.0",
					       "getname_uflags", "do_getname" };
	g_autofree char *path = g_strdup_printf("+0(%s)", argument_name(set, 0));
	const struct probe_field user[] = { { PROBE_FIELD_VALUE, argument_name(set, 0), "u64" },
					    { PROBE_FIELD_TEXT, path, "ustring" },
					    { 0 } };
	const struct probe_field kernel[] = { { PROBE_FIELD_TEXT, path, "string" }, { 0 } };

	/* The text is the first member of struct filename. */
	g_autofree char *copy = g_strdup_printf("+0(%s)", path);

	probe_plan_at_entry(set, PURPOSE_COPIED_NAME, "putname",
			    (struct probe_field[]){ { PROBE_FIELD_TEXT, copy, "string" }, { 0 } });
	for (size_t i = 0; i < G_N_ELEMENTS(readers); i++)
		probe_plan_at_entry(set, PURPOSE_FILE_NAME, readers[i], user);
	probe_plan_at_entry(set, PURPOSE_KERNEL_NAME, "getname_kernel", kernel);
	probe_plan_at_entry(set, PURPOSE_KERNEL_NAME, "do_getname_kernel", kernel);
}

/* Each of these two logs is formatted by one call, and the text is read when that returns. */
static void probes_plan_logs(struct probe_set *set)
{
	const struct kernel_function *mount = code_function_named(set->code, "logfc");
	const struct kernel_function *bpf = code_function_named(set->code, "bpf_verifier_vlog");
	g_autofree char *result = g_strdup_printf("+0(%s)", result_name(set));
	uint32_t at = instruction_after_call(mount, "kasprintf");
	Dwarf_Die log;
	uint64_t offset;

	if (at != MAP_NONE)
		probe_plan(set, PURPOSE_MOUNT_MESSAGE, mount, at,
			   (struct probe_field[]){ { PROBE_FIELD_TEXT, result, "string" }, { 0 } });
	at = instruction_after_call(bpf, "vscnprintf");
	if (at == MAP_NONE || !parameter_find(bpf, 0, &log) ||
	    !parameter_member_offset(bpf, 0, "kbuf", &offset) ||
	    variable_register(bpf, &log, at) == NO_REGISTER)
		return;

	g_autofree char *buffer = g_strdup_printf(
		"+%" PRIu64 "(%s)", offset, register_name(set, variable_register(bpf, &log, at)));

	probe_plan(set, PURPOSE_VERIFIER_TEXT, bpf, at,
		   (struct probe_field[]){ { PROBE_FIELD_TEXT, buffer, "string" }, { 0 } });
}

static void probe_plan_socket_error(struct probe_set *set)
{
	const struct kernel_function *function = code_function_named(set->code, "sk_getsockopt");
	uint64_t offset;

	if (!function || !parameter_member_offset(function, 0, "sk_err", &offset))
		return;

	g_autofree char *error = g_strdup_printf("+%" PRIu64 "(%s)", offset, argument_name(set, 0));

	set->socket_error_offset = offset;
	probe_plan(set, PURPOSE_SOCKET_ERROR, function, function->first,
		   (struct probe_field[]){ { PROBE_FIELD_VALUE, error, "u32" },
					   { PROBE_FIELD_SOCKET, argument_name(set, 0), "u64" },
					   { 0 } });
}

static void probe_plan_module_init(struct probe_set *set)
{
	const struct kernel_function *function = code_function_named(set->code, "do_init_module");
	uint64_t offsets[3];
	g_auto(GStrv) fetches = g_new0(char *, G_N_ELEMENTS(offsets) + 1);

	/* From 6.4 on, the address of the text is the first word of the array `mem`. */
	if (!function || !parameter_member_offset(function, 0, "name", &offsets[0]) ||
	    !parameter_member_offset(function, 0, "init", &offsets[1]) ||
	    (!parameter_member_offset(function, 0, "core_layout.base", &offsets[2]) &&
	     !parameter_member_offset(function, 0, "mem", &offsets[2])))
		return;
	for (size_t i = 0; i < G_N_ELEMENTS(offsets); i++)
		fetches[i] = g_strdup_printf("+%" PRIu64 "(%s)", offsets[i], argument_name(set, 0));
	probe_plan(set, PURPOSE_MODULE_INIT, function, function->first,
		   (struct probe_field[]){ { PROBE_FIELD_TEXT, fetches[0], "string" },
					   { PROBE_FIELD_VALUE, fetches[1], "u64" },
					   { PROBE_FIELD_MODULE_TEXT, fetches[2], "u64" },
					   { 0 } });
}

static void probes_plan_fixed(struct probe_set *set)
{
	g_autofree char *buffer = g_strdup_printf("+0(%s)", argument_name(set, 1));
	/* The message is the first member of struct netlink_ext_ack. */
	g_autofree char *message = g_strdup_printf("+0(+0(%s))", argument_name(set, 3));
	const struct probe_field reply[] = { { PROBE_FIELD_VALUE, argument_name(set, 2), "u64" },
					     { PROBE_FIELD_TEXT, message, "string" },
					     { 0 } };
	const struct probe_field text[] = { { PROBE_FIELD_TEXT, buffer, "ustring" }, { 0 } };
	const struct probe_field result[] = { { PROBE_FIELD_VALUE, result_name(set), "u64" },
					      { 0 } };

	probe_plan_at_entry(set, PURPOSE_NETLINK_ERROR, "netlink_ack", reply);
	probes_plan_names(set);
	probes_plan_logs(set);
	for (guint i = 0; set->calls && i < set->calls->len; i++) {
		const struct kernel_function *function = set->calls->pdata[i];

		probe_plan(set, PURPOSE_RETURN, function, function->first, result);
	}
	if (set->calls)
		return;
	probe_plan_at_entry(set, PURPOSE_WRITTEN_TEXT, "vfs_write", text);
	probe_plan_socket_error(set);
	probe_plan_module_init(set);
}

/*
 * How a probe reads the memory that an instruction compares, or NULL. A plain load is never
 * repeated by a probe, because it may be of a device's register.
 */
static char *memory_fetch(const struct probe_set *set, const struct kernel_function *function,
			  const struct operation *operation, const struct operand **memory)
{
	*memory = operation->to.kind == OPERAND_MEMORY ? &operation->to : &operation->from;
	if (!operation_compares(operation) || (*memory)->kind != OPERAND_MEMORY ||
	    (*memory)->index != NO_REGISTER)
		return NULL;
	if ((*memory)->is_global) {
		uint64_t address = function_global_address(function, (*memory)->number);

		return address ? g_strdup_printf("@0x%" PRIx64, address) : NULL;
	}
	return (*memory)->base == NO_REGISTER
		       ? NULL
		       : g_strdup_printf("%+" PRId64 "(%s)", (*memory)->number,
					 register_name(set, (*memory)->base));
}

static struct capture_probe *
probe_plan_sample(struct probe_set *set, const struct kernel_function *function, uint32_t index)
{
	static const char *const types[] = { "u8", "u16", "u32", "u64" };
	struct probe_field fields[MAX_REGISTERS + 5] = { { PROBE_FIELD_VALUE, result_name(set),
							   "u64" } };
	struct probe_field *field = fields + 1;
	g_autofree char *fetch = NULL;
	const struct operand *memory;

	*field++ = (struct probe_field){ PROBE_FIELD_FLAGS, set->code->arch->abi.flags, "u32" };
	field = registers_fetch(set, field);
	/* A probe that has to move along its block would read through the wrong register. */
	if (!disassembly_at(function->disassembly, index)->hazard &&
	    (fetch = memory_fetch(set, function, &function->operations[index], &memory)))
		*field++ =
			(struct probe_field){ PROBE_FIELD_MEMORY, fetch,
					      types[MIN(g_bit_nth_msf(memory->size | 1, -1), 3)] };
	if (index == function->first)
		*field = (struct probe_field){ PROBE_FIELD_CALLER,
					       set->code->semantics->return_address, "u64" };
	return probe_plan(set, PURPOSE_CONTROL_FLOW, function, index, fields);
}

static void probe_plan_reads(struct probe_set *set, const struct read_request *request)
{
	const struct kernel_function *function = code_function_at(set->code, request->entry);
	struct probe_field fields[MAX_REGISTERS + MAX_MEMORY_READS + 1] = { 0 };
	struct probe_field *field = registers_fetch(set, fields);

	array_each (struct memory_read, read, request->reads) {
		g_autoptr(GString) fetch = g_string_new(register_name(set, read->base));
		g_autofree char *name = g_strdup_printf("m%td", field - fields);

		for (int i = 0; i < read->depth; i++) {
			g_autofree char *offset = g_strdup_printf("%+d(", read->offsets[i]);

			g_string_append_c(g_string_prepend(fetch, offset), ')');
		}
		*field++ = (struct probe_field){ map_intern(set->code->map, name),
						 map_intern(set->code->map, fetch->str), "u64" };
	}

	struct capture_probe *probe =
		probe_plan(set, PURPOSE_MEMORY, function, function->first, fields);

	if (probe)
		probe->reads = request->reads;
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
	/* The probe for the start of its block may have been placed here. */
	if (g_hash_table_contains(set->armed, &address))
		return;

	uint32_t index;
	const struct kernel_function *function = code_instruction_at(set->code, address, &index);
	struct capture_probe *probe = function ? probe_plan_sample(set, function, index) : NULL;

	if (!probe || probe->address != address)
		probe_emit(sink, address, false);
	if (probe)
		probe->duplicate =
			!g_hash_table_add(set->armed, g_memdup2(&probe->address, sizeof(uint64_t)));
}

bool probe_set_arm(struct probe_set *set, const struct probe_request *request,
		   struct session *session, const char *instance, const char *elsewhere,
		   const struct recording_sink *sink, GError **error)
{
	struct map *map = set->code->map;
	unsigned int first = set->probes->len, installed = set->installed;

	if (!first)
		probes_plan_fixed(set);
	array_each (uint64_t, address, request->addresses)
		probe_plan_requested(set, *address, sink);
	array_each (struct read_request, wanted, request->reads)
		probe_plan_reads(set, wanted);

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

	struct probes *probes = probes_install(session, map, &options, error);

	if (!probes)
		return false;
	g_ptr_array_add(set->batches, probes);
	for (unsigned int i = first; i < set->probes->len; i++) {
		const struct capture_probe *probe =
			&g_array_index(set->probes, struct capture_probe, i);
		bool refused = *map_site(map, i)->refusal;

		if (refused && probe->purpose == PURPOSE_RETURN)
			return fail(error, "the kernel refuses a return probe on the function: %s",
				    map_site(map, i)->refusal);
		if (!chosen[i] || probe->purpose != PURPOSE_CONTROL_FLOW)
			continue;
		if (refused)
			g_hash_table_remove(set->armed, &probe->address);
		probe_emit(sink, probe->address, !refused);
	}
	g_ptr_array_add(set->groups, (char *)probes->group);
	return probes_enable(probes, instance, error) &&
	       (!elsewhere || probes_enable(probes, elsewhere, error));
}
