#include "why/store_search.h"

#include "why/operand_names.h"

/* Decoding is slow, so only so many of the functions that ran last are looked into. */
#define MAX_FUNCTIONS 64
#define MAX_PROBES 96
/* Of a waker's stack, so many frames are looked into, until so many have been found to store. */
#define WAKER_DEPTH 16
#define WAKER_FUNCTIONS 1

uint64_t operand_address(const struct operand *operand, const struct recorded_sample *sample)
{
	return sample->registers[operand->base] + operand->number +
	       (operand->index == NO_REGISTER
			? 0
			: operand_index_offset(operand, sample->registers[operand->index]));
}

bool store_query_of_load(struct store_query *query, const struct finding *loaded)
{
	const struct call_frame *frame = loaded->stop.frame;
	const struct frame_step *step = frame_step(frame, loaded->stop.step), *probed = step;
	const struct operation *load = &frame->function->operations[step->instruction];
	/* An exchange names its memory first. */
	struct operand memory = load->from.kind == OPERAND_MEMORY ? load->from : load->to;

	if (memory.kind != OPERAND_MEMORY || memory.base == NO_REGISTER)
		return false;
	query->size = memory.size;

	/* An exclusive load takes no offset and no probe, so its address is made just before. */
	uint32_t writer = disassembly_at(frame->function->disassembly, step->instruction)->hazard
				  ? register_writer(frame, loaded->stop.step, memory.base)
				  : MAP_NONE;

	if (writer != MAP_NONE && !memory.number && !frame_step(frame, writer)->gap &&
	    frame->function->operations[frame_step(frame, writer)->instruction].kind ==
		    OPERATION_ADDRESS) {
		probed = frame_step(frame, writer);
		memory = frame->function->operations[probed->instruction].from;
	}
	if (memory.base == NO_REGISTER ||
	    (memory.base == query->code->semantics->stack && !code_is_program(query->code)))
		return false;

	const struct recorded_sample *sample =
		probed->hit == MAP_NONE ? NULL : event_at(frame->events, probed->hit)->sample;

	query->events = frame->events;
	query->before = MIN(step->hit, step->before);
	query->load = (struct code_point){ frame->function, probed->instruction };
	query->offset = memory.number;
	query->number = loaded->number;
	query->address = sample ? operand_address(&memory, sample) : 0;
	return true;
}

static bool number_fits(const struct store_query *query, uint64_t bits)
{
	int64_t number = sign_extend(bits, MIN(query->size, 4));

	return number == query->number || number == -query->number;
}

static bool operation_may_store(const struct store_query *query, const struct operation *operation)
{
	const struct operand *to = &operation->to, *from = &operation->from;

	return operation->kind == OPERATION_MOVE && to->kind == OPERAND_MEMORY &&
	       to->size == query->size && to->base != NO_REGISTER &&
	       (code_is_program(query->code) ||
		(to->number == query->offset && to->base != query->code->semantics->stack)) &&
	       (from->kind == OPERAND_REGISTER ||
		(from->kind == OPERAND_NUMBER && number_fits(query, from->number)));
}

bool hit_stored_number(const struct trace_event *hit, int64_t *stored)
{
	if (!hit->function || !hit->sample)
		return false;

	const struct operation *store = &hit->function->operations[hit->instruction];

	if (store->kind != OPERATION_MOVE || store->to.kind != OPERAND_MEMORY ||
	    (store->from.kind != OPERAND_NUMBER && store->from.kind != OPERAND_REGISTER))
		return false;
	*stored = sign_extend(store->from.kind == OPERAND_NUMBER
				      ? (uint64_t)store->from.number
				      : hit->sample->registers[store->from.base],
			      MIN(store->to.size, 4));
	return true;
}

/* Whether the event is a probe's hit on the store that is sought. */
static bool hit_stores(const struct store_query *query, const struct trace_event *hit,
		       int64_t *stored)
{
	if (!hit_stored_number(hit, stored))
		return false;

	const struct operation *store = &hit->function->operations[hit->instruction];

	return operation_may_store(query, store) && number_fits(query, *stored) &&
	       (!query->address || operand_address(&store->to, hit->sample) == query->address);
}

struct call_frame *frame_open_at_hit(const GArray *events, uint32_t index)
{
	const struct trace_event *hit = event_at(events, index);
	uint32_t entry = events_find_entry(events, hit->function, index);
	g_autoptr(CallFrame) frame = entry == MAP_NONE
					     ? NULL
					     : frame_open(hit->function->code, events, entry,
							  index + 1, FRAME_UNFINISHED);

