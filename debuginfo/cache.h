/*
 * Keeps what is slow to make in $XDG_CACHE_HOME/linetrace. Only files that no other user could have
 * written are read. A cache that is absent, read-only or damaged costs time and nothing else.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>

/* Maps the entry for `key`, or gives NULL. Its bytes are checked as they are asked for. */
struct cache_entry *cache_open(const char *key);
void cache_entry_free(struct cache_entry *entry);

typedef struct cache_entry CacheEntry;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(CacheEntry, cache_entry_free)

size_t cache_entry_size(const struct cache_entry *entry);

/* NULL if those bytes are damaged, or lie past the end. */
const void *cache_entry_bytes(struct cache_entry *entry, size_t offset, size_t size);

/* Replaces the entry whole or not at all, and says which. */
bool cache_store(const char *key, const void *data, size_t size);

/* Removes the entries that have not been read for a month. */
void cache_prune(void);
