// SPDX-License-Identifier: BSD-2-Clause
/* Functions that memmon cannot patch: those that UCX or another patcher owns, and those that are
 * unfit. */
#include "jumps.h"
#include "watcher.h"

static standin_free *intrude(void *hook, uint8_t jump[FOREIGN_JUMP_MAX], size_t *size)
{
	void *function = gpu_symbol(gpu_driver, "cuMemFree_v2");

	*size = foreign_jumps->write(jump, (uintptr_t)function, (uintptr_t)hook);
	foreign_overwrite(function, jump, *size);
	return function;
}

static char *owner_of(const char *symbol)
{
	struct mm_symbol_state *symbols = (void *)memmon_private_stats()->symbols;

	for (size_t i = 0; i < MM_MAX_SYMBOLS; i++)
		if (!strcmp(symbols[i].name, symbol))
			return symbols[i].owner;
	return NULL;
}

static void check_beside_ucx(bool later)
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
	cr_assert(not(memmon_valid(older)));
	cr_assert(watcher_sees(function));
	cr_assert(watcher_sees_symbol("cuMemFreeAsync_ptsz"));
	cr_assert(eq(uint, *(unsigned int *)gpu_symbol(ucx, "ucm_standin_calls"), 1));
	cr_assert(watcher_state_is(true, ""));
	cr_assert(zero(int, memcmp(function, jump, size)));
	cr_assert(eq(str, owner_of("cuMemFree_v2"), "libucm_cuda.so"));
	cr_assert(eq(str, owner_of("cuMemUnmap"), "memmon"));
}

Test(owners, subscribes_to_ucx_that_came_first)
{
	check_beside_ucx(false);
}

Test(owners, subscribes_to_ucx_that_came_later)
{
	check_beside_ucx(true);
}

#ifdef __x86_64__
/* UCX copies these bytes to call the original, and cannot move a jump among them. */
Test(owners, leaves_ucx_room_to_come_later)
{
	static const char *const names[] = { "cuMemFree_v2", "cuMemFreeHost" };
	uint8_t before[MM_COUNT(names)][12];

	gpu_load(GPU_DRIVER);
	for (size_t i = 0; i < MM_COUNT(names); i++)
		memcpy(before[i], gpu_symbol(gpu_driver, names[i]), sizeof(*before));
	watcher_open("patch");
	for (size_t i = 0; i < MM_COUNT(names); i++) {
		cr_assert(watcher_sees_symbol(names[i]));
		cr_assert(zero(
			int, memcmp(before[i], gpu_symbol(gpu_driver, names[i]), sizeof(*before))));
	}
}
#endif

static int swallow(void *address, size_t size)
{
	return 0;
}

Test(owners, another_patcher_is_left_alone)
{
	uint8_t jump[FOREIGN_JUMP_MAX];
	standin_free *function;
	size_t size;

	gpu_load(GPU_DRIVER);
	function = intrude(swallow, jump, &size);
	capture_stderr();
	watcher_open("patch");
	cr_assert(watcher_state_is(false, "someone else"));
	cr_assert(zero(int, memcmp(function, jump, size)));
	cr_assert(ne(ptr, strstr(captured_stderr(), "is not cached"), NULL));
}

static void check_unfit_driver(const char *mode)
{
	gpu_load(GPU_UNFIT_DRIVER);
	capture_stderr();
	watcher_open(mode);
	cr_assert(watcher_state_is(false, "cuMemFree_v2(): it does not begin"));
	cr_assert(ne(ptr, strstr(captured_stderr(), "is not cached"), NULL));
	watcher_check_declined(gpu_allocate(), MM_GPU_MEMORY);
	client_watch(gpu_allocate_host(), LEN);
}

Test(owners, unfit_function_gets_device_memory_declined)
{
	check_unfit_driver("on");
}

Test(owners, patch_is_another_word_for_on)
{
	check_unfit_driver("patch");
}

Test(owners, policy_against_writable_code_gets_device_memory_declined)
{
	need_userfaultfd();
	gpu_load(GPU_DRIVER);
	capture_stderr();
	forbid_writable_code();
	watcher_open("on");
	cr_assert(watcher_state_is(false, "forbids writable code"));
	watcher_check_declined(gpu_allocate(), MM_GPU_MEMORY);
	cr_assert(eq(str, owner_of("cuMemFreeHost"), "nobody"));
}
