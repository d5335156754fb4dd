/*
 * Names the values that a deciding test used. It follows the operands of the comparison back along
 * the path, until DWARF has a name for them: a variable, a member of a structure, or a global.
 */
#pragma once

#include "why/finding.h"

enum value_role {
	VALUE_COMPARED, /* the comparison depends on it */
	VALUE_SETTING,	/* a sysctl, resource limit or capability that the function consulted */
	VALUE_IN_SCOPE, /* any other variable that is known there; the test may not mention it */
};

struct tested_value {
	char *name;
	char *text; /* NULL if it is not known */
	bool is_number;
	bool is_opaque; /* a pointer, of which only the name is of any use */
	int64_t number;
	enum value_role role;
	uint32_t scope; /* of a variable */
};

/* Sets the `values` of an exact finding, and asks for the probes that would read the others. */
void tested_values_find(struct finding *finding);
