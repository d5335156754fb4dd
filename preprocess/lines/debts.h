/*
 * Once a statement has run, so will those that the source puts on every way from it to the end of
 * its function. Where the code has a way there that shows no sign of one, its line is owed a mark.
 */
#pragma once

#include "preprocess/lines/trail.h"

/*
 * Adds an implied mark for each such line, or a doubtful one if a call on the way may not return.
 */
void debts_add(struct trail *trail);
