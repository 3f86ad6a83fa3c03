// SPDX-License-Identifier: BSD-2-Clause
/*
 * The part that the MPI jobs in C, Fortran and Python share. It sends from a buffer, checks what
 * arrives, and counts the buffer's registrations by standing between libfabric and libibverbs.
 */
#include "exchange.h"

#include <dlfcn.h>
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#define MESSAGES 6

static uintptr_t start, end;
static _Atomic int registrations;

void *ibv_reg_mr(void *pd, void *addr, size_t len, int access);
void *ibv_reg_mr_iova2(void *pd, void *addr, size_t len, uint64_t iova, unsigned int access);

void *ibv_reg_mr_iova2(void *pd, void *addr, size_t len, uint64_t iova, unsigned int access)
{
	__typeof__(ibv_reg_mr_iova2) *real =
		dlsym(dlopen("libibverbs.so.1", RTLD_NOW), "ibv_reg_mr_iova2");

	registrations += (uintptr_t)addr < end && start < (uintptr_t)addr + len;
	return real(pd, addr, len, iova, access);
}

void *ibv_reg_mr(void *pd, void *addr, size_t len, int access)
{
	return ibv_reg_mr_iova2(pd, addr, len, (uintptr_t)addr, (unsigned int)access);
}

void exchange(const char *kind, unsigned char *buffer, int len)
{
	int rank, own[2] = { 0 }, total[2];

	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	start = (uintptr_t)buffer;
	end = start + (size_t)len;
	registrations = 0;
	for (int stamp = 1; stamp <= MESSAGES; stamp++) {
		memset(buffer, rank == 0 ? stamp : 0, (size_t)len);
		if (rank == 0)
			MPI_Send(buffer, len, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
		else
			MPI_Recv(buffer, len, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
		own[1] += buffer[0] != stamp || memcmp(buffer, buffer + 1, (size_t)len - 1) != 0;
	}
	own[0] = registrations;
	MPI_Reduce(own, total, 2, MPI_INT, MPI_SUM, 0, MPI_COMM_WORLD);
	if (rank == 0)
		printf("%s: %d registrations, %d wrong\n", kind, total[0], total[1]);
	fflush(stdout);
}
