/* Fetches the path of a struct file, path or dentry, as lib/map/path_fields.h describes. */
#pragma once

#include "lib/map/path_fields.h"
#include "preprocess/values/fields.h"
#include "preprocess/values/lvalue.h"

/* Whether it is one of those, or points at one. */
bool lvalue_has_path(const struct lvalue *lvalue);

/* The pointer to its dentry. */
const struct term *kernel_path_dentry(const struct lvalue *lvalue,
				      const struct surroundings *around);

/* Adds as many fields as the kernel allows. False if there is no room for even one name. */
bool kernel_path_add(struct fields *fields, const struct lvalue *lvalue,
		     const struct surroundings *around, struct path_fields *path);
