/*
 * A statement that ran shows that all those ran which the source puts on every way to it. This
 * finds the lines whose own code the compiler moved, or removed from some paths.
 */
#pragma once

#include "preprocess/lines/trail.h"

/*
 * Adds implied marks where the marks so far do not already show that. They must be in flow order.
 */
void implication_add(struct trail *trail);
