#include "preprocess/verify_live.h"

#include <errno.h>
#include <gelf.h>
#include <string.h>
#include <unistd.h>

#include "arch/decoder.h"
#include "arch/hazards.h"
#include "lib/util/address_array.h"
#include "lib/util/error.h"
#include "preprocess/code/object_image.h"

#define MAX_FUNCTION_SIZE (1 << 20)
#define MAX_INSTRUCTION_SIZE 15

/* An optimised kprobe is a jump to one of the pages that kallsyms lists under this name. */
#define DETOURS "[__builtin__kprobes]"

struct live_symbol {
	uint64_t address;
	bool wanted, detour;
};

struct live_code {
	struct decoder decoder;
	bool is_x86_module;
	int fd;
	Elf *core;
	char *kallsyms;
	GArray *symbols;     /* those of code, by address */
	GHashTable *anchors; /* from the name of a wanted symbol to its address, as text */
};

void live_code_free(struct live_code *live)
{
	if (!live)
		return;
	decoder_close(&live->decoder);
	elf_end(live->core);
	if (live->fd >= 0)
		close(live->fd);
	g_array_unref(live->symbols);
	g_hash_table_unref(live->anchors);
	g_free(live->kallsyms);
	g_free(live);
}

/* Each line is "ADDRESS TYPE NAME", and then "\t[MODULE]" for all but the kernel's own. */
static void symbols_read(struct live_code *live, const char *module)
{
	char *rest = live->kallsyms;

	for (char *line; (line = strsep(&rest, "\n"));) {
		char *fields = line;
		const char *address = strsep(&fields, " "), *type = strsep(&fields, " ");
		char *name = strsep(&fields, "\t");
		struct live_symbol symbol = { .address = g_ascii_strtoull(address, NULL, 16),
					      .wanted = g_str_equal(fields ?: "", module),
					      .detour = g_str_equal(fields ?: "", DETOURS) };

		if (!name || !symbol.address || !strchr("tTwW", *type))
			continue;
		g_array_append_val(live->symbols, symbol);
		if (symbol.wanted)
			g_hash_table_insert(live->anchors, name, line);
	}
	g_array_sort(live->symbols, address_compare);
}

static bool live_code_load(struct live_code *live, const struct kernel_layout *running,
			   const struct map_object *wanted, GError **error)
{
	g_autofree char *module = wanted->kind == OBJECT_MODULE
					  ? g_strdup_printf("[%s]", wanted->name)
					  : g_strdup("");

	if (!running || !running->open_memory)
		return fail(error, "its kernel is not running");
	live->fd = running->open_memory();
	if (live->fd < 0)
		return fail(error, "/proc/kcore cannot be read: %s", g_strerror(errno));
	elf_version(EV_CURRENT);
	live->core = elf_begin(live->fd, ELF_C_READ, NULL);
	if (elf_kind(live->core) != ELF_K_ELF)
		return fail(error, "/proc/kcore is not an image of the kernel's memory");
	live->kallsyms = running->read_symbols();
	if (live->kallsyms)
		symbols_read(live, module);
	if (!g_hash_table_size(live->anchors))
		return fail(error, "/proc/kallsyms has no addresses for it");
	return true;
}

struct live_code *live_code_open(struct object *kernel, const struct kernel_layout *running,
				 const struct map_object *wanted, GError **error)
{
	g_autoptr(LiveCode) live = g_new(struct live_code, 1);

	*live = (struct live_code){ .is_x86_module = wanted->kind == OBJECT_MODULE &&
						     wanted->machine == EM_X86_64,
				    .fd = -1,
				    .symbols = array_new(struct live_symbol),
				    .anchors = g_hash_table_new(g_str_hash, g_str_equal) };
	if (!decoder_open(&live->decoder, object_image(kernel), error) ||
	    !live_code_load(live, running, wanted, error))
		return NULL;
	return g_steal_pointer(&live);
}

static const struct live_symbol *symbol_before(const struct live_code *live, uint64_t address)
{
	uint32_t next = address_search(live->symbols, address + 1);

	return next ? &g_array_index(live->symbols, struct live_symbol, next - 1) : NULL;
}

