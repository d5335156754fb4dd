/* Reads a routine's rows of the line table, and works out which inlined copy each is in. */
#pragma once

#include "preprocess/lines/body.h"

/* Fills in body->rows and body->has_markers. The ranges and scopes must have been read. */
void rows_read(struct body *body);
