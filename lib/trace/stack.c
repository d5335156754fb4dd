#include "lib/trace/stack.h"

#include <elf.h>
#include <inttypes.h>
#include <string.h>

#include "lib/map/map_file.h"
#include "lib/map/stack_fields.h"
#include "lib/trace/value.h"
#include "lib/util/error.h"
#include "lib/util/log.h"
#include "lib/util/text.h"

#define MAX_CALLERS 256
#define PAGE 4096
#define WORD sizeof(uint64_t)
/* The kernel's stack starts at the probe's address, or this little past it. */
#define MAX_INSTRUCTION 16
#define CUT_BY_RETURN_PROBE "a return probe has replaced the next return address"

/* The latest kernel hit on a CPU, whose stack is still to come. */
struct awaited {
	int pid;
	uint64_t address;
	bool is_return;
};

struct stacks {
	stack_resolver *resolver;
	void *context;
	struct map *frames;
	GHashTable *first_rows; /* by "SPACE ADDRESS", each plus 1 */
	GHashTable *awaited;	/* by CPU */
	struct stack result;
};

struct stacks *stacks_new(stack_resolver *resolver, void *context)
{
	struct stacks *stacks = g_new(struct stacks, 1);

	*stacks = (struct stacks){
		.resolver = resolver,
		.context = context,
		.frames = resolver ? map_new() : NULL,
		.first_rows = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
		.awaited = g_hash_table_new_full(NULL, NULL, NULL, g_free),
		.result.callers = array_new(struct caller),
	};
	return stacks;
}

void stacks_free(struct stacks *stacks)
{
	if (!stacks)
		return;
	map_free(stacks->frames);
	g_hash_table_unref(stacks->first_rows);
	g_hash_table_unref(stacks->awaited);
	g_array_unref(stacks->result.callers);
	g_free(stacks);
}

const struct map *stacks_frames(const struct stacks *stacks)
{
	return stacks->frames;
}

bool stacks_are_wanted(const struct map *map, bool user)
{
	map_each (site, map)
		if (site->flags & SITE_STACK &&
		    (map_site_object(map, site)->kind == OBJECT_USER) == user)
			return true;
	return false;
}

static char *key_of(uint64_t space, uint64_t address)
{
	return g_strdup_printf("%" PRIx64 " %" PRIx64, space, address);
}

static void stacks_load(struct stacks *stacks, struct tep_handle *tep)
{
	const struct tep_event *event = tep_find_event_by_name(tep, "ftrace", STACK_MAP_EVENT);
	g_autoptr(GError) error = NULL;
	gsize size = 0;
	g_autofree guchar *bytes = event && event->print_fmt.format
					   ? g_base64_decode(event->print_fmt.format, &size)
					   : NULL;

	if (event && !(stacks->frames = map_decode(bytes, size, &error)))
		log_notice("the lines of this trace's stacks are lost: %s", error->message);
	if (!stacks->frames)
		stacks->frames = map_new();
	for (uint32_t i = stacks->frames->frames->len; i > 0; i--) {
		const struct map_frame *frame = map_frame(stacks->frames, i - 1);

		g_hash_table_insert(stacks->first_rows, key_of(frame->space, frame->address),
				    GUINT_TO_POINTER(i));
	}
}

/* A task that has run another program meanwhile has, as a rule, another load address. */
static uint64_t space_of(const struct reading *reading)
{
	return reading ? value_load_bias(reading) ^ (uint64_t)reading->hit.pid << 40 ^ 1 : 0;
}

static uint32_t stacks_find(struct stacks *stacks, const struct reading *reading, uint64_t address)
{
	uint64_t space = space_of(reading);
	g_autofree char *key = key_of(space, address);
	uint32_t first = stacks->frames->frames->len;
	void *known;

	if (g_hash_table_lookup_extended(stacks->first_rows, key, NULL, &known) ||
	    !stacks->resolver)
		return GPOINTER_TO_UINT(g_hash_table_lookup(stacks->first_rows, key)) - 1;
	stacks->resolver(stacks->context, reading, address, stacks->frames);
	for (uint32_t i = first; i < stacks->frames->frames->len; i++) {
		map_frame(stacks->frames, i)->space = space;
		map_frame(stacks->frames, i)->address = address;
	}
	first = first < stacks->frames->frames->len ? first : MAP_NONE;
	g_hash_table_insert(stacks->first_rows, g_steal_pointer(&key), GUINT_TO_POINTER(first + 1));
	return first;
}

/* Gives the row of the function that has the code, or NULL. */
static const struct map_frame *stacks_add(struct stacks *stacks, struct tep_handle *tep,
					  const struct reading *reading, uint64_t address)
{
	if (!stacks->frames)
		stacks_load(stacks, tep);

	uint32_t first = stacks_find(stacks, reading, address);
	GArray *callers = stacks->result.callers;

	for (uint32_t i = first; i < stacks->frames->frames->len && callers->len < MAX_CALLERS;
	     i++) {
		const struct map_frame *frame = map_frame(stacks->frames, i);

		array_add(struct caller, callers, frame->function, frame->path, frame->object,
			  frame->line, i == first ? address : 0, frame->offset, i != first);
		if (!(frame->flags & FRAME_INLINED))
			return frame;
	}

	const char *symbol = reading ? NULL : tep_find_function(tep, address - 1);

	array_add(struct caller, callers, symbol ?: "", "", "", 0, address,
		  symbol ? address - tep_find_function_address(tep, address - 1) : 0, false);
	return NULL;
}

