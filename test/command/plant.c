// SPDX-License-Identifier: BSD-2-Clause
/*
 * A plain libibverbs program with two stale registrations among sound ones. It prints their keys.
 *
 *   plant            on any libibverbs, even the stand-in
 *   plant sound      one registration, and no stale one
 *   plant file       the same, of a memfd
 *   plant alias      a stale one, whose pages MADV_REMOVE takes through another mapping
 *   plant flush      one that is live while a runtime's import flushes the table
 *   plant unreadable one that is live during a release whose range the hooks cannot read
 *   plant device     also the calls that need a driver
 *   plant flood N    then N more releases
 *   plant stop N     the same, with its parent stopped
 */
#include <dlfcn.h>
#include <infiniband/verbs.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/uio.h>

#include "base/base.h"
#include "need.h"

#define PROCESS_MADVISE 440
#define LEN (64 * 1024UL)

static char *map(void)
{
	char *p = mmap(NULL, LEN, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	NEED(p != MAP_FAILED);
	return p;
}

static char *map_file(void)
{
	int fd = memfd_create("plant", 0);

	NEED(!ftruncate(fd, LEN));
	return memset(mmap(NULL, LEN, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0), 1, LEN);
}

static struct ibv_mr *register_pages(struct ibv_pd *pd, char *p)
{
	struct ibv_mr *mr = ibv_reg_mr(pd, p, LEN, IBV_ACCESS_LOCAL_WRITE);

	NEED(mr);
	return mr;
}

static void plant(struct ibv_pd *pd)
{
	char *sound = map(), *by_libc = map(), *by_kernel = map();
	struct ibv_mr *first, *second;

	NEED(!ibv_dereg_mr(register_pages(pd, sound)) && !munmap(sound, LEN));
	first = register_pages(pd, by_libc);
	second = ibv_reg_mr_iova2(pd, by_kernel, LEN, (uintptr_t)by_kernel, IBV_ACCESS_LOCAL_WRITE);
	NEED(second);
	printf("%p %u\n%p %u\n", (void *)by_libc, first->lkey, (void *)by_kernel, second->lkey);
	NEED(!munmap(by_libc + LEN / 2, 1));
	NEED(!mm_syscall(SYS_munmap, by_kernel, LEN));
	NEED(!ibv_dereg_mr(second) && !ibv_dereg_mr(first));
}

static void remove_through_alias(struct ibv_pd *pd)
{
	char *p = mmap(NULL, LEN, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS | MAP_POPULATE,
		       -1, 0);
	struct ibv_mr *mr = register_pages(pd, p);

	NEED(!madvise(mremap(p, 0, LEN, MREMAP_MAYMOVE), LEN, MADV_REMOVE) && !ibv_dereg_mr(mr));
}

static void register_across_flush(struct ibv_pd *pd)
{
	struct ibv_mr *mr = register_pages(pd, map());
	void (*flush)(bool any) = dlsym(RTLD_DEFAULT, "memmon_private_importers");

	NEED(flush);
	flush(true);
	NEED(!ibv_dereg_mr(mr));
}

/* The hook reads the call's ranges with process_vm_readv(), which a sandbox may forbid. */
static void discard_unreadably(struct ibv_pd *pd)
{
	struct sock_filter steps[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_process_vm_readv, 0, 1),
		BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO | EPERM),
		BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog filter = { sizeof(steps) / sizeof(*steps), steps };
	struct ibv_mr *mr = register_pages(pd, map());

	NEED(!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) &&
	     !prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter));
	syscall(PROCESS_MADVISE, -1, &(struct iovec){ mr->addr, LEN }, 1, MADV_DONTNEED, 0);
	NEED(!ibv_dereg_mr(mr));
}

static void use_driver(struct ibv_pd *pd)
{
	struct ibv_cq_ex *cq =
		ibv_create_cq_ex(pd->context, &(struct ibv_cq_init_attr_ex){ .cqe = 4 });
	struct ibv_qp_init_attr_ex attr = {
		.cap = { 1, 1, 1, 1 },
		.qp_type = IBV_QPT_RC,
		.comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
		.pd = pd,
		.send_ops_flags = IBV_QP_EX_WITH_SEND,
	};
	struct ibv_mr *mr = (ibv_reg_mr_iova)(pd, map(), LEN, 0, IBV_ACCESS_LOCAL_WRITE);
	struct ibv_qp *qp;

	NEED(cq && mr);
	attr.send_cq = attr.recv_cq = ibv_cq_ex_to_cq(cq);
	qp = ibv_create_qp_ex(pd->context, &attr);
	NEED(qp && !ibv_destroy_qp(qp) && !ibv_destroy_cq(attr.send_cq));
	/* Soft-RoCE refuses these, which the trace must show. */
	NEED(!ibv_import_mr(pd, mr->handle));
	NEED(!ibv_reg_dmabuf_mr(pd, 0, LEN, 0, -1, 0) && !ibv_alloc_null_mr(pd));
	NEED(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_TRANSLATION, NULL, map(), LEN, 0));
	NEED(!ibv_dereg_mr(mr));
}

int main(int argc, char **argv)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	struct ibv_context *context = devices && *devices ? ibv_open_device(*devices) : NULL;
	struct ibv_pd *pd = context ? ibv_alloc_pd(context) : NULL;
	struct ibv_cq *cq = pd ? ibv_create_cq(context, 4, NULL, NULL, 0) : NULL;
	struct ibv_qp_init_attr attr = {
		.send_cq = cq, .recv_cq = cq, .cap = { 1, 1, 1, 1 }, .qp_type = IBV_QPT_RC
	};
	struct ibv_qp *qp = cq ? ibv_create_qp(pd, &attr) : NULL;
	char *p = map();
	bool sound = argc == 2 && strcmp(argv[1], "device") != 0;

	NEED(qp);
	if (sound && !strcmp(argv[1], "alias"))
		remove_through_alias(pd);
	else if (sound && !strcmp(argv[1], "flush"))
		register_across_flush(pd);
	else if (sound && !strcmp(argv[1], "unreadable"))
		discard_unreadably(pd);
	else if (sound)
		NEED(!ibv_dereg_mr(register_pages(pd, !strcmp(argv[1], "file") ? map_file() : p)));
	else
		plant(pd);
	fflush(stdout);
	if (argc == 2 && !sound)
		use_driver(pd);
	NEED(argc < 3 || strcmp(argv[1], "stop") != 0 || !kill(getppid(), SIGSTOP));
	for (long i = argc == 3 ? strtol(argv[2], NULL, 10) : 0; i > 0; i--)
		NEED(!madvise(p, LEN, MADV_DONTNEED));
	if (argc == 3)
		puts("flooded");
	NEED(!ibv_destroy_qp(qp) && !ibv_destroy_cq(cq));
	NEED(!ibv_dealloc_pd(pd) && !ibv_close_device(context));
	ibv_free_device_list(devices);
	return 0;
}
