#include "preprocess/code/jump_tables.h"

#include "debuginfo/cfi.h"
#include "preprocess/code/lifted_code.h"

/* How many instructions before a jump its table's address is looked for. */
#define LOOK_BACK 8

/* A threaded interpreter has hundreds of jumps to hundreds of targets, which are left open. */
#define MAX_LINKS 8192

#define MAX_EMPTY_CASES 1024

struct table {
	uint64_t address;
	struct map_span targets;
	bool claimed;
};

struct search {
	struct object *object;
	struct disassembly *disassembly;
	GArray *tables, *targets;
	GArray *jumps;	      /* instruction indexes */
	GHashTable *resolved; /* from each jump whose tables are all known to their number */
};

/* The ways that compilers write a table. The one that fits the most entries is taken. */
static const struct format {
	size_t size;
	bool relative; /* to the start of the table */
} formats[] = { { 8, false }, { 8, true }, { 4, true } };

static uint64_t entry_read(struct object *object, const struct format *format, uint64_t table,
			   uint64_t at)
{
	int64_t number;

	if (!format->relative)
		return object_read_pointer(object, at);
	if (object_relocation_in(object, at, at + 1))
		return object_read_pointer(object, at) - (at - table);
	return object_read_number(object, at, format->size, &number) ? table + number : 0;
}

/*
 * A case that cannot happen has a label with no code, at the very end of the machine function or
 * its part.
 */
static bool is_empty_label(struct object *object, uint64_t address)
{
	const struct section *before = object_section_at(object, address - 1);
	const struct section *section =
		before && before->executable ? before : object_section_at(object, address);
	const struct symbol *symbol = object_symbol_at(object, address);

	return section && section->executable && (!symbol || symbol->address == address);
}

/* Appends the entries that point at the machine function's instructions, up to one that cannot be a
 * case. */
static void entries_read(const struct search *search, const struct format *format,
			 struct range table, GArray *targets)
{
	const struct disassembly *disassembly = search->disassembly;
	struct object *object = search->object;
	unsigned int empty = 0;

	for (uint64_t at = table.start; at < table.end && empty < MAX_EMPTY_CASES;
	     at += format->size) {
		uint64_t target = entry_read(object, format, table.start, at);

		if (target != disassembly->entry &&
		    disassembly_find_start(disassembly, target) != MAP_NONE)
			g_array_append_val(targets, target);
		else if (disassembly_find(disassembly, target) == MAP_NONE &&
			 is_empty_label(object, target))
			empty++;
		else
			return;
	}
}

static void table_read(struct search *search, struct range table)
{
	g_autoptr(GArray) targets = array_new(uint64_t);
	uint32_t first = search->targets->len;

	for (size_t i = 0; i < G_N_ELEMENTS(formats); i++) {
		entries_read(search, &formats[i], table, g_array_set_size(targets, 0));
		if (targets->len > search->targets->len - first)
			g_array_append_vals(g_array_set_size(search->targets, first), targets->data,
					    targets->len);
	}
}

static void find_tables(struct search *search)
{
	g_autoptr(GArray) references = array_new(uint64_t);

	array_each (struct instruction, instruction, search->disassembly->instructions)
		if (instruction->reference && instruction->kind != INSTRUCTION_CALL &&
		    instruction->reference != search->disassembly->entry)
			g_array_append_val(references, instruction->reference);
	g_array_sort(references, address_compare);
	array_each (uint64_t, address, references) {
		uint64_t limit = address + 1 < address_end ? address[1] : UINT64_MAX;
		uint32_t first = search->targets->len;

		if (limit == *address)
			continue;
		/* The address of a label is a table of one. */
		if (disassembly_find_start(search->disassembly, *address) != MAP_NONE)
			g_array_append_val(search->targets, *address);
		else
			table_read(search, (struct range){ *address, limit });
		if (search->targets->len > first)
			array_add(struct table, search->tables, .address = *address,
				  .targets = { first, search->targets->len - first });
	}
}

static struct table *table_at(const struct search *search, uint64_t address)
{
	uint32_t found = address_search(search->tables, address);

	return found < search->tables->len &&
			       g_array_index(search->tables, struct table, found).address == address
		       ? &g_array_index(search->tables, struct table, found)
		       : NULL;
}

