#include "record/ptrace/privileges.h"

#include <elf.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <sys/xattr.h>

#include "lib/util/inode.h"
#include "record/ptrace/inject.h"

#define EFFECTIVE_ID_COLUMN 1

bool privileges_were_withheld(pid_t tid)
{
	g_autofree char *program = g_strdup_printf("/proc/%d/exe", tid);
	struct statvfs mount;
	struct stat file;

	if (stat(program, &file) != 0)
		return false;

	bool sets_user = file.st_mode & S_ISUID;
	bool sets_group = (file.st_mode & (S_ISGID | S_IXGRP)) == (S_ISGID | S_IXGRP);
	bool has_capabilities = getxattr(program, "security.capability", NULL, 0) > 0;

	if (!(sets_user || sets_group || has_capabilities) || statvfs(program, &mount) != 0 ||
	    mount.f_flag & ST_NOSUID)
		return false;

	g_autofree char *status = tracee_read_status(tid);

	if (status_number(status, "NoNewPrivs", 0, 10))
		return false;
	return (sets_user &&
		status_number(status, "Uid", EFFECTIVE_ID_COLUMN, 10) != file.st_uid) ||
	       (sets_group &&
		status_number(status, "Gid", EFFECTIVE_ID_COLUMN, 10) != file.st_gid) ||
	       (has_capabilities && !status_number(status, "CapPrm", 0, 16));
}

/* The address of the path that the task gave to exec, if that is the program and not a script. */
static uint64_t task_find_exec_path(const struct task *task)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/auxv", task->tid);
	g_autofree Elf64_auxv_t *vector = NULL;
	uint64_t address = 0;
	gsize size = 0;

	g_file_get_contents(path, (char **)&vector, &size, NULL);
	for (size_t i = 0; i < size / sizeof(*vector); i++)
		if (vector[i].a_type == AT_EXECFN)
			address = vector[i].a_un.a_val;

	g_autoptr(GString) name = g_string_new(NULL);

	for (char c; address_space_read(task->space, address + name->len, &c, 1) && c;)
		g_string_append_c(name, c);

	g_autofree char *named = g_strdup_printf("/proc/%d/%s/%s", task->tid,
						 *name->str == '/' ? "root" : "cwd", name->str);
	g_autofree char *program = g_strdup_printf("/proc/%d/exe", task->tid);
	struct stat one, other;

	return !stat(named, &one) && !stat(program, &other) && inode_is_same(&one, &other) ? address
											   : 0;
}

/* A new program's stack starts with argc, then the arguments and the environment. */
bool privileges_repeat_exec(struct task *task)
{
	struct machine_code syscall = tracee_support()->syscall;
	uint64_t path = task_find_exec_path(task), count;
	struct tracee_registers registers;

	if (!path || !inject_finish_exec(task) || !tracee_get_registers(task->tid, &registers))
		return false;

	uint64_t sp = tracee_register(&registers, sp);

	if (!address_space_read(task->space, sp, &count, sizeof(count)) ||
	    !address_space_write(task->space, tracee_register(&registers, pc), syscall.bytes,
				 syscall.size))
		return false;
	tracee_register(&registers, syscall_number) = SYS_execve;
	tracee_register(&registers, syscall_arguments[0]) = path;
	tracee_register(&registers, syscall_arguments[1]) = sp + sizeof(uint64_t);
	tracee_register(&registers, syscall_arguments[2]) = sp + (count + 2) * sizeof(uint64_t);
	tracee_set_registers(task->tid, &registers);
	return true;
}
