/* Decides which marks count a line's runs, and a function's, since most lines have several. */
#pragma once

#include "preprocess/lines/trail.h"

/* Sets STATEMENT_CONTINUES and STATEMENT_ENTERS. The marks must be in flow order. */
void tally_flag(struct trail *trail);
