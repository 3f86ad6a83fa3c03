// SPDX-License-Identifier: BSD-2-Clause
/* Decides from an object's system calls whether it bypasses libc, and keeps the verdict. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/stat.h>

#include "libc.h"

/* The code that is scanned while the program waits: this much in all, and any that is small. */
#define FOREGROUND_SIZE (32L << 20)

_Atomic bool mm_mprotect_releases;

static _Atomic unsigned int unseen_calls, flushed_for; /* enum mm_calls */
static char bypasser[sizeof(mm_stats->bypasser)], bypass[sizeof(mm_stats->bypass)];
static _Atomic uint64_t known[2048]; /* the ELF files that have been scanned */
static _Atomic size_t known_count;
static _Atomic long scanned_size;
static _Atomic bool scanned_once;
static _Atomic unsigned int deferred, served;

enum mm_process_kind mm_process_kind(void)
{
	if (scanned_once && served != deferred)
		return MM_SCANNING;
	if (unseen_calls)
		return MM_BYPASSING;
	return scanned_once ? MM_PLAIN : MM_UNSCANNED;
}

unsigned int mm_process_unseen_calls(void)
{
	return unseen_calls;
}

void mm_process_publish(void)
{
	static _Atomic unsigned int requests;

	/* A forked child without a generation still sees its parent's statistics. */
	if (!mm_generation())
		return;
	/* Another thread may publish something newer meanwhile, which this one writes over. */
	for (unsigned int seen = requests++; seen != requests;) {
		seen = requests;
		mm_stats_process(mm_process_kind(), bypasser, bypass);
	}
}

static void copy(char *to, size_t size, const char *from)
{
	/* The end of a long path says more than its start. */
	size_t len = strlen(from), skipped = len < size ? 0 : len - size + 1;

	memcpy(to, from + skipped, len - skipped + 1);
}

/* Reports name the first call, or else one that keeps all memory from being cached. */
static bool is_worth_naming(unsigned int calls, unsigned int before)
{
	return !before || (calls & ~before & MM_CALLS_UNSEEN);
}

void mm_process_bypasses(unsigned int calls, const char *who, const char *what)
{
	if (!(calls & ~flushed_for))
		return;
	if (is_worth_naming(calls, atomic_fetch_or(&unseen_calls, calls))) {
		copy(bypasser, sizeof(bypasser), who);
		copy(bypass, sizeof(bypass), what);
	}
	/* The verdict comes first: a watch that is made after the flush must see it. */
	mm_table_flush(MM_BY_FLUSH, "code that bypasses libc has come into the process");
	flushed_for |= calls;
	mm_process_publish();
}

void mm_process_defer_scan(void)
{
	/* If an earlier scan is still due, nothing has been cached since its flush. */
	if (deferred++ != served)
		return;
	mm_table_flush(MM_BY_FLUSH, "code has been mapped that is yet to be scanned");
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
	unsigned int calls;
	const char *call; /* the one to name, or NULL */
};

void __sanitizer_set_report_path(const char *path) __attribute__((weak, visibility("default")));

static bool is_harmless(const struct mm_bypassing_call *call, const struct finding *finding)
{
	/* A sanitizer's runtime protects only its own memory that way. */
	if (call->kind == MM_CALLS_MPROTECT)
		return !mm_mprotect_releases || __sanitizer_set_report_path;
	if (call->number == SYS_brk)
		return finding->brk_is_reported;
	return mm_is_io_uring(call->number) && !mm_io_uring_is_allowed();
}

static bool find_bypassing_call(const struct mm_syscall_site *site, void *arg)
{
	const struct mm_bypassing_call *call = mm_scan_bypassing_call(site->number);
	struct finding *finding = arg;

	if (site->number == MM_UNKNOWN_SYSCALL && !finding->unknown_is_harmless)
		finding->calls |= MM_CALLS_UNKNOWN;
	if (!call || is_harmless(call, finding))
		return true;
	if (is_worth_naming(call->kind, finding->calls & ~(unsigned int)MM_CALLS_UNKNOWN))
		finding->call = call->name;
	finding->calls |= call->kind;
	return true;
}

