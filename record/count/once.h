/*
 * Implements --once: removes the probes that have fired, so that hot code returns to full speed.
 * One site of an event cannot be disarmed, so a hot event is replaced by new events that have only
 * its unfired sites. Those are armed before it is disarmed: a hit may count twice, but none is
 * lost.
 */
#pragma once

#include "lib/flow/solver.h"
#include "record/count/counter_set.h"

/*
 * Waits for the set's run to end, and replaces hot events meanwhile. A site has fired if its count
 * is above `baseline`. If replacing fails, as when the program's file has been replaced, the old
 * events keep counting.
 */
void once_wait(struct counter_set *set, const struct count *baseline);
