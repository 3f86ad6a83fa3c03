// SPDX-License-Identifier: BSD-2-Clause
/* linger FOLDER: two ranks exchange large messages, and hold still until FOLDER/go exists. */
#include <mpi.h>
#include <sys/mman.h>

#include "need.h"

#define LEN (1 << 20)

static void exchange(int rank)
{
	char *p = mmap(NULL, LEN, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	NEED(p != MAP_FAILED);
	for (int i = 0; i < 3; i++) {
		if (rank)
			MPI_Recv(p, LEN, MPI_CHAR, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
		else
			MPI_Send(p, LEN, MPI_CHAR, 1, 0, MPI_COMM_WORLD);
	}
	NEED(!munmap(p, LEN));
}

int main(int argc, char **argv)
{
	int rank;

	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	exchange(rank);
	exchange(rank);
	MPI_Barrier(MPI_COMM_WORLD);
	NEED(argc == 2 && !chdir(argv[1]));
	NEED(rank || !symlink("yes", "still"));
	while (access("go", F_OK))
		usleep(100000);
	return MPI_Finalize();
}
