#include "why/capture/call_stepper.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/util/error.h"
#include "record/ptrace/tracer.h"

/* Each process has its own copy. */
struct call_stepper {
	pid_t pid;
	const struct stepper_target *target;
	struct stepped_call *result;
	GPtrArray *files, *images;
	GHashTable *calls; /* those under way, by thread */
};

struct loaded_file {
	struct call_stepper *stepper;
	char *path;
	bool is_target;
};

struct file_image {
	const struct loaded_file *file;
	struct address_space *space;
	uint64_t bias;
	bool released;
};

struct running_call {
	GArray *steps;
	uint64_t entry_sp, return_address;
	bool lifted; /* it has taken a breakpoint out, to step over the instruction */
};

static void call_free(struct running_call *call)
{
	g_array_unref(call->steps);
	g_free(call);
}

static void file_free(struct loaded_file *file)
{
	g_free(file->path);
	g_free(file);
}

static void *file_open(void *data, const char *path)
{
	struct call_stepper *stepper = data;
	struct loaded_file *file = g_new(struct loaded_file, 1);
	char *real = realpath(path, NULL);
	struct stat own, wanted;

	*file = (struct loaded_file){
		.stepper = stepper,
		.path = g_strdup(real ?: path),
		.is_target = stat(path, &own) == 0 && stat(stepper->target->path, &wanted) == 0 &&
			     own.st_dev == wanted.st_dev && own.st_ino == wanted.st_ino,
	};
	free(real);
	g_ptr_array_add(stepper->files, file);
	return file;
}

static void image_write(const struct file_image *image, bool armed)
{
	const GArray *entries = image->file->stepper->target->entries;

	for (guint i = 0; image->file->is_target && i < entries->len; i++)
		address_space_write(image->space, g_array_index(entries, uint64_t, i) + image->bias,
				    armed && !image->released
					    ? (const void *)tracee_support()->trap.bytes
					    : &image->file->stepper->target->first_bytes[i],
				    1);
}

static void *image_new(void *data, struct address_space *space, uint64_t bias)
{
	const struct loaded_file *file = data;
	struct file_image *image = g_new(struct file_image, 1);

	*image = (struct file_image){ .file = file, .space = space, .bias = bias };
	image_write(image, true);
	g_ptr_array_add(file->stepper->images, image);
	return image;
}

static void *image_fork(void *data, struct address_space *child, bool quiescent G_GNUC_UNUSED)
{
	const struct file_image *parent = data;

	return image_new((void *)parent->file, child, parent->bias);
}

static void image_release(void *data)
{
	struct file_image *image = data;

	image->released = true;
	image_write(image, false);
}

static void image_free(void *data)
{
	struct file_image *image = data;

	g_ptr_array_remove(image->file->stepper->images, image);
	g_free(image);
}

static void step_add(struct running_call *call, const struct tracee_registers *registers,
		     uint64_t pc)
{
	const struct ptrace_registers *layout = &tracee_support()->registers;
	const struct semantics *semantics = arch_find(tracee_machine())->semantics;
	struct machine_step step = { .pc = pc, .flags = registers->values[layout->flags] };

	/* A string instruction stops once for each element. */
	if (call->steps->len &&
	    g_array_index(call->steps, struct machine_step, call->steps->len - 1).pc == pc)
		return;
	for (int i = 0; i < STEPPER_REGISTERS; i++)
		step.registers[i] = registers->values[semantics->ptrace_registers[i]];
	g_array_append_val(call->steps, step);
}

static bool image_trap(void *data, const struct trap *trap, uint64_t *resume)
{
	struct file_image *image = data;
	struct call_stepper *stepper = image->file->stepper;
	struct running_call *call = g_hash_table_lookup(stepper->calls, GINT_TO_POINTER(trap->tid));
	bool is_entry = false;

	array_each (uint64_t, entry, stepper->target->entries)
		is_entry |= *entry == trap->address;
	if (!image->file->is_target || !is_entry || trap->kind == TRAP_ARRIVED)
		return false;
	*resume = trap->address;
	if (image->released)
		return true;
	if (!call || tracee_register(trap->registers, sp) >= call->entry_sp) {
		call = g_new0(struct running_call, 1);
		call->steps = array_new(struct machine_step);
		call->entry_sp = tracee_register(trap->registers, sp);
		address_space_read(image->space, call->entry_sp, &call->return_address,
				   sizeof(call->return_address));
		g_hash_table_insert(stepper->calls, GINT_TO_POINTER(trap->tid), call);
	}
	step_add(call, trap->registers, trap->address + image->bias);
	/* Another thread that enters meanwhile goes unseen. */
	image_write(image, false);
	call->lifted = true;
	*trap->start_stepping = true;
	return true;
}

static void call_keep(struct call_stepper *stepper, const struct running_call *call, pid_t tid,
		      const struct address_space *space, int64_t returned)
{
	struct stepped_call *result = stepper->result;
	g_autofree char *path = g_strdup_printf("/proc/%d/comm", tid);
	g_autofree char *comm = NULL;

	g_file_get_contents(path, &comm, NULL, NULL);
	g_strlcpy(result->comm, comm ? g_strchomp(comm) : "", sizeof(result->comm));
	result->failures++;
	result->pid = tid;
	result->result = returned;
	result->return_address = call->return_address;
	result->step_count = call->steps->len;
	memcpy(result->steps, call->steps->data, call->steps->len * sizeof(struct machine_step));
	result->file_count = 0;
	for (guint i = 0; i < stepper->images->len && result->file_count < STEPPER_MAX_FILES; i++) {
		const struct file_image *image = stepper->images->pdata[i];

		if (image->space != space)
			continue;
		g_strlcpy(result->files[result->file_count].path, image->file->path, PATH_MAX);
		result->files[result->file_count++].bias = image->bias;
	}
}

