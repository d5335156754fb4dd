/*
 * The machine code of the recorded kernel and its modules, found by run-time address and decoded on
 * demand. It reads only debuginfo and the layout that it is given. An instruction is named by its
 * index in its function's disassembly.
 */
#pragma once

#include "arch/semantics.h"
#include "debuginfo/cfi.h"
#include "debuginfo/kernel_layout.h"
#include "preprocess/machine_function.h"
#include "preprocess/plan.h"
#include "source/source.h"

/* ftrace names a function by an address at most this far into it. */
#define STUB_DISTANCE 16
/* The kernel is at or above this, and the made-up place of a module that failed to load is not. */
#define KERNEL_HALF 0xff00000000000000
#define MAX_SUCCESSORS 1024 /* out of one instruction */

enum result_kind {
	RESULT_NOTHING,
	RESULT_BOOL,
	RESULT_NUMBER, /* of a type that can hold an errno */
	RESULT_POINTER,
	RESULT_OTHER,
};

struct result_type {
	enum result_kind kind;
	uint8_t size;
};

enum probe_state {
	PROBE_NONE,
	PROBE_WANTED,
	PROBE_ARMED,
	PROBE_REFUSED,
};

/* What the analysis knows of one instruction. */
struct instruction_info {
	uint64_t callee; /* the run-time target of a direct call or tail call, if that is known */
	bool resolved;
	bool traced; /* the function tracer records this call */
	uint8_t probe;
};

struct kernel_function {
	struct kernel_code *code;
	struct function_info *debuginfo;
	struct flowgraph *graph;
	struct disassembly *disassembly;
	uint32_t count; /* of instructions; as an index it means the function's exit */
	uint32_t first; /* the entry */
	uint64_t entry; /* at run time */
	GArray *slides; /* for each of debuginfo->ranges, run time less link time */
	struct instruction_info *info;
	struct operation *operations;
	GArray *reads; /* of struct memory_read, wanted at its entry; or NULL */
	bool reads_requested;
	bool has_indirect_reads; /* a callee reads what it loads from this instruction to its next
				    call */
	uint32_t indirect_reads_start;
	bool runs_elsewhere; /* its hits in other tasks and in interrupts are wanted */
	bool fully_probed;   /* every block that can have a probe has one */
};

struct kernel_code {
	const struct arch *arch;
	const struct semantics *semantics;
	struct finder *finder;
	struct object *kernel; /* or, from code_open_program(), that file */
	struct sources *sources;
	struct map *map; /* of the functions that have been read, and their sites */
	uint64_t visits; /* of blocks by explore(), as a measure of the work done */
	struct kernel_code_private *private;
};

/* Finds the kernel's debuginfo. Call code_set_layout() before using any run-time address. */
struct kernel_code *code_open(const struct plan_options *options, GError **error);

/* The same for a process, of which every instruction that runs is recorded. */
struct kernel_code *code_open_program(const struct plan_options *options, const char *program,
				      GError **error);
void code_free(struct kernel_code *code);

typedef struct kernel_code KernelCode;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(KernelCode, code_free)

static inline bool code_is_program(const struct kernel_code *code)
{
	return code->kernel->kind == OBJECT_USER;
}

/* Whether a run-time address is in a program's PLT. */
bool code_is_stub(struct kernel_code *code, uint64_t address);

/* Says where the kernel was loaded. Fails if the layout is that of another build. */
bool code_set_layout(struct kernel_code *code, const struct kernel_layout *layout, GError **error);

/* Replaces the layout by a later one of the same boot. The layout must last while it is in use. */
void code_update_layout(struct kernel_code *code, const struct kernel_layout *layout);

/* These return NULL where there is no code that can be read. `code` owns the function. */
struct kernel_function *code_function_at(struct kernel_code *code, uint64_t address);
struct kernel_function *code_function_named(struct kernel_code *code, const char *symbol);

/* The same in any file of a process. */
struct kernel_function *code_function_in_process(struct kernel_code *code, const char *symbol);

/* The same, which also finds the index of the instruction. */
struct kernel_function *code_instruction_at(struct kernel_code *code, uint64_t address,
					    uint32_t *index);

/* The same by an address in a file with this build id. `module` is "" for vmlinux. */
struct kernel_function *code_function_in_file(struct kernel_code *code, const char *module,
					      const char *build_id, uint64_t address);

/* Every copy of the function that --call names. Fails unless their calls and returns can be seen.
 */
GPtrArray *code_find_call(struct kernel_code *code, const char *name, GError **error);

/* The bytes of the function at a run-time address, which is not decoded; or NULL. */
const uint8_t *code_bytes_at(struct kernel_code *code, uint64_t address, size_t *size);

/* Says why code_function_at() returned NULL. Free it. */
char *code_explain_missing_function(struct kernel_code *code, uint64_t address);

/* The function of vmlinux that holds a run-time address, or NULL. */
const char *code_symbol_at(struct kernel_code *code, uint64_t address);

/* The run-time address of a symbol of vmlinux. */
uint64_t code_symbol_address(const struct kernel_code *code, const struct symbol *symbol);

/* The same by its name, or 0. */
uint64_t code_address_of(const struct kernel_code *code, const char *name);

/* What the function at a run-time address returns. It does not decode the function. */
struct result_type code_result_at(struct kernel_code *code, uint64_t address);

/* Without debuginfo, a function is taken to return an int. */
struct result_type scope_result(const struct function_info *debuginfo, uint32_t scope);

/* The instruction that holds a run-time address, or MAP_NONE. */
uint32_t function_instruction_at(const struct kernel_function *function, uint64_t address);

/* The run-time address of an instruction. */
uint64_t function_address(const struct kernel_function *function, uint32_t index);

/* The run-time address of an address in the function's file, or 0. */
uint64_t function_global_address(const struct kernel_function *function, uint64_t linked);

/* Whether it is a call, or a jump that can leave the function. */
bool function_calls_at(const struct kernel_function *function, uint32_t index);

/* Resolves the `callee` and `traced` of a call instruction. */
const struct instruction_info *function_call_info(const struct kernel_function *function,
						  uint32_t index);

/* The successors of an instruction. For a branch, the fall-through comes before the target. */
uint32_t function_successors(const struct kernel_function *function, uint32_t index,
			     uint32_t successors[MAX_SUCCESSORS]);

/* Whether it is a branch whose direction follows from what a probe fetches. */
bool function_branches_on_flags(const struct kernel_function *function, uint32_t index);

/* Whether the instruction loads an element of an array of constants. */
bool function_reads_table_at(const struct kernel_function *function, uint32_t index);

bool function_starts_block(const struct kernel_function *function, uint32_t index);
struct place function_place(const struct kernel_function *function, uint32_t index);

/* The source of the function that `place` is in; see source_queries.h. */
const struct function_source *function_source(const struct kernel_function *function,
					      struct place place);

bool place_is_in_header(struct place place);

/* The place, or the line that it is inlined at, outside headers. */
struct place place_outside_headers(const struct kernel_function *function, struct place place);

/* Where the function's frame is just before an instruction. */
bool function_frame_rule(const struct kernel_function *function, uint32_t index,
			 struct cfi_rule *rule);

/* The name of the sysctl whose variable is at an address in the function's file, or NULL. */
const char *function_sysctl_at(const struct kernel_function *function, uint64_t linked);

/* Every task runs these constantly and they seldom fail, so they are not probed on a guess. */
bool function_is_hot(const struct kernel_function *function);

static inline bool entry_matches(uint64_t entry, uint64_t traced_address)
{
	return traced_address - entry < STUB_DISTANCE;
}
