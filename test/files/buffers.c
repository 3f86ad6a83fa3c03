// SPDX-License-Identifier: BSD-2-Clause
/* Two ranks send from each kind of buffer that is mapped from a file: buffers HUGETLBFS_FOLDER */
#include <err.h>
#include <fcntl.h>
#include <mpi.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "exchange.h"

enum { SMALL = 192 << 10, LARGE = 512 << 10, FILE_SIZE = 2 << 20 };

extern unsigned char initialised[], zeroed[];

static void exchange_file(const char *kind, int fd, int flags, int len)
{
	unsigned char *p = MAP_FAILED;

	if (!ftruncate(fd, FILE_SIZE))
		p = mmap(NULL, FILE_SIZE, PROT_READ | PROT_WRITE, flags, fd, 0);
	if (p == MAP_FAILED)
		err(1, "%s", kind);
	close(fd);
	exchange(kind, p, len);
	munmap(p, FILE_SIZE);
}

static int open_unlinked(const char *folder)
{
	char path[256];
	int fd;

	snprintf(path, sizeof(path), "%s/buffer-%d", folder, getpid());
	fd = open(path, O_RDWR | O_CREAT, 0600);
	unlink(path);
	return fd;
}

static void exchange_window(const char *kind, __typeof__(MPI_Win_allocate) *allocate, int len)
{
	unsigned char *p;
	MPI_Win window;

	allocate(len, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &p, &window);
	exchange(kind, p, len);
	MPI_Win_free(&window);
}

int main(int argc, char **argv)
{
	static unsigned char own[LARGE] = { 1 };
	char name[32];

	MPI_Init(&argc, &argv);
	exchange("static array", own, LARGE);
	exchange("library data", initialised, LARGE);
	exchange("library bss", zeroed, LARGE);
	exchange_window("MPI_Win_allocate", MPI_Win_allocate, LARGE);
	exchange_window("MPI_Win_allocate_shared", MPI_Win_allocate_shared, LARGE);
	exchange_window("small window", MPI_Win_allocate_shared, SMALL);
	snprintf(name, sizeof(name), "/buffer-%d", getpid());
	exchange_file("shm_open", shm_open(name, O_RDWR | O_CREAT, 0600), MAP_SHARED, LARGE);
	shm_unlink(name);
	exchange_file("memfd", memfd_create("buffer", 0), MAP_SHARED, LARGE);
	exchange_file("small memfd", memfd_create("buffer", 0), MAP_SHARED, SMALL);
	exchange_file("hugetlbfs heap", open_unlinked(argv[1]), MAP_PRIVATE, LARGE);
	exchange_file("shared hugetlbfs", open_unlinked(argv[1]), MAP_SHARED, LARGE);
	return MPI_Finalize();
}