/* UCX makes its inline brk only from its patches in libc, unless it rebinds the GOT instead. */
static bool ucx_reports_brk(const char *path)
{
	const char *mode;

	if (!mm_path_is_named(path, "libucm.so") && !mm_path_is_named(path, "libucm-"))
		return false;
	mode = getenv("UCX_MEM_MMAP_HOOK_MODE");
	return !mode || strcasecmp(mode, "reloc") != 0;
}

/* Returns the enum mm_calls of a file. `opened` is what opening it for the scan has returned. */
static unsigned int bypasses(struct mm_scan *scan, long opened, const char *path, char *what,
			     size_t size)
{
	/* Before glibc 2.34, the code for setuid() that loader.c speaks of is in libpthread. */
	struct finding finding = { .brk_is_reported = ucx_reports_brk(path),
				   .unknown_is_harmless =
					   mm_path_is_named(path, "libpthread.so.0") ||
					   mm_path_is_named(path, "libpthread-2.") };
	long ret = opened < 0 ? opened : mm_scan_run(scan, NULL, find_bypassing_call, &finding);

	if (finding.call)
		snprintf(what, size, "makes an inline %s call", finding.call);
	else if (finding.calls)
		snprintf(what, size, "makes an inline system call of unknown number");
	else if (ret)
		snprintf(what, size, ret == -ENOEXEC ? "is malformed" : "cannot be read");
	return finding.calls | (ret ? MM_CALLS_UNKNOWN : 0);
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

static bool is_known(uint64_t identity)
{
	for (size_t i = 0; i < mm_min(known_count, MM_COUNT(known)); i++)
		if (known[i] == identity)
			return true;
	return false;
}

static bool is_too_large(long size)
{
	/* Until the first scan has ended, small objects count too: there may be hundreds. */
	return scanned_size + size > FOREGROUND_SIZE &&
	       (size > MM_SMALL_CODE_SIZE || !scanned_once);
}

void mm_process_scan(struct mm_scan *scan, const struct mm_code *code, bool may_defer)
{
	long size = code->bare ? -ENOEXEC : mm_scan_open(scan, code->fd);
	bool is_elf = size >= 0 && mm_scan_has_code_in(scan, code->part);
	uint64_t identity = is_elf ? identity_of(code->fd) : 0;
	char what[sizeof(bypass)] = "";

	if (is_elf && is_known(identity))
		return;
	if (!is_elf)
		size = mm_scan_open_bare(scan, code->fd, code->part);
	if (may_defer && size > 0 && is_too_large(size)) {
		mm_process_defer_scan();
		return;
	}
	scanned_size += may_defer && size > 0 ? size : 0;
	mm_process_bypasses(bypasses(scan, size, code->path, what, sizeof(what)), code->path, what);
	if (is_elf)
		known[known_count++ % MM_COUNT(known)] = identity;
}

bool mm_process_is_harmless(int fd, struct mm_range part)
{
	struct mm_scan *scan = mm_scan_create();
	struct finding finding = { 0 };
	bool read = mm_scan_open_bare(scan, fd, part) >= 0 &&
		    !mm_scan_run(scan, NULL, find_bypassing_call, &finding);

	mm_scan_destroy(scan);
	return read && !(finding.calls & ~flushed_for);
}

bool mm_libc_file_bypasses(const char *path, char *what, size_t size)
{
	static const char *const hooked[] = { "libc.so", "libc-2.", "ld-linux", "ld-2.",
					      "libmemmon.so" };
	struct mm_scan *scan;
	bool found;
	long fd;

	for (size_t i = 0; i < MM_COUNT(hooked); i++)
		if (mm_path_is_named(path, hooked[i]))
			return false;
	fd = mm_syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	scan = mm_scan_create();
	found = bypasses(scan, mm_scan_open(scan, (int)fd), path, what, size);
	mm_scan_destroy(scan);
	if (fd >= 0)
		mm_syscall(SYS_close, fd);
	return found;
}
