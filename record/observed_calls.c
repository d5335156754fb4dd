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
struct observer {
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

static void observer_clear(struct observer *observer)
{
	entry_probes_free(observer->entries);
	kallsyms_free(observer->symbols);
	g_free(observer->names);
	g_hash_table_unref(observer->named);
	g_hash_table_unref(observer->inside);
	g_hash_table_unref(observer->returns);
	g_hash_table_unref(observer->seen);
	g_array_unref(observer->calls);
}

typedef struct observer Observer;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Observer, observer_clear)

/* A function's cold part and its clones go by its name. */
static GQuark name_quark(const char *symbol)
{
	g_autofree char *name = g_strndup(symbol, strcspn(symbol, ". "));

	return g_quark_from_string(name);
}

static GQuark observer_function_at(struct observer *observer, uint64_t address)
{
	guint index = kallsyms_find(observer->symbols, address);

	if (!observer->names[index])
		observer->names[index] = name_quark(kallsyms_at(observer->symbols, index)->name);
	return observer->names[index];
}

static bool observer_names(const struct observer *observer, GQuark function)
{
	return g_hash_table_contains(observer->named, GUINT_TO_POINTER(function));
}

static void *inside_key(const struct hit *hit, GQuark function)
{
	return GSIZE_TO_POINTER(
		hash_add(hash_add(hash_add(0, hit_task_key(hit)), hit->context), function));
}

static void observer_take(void *context, const struct traced_call *call)
{
	struct observer *observer = context;
	GQuark callee = observer_function_at(observer, call->callee);
	GQuark caller = observer_function_at(observer, call->return_address - 1);
	void *return_address = GSIZE_TO_POINTER(call->return_address);
	void *task = inside_key(&call->hit, 0);

	if (observer_names(observer, callee))
		g_hash_table_insert(observer->returns, task, return_address);
	/* What a named function tail-calls returns to the same place. */
	if (!observer_names(observer, callee) && !observer_names(observer, caller) &&
	    !g_hash_table_contains(observer->inside, inside_key(&call->hit, caller)) &&
	    g_hash_table_lookup(observer->returns, task) != return_address) {
		g_hash_table_remove(observer->inside, inside_key(&call->hit, callee));
		return;
	}
	g_hash_table_add(observer->inside, inside_key(&call->hit, callee));
	if (g_hash_table_add(observer->seen, GSIZE_TO_POINTER(hash_add(hash_add(0, call->callee),
								       call->return_address))))
		g_array_append_vals(observer->calls, call, 1);
}

static struct observer observer_new(const struct map *named)
{
	struct observer observer = { .named = g_hash_table_new(NULL, NULL),
				     .inside = g_hash_table_new(NULL, NULL),
				     .returns = g_hash_table_new(NULL, NULL),
				     .seen = g_hash_table_new(NULL, NULL),
				     .calls = array_new(struct traced_call) };

	map_each (routine, named)
		if (map_object(named, routine->object)->kind != OBJECT_USER)
			g_hash_table_add(observer.named,
					 GUINT_TO_POINTER(name_quark(routine->symbol)));
	return observer;
}

static struct function_tracer *observer_start_tracer(struct observer *observer, struct run *run,
						     GError **error)
{
	const struct function_tracer_options options = { .take = observer_take,
							 .context = observer };

	if (!run_session(run, error) || !(observer->symbols = kallsyms_read(error)))
		return NULL;
	observer->names = g_new0(GQuark, observer->symbols->functions->len);

	g_autoptr(FunctionTracer) tracer = function_tracer_new(run, &options, error);

	return tracer && function_tracer_start(tracer, error) ? g_steal_pointer(&tracer) : NULL;
}

static void observer_read_entries(void *context, uint64_t calls G_GNUC_UNUSED)
{
	struct observer *observer = context;

	if (observer->entries)
		entry_probes_read(observer->entries, observer->observed);
}

static bool observer_watch(struct observer *observer, const struct run_options *launch,
			   struct rerun *rerun, GError **error)
{
	g_autoptr(Run) run = run_new(launch, error);
	g_autoptr(FunctionTracer) tracer = NULL;
	bool made = run &&
		    (!observer->entries || entry_probes_start(observer->entries, run, error)) &&
		    (!g_hash_table_size(observer->named) ||
		     (tracer = observer_start_tracer(observer, run, error))) &&
		    first_run_make(run, tracer, rerun, observer_read_entries, observer, error);

	if (made && observer->entries)
		entry_probes_stop(observer->entries, observer->observed);
	g_clear_pointer(&observer->entries, entry_probes_free);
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

	g_auto(Observer) observer = observer_new(named);
	bool has_kernel_code = g_hash_table_size(observer.named);

	observer.observed = observed;
	observer.entries = entry_probes_plan(finder, given, named);
	if ((has_kernel_code || observer.entries) &&
	    !observer_watch(&observer, launch, rerun, error))
		return NULL;
	if (has_kernel_code && !observer.calls->len) {
		log_notice(
			"the first run did not enter the named code, so --follow takes its direct "
			"calls\n"
			"  if a task other than the command's runs it, give --all");
		options.observed_calls = NULL;
	}
	calls_resolve(observer.calls, finder, observed);
	return plan_make_with(finder, &options, error);
}
