/*
 * The options that say whom to watch and for how long. They fill a struct scope_options: after
 * parsing, set its `command` to the operands if there are any, and call scope_check().
 */
#pragma once

#include "cli/options.h"
#include "record/scope.h"

option_setter scope_set_task; /* pid_t */

/* For record, which reads --user among trace-cmd's options. */
#define SCOPE_OPTIONS_BUT_USER(scope)                                               \
	OPTION_WITH("pid", 0, scope_set_task, &(scope)->pid),                       \
		OPTION_WITH("tid", 0, scope_set_task, &(scope)->tid),               \
		OPTION_STRING("comm", 0, &(scope)->comm),                           \
		OPTION_STRING("cgroup", 0, &(scope)->cgroup),                       \
		OPTION_WITH("duration", 0, option_set_seconds, &(scope)->duration), \
		OPTION_FLAG("all", 0, &(scope)->all)

#define SCOPE_OPTIONS(scope) SCOPE_OPTIONS_BUT_USER(scope), OPTION_STRING("user", 0, &(scope)->user)

#define SCOPE_HELP                                                                        \
	"  --pid PID, --tid TID  watch all threads of a process, or one thread\n"         \
	"  --comm NAME, --cgroup PATH  watch the tasks of this name, or in this cgroup\n" \
	"  --all               watch every task while COMMAND runs, not it alone\n"       \
	"  --user NAME         run COMMAND as this user\n"                                \
	"  --duration SECS     stop this long after the probes are armed\n"
