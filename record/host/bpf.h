/*
 * The few bpf() calls that linetrace needs. Its two programs have some twenty instructions each, so
 * they are written out by hand, and building needs neither clang nor libbpf.
 */
#pragma once

#include <glib.h>
#include <linux/bpf.h>
#include <stdbool.h>
#include <stdint.h>

/* Zeroed memory that both we and BPF programs can address. */
struct bpf_memory {
	int fd;
	void *data; /* NULL until it is made */
	size_t size;
};

bool bpf_memory_init(struct bpf_memory *memory, size_t size, GError **error);
void bpf_memory_clear(struct bpf_memory *memory);

/* `code` is an array of struct bpf_insn. Each of these appends to it. */
void bpf_emit(GArray *code, struct bpf_insn instruction);
/* Turns the index in a register into the address of that element. It overwrites r5. */
void bpf_emit_element_address(GArray *code, int reg, const struct bpf_memory *memory,
			      size_t element_size);
/* Ends the program if the low 32 bits of a register compare with `value` as BPF_JEQ or the like. */
void bpf_emit_exit_if(GArray *code, int reg, int comparison, uint32_t value);

#define BPF_MOVE(to, from)  \
	((struct bpf_insn){ \
		.code = BPF_ALU64 | BPF_MOV | BPF_X, .dst_reg = (to), .src_reg = (from) })
#define BPF_KEEP_LOW_HALF(reg) \
	((struct bpf_insn){ .code = BPF_ALU | BPF_MOV | BPF_X, .dst_reg = (reg), .src_reg = (reg) })
#define BPF_COMPUTE(operation, reg, value) \
	((struct bpf_insn){                \
		.code = BPF_ALU64 | (operation) | BPF_K, .dst_reg = (reg), .imm = (value) })
#define BPF_LOAD_32(to, base, offset)                          \
	((struct bpf_insn){ .code = BPF_LDX | BPF_MEM | BPF_W, \
			    .dst_reg = (to),                   \
			    .src_reg = (base),                 \
			    .off = (offset) })
#define BPF_STORE_32(base, from) \
	((struct bpf_insn){      \
		.code = BPF_STX | BPF_MEM | BPF_W, .dst_reg = (base), .src_reg = (from) })
#define BPF_ATOMIC_ADD_64(base, from)                            \
	((struct bpf_insn){ .code = BPF_STX | BPF_XADD | BPF_DW, \
			    .dst_reg = (base),                   \
			    .src_reg = (from),                   \
			    .imm = BPF_ADD })
#define BPF_SKIP_ONE_IF_ZERO(reg) \
	((struct bpf_insn){ .code = BPF_JMP | BPF_JEQ | BPF_K, .dst_reg = (reg), .off = 1 })
#define BPF_CALL_HELPER(number) ((struct bpf_insn){ .code = BPF_JMP | BPF_CALL, .imm = (number) })

/* Helpers by number, since the headers that we are built with may be older than the kernel. */
enum {
	HELPER_GET_CURRENT_PID_TGID = 14,
	HELPER_GET_ATTACH_COOKIE = 174
};

/* Each ends the code and loads it. They return a descriptor, or -1. */
int bpf_load_for_uprobes(GArray *code, GError **error);
int bpf_load_for_tracepoint(GArray *code, GError **error);

/* How often the kernel did not run the program because another was running on that CPU. */
uint64_t bpf_program_misses(int program);

/* Whether we may use uprobe_multi links, which Linux has from 6.6. */
bool bpf_can_attach_uprobes(void);

/*
 * Runs the program at each of the offsets (uint64_t) in an open file, in every process, until the
 * returned descriptor is closed. The program gets the matching one of `cookies`. -1 on failure.
 */
int bpf_attach_uprobes(int program, int file, const GArray *offsets, const GArray *cookies,
		       GError **error);
