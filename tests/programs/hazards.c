/*
 * Each function has a block that starts with an instruction on which a uprobe does harm. The
 * program prints what they compute.
 *
 * build hazards: gcc -O2 -g
 * build hazards-gc: gcc -O2 -g -ffunction-sections -Wl,--gc-sections
 */
#include <signal.h>
#include <stdio.h>

/* Runs `setup`, then `hazard` as the target of a branch, then `finish`, which leaves eax. */
#define HAZARD(name, setup, hazard, finish)                                \
	__attribute__((noipa)) static unsigned int name(void)              \
	{                                                                  \
		static unsigned int memory = 40;                           \
		unsigned int result;                                       \
                                                                           \
		__asm__ volatile(setup "\n test %1, %1\n jnz 1f\n nop\n"   \
				       "1: " hazard "\n" finish            \
				 : "=&a"(result)                           \
				 : "r"(&memory)                            \
				 : "xmm0", "xmm1", "rcx", "cc", "memory"); \
		return result;                                             \
	}

#define VECTORS "mov $0xf0, %%eax\n vmovd %%eax, %%xmm0\n mov $0x0f, %%eax\n vmovd %%eax, %%xmm1"
#define LOW_WORD "vmovd %%xmm0, %%eax"

HAZARD(on_vpor, VECTORS, "vpor %%xmm1, %%xmm0, %%xmm0", LOW_WORD)
HAZARD(on_vpcmpeqb, VECTORS, "vpcmpeqb %%xmm1, %%xmm0, %%xmm0", LOW_WORD)
HAZARD(on_vpxor, VECTORS, "vpxor %%xmm1, %%xmm0, %%xmm0", LOW_WORD)
HAZARD(on_lock, "", "lock incl (%1)", "mov (%1), %%eax")
HAZARD(on_cs, "", ".byte 0x2e\n mov (%1), %%eax", "")
HAZARD(on_notrack, "lea 2f(%%rip), %%rcx", "notrack jmp *%%rcx", "2: mov $7, %%eax")
HAZARD(on_int3, "", "int3", "mov $3, %%eax")
HAZARD(on_hlt, "mov $5, %%eax\n test %1, %1\n jnz 2f", "hlt", "2:")

/* The linker drops this, and leaves its rows at addresses from 0, which reach into the real code.
 */
#define TIMES_4(statement) statement statement statement statement
volatile long sink;

void dropped(void)
{
	TIMES_4(TIMES_4(TIMES_4(TIMES_4(TIMES_4(sink = sink * 3 + 0x1234567;)))))
}

static volatile sig_atomic_t traps;

static void count_trap(int number)
{
	traps += number == SIGTRAP;
}

int main(void)
{
	signal(SIGTRAP, count_trap);
	printf("vpor %x\nvpcmpeqb %x\nvpxor %x\n", on_vpor(), on_vpcmpeqb(), on_vpxor());
	printf("lock %u\ncs %u\nnotrack %u\nhlt %u\n", on_lock(), on_cs(), on_notrack(), on_hlt());
	printf("int3 %u\n", on_int3());
	printf("traps %d\n", traps);
	return 0;
}
