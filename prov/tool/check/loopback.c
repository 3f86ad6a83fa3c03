// SPDX-License-Identifier: BSD-2-Clause
#include "trial.h"

#include <rdma/fi_cm.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_rma.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define API_VERSION FI_VERSION(1, 14)
#define ACCESS (FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE)
#define TIMEOUT_SECONDS 20
#define RETRY_MS 5

/* Calls libfabric unless the caller's `ret` holds an error, and keeps the name of a failed call. */
#define TRY(function, ...) (ret = ret ?: note(loopback, #function, (int)function(__VA_ARGS__)))

static int note(struct mm_loopback *loopback, const char *name, int ret)
{
	if (ret < 0)
		loopback->failed = name;
	return ret < 0 ? ret : 0;
}

struct fi_info *mm_loopback_hints(unsigned int type)
{
	struct fi_info *hints = fi_allocinfo();

	if (!hints)
		return NULL;
	hints->caps = type == FI_EP_MSG ? FI_MSG | FI_RMA : FI_MSG;
	hints->mode = type == FI_EP_MSG ? FI_RX_CQ_DATA : ~0ULL;
	hints->ep_attr->type = type;
	hints->domain_attr->mr_mode =
		FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
	hints->fabric_attr->prov_name = strdup("verbs");
	return hints;
}

int mm_loopback_open_domain(struct mm_loopback *loopback, struct fi_info *hints)
{
	int ret = 0;

	*loopback = (struct mm_loopback){ 0 };
	if (!hints)
		return note(loopback, "fi_allocinfo", -FI_ENOMEM);
	TRY(fi_getinfo, API_VERSION, NULL, NULL, 0, hints, &loopback->info);
	fi_freeinfo(hints);
	TRY(fi_fabric, loopback->info->fabric_attr, &loopback->fabric, NULL);
	return TRY(fi_domain, loopback->fabric, loopback->info, &loopback->domain, NULL);
}

static int open_endpoint(struct mm_loopback *loopback, struct fi_info *info, struct fid_ep **ep)
{
	int ret = 0;

	TRY(fi_endpoint, loopback->domain, info, ep, NULL);
	TRY(fi_ep_bind, *ep, &loopback->eq->fid, 0);
	TRY(fi_ep_bind, *ep, &loopback->cq->fid, FI_TRANSMIT | FI_RECV);
	return TRY(fi_enable, *ep);
}

static int start_listening(struct mm_loopback *loopback)
{
	struct fi_eq_attr eq = { .wait_obj = FI_WAIT_UNSPEC };
	struct fi_cq_attr cq = { .format = FI_CQ_FORMAT_CONTEXT, .size = 16 };
	int ret = 0;

	TRY(fi_eq_open, loopback->fabric, &eq, &loopback->eq, NULL);
	TRY(fi_cq_open, loopback->domain, &cq, &loopback->cq, NULL);
	TRY(fi_passive_ep, loopback->fabric, loopback->info, &loopback->listener, NULL);
	TRY(fi_pep_bind, loopback->listener, &loopback->eq->fid, 0);
	return TRY(fi_listen, loopback->listener);
}

static int call_listener(struct mm_loopback *loopback)
{
	struct fi_info *hints = mm_loopback_hints(FI_EP_MSG), *route = NULL;
	int ret;

	if (!hints)
		return note(loopback, "fi_allocinfo", -FI_ENOMEM);
	hints->addr_format = loopback->info->addr_format;
	hints->dest_addrlen = loopback->info->src_addrlen;
	hints->dest_addr = malloc(hints->dest_addrlen);
	ret = hints->dest_addr ? 0 : note(loopback, "malloc", -FI_ENOMEM);
	TRY(fi_getname, &loopback->listener->fid, hints->dest_addr, &hints->dest_addrlen);
	TRY(fi_getinfo, API_VERSION, NULL, NULL, 0, hints, &route);
	ret = ret ?: open_endpoint(loopback, route, &loopback->reader);
	TRY(fi_connect, loopback->reader, route->dest_addr, NULL, 0);
	fi_freeinfo(route);
	fi_freeinfo(hints);
	return ret;
}

int mm_loopback_connect(struct mm_loopback *loopback)
{
	int ret = start_listening(loopback) ?: call_listener(loopback);

	for (int ends = 0; !ret && ends < 2;) {
		struct fi_eq_cm_entry entry;
		uint32_t event = 0;

		TRY(fi_eq_sread, loopback->eq, &event, &entry, sizeof(entry),
		    TIMEOUT_SECONDS * 1000, 0);
		ends += !ret && event == FI_CONNECTED;
		if (ret || event != FI_CONNREQ)
			continue;
		ret = open_endpoint(loopback, entry.info, &loopback->target);
		TRY(fi_accept, loopback->target, NULL, 0);
		fi_freeinfo(entry.info);
	}
	if (ret)
		return ret;
	loopback->sink = mmap(NULL, MM_LOOPBACK_MAX_READ, PROT_READ | PROT_WRITE,
			      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	return TRY(fi_mr_reg, loopback->domain, loopback->sink, MM_LOOPBACK_MAX_READ, ACCESS, 0, 0,
		   0, &loopback->sink_mr, NULL);
}

int mm_loopback_key(struct mm_loopback *loopback, const void *addr, size_t len, uint64_t *key)
{
	struct fid_mr *mr;
	int ret = 0;

	if (TRY(fi_mr_reg, loopback->domain, addr, len, ACCESS, 0, 0, 0, &mr, NULL))
		return ret;
	*key = fi_mr_key(mr);
	return TRY(fi_close, &mr->fid);
}

int mm_loopback_cached(struct mm_loopback *loopback, const void *addr, size_t len, int timeout_ms)
{
	for (;; timeout_ms -= RETRY_MS) {
		uint64_t keys[3] = { 0 };

		/* Three, since a device may hand out a key again now and then. */
		for (size_t i = 0; i < 3; i++) {
			int ret = mm_loopback_key(loopback, addr, len, &keys[i]);

			if (ret)
				return ret;
		}
		if (keys[0] == keys[1] && keys[1] == keys[2])
			return 1;
		if (timeout_ms <= 0)
			return 0;
		usleep(RETRY_MS * 1000);
	}
}

static int await_completion(struct mm_loopback *loopback)
{
	time_t deadline = time(NULL) + TIMEOUT_SECONDS;
	struct fi_cq_entry entry;
	ssize_t ret;

	while ((ret = fi_cq_read(loopback->cq, &entry, 1)) == -FI_EAGAIN && time(NULL) < deadline)
		sched_yield();
	return note(loopback, "fi_cq_read", (int)ret);
}

int mm_loopback_reads_current(struct mm_loopback *loopback, void *addr, size_t len)
{
	static _Atomic unsigned int writes;
	struct fid_mr *mr;
	int ret = 0;

	if (len > MM_LOOPBACK_MAX_READ)
		return note(loopback, "fi_read", -FI_EMSGSIZE);
	memset(addr, (int)(1 + writes++ % 255), len);
	memset(loopback->sink, 0, len);
	if (TRY(fi_mr_reg, loopback->domain, addr, len, ACCESS, 0, 0, 0, &mr, NULL))
		return ret;
	TRY(fi_read, loopback->reader, loopback->sink, len, fi_mr_desc(loopback->sink_mr), 0,
	    (uintptr_t)addr, fi_mr_key(mr), NULL);
	ret = ret ?: await_completion(loopback);
	fi_close(&mr->fid);
	return ret ?: !memcmp(loopback->sink, addr, len);
}
