/* Notes on each node of an automaton what the events show of it: markers, code, calls, branches. */
#pragma once

#include "preprocess/lines/automaton_input.h"

void node_evidence_note(struct events *events);
