/* Lets a patch name kernel code, where no SPEC names anything. */
#pragma once

#include "preprocess/plan.h"

/*
 * An array of struct spec, with one for each of the patch's files that has code in the kernel or
 * its modules. NULL if the patch is not for a kernel.
 */
GPtrArray *patch_kernel_specs(const struct plan_options *options);
