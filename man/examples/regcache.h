/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * An example for memmon(3): a registration cache over plain libibverbs, for one thread.
 * Build with: cc -c regcache.c $(pkg-config --cflags memmon libibverbs)
 */
#pragma once

#include <infiniband/verbs.h>

struct regcache;

struct regcache *regcache_create(struct ibv_pd *pd, unsigned int access);
void regcache_destroy(struct regcache *cache);

/* A registration that covers the buffer, or NULL. Hand it back when the transfer is over. */
struct ibv_mr *regcache_get(struct regcache *cache, void *addr, size_t len);
void regcache_put(struct regcache *cache, struct ibv_mr *mr);
