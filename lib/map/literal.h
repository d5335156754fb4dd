/* The literals that --filter and --when share: addresses and paths. Each may be in quotes. */
#pragma once

#include "lib/map/map.h"

/* Turns a number as it was fetched into the one that it stands for, and back. */
uint64_t type_swap_bytes(const struct map_type *type, uint64_t number);

/* "10.0.0.1" or "10.0.0.0/8". The address is in host order, with no bits outside the mask. */
bool literal_read_ipv4(const char *operand, uint32_t *address, uint32_t *mask);

bool literal_read_ipv6(const char *operand, uint8_t address[16]);

/* A * does not cross a /, but a glob that starts with one matches the end of the path. */
bool path_matches_glob(const char *path, const char *glob);
