// SPDX-License-Identifier: BSD-2-Clause
/* Functions that memmon cannot patch: those of UCX or a stranger, and those that are unfit. */
#include <link.h>

#include "jumps.h"
#include "watcher.h"

static standin_free *intrude(void *hook, uint8_t jump[FOREIGN_JUMP_MAX], size_t *size)
{
	void *function = gpu_symbol(gpu_driver, "cuMemFree_v2");

	*size = foreign_jumps->write(jump, (uintptr_t)function, (uintptr_t)hook);
	foreign_overwrite(function, jump, *size);
	return function;
}

static const char *owner_of(const char *symbol)
{
	const struct mm_symbol_state *symbols = memmon_private_stats()->symbols;

	for (size_t i = 0; i < MM_MAX_SYMBOLS; i++)
		if (!strcmp(symbols[i].name, symbol))
			return symbols[i].owner;
	return "";
}

static void adopts_ucx(const void *later)
{
	void *ucx = gpu_library("libucm_cuda.so");
	struct memmon_watch *older = NULL;
	uint8_t jump[FOREIGN_JUMP_MAX];
	standin_free *function;
	size_t size;

	gpu_load(GPU_DRIVER);
	if (later) {
		watcher_open("patch");
		older = client_watch(gpu_allocate(), LEN);
	}
	function = intrude(gpu_symbol(ucx, "ucm_standin_free"), jump, &size);
	if (!later)
		watcher_open("patch");
	CHECK(!memmon_valid(older));
	CHECK(watcher_sees(function) && watcher_sees_symbol("cuMemFreeAsync_ptsz"));
	CHECK(*(unsigned int *)gpu_symbol(ucx, "ucm_standin_calls") == 1);
	CHECK(watcher_state_is(true, "") && !memcmp(function, jump, size));
	CHECK(!strcmp(owner_of("cuMemFree_v2"), "libucm_cuda.so"));
	CHECK(!strcmp(owner_of("cuMemUnmap"), "memmon"));
}

#ifdef __x86_64__
/* UCX copies these bytes to call the original, and cannot move a jump among them. */
CASE(leaves_ucx_room_to_come_later)
{
	static const char *const names[] = { "cuMemFree_v2", "cuMemFreeHost" };
	uint8_t before[MM_COUNT(names)][12];

	gpu_load(GPU_DRIVER);
	for (size_t i = 0; i < MM_COUNT(names); i++)
		memcpy(before[i], gpu_symbol(gpu_driver, names[i]), sizeof(*before));
	watcher_open("patch");
	for (size_t i = 0; i < MM_COUNT(names); i++)
		CHECK(watcher_sees_symbol(names[i]) &&
		      !memcmp(before[i], gpu_symbol(gpu_driver, names[i]), sizeof(*before)));
}
#endif

static int swallow(void *address, size_t size)
{
	return 0;
}

CASE(stranger_is_left_alone)
{
	uint8_t jump[FOREIGN_JUMP_MAX];
	standin_free *function;
	size_t size;

	gpu_load(GPU_DRIVER);
	function = intrude(swallow, jump, &size);
	capture_stderr();
	watcher_open("patch");
	CHECK(watcher_state_is(false, "someone else") && !memcmp(function, jump, size));
	CHECK(strstr(captured_stderr(), "may be missed"));
}

static standin_free *load_caller(const char *file)
{
	return gpu_symbol(gpu_library(file), "caller_free");
}

/* The kernel tells whether the end of an object's RELRO can be written. */
static int find_open_relro(struct dl_phdr_info *object, size_t size, void *ends)
{
	for (size_t i = 0; strstr(object->dlpi_name, "caller-now") && i < object->dlpi_phnum; i++) {
		char *last = (char *)object->dlpi_addr + object->dlpi_phdr[i].p_vaddr;

		if (object->dlpi_phdr[i].p_type != PT_GNU_RELRO)
			continue;
		last += object->dlpi_phdr[i].p_memsz - 1;
		CHECK(mm_syscall(SYS_write, ((int *)ends)[1], last, 1) == 1);
		return mm_syscall(SYS_read, ((int *)ends)[0], last, 1) == 1;
	}
	return 0;
}

static void falls_back(const void *file)
{
	standin_free *release;
	int ends[2];

	gpu_load(GPU_UNFIT_DRIVER);
	release = load_caller(file);
	capture_stderr();
	watcher_open("on");
	CHECK(strstr(captured_stderr(), "only its calls through the GOT"));
	CHECK(watcher_state_is(true, "less coverage"));
	CHECK(watcher_sees(release) && watcher_sees(release) && gpu->frees == 2);
	CHECK(watcher_sees_symbol("cuMemFreeHost"));
	/* This is the coverage that is lost. */
	CHECK(!watcher_sees_symbol("cuMemFree_v2"));
	CHECK(!pipe(ends) && !dl_iterate_phdr(find_open_relro, ends));
}

CASE(fallback_reaches_a_later_library)
{
	struct memmon_watch *older;
	standin_free *release;
	char *p;

	gpu_load(GPU_UNFIT_DRIVER);
	capture_stderr();
	watcher_open("on");
	p = gpu_allocate();
	older = client_watch(p, LEN);
	release = load_caller("libcaller-now.so");
	CHECK(!release(p, LEN));
	CHECK(watcher_sees(release) && !memmon_valid(older));
}

CASE(fallback_under_a_policy_against_writable_code)
{
	standin_free *release;

	need_userfaultfd();
	gpu_load(GPU_UNFIT_DRIVER);
	release = load_caller("libcaller-lazy.so");
	capture_stderr();
	forbid_writable_code();
	watcher_open("on");
	CHECK(watcher_state_is(true, "less coverage") && watcher_sees(release));
	CHECK(!strcmp(owner_of("cuMemFreeHost"), "nobody"));
}

CASE(setting_forbids_the_fallback)
{
	standin_free *release;

	gpu_load(GPU_UNFIT_DRIVER);
	release = load_caller("libcaller-now.so");
	capture_stderr();
	watcher_open("patch");
	CHECK(watcher_state_is(false, "cuMemFree_v2(): it does not begin"));
	CHECK(!watcher_sees(release));
}

__attribute__((constructor)) static void add_cases(void)
{
	cases_add(adopts_ucx, NULL, "adopts_ucx/first");
	cases_add(adopts_ucx, "", "adopts_ucx/later");
	cases_add(falls_back, "libcaller-lazy.so", "falls_back/lazy");
	cases_add(falls_back, "libcaller-now.so", "falls_back/relro");
}
