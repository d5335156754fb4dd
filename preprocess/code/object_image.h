/* Reads the bytes of an object, as they will be once it is loaded. */
#pragma once

#include "arch/code_image.h"
#include "debuginfo/object.h"

/* The object as a decoder reads it. The object must outlive the result. */
struct code_image object_image(struct object *object);

/* Reads a number of `size` bytes in the object's byte order, with its sign extended. */
bool object_read_number(struct object *object, uint64_t address, size_t size, int64_t *number);

/* The pointer at `address` once it is relocated, or 0. The machine must be supported. */
uint64_t object_read_pointer(struct object *object, uint64_t address);

/* The name of the function that the loader puts in a slot of the PLT's part of the GOT, or NULL. */
const char *object_import_name(struct object *object, uint64_t slot);
