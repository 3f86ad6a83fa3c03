// SPDX-License-Identifier: BSD-2-Clause
#include "standin.h"

#include <dlfcn.h>
#include <errno.h>
#include <infiniband/verbs.h>
#include <linux/futex.h>
#include <pthread.h>
#include <rdma/rdma_cma.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#undef ibv_get_device_list
#undef ibv_query_port
#undef ibv_reg_mr

#define MAX_INLINE 256
#define MAX_KEYS (1U << 24)

static struct ibv_device device = { .name = "standin0" };
static struct ibv_context context = { .device = &device };
static _Atomic uint32_t registrations, deregistrations;

/* Before anything can make libfabric read them. */
__attribute__((constructor)) static void configure(void)
{
	setenv("FI_PROVIDER", "verbs,memmon", 1);
	setenv("FI_VERBS_IFACE", "none", 1);
	setenv("FI_VERBS_DGRAM_USE_NAME_SERVER", "0", 1);
}

/*
 * The verbs provider searches the kernel's symbols for GPU support, which takes longer than most
 * cases. The stand-in has none.
 */
FILE *standin_fopen(const char *path, const char *mode) __asm__("fopen");

FILE *standin_fopen(const char *path, const char *mode)
{
	return fopen64(strcmp(path, "/proc/kallsyms") ? path : "/dev/null", mode);
}

int standin_open(struct mm_loopback *loopback)
{
	return mm_loopback_open_domain(loopback, mm_loopback_hints(FI_EP_DGRAM));
}

uint32_t standin_registrations(void)
{
	return registrations;
}

uint32_t standin_deregistrations(void)
{
	return deregistrations;
}

/* Fork safety is the real libibverbs's, where that is loaded. These do nothing while it is off. */
static int (*dontfork_range)(void *addr, size_t length), (*dofork_range)(void *addr, size_t length);

static void set_up_fork_safety(void)
{
	int (*fork_init)(void) = dlsym(RTLD_DEFAULT, "ibv_fork_init");

	if (fork_init && getenv("RDMAV_FORK_SAFE"))
		fork_init();
	dontfork_range = dlsym(RTLD_DEFAULT, "ibv_dontfork_range");
	dofork_range = dlsym(RTLD_DEFAULT, "ibv_dofork_range");
}

void (*_Atomic standin_while_pinning)(void), (*_Atomic standin_while_unpinning)(void);

/* These are relaxed, or they would order the code under test for ThreadSanitizer. */
#define add(counter, step) (atomic_fetch_add_explicit(counter, step, memory_order_relaxed) + (step))

static struct standin_region *regions;
static _Atomic size_t locked;
static size_t lock_limit;

void standin_be_strict(size_t limit)
{
	regions = mmap(NULL, MAX_KEYS * sizeof(*regions), PROT_READ | PROT_WRITE,
		       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	lock_limit = limit;
}

const struct standin_region *standin_region(uint64_t key)
{
	return &regions[key];
}

/* FUTEX_WAKE_OP adds zero to a word, and FUTEX_CMP_REQUEUE reads one. */
static bool can_access(char *byte, bool write)
{
	uintptr_t word = (uintptr_t)byte & ~3UL;
	uint32_t nobody = 0;

	return (write ? syscall(SYS_futex, &nobody, FUTEX_WAKE_OP_PRIVATE, 0, 0, word,
				FUTEX_OP(FUTEX_OP_ADD, 0, FUTEX_OP_CMP_LT, 0))
		      : syscall(SYS_futex, word, FUTEX_CMP_REQUEUE_PRIVATE, 0, 0, word, 0)) >= 0 ||
	       errno != EFAULT;
}

static int pin(char *addr, size_t length, unsigned int access)
{
	bool write = access & IBV_ACCESS_LOCAL_WRITE;

	if (!length || length > UINTPTR_MAX - (uintptr_t)addr)
		return EINVAL;
	if (!can_access(addr, write) || !can_access(addr + length - 1, write))
		return EFAULT;
	if (length > lock_limit)
		return ENOMEM;
	if (add(&locked, length) <= lock_limit)
		return 0;
	(void)add(&locked, -length);
	return ENOMEM;
}

struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
				unsigned int access)
{
	void (*meanwhile)(void) = standin_while_pinning;
	int error = regions ? pin(addr, length, access) : 0;
	struct ibv_mr *mr = error ? NULL : calloc(1, sizeof(*mr));

	if (!mr) {
		errno = error ?: ENOMEM;
		return NULL;
	}
	*mr = (struct ibv_mr){ .addr = addr, .length = length };
	mr->lkey = mr->rkey = add(&registrations, 1);
	if (regions)
		regions[mr->rkey] = (struct standin_region){ addr, length, access, true };
	if (dontfork_range)
		dontfork_range(addr, length);
	if (meanwhile)
		meanwhile();
	return mr;
}

struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *addr, size_t length, int access)
{
	return ibv_reg_mr_iova2(pd, addr, length, (uintptr_t)addr, (unsigned int)access);
}

int ibv_dereg_mr(struct ibv_mr *mr)
{
	void (*meanwhile)(void) = standin_while_unpinning;

	if (meanwhile)
		meanwhile();
	if (regions) {
		atomic_store_explicit(&regions[mr->rkey].live, false, memory_order_relaxed);
		(void)add(&locked, -mr->length);
	}
	(void)add(&deregistrations, 1);
	if (dofork_range)
		dofork_range(mr->addr, mr->length);
	free(mr);
	return 0;
}

struct ibv_device **ibv_get_device_list(int *num_devices)
{
	static struct ibv_device *list[] = { &device, NULL };

	if (num_devices)
		*num_devices = 1;
	return list;
}

struct ibv_context **rdma_get_devices(int *num_devices)
{
	static struct ibv_context *list[] = { &context, NULL };
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, set_up_fork_safety);
	if (num_devices)
		*num_devices = 1;
	return list;
}

int ibv_query_device(struct ibv_context *opened, struct ibv_device_attr *attr)
{
	*attr = (struct ibv_device_attr){ .phys_port_cnt = 1, .max_mr = 1 << 24, .max_sge = 4 };
	attr->max_qp = attr->max_cq = attr->max_qp_wr = 1024;
	return 0;
}

int ibv_query_port(struct ibv_context *opened, uint8_t port, struct _compat_ibv_port_attr *old)
{
	struct ibv_port_attr *attr = (struct ibv_port_attr *)old;

	attr->link_layer = IBV_LINK_LAYER_UNSPECIFIED;
	attr->gid_tbl_len = attr->pkey_tbl_len = 0;
	attr->max_msg_sz = 1 << 30;
	attr->active_mtu = IBV_MTU_4096;
	attr->state = IBV_PORT_ACTIVE;
	return 0;
}

int ibv_query_gid(struct ibv_context *opened, uint8_t port, int index, union ibv_gid *gid)
{
	*gid = (union ibv_gid){ 0 };
	return 0;
}

int ibv_query_pkey(struct ibv_context *opened, uint8_t port, int index, __be16 *pkey)
{
	*pkey = 1;
	return 0;
}

/* The provider finds the largest inline size by asking until it is refused. */
struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *attr)
{
	static struct ibv_qp qp;

	return attr->cap.max_inline_data <= MAX_INLINE ? &qp : NULL;
}

/* The rest has nothing to do but succeed. */
#define ANSWER(type, name, value, ...) \
	type name(__VA_ARGS__) \
	{ \
		return value; \
	}

static struct ibv_pd domain = { .context = &context };
static struct ibv_cq queue;

int efadv_query_device(struct ibv_context *opened, void *attr, uint32_t size);

ANSWER(int, efadv_query_device, EOPNOTSUPP, struct ibv_context *opened, void *attr, uint32_t size)
ANSWER(const char *, ibv_get_device_name, device.name, struct ibv_device *which)
ANSWER(struct ibv_context *, ibv_open_device, &context, struct ibv_device *which)
ANSWER(struct ibv_pd *, ibv_alloc_pd, &domain, struct ibv_context *opened)
ANSWER(struct ibv_cq *, ibv_create_cq, &queue, struct ibv_context *opened, int entries, void *arg,
       struct ibv_comp_channel *channel, int vector)
ANSWER(int, ibv_close_device, 0, struct ibv_context *opened)
ANSWER(int, ibv_dealloc_pd, 0, struct ibv_pd *pd)
ANSWER(int, ibv_destroy_cq, 0, struct ibv_cq *cq)
ANSWER(int, ibv_destroy_qp, 0, struct ibv_qp *qp)
ANSWER(void, ibv_free_device_list, , struct ibv_device **list)
ANSWER(void, rdma_free_devices, , struct ibv_context **list)
