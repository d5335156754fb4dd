/* A function call or a probe hit during one system call. Addresses are run-time addresses. */
#pragma once

#include "why/kernel_code.h"
#include "why/recording.h"

struct trace_event {
	const struct kernel_function *function; /* that of a probe's hit, or NULL for a call */
	union {
		struct {
			uint64_t callee, return_address;
			const struct recorded_sample *entry; /* or NULL */
			bool is_sparse; /* only probes saw it, so its own calls have no events */
		};
		struct {
			uint64_t result; /* the register, before the instruction ran */
			const struct recorded_sample *sample; /* or NULL */
			uint32_t instruction;
			uint8_t flags;
		};
	};
};

static inline const struct trace_event *event_at(const GArray *events, uint32_t index)
{
	return &g_array_index(events, struct trace_event, index);
}