static bool memory_read(const struct live_code *live, uint64_t address, uint8_t *bytes, size_t size)
{
	GElf_Phdr segment;

	for (int i = 0; gelf_getphdr(live->core, i, &segment); i++)
		if (segment.p_type == PT_LOAD && address - segment.p_vaddr < segment.p_filesz)
			return pread(live->fd, bytes, size,
				     (off_t)(segment.p_offset + address - segment.p_vaddr)) ==
			       (ssize_t)size;
	return false;
}

/* Someone else's probe hides the instruction that it is on, and so where the next one starts. */
static bool may_be_probe(const struct live_code *live, const struct instruction *at)
{
	const struct live_symbol *target =
		at->kind == INSTRUCTION_JUMP ? symbol_before(live, at->target) : NULL;

	return at->breakpoint || (target && target->detour);
}

/* A function's bytes, up to and a little past a site. */
struct excerpt {
	uint64_t start, block, site, moves;
	uint8_t *bytes;
	size_t size;
};

static const char *excerpt_fault(struct live_code *live, const struct excerpt *code,
				 unsigned int *move)
{
	uint64_t address = code->start;

	for (*move = 0; *move < 64;) {
		uint64_t place = code->site + *move;
		struct instruction at = { .address = address };

		if (!(code->moves >> *move & 1)) {
			++*move;
			continue;
		}
		if (address > place)
			return VERIFY_NOT_A_START;

		bool decoded = live->decoder.arch->decode(
			&live->decoder, code->bytes + (address - code->start),
			code->size - (address - code->start), &at);

		if (!decoded && address == place)
			return "its instructions do not decode";
		if (!decoded || may_be_probe(live, &at)) {
			/*
			 * The kernel, which knows what its probes hide, is left to judge the rest.
			 */
			if (address >= code->block)
				return NULL;
			address = code->block;
			continue;
		}
		if (address == place && at.hazard)
			return at.hazard;
		*move += address == place;
		address += at.size;
	}
	return NULL;
}

/*
 * Whether the kernel, decoding on from a module's last function, would meet an odd number of zeros
 * before the end of the page: see module_text_end.h. No real code has an instruction of zeros.
 */
static bool ends_in_odd_padding(struct live_code *live, const struct live_symbol *function)
{
	uint32_t index = address_search(live->symbols, function->address + 1);
	const struct live_symbol *next =
		index < live->symbols->len
			? &g_array_index(live->symbols, struct live_symbol, index)
			: NULL;
	uint64_t end =
		MIN(function->address + MAX_FUNCTION_SIZE, next ? next->address : UINT64_MAX);
	uint8_t bytes[MAX_INSTRUCTION_SIZE];

	if (next && next->wanted)
		return false;
	for (uint64_t address = function->address; address < end;) {
		struct instruction at = { .address = address };

		if (!memory_read(live, address, bytes, sizeof(bytes)))
			return true;
		if (!bytes[0] && !bytes[1])
			return address % 2;
		if (!live->decoder.arch->decode(&live->decoder, bytes, sizeof(bytes), &at))
			return true;
		address += at.size;
	}
	return false;
}

const char *live_code_fault(struct live_code *live, const struct map_site *site,
			    const struct map_block *block, unsigned int *move)
{
	const char *anchor = g_hash_table_lookup(live->anchors, site->anchor);

	if (!anchor)
		return "the running kernel lacks its anchor";

	uint64_t address = g_ascii_strtoull(anchor, NULL, 16) + site->offset;
	const struct live_symbol *function = symbol_before(live, address);

	if (!function || !function->wanted || address - function->address > MAX_FUNCTION_SIZE)
		return "it is outside the code";
	if (site->kind == SITE_RETURN && (address != function->address || site->moves))
		return VERIFY_NOT_AN_ENTRY;
	if (live->is_x86_module && address != function->address &&
	    ends_in_odd_padding(live, function))
		return HAZARD_MODULE_END;

	size_t size = address - function->address + 64 + MAX_INSTRUCTION_SIZE;
	g_autofree uint8_t *bytes = g_malloc(size);
	struct excerpt code = { .start = function->address,
				.block = address - (site->address - block->address),
				.site = address,
				.moves = site->moves | 1,
				.bytes = bytes,
				.size = size };

	return memory_read(live, code.start, bytes, size) ? excerpt_fault(live, &code, move)
							  : "it is outside the code";
}