/* The registers of a caller. A frame pointer of 0 is one that is not known. */
struct unwinding {
	const struct reading *reading;
	const struct map_value *parts;
	uint64_t address, stack_pointer, frame_pointer;
};

static bool memory_read(const struct unwinding *unwinding, uint64_t address, uint64_t *word)
{
	const struct reading *reading = unwinding->reading;
	const struct map_value *parts = unwinding->parts;
	uint64_t bottom, link, next;

	if (address % WORD || !value_read_number(reading, &parts[STACK_POINTER], &bottom))
		return false;

	uint64_t index = (address - bottom) / WORD;

	if (index < (uint64_t)STACK_WINDOWS * STACK_WINDOW_WORDS)
		return value_read_word(reading, &parts[STACK_WINDOW + index / STACK_WINDOW_WORDS],
				       index % STACK_WINDOW_WORDS, word);
	if (!value_read_number(reading, &parts[STACK_FRAME_POINTER], &link))
		return false;
	/* A uprobe reads zeros where it faults, and the links after that one are stale. */
	for (int i = 0; i < STACK_LINKS; i++, link = next) {
		if (address - link < 2 * WORD)
			return value_read_word(reading, &parts[STACK_LINK + i],
					       (address - link) / WORD, word);
		if (!value_read_word(reading, &parts[STACK_LINK + i], 0, &next) || next <= link)
			return false;
	}
	return false;
}

/* Steps out of the frame, or says why it cannot. */
static const char *unwinding_step(struct unwinding *unwinding, const struct map_frame *frame)
{
	uint64_t base = frame->flags & FRAME_FROM_LINK ? unwinding->frame_pointer
						       : unwinding->stack_pointer;
	uint64_t top = base + frame->size;

	if (!(frame->flags & FRAME_UNWINDS))
		return "nothing describes this frame";
	if (!base || top < unwinding->stack_pointer ||
	    !memory_read(unwinding, top + frame->return_at, &unwinding->address))
		return "the rest lies beyond what a probe copies; frame pointers reach further";
	if (!(frame->flags & FRAME_KEEPS_LINK) &&
	    !(frame->flags & FRAME_SAVES_LINK &&
	      memory_read(unwinding, top + frame->link_at, &unwinding->frame_pointer)))
		unwinding->frame_pointer = 0;
	unwinding->stack_pointer = top;
	return NULL;
}

static uint64_t field_number(const struct reading *reading, const char *name)
{
	unsigned long long number = 0;

	tep_get_field_val(NULL, reading->event, name, reading->record, &number, 0);
	return number;
}

static const char *stacks_unwind(struct stacks *stacks, const struct reading *reading,
				 const struct map_site *site)
{
	struct unwinding unwinding = { reading, map_value(reading->map, site->stack.first),
				       .address = field_number(reading, "__probe_ret_ip") };
	uint64_t mask = map_site_object(reading->map, site)->machine == EM_AARCH64
				? STACK_ARM64_ADDRESS_BITS
				: UINT64_MAX;
	const char *cut = NULL;

	if (site->stack.count != STACK_PARTS ||
	    !value_read_number(reading, &unwinding.parts[STACK_POINTER],
			       &unwinding.stack_pointer) ||
	    (!unwinding.address &&
	     !value_read_number(reading, &unwinding.parts[STACK_RETURN_ADDRESS],
				&unwinding.address)))
		return "nothing describes this frame";
	value_read_number(reading, &unwinding.parts[STACK_FRAME_POINTER], &unwinding.frame_pointer);
	while (!cut && stacks->result.callers->len < MAX_CALLERS) {
		const struct map_frame *frame =
			stacks_add(stacks, reading->event->tep, reading, unwinding.address & mask);

		/* The kernel's trampoline starts a page that is in no file. */
		if (!frame && unwinding.address && unwinding.address % PAGE == 0) {
			g_array_set_size(stacks->result.callers, stacks->result.callers->len - 1);
			return CUT_BY_RETURN_PROBE;
		}
		if (!frame)
			return "it is not known what code is there";
		if (frame->flags & FRAME_OUTERMOST)
			return NULL;
		cut = unwinding_step(&unwinding, frame);
	}
	return cut ?: "it is too deep";
}

