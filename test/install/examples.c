// SPDX-License-Identifier: BSD-2-Clause
/* The two examples, over real verbs, in one process with a libfabric domain. */
#include <stdlib.h>

#include "domain.h"
#include "regcache.h"
#include "runtime.h"

#define ACCESS (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ)
#define PORT 1
/* On Soft-RoCE, that of the interface's IPv4 address. */
#define GID_INDEX 1

/* A queue pair that is connected to itself. */
static struct {
	struct ibv_pd *pd;
	struct ibv_cq *cq;
	struct ibv_qp *qp;
	struct ibv_mr *sink;
} loop;

static struct mm_loopback loopback;

static void connect_loop(struct ibv_context *context)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_INIT,
				    .port_num = PORT,
				    .qp_access_flags = IBV_ACCESS_REMOTE_READ,
				    .path_mtu = IBV_MTU_1024,
				    .dest_qp_num = loop.qp->qp_num,
				    .max_dest_rd_atomic = 1,
				    .max_rd_atomic = 1,
				    .timeout = 18,
				    .retry_cnt = 7,
				    .ah_attr = { .is_global = 1, .port_num = PORT } };

	attr.ah_attr.grh = (struct ibv_global_route){ .sgid_index = GID_INDEX, .hop_limit = 1 };
	cr_assert(zero(int, ibv_query_gid(context, PORT, GID_INDEX, &attr.ah_attr.grh.dgid)));
	cr_assert(zero(int, ibv_modify_qp(loop.qp, &attr,
					  IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT |
						  IBV_QP_ACCESS_FLAGS)));
	attr.qp_state = IBV_QPS_RTR;
	cr_assert(
		zero(int, ibv_modify_qp(loop.qp, &attr,
					IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU |
						IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
						IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER)));
	attr.qp_state = IBV_QPS_RTS;
	cr_assert(zero(int, ibv_modify_qp(loop.qp, &attr,
					  IBV_QP_STATE | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
						  IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN |
						  IBV_QP_MAX_QP_RD_ATOMIC)));
}

static void open_loop(void)
{
	struct ibv_qp_init_attr attr = { .qp_type = IBV_QPT_RC, .cap = { 1, 1, 1, 1 } };
	struct ibv_device **devices = ibv_get_device_list(NULL);
	struct ibv_context *context = devices && *devices ? ibv_open_device(*devices) : NULL;

	cr_assert(ne(ptr, context, NULL));
	loop.pd = ibv_alloc_pd(context);
	attr.send_cq = attr.recv_cq = loop.cq = ibv_create_cq(context, 4, NULL, NULL, 0);
	cr_assert(ne(ptr, loop.pd, NULL));
	cr_assert(ne(ptr, loop.cq, NULL));
	loop.qp = ibv_create_qp(loop.pd, &attr);
	loop.sink = ibv_reg_mr(loop.pd, fresh(LEN), LEN, ACCESS);
	cr_assert(ne(ptr, loop.qp, NULL));
	cr_assert(ne(ptr, loop.sink, NULL));
	connect_loop(context);
}

/* Checks the buffer by RDMA read, and returns the key that it had. */
static uint32_t read_back(struct regcache *cache, const struct mm_buffer *buffer)
{
	static int stamp;
	struct ibv_sge into = { (uintptr_t)loop.sink->addr, (uint32_t)buffer->len,
				loop.sink->lkey };
	struct ibv_send_wr request = { .sg_list = &into,
				       .num_sge = 1,
				       .opcode = IBV_WR_RDMA_READ,
				       .send_flags = IBV_SEND_SIGNALED },
			   *failed;
	struct ibv_mr *mr = regcache_get(cache, buffer->addr, buffer->len);
	struct ibv_wc done;

	cr_assert(ne(ptr, mr, NULL));
	memset(buffer->addr, ++stamp, buffer->len);
	request.wr.rdma.remote_addr = (uintptr_t)buffer->addr;
	request.wr.rdma.rkey = mr->rkey;
	cr_assert(zero(int, ibv_post_send(loop.qp, &request, &failed)));
	while (!ibv_poll_cq(loop.cq, 1, &done))
		;
	cr_assert(eq(uint, done.status, IBV_WC_SUCCESS));
	cr_assert(zero(int, memcmp(loop.sink->addr, buffer->addr, buffer->len)));
	regcache_put(cache, mr);
	return request.wr.rdma.rkey;
}

ParameterizedTestParameters(examples, both_caches_see)
{
	for (size_t i = 0; mm_releases[i].name; i++)
		variant_add(NULL, i, mm_releases[i].name);
	return variants_added();
}

ParameterizedTest(struct variant *variant, examples, both_caches_see)
{
	const struct mm_release *release = &mm_releases[variant->row];
	/* memmon declines System V segments. */
	const bool cached = strcmp(release->name, "shmdt") != 0;
	struct regcache *cache;
	struct mm_buffer buffer;
	uint32_t key;

	if (release->bypasses)
		make_bypassing();
	domain_open(&loopback);
	open_loop();
	cache = regcache_create(loop.pd, ACCESS);
	cr_assert(ne(ptr, cache, NULL));
	run_step(release->make, &buffer);
	key = read_back(cache, &buffer);
	cr_assert(eq(int, read_back(cache, &buffer) == key, cached));
	cr_assert(eq(int, domain_caches(&loopback, buffer.addr, buffer.len, CACHE_TIMEOUT_MS),
		     cached));
	run_step(release->replace, &buffer);
	read_back(cache, &buffer);
	cr_assert(domain_is_current(&loopback, buffer.addr, buffer.len));
	regcache_destroy(cache);
}

Test(examples, runtime_is_the_only_source)
{
	char *p;

	setenv("FI_MEMMON_SOURCES", "import", 1);
	load_providers();
	cr_assert(zero(int, runtime_start()));
	domain_open(&loopback);
	p = domain_cached_buffer(&loopback);
	cr_assert(zero(int, runtime_purge(p, LEN)));
	cr_assert(domain_is_current(&loopback, p, LEN));
	runtime_stop();
}
