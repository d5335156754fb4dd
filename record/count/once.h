/*
 * Retires the sites that have fired, so that hot code returns to its own speed. One site of an
 * event cannot be disarmed, so the event gives way to new ones with its other sites. The new are
 * armed before the old is disarmed: a hit may count twice, but none is missed.
 */
#pragma once

#include "lib/flow/solver.h"
#include "record/count/counter.h"

/*
 * Waits for the run to end, retiring sites meanwhile. A site has fired if it passed `baseline`. If
 * retiring fails, as when the program has been replaced, counting goes on without it.
 */
enum watch_result once_watch(struct panel *panel, struct watch *watch,
			     const struct count *baseline);
