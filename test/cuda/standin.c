// SPDX-License-Identifier: BSD-2-Clause
/* The body of the stand-in driver. entries.S has the functions that free. */
#include "standin.h"

#include <errno.h>
#include <string.h>

#define HIDDEN __attribute__((visibility("hidden")))
#define INVALID_CONTEXT 201
#define NOT_FOUND 500

struct standin standin;

HIDDEN standin_free standin_release, inner_free, inner_free_async_ptsz;
standin_free cuMemUnmap;
standin_get_address cuGetProcAddress;
int cuDriverGetVersion(int *version);
int cuPointerGetAttributes(unsigned int count, const int *attributes, void **values, char *address);
int cuMemGetAddressRange_v2(char **start, size_t *size, char *address);

static int knows(const char *address)
{
	return (uintptr_t)address - (uintptr_t)standin.allocation.start < standin.allocation.size;
}

int standin_release(void *address, size_t size)
{
	standin.frees++;
	if (standin.freeing)
		standin.freeing();
	return knows(address) ? 0 : STANDIN_INVALID_VALUE;
}

int cuDriverGetVersion(int *version)
{
	*version = STANDIN_VERSION;
	return 0;
}

int cuPointerGetAttributes(unsigned int count, const int *attributes, void **values, char *address)
{
	int known = knows(address) && !standin.hides_attributes;

	/* As the ioctl of a real driver may. */
	errno = EAGAIN;
	for (unsigned int i = 0; i < count; i++) {
		if (attributes[i] == 11)
			*(char **)values[i] = known ? standin.allocation.start : NULL;
		else if (attributes[i] == 12)
			*(size_t *)values[i] = known ? standin.allocation.size : 0;
		else
			return STANDIN_INVALID_VALUE;
	}
	return 0;
}

int cuMemGetAddressRange_v2(char **start, size_t *size, char *address)
{
	if (standin.hides_range || !knows(address))
		return standin.hides_range ? INVALID_CONTEXT : NOT_FOUND;
	*start = standin.allocation.start;
	*size = standin.allocation.size;
	return 0;
}

/* Two of the answers are functions that have no symbol. */
int cuGetProcAddress(const char *name, void **address, int version, uint64_t flags)
{
	*address = NULL;
	if (version > STANDIN_VERSION)
		return STANDIN_INVALID_VALUE;
	if (!strcmp(name, "cuMemFree") && version >= 3020)
		*address = inner_free;
	else if (!strcmp(name, "cuMemFreeAsync") && version >= 11020 && flags == 2)
		*address = inner_free_async_ptsz;
	else if (!strcmp(name, "cuMemUnmap") && version >= 10020)
		*address = cuMemUnmap;
	return *address ? 0 : NOT_FOUND;
}
