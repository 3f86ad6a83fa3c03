// SPDX-License-Identifier: BSD-2-Clause
/*
 * An ordinary program: it broadcasts and sums arrays of 0.5 to 1.5 MB, fresh from malloc().
 *
 * glibc serves such sizes from the heap once it has freed the first, and shrinks the heap with
 * sbrk(). libfabric and Open MPI watch brk(), which sbrk() calls. But UCX, if it is merely loaded,
 * replaces sbrk() with code that makes the system call itself, so their caches keep the old pages.
 */
#include <mpi.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

enum { ROUNDS = 10, LEAST = 1 << 16, MOST = 3 << 16 };

static long *filled(int count, long value)
{
	long *array = malloc((size_t)count * sizeof(*array));

	if (!array)
		abort();
	for (int i = 0; i < count; i++)
		array[i] = value;
	return array;
}

/* Returns whether each rank's array holds only this value. */
static bool right_everywhere(const long *array, int count, long value)
{
	int right = true;

	for (int i = 0; i < count; i++)
		right &= array[i] == value;
	MPI_Allreduce(MPI_IN_PLACE, &right, 1, MPI_INT, MPI_LAND, MPI_COMM_WORLD);
	return right;
}

int main(int argc, char **argv)
{
	unsigned int seed = 1;
	int rank, size, wrong = 0;

	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &size);
	for (long round = 1; round <= ROUNDS; round++) {
		const int count = LEAST + rand_r(&seed) % (MOST - LEAST);
		long *news = filled(count, rank == 0 ? round : 0);
		long *mine = filled(count, round), *sums = filled(count, 0);

		MPI_Bcast(news, count, MPI_LONG, 0, MPI_COMM_WORLD);
		wrong += !right_everywhere(news, count, round);
		MPI_Allreduce(mine, sums, count, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
		wrong += !right_everywhere(sums, count, round * size);
		free(sums);
		free(mine);
		free(news);
	}
	if (rank == 0)
		printf("%d of %d results are wrong\n", wrong, 2 * ROUNDS);
	/* The launcher kills every rank once one has failed. */
	fflush(stdout);
	MPI_Finalize();
	return rank == 0 && wrong != 0;
}
