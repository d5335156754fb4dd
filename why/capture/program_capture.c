#include "why/capture/program_capture.h"

#include <inttypes.h>

#include "lib/util/error.h"
#include "lib/util/log.h"
#include "record/ptrace/tracee.h"
#include "record/run.h"
#include "why/capture/call_stepper.h"

#define MAX_INSTRUCTION_SIZE 15

struct program_capture {
	struct recording_source source;
	struct recording_header header;
	struct kernel_code *code;
	struct call_stepper *stepper;
	const struct stepped_call *call;
	int status;
};

/* A call that has yet to return. */
struct open_call {
	uint64_t entry_sp, return_address;
	bool has_callee; /* false while it is passing through the PLT */
};

struct step_converter {
	struct kernel_code *code;
	GArray *events, *samples, *stack;
	const struct machine_step *previous;
	const struct kernel_function *function; /* that of the previous step, or NULL */
	uint32_t instruction;
};

static struct open_call *stack_top(const struct step_converter *converter)
{
	return &g_array_index(converter->stack, struct open_call, converter->stack->len - 1);
}

/* Notes what the previous instruction did to the call stack, given the step that followed it. */
static void stack_update(struct step_converter *converter, const struct machine_step *step,
			 const struct kernel_function *function)
{
	const struct machine_step *previous = converter->previous;
	uint8_t stack = converter->code->semantics->stack;
	uint64_t sp = step->registers[stack];
	const struct instruction *known =
		converter->function
			? disassembly_at(converter->function->disassembly, converter->instruction)
			: NULL;

	/* A system call is decoded as a call too, but pushes nothing. */
	if (sp == previous->registers[stack] - 8 &&
	    (known ? known->kind == INSTRUCTION_CALL
		   : step->pc - previous->pc > MAX_INSTRUCTION_SIZE))
		array_add(struct open_call, converter->stack, .entry_sp = sp,
			  .return_address = previous->pc + (known ? known->size : 1));
	else if (known && known->kind != INSTRUCTION_RETURN && function != converter->function &&
		 sp == stack_top(converter)->entry_sp)
		stack_top(converter)->has_callee = false; /* a tail call */
	while (converter->stack->len > 1 && sp > stack_top(converter)->entry_sp)
		g_array_set_size(converter->stack, converter->stack->len - 1);
}

static void step_convert(struct step_converter *converter, const struct machine_step *step)
{
	struct kernel_code *code = converter->code;
	uint32_t instruction;
	const struct kernel_function *function = code_instruction_at(code, step->pc, &instruction);

	if (converter->previous)
		stack_update(converter, step, function);
	converter->previous = step;
	converter->function = function;
	converter->instruction = instruction;

	struct open_call *call = stack_top(converter);

	/* The dynamic linker, which a stub may call on first, is deeper in the stack. */
	if (!call->has_callee && step->registers[code->semantics->stack] == call->entry_sp &&
	    !code_is_stub(code, step->pc)) {
		call->has_callee = true;
		array_add(struct recorded_event, converter->events, .address = step->pc,
			  .value = call->return_address);
	}
	if (!function || !call->has_callee)
		return;

	struct recorded_sample sample = { .register_count = STEPPER_REGISTERS };

	memcpy(sample.registers, step->registers, sizeof(step->registers));
	array_add(struct recorded_event, converter->events, .address = step->pc,
		  .value = step->registers[code->semantics->result], .cpu_flags = step->flags,
		  .is_hit = true, .sample = array_append(converter->samples, &sample) + 1);
}

static void failures_emit(const struct program_capture *capture, const struct recording_sink *sink)
{
	const struct stepped_call *call = capture->call;
	g_autoptr(GArray) events = array_new(struct recorded_event);
	g_autoptr(GArray) samples = array_new(struct recorded_sample);
	g_autoptr(GArray) stack = array_new(struct open_call);
	struct step_converter converter = {
		.code = capture->code, .events = events, .samples = samples, .stack = stack
	};

	array_add(struct open_call, stack,
		  .entry_sp = call->steps->registers[capture->code->semantics->stack],
		  .return_address = call->return_address);
	for (uint32_t i = 0; i < call->step_count; i++)
		step_convert(&converter, &call->steps[i]);
	if (call->failures > 1)
		log_notice("%" PRIu64 " calls of %s failed, and this is the last", call->failures,
			   capture->header.call);
	recording_emit(
		sink, (struct recording_entry){
			      .kind = ENTRY_FAILURE,
			      .pid = call->pid,
			      .failure = { .comm = call->comm,
					   .reply = MAP_NONE,
					   .entered = true,
					   .events = (const struct recorded_event *)events->data,
					   .event_count = events->len,
					   .samples = (const struct recorded_sample *)samples->data,
					   .sample_count = samples->len,
					   .delivery = DELIVERY_RETURN,
					   .returned = call->result },
		      });
}

