#include "record/ptrace/hooks.h"

#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "record/ptrace/tracee.h"

/* Compilers load a system call's arguments between its number and the call. */
#define SYSCALL_REACH 24
/* x86 decoding that starts inside an instruction falls into step within a few instructions. */
#define RESYNCHRONISE_DISTANCE 128
#define MAX_INSTRUCTION_SIZE 15

struct known_symbols {
	uint64_t loader_function;
	bool leak_sanitizer;
};

static void symbol_note(const char *name, const GElf_Sym *symbol, void *data)
{
	struct known_symbols *known = data;

	if (g_str_equal(name, "_dl_debug_state"))
		known->loader_function = symbol->st_value;
	known->leak_sanitizer |= g_str_equal(name, "__lsan_do_leak_check");
}

static bool text_matches(const struct program_text *text, uint64_t address,
			 struct machine_code code)
{
	const uint8_t *bytes = program_text_at(text, address, code.size);

	return bytes && memcmp(bytes, code.bytes, code.size) == 0;
}

/* The first address of the segment, from `from` on, that holds these bytes; or 0. */
static uint64_t segment_search(const struct program_text *text, const struct text_segment *segment,
			       uint64_t from, struct machine_code code)
{
	const uint8_t *start = text->bytes + segment->offset, *end = start + segment->size;

	for (const uint8_t *at = start + (from - segment->address);
	     (at = memmem(at, end - at, code.bytes, code.size)); at++)
		if ((segment->address + (at - start)) % tracee_support()->trap.size == 0)
			return segment->address + (at - start);
	return 0;
}

static uint64_t text_search(const struct program_text *text, struct machine_code code)
{
	uint64_t found = 0;

	array_each (struct text_segment, segment, text->segments)
		found = found ?: segment_search(text, segment, segment->address, code);
	return found;
}

/*
 * One of any MAX_INSTRUCTION_SIZE bytes of code starts an instruction. So if decoding from each of
 * them comes to `address`, an instruction starts there.
 */
static bool is_instruction_start(struct program_text *text, const struct text_segment *segment,
				 uint64_t address)
{
	uint64_t first = address - MIN(address - segment->address, RESYNCHRONISE_DISTANCE);
	uint64_t starts = first == segment->address ? 1 : MAX_INSTRUCTION_SIZE;
	bool reached = false;

	if (tracee_support()->trap.size > 1)
		return true;
	for (uint64_t start = first; start < first + starts; start++) {
		struct instruction instruction;
		uint64_t at = start;

		while (at < address && program_text_decode(text, at, &instruction))
			at += instruction.size;
		if (at > address)
			return false;
		reached |= at == address;
	}
	return reached;
}

/* The system call instruction that control falls into from `address`, or 0. */
static uint64_t syscall_after(struct program_text *text, uint64_t address)
{
	struct instruction instruction;

	for (int i = 0; i < SYSCALL_REACH; i++, address += instruction.size) {
		if (text_matches(text, address, tracee_support()->syscall))
			return address;
		if (!program_text_decode(text, address, &instruction) ||
		    (instruction.kind > INSTRUCTION_INERT &&
		     instruction.kind != INSTRUCTION_BRANCH))
			break;
	}
	return 0;
}

static void hooks_add_syscall(GArray *hooks, struct program_text *text, enum hook_kind kind,
			      uint32_t number)
{
	uint8_t bytes[MAX_LOAD_SIZE];
	struct machine_code load = { .bytes = (const char *)bytes,
				     .size = tracee_support()->encode_syscall_number(number,
										     bytes) };

	array_each (struct text_segment, segment, text->segments)
		for (uint64_t at = segment->address; (at = segment_search(text, segment, at, load));
		     at++) {
			uint64_t call = syscall_after(text, at + load.size);
			struct hook hook = { .address = at,
					     .resume = at + load.size,
					     .kind = kind,
					     .syscall = number,
					     .arguments_ready = call == at + load.size };

			memcpy(hook.removed, bytes, sizeof(hook.removed));
			if (call && is_instruction_start(text, segment, at))
				g_array_append_val(hooks, hook);
		}
}

/* Whether the function is a return and padding, as far as a jump at its start would reach. */
static bool function_has_room_for_jump(struct program_text *text, uint64_t function)
{
	uint8_t jump[MAX_LOAD_SIZE];
	uint64_t end = function + tracee_support()->encode_jump(0, 0, jump);
	struct instruction instruction;

	for (uint64_t at = function; at < end; at += instruction.size)
		if (!program_text_decode(text, at, &instruction) ||
		    !(instruction.kind == INSTRUCTION_RETURN || instruction.padding))
			return false;
	return true;
}

/* The rest of a segment's last page is mapped with it, and nothing uses it. */
static uint64_t text_find_slack(const struct program_text *text, size_t size)
{
	uint64_t page = sysconf(_SC_PAGESIZE);

	array_each (struct text_segment, segment, text->segments) {
		uint64_t end = segment->address + segment->size;
		uint64_t start = (end + MAX_PATCH_SIZE - 1) / MAX_PATCH_SIZE * MAX_PATCH_SIZE;

		if ((start + size - 1) / page == (end - 1) / page)
			return start;
	}
	return 0;
}

/*
 * The function does nothing, so its hook can resume at any return instruction. A notifier is
 * better where it fits: it tells the signal state of a process that has no HOOK_SIGNALS.
 */
static void hooks_add_loader(struct file_hooks *found, struct program_text *text, uint64_t function)
{
	const struct breakpoint_support *support = tracee_support();
	struct instruction first;
	struct hook hook = { .kind = HOOK_LOADER };

	if (!program_text_decode(text, function, &first))
		return;
	if (first.kind == INSTRUCTION_INERT) /* a landing mark */
		function += first.size;
	found->loader_function = function;
	if (function_has_room_for_jump(text, function))
		found->notifier = text_find_slack(text, support->notifier.code.size);
	if (found->notifier) {
		hook.address = found->notifier + support->notifier.trap_offset;
		hook.resume = hook.address + support->trap.size;
		hook.in_notifier = true;
		memcpy(hook.removed, support->nop.bytes, support->nop.size);
	} else {
		const uint8_t *original = program_text_at(text, function, support->trap.size);

		hook.address = function;
		hook.resume = text_search(text, support->return_instruction);
		if (!original || !hook.resume || hook.resume == function)
			return;
		memcpy(hook.removed, original, support->trap.size);
	}
	g_array_append_val(found->hooks, hook);
}

struct file_hooks hooks_find(struct program_text *text)
{
	struct file_hooks found = { .hooks = array_new(struct hook) };
	struct known_symbols known = { 0 };

	found.syscall_instruction = text_search(text, tracee_support()->syscall);
	if (!found.syscall_instruction)
		return found;
	program_text_each_function(text, symbol_note, &known);
	if (known.loader_function)
		hooks_add_loader(&found, text, known.loader_function);
	hooks_add_syscall(found.hooks, text, HOOK_SIGNALS, SYS_rt_sigaction);
	hooks_add_syscall(found.hooks, text, HOOK_SIGNALS, SYS_rt_sigprocmask);
	/* LeakSanitizer calls ptrace() from a CLONE_UNTRACED thread, which a hook would kill. */
	hooks_add_syscall(found.hooks, text, HOOK_PTRACE,
			  known.leak_sanitizer ? SYS_clone : SYS_ptrace);
	g_array_sort(found.hooks, address_compare);
	return found;
}
