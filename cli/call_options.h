/* The options that choose among whole calls, which `stream` and `annotate` share. */
#pragma once

#include "cli/options.h"
#include "lib/trace/call_filter.h"

typedef struct call_arguments {
	struct call_filter filter;
	char *when; /* the text of filter.when */
} CallArguments;

/* Start it as `g_auto(CallArguments) calls = { 0 }`. */
void call_arguments_clear(struct call_arguments *calls);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(CallArguments, call_arguments_clear)

option_setter calls_add_condition, calls_set_duration;

#define CALL_OPTIONS(calls)                                 \
	OPTION_WITH("when", 0, calls_add_condition, calls), \
		OPTION_WITH("slower-than", 0, calls_set_duration, calls)

#define CALL_HELP \
	"  --when EXPR, --slower-than TIME   only calls whose arguments or $retval match; slow ones\n"
