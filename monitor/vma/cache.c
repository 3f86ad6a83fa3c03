// SPDX-License-Identifier: BSD-2-Clause
#include "sketch.h"

#include <fcntl.h>
#include <inttypes.h>
#include <link.h>
#include <stdio.h>

#include "base/base.h"

#define RECENT 64
#define FIRST_CAPACITY 512

/* What the last scan found, in rising order. */
static struct {
	struct mm_mapping *mappings;
	size_t count, capacity;
	unsigned long long libraries_added;
	unsigned long notes; /* those made before it began */
	bool complete;
} known;

/* A ring that hooks write. A slot's ticket is 0 while it changes, and then says whose it is. */
static struct {
	_Atomic unsigned long ticket;
	_Atomic uintptr_t start, end;
} recent[RECENT];
static _Atomic unsigned long notes;

void mm_sketch_note(struct mm_range mapped)
{
	unsigned long ticket = ++notes;

	/* A writer that is lapped tears the slot, and the ring's overflow has then forced a scan.
	 */
	recent[ticket % RECENT].ticket = 0;
	recent[ticket % RECENT].start = mapped.start;
	recent[ticket % RECENT].end = mapped.end;
	recent[ticket % RECENT].ticket = ticket;
}

void mm_sketch_discard(void)
{
	known.complete = false;
}

static bool grow(void)
{
	size_t capacity = known.capacity ? 2 * known.capacity : FIRST_CAPACITY;
	struct mm_mapping *larger = mm_map(capacity * sizeof(*larger));

	if (!larger)
		return false;
	for (size_t i = 0; i < known.count; i++)
		larger[i] = known.mappings[i];
	if (known.mappings)
		mm_syscall(SYS_munmap, known.mappings, known.capacity * sizeof(*larger));
	known.mappings = larger;
	known.capacity = capacity;
	return true;
}

static bool remember(const struct mm_mapping *mapping, void *full)
{
	if (mapping->kind & MM_PRIVATE)
		return true;
	*(bool *)full = known.count == known.capacity && !grow();
	if (!*(bool *)full)
		known.mappings[known.count++] = *mapping;
	return !*(bool *)full;
}

static int read_additions(struct dl_phdr_info *object, size_t size, void *added)
{
	*(unsigned long long *)added = object->dlpi_adds;
	return 1;
}

/* The loader maps files past every hook, but counts them. */
static unsigned long long libraries_added(void)
{
	unsigned long long added = 0;

	dl_iterate_phdr(read_additions, &added);
	return added;
}

static bool rescan(void)
{
	bool full = false;

	known.count = 0;
	known.notes = notes;
	known.libraries_added = libraries_added();
	known.complete = !mm_maps_scan(remember, &full) && !full;
	return known.complete;
}

static const struct mm_mapping *known_overlap(struct mm_range pages)
{
	size_t low = 0, high = known.count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (known.mappings[middle].range.end <= pages.start)
			low = middle + 1;
		else
			high = middle;
	}
	return low < known.count && known.mappings[low].range.start < pages.end
		       ? &known.mappings[low]
		       : NULL;
}

/*
 * Finds the newest range that overlaps the pages and may hold something else than
 * private memory.
 */
static bool suspect(struct mm_range pages, struct mm_mapping *mapping)
{
	const struct mm_mapping *old = known_overlap(pages);

	for (unsigned long ticket = notes; ticket != known.notes; ticket--) {
		bool whole = recent[ticket % RECENT].ticket == ticket;

		*mapping = (struct mm_mapping){ .range = { recent[ticket % RECENT].start,
							   recent[ticket % RECENT].end } };
		if (!whole || recent[ticket % RECENT].ticket != ticket)
			mapping->range = MM_EVERYTHING;
		if (mm_range_overlaps(mapping->range, pages))
			return true;
	}
	if (old)
		*mapping = *old;
	return old;
}

/* A mapping of a file, with exactly these bounds, has a link that names the file. */
static bool confirm(struct mm_mapping *mapping)
{
	char path[80], name[96] = "";

	snprintf(path, sizeof(path), "/proc/self/map_files/%" PRIxPTR "-%" PRIxPTR,
		 mapping->range.start, mapping->range.end);
	if (mm_syscall(SYS_readlinkat, AT_FDCWD, path, name, sizeof(name) - 1) <= 0)
		return false;
	/* The link gives no offset, so a segment may have been attached anywhere below. */
	*mapping = (struct mm_mapping){ .range = mapping->range, .inode = 1, .offset = UINT64_MAX };
	mapping->kind = mm_maps_kind(mapping, name);
	return true;
}

/* Whether a transparent huge page could be what lies at this edge of a buffer. */
static bool could_be_huge(struct mm_range block)
{
	unsigned char resident[512] = { 0 };
	size_t len = mm_min(mm_range_len(block), sizeof(resident) * mm_page_size);
	struct mm_mapping other;

	if (suspect(block, &other) || mm_syscall(SYS_mincore, block.start, len, resident))
		return false;
	for (size_t i = 0; i < len / mm_page_size; i++)
		if (!(resident[i] & 1))
			return false;
	return true;
}

static struct mm_range likely_bounds(struct mm_range pages)
{
	size_t huge = mm_maps_huge_page();
	struct mm_range first, last;

	if (!huge)
		return pages;
	first = mm_range_round(pages.start, 1, huge);
	last = mm_range_round(pages.end - 1, 1, huge);
	if (first.start != last.start)
		return (struct mm_range){ could_be_huge(first) ? first.start : pages.start,
					  could_be_huge(last) ? last.end : pages.end };
	return could_be_huge(first) ? first : pages;
}

bool mm_sketch_guess(struct mm_range pages, struct mm_mapping *mapping, bool *guessed)
{
	bool fresh = !known.complete || known.libraries_added != libraries_added();

	if (fresh && !rescan())
		return false;
	while (suspect(pages, mapping)) {
		if (mm_range_contains(mapping->range, pages) && confirm(mapping))
			return true;
		if (fresh || !rescan())
			return false;
		fresh = true;
	}
	/* With no flags this does nothing, but fails if a page is unmapped. */
	if (mm_syscall(SYS_msync, pages.start, mm_range_len(pages), 0))
		return false;
	*mapping = (struct mm_mapping){ .range = likely_bounds(pages), .kind = MM_PRIVATE };
	*guessed = true;
	return true;
}
