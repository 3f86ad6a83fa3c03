// SPDX-License-Identifier: BSD-2-Clause
/*
 * Finds the files of the code that is loaded, and has them scanned. It goes by /proc/self/maps,
 * since dl_iterate_phdr() lists only one of the loader's namespaces, and by names that can be
 * relative. Objects that come later are scanned in the hook on the loader's mmap().
 */
#include <dirent.h>
#include <elf.h>
#include <errno.h>
#include <gnu/libc-version.h>
#include <limits.h>
#include <stdio.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include "libc.h"

#define MAX_PASSES 4
#define IO_URING "anon_inode:[io_uring]"

struct pass {
	struct mm_scan *scan;
	bool background;
	bool changed; /* a large mapping was gone by the time its file was to be opened */
	struct mm_mapping last; /* of the file that was looked at last */
};

static _Atomic bool thread_runs;
static void (*when_plain)(void); /* under the control lock */

uintptr_t mm_objects_libc(void)
{
	return (uintptr_t)gnu_get_libc_version();
}

uintptr_t mm_objects_loader(void)
{
	/* AT_BASE is 0 if the loader was run as a command. */
	return getauxval(AT_BASE) ?: _r_debug.r_ldbase;
}

struct search {
	struct mm_range range;
	bool hooked; /* it is libc, the loader or this library */
	char *name; /* PATH_MAX bytes */
};

static bool holds(const struct dl_phdr_info *object, uintptr_t address)
{
	return address && !mm_range_empty(mm_segment(object, PT_LOAD, address));
}

static int match(struct dl_phdr_info *object, size_t size, void *arg)
{
	struct search *search = arg;

	for (size_t i = 0; i < object->dlpi_phnum; i++) {
		const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
		struct mm_range pages =
			mm_pages(object->dlpi_addr + segment->p_vaddr, segment->p_filesz);

		if (segment->p_type != PT_LOAD || !mm_range_overlaps(pages, search->range))
			continue;
		search->hooked = holds(object, mm_objects_libc()) ||
				 holds(object, mm_objects_loader()) ||
				 holds(object, (uintptr_t)match);
		snprintf(search->name, PATH_MAX, "%s",
			 object->dlpi_name[0] ? object->dlpi_name : "/proc/self/exe");
		return 1;
	}
	return 0;
}

/* For the scan's thread. fork() waits for the control lock, and no work begins during a fork. */
static void lock_between_forks(void)
{
	for (;; mm_sleep(MM_MILLISECOND)) {
		mm_mutex_lock(&mm_fork_page->control, MM_CONTROL_LOCK);
		if (!mm_fork_page->forks)
			break;
		mm_mutex_unlock(&mm_fork_page->control, MM_CONTROL_LOCK);
	}
}

/* No child may inherit the lock of dl_iterate_phdr() from the scan's thread. */
static bool is_listed(struct search *search, bool background)
{
	bool listed;

	if (!background)
		return dl_iterate_phdr(match, search);
	lock_between_forks();
	listed = dl_iterate_phdr(match, search);
	mm_mutex_unlock(&mm_fork_page->control, MM_CONTROL_LOCK);
	return listed;
}

/* Opening a device can act on it, so only a regular file with the mapping's inode is opened. */
static long open_if_mapped(const char *path, const struct mm_mapping *mapping)
{
	struct stat st = { 0 };
	long fd;

	if (mm_syscall(SYS_newfstatat, AT_FDCWD, path, &st, 0) || !S_ISREG(st.st_mode) ||
	    st.st_ino != mapping->inode)
		return -ESTALE;
	fd = mm_syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	if (fd < 0 || (!mm_syscall(SYS_fstat, fd, &st) && st.st_ino == mapping->inode))
		return fd;
	mm_syscall(SYS_close, fd);
	return -ESTALE;
}

/* Tries the name that the loader knows, and then the path that the kernel has now. */
static long open_mapped(const struct mm_mapping *mapping, char name[PATH_MAX])
{
	long fd = name[0] ? open_if_mapped(name, mapping) : -ESTALE;
	char path[PATH_MAX];

	if (fd >= 0 || !mm_vma_path(mapping->range, path, sizeof(path)))
		return fd;
	memcpy(name, path, PATH_MAX);
	return open_if_mapped(name, mapping);
}

long mm_objects_open(uintptr_t address)
{
	struct mm_mapping mapping;
	char name[PATH_MAX] = "";
	int ret = mm_vma_find(address, &mapping);

	if (ret)
		return ret;
	is_listed(&(struct search){ mapping.range, .name = name }, false);
	return open_mapped(&mapping, name);
}

static bool is_elf(long fd)
{
	char magic[SELFMAG] = "";

	return mm_syscall(SYS_pread64, fd, magic, SELFMAG, 0) == SELFMAG &&
	       !memcmp(magic, ELFMAG, SELFMAG);
}