	if (!frame || !frame->steps->len || frame_step(frame, frame->steps->len - 1)->hit != index)
		return NULL;
	frame->output = hit->function->operations[hit->instruction].from;
	return g_steal_pointer(&frame);
}

static struct call_frame *events_find_store(const struct store_query *query, const GArray *events,
					    uint32_t before, int64_t *stored)
{
	for (uint32_t i = before; i-- > 0;)
		if (hit_stores(query, event_at(events, i), stored))
			return frame_open_at_hit(events, i);
	return NULL;
}

/* The function at an address, unless a look at its bytes shows that it need not be decoded. */
static struct kernel_function *function_that_may_store(const struct store_query *query,
						       uint64_t address)
{
	size_t size;
	const uint8_t *bytes = address ? code_bytes_at(query->code, address, &size) : NULL;

	return bytes && query->code->semantics->may_store(bytes, size, query->offset)
		       ? code_function_at(query->code, address)
		       : NULL;
}

/* Adds the function's stores to `wanted`, and returns the first or MAP_NONE. */
static uint32_t function_want_stores(const struct store_query *query,
				     struct kernel_function *function, GArray *wanted)
{
	uint32_t first = MAP_NONE;

	for (uint32_t i = 0; function && !function_is_hot(function) && i < function->count; i++) {
		if (!operation_may_store(query, &function->operations[i]))
			continue;
		array_add(struct code_point, wanted, function, i);
		first = MIN(first, i);
	}
	return first;
}

static void candidates_find(const struct store_query *query, GArray *wanted)
{
	g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
	unsigned int functions = 0;

	for (uint32_t i = query->before;
	     i-- > 0 && functions < MAX_FUNCTIONS && wanted->len < MAX_PROBES;) {
		const struct trace_event *call = event_at(query->events, i);
		struct kernel_function *function =
			!call->function && g_hash_table_add(seen, GSIZE_TO_POINTER(call->callee))
				? function_that_may_store(query, call->callee)
				: NULL;

		functions += function != NULL;
		function_want_stores(query, function, wanted);
	}
}

struct call_frame *store_search(const struct store_query *query, int64_t *stored, GArray *wanted)
{
	struct call_frame *frame = events_find_store(query, query->events, query->before, stored);

	/* Other tasks may fail in the same way meanwhile, so only the address tells which is ours.
	 */
	for (guint i = 0; !frame && query->address && i < query->elsewhere->len; i++) {
		const GArray *events = ((const struct failure *)query->elsewhere->pdata[i])->events;

		frame = events_find_store(query, events, events->len, stored);
	}
	if (!frame && !code_is_program(query->code))
		candidates_find(query, wanted);
	return frame;
}

static void function_want_path(struct kernel_function *function, GArray *wanted)
{
	function->runs_elsewhere = true;
	for (uint32_t i = 0; i < function->count; i++)
		if (function_starts_block(function, i) ||
		    operation_selects(&function->operations[i]))
			array_add(struct code_point, wanted, function, i);
}

/* Wants the stores of a function and its path to them. Returns the first store, or none. */
static struct code_point waker_want_stores(const struct store_query *query, uint64_t address,
					   GArray *wanted)
{
	struct kernel_function *function = function_that_may_store(query, address);
	uint32_t first = function_want_stores(query, function, wanted);

	if (first == MAP_NONE)
		return (struct code_point){ 0 };
	function_want_path(function, wanted);
	return (struct code_point){ function, first };
}

struct code_point store_find_in_waker(const struct store_query *query, GArray *wanted)
{
	const GArray *stack = query->failure->waker;
	struct code_point likeliest = { 0 };
	bool is_caller = false; /* of a function that stores, which may have been given the error */
	int found = 0;

	for (guint i = 0;
	     i < MIN(stack->len, WAKER_DEPTH) && (found < WAKER_FUNCTIONS || is_caller); i++) {
		uint64_t address = g_array_index(stack, uint64_t, i) - 1;
		struct kernel_function *function = code_function_at(query->code, address);

		if (!function || function_is_hot(function))
			continue;
		if (is_caller)
			function_want_path(function, wanted);

		struct code_point store = waker_want_stores(query, address, wanted);

		is_caller = store.function && found < WAKER_FUNCTIONS;
		/* The task may be woken a little before the store, or after it. */
		for (uint32_t j = 0; j < function->count; j++) {
			struct code_point in_callee =
				function_calls_at(function, j)
					? waker_want_stores(query,
							    function_call_info(function, j)->callee,
							    wanted)
					: (struct code_point){ 0 };

			store = store.function ? store : in_callee;
		}
		if (!store.function)
			continue;
		function_want_path(function, wanted);
		likeliest = found++ ? likeliest : store;
	}
	return likeliest;
}
