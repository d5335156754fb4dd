/*
 * Holds the markers against the calls, which the compiler can neither drop nor invent. A statement
 * that the source puts after a call is doubted wherever the code has a way to it without that call.
 * That is the sign of two tails that were merged, though their text differs.
 */
#pragma once

#include "preprocess/lines/trail.h"

void witnesses_hear(struct trail *trail);
