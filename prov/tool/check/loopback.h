/* SPDX-License-Identifier: BSD-2-Clause */
/* A verbs connection from a process to itself, to see a buffer as the RDMA device sees it. */
#pragma once

#include <rdma/fabric.h>
#include <rdma/fi_domain.h>

#define MM_LOOPBACK_MAX_READ (1UL << 20)

/* Functions return a negative libfabric error on failure, and leave the call's name in `failed`. */
struct mm_loopback {
	struct fi_info *info;
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_eq *eq;
	struct fid_cq *cq;
	struct fid_pep *listener;
	struct fid_ep *reader, *target;
	struct fid_mr *sink_mr;
	unsigned char *sink;
	const char *failed;
};

/* Hints for a verbs domain whose registrations are cached. */
struct fi_info *mm_loopback_hints(enum fi_ep_type type);

/* Opens the first verbs domain that fits the hints, and frees them. Enough for mm_loopback_key().
 */
int mm_loopback_open_domain(struct mm_loopback *loopback, struct fi_info *hints);
int mm_loopback_connect(struct mm_loopback *loopback);
void mm_loopback_close(struct mm_loopback *loopback);

/* Registers a buffer and closes the registration. The same key twice means a cache hit. */
int mm_loopback_key(struct mm_loopback *loopback, const void *addr, size_t len, uint64_t *key);

/* Returns 1 if the buffer stays in the cache; a monitor may need a moment after a release. */
int mm_loopback_cached(struct mm_loopback *loopback, const void *addr, size_t len, int timeout_ms);

/* Overwrites a buffer, registers it and reads it by RDMA. Returns 1 if the new bytes arrived. */
int mm_loopback_reads_current(struct mm_loopback *loopback, void *addr, size_t len);
