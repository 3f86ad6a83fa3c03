// SPDX-License-Identifier: BSD-2-Clause
#include "wire.h"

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
#define PATIENCE_SECONDS 20
#define RETRY_MS 5

/* Calls libfabric, and keeps the name of the first call that fails. */
#define TRY(wire, function, ...) note(wire, #function, (int)function(__VA_ARGS__))

static int note(struct mm_wire *wire, const char *name, int ret)
{
	if (ret < 0)
		wire->failed = name;
	return ret < 0 ? ret : 0;
}

struct fi_info *mm_wire_hints(enum fi_ep_type type)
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

int mm_wire_open_domain(struct mm_wire *wire, struct fi_info *hints)
{
	int ret;

	*wire = (struct mm_wire){ 0 };
	if (!hints)
		return note(wire, "fi_allocinfo", -FI_ENOMEM);
	ret = TRY(wire, fi_getinfo, API_VERSION, NULL, NULL, 0, hints, &wire->info);
	fi_freeinfo(hints);
	ret = ret ?: TRY(wire, fi_fabric, wire->info->fabric_attr, &wire->fabric, NULL);
	return ret ?: TRY(wire, fi_domain, wire->fabric, wire->info, &wire->domain, NULL);
}

static int open_endpoint(struct mm_wire *wire, struct fi_info *info, struct fid_ep **ep)
{
	int ret = TRY(wire, fi_endpoint, wire->domain, info, ep, NULL);

	ret = ret ?: TRY(wire, fi_ep_bind, *ep, &wire->eq->fid, 0);
	ret = ret ?: TRY(wire, fi_ep_bind, *ep, &wire->cq->fid, FI_TRANSMIT | FI_RECV);
	return ret ?: TRY(wire, fi_enable, *ep);
}

static int start_listening(struct mm_wire *wire)
{
	struct fi_eq_attr eq = { .wait_obj = FI_WAIT_UNSPEC };
	struct fi_cq_attr cq = { .format = FI_CQ_FORMAT_CONTEXT, .size = 16 };
	int ret = TRY(wire, fi_eq_open, wire->fabric, &eq, &wire->eq, NULL);

	ret = ret ?: TRY(wire, fi_cq_open, wire->domain, &cq, &wire->cq, NULL);
	ret = ret ?: TRY(wire, fi_passive_ep, wire->fabric, wire->info, &wire->listener, NULL);
	ret = ret ?: TRY(wire, fi_pep_bind, wire->listener, &wire->eq->fid, 0);
	return ret ?: TRY(wire, fi_listen, wire->listener);
}

static int call_listener(struct mm_wire *wire)
{
	struct fi_info *hints = mm_wire_hints(FI_EP_MSG), *route = NULL;
	int ret;

	if (!hints)
		return note(wire, "fi_allocinfo", -FI_ENOMEM);
	hints->addr_format = wire->info->addr_format;
	hints->dest_addrlen = wire->info->src_addrlen;
	hints->dest_addr = malloc(hints->dest_addrlen);
	ret = hints->dest_addr ? 0 : note(wire, "malloc", -FI_ENOMEM);
	ret = ret
		      ?: TRY(wire, fi_getname, &wire->listener->fid, hints->dest_addr,
			     &hints->dest_addrlen);
	ret = ret ?: TRY(wire, fi_getinfo, API_VERSION, NULL, NULL, 0, hints, &route);
	ret = ret ?: open_endpoint(wire, route, &wire->reader);
	ret = ret ?: TRY(wire, fi_connect, wire->reader, route->dest_addr, NULL, 0);
	fi_freeinfo(route);
	fi_freeinfo(hints);
	return ret;
}

int mm_wire_connect(struct mm_wire *wire)
{
	int ret = start_listening(wire) ?: call_listener(wire);

	for (int ends = 0; !ret && ends < 2;) {
		struct fi_eq_cm_entry entry;
		uint32_t event = 0;

		ret = TRY(wire, fi_eq_sread, wire->eq, &event, &entry, sizeof(entry),
			  PATIENCE_SECONDS * 1000, 0);
		ends += !ret && event == FI_CONNECTED;
		if (ret || event != FI_CONNREQ)
			continue;
		ret = open_endpoint(wire, entry.info, &wire->target);
		ret = ret ?: TRY(wire, fi_accept, wire->target, NULL, 0);
		fi_freeinfo(entry.info);
	}
	if (ret)
		return ret;
	wire->sink = mmap(NULL, MM_WIRE_MAX_READ, PROT_READ | PROT_WRITE,
			  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	return TRY(wire, fi_mr_reg, wire->domain, wire->sink, MM_WIRE_MAX_READ, ACCESS, 0, 0, 0,
		   &wire->sink_mr, NULL);
}

void mm_wire_close(struct mm_wire *wire)
{
	/* Each of these begins with its struct fid. */
	void *const objects[] = { wire->reader, wire->target, wire->listener, wire->sink_mr,
				  wire->cq,	wire->domain, wire->eq,	      wire->fabric };

	for (size_t i = 0; i < sizeof(objects) / sizeof(*objects); i++)
		if (objects[i])
			fi_close(objects[i]);
	if (wire->sink)
		munmap(wire->sink, MM_WIRE_MAX_READ);
	fi_freeinfo(wire->info);
	*wire = (struct mm_wire){ 0 };
}

int mm_wire_key(struct mm_wire *wire, const void *addr, size_t len, uint64_t *key)
{
	struct fid_mr *mr;
	int ret = TRY(wire, fi_mr_reg, wire->domain, addr, len, ACCESS, 0, 0, 0, &mr, NULL);

	if (ret)
		return ret;
	*key = fi_mr_key(mr);
	return TRY(wire, fi_close, &mr->fid);
}

int mm_wire_cached(struct mm_wire *wire, const void *addr, size_t len, int patience_ms)
{
	for (;; patience_ms -= RETRY_MS) {
		uint64_t keys[3] = { 0 };

		/* Three, since a device may hand out a key again now and then. */
		for (size_t i = 0; i < 3; i++) {
			int ret = mm_wire_key(wire, addr, len, &keys[i]);

			if (ret)
				return ret;
		}
		if (keys[0] == keys[1] && keys[1] == keys[2])
			return 1;
		if (patience_ms <= 0)
			return 0;
		usleep(RETRY_MS * 1000);
	}
}

static int await_completion(struct mm_wire *wire)
{
	time_t deadline = time(NULL) + PATIENCE_SECONDS;
	struct fi_cq_entry entry;
	ssize_t ret;

	while ((ret = fi_cq_read(wire->cq, &entry, 1)) == -FI_EAGAIN && time(NULL) < deadline)
		sched_yield();
	return note(wire, "fi_cq_read", (int)ret);
}

int mm_wire_reads_current(struct mm_wire *wire, void *addr, size_t len)
{
	static _Atomic unsigned int writes;
	struct fid_mr *mr;
	int ret;

	if (len > MM_WIRE_MAX_READ)
		return note(wire, "fi_read", -FI_EMSGSIZE);
	memset(addr, (int)(1 + writes++ % 255), len);
	memset(wire->sink, 0, len);
	ret = TRY(wire, fi_mr_reg, wire->domain, addr, len, ACCESS, 0, 0, 0, &mr, NULL);
	if (ret)
		return ret;
	ret = TRY(wire, fi_read, wire->reader, wire->sink, len, fi_mr_desc(wire->sink_mr), 0,
		  (uintptr_t)addr, fi_mr_key(mr), NULL);
	ret = ret ?: await_completion(wire);
	fi_close(&mr->fid);
	return ret ?: !memcmp(wire->sink, addr, len);
}
