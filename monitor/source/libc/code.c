// SPDX-License-Identifier: BSD-2-Clause
/*
 * Finds the code that is mapped from files, by the loader or by the program, and has it scanned:
 * what is there at the start from /proc/self/maps, and what comes later in the hook on mmap().
 *
 * Code that is generated, written to a file after it was mapped, or brought into view by mremap()
 * is not scanned. Counting it as bypassing would leave no process with a JIT or ctypes plain.
 * Nor are the pages of a large hugetlb memfd that this process has not touched.
 */
#include <dirent.h>
#include <errno.h>
#include <gnu/libc-version.h>
#include <stdio.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/sysinfo.h>

#include "libc.h"

#define IO_URING "anon_inode:[io_uring]"

struct pass {
	bool in_background;
	struct mm_scan *scan;
	bool may_defer;
};

static struct mm_range hooked[3]; /* libc, the loader and memmon; set before the first scan */
static _Atomic bool caller_waits, thread_runs; /* for a scan */
static _Atomic bool thread_failed; /* so the next scan defers nothing */

uintptr_t mm_code_libc(void)
{
	return (uintptr_t)gnu_get_libc_version();
}

uintptr_t mm_code_loader(void)
{
	/* AT_BASE is 0 if the loader was run as a command. */
	return getauxval(AT_BASE) ?: _r_debug.r_ldbase;
}

/* A mapping may reach past the end of its file. */
static void scan_file(struct mm_scan *scan, struct mm_code code, bool may_defer)
{
	struct stat st = { 0 };

	if (mm_syscall(SYS_fstat, code.fd, &st) || !S_ISREG(st.st_mode))
		return;
	code.part.end = mm_min(code.part.end, (uintptr_t)st.st_size);
	if (!mm_range_empty(code.part))
		mm_process_scan(scan, &code, may_defer);
}

void mm_code_mapped(int fd, struct mm_range part)
{
	struct mm_scan *scan = mm_scan_create();
	char link[40], path[1024] = "";

	snprintf(link, sizeof(link), "/proc/thread-self/fd/%d", fd);
	mm_syscall(SYS_readlinkat, AT_FDCWD, link, path, sizeof(path) - 1);
	/* A path that fills the buffer has lost its end. */
	if (!path[0] || path[sizeof(path) - 2] || mm_gpu_is_driver(path))
		mm_gpu_version++;
	scan_file(scan, (struct mm_code){ fd, part, path[0] ? path : "a library" }, true);
	mm_scan_destroy(scan);
}

static bool is_hooked(struct mm_range range)
{
	for (size_t i = 0; i < MM_COUNT(hooked); i++)
		if (mm_range_contains(hooked[i], range))
			return true;
	return false;
}

/* Ends the walk at the first mapping of a file in the range, and empties the range if none is. */
static bool find_file(const struct mm_mapping *mapping, void *arg)
{
	struct mm_range *rest = arg;

	if ((mapping->kind & MM_FILE) && mm_range_overlaps(mapping->range, *rest))
		return false;
	rest->start = mm_max(rest->start, mapping->range.end);
	return !mm_range_empty(*rest);
}

/*
 * A false yes costs a scan, which fills the VMA cache. The kernel is asked until that is done, or a
 * busy compiler would have each scan followed by another.
 */
bool mm_code_may_be_file(struct mm_range pages)
{
	if (!mm_vma_cache_overlaps(pages) || is_hooked(pages))
		return false;
	return !(caller_waits || thread_runs) || mm_vma_scan(find_file, &pages) ||
	       !mm_range_empty(pages);
}

/* Reading a hole of such a file through its mapping would allocate a page. */
static bool is_shmem(const struct mm_mapping *mapping)
{
	return strstr(mapping->name, "/memfd:") == mapping->name ||
	       strstr(mapping->name, "/dev/shm/") == mapping->name;
}

static bool swap_is_unused(void)
{
	struct sysinfo info = { 0 };

	return !mm_syscall(SYS_sysinfo, &info) && info.freeswap == info.totalswap;
}

/* Scans each run of pages that are in memory. Returns false if other pages may hold code. */
static bool scan_resident(const struct pass *pass, struct mm_code code)
{
	struct mm_range all = code.part;
	unsigned char resident[1024] = "";
	bool complete = true, no_swap = swap_is_unused();

	for (uintptr_t at = all.start, i = 0; at < all.end; at += mm_page_size) {
		size_t len = mm_min(all.end - at, sizeof(resident) * mm_page_size);

		/* With ENOMEM, a part has been unmapped, and reading will tell which. */
		if (!i && mm_syscall(SYS_mincore, at, len, resident))
			memset(resident, 1, sizeof(resident));
		if (!(resident[i] & 1)) {
			code.part.end = at;
			if (!mm_range_empty(code.part))
				mm_process_scan(pass->scan, &code, pass->may_defer);
			code.part = (struct mm_range){ at + mm_page_size, all.end };
			complete = false;
		}
		i = (i + 1) % sizeof(resident);
	}
	if (!mm_range_empty(code.part))
		mm_process_scan(pass->scan, &code, pass->may_defer);
	/* mincore() does not tell a hole from a page in swap. */
	return complete || (no_swap && swap_is_unused());
}

static long open_memory(void)
{
	return mm_syscall(SYS_openat, AT_FDCWD, "/proc/thread-self/mem", O_RDONLY | O_CLOEXEC);
}

/*
 * For a file that has been deleted or replaced. A large one may be a compiler's sparse room for
 * the code that it generates, and reading would allocate all of that.
 */
