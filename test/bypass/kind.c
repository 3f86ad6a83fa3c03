// SPDX-License-Identifier: BSD-2-Clause
/* Which processes are plain, what makes one bypassing, and that no release is lost in between. */
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "kinds.h"

#define IO_URING_SETUP 425

static uint32_t kernel_status(void)
{
	return memmon_private_stats()->sources[MM_BY_USERFAULTFD].status;
}

static void check_kernel_is_unused(void)
{
	client_watch(fresh(LEN), LEN);
	cr_assert(not(has_vm_flag(NULL, "uw")));
	cr_assert(not(has_thread("memmon-uffd")));
	cr_assert(eq(u32, kernel_status(), MM_NOT_NEEDED));
	client_check_monitor();
}

/* Watches a page that the next discarding library will take as it loads. */
static struct memmon_watch *watch_doomed_page(void)
{
	char *p = fresh(PAGE), text[32];

	snprintf(text, sizeof(text), "%p", (void *)p);
	setenv("PAGE_TO_DISCARD", text, 1);
	return client_watch(p, PAGE);
}

Test(plain, has_no_registration_and_no_thread)
{
	size_t threads = count_entries("/proc/self/task");

	open_plain();
	check_kernel_is_unused();
	cr_assert(eq(sz, count_entries("/proc/self/task"), threads));
}

Test(plain, naming_userfaultfd_watches_always)
{
	char *p = fresh(LEN);

	need_plain_program();
	client_open("auto,userfaultfd");
	client_watch(p, LEN);
	cr_assert(eq(u32, kind(), MM_PLAIN));
	cr_assert(has_vm_flag(p, "uw"));
}

Test(plain, a_harmless_library_costs_no_watch)
{
	struct memmon_watch *watch;

	open_plain();
	watch = client_watch(fresh(LEN), LEN);
	cr_assert(zero(int, dlclose(load(LIBRARY("harmless")))));
	cr_assert(memmon_valid(watch));
	check_kernel_is_unused();
}

/* The scan reads files, and must not fault a library's pages in. */
Test(plain, the_scan_maps_no_code)
{
	size_t before;

	need_plain_program();
	load(LIBRARY("large"));
	before = proc_number("/proc/self/status", "RssFile");
	client_open("auto");
	while (kind() == MM_SCANNING)
		usleep(1000);
	cr_assert(lt(sz, proc_number("/proc/self/status", "RssFile"), before + 4096));
}

Test(bypassing, library_that_came_first)
{
	need_plain_program();
	load(LIBRARY("discarder"));
	client_open("auto");
	check_bypassing("libdiscarder.so", "inline madvise");
}

Test(bypassing, library_that_has_run_and_gone)
{
	struct memmon_watch *watch;

	open_plain();
	watch = watch_doomed_page();
	cr_assert(zero(int, dlclose(load(LIBRARY("discarder")))));
	cr_assert(not(memmon_valid(watch)));
	check_bypassing("libdiscarder.so", "inline madvise");
}

Test(bypassing, library_that_came_while_no_client_was_open)
{
	open_plain();
	cr_assert(zero(int, memmon_close(client)));
	load(LIBRARY("discarder"));
	client_open("auto");
	check_bypassing("libdiscarder.so", "inline madvise");
}

/* A namespace has a libc of its own, which has no hooks. */
Test(bypassing, another_namespace_before)
{
	need_plain_program();
	cr_assert(ne(ptr, dlmopen(LM_ID_NEWLM, "libm.so.6", RTLD_NOW), NULL));
	client_open("auto");
	check_uncached("libc", "inline shmat");
}

Test(bypassing, another_namespace_later)
{
	open_plain();
	cr_assert(ne(ptr, dlmopen(LM_ID_NEWLM, "libm.so.6", RTLD_NOW), NULL));
	check_uncached("libc", "inline shmat");
}

static void load_and_replace(const char *library)
{
	char path[PATH_MAX], other[PATH_MAX];

	close(copy_library(path, library));
	close(copy_library(other, LIBRARY("harmless")));
	load(path);
	cr_assert(zero(int, rename(other, path)));
	cr_assert(zero(int, unlink(path)));
}

