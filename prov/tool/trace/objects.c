// SPDX-License-Identifier: BSD-2-Clause
/* The wrappers of the calls that make and destroy devices, PDs, CQs and QPs. */
#include "trace.h"

/* NOLINTBEGIN(readability-redundant-declaration): older headers lack these. */
struct ibv_context *ibv_import_device(int cmd_fd);
struct ibv_pd *ibv_import_pd(struct ibv_context *context, uint32_t pd_handle);
void ibv_unimport_pd(struct ibv_pd *pd);
/* NOLINTEND(readability-redundant-declaration) */

static struct ibv_context *opened(struct mm_traced *call, struct ibv_context *context)
{
	if (context && call->outermost) {
		MM_COPY_NAME(call->event.name, context->device->name);
		mm_extended_wrap(context);
	}
	return mm_call_made(call, context);
}

MM_EXPORT struct ibv_context *ibv_open_device(struct ibv_device *device)
{
	return MM_TRACE(MM_EVENT_DEVICE, NULL, opened, MM_REAL(ibv_open_device)(device));
}

MM_EXPORT struct ibv_context *ibv_import_device(int cmd_fd)
{
	return MM_TRACE(MM_EVENT_DEVICE, NULL, opened, MM_REAL(ibv_import_device)(cmd_fd));
}

MM_EXPORT int ibv_close_device(struct ibv_context *context)
{
	return MM_TRACE(MM_EVENT_DEVICE, NULL, mm_call_destroyed, (uintptr_t)context,
			MM_REAL(ibv_close_device)(context));
}

MM_EXPORT struct ibv_pd *ibv_alloc_pd(struct ibv_context *context)
{
	return MM_TRACE(MM_EVENT_PD, context, mm_call_made, MM_REAL(ibv_alloc_pd)(context));
}

MM_EXPORT struct ibv_pd *ibv_import_pd(struct ibv_context *context, uint32_t pd_handle)
{
	return MM_TRACE(MM_EVENT_PD, context, mm_call_made,
			MM_REAL(ibv_import_pd)(context, pd_handle));
}

MM_EXPORT int ibv_dealloc_pd(struct ibv_pd *pd)
{
	return MM_TRACE(MM_EVENT_PD, pd->context, mm_call_destroyed, (uintptr_t)pd,
			MM_REAL(ibv_dealloc_pd)(pd));
}

MM_EXPORT void ibv_unimport_pd(struct ibv_pd *pd)
{
	struct mm_traced call = MM_BEGIN(MM_EVENT_PD, pd->context);

	MM_REAL(ibv_unimport_pd)(pd);
	mm_call_destroyed(&call, (uintptr_t)pd, 0);
}

MM_EXPORT struct ibv_cq *ibv_create_cq(struct ibv_context *context, int cqe, void *cq_context,
				       struct ibv_comp_channel *channel, int comp_vector)
{
	return MM_TRACE(MM_EVENT_CQ, context, mm_call_made,
			MM_REAL(ibv_create_cq)(context, cqe, cq_context, channel, comp_vector));
}

MM_EXPORT int ibv_destroy_cq(struct ibv_cq *cq)
{
	return MM_TRACE(MM_EVENT_CQ, cq->context, mm_call_destroyed, (uintptr_t)cq,
			MM_REAL(ibv_destroy_cq)(cq));
}

MM_EXPORT struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *qp_init_attr)
{
	return MM_TRACE(MM_EVENT_QP, pd->context, mm_qp_made,
			MM_REAL(ibv_create_qp)(pd, qp_init_attr));
}

MM_EXPORT int ibv_destroy_qp(struct ibv_qp *qp)
{
	struct mm_traced call = MM_BEGIN(MM_EVENT_QP, qp->context);

	call.event.qp_num = qp->qp_num;
	return mm_call_destroyed(&call, (uintptr_t)qp, MM_REAL(ibv_destroy_qp)(qp));
}
