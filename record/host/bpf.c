#include "record/host/bpf.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "lib/util/array.h"
#include "lib/util/descriptor.h"
#include "lib/util/error.h"

/* BPF_TRACE_UPROBE_MULTI and its part of union bpf_attr, which older headers lack. */
#define ATTACH_UPROBE_MULTI 48

struct uprobe_link_attr {
	uint32_t program, target, attach_type, flags;
	uint64_t path, offsets, reference_counters, cookies;
	uint32_t count, uprobe_flags;
};

static int bpf_call(int command, void *attr, size_t size)
{
	return (int)syscall(SYS_bpf, command, attr, size);
}

/* An array of one element, whose address a program can take with no lookup. */
bool bpf_memory_init(struct bpf_memory *memory, size_t size, GError **error)
{
	union bpf_attr attr;

	memset(&attr, 0, sizeof(attr));
	attr.map_type = BPF_MAP_TYPE_ARRAY;
	attr.key_size = sizeof(uint32_t);
	attr.value_size = size;
	attr.max_entries = 1;
	attr.map_flags = BPF_F_MMAPABLE;

	g_auto(Descriptor) fd = bpf_call(BPF_MAP_CREATE, &attr, sizeof(attr));
	void *data =
		fd < 0 ? MAP_FAILED : mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	if (data == MAP_FAILED)
		return fail(error, "cannot make a BPF map of %zu bytes: %s", size,
			    g_strerror(errno));
	*memory = (struct bpf_memory){ .fd = fd, .data = data, .size = size };
	fd = -1;
	return true;
}

void bpf_memory_clear(struct bpf_memory *memory)
{
	if (!memory->data)
		return;
	munmap(g_steal_pointer(&memory->data), memory->size);
	close(memory->fd);
}

void bpf_emit(GArray *code, struct bpf_insn instruction)
{
	g_array_append_val(code, instruction);
}

/* The offset is filled in when the end is known. */
void bpf_emit_exit_if(GArray *code, int reg, int comparison, uint32_t value)
{
	bpf_emit(code, (struct bpf_insn){ .code = BPF_JMP32 | comparison | BPF_K,
					  .dst_reg = reg,
					  .imm = (int32_t)value });
}

/* The verifier insists on the bounds check. A 64-bit constant takes two instructions. */
void bpf_emit_element_address(GArray *code, int reg, const struct bpf_memory *memory,
			      size_t element_size)
{
	bpf_emit(code, BPF_KEEP_LOW_HALF(reg));
	bpf_emit_exit_if(code, reg, BPF_JGE, memory->size / element_size);
	bpf_emit(code, BPF_COMPUTE(BPF_LSH, reg, __builtin_ctzl(element_size)));
	/* NOLINTNEXTLINE(misc-redundant-expression): two of these parts of the opcode are 0. */
	bpf_emit(code, (struct bpf_insn){ .code = BPF_LD | BPF_DW | BPF_IMM,
					  .dst_reg = BPF_REG_5,
					  .src_reg = BPF_PSEUDO_MAP_VALUE,
					  .imm = memory->fd });
	bpf_emit(code, (struct bpf_insn){ 0 });
	bpf_emit(code, (struct bpf_insn){ .code = BPF_ALU64 | BPF_ADD | BPF_X,
					  .dst_reg = reg,
					  .src_reg = BPF_REG_5 });
}

static int program_load(GArray *code, enum bpf_prog_type type, uint32_t attach_type, int result,
			GError **error)
{
	static const char license[] = "";
	union bpf_attr attr;

	for (guint i = 0; i < code->len; i++) {
		struct bpf_insn *instruction = &g_array_index(code, struct bpf_insn, i);

		if (BPF_CLASS(instruction->code) == BPF_JMP32)
			instruction->off = (int16_t)(code->len - i - 1);
	}
	bpf_emit(code, BPF_COMPUTE(BPF_MOV, BPF_REG_0, result));
	bpf_emit(code, (struct bpf_insn){ .code = BPF_JMP | BPF_EXIT });
	memset(&attr, 0, sizeof(attr));
	attr.prog_type = type;
	attr.expected_attach_type = attach_type;
	attr.insns = (uintptr_t)code->data;
	attr.insn_cnt = code->len;
	attr.license = (uintptr_t)license;
	g_strlcpy(attr.prog_name, "linetrace", sizeof(attr.prog_name));

	/* A signal that arrives during verification fails the call with EAGAIN. */
	int fd;

	do
		fd = bpf_call(BPF_PROG_LOAD, &attr, sizeof(attr));
	while (fd < 0 && errno == EAGAIN);
	if (fd < 0)
		(void)fail(error, "the kernel refused a BPF program: %s", g_strerror(errno));
	return fd;
}

int bpf_load_for_uprobes(GArray *code, GError **error)
{
	return program_load(code, BPF_PROG_TYPE_KPROBE, ATTACH_UPROBE_MULTI, 0, error);
}

/* A result of 0 would hide the event from everyone who samples the tracepoint with perf. */
int bpf_load_for_tracepoint(GArray *code, GError **error)
{
	return program_load(code, BPF_PROG_TYPE_TRACEPOINT, 0, 1, error);
}

uint64_t bpf_program_misses(int program)
{
	struct bpf_prog_info info = { 0 };
	union bpf_attr attr;

	memset(&attr, 0, sizeof(attr));
	attr.info.bpf_fd = program;
	attr.info.info_len = sizeof(info);
	attr.info.info = (uintptr_t)&info;
	bpf_call(BPF_OBJ_GET_INFO_BY_FD, &attr, sizeof(attr));
	return info.recursion_misses;
}

static int uprobe_link_create(int program, const char *path, const void *offsets,
			      const void *cookies, uint32_t count)
{
	struct uprobe_link_attr attr = { .program = program,
					 .attach_type = ATTACH_UPROBE_MULTI,
					 .path = (uintptr_t)path,
					 .offsets = (uintptr_t)offsets,
					 .cookies = (uintptr_t)cookies,
					 .count = count };

	return bpf_call(BPF_LINK_CREATE, &attr, sizeof(attr));
}

/* Only a kernel that has these links gets as far as finding that "/" is no regular file. */
bool bpf_can_attach_uprobes(void)
{
	g_autoptr(GArray) code = array_new(struct bpf_insn);
	g_auto(Descriptor) program = bpf_load_for_uprobes(code, NULL);
	uint64_t offset = 0;

	return program >= 0 && uprobe_link_create(program, "/", &offset, NULL, 1) < 0 &&
	       errno == EBADF;
}

int bpf_attach_uprobes(int program, int file, const GArray *offsets, const GArray *cookies,
		       GError **error)
{
	g_autofree char *path = descriptor_path(file);
	int link = uprobe_link_create(program, path, offsets->data, cookies->data, offsets->len);

	if (link < 0)
		(void)fail(error, "cannot set %u uprobes: %s", offsets->len, g_strerror(errno));
	return link;
}