const struct stack *stacks_of_hit(struct stacks *stacks, const struct reading *reading,
				  const GPtrArray *lines)
{
	const struct map *map = reading->map;
	const struct map_site *site = map_site(map, reading->hit.site);
	struct awaited awaited = { reading->hit.pid, .is_return = site->kind == SITE_RETURN };

	if (!(site->flags & SITE_STACK))
		return NULL;
	g_hash_table_remove(stacks->awaited, GINT_TO_POINTER(reading->hit.cpu));
	if (lines && !lines->len)
		return NULL;

	const struct map_place *place =
		lines ? &((struct map_statement *)lines->pdata[lines->len - 1])->place
		      : &map_block(map, site->block)->exit;

	g_array_set_size(stacks->result.callers, 0);
	stacks->result.cut = NULL;
	while ((place = &map_scope(map, place->scope)->call)->scope != MAP_NONE &&
	       stacks->result.callers->len < MAX_CALLERS)
		array_add(struct caller, stacks->result.callers,
			  map_scope_function(map, place->scope)->name,
			  place->file == MAP_NONE ? "" : map_file(map, place->file)->path, "",
			  place->line, .inlined = true);
	if (map_site_object(map, site)->kind == OBJECT_USER) {
		stacks->result.cut = stacks_unwind(stacks, reading, site);
		return &stacks->result;
	}
	awaited.address =
		field_number(reading, awaited.is_return ? "__probe_ret_ip" : "__probe_ip");
	g_hash_table_insert(stacks->awaited, GINT_TO_POINTER(reading->hit.cpu),
			    g_memdup2(&awaited, sizeof(awaited)));
	return &stacks->result;
}

/* The addresses in a kernel_stack record. */
static GArray *addresses_read(struct tep_event *event, struct tep_record *record)
{
	const struct tep_format_field *size = tep_find_field(event, "size");
	const struct tep_format_field *first = tep_find_field(event, "caller");
	GArray *addresses = array_new(uint64_t);

	if (!size || !first || size->offset < 0 || first->offset < 0 ||
	    size->offset > record->size - 4)
		return addresses;

	uint64_t count = tep_read_number(event->tep, (char *)record->data + size->offset, 4);

	for (size_t at = first->offset; count-- && at + WORD <= (size_t)record->size; at += WORD) {
		uint64_t address = tep_read_number(event->tep, (char *)record->data + at, WORD);

		if (address == 0 || address == UINT64_MAX)
			break;
		g_array_append_val(addresses, address);
	}
	return addresses;
}

const struct stack *stacks_of_record(struct stacks *stacks, struct tep_event *event,
				     struct tep_record *record, bool joined)
{
	const struct awaited *awaited =
		g_hash_table_lookup(stacks->awaited, GINT_TO_POINTER(record->cpu));

	if (!awaited || !event || !g_str_equal(event->name, "kernel_stack") ||
	    record->size < (int)WORD || tep_data_pid(event->tep, record) != awaited->pid)
		return NULL;

	g_autoptr(GArray) addresses = addresses_read(event, record);
	guint i = 0;

	while (i < addresses->len && g_array_index(addresses, uint64_t, i) - awaited->address >=
					     (awaited->is_return ? 1 : MAX_INSTRUCTION))
		i++;
	if (i == addresses->len && !awaited->is_return)
		return NULL;
	if (!joined)
		g_array_set_size(stacks->result.callers, 0);
	if (awaited->is_return)
		stacks_add(stacks, event->tep, NULL, awaited->address);
	stacks->result.cut =
		i == addresses->len ? "the kernel cannot unwind past this return probe" : NULL;
	while (++i < addresses->len && !stacks->result.cut) {
		const struct map_frame *frame =
			stacks_add(stacks, event->tep, NULL, g_array_index(addresses, uint64_t, i));

		if (frame && frame->flags & FRAME_TRAMPOLINE) {
			g_array_set_size(stacks->result.callers, stacks->result.callers->len - 1);
			stacks->result.cut = CUT_BY_RETURN_PROBE;
		}
	}
	g_hash_table_remove(stacks->awaited, GINT_TO_POINTER(record->cpu));
	return &stacks->result;
}

static void caller_format(GString *out, const struct caller *caller)
{
	g_string_append(out, caller->inlined ? "\n\tinlined in  " : "\n\tcalled from ");
	text_append_printable(out, caller->function);
	if (*caller->path) {
		g_string_append(out, " at ");
		text_append_printable(out, caller->path);
		g_string_append_printf(out, ":%u", caller->line);
		return;
	}
	if (*caller->function && caller->offset)
		g_string_append_printf(out, "+0x%" PRIx64, caller->offset);
	else if (!*caller->function)
		g_string_append_printf(out, "0x%" PRIx64,
				       *caller->object ? caller->offset : caller->address);
	g_string_append(out, *caller->object ? " in " : "");
	text_append_printable(out, caller->object);
	g_string_append(out, *caller->function ? " (only the symbol is known)"
					       : " (no symbol is known)");
}

void stack_format(GString *out, const struct stack *stack)
{
	if (!stack)
		return;
	array_each (struct caller, caller, stack->callers)
		caller_format(out, caller);
	if (stack->cut)
		g_string_append_printf(out, "\n\t(the stack is cut short: %s)", stack->cut);
}