/* The table that the instructions leading up to a jump refer to, or NULL. */
static struct table *table_of(const struct search *search, uint32_t jump)
{
	for (uint32_t back = 0; back <= MIN(jump, LOOK_BACK); back++) {
		const struct instruction *instruction =
			disassembly_at(search->disassembly, jump - back);
		struct table *table = table_at(search, instruction->reference);

		if (back && instruction->kind > INSTRUCTION_INERT &&
		    instruction->kind != INSTRUCTION_BRANCH)
			break;
		if (table && table->targets.count > 1)
			return table;
	}
	return NULL;
}

static void link_targets(struct disassembly *disassembly, uint32_t jump, GArray *targets,
			 struct map_span span)
{
	span_each (i, span)
		array_add(struct link, disassembly->links,
			  disassembly_at(disassembly, jump)->address,
			  g_array_index(targets, uint64_t, i), EDGE_JUMP);
}

/* The addresses that the base of the jump's indexed load may hold, or NULL. */
static const GArray *table_addresses(const struct lifted_code *code, uint32_t jump)
{
	for (uint32_t at = jump; at + LOOK_BACK >= jump && at != MAP_NONE; at--) {
		const struct operand *from = &code->operations[at].from;

		if (at < jump && disassembly_at(code->disassembly, at)->kind > INSTRUCTION_INERT)
			break;
		if (from->kind == OPERAND_MEMORY && from->index != NO_REGISTER &&
		    code->operations[at].kind != OPERATION_ADDRESS)
			return from->base == NO_REGISTER || from->number || from->scale == 1
				       ? NULL
				       : lifted_code_constants(code, at, from->base);
		/* Another path may have loaded the target from another table. */
		if (lifted_code_is_jump_target(code, at))
			break;
	}
	return NULL;
}

/* Tells whether the jump has gained tables. One that may use anything else is not resolved. */
static bool jump_resolve(struct search *search, const struct lifted_code *code, uint32_t jump)
{
	const GArray *addresses = table_addresses(code, jump);
	void *key = GUINT_TO_POINTER(jump);
	uint32_t known = GPOINTER_TO_UINT(g_hash_table_lookup(search->resolved, key));

	g_hash_table_remove(search->resolved, key);
	if (!addresses || !addresses->len)
		return false;
	array_each (const uint64_t, address, addresses)
		if (!table_at(search, *address))
			return false;
	g_hash_table_insert(search->resolved, key, GUINT_TO_POINTER(MAX(known, addresses->len)));
	if (addresses->len <= known)
		return false;
	array_each (const uint64_t, address, addresses) {
		table_at(search, *address)->claimed = true;
		link_targets(search->disassembly, jump, search->targets,
			     table_at(search, *address)->targets);
	}
	return true;
}

/*
 * A table's address may be loaded far from its jump, as before a loop. Each link that is found may
 * bring more definitions to a jump, so this goes on until none does.
 */
static void resolve_by_registers(struct search *search)
{
	bool is_needed = false;

	array_each (uint32_t, jump, search->jumps)
		is_needed |= search->tables->len && search->tables->len + search->jumps->len > 2 &&
			     !table_of(search, *jump);

	g_autoptr(LiftedCode) code = is_needed ? lifted_code_new(search->disassembly) : NULL;

	for (bool grew = code; grew; lifted_code_relink(code)) {
		grew = false;
		array_each (uint32_t, jump, search->jumps)
			grew |= jump_resolve(search, code, *jump);
	}
}

/* Whether the frame is gone at the jump, and the tables lead to code that has one. */
static bool jump_ends_epilogue(const struct search *search, uint32_t jump)
{
	if (search->object->kind != OBJECT_USER)
		return false;

	struct cfi *cfi = cfi_new(search->object);
	struct cfi_rule entry = cfi_entry_rule(&search->disassembly->decoder->arch->abi), rule;
	bool ends = cfi_rule_at(cfi, disassembly_at(search->disassembly, jump)->address, &rule) &&
		    cfi_rules_share_frame(&rule, &entry);

	array_each (struct table, table, search->tables)
		ends = ends &&
		       cfi_rule_at(cfi,
				   g_array_index(search->targets, uint64_t, table->targets.first),
				   &rule) &&
		       !cfi_rules_share_frame(&rule, &entry);
	cfi_free(cfi);
	return ends;
}

