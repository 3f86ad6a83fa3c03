// SPDX-License-Identifier: BSD-2-Clause
/*
 * To be preloaded into a rank. It appends one byte for each registration with libibverbs to the
 * file that MEMMON_TALLY names. It also clamps completion queues to what Soft-RoCE allows, since
 * Intel MPI asks for more.
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <infiniband/verbs.h>
#include <stdbool.h>
#include <stdlib.h>
#include <unistd.h>

#define MAX_CQE 32767

/* RTLD_NEXT would miss a libibverbs that came with a provider. */
#define REAL(name) \
	((__typeof__(&(name)))dlsym(dlopen("libibverbs.so.1", RTLD_LAZY | RTLD_NOLOAD), #name))

#undef ibv_reg_mr

/* Some builds' ibv_reg_mr() reaches ibv_reg_mr_iova2() through the PLT. */
static _Thread_local bool counted;

static void count(void)
{
	const char *path = getenv("MEMMON_TALLY");
	int fd = path && !counted ? open(path, O_WRONLY | O_CREAT | O_APPEND, 0644) : -1;

	if (fd >= 0 && (write(fd, ".", 1) != 1 || close(fd)))
		abort();
}

struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *addr, size_t length, int access)
{
	struct ibv_mr *region;

	count();
	counted = true;
	region = REAL(ibv_reg_mr)(pd, addr, length, access);
	counted = false;
	return region;
}

struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
				unsigned int access)
{
	count();
	return REAL(ibv_reg_mr_iova2)(pd, addr, length, iova, access);
}

struct ibv_cq *ibv_create_cq(struct ibv_context *context, int cqe, void *cq_context,
			     struct ibv_comp_channel *channel, int comp_vector)
{
	return REAL(ibv_create_cq)(context, cqe < MAX_CQE ? cqe : MAX_CQE, cq_context, channel,
				   comp_vector);
}
