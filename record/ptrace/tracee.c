#include "record/ptrace/tracee.h"

#include <errno.h>
#include <link.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>

/* The kernel's own errno for a call that is restarted unless a handler runs. */
#define ERESTARTNOHAND 514

/* The linker puts this symbol on our own ELF header. */
extern const ElfW(Ehdr) own_header __asm__("__ehdr_start") __attribute__((visibility("hidden")));

uint32_t tracee_machine(void)
{
	return own_header.e_machine;
}

const struct breakpoint_support *tracee_support(void)
{
	const struct arch *arch = arch_find(tracee_machine());

	return arch ? arch->breakpoints : NULL;
}

static size_t registers_size(void)
{
	return tracee_support()->registers.count * sizeof(uint64_t);
}

bool tracee_get_registers(pid_t tid, struct tracee_registers *registers)
{
	struct iovec buffer = { .iov_base = registers->values, .iov_len = registers_size() };

	return ptrace(PTRACE_GETREGSET, tid, NT_PRSTATUS, &buffer) == 0 &&
	       buffer.iov_len == registers_size();
}

void tracee_set_registers(pid_t tid, const struct tracee_registers *registers)
{
	struct iovec buffer = { .iov_base = (void *)registers->values,
				.iov_len = registers_size() };

	ptrace(PTRACE_SETREGSET, tid, NT_PRSTATUS, &buffer);
}

uint64_t tracee_get_signal_mask(pid_t tid)
{
	uint64_t mask = 0;

	ptrace(PTRACE_GETSIGMASK, tid, sizeof(mask), &mask);
	return mask;
}

void tracee_set_signal_mask(pid_t tid, uint64_t mask)
{
	ptrace(PTRACE_SETSIGMASK, tid, sizeof(mask), &mask);
}

bool tracee_has_pending_trap(pid_t tid)
{
	struct __ptrace_peeksiginfo_args position = { .nr = 1 };
	siginfo_t info;

	for (; ptrace(PTRACE_PEEKSIGINFO, tid, &position, &info) == 1; position.off++)
		if ((info.si_signo == SIGTRAP || info.si_signo == SIGILL) && info.si_code > 0)
			return !(tracee_get_signal_mask(tid) & signal_bit(info.si_signo));
	return false;
}

void tracee_undo_interruption(pid_t tid, struct tracee_registers *registers)
{
	int64_t number = (int64_t)tracee_register(registers, syscall_in_progress);

	/* close() and connect() have taken effect when they fail so. */
	if (!tracee_support()->registers.restarts_after_stop || number < 0 || number == SYS_close ||
	    number == SYS_connect || (int64_t)tracee_register(registers, syscall_result) != -EINTR)
		return;
	tracee_register(registers, syscall_result) = -ERESTARTNOHAND;
	tracee_set_registers(tid, registers);
}

char *tracee_read_status(pid_t tid)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/status", tid);
	char *status = NULL;

	return g_file_get_contents(path, &status, NULL, NULL) ? status : g_strdup("");
}

uint64_t status_number(const char *status, const char *field, unsigned int column, int base)
{
	g_autofree char *label = g_strconcat("\n", field, ":", NULL);
	const char *at = strstr(status, label);
	uint64_t number = 0;

	if (!at)
		return 0;
	at += strlen(label);
	for (unsigned int i = 0; i <= column; i++) {
		char *end;

		number = strtoull(at, &end, base);
		at = end;
	}
	return number;
}
