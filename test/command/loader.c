// SPDX-License-Identifier: BSD-2-Clause
/*
 * A stand-in for builds of libfabric that are not at hand: it loads the plugin and does no more.
 *
 *   loader PLUGIN MAJOR MINOR [read-only]
 *
 * It prints whether the plugin imported its monitor, and whether it replaced `bind`. BUILD_TEXT
 * is what the real build would have among its constants.
 */
#include <dlfcn.h>
#include <rdma/fabric.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_ext.h>
#include <sys/mman.h>

#include "need.h"

/* Only some versions of libfabric declare these two, so they have other names in C. */
int define_parameter(void) __asm__("fi_param_define");
int get_parameter(void *provider, const char *name, void *value) __asm__("fi_param_get");

const char build_text[] = BUILD_TEXT;
static uint32_t version;
static struct fid cache;
static bool imported;

uint32_t fi_version(void)
{
	return version;
}

int define_parameter(void)
{
	return 0;
}

int get_parameter(void *provider, const char *name, void *value)
{
	char *text = !strcmp(name, "mr_cache_monitor") ? getenv("FI_MR_CACHE_MONITOR")
		     : !strcmp(name, "sources")	       ? getenv("FI_MEMMON_SOURCES")
						       : NULL;

	if (!text)
		return -FI_ENODATA;
	*(char **)value = text;
	return 0;
}

int fi_open(uint32_t api, const char *name, void *attr, size_t attr_len, uint64_t flags,
	    struct fid **fid, void *context)
{
	*fid = &cache;
	return 0;
}

static int close_cache(struct fid *fid)
{
	return 0;
}

static void notify(struct fid_mem_monitor *monitor, const void *addr, size_t len)
{
}

static int bind_cache(struct fid *fid, struct fid *bound, uint64_t flags)
{
	static struct fi_ops_mem_notify ops = { sizeof(ops), notify };

	((struct fid_mem_monitor *)bound)->import_ops = &ops;
	imported = true;
	return 0;
}

int main(int argc, char **argv)
{
	void *plugin = argc >= 4 ? dlopen(argv[1], RTLD_NOW) : NULL;
	void *(*start)(void) = plugin ? dlsym(plugin, "fi_prov_ini") : NULL;

	NEED(start);
	version = FI_VERSION((uint32_t)atoi(argv[2]), (uint32_t)atoi(argv[3]));
	cache.ops = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	*cache.ops = (struct fi_ops){ sizeof(*cache.ops), close_cache, bind_cache };
	NEED(argc == 4 || !mprotect(cache.ops, 1, PROT_READ));
	NEED(start());
	printf("%s, bind %s\n", imported ? "imported" : "stood aside",
	       cache.ops->bind == bind_cache ? "kept" : "replaced");
	return 0;
}