/* An indirect tail call leads to no table's targets, and stays open. */
static void tail_calls_set_aside(struct search *search, struct jump_tables *result)
{
	for (uint32_t i = search->tables->len ? search->jumps->len : 0; i-- > 0;) {
		uint32_t jump = g_array_index(search->jumps, uint32_t, i);

		if (table_of(search, jump) || !jump_ends_epilogue(search, jump))
			continue;
		g_array_append_val(result->open_jumps,
				   disassembly_at(search->disassembly, jump)->address);
		g_array_remove_index(search->jumps, i);
	}
}

static void link_jumps(struct search *search, struct jump_tables *result)
{
	bool too_many = (uint64_t)search->jumps->len * search->targets->len > MAX_LINKS;

	if (too_many)
		g_array_append_vals(result->open_targets, search->targets->data,
				    search->targets->len);
	else
		resolve_by_registers(search);
	array_each (uint32_t, jump, search->jumps)
		if (search->tables->len && table_of(search, *jump))
			table_of(search, *jump)->claimed = true;
	array_each (uint32_t, jump, search->jumps) {
		const struct table *own = search->tables->len ? table_of(search, *jump) : NULL;
		bool only_jump =
			search->jumps->len == 1 && search->targets->len > search->tables->len;

		if (g_hash_table_contains(search->resolved, GUINT_TO_POINTER(*jump)))
			continue;
		result->any_unresolved |= !own && !only_jump;
		if (too_many || (!own && !only_jump))
			g_array_append_val(result->open_jumps,
					   disassembly_at(search->disassembly, *jump)->address);
		array_each (struct table, table, search->tables)
			if (!too_many && (!own || table == own || !table->claimed))
				link_targets(search->disassembly, *jump, search->targets,
					     table->targets);
	}
}

static bool arch_resolves(struct disassembly *disassembly, uint32_t jump)
{
	const struct arch *arch = disassembly->decoder->arch;
	g_autoptr(GArray) targets = array_new(uint64_t);

	if (!arch->jump_targets || !arch->jump_targets(disassembly, jump, targets))
		return false;
	link_targets(disassembly, jump, targets, (struct map_span){ 0, targets->len });
	return true;
}

/* Leaves in `jumps` those that remain. A switch may be reached only through a later one. */
static void resolve_by_arch(struct disassembly *disassembly, GArray *jumps)
{
	for (uint32_t before = UINT32_MAX; jumps->len < before;) {
		before = jumps->len;
		for (uint32_t i = 0; i < jumps->len;) {
			if (arch_resolves(disassembly, g_array_index(jumps, uint32_t, i)))
				g_array_remove_index(jumps, i);
			else
				i++;
		}
	}
}

void jump_tables_resolve(struct jump_tables *result, struct object *object,
			 struct disassembly *disassembly)
{
	g_autoptr(GArray) tables = array_new(struct table);
	g_autoptr(GArray) targets = array_new(uint64_t);
	g_autoptr(GArray) jumps = array_new(uint32_t);
	g_autoptr(GHashTable) resolved = g_hash_table_new(NULL, NULL);
	struct search search = { .object = object,
				 .disassembly = disassembly,
				 .tables = tables,
				 .targets = targets,
				 .jumps = jumps,
				 .resolved = resolved };

	*result = (struct jump_tables){ array_new(uint64_t), array_new(uint64_t), false };
	for (uint32_t i = 0; i < disassembly->instructions->len; i++)
		if (disassembly_at(disassembly, i)->kind == INSTRUCTION_JUMP &&
		    disassembly_at(disassembly, i)->indirect)
			g_array_append_val(jumps, i);
	resolve_by_arch(disassembly, jumps);
	if (jumps->len)
		find_tables(&search);
	tail_calls_set_aside(&search, result);
	link_jumps(&search, result);
	g_array_sort(result->open_jumps, address_compare);
	g_array_sort(disassembly->links, address_compare);
}

void jump_tables_clear(struct jump_tables *result)
{
	g_array_unref(result->open_targets);
	g_array_unref(result->open_jumps);
}
