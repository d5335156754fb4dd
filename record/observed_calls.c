#include "record/observed_calls.h"

#include <string.h>

#include "debuginfo/kernel_address.h"
#include "lib/util/hash.h"
#include "lib/util/log.h"
#include "record/entry_probes.h"
#include "record/host/kallsyms.h"
#include "record/host/running_kernel.h"

/*
 * The function tracer shows entries and no returns. So a function counts as being under the named
 * code, in one task and context, from an entry that comes from there until one that does not. An
 * interrupt has a context of its own, and its first function is not called from there.
 */
struct call_tracer {
	struct kallsyms *symbols;
	GHashTable *named;   /* the quarks of the named functions */
	GQuark *names;	     /* for each symbol, once it is needed */
	GHashTable *inside;  /* of keys from inside_key() */
	GHashTable *returns; /* for each task and context, where its latest named call returns */
	GHashTable *seen;    /* the keys of `calls` */
	struct entry_probes *entries; /* or NULL */
	GArray *observed;	      /* the result; it is the caller's */
	GArray *calls;		      /* struct traced_call, each pair of addresses once */
};

static void call_tracer_clear(struct call_tracer *call_tracer)
{
	entry_probes_free(call_tracer->entries);
	kallsyms_free(call_tracer->symbols);
	g_free(call_tracer->names);
	g_hash_table_unref(call_tracer->named);
	g_hash_table_unref(call_tracer->inside);
	g_hash_table_unref(call_tracer->returns);
	g_hash_table_unref(call_tracer->seen);
	g_array_unref(call_tracer->calls);
}

typedef struct call_tracer CallTracer;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(CallTracer, call_tracer_clear)

/* A function's cold part and its clones go by its name. */
static GQuark name_quark(const char *symbol)
{
	g_autofree char *name = g_strndup(symbol, strcspn(symbol, ". "));

	return g_quark_from_string(name);
}

static GQuark call_tracer_function_at(struct call_tracer *call_tracer, uint64_t address)
{
	guint index = kallsyms_find(call_tracer->symbols, address);

	if (!call_tracer->names[index])
		call_tracer->names[index] =
			name_quark(kallsyms_at(call_tracer->symbols, index)->name);
	return call_tracer->names[index];
}

static bool call_tracer_names(const struct call_tracer *call_tracer, GQuark function)
{
	return g_hash_table_contains(call_tracer->named, GUINT_TO_POINTER(function));
}

static void *inside_key(const struct hit *hit, GQuark function)
{
	return GSIZE_TO_POINTER(
		hash_add(hash_add(hash_add(0, hit_task_key(hit)), hit->context), function));
}

static void call_tracer_take(void *context, const struct traced_call *call)
{
	struct call_tracer *call_tracer = context;
	GQuark callee = call_tracer_function_at(call_tracer, call->callee);
	GQuark caller = call_tracer_function_at(call_tracer, call->return_address - 1);
	void *return_address = GSIZE_TO_POINTER(call->return_address);
	void *task = inside_key(&call->hit, 0);

	if (call_tracer_names(call_tracer, callee))
		g_hash_table_insert(call_tracer->returns, task, return_address);
	/* What a named function tail-calls returns to the same place. */
	if (!call_tracer_names(call_tracer, callee) && !call_tracer_names(call_tracer, caller) &&
	    !g_hash_table_contains(call_tracer->inside, inside_key(&call->hit, caller)) &&
	    g_hash_table_lookup(call_tracer->returns, task) != return_address) {
		g_hash_table_remove(call_tracer->inside, inside_key(&call->hit, callee));
		return;
	}
	g_hash_table_add(call_tracer->inside, inside_key(&call->hit, callee));
	if (g_hash_table_add(call_tracer->seen, GSIZE_TO_POINTER(hash_add(hash_add(0, call->callee),
									  call->return_address))))
		g_array_append_vals(call_tracer->calls, call, 1);
}

static struct call_tracer call_tracer_new(const struct map *named)
{
	struct call_tracer call_tracer = { .named = g_hash_table_new(NULL, NULL),
					   .inside = g_hash_table_new(NULL, NULL),
					   .returns = g_hash_table_new(NULL, NULL),
					   .seen = g_hash_table_new(NULL, NULL),
					   .calls = array_new(struct traced_call) };

