#include "lib/trace/tail_calls.h"

#include <elf.h>
#include <string.h>

#include "lib/map/stack_fields.h"
#include "lib/trace/value.h"

/*
 * A call stays open if a filter drops its return or an exception ends it. When this many have been
 * opened since, it is forgotten. A stack of 8 MiB holds about as many frames.
 */
#define GENERATION_SIZE (1U << 18)

/* A call of one function, for one SPEC. It has no padding. */
struct call_key {
	uint64_t pid, stack_pointer, return_address;
	uint32_t machine_function, request;
};

struct open_call {
	struct call_key key;
	uint32_t count; /* above 1 if tail calls led back to the function */
	bool jumping;	/* the next entry with this frame is that of a tail call */
	bool reentered; /* the function itself is running again */
};

struct tail_calls {
	const struct map *map;
	GHashTable *newer, *older; /* sets of struct open_call */
	GHashTable *after_calls;   /* the SITE_AFTER_CALL sites, as keys with a link-time address */
};

static guint key_hash(const void *data)
{
	const struct call_key *key = data;

	return (guint)(key->stack_pointer / 8 * 31 + key->return_address + key->pid * 65599 +
		       key->machine_function);
}

static gboolean key_equal(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(struct call_key)) == 0;
}

static GHashTable *key_set_new(void)
{
	return g_hash_table_new_full(key_hash, key_equal, g_free, NULL);
}

static struct call_key key_of(const struct map *map, const struct map_site *site, uint64_t address)
{
	return (struct call_key){ .return_address = address,
				  .machine_function = map_block(map, site->block)->machine_function,
				  .request = site->request };
}

struct tail_calls *tail_calls_new(const struct map *map)
{
	struct tail_calls *calls = g_new(struct tail_calls, 1);

	*calls = (struct tail_calls){ .map = map,
				      .newer = key_set_new(),
				      .older = key_set_new(),
				      .after_calls = key_set_new() };
	map_each (site, map) {
		struct call_key key = key_of(map, site, site->address);

		if (site->flags & SITE_AFTER_CALL && !*site->refusal)
			g_hash_table_add(calls->after_calls, g_memdup2(&key, sizeof(key)));
	}
	return calls;
}

void tail_calls_free(struct tail_calls *calls)
{
	if (!calls)
		return;
	g_hash_table_unref(calls->newer);
	g_hash_table_unref(calls->older);
	g_hash_table_unref(calls->after_calls);
	g_free(calls);
}

static bool key_read(const struct reading *reading, const struct map_site *site,
		     struct call_key *key)
{
	const struct map *map = reading->map;

	*key = key_of(map, site, 0);
	key->pid = (uint32_t)reading->hit.pid;
	if (site->stack.count <= STACK_POINTER ||
	    !value_read_number(reading, map_value(map, site->stack.first + STACK_POINTER),
			       &key->stack_pointer) ||
	    !value_read_number(reading, map_value(map, site->stack.first + STACK_RETURN_ADDRESS),
			       &key->return_address))
		return false;
	if (map_site_object(map, site)->machine == EM_AARCH64)
		key->return_address &= STACK_ARM64_ADDRESS_BITS;
	return true;
}

static void call_close(struct tail_calls *calls, const struct call_key *key)
{
	if (!g_hash_table_remove(calls->newer, key))
		g_hash_table_remove(calls->older, key);
}

static struct open_call *call_open(struct tail_calls *calls, const struct call_key *key)
{
	struct open_call *call = g_new(struct open_call, 1);

	if (g_hash_table_size(calls->newer) >= GENERATION_SIZE) {
		g_hash_table_unref(calls->older);
		calls->older = calls->newer;
		calls->newer = key_set_new();
	}
	*call = (struct open_call){ .key = *key, .count = 1 };
	g_hash_table_add(calls->newer, call);
	return call;
}

/* The open call that the hit is part of, or NULL. One that it shows to have ended is closed. */
static struct open_call *call_find(struct tail_calls *calls, const struct call_key *key,
				   uint32_t flags)
{
	struct open_call *call =
		g_hash_table_lookup(calls->newer, key) ?: g_hash_table_lookup(calls->older, key);
	bool own = !(flags & (SITE_IN_CALLEE | SITE_AFTER_CALL));

	if (!call)
		return NULL;
	if (flags & SITE_ENTRY ? !call->jumping : own && !call->reentered) {
		call_close(calls, key);
		return NULL;
	}
	if (flags & SITE_ENTRY) {
		call->jumping = false;
		call->reentered = own;
		call->count += own;
	}
	return call;
}

static bool return_will_be_seen(const struct tail_calls *calls, const struct reading *reading,
				const struct map_site *site, const struct call_key *key)
{
	struct call_key place =
		key_of(calls->map, site, key->return_address - value_load_bias(reading));

	return g_hash_table_contains(calls->after_calls, &place);
}

uint32_t tail_calls_hit(struct tail_calls *calls, const struct reading *reading)
{
	const struct map_site *site = map_site(calls->map, reading->hit.site);
	uint32_t flags = site->flags;
	bool own = !(flags & (SITE_IN_CALLEE | SITE_AFTER_CALL));
	bool ends = map_site_can_end_call(site);
	struct call_key key;

	if (!(flags & SITE_AT_INSTRUCTION) || !key_read(reading, site, &key))
		return own && ends;

	struct open_call *call = call_find(calls, &key, flags);

	if (flags & SITE_TAIL_CALL && (!ends || return_will_be_seen(calls, reading, site, &key))) {
		if (!call && own)
			call = call_open(calls, &key);
		if (call)
			call->jumping = !(flags & SITE_EXITS);
		return 0;
	}
	if (!ends)
		return 0;

	uint32_t count = call ? call->count : own;

	call_close(calls, &key);
	return count;
}
