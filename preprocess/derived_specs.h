/*
 * The SPECs that the planner adds to the user's, so that a trace shows whole calls: the callees of
 * --follow, the result of each function, and the arguments that --when needs. Their code is not
 * looked up by name, but follows from what the user's SPECs selected.
 */
#pragma once

#include "preprocess/follow.h"
#include "preprocess/values/fetch_requests.h"

/* Fails with ERROR_USAGE if --follow comes after a SPEC that has no path. */
struct derived_specs *derived_specs_new(const struct plan_options *options, GError **error);
void derived_specs_free(struct derived_specs *derived);

typedef struct derived_specs DerivedSpecs;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(DerivedSpecs, derived_specs_free)

/* The user's, then the derived ones. The index of each is its request. */
GPtrArray *derived_specs_all(const struct derived_specs *derived);

/* An array of struct match for a derived SPEC, once all before it are selected. It may be empty. */
GArray *derived_specs_match(const struct derived_specs *derived, uint32_t request,
			    const struct plan_progress *plan, GError **error);

/* After planning: flags what is only there for a derived SPEC, and fails if --when names nothing.
 */
bool derived_specs_finish(const struct derived_specs *derived, const struct plan_progress *plan,
			  const struct fetch_requests *requests, GError **error);