Test(bypassing, library_that_was_replaced)
{
	need_plain_program();
	load_and_replace(LIBRARY("discarder"));
	client_open("auto");
	check_bypassing("copy-", "inline madvise");
}

Test(plain, harmless_library_that_was_replaced)
{
	need_plain_program();
	load_and_replace(LIBRARY("harmless"));
	open_plain();
}

/* The loader never reads the section headers. */
Test(bypassing, library_that_is_malformed)
{
	const ElfW(Off) nowhere = 1 << 30;
	char path[PATH_MAX];
	int fd;

	open_plain();
	fd = copy_library(path, LIBRARY("discarder"));
	cr_assert(
		gt(long, pwrite(fd, &nowhere, sizeof(nowhere), offsetof(ElfW(Ehdr), e_shoff)), 0));
	close(fd);
	load(path);
	unlink(path);
	check_bypassing("copy-", "");
}

/* From Linux 5.9, the first file of each tmpfs has the same inode number. */
static void load_from_new_tmpfs(const char *library, const char *folder)
{
	int from = open(library, O_RDONLY), to;
	char path[PATH_MAX];

	cr_assert(zero(int, mkdir(folder, 0700)));
	cr_assert(zero(int, mount("none", folder, "tmpfs", 0, NULL)));
	snprintf(path, sizeof(path), "%s/copy.so", folder);
	to = open(path, O_WRONLY | O_CREAT, 0700);
	cr_assert(gt(long, sendfile(to, from, NULL, INT_MAX), 0));
	close(from);
	close(to);
	load(path);
}

Test(bypassing, library_between_two_with_its_inode_number)
{
	need_plain_program();
	mount_own_tmpfs("/dev/shm");
	load_from_new_tmpfs(LIBRARY("harmless"), "/dev/shm/above");
	load_from_new_tmpfs(LIBRARY("discarder"), "/dev/shm/between");
	load_from_new_tmpfs(LIBRARY("harmless"), "/dev/shm/below");
	client_open("auto");
	check_bypassing("between/copy.so", "inline madvise");
}

/* The loader knows it by a name that no longer leads anywhere. */
Test(plain, library_with_a_relative_path)
{
	need_plain_program();
	cr_assert(zero(int, chdir(LIBRARIES)));
	load("./libharmless.so");
	cr_assert(zero(int, chdir("/")));
	open_plain();
}

static void set_up_ring(void)
{
	uint32_t parameters[30] = { 0 };

	if (syscall(IO_URING_SETUP, 1, parameters) < 0)
		cr_skip("no io_uring here");
}

Test(bypassing, io_uring_before)
{
	need_plain_program();
	set_up_ring();
	client_open("auto");
	check_bypassing("io_uring", "");
}

Test(bypassing, io_uring_later)
{
	struct memmon_watch *watch;

	open_plain();
	watch = client_watch(fresh(LEN), LEN);
	set_up_ring();
	cr_assert(not(memmon_valid(watch)));
	check_bypassing("io_uring", "");
}

/* As a container's default filter does. */
Test(plain, io_uring_is_no_concern_where_it_is_forbidden)
{
	uint32_t parameters[30] = { 0 };
	struct memmon_watch *watch;

	forbid_io_uring();
	open_plain();
	watch = client_watch(fresh(LEN), LEN);
	cr_assert(eq(long, syscall(IO_URING_SETUP, 1, parameters), -1));
	load(LIBRARY("ring"));
	cr_assert(memmon_valid(watch));
	check_kernel_is_unused();
}

static void check_filter_that_kills(void)
{
	int dumpable = prctl(PR_GET_DUMPABLE);
	sigset_t signals;

	sigemptyset(&signals);
	sigaddset(&signals, SIGCHLD);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	kill_on_call(IO_URING_SETUP);
	open_plain();
	load(LIBRARY("ring"));
	cr_assert(eq(u32, kind(), MM_PLAIN));
	cr_assert(eq(int, waitpid(-1, NULL, __WALL | WNOHANG), -1));
	cr_assert(eq(int, sigtimedwait(&signals, NULL, &(struct timespec){ 0 }), -1));
	cr_assert(eq(int, prctl(PR_GET_DUMPABLE), dumpable));
}

