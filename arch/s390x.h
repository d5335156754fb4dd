/* What the files about s390x share. */
#pragma once

#include "arch/disassembly.h"

/* An opcode is the first byte, then the 4 or 8 bits that extend it if there are any. */
unsigned int s390x_opcode(const uint8_t *bytes);

/* Gives a hazard to each instruction that may set a condition code which is then read. */
void s390x_protect_conditions(struct disassembly *disassembly);