static bool thread_step(void *data, const struct address_space *space, pid_t tid,
			const struct tracee_registers *registers)
{
	struct call_stepper *stepper = data;
	struct running_call *call = g_hash_table_lookup(stepper->calls, GINT_TO_POINTER(tid));
	uint64_t pc = tracee_register(registers, pc);

	if (!call)
		return false;
	for (guint i = 0; call->lifted && i < stepper->images->len; i++)
		if (((struct file_image *)stepper->images->pdata[i])->space == space)
			image_write(stepper->images->pdata[i], true);
	call->lifted = false;
	if (tracee_register(registers, sp) <= call->entry_sp &&
	    call->steps->len < STEPPER_MAX_STEPS) {
		step_add(call, registers, pc);
		return true;
	}

	int64_t returned =
		result_extend(stepper->target->type, tracee_register(registers, syscall_result));

	stepper->result->unfinished += call->steps->len == STEPPER_MAX_STEPS;
	/* Anywhere else, it was left by longjmp() or an exception. */
	if (pc == call->return_address && tracee_register(registers, sp) > call->entry_sp &&
	    return_condition_holds(stepper->target->condition, stepper->target->type, returned))
		call_keep(stepper, call, tid, space, returned);
	g_hash_table_remove(stepper->calls, GINT_TO_POINTER(tid));
	return false;
}

static void gap_note(void *stepper, enum tracer_gap gap, const char *program G_GNUC_UNUSED)
{
	((struct call_stepper *)stepper)->result->has_gaps |= gap != GAP_OUTLIVED;
}

/* It writes errno, or 0, to `report` once it has attached. */
static void stepper_main(struct call_stepper *stepper, pid_t child, pid_t parent, int report)
{
	const struct tracer_client client = { .data = stepper,
					      .file_open = file_open,
					      .image_new = image_new,
					      .image_fork = image_fork,
					      .image_trap = image_trap,
					      .image_release = image_release,
					      .image_free = image_free,
					      .thread_step = thread_step,
					      .gap = gap_note };

	setsid();
	/* `killall linetrace` must not match it: the kernel would kill the traced programs too. */
	prctl(PR_SET_NAME, "why-tracer");
	prctl(PR_SET_PDEATHSIG, SIGTERM);
	if (getppid() != parent)
		return;
	dup2(report, STDIN_FILENO);
	closefrom(STDOUT_FILENO);
	stepper->files = g_ptr_array_new_with_free_func((GDestroyNotify)file_free);
	stepper->images = g_ptr_array_new();
	stepper->calls = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)call_free);

	struct tracer *tracer = tracer_attach(child, &client);
	int cause = tracer ? 0 : errno;

	if (write(STDIN_FILENO, &cause, sizeof(cause)) == sizeof(cause) && tracer)
		tracer_run(tracer);
}

/* Returns 0 once the stepper has attached, or else an errno. */
static int stepper_fork(struct call_stepper *stepper, pid_t child)
{
	pid_t parent = getpid();
	sigset_t all, mask;
	int ends[2], cause;

	if (pipe(ends) != 0)
		return errno;
	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, &mask);
	stepper->pid = fork();
	cause = errno;
	if (!stepper->pid) {
		stepper_main(stepper, child, parent, ends[1]);
		_exit(EXIT_SUCCESS);
	}
	sigprocmask(SIG_SETMASK, &mask, NULL);
	close(ends[1]);
	/* A seccomp filter can kill the caller of a forbidden system call. */
	if (stepper->pid > 0 &&
	    TEMP_FAILURE_RETRY(read(ends[0], &cause, sizeof(cause))) != sizeof(cause))
		cause = EPERM;
	close(ends[0]);
	return cause;
}

struct call_stepper *call_stepper_start(pid_t child, const struct stepper_target *target,
					GError **error)
{
	void *shared = mmap(NULL, sizeof(struct stepped_call), PROT_READ | PROT_WRITE,
			    MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	if (shared == MAP_FAILED) {
		(void)fail(error, "cannot make room for a call's instructions: %s",
			   g_strerror(errno));
		return NULL;
	}

	struct call_stepper *stepper = g_new(struct call_stepper, 1);

	*stepper = (struct call_stepper){ .target = target, .result = shared };

	int cause = stepper_fork(stepper, child);

	if (!cause)
		return stepper;
	call_stepper_free(stepper);
	(void)fail(error,
		   "cannot trace the command with ptrace: %s\n"
		   "  kernel.yama.ptrace_scope, a seccomp filter or another tracer may forbid it",
		   g_strerror(cause));
	return NULL;
}

const struct stepped_call *call_stepper_finish(struct call_stepper *stepper)
{
	if (stepper->pid > 0) {
		kill(stepper->pid, SIGTERM);
		TEMP_FAILURE_RETRY(waitpid(stepper->pid, NULL, 0));
	}
	stepper->pid = 0;
	return stepper->result;
}

void call_stepper_free(struct call_stepper *stepper)
{
	if (!stepper)
		return;
	munmap((void *)call_stepper_finish(stepper), sizeof(struct stepped_call));
	g_free(stepper);
}
