// SPDX-License-Identifier: BSD-2-Clause
#include <errno.h>
#include <stdlib.h>

#include "trace.h"

#define ENTRY(name) __typeof__(((struct verbs_context *)NULL)->name) name

/* Never freed, so no lock is needed. A context at the same address takes an entry over. */
static struct driver {
	const struct ibv_context *context;
	struct driver *next;
	ENTRY(alloc_parent_domain);
	ENTRY(create_cq_ex);
	ENTRY(create_qp_ex);
	ENTRY(open_qp);
	ENTRY(reg_dm_mr);
	ENTRY(alloc_null_mr);
} * _Atomic drivers;

static struct driver *driver_of(const struct ibv_context *context)
{
	struct driver *driver = drivers;

	while (driver && driver->context != context)
		driver = driver->next;
	return driver;
}

struct ibv_qp *mm_qp_made(struct mm_traced *call, struct ibv_qp *qp)
{
	if (qp) {
		call->event.pd = (uintptr_t)qp->pd;
		call->event.qp_num = qp->qp_num;
	}
	return mm_call_made(call, qp);
}

static struct ibv_pd *on_ibv_alloc_parent_domain(struct ibv_context *context,
						 struct ibv_parent_domain_init_attr *attr)
{
	return MM_TRACE(MM_EVENT_PD, context, mm_call_made,
			driver_of(context)->alloc_parent_domain(context, attr));
}

static struct ibv_cq_ex *on_ibv_create_cq_ex(struct ibv_context *context,
					     struct ibv_cq_init_attr_ex *attr)
{
	return MM_TRACE(MM_EVENT_CQ, context, mm_call_made,
			driver_of(context)->create_cq_ex(context, attr));
}

static struct ibv_qp *on_ibv_create_qp_ex(struct ibv_context *context,
					  struct ibv_qp_init_attr_ex *attr)
{
	return MM_TRACE(MM_EVENT_QP, context, mm_qp_made,
			driver_of(context)->create_qp_ex(context, attr));
}

static struct ibv_qp *on_ibv_open_qp(struct ibv_context *context, struct ibv_qp_open_attr *attr)
{
	return MM_TRACE(MM_EVENT_QP, context, mm_qp_made,
			driver_of(context)->open_qp(context, attr));
}

static struct ibv_mr *on_ibv_reg_dm_mr(struct ibv_pd *pd, struct ibv_dm *dm, uint64_t offset,
				       size_t length, unsigned int access)
{
	return MM_TRACE(MM_EVENT_MR, pd->context, mm_region_made, pd,
			driver_of(pd->context)->reg_dm_mr(pd, dm, offset, length, access), NULL,
			length, false);
}

static struct ibv_mr *on_ibv_alloc_null_mr(struct ibv_pd *pd)
{
	return MM_TRACE(MM_EVENT_MR, pd->context, mm_region_made, pd,
			driver_of(pd->context)->alloc_null_mr(pd), NULL, 0, false);
}

static struct driver *add_driver(const struct ibv_context *context)
{
	int saved_errno = errno;
	struct driver *driver = calloc(1, sizeof(*driver));

	errno = saved_errno;
	if (!driver)
		return NULL;
	driver->context = context;
	driver->next = drivers;
	while (!atomic_compare_exchange_weak(&drivers, &driver->next, driver))
		;
	return driver;
}

#define WRAP(name) \
	do { \
		struct verbs_context *table = verbs_get_ctx_op(context, name); \
\
		if (table && table->name != on_ibv_##name) { \
			driver->name = table->name; \
			table->name = on_ibv_##name; \
		} \
	} while (0)

void mm_extended_wrap(struct ibv_context *context)
{
	struct driver *driver = driver_of(context) ?: add_driver(context);

	if (!driver)
		return;
	WRAP(alloc_parent_domain);
	WRAP(create_cq_ex);
	WRAP(create_qp_ex);
	WRAP(open_qp);
	WRAP(reg_dm_mr);
	WRAP(alloc_null_mr);
}