/*
 * An executable mapping that the loader does not list is in another namespace, or is being loaded.
 */
static bool must_be_read(const struct mm_mapping *mapping, struct search *search, bool background)
{
	char path[2];

	/* Asked anew, since the object may have been unloaded meanwhile. */
	return is_listed(search, background) ||
	       ((mapping->kind & MM_EXECUTABLE) && mm_vma_path(mapping->range, path, sizeof(path)));
}

static bool is_same_file(const struct mm_mapping *a, const struct mm_mapping *b)
{
	return a->inode == b->inode && a->device_major == b->device_major &&
	       a->device_minor == b->device_minor;
}

static bool visit(const struct mm_mapping *mapping, void *arg)
{
	bool executable = mapping->kind & MM_EXECUTABLE, listed;
	struct search search = { mapping->range };
	struct pass *pass = arg;
	char name[PATH_MAX];
	long fd;

	/* A shared mapping is no library, and closing its file would drop POSIX locks. */
	if (!(mapping->kind & MM_FILE) || is_same_file(mapping, &pass->last) || mapping->shared)
		return true;
	name[0] = '\0';
	search.name = name;
	listed = is_listed(&search, pass->background);
	if (!listed && !executable)
		return true;
	pass->last = *mapping;
	if (search.hooked)
		return true;
	fd = open_mapped(mapping, name);
	if (fd >= 0) {
		/* An executable file that is not ELF holds code that was generated at run time. */
		if (listed || is_elf(fd))
			mm_process_scan(pass->scan, (int)fd, !pass->background);
		mm_syscall(SYS_close, fd);
	} else if (must_be_read(mapping, &search, pass->background)) {
		mm_process_bypasses(name, fd == -ESTALE ? "has been replaced or deleted"
							: "cannot be read");
	} else {
		pass->changed |= mm_range_len(mapping->range) > MM_SMALL_OBJECT_SIZE;
	}
	return mm_process_kind() != MM_BYPASSING;
}

/* The loader splits a library's mapping before it lists it, which looks like an unloading. */
static void scan_all(bool background)
{
	struct mm_scan *scan = mm_scan_create();
	bool again = true;

	for (int i = 0; i < MAX_PASSES && again && mm_process_kind() != MM_BYPASSING; i++) {
		struct pass pass = { scan, background };

		if (mm_vma_scan(visit, &pass))
			mm_process_bypasses("/proc/self/maps", "cannot be read");
		again = pass.changed;
	}
	if (again)
		mm_process_bypasses("the loaded code", "changes faster than it can be scanned");
	mm_scan_destroy(scan);
}

void mm_objects_scan(void)
{
	scan_all(false);
	mm_process_scanned(0);
}

static void *run(void *unused)
{
	mm_syscall(SYS_prctl, PR_SET_NAME, "memmon-scan");
	while (mm_process_kind() == MM_SCANNING) {
		unsigned int requests = mm_process_deferred_scans();

		scan_all(true);
		/* A library that was unloaded unscanned may have mapped files past the hooks. */
		mm_vma_cache_discard();
		mm_process_scanned(requests);
	}
	lock_between_forks();
	thread_runs = false;
	if (mm_process_kind() == MM_PLAIN)
		when_plain();
	mm_mutex_unlock(&mm_fork_page->control, MM_CONTROL_LOCK);
	/* More code has come meanwhile, and the next miss starts another scan. */
	if (mm_process_kind() == MM_SCANNING)
		mm_table_flush(MM_BY_FLUSH, "code has been loaded that is yet to be scanned");
	return unused;
}

void mm_objects_scan_in_background(void (*if_plain)(void))
{
	pthread_t thread;

	when_plain = if_plain;
	if (thread_runs || atomic_exchange(&thread_runs, true))
		return;
	if (mm_thread_start(&thread, run))
		mm_process_bypasses("a large library", "cannot be scanned without a thread");
	else
		pthread_detach(thread);
}

void mm_objects_reset(void)
{
	thread_runs = false;
}

/* A ring stays mapped after its descriptor has been registered and closed. */
static bool find_ring(const struct mm_mapping *mapping, void *found)
{
	char name[sizeof(IO_URING) + 1];

	*(bool *)found = mapping->shared && !mapping->device_major && (mapping->kind & MM_FILE) &&
			 mm_vma_path(mapping->range, name, sizeof(name)) && !strcmp(name, IO_URING);
	return !*(bool *)found;
}

static bool has_ring_descriptor(void)
{
	DIR *folder = opendir("/proc/self/fd");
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

void mm_objects_find_io_uring(void)
{
	bool found = has_ring_descriptor();

	if (!found)
		mm_vma_scan(find_ring, &found);
	if (found)
		mm_process_bypasses("io_uring", "can discard memory");
}
