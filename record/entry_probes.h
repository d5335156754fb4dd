/*
 * A program has no function tracer. To see where its calls through pointers go, a first run puts a
 * uprobe on the entry of each of its functions, which fetches the return address.
 */
#pragma once

#include "preprocess/plan.h"
#include "record/run.h"

/*
 * Plans those probes for the programs of which `named` has a call through a pointer. It gives NULL
 * if there are none, and also, with a notice, if they would be too many.
 */
struct entry_probes *entry_probes_plan(struct finder *finder, const struct plan_options *given,
				       const struct map *named);

/* Installs them and turns them on. Free them before the run's session ends. */
bool entry_probes_start(struct entry_probes *entries, struct run *run, GError **error);

/* Appends a struct observed_call for each pair of a caller and a callee that is new. */
void entry_probes_read(struct entry_probes *entries, GArray *observed);
void entry_probes_stop(struct entry_probes *entries, GArray *observed);

void entry_probes_free(struct entry_probes *entries);

typedef struct entry_probes EntryProbes;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(EntryProbes, entry_probes_free)
