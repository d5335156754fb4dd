/* What a call's target is named, and how often it comes back. */
#pragma once

#include "debuginfo/function_info.h"
#include "preprocess/code/disassembler.h"

/* NULL if the call is indirect or nothing names its target. */
const char *callee_name(const struct function_info *debuginfo, const struct instruction *call);

/* Whether it is declared not to return, or is a library function that is known not to. */
bool callee_never_returns(const struct function_info *debuginfo, const struct instruction *call);

/* Whether control can come back after the call more often than it was made, as with setjmp. */
bool callee_returns_twice(const struct function_info *debuginfo, const struct instruction *call);

/* Where the call goes, if the file says; or 0. */
uint64_t callee_address(const struct function_info *debuginfo, const struct instruction *call);