Test(plain, io_uring_under_a_filter_that_kills)
{
	check_filter_that_kills();
}

Test(plain, io_uring_under_a_filter_that_kills_and_a_fixed_core_limit)
{
	cr_assert(zero(int, setrlimit(RLIMIT_CORE, &(struct rlimit){ 0, 0 })));
	check_filter_that_kills();
}

Test(bypassing, inline_io_uring_under_a_filter_that_allows_it)
{
	uint32_t parameters[30] = { 0 };

	need_plain_program();
	if (close((int)syscall(IO_URING_SETUP, 1, parameters)))
		cr_skip("no io_uring here");
	kill_on_call(SYS_reboot);
	open_plain();
	load(LIBRARY("ring"));
	check_bypassing("libring.so", "io_uring_setup");
}

Test(bypassing, inline_io_uring_where_it_is_allowed)
{
	uint32_t parameters[30] = { 0 };

	need_plain_program();
	if (close((int)syscall(IO_URING_SETUP, 1, parameters)))
		cr_skip("no io_uring here");
	open_plain();
	load(LIBRARY("ring"));
	check_bypassing("libring.so", "io_uring_setup");
}

/* Where mprotect() makes the kernel copy pinned pages, its hook makes watches stale. */
Test(bypassing, inline_mprotect_only_where_that_copies_pages)
{
	struct memmon_watch *watch;
	char *p = fresh(LEN);
	bool copies;

	open_plain();
	watch = client_watch(p, LEN);
	cr_assert(zero(int, mprotect(p, LEN, PROT_READ)));
	copies = !memmon_valid(watch);
	load(LIBRARY("mprotect"));
	if (copies)
		check_uncached("libmprotect.so", "inline mprotect");
	else
		check_kernel_is_unused();
}

Test(plain, wrapper_whose_callers_are_harmless)
{
	open_plain();
	load(LIBRARY("wrapper"));
	check_kernel_is_unused();
}

static const char *const wrappers[][2] = {
	{ LIBRARY("wrapper-discarder"), "inline madvise" },
	{ LIBRARY("wrapper-exported"), "unknown number" },
	{ LIBRARY("wrapper-pointer"), "unknown number" },
	{ LIBRARY("wrapper-returned"), "unknown number" },
};

ParameterizedTestParameters(bypassing, wrapper)
{
	for (size_t i = 0; i < MM_COUNT(wrappers); i++)
		variant_add(NULL, i, basename(wrappers[i][0]));
	return variants_added();
}

ParameterizedTest(struct variant *variant, bypassing, wrapper)
{
	open_plain();
	load(wrappers[variant->row][0]);
	check_bypassing("libwrapper", wrappers[variant->row][1]);
}

/* The scan goes on after the first call that it finds. */
Test(bypassing, shmat_before_and_after_another_call)
{
	need_plain_program();
	load(LIBRARY("discarder"));
	load(LIBRARY("shmat"));
	load(LIBRARY("ring"));
	client_open("auto");
	check_uncached("libshmat.so", "inline shmat");
}

Test(bypassing, shmat_that_comes_later_drops_what_is_cached)
{
	struct memmon_watch *watch;

	open_plain();
	load(LIBRARY("discarder"));
	watch = client_watch(fresh(LEN), LEN);
	load(LIBRARY("shmat"));
	cr_assert(not(memmon_valid(watch)));
	check_uncached("libshmat.so", "inline shmat");
}

Test(large, harmless_library_is_scanned_in_the_background)
{
	open_plain();
	load(LIBRARY("large"));
	cr_assert(eq(u32, kind(), MM_SCANNING));
	await_scan();
	cr_assert(eq(u32, kind(), MM_PLAIN));
	check_kernel_is_unused();
}

