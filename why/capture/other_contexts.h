/*
 * Collects the hits of probes in every task and interrupt, for an error that something else stored.
 * It has a buffer instance of its own, with no PID filter and no function tracer, and is read once,
 * when the run has ended.
 */
#pragma once

#include "why/capture/tracker.h"

/* Sends an ENTRY_ELSEWHERE for each task, and each CPU's interrupts, that hit a probe. */
void other_contexts_emit(const struct tracker_input *input);
