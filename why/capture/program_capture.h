/*
 * Produces a recording of a call in a program or library. Every instruction of the call is a hit,
 * so its one run shows the whole path.
 */
#pragma once

#include "why/capture/capture.h"

/* Runs the command to its end. `code` is from code_open_program(), and must outlive the source. */
struct recording_source *program_capture_new(struct kernel_code *code,
					     const struct capture_options *options, GError **error);
