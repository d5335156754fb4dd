#include "why/isa.h"

#include <elf.h>

static const struct isa isa_arm64 = {
	.machine = EM_AARCH64,
	.result_name = "%x0",
	.argument_names = { "%x0", "%x1", "%x2" },
};

static const struct isa isa_s390x = {
	.machine = EM_S390,
	.result_name = "%r2",
	.argument_names = { "%r2", "%r3", "%r4" },
};

const struct isa *isa_find(uint32_t machine)
{
	static const struct isa *const all[] = { &isa_x86, &isa_arm64, &isa_s390x };

	for (size_t i = 0; i < G_N_ELEMENTS(all); i++)
		if (all[i]->machine == machine)
			return all[i];
	return NULL;
}
