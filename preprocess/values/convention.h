/* Where the calling convention puts arguments and results. DWARF says nothing of either. */
#pragma once

#include "arch/abi.h"
#include "preprocess/values/storage.h"
#include "preprocess/values/type.h"

/* At an entry, the integer argument `index`, from 0. */
const struct term *convention_argument(const struct abi *abi, GPtrArray *pool, unsigned int index);

/* At the entry of `function`, one of its parameters; absent if the types leave any doubt. */
struct storage convention_parameter(const struct abi *abi, GPtrArray *pool, Dwarf_Die *function,
				    Dwarf_Die *parameter);

/* At a return, the result. */
struct storage convention_result(const struct abi *abi, GPtrArray *pool, const struct type *type);
