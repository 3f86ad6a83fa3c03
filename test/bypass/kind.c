// SPDX-License-Identifier: BSD-2-Clause
/* Which processes are plain, what makes one bypassing, and that no release is lost in between. */
#include <dlfcn.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

#include "client.h"

#define LIBRARY(name) LIBRARIES "/lib" name ".so"
#define IO_URING_SETUP 425

static uint32_t kind(void)
{
	return memmon_private_stats()->process;
}

static uint32_t kernel_status(void)
{
	return memmon_private_stats()->sources[MM_BY_USERFAULTFD].status;
}

static void need_plain_program(void)
{
	need_no_sanitizer();
	need_userfaultfd();
}

static void open_plain(void)
{
	need_plain_program();
	client_open("auto");
	cr_assert(eq(u32, kind(), MM_PLAIN), "%s %s", memmon_private_stats()->bypasser,
		  memmon_private_stats()->bypass);
}

static void *load(const char *path)
{
	void *library = dlopen(path, RTLD_NOW);

	cr_assert(ne(ptr, library, NULL), "%s", dlerror());
	return library;
}

/* The next buffer is registered with userfaultfd, and the statistics say why. */
static void check_bypassing(const char *who, const char *what)
{
	const struct mm_stats *stats = memmon_private_stats();
	char *p = fresh(LEN);

	client_watch(p, LEN);
	cr_assert(has_vm_flag(p, "uw"));
	cr_assert(eq(u32, kind(), MM_BYPASSING));
	cr_assert(ne(ptr, strstr(stats->bypasser, who), NULL), "%s", stats->bypasser);
	cr_assert(ne(ptr, strstr(stats->bypass, what), NULL), "%s", stats->bypass);
}

/* shmat() can replace any memory unseen. */
static void check_uncached(const char *who)
{
	const struct mm_stats *stats = memmon_private_stats();

	capture_stderr();
	cr_assert(eq(int, client_refusal(fresh(LEN), LEN), ENOTSUP));
	cr_assert(eq(u64, stats->declined[MM_INLINE_CALL], 1));
	cr_assert(ne(ptr, strstr(stats->bypasser, who), NULL), "%s", stats->bypasser);
	cr_assert(ne(ptr, strstr(captured_stderr(), "inline shmat"), NULL));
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
	check_uncached("libc");
}

Test(bypassing, another_namespace_later)
{
	open_plain();
	cr_assert(ne(ptr, dlmopen(LM_ID_NEWLM, "libm.so.6", RTLD_NOW), NULL));
	check_uncached("libc");
}

static int copy_library(char path[PATH_MAX], const char *original)
{
	int from = open(original, O_RDONLY), to;

	snprintf(path, PATH_MAX, LIBRARIES "/copy-XXXXXX");
	to = mkstemp(path);
	cr_assert(gt(long, sendfile(to, from, NULL, INT_MAX), 0));
	close(from);
	return to;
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

static void mount_own_tmpfs(const char *folder)
{
	if (unshare(CLONE_NEWNS) || mount("none", "/", "none", MS_REC | MS_PRIVATE, NULL) ||
	    mount("none", folder, "tmpfs", 0, NULL))
		cr_skip("no mount namespace here");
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

/* Closing any descriptor of a file drops the process's POSIX locks on it. */
Test(plain, the_scan_keeps_a_lock_on_generated_code)
{
	struct flock lock = { .l_type = F_WRLCK };
	char path[PATH_MAX];
	int fd = copy_library(path, LIBRARY("harmless"));

	cr_assert(ne(ptr, mmap(NULL, PAGE, PROT_READ | PROT_EXEC, MAP_SHARED, fd, 0), MAP_FAILED));
	cr_assert(zero(int, fcntl(fd, F_SETLK, &lock)));
	setenv("FI_MEMMON_SOURCES", "auto", 1);
	cr_assert(zero(int, memmon_open(NULL, &client)));
	unlink(path);
	cr_assert(zero(int, fcntl(fd, F_OFD_GETLK, &lock)));
	cr_assert(eq(int, lock.l_type, F_WRLCK));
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

static void await_scan(void)
{
	while (kind() == MM_SCANNING) {
		int error = client_refusal(fresh(PAGE), PAGE);

		/* EAGAIN: the scan's verdict has flushed the table meanwhile. */
		cr_assert(zero(int, error == EAGAIN ? 0 : error));
		usleep(1000);
	}
	while (has_thread("memmon-scan"))
		usleep(1000);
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
