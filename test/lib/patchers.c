// SPDX-License-Identifier: BSD-2-Clause
#include "patchers.h"

#include <dlfcn.h>

#include "memory.h"
#include "process.h"

#define UCM_EVENT_VM_UNMAPPED (1 << 17)

static void *opal;
static _Atomic int ucx_events, opal_events;
static _Atomic int *owner, *previous_owner;

unsigned char *libc_code(const char *name)
{
	return dlsym(dlopen("libc.so.6", RTLD_LAZY | RTLD_NOLOAD), name);
}

static void *load(const char *file)
{
	void *library;

	/* They patch whichever munmap() they find first, and that would be the sanitizer's. */
	need_no_sanitizer();
	library = dlopen(file, RTLD_NOW | RTLD_GLOBAL);
	if (!library)
		cr_skip("%s", dlerror());
	return library;
}

static void count_ucx(int type, void *event, void *arg)
{
	ucx_events++;
}

/* Fills every hole down to several gigabytes below libc. */
static void push_libraries_away(void)
{
	const int flags = PRIVATE | MAP_NORESERVE;
	char *reserved = mmap(NULL, 8UL << 30, PROT_NONE, flags, -1, 0);

	cr_assert(ne(ptr, reserved, MAP_FAILED));
	for (int holes = 0; (char *)mmap(NULL, LEN, PROT_NONE, flags, -1, 0) > reserved; holes++)
		if (holes == 10000)
			cr_skip("mappings do not grow downwards here");
}

void load_ucx(bool far)
{
	uint8_t (*subscribe)(int, int, void *, void *);

	if (far)
		push_libraries_away();
	subscribe = dlsym(load("libucs.so.0"), "ucm_set_event_handler");
	cr_assert(zero(int, subscribe(UCM_EVENT_VM_UNMAPPED, 0, count_ucx, NULL)));
#ifdef __x86_64__
	cr_assert(eq(int, libc_code("munmap")[0], (far ? 0x48 : 0xe9)));
#endif
	owner = &ucx_events;
}

static void count_opal(void *addr, size_t len, void *arg, bool from_allocator)
{
	opal_events++;
}

static void *opal_symbol(const char *name)
{
	void *symbol = dlsym(opal, name);

	cr_assert(ne(ptr, symbol, NULL));
	return symbol;
}

void subscribe_to_opal(void (*callback)(void *, size_t, void *, bool))
{
	int (*subscribe)(void *, void *) = opal_symbol("opal_mem_hooks_register_release");

	cr_assert(zero(int, subscribe(callback, NULL)));
}

void load_opal(void)
{
	int (*init)(int *, char ***), (*open_framework)(void *, int);

	opal = load("libopen-pal.so.40");
	init = opal_symbol("opal_init_util");
	open_framework = opal_symbol("mca_base_framework_open");
	cr_assert(zero(int, init(NULL, NULL)));
	cr_assert(zero(int, ((int (*)(void))opal_symbol("opal_mem_hooks_init"))()));
	cr_assert(zero(int, open_framework(opal_symbol("opal_memory_base_framework"), 0)));
	subscribe_to_opal(count_opal);
	previous_owner = owner;
	owner = &opal_events;
}

void unload_opal(void)
{
	int (*close_framework)(void *) = opal_symbol("mca_base_framework_close");

	cr_assert(zero(int, close_framework(opal_symbol("opal_memory_base_framework"))));
	cr_assert(zero(int, close_framework(opal_symbol("opal_patcher_base_framework"))));
	owner = previous_owner;
}

void check_patchers_events(void)
{
	int before = owner ? *owner : 0;

	cr_assert(zero(int, munmap(fresh(PAGE), PAGE)));
	if (owner)
		cr_assert(gt(int, *owner, before));
}
