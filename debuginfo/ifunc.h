/* An IFUNC's symbol is the code that picks a version for this CPU, once, as the program starts. */
#pragma once

#include "debuginfo/object.h"

/* The struct symbol of each function whose address the chooser takes. */
GPtrArray *indirect_choices(struct object *object, const struct symbol *symbol);