Test(large, library_that_comes_again_is_not_scanned_again)
{
	struct memmon_watch *watch;
	void *library;

	open_plain();
	library = load(LIBRARY("large"));
	await_scan();
	cr_assert(zero(int, dlclose(library)));
	check_kernel_is_unused();
	watch = client_watch(fresh(LEN), LEN);
	load(LIBRARY("large"));
	cr_assert(memmon_valid(watch));
}

/* The loader's hook reports the release of its own reservation just before it maps the code. */
static void let_scan_end(enum mm_cause cause, struct mm_range pages)
{
	for (int waits = 0;
	     waits < 1000 && mm_range_len(pages) > (32 << 20) && kind() == MM_SCANNING; waits++)
		usleep(1000);
}

Test(large, library_that_comes_during_a_scan)
{
	open_plain();
	load(LIBRARY("large"));
	client_refusal(fresh(LEN), LEN);
	memmon_private_observe(let_scan_end);
	load(LIBRARY("large-discarder"));
	await_scan();
	check_bypassing("liblarge-discarder.so", "inline madvise");
}

Test(large, nothing_is_cached_meanwhile)
{
	struct memmon_watch *watch;

	open_plain();
	watch = watch_doomed_page();
	load(LIBRARY("large-discarder"));
	cr_assert(eq(u32, kind(), MM_SCANNING));
	cr_assert(not(memmon_valid(watch)));
	/* The scan starts here, and may end at once. */
	if (client_refusal(fresh(LEN), LEN))
		cr_assert(eq(u32, kernel_status(), MM_NOT_NEEDED));
	else
		cr_assert(eq(u32, kind(), MM_BYPASSING));
	await_scan();
	check_bypassing("liblarge-discarder.so", "inline madvise");
}

/* The file in which nvidia_uvm shows its parameter, on a mount of this process's own. */
static void pretend_hmm(const char *disabled)
{
	FILE *parameter;

	mount_own_tmpfs("/sys/module");
	cr_assert(zero(int, mkdir("/sys/module/nvidia_uvm", 0755)));
	cr_assert(zero(int, mkdir("/sys/module/nvidia_uvm/parameters", 0755)));
	parameter = fopen("/sys/module/nvidia_uvm/parameters/uvm_disable_hmm", "w");
	cr_assert(ne(ptr, parameter, NULL));
	fprintf(parameter, "%s\n", disabled);
	fclose(parameter);
}

Test(hmm, a_plain_process_caches_and_a_bypassing_one_is_told)
{
	const char *message;

	pretend_hmm("N");
	open_plain();
	client_check_monitor();
	load(LIBRARY("discarder"));
	capture_stderr();
	cr_assert(eq(int, client_refusal(fresh(LEN), LEN), ENODEV));
	cr_assert(eq(int, client_refusal(fresh(LEN), LEN), ENODEV));
	message = captured_stderr();
	cr_assert(ne(ptr, strstr(message, "libdiscarder.so"), NULL));
	cr_assert(ne(ptr, strstr(message, "HMM"), NULL));
	cr_assert(eq(ptr, strchr(message, '\n'), strrchr(message, '\n')));
	cr_assert(eq(u64, memmon_private_stats()->declined[MM_HMM], 2));
	cr_assert(not(has_vm_flag(NULL, "uw")));
}

/* Reports call such a process uncached. */
Test(hmm, coming_later_drops_what_was_cached)
{
	struct memmon_watch *watch, *next;
	char *p = fresh(LEN);

	need_plain_program();
	mount_own_tmpfs("/sys/module");
	need_userfaultfd();
	make_bypassing();
	unsetenv("FI_MEMMON_SOURCES");
	cr_assert(zero(int, memmon_open(NULL, &client)));
	watch = client_watch(p, LEN);
	pretend_hmm("N");
	while (!memmon_watch(client, p, LEN, &next))
		usleep(20000);
	cr_assert(not(memmon_valid(watch)));
}

Test(hmm, naming_userfaultfd_overrides_it)
{
	pretend_hmm("N");
	make_bypassing();
	client_open("auto,userfaultfd");
	client_check_kernel();
}

Test(hmm, disabled_is_no_concern)
{
	need_userfaultfd();
	pretend_hmm("Y");
	make_bypassing();
	client_open("auto");
	client_check_kernel();
}
