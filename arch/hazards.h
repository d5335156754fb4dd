/* Hazards that sound maps from earlier releases can have sites on. */
#pragma once

#define HAZARD_LONG_NOP "it is a 5-byte nop, where a probe can overwrite the red zone"
#define HAZARD_SHADOW_STACK "it is a call, and a probe would leave it off the shadow stack"
#define HAZARD_TRAMPOLINE "it is a return probe, which breaks fibers and exceptions"
#define HAZARD_MODULE_END \
	"it is in a module's last function, where a probe makes the kernel read past the module's code"
