// SPDX-License-Identifier: BSD-2-Clause
/* The wrappers of the calls that register and deregister. */
#include <errno.h>

#include "trace.h"

#undef ibv_reg_mr
#undef ibv_reg_mr_iova

/* NOLINTBEGIN(readability-redundant-declaration): older headers lack these. */
struct ibv_mr *ibv_reg_mr_iova(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
			       int access);
struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
				unsigned int access);
struct ibv_mr *ibv_reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset, size_t length, uint64_t iova,
				 int fd, int access);
struct ibv_mr *ibv_import_mr(struct ibv_pd *pd, uint32_t mr_handle);
void ibv_unimport_mr(struct ibv_mr *mr);
/* NOLINTEND(readability-redundant-declaration) */

static void describe(struct mm_traced *call, const struct ibv_mr *mr, const void *addr, size_t len)
{
	call->event.address = (uintptr_t)addr;
	call->event.length = len;
	if (!mr)
		return;
	call->event.object = (uintptr_t)mr;
	call->event.lkey = mr->lkey;
	call->event.rkey = mr->rkey;
}

static void pin(struct mm_traced *call, const struct ibv_mr *mr)
{
	call->event.flags |= MM_EVENT_PINS;
	if (call->outermost)
		mm_trace_watch(mr, &call->event);
}

struct ibv_mr *mm_region_made(struct mm_traced *call, const struct ibv_pd *pd, struct ibv_mr *mr,
			      const void *addr, size_t len, bool pins)
{
	call->event.pd = (uintptr_t)pd;
	describe(call, mr, addr, len);
	if (mr && pins)
		pin(call, mr);
	return mm_call_made(call, mr);
}

MM_EXPORT struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *addr, size_t length, int access)
{
	return MM_TRACE(MM_EVENT_MR, pd->context, mm_region_made, pd,
			MM_REAL(ibv_reg_mr)(pd, addr, length, access), addr, length,
			!(access & IBV_ACCESS_ON_DEMAND));
}

MM_EXPORT struct ibv_mr *ibv_reg_mr_iova(struct ibv_pd *pd, void *addr, size_t length,
					 uint64_t iova, int access)
{
	return MM_TRACE(MM_EVENT_MR, pd->context, mm_region_made, pd,
			MM_REAL(ibv_reg_mr_iova)(pd, addr, length, iova, access), addr, length,
			!(access & IBV_ACCESS_ON_DEMAND));
}

MM_EXPORT struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *addr, size_t length,
					  uint64_t iova, unsigned int access)
{
	return MM_TRACE(MM_EVENT_MR, pd->context, mm_region_made, pd,
			MM_REAL(ibv_reg_mr_iova2)(pd, addr, length, iova, access), addr, length,
			!(access & IBV_ACCESS_ON_DEMAND));
}

MM_EXPORT struct ibv_mr *ibv_reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset, size_t length,
					   uint64_t iova, int fd, int access)
{
	return MM_TRACE(MM_EVENT_MR, pd->context, mm_region_made, pd,
			MM_REAL(ibv_reg_dmabuf_mr)(pd, offset, length, iova, fd, access),
			(void *)(uintptr_t)iova, length, false);
}

MM_EXPORT struct ibv_mr *ibv_import_mr(struct ibv_pd *pd, uint32_t mr_handle)
{
	struct mm_traced call = MM_BEGIN(MM_EVENT_MR, pd->context);
	struct ibv_mr *mr = MM_REAL(ibv_import_mr)(pd, mr_handle);

	return mm_region_made(&call, pd, mr, NULL, mr ? mr->length : 0, false);
}

MM_EXPORT int ibv_rereg_mr(struct ibv_mr *mr, int flags, struct ibv_pd *pd, void *addr,
			   size_t length, int access)
{
	bool moves = flags & IBV_REREG_MR_CHANGE_TRANSLATION, changed;
	struct mm_traced call = MM_BEGIN(MM_EVENT_MR, mr->context);
	int ret;

	ret = MM_REAL(ibv_rereg_mr)(mr, flags, pd, addr, length, access);
	changed = !ret || ret == IBV_REREG_MR_ERR_DO_FORK_OLD;
	call.event.pd = (uintptr_t)mr->pd;
	describe(&call, mr, moves ? addr : mr->addr, moves ? length : mr->length);
	if (changed && moves && call.outermost && mm_trace_unwatch(mr))
		pin(&call, mr);
	mm_call_end(&call, changed ? 0 : errno ?: EIO);
	return ret;
}

MM_EXPORT int ibv_dereg_mr(struct ibv_mr *mr)
{
	struct mm_traced call = MM_BEGIN(MM_EVENT_MR, mr->context);
	bool watched;
	int ret;

	describe(&call, mr, mr->addr, mr->length);
	/* The watch goes first: afterwards, another thread's registration can have this address. */
	watched = call.outermost && mm_trace_unwatch(mr);
	ret = MM_REAL(ibv_dereg_mr)(mr);
	if (ret && watched)
		mm_trace_watch(mr, &call.event);
	return mm_call_destroyed(&call, call.event.object, ret);
}

MM_EXPORT void ibv_unimport_mr(struct ibv_mr *mr)
{
	struct mm_traced call = MM_BEGIN(MM_EVENT_MR, mr->context);

	describe(&call, mr, mr->addr, mr->length);
	MM_REAL(ibv_unimport_mr)(mr);
	mm_call_destroyed(&call, call.event.object, 0);
}
