// SPDX-License-Identifier: BSD-2-Clause
/* What scan.h promises its callers, tried on the running libc's file and on damaged copies. */
#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/sendfile.h>

#include "memory.h"
#include "patch/patch.h"
#include "patchers.h"
#include "process.h"

#define STACK_SIZE (1UL << 20)
#define PAINT 0xa5

struct search {
	long number;
	size_t visits;
	struct mm_syscall_site site;
};

static Dl_info libc;

static int open_libc(void)
{
	int fd;

	cr_assert(dladdr(libc_code("munmap"), &libc));
	fd = open(libc.dli_fname, O_RDONLY);
	cr_assert(ge(int, fd, 0));
	return fd;
}

static int copy_libc(void)
{
	int from = open_libc(), to = memfd_create("libc", 0);

	cr_assert(gt(long, sendfile(to, from, NULL, 1UL << 30), 0));
	return to;
}

static bool find(const struct mm_syscall_site *site, void *arg)
{
	struct search *search = arg;

	search->visits++;
	search->site = *site;
	return site->number != search->number;
}

static long code_size(int fd)
{
	struct mm_scan *scan = mm_scan_create();
	long size = mm_scan_open(scan, fd);

	mm_scan_destroy(scan);
	return size;
}

static int scan_all(int fd)
{
	return mm_scan_file(fd, NULL, find, &(struct search){ .number = LONG_MAX });
}

Test(scan, gives_the_function_and_stops_when_told)
{
	static const struct {
		const char *name;
		long number;
	} wrappers[] = { { "munmap", SYS_munmap },
			 { "mmap", SYS_mmap },
			 { "brk", SYS_brk },
			 { "mprotect", SYS_mprotect } };
	int fd = open_libc();

	for (size_t i = 0; i < MM_COUNT(wrappers); i++) {
		struct search search = { wrappers[i].number };
		const ElfW(Sym) * symbol;
		Dl_info info;

		cr_assert(dladdr1(libc_code(wrappers[i].name), &info, (void **)&symbol,
				  RTLD_DL_SYMENT));
		cr_assert(zero(int, mm_scan_file(fd, NULL, find, &search)));
		cr_assert(eq(long, search.site.number, search.number));
		cr_assert(eq(uptr, search.site.function.start, symbol->st_value));
		cr_assert(eq(sz, mm_range_len(search.site.function), symbol->st_size));
	}
}

struct sites {
	size_t visits, count;
	uintptr_t addresses[64];
};

static bool is_wanted(long number)
{
	return mm_scan_bypassing_call(number);
}

static bool collect(const struct mm_syscall_site *site, void *arg)
{
	struct sites *sites = arg;

	sites->visits++;
	if (is_wanted(site->number))
		sites->addresses[sites->count++] = site->address;
	return sites->count < MM_COUNT(sites->addresses);
}

Test(scan, filter_loses_no_wanted_call_of_glibc)
{
	int fds[] = { open_libc(), -1 };
	Dl_info loader;

	cr_assert(dladdr(dlsym(RTLD_DEFAULT, "__tls_get_addr"), &loader));
	fds[1] = open(loader.dli_fname, O_RDONLY);
	for (size_t i = 0; i < MM_COUNT(fds); i++) {
		struct sites all = { 0 }, some = { 0 };

		cr_assert(zero(int, mm_scan_file(fds[i], NULL, collect, &all)));
		cr_assert(zero(int, mm_scan_file(fds[i], is_wanted, collect, &some)));
		cr_assert(ge(sz, all.count, 4));
		cr_assert(eq(sz, some.count, all.count));
		cr_assert(zero(int, memcmp(some.addresses, all.addresses, sizeof(all.addresses))));
		cr_assert(lt(sz, some.visits, all.visits));
	}
}

/* Not VmSize, which under qemu-user is the emulator's. */
static size_t mapped_bytes(void)
{
	FILE *maps = fopen("/proc/self/maps", "r");
	char line[PATH_MAX + 128], *end;
	size_t total = 0;

	while (fgets(line, sizeof(line), maps)) {
		uintptr_t start = strtoul(line, &end, 16);

		total += strtoul(end + 1, NULL, 16) - start;
	}
	fclose(maps);
	return total;
}

Test(scan, leaves_nothing_behind)
{
	int fd = open_libc();
	size_t before;

	need_no_sanitizer();
	mapped_bytes();
	before = mapped_bytes();
	errno = EDOM;
	cr_assert(zero(int, scan_all(fd)));
	cr_assert(gt(long, code_size(fd), 500000));
	cr_assert(eq(int, errno, EDOM));
	cr_assert(zero(long, lseek(fd, 0, SEEK_CUR)));
	cr_assert(eq(sz, mapped_bytes(), before));
}

static uint8_t *stack;

/* Returns the bytes of stack that a scan has written. */
static void *scan_in_thread(void *fd)
{
	uint8_t *lowest = stack;
	int ret = scan_all(*(int *)fd);

	while (*lowest == PAINT)
		lowest++;
	return (void *)(ret ? LONG_MAX : (uint8_t *)__builtin_frame_address(0) - lowest);
}

Test(scan, needs_little_stack)
{
	pthread_attr_t attributes;
	int fd = open_libc();
	pthread_t thread;
	void *used;

	need_no_sanitizer();
	/* The loader binds Zydis's own calls on their first use. */
	cr_assert(zero(int, scan_all(fd)));
	stack = memset(fresh(STACK_SIZE), PAINT, STACK_SIZE);
	pthread_attr_init(&attributes);
	cr_assert(zero(int, pthread_attr_setstack(&attributes, stack, STACK_SIZE)));
	cr_assert(zero(int, pthread_create(&thread, &attributes, scan_in_thread, &fd)));
	cr_assert(zero(int, pthread_join(thread, &used)));
	cr_assert(le(long, (long)used, 4096));
}

Test(scan, refuses_what_is_no_whole_object)
{
	int fd = copy_libc();

	cr_assert(zero(int, scan_all(fd)));
	for (off_t size = lseek(fd, 0, SEEK_END) - 4096; size; size /= 2) {
		cr_assert(zero(int, ftruncate(fd, size - 1)));
		cr_assert(eq(int, scan_all(fd), -ENOEXEC));
		cr_assert(eq(long, code_size(fd), -ENOEXEC));
	}
	fd = copy_libc();
	cr_assert(eq(long, pwrite(fd, "\x15", 1, offsetof(Elf64_Ehdr, e_machine)), 1));
	cr_assert(eq(int, scan_all(fd), -ENOEXEC));
	cr_assert(eq(int, scan_all(-1), -EBADF));
	cr_assert(eq(int, scan_all(open(libc.dli_fname, O_PATH)), -EBADF));
}

static bool truncate_file(const struct mm_syscall_site *site, void *fd)
{
	return !ftruncate(*(int *)fd, 0);
}

Test(scan, notices_a_file_that_shrinks)
{
	int fd = copy_libc();

	cr_assert(eq(int, mm_scan_file(fd, NULL, truncate_file, &fd), -ENOEXEC));
}

Test(scan, names_the_calls_that_bypass)
{
	cr_assert(zero(int, strcmp(mm_scan_bypassing_call(SYS_madvise)->name, "madvise")));
	cr_assert(zero(int, strcmp(mm_scan_bypassing_call(426)->name, "io_uring_enter")));
	cr_assert(zero(ptr, (void *)mm_scan_bypassing_call(SYS_futex)));
	cr_assert(zero(ptr, (void *)mm_scan_bypassing_call(MM_UNKNOWN_SYSCALL)));
}
