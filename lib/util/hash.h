/* Hashes of 64 bits, for telling things apart without keeping them. */
#pragma once

#include <stdint.h>

/* The finaliser of SplitMix64, on the two together. */
static inline uint64_t hash_add(uint64_t hash, uint64_t number)
{
	hash = (hash + 0x9e3779b97f4a7c15) * 0xff51afd7ed558ccd + number;
	hash = (hash ^ hash >> 30) * 0xbf58476d1ce4e5b9;
	hash = (hash ^ hash >> 27) * 0x94d049bb133111eb;
	return hash ^ hash >> 31;
}

static inline uint64_t hash_add_string(uint64_t hash, const char *string)
{
	while (*string)
		hash = hash_add(hash, (unsigned char)*string++);
	return hash;
}
