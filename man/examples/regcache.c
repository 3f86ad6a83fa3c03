// SPDX-License-Identifier: BSD-2-Clause
#include "regcache.h"

#include <memmon.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>

#define SLOTS 64

struct slot {
	struct ibv_mr *mr;
	struct memmon_watch *watch; /* NULL if memmon declined: then it is never served again */
	unsigned int users;
};

struct regcache {
	struct ibv_pd *pd;
	unsigned int access;
	struct memmon *memmon;
	atomic_bool has_stale;
	size_t next_victim;
	struct slot slots[SLOTS];
};

/* Runs on memmon's thread. It is only a hint to unpin: memmon_valid() is what keeps us right. */
static void on_stale(void *context, const void *addr, size_t len)
{
	((struct regcache *)context)->has_stale = true;
}

static void empty(struct slot *slot)
{
	if (slot->watch)
		memmon_unwatch(slot->watch);
	if (slot->mr)
		ibv_dereg_mr(slot->mr);
	*slot = (struct slot){ 0 };
}

struct regcache *regcache_create(struct ibv_pd *pd, unsigned int access)
{
	struct regcache *cache = calloc(1, sizeof(*cache));
	struct memmon_attr attr = { .size = sizeof(attr), .stale = on_stale, .context = cache };

	if (!cache || memmon_open(&attr, &cache->memmon)) {
		free(cache);
		return NULL;
	}
	cache->pd = pd;
	cache->access = access;
	return cache;
}

void regcache_destroy(struct regcache *cache)
{
	for (size_t i = 0; i < SLOTS; i++)
		empty(&cache->slots[i]);
	memmon_close(cache->memmon);
	free(cache);
}

static bool covers(const struct ibv_mr *mr, const char *addr, size_t len)
{
	return mr && (char *)mr->addr <= addr && addr + len <= (char *)mr->addr + mr->length;
}

static struct ibv_mr *fill(struct regcache *cache, struct slot *slot, void *addr, size_t len)
{
	empty(slot);
	/* Watch first, so that a release that begins during the registration is seen too. */
	if (memmon_watch(cache->memmon, addr, len, &slot->watch))
		slot->watch = NULL;
	slot->mr = ibv_reg_mr(cache->pd, addr, len, cache->access);
	if (slot->mr)
		slot->users = 1;
	else
		empty(slot);
	return slot->mr;
}

struct ibv_mr *regcache_get(struct regcache *cache, void *addr, size_t len)
{
	bool tidy = atomic_exchange(&cache->has_stale, false);

	for (struct slot *slot = cache->slots; tidy && slot < cache->slots + SLOTS; slot++)
		if (!slot->users && !memmon_valid(slot->watch))
			empty(slot);
	for (struct slot *slot = cache->slots; slot < cache->slots + SLOTS; slot++) {
		if (covers(slot->mr, addr, len) && memmon_valid(slot->watch)) {
			slot->users++;
			return slot->mr;
		}
	}
	for (struct slot *slot = cache->slots; slot < cache->slots + SLOTS; slot++)
		if (!slot->mr)
			return fill(cache, slot, addr, len);
	for (size_t tries = 0; tries < SLOTS; tries++) {
		struct slot *slot = &cache->slots[cache->next_victim++ % SLOTS];

		if (!slot->users)
			return fill(cache, slot, addr, len);
	}
	return NULL;
}

void regcache_put(struct regcache *cache, struct ibv_mr *mr)
{
	for (struct slot *slot = cache->slots; mr && slot < cache->slots + SLOTS; slot++)
		if (slot->mr == mr && !--slot->users && !memmon_valid(slot->watch))
			empty(slot);
}
