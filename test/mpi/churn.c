// SPDX-License-Identifier: BSD-2-Clause
/*
 * Two ranks pass large messages through buffers that are unmapped and mapped again. Every third
 * unmap goes through syscall(), past any patch of munmap(), as some allocators' do. Each buffer
 * carries two messages, so a working cache hits. With "rma", each goes by MPI_Put() as well.
 * Where libmemmon-inline.so is preloaded, another third goes through it, past libc altogether.
 */
#include <dlfcn.h>
#include <mpi.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { BUFFERS = 10, USES = 2, SIZE = 1 << 20 };

static MPI_Win window = MPI_WIN_NULL;
/* Not MPI's own memory, which ranks on one node would share without the network. */
static _Alignas(4096) unsigned char exposed[SIZE];

static bool filled_with(const unsigned char *message, int stamp)
{
	return message[0] == stamp && !memcmp(message, message + 1, SIZE - 1);
}

/* Returns false on rank 1 if the message arrived wrong. */
static bool pass(int rank, unsigned char *buffer, int stamp)
{
	bool right = true;

	memset(buffer, rank == 0 ? stamp : 0, SIZE);
	if (rank == 0) {
		MPI_Send(buffer, SIZE, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
	} else if (rank == 1) {
		MPI_Recv(buffer, SIZE, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
		right = filled_with(buffer, stamp);
	}
	if (window == MPI_WIN_NULL)
		return right;
	MPI_Win_fence(0, window);
	if (rank == 0)
		MPI_Put(buffer, SIZE, MPI_BYTE, 1, 0, SIZE, MPI_BYTE, window);
	MPI_Win_fence(0, window);
	return right && (rank != 1 || filled_with(exposed, stamp));
}

static void unmap(void *buffer, int way)
{
	long (*past_libc)(long, long, long, long) = dlsym(RTLD_DEFAULT, "mm_inline_entry");

	if (way == 0)
		syscall(SYS_munmap, buffer, SIZE);
	else if (way == 1 && past_libc)
		past_libc(SYS_munmap, (long)buffer, SIZE, 0);
	else
		munmap(buffer, SIZE);
}

int main(int argc, char **argv)
{
	unsigned char *buffer = NULL;
	int rank, stamp = 0, wrong = 0, total;

	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	if (argc > 1 && !strcmp(argv[1], "rma"))
		MPI_Win_create(exposed, SIZE, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
	for (int i = 0; i < BUFFERS; i++) {
		buffer = mmap(buffer, SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1,
			      0);
		for (int use = 0; use < USES; use++) {
			wrong += !pass(rank, buffer, ++stamp);
			MPI_Barrier(MPI_COMM_WORLD);
		}
		unmap(buffer, i % 3);
	}
	if (window != MPI_WIN_NULL)
		MPI_Win_free(&window);
	MPI_Allreduce(&wrong, &total, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
	if (rank == 0)
		printf("%d of %d messages arrived wrong\n", total, stamp);
	/* The launcher kills every rank once one has failed. */
	fflush(stdout);
	MPI_Finalize();
	return rank == 0 && total != 0;
}
