// SPDX-License-Identifier: BSD-2-Clause
/* Decides from an object's system calls whether it bypasses libc, and keeps the verdict. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/stat.h>

#include "libc.h"

/* The code that is scanned while the program waits: this much in all, and any small object. */
#define FOREGROUND_SIZE (32L << 20)

enum verdict { NONE, BEING_WRITTEN, WRITTEN };

static _Atomic enum verdict verdict;
static char bypasser[sizeof(mm_stats->bypasser)], bypass[sizeof(mm_stats->bypass)];
static _Atomic uint64_t plain[512]; /* the files that were found plain */
static _Atomic size_t plain_count;
static _Atomic long scanned_size;
static _Atomic bool scanned_once;
static _Atomic unsigned int deferred, served;

enum mm_process_kind mm_process_kind(void)
{
	if (verdict != NONE)
		return MM_BYPASSING;
	if (!scanned_once)
		return MM_UNSCANNED;
	return served == deferred ? MM_PLAIN : MM_SCANNING;
}

void mm_process_publish(void)
{
	enum mm_process_kind kind;

	/* A forked child without a generation still sees its parent's statistics. */
	if (!mm_generation())
		return;
	do {
		bool written = verdict == WRITTEN;

		kind = mm_process_kind();
		mm_stats_process(kind, written ? bypasser : "", written ? bypass : "");
		if (written)
			return;
	} while (kind != mm_process_kind() || verdict == WRITTEN);
}

static void copy(char *to, size_t size, const char *from)
{
	/* The end of a long path says more than its start. */
	size_t len = strlen(from), skipped = len < size ? 0 : len - size + 1;

	memcpy(to, from + skipped, len - skipped + 1);
}

void mm_process_bypasses(const char *who, const char *what)
{
	enum verdict before = NONE;
	bool first;

	if (verdict == WRITTEN)
		return;
	first = atomic_compare_exchange_strong(&verdict, &before, BEING_WRITTEN);
	/*
	 * The verdict comes first: a watch that is made after the flush must see it. A second
	 * caller flushes too, since its code runs next.
	 */
	mm_table_flush(MM_BY_FLUSH, "code that bypasses libc has come into the process");
	if (!first)
		return;
	copy(bypasser, sizeof(bypasser), who);
	copy(bypass, sizeof(bypass), what);
	verdict = WRITTEN;
	mm_process_publish();
}

unsigned int mm_process_deferred_scans(void)
{
	return deferred;
}

void mm_process_scanned(unsigned int deferred_scans)
{
	served = deferred_scans;
	scanned_once = true;
	mm_process_publish();
}

struct finding {
	bool brk_is_reported;
	bool unknown_is_harmless;
	const char *call;
};

static bool find_bypassing_call(const struct mm_syscall_site *site, void *arg)
{
	struct finding *finding = arg;

	if (site->number == MM_UNKNOWN_SYSCALL)
		finding->call = finding->unknown_is_harmless ? finding->call : "";
	else if ((site->number != SYS_brk || !finding->brk_is_reported) &&
		 mm_scan_bypassing_call(site->number))
		finding->call = mm_scan_bypassing_call(site->number);
	/* After an unknown number, look on for a call that can be named. */
	return !finding->call || !*finding->call;
}

static bool is_named(const char *path, const char *prefix)
{
	return !strncmp(basename(path), prefix, strlen(prefix));
}

/* UCX makes its inline brk only from its patches in libc, unless it rebinds the GOT instead. */
static bool ucx_reports_brk(const char *path)
{
	const char *mode;

	if (!is_named(path, "libucm.so") && !is_named(path, "libucm-"))
		return false;
	mode = getenv("UCX_MEM_MMAP_HOOK_MODE");
	return !mode || strcasecmp(mode, "reloc") != 0;
}

/* `opened` is what mm_scan_open() has returned. */
static bool bypasses(struct mm_scan *scan, long opened, const char *path, char *what, size_t size)
{
	/* Before glibc 2.34, the code for setuid() that loader.c speaks of is in libpthread. */
	struct finding finding = { .brk_is_reported = ucx_reports_brk(path),
				   .unknown_is_harmless = is_named(path, "libpthread.so.0") ||
							  is_named(path, "libpthread-2.") };
	long ret = opened < 0 ? opened : mm_scan_run(scan, NULL, find_bypassing_call, &finding);

	if (finding.call && *finding.call)
		snprintf(what, size, "makes an inline %s call", finding.call);
	else if (finding.call)
		snprintf(what, size, "makes an inline system call of unknown number");
	else if (ret)
		snprintf(what, size, ret == -ENOEXEC ? "is malformed" : "cannot be read");
	return finding.call || ret;
}

static uint64_t mix(uint64_t hash, uint64_t part)
{
	return ((hash ^ hash >> 29) + part) * UINT64_C(0x9e3779b97f4a7c15);
}

/* A hash of which file this is and when it last changed; never 0. */
static uint64_t identity_of(int fd)
{
	struct stat st = { 0 };
	uint64_t hash;

	mm_syscall(SYS_fstat, fd, &st);
	hash = mix(mix(mix(0, st.st_dev), st.st_ino), (uint64_t)st.st_size);
	return mix(mix(hash, (uint64_t)st.st_ctim.tv_sec), (uint64_t)st.st_ctim.tv_nsec) ?: 1;
}

static bool is_known_plain(uint64_t identity)
{
	for (size_t i = 0; i < mm_min(plain_count, MM_COUNT(plain)); i++)
		if (plain[i] == identity)
			return true;
	return false;
}

static bool is_too_large(long size)
{
	/* Until the first scan has ended, small objects count too: there may be hundreds. */
	return scanned_size + size > FOREGROUND_SIZE &&
	       (size > MM_SMALL_OBJECT_SIZE || !scanned_once);
}

void mm_process_scan(struct mm_scan *scan, int fd, bool may_defer)
{
	char link[32], path[1024] = "", what[sizeof(bypass)];
	uint64_t identity;
	long size;

	if (verdict != NONE)
		return;
	identity = identity_of(fd);
	if (is_known_plain(identity))
		return;
	size = mm_scan_open(scan, fd);
	if (may_defer && size > 0 && is_too_large(size)) {
		deferred++;
		mm_table_flush(MM_BY_FLUSH, "code has been loaded that is yet to be scanned");
		mm_process_publish();
		return;
	}
	scanned_size += may_defer && size > 0 ? size : 0;
	snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
	mm_syscall(SYS_readlinkat, AT_FDCWD, link, path, sizeof(path) - 1);
	if (bypasses(scan, size, path, what, sizeof(what)))
		mm_process_bypasses(path[0] ? path : "a library", what);
	else
		plain[plain_count++ % MM_COUNT(plain)] = identity;
}

bool mm_libc_file_bypasses(const char *path, char *what, size_t size)
{
	static const char *const hooked[] = { "libc.so", "libc-2.", "ld-linux", "ld-2.",
					      "libmemmon.so" };
	struct mm_scan *scan;
	bool found;
	long fd;

	for (size_t i = 0; i < MM_COUNT(hooked); i++)
		if (is_named(path, hooked[i]))
			return false;
	fd = mm_syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	scan = mm_scan_create();
	found = bypasses(scan, mm_scan_open(scan, (int)fd), path, what, size);
	mm_scan_destroy(scan);
	if (fd >= 0)
		mm_syscall(SYS_close, fd);
	return found;
}
