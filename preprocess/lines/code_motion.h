/* Discounts the events of instructions that the compiler has hoisted, sunk or reordered. */
#pragma once

#include "preprocess/lines/automaton_input.h"

/* The automaton must be connected. */
void code_motion_discount(struct events *events);
