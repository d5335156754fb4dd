#include "debuginfo/cfi.h"

#include <dwarf.h>
#include <stdlib.h>

struct cfi {
	const struct abi *abi;
	Dwarf_CFI *loaded, *debug; /* .eh_frame and .debug_frame */
};

struct cfi *cfi_new(struct object *object)
{
	struct cfi *cfi = g_new0(struct cfi, 1);

	cfi->abi = arch_abi(object->machine);
	/* A module's .eh_frame is not relocated. */
	if (object->kind != OBJECT_MODULE)
		cfi->loaded = dwarf_getcfi_elf(object_code_elf(object));
	cfi->debug = dwarf_getcfi(object->dwarf);
	return cfi;
}

void cfi_free(struct cfi *cfi)
{
	if (!cfi)
		return;
	dwarf_cfi_end(cfi->loaded);
	g_free(cfi);
}

static struct saved saved_read(const struct abi *abi, Dwarf_Frame *frame, int number)
{
	Dwarf_Op room[3], *ops;
	size_t count;

	if (dwarf_frame_register(frame, number, room, &ops, &count) != 0)
		return (struct saved){ SAVED_NOWHERE, 0 };
	if (count == 0 && !ops && number < abi->general_count)
		return (struct saved){ SAVED_IN_REGISTER, number };
	if (count == 1 && ops->atom == DW_OP_regx && ops->number < (unsigned int)abi->general_count)
		return (struct saved){ SAVED_IN_REGISTER, (int64_t)ops->number };
	if (count == 1 && ops->atom == DW_OP_call_frame_cfa)
		return (struct saved){ SAVED_IN_FRAME, 0 };
	if (count == 2 && ops->atom == DW_OP_call_frame_cfa && ops[1].atom == DW_OP_plus_uconst)
		return (struct saved){ SAVED_IN_FRAME, (int64_t)ops[1].number };
	return (struct saved){ SAVED_NOWHERE, 0 };
}

static bool rule_read(const struct abi *abi, Dwarf_Frame *frame, struct cfi_rule *rule)
{
	int return_column = dwarf_frame_info(frame, NULL, NULL, NULL);
	Dwarf_Op *ops;
	size_t count;

	if (return_column < 0 || dwarf_frame_cfa(frame, &ops, &count) != 0 || count != 1 ||
	    ops->atom != DW_OP_bregx || ops->number >= (unsigned int)abi->general_count)
		return false;
	*rule = (struct cfi_rule){ (int)ops->number, (int64_t)ops->number2,
				   saved_read(abi, frame, return_column),
				   saved_read(abi, frame, abi->frame_pointer) };
	return true;
}

bool cfi_rule_at(struct cfi *cfi, uint64_t address, struct cfi_rule *rule)
{
	Dwarf_Frame *frame;

	if (!cfi->abi || (dwarf_cfi_addrframe(cfi->loaded, address, &frame) != 0 &&
			  dwarf_cfi_addrframe(cfi->debug, address, &frame) != 0))
		return false;

	bool known = rule_read(cfi->abi, frame, rule);

	free(frame);
	return known;
}

struct cfi_rule cfi_entry_rule(const struct abi *abi)
{
	return (struct cfi_rule){
		.base = abi->stack_pointer,
		.offset = abi->entry_cfa,
		.return_address = abi->link == ABI_NO_REGISTER
					  ? (struct saved){ SAVED_IN_FRAME, -abi->entry_cfa }
					  : (struct saved){ SAVED_IN_REGISTER, abi->link },
		.frame_pointer = { SAVED_IN_REGISTER, abi->frame_pointer },
	};
}
