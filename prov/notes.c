// SPDX-License-Identifier: BSD-2-Clause
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "state.h"

/* A sample of VmPin reads /proc, so after a first burst there are ten a second at most. */
#define SAMPLE_BURST 128
#define SAMPLE_PERIOD (100 * MM_MILLISECOND)
/* The share of the peak that may be registered without a sample. */
#define SAMPLE_SHARE 32

const void *mm_note_libfabric(const void *base, const char *path, uint32_t version)
{
	/* This does not publish the record, so that a memmon that is off holds no descriptor. */
	struct mm_notes *notes = mm_notes(mm_record_peek());
	uintptr_t earlier = 0;

	/* A forked child must not write in its parent's record. */
	if (!notes->claimed_by && mm_record_peek()->pid)
		notes = mm_notes(memmon_private_record());
	if (!atomic_compare_exchange_strong(&notes->claimed_by, &earlier, (uintptr_t)base))
		return (const void *)earlier;
	snprintf(notes->libfabric, sizeof(notes->libfabric), "%s", path);
	notes->libfabric_version = version;
	return NULL;
}

void mm_note_why(enum mm_why why, const char *words)
{
	struct mm_notes *notes = mm_notes(memmon_private_record());
	bool is_safe = mm_meanings[notes->why].verdict < MM_UNVERIFIED;

	if (notes->why > MM_WHY_MONITOR && why != MM_WHY_SECOND_LIBFABRIC &&
	    !(why == MM_WHY_BAD_SETTING && is_safe))
		return;
	snprintf(notes->words, sizeof(notes->words), "%s", words);
	notes->why = why;
}

/* Unlike open() and read(), syscall() is no cancellation point. */
static uint64_t read_vm_pin(void)
{
	long fd = syscall(SYS_openat, AT_FDCWD, "/proc/self/status", O_RDONLY | O_CLOEXEC);
	char status[4096] = "";
	const char *line;

	if (fd < 0)
		return 0;
	syscall(SYS_read, fd, status, sizeof(status) - 1);
	syscall(SYS_close, fd);
	line = strstr(status, "\nVmPin:");
	return line ? 1024 * strtoull(line + strlen("\nVmPin:"), NULL, 10) : 0;
}

void mm_note_pinned(void)
{
	struct mm_record *record = mm_record_peek();
	int saved_errno = errno;
	uint64_t bytes, peak;

	if (record->pid != getpid())
		return;
	bytes = read_vm_pin();
	peak = record->vm_pin;
	while (bytes > peak && !atomic_compare_exchange_weak(&record->vm_pin, &peak, bytes))
		;
	record->pinned_limit = mm_memlock_limit();
	errno = saved_errno;
}

void mm_note_registered(size_t len)
{
	static _Atomic uint64_t unsampled;
	/* The time up to which samples are paid for. */
	static _Atomic long spent;
	long now = mm_time(CLOCK_MONOTONIC_COARSE), earliest = now - SAMPLE_BURST * SAMPLE_PERIOD;
	long from = mm_read_once(&spent);

	if (from > now ||
	    atomic_fetch_add(&unsampled, len) + len < mm_record_peek()->vm_pin / SAMPLE_SHARE)
		return;
	spent = (from && from > earliest ? from : earliest) + SAMPLE_PERIOD;
	unsampled = 0;
	mm_note_pinned();
}
