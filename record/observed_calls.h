/* Plans --follow from the calls that a first run of COMMAND makes under the named functions. */
#pragma once

#include "preprocess/plan.h"
#include "record/first_run.h"

/* As plan_make(). A SPEC that is wrong makes it fail before COMMAND has run. */
struct map *plan_make_after_first_run(const struct plan_options *given,
				      const struct run_options *launch, struct rerun *rerun,
				      GError **error);