	map_each (machine_function, named)
		if (map_object(named, machine_function->object)->kind != OBJECT_USER)
			g_hash_table_add(call_tracer.named,
					 GUINT_TO_POINTER(name_quark(machine_function->symbol)));
	return call_tracer;
}

static struct function_tracer *call_tracer_start_tracer(struct call_tracer *call_tracer,
							struct run *run, GError **error)
{
	const struct function_tracer_options options = { .take = call_tracer_take,
							 .context = call_tracer };

	if (!run_session(run, error) || !(call_tracer->symbols = kallsyms_read(error)))
		return NULL;
	call_tracer->names = g_new0(GQuark, call_tracer->symbols->functions->len);

	g_autoptr(FunctionTracer) tracer = function_tracer_new(run, &options, error);

	return tracer && function_tracer_start(tracer, error) ? g_steal_pointer(&tracer) : NULL;
}

static void call_tracer_read_entries(void *context, uint64_t calls G_GNUC_UNUSED)
{
	struct call_tracer *call_tracer = context;

	if (call_tracer->entries)
		entry_probes_read(call_tracer->entries, call_tracer->observed);
}

static bool call_tracer_watch(struct call_tracer *call_tracer, const struct run_options *launch,
			      struct rerun *rerun, GError **error)
{
	g_autoptr(Run) run = run_new(launch, error);
	g_autoptr(FunctionTracer) tracer = NULL;
	bool made =
		run &&
		(!call_tracer->entries || entry_probes_start(call_tracer->entries, run, error)) &&
		(!g_hash_table_size(call_tracer->named) ||
		 (tracer = call_tracer_start_tracer(call_tracer, run, error))) &&
		first_run_make(run, tracer, rerun, call_tracer_read_entries, call_tracer, error);

	if (made && call_tracer->entries)
		entry_probes_stop(call_tracer->entries, call_tracer->observed);
	g_clear_pointer(&call_tracer->entries, entry_probes_free);
	g_clear_pointer(&tracer, function_tracer_free);
	return made && run_end_session(run, error);
}

static void calls_resolve(const GArray *traced, struct finder *finder, GArray *observed)
{
	g_autoptr(KernelLayout) layout = running_kernel_read(RUNNING_KERNEL_ADDRESSES);

	array_each (struct traced_call, call, traced) {
		struct link_address callee = kernel_address_resolve(finder, layout, call->callee);
		struct link_address caller =
			kernel_address_resolve(finder, layout, call->return_address);

		if (callee.object && caller.object)
			array_add(struct observed_call, observed, .caller_object = caller.object,
				  .callee_object = callee.object, .return_address = caller.address,
				  .callee = callee.address);
	}
}

/* With no calls observed, it has no callee in the kernel. The second plan repeats its notices. */
static struct map *plan_named_code(struct finder *finder, const struct plan_options *options,
				   GError **error)
{
	log_handler *handler = log_set_handler(NULL);
	struct map *map = plan_make_with(finder, options, error);

	log_set_handler(handler);
	return map;
}

struct map *plan_make_after_first_run(const struct plan_options *given,
				      const struct run_options *launch, struct rerun *rerun,
				      GError **error)
{
	g_autoptr(Finder) finder = finder_new(&given->finder);
	g_autoptr(GArray) observed = array_new(struct observed_call);
	struct plan_options options = *given;

	options.observed_calls = observed;

	g_autoptr(Map) named = plan_named_code(finder, &options, error);

	if (!named)
		return NULL;

	g_auto(CallTracer) call_tracer = call_tracer_new(named);
	bool has_kernel_code = g_hash_table_size(call_tracer.named);

	call_tracer.observed = observed;
	call_tracer.entries = entry_probes_plan(finder, given, named);
	if ((has_kernel_code || call_tracer.entries) &&
	    !call_tracer_watch(&call_tracer, launch, rerun, error))
		return NULL;
	if (has_kernel_code && !call_tracer.calls->len) {
		log_notice(
			"the first run did not enter the named code, so --follow takes its direct "
			"calls\n"
			"  if a task other than the command's runs it, give --all");
		options.observed_calls = NULL;
	}
	calls_resolve(call_tracer.calls, finder, observed);
	return plan_make_with(finder, &options, error);
}