static bool capture_next_run(struct recording_source *source,
			     const struct probe_request *probes G_GNUC_UNUSED,
			     const struct recording_sink *sink, GError **error G_GNUC_UNUSED)
{
	struct program_capture *capture = (struct program_capture *)source;

	if (capture->call->failures)
		failures_emit(capture, sink);
	recording_emit(sink,
		       (struct recording_entry){ .kind = ENTRY_RUN_END,
						 .end = { .status = capture->status,
							  .final = true,
							  .layout = capture->header.layout } });
	return true;
}

static void capture_free(struct recording_source *source)
{
	struct program_capture *capture = (struct program_capture *)source;

	call_stepper_free(capture->stepper);
	recording_header_clear(&capture->header);
	g_free(capture);
}

static bool target_find(struct kernel_code *code, const char *name, struct stepper_target *target,
			GArray *entries, GByteArray *first_bytes, GError **error)
{
	g_autoptr(GPtrArray) copies = code_find_call(code, name, error);

	for (guint i = 0; copies && i < copies->len; i++) {
		const struct kernel_function *function = copies->pdata[i];
		const struct instruction *first =
			disassembly_at(function->disassembly, function->first);

		if (first->kind == INSTRUCTION_UNKNOWN)
			return fail(error, "the first instruction of %s does not decode", name);
		g_array_append_val(entries, first->address);
		g_byte_array_append(first_bytes, disassembly_bytes(function->disassembly, first),
				    1);
		target->type = scope_result(function->debuginfo, 0);
	}
	target->entries = entries;
	target->first_bytes = first_bytes->data;
	return copies;
}

static bool capture_run(struct program_capture *capture, const struct capture_options *options,
			const struct stepper_target *target, GError **error)
{
	struct run_options run_options = { .scope = &options->scope, .child = options->child };

	run_options.child.allow_ptrace = true;

	g_autoptr(Run) run = run_new(&run_options, error);

	if (!run ||
	    !(capture->stepper = call_stepper_start(child_pid(run_child(run)), target, error)) ||
	    !run_start(run, error))
		return false;
	while (run_wait(run, NULL, 0, -1) == RUN_ACTIVE)
		;
	capture->call = call_stepper_finish(capture->stepper);
	capture->status = run_finish(run, error);
	if (capture->call->unfinished)
		log_notice(
			"%" PRIu64
			" calls of %s ran more than %d instructions, and were not followed to their end",
			capture->call->unfinished, options->call, STEPPER_MAX_STEPS);
	if (capture->call->has_gaps)
		log_notice(
			"some of the command's processes could not be traced, so more calls may have failed");
	return !*error;
}

struct recording_source *program_capture_new(struct kernel_code *code,
					     const struct capture_options *options, GError **error)
{
	struct program_capture *capture = g_new(struct program_capture, 1);
	g_autoptr(RecordingSource) source = &capture->source;
	g_autoptr(GArray) entries = array_new(uint64_t);
	g_autoptr(GByteArray) first_bytes = g_byte_array_new();
	struct stepper_target target = { .path = code->kernel->path, .condition = &options->when };

	*capture = (struct program_capture){
		.source = { .header = &capture->header,
			    .next_run = capture_next_run,
			    .free = capture_free },
		.header = { .layout = kernel_layout_new("", code->kernel->build_id, 0),
			    .command = g_strdupv((char **)options->scope.command),
			    .reruns = true,
			    .call = g_strdup(options->call),
			    .program = g_strdup(code->kernel->path) },
		.code = code,
	};
	if (code->kernel->machine != tracee_machine()) {
		(void)fail(error, "%s is not a program of this machine", code->kernel->path);
		return NULL;
	}
	if (!target_find(code, options->call, &target, entries, first_bytes, error) ||
	    !capture_run(capture, options, &target, error))
		return NULL;
	for (uint32_t i = 0; capture->call->failures && i < capture->call->file_count; i++) {
		const struct stepped_file *file = &capture->call->files[i];
		const struct object *object = finder_object(code->finder, file->path, NULL);

		if (object)
			kernel_layout_add_module(capture->header.layout, object->path,
						 object->build_id, file->bias, 0);
	}
	return g_steal_pointer(&source);
}
