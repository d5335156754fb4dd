#include "arch/arch.h"

const struct arch *arch_find(uint32_t machine)
{
	static const struct arch *const arches[] = { &arch_x86, &arch_arm64, &arch_s390x };

	for (size_t i = 0; i < G_N_ELEMENTS(arches); i++)
		if (arches[i]->machine == machine)
			return arches[i];
	return NULL;
}

const struct abi *arch_abi(uint32_t machine)
{
	const struct arch *arch = arch_find(machine);

	return arch ? &arch->abi : NULL;
}
