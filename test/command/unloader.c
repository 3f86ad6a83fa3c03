// SPDX-License-Identifier: BSD-2-Clause
/* unloader MODULE STEP...: runs subject.c as a module, closes it and so libfabric, and goes on. */
#include <dlfcn.h>
#include <sys/mman.h>

#include "need.h"

int main(int argc, char **argv)
{
	void *module = dlopen(argv[1], RTLD_NOW);
	int (*run)(int argc, char **argv) = module ? dlsym(module, "main") : NULL;

	NEED(run && !run(argc - 1, argv + 1) && !dlclose(module));
	/* Long enough for a notification that was still due. */
	for (int i = 0; i < 20; i++) {
		NEED(!munmap(mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1));
		usleep(1000);
	}
	return 0;
}
