// SPDX-License-Identifier: BSD-2-Clause
/* The body of the stand-in driver. entries.S has the functions that free. */
#include "standin.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define HIDDEN __attribute__((visibility("hidden")))
#define PINNED (MAP_SHARED | MAP_POPULATE) /* pinning makes the pages present */
#define SLOTS 64
#define SLOT_SIZE (STANDIN_PAGES * (size_t)getpagesize())

/* From cuda.h. */
enum { OUT_OF_MEMORY = 2, INVALID_CONTEXT = 201, NOT_FOUND = 500 };
enum { RANGE_START_ADDR = 11, RANGE_SIZE };

struct standin standin;

static struct allocation {
	char *start;
	size_t size; /* 0 while the record is free */
	bool own_mapping;
	bool captured; /* a graph's, which has no memory until the graph is launched */
} allocations[SLOTS];

static bool capturing;

HIDDEN standin_free standin_release, inner_free, inner_free_async_ptsz;
standin_free cuMemUnmap;
standin_get_address cuGetProcAddress;
int cuDriverGetVersion(int *version);
int cuPointerGetAttributes(unsigned int count, const int *attributes, void **values, char *address);
int cuMemGetAddressRange_v2(char **start, size_t *size, char *address);
int cuMemAlloc_v2(char **address, size_t size);
int cuMemAllocAsync(char **address, size_t size, void *stream);
int cuMemHostAlloc(char **address, size_t size, unsigned int flags);
int cuMemAllocManaged(char **address, size_t size, unsigned int flags);
int cuStreamCreate(void **stream, unsigned int flags);
int cuStreamBeginCapture_v2(void *stream, int mode);
int cuStreamEndCapture(void *stream, void **graph);

static struct allocation *find(const char *address)
{
	for (size_t i = 0; i < SLOTS; i++)
		if ((uintptr_t)address - (uintptr_t)allocations[i].start < allocations[i].size)
			return &allocations[i];
	return NULL;
}

static int record(char **address, struct allocation allocation)
{
	for (size_t i = 0; allocation.start != MAP_FAILED && i < SLOTS; i++) {
		if (allocations[i].size)
			continue;
		allocations[i] = allocation;
		*address = allocation.start;
		return 0;
	}
	return OUT_OF_MEMORY;
}

/* The lowest free slot of a pool, which the first call maps. */
static char *take_slot(char **pool, int protection, int type, size_t size)
{
	if (!*pool)
		*pool = mmap(NULL, SLOTS * SLOT_SIZE, protection, type | MAP_ANONYMOUS, -1, 0);
	for (size_t i = 0; *pool != MAP_FAILED && size <= SLOT_SIZE && i < SLOTS; i++)
		if (!find(*pool + i * SLOT_SIZE))
			return *pool + i * SLOT_SIZE;
	return MAP_FAILED;
}

static int allocate_on_device(char **address, size_t size, bool captured)
{
	static char *pool;

	return record(address, (struct allocation){ take_slot(&pool, PROT_NONE, MAP_PRIVATE, size),
						    size, .captured = captured });
}

/* `device` is NULL for anonymous memory. A test makes the device a file, in a /dev of its own. */
static int allocate_mapping(char **address, size_t size, const char *device)
{
	int fd = device ? open(device, O_RDWR | O_CLOEXEC) : -1;
	char *start = mmap(NULL, size, PROT_READ | PROT_WRITE,
			   device ? MAP_SHARED : PINNED | MAP_ANONYMOUS, fd, 0);

	if (fd >= 0)
		close(fd);
	return record(address, (struct allocation){ start, size, .own_mapping = true });
}

int cuMemAlloc_v2(char **address, size_t size)
{
	return allocate_on_device(address, size, false);
}

int cuMemAllocAsync(char **address, size_t size, void *stream)
{
	return allocate_on_device(address, size, capturing);
}

int cuMemHostAlloc(char **address, size_t size, unsigned int flags)
{
	static char *pool;

	if (flags & CU_MEMHOSTALLOC_WRITECOMBINED)
		return allocate_mapping(address, size, "/dev/nvidiactl");
	if (size > SLOT_SIZE)
		return allocate_mapping(address, size, NULL);
	return record(address,
		      (struct allocation){ take_slot(&pool, PROT_READ | PROT_WRITE, PINNED, size),
					   size });
}

int cuMemAllocManaged(char **address, size_t size, unsigned int flags)
{
	return allocate_mapping(address, size, "/dev/nvidia-uvm");
}

int standin_release(void *address, size_t size)
{
	struct allocation *allocation = find(address);

	standin.frees++;
	if (standin.freeing)
		standin.freeing();
	if (!allocation)
		return CUDA_ERROR_INVALID_VALUE;
	if (allocation->own_mapping)
		munmap(allocation->start, allocation->size);
	allocation->size = 0;
	return 0;
}

int cuStreamCreate(void **stream, unsigned int flags)
{
	*stream = &capturing;
	return 0;
}

int cuStreamBeginCapture_v2(void *stream, int mode)
{
	capturing = true;
	return 0;
}

int cuStreamEndCapture(void *stream, void **graph)
{
	capturing = false;
	*graph = allocations;
	return 0;
}

int cuDriverGetVersion(int *version)
{
	*version = STANDIN_VERSION;
	return 0;
}

int cuPointerGetAttributes(unsigned int count, const int *attributes, void **values, char *address)
{
	const struct allocation *found = find(address);
	bool known = found && !found->captured && !standin.hides_attributes;

	/* As the ioctl of a real driver may. */
	errno = EAGAIN;
	for (unsigned int i = 0; i < count; i++) {
		if (attributes[i] == RANGE_START_ADDR)
			*(char **)values[i] = known ? found->start : NULL;
		else if (attributes[i] == RANGE_SIZE)
			*(size_t *)values[i] = known ? found->size : 0;
		else
			return CUDA_ERROR_INVALID_VALUE;
	}
	return 0;
}

int cuMemGetAddressRange_v2(char **start, size_t *size, char *address)
{
	const struct allocation *found = find(address);

	if (standin.hides_range || !found || found->captured)
		return standin.hides_range ? INVALID_CONTEXT : NOT_FOUND;
	*start = found->start;
	*size = found->size;
	return 0;
}

/* Two of the answers are functions that have no symbol. */
int cuGetProcAddress(const char *name, void **address, int version, uint64_t flags)
{
	*address = NULL;
	if (version > STANDIN_VERSION)
		return CUDA_ERROR_INVALID_VALUE;
	if (!strcmp(name, "cuMemFree") && version >= 3020)
		*address = inner_free;
	else if (!strcmp(name, "cuMemFreeAsync") && version >= 11020 && flags == 2)
		*address = inner_free_async_ptsz;
	else if (!strcmp(name, "cuMemUnmap") && version >= 10020)
		*address = cuMemUnmap;
	return *address ? 0 : NOT_FOUND;
}
