/*
 * Reads a C or C++ definition through its #if lines. The macros that they test are unknown, so an
 * arm counts as compiled if the function has code in it.
 */
#pragma once

#include "source/syntax/definition_search.h"

/*
 * Copies the tokens from `first` to the end of the body that follows. Where several arms remain
 * possible and each is whole statements, all are kept, between TOKEN_IF, TOKEN_ELSE and
 * TOKEN_ENDIF. An #if without an #else then gets an empty last arm. Elsewhere one arm is kept, with
 * no directive.
 */
bool definition_read_conditionally(struct definition_search *search, struct definition *definition,
				   const struct source_token *first);