static void scan_memory(const struct pass *pass, const struct mm_mapping *mapping)
{
	struct mm_code code = { (int)open_memory(), mapping->range, mapping->name, true };
	bool is_large = mm_range_len(mapping->range) > MM_SMALL_CODE_SIZE;

	if (!is_large || (!is_shmem(mapping) && (!mapping->shared || mapping->device_major)))
		mm_process_scan(pass->scan, &code, pass->may_defer);
	else if (!is_shmem(mapping) || !scan_resident(pass, code))
		mm_process_bypasses(MM_CALLS_UNKNOWN, mapping->name, "cannot be read");
	if (code.fd >= 0)
		mm_syscall(SYS_close, code.fd);
}

/*
 * A compiler that writes to shared memory calls mprotect() all the time, so its code is read at
 * once. A private mapping may be a library's, whose file tells more than its pages.
 */
void mm_code_protected(struct mm_range pages)
{
	struct mm_mapping mapping;
	bool harmless = false;
	long fd;

	if (mm_vma_cache_peek(pages, &mapping) && mapping.shared) {
		if (mapping.kind == MM_SHARED)
			return;
		fd = mm_range_len(pages) <= MM_SMALL_CODE_SIZE ? open_memory() : -1;
		if (fd >= 0) {
			harmless = mm_process_is_harmless((int)fd, pages);
			mm_syscall(SYS_close, fd);
		}
	}
	if (!harmless)
		mm_process_defer_scan();
}

static bool visit(const struct mm_mapping *mapping, void *arg)
{
	struct mm_range part = { mapping->offset, mapping->offset + mm_range_len(mapping->range) };
	const struct pass *pass = arg;
	long fd;

	if (!(mapping->kind & MM_FILE) || !(mapping->kind & MM_EXECUTABLE) ||
	    is_hooked(mapping->range))
		return true;
	fd = mm_mapping_open(mapping);
	if (fd < 0) {
		scan_memory(pass, mapping);
		return true;
	}
	scan_file(pass->scan, (struct mm_code){ (int)fd, part, mapping->name }, pass->may_defer);
	mm_syscall(SYS_close, fd);
	return true;
}

/* A program may have moved all its code to anonymous huge pages. The loader has its hooks. */
static void scan_program(const struct pass *pass)
{
	long fd = getauxval(AT_BASE) ? mm_syscall(SYS_openat, AT_FDCWD, "/proc/thread-self/exe",
						  O_RDONLY | O_CLOEXEC)
				     : -1;

	if (fd < 0)
		return;
	scan_file(pass->scan, (struct mm_code){ (int)fd, MM_EVERYTHING, program_invocation_name },
		  pass->may_defer);
	mm_syscall(SYS_close, fd);
}

/* In the program's descriptor table, files are opened only while the program's thread waits. */
static void scan_all(void *arg, bool apart)
{
	unsigned int requests = mm_process_deferred_scans();
	struct pass *pass = arg;

	if (pass->in_background && !apart) {
		thread_failed = true;
		return;
	}
	pass->may_defer &= apart;
	pass->scan = mm_scan_create();
	if (mm_vma_scan(visit, pass))
		mm_process_bypasses(MM_CALLS_UNKNOWN, "/proc/self/maps", "cannot be read");
	scan_program(pass);
	mm_scan_destroy(pass->scan);
	/* Code that has gone again unscanned may have mapped files past the hooks. */
	mm_vma_cache_discard();
	mm_process_scanned(requests);
}

/* This thread only waits. It shares the program's descriptors, so it may be the last to end. */
static void *run(void *unused)
{
	mm_syscall(SYS_prctl, PR_SET_NAME, "memmon-scan");
	mm_run_apart(scan_all, &(struct pass){ .in_background = true });
	thread_runs = false;
	mm_thread_hand_over();
	return unused;
}

static void find_hooked(void)
{
	const uintptr_t addresses[] = { mm_code_libc(), mm_code_loader(), (uintptr_t)find_hooked };

	for (size_t i = 0; i < MM_COUNT(hooked); i++) {
		const struct mm_object *object = mm_object_at(addresses[i]);

		if (object)
			hooked[i] = (struct mm_range){ object->header.range.start, object->end };
	}
}

void mm_code_scan(void)
{
	pthread_t thread;

	if (thread_runs)
		return;
	if (mm_range_empty(hooked[0]))
		find_hooked();
	caller_waits = true;
	mm_run_apart(scan_all,
		     &(struct pass){ .may_defer = !atomic_exchange(&thread_failed, false) });
	mm_vma_cache_fill(false);
	caller_waits = false;
	if (mm_process_kind() != MM_SCANNING)
		return;
	thread_runs = true;
	if (mm_thread_start(&thread, run, NULL)) {
		thread_failed = true;
		thread_runs = false;
	} else {
		pthread_detach(thread);
	}
}

void mm_code_reset(void)
{
	caller_waits = thread_runs = false;
}

/* A ring stays mapped after its descriptor has been registered and closed. */
static bool find_ring(const struct mm_mapping *mapping, void *found)
{
	*(bool *)found = !strcmp(mapping->name, IO_URING);
	return !*(bool *)found;
}

static bool has_ring_descriptor(void)
{
	DIR *folder = opendir("/proc/thread-self/fd");
	bool found = false;

	if (!folder)
		return false;
	for (const struct dirent *entry; !found && (entry = readdir(folder));) {
		char name[sizeof(IO_URING) + 1] = "";

		found = readlinkat(dirfd(folder), entry->d_name, name, sizeof(name) - 1) > 0 &&
			!strcmp(name, IO_URING);
	}
	closedir(folder);
	return found;
}

void mm_code_find_io_uring(void)
{
	bool found = has_ring_descriptor();

	if (!found)
		mm_vma_scan(find_ring, &found);
	if (found)
		mm_process_bypasses(MM_CALLS_OTHER, "io_uring", "can discard memory");
}
