// SPDX-License-Identifier: BSD-2-Clause
/*
 * Whether pages of code are guarded by branch target identification, which mprotect() would take
 * away. Only /proc/self/smaps tells, and reading that walks the page tables; so this reads the
 * object's GNU property note, as the loader does.
 */
#include <sys/auxv.h>
#include <sys/mman.h>

#include "a64.h"
#include "patch/internal.h"

/* glibc 2.28 lacks PROT_BTI, HWCAP2_BTI, PT_GNU_PROPERTY and the property's constants. */
#define PROTECT_BTI 0x10
#define CPU_HAS_BTI (1UL << 17)
#define PROPERTY_SEGMENT 0x6474e553
#define FEATURES_PROPERTY 0xc0000000
#define FEATURE_BTI 1

struct property {
	uint32_t type, size, value;
};

static bool is_marked(const struct dl_phdr_info *object)
{
	struct mm_range note = mm_segment(object, PROPERTY_SEGMENT, 0);
	uintptr_t at = note.start + sizeof(ElfW(Nhdr)) + sizeof("GNU");

	while (at + sizeof(struct property) <= note.end) {
		const struct property *property = (const void *)at;

		if (property->type == FEATURES_PROPERTY)
			return property->value & FEATURE_BTI;
		at = mm_range_round(at, offsetof(struct property, value) + property->size, 8).end;
	}
	return false;
}

/*
 * UCX and Open MPI write over landing pads, and their mprotect() lifts the guard. Putting it back
 * would kill the next caller. memmon's branches and a debugger's traps leave it as it was.
 */
static bool has_no_foreign_patch(struct mm_range code)
{
	const uint8_t *original = mm_origin(code);
	bool ours = original;

	for (size_t at = 0; ours && at + A64_SIZE <= mm_range_len(code); at += A64_SIZE) {
		uint32_t was = a64_word(original + at),
			 is = *(volatile uint32_t *)(code.start + at);

		ours = is == was || a64_is_brk(is) || (a64_is_b(is) && !a64_is_landing_pad(was));
	}
	return ours;
}

int mm_cpu_protection(uintptr_t code, struct mm_range pages)
{
	struct dl_phdr_info object;
	bool guarded =
		(getauxval(AT_HWCAP2) & CPU_HAS_BTI) && mm_segment_owner(code, &object) &&
		is_marked(&object) &&
		has_no_foreign_patch(mm_range_clip(pages, mm_segment(&object, PT_LOAD, code)));

	return PROT_READ | PROT_EXEC | (guarded ? PROTECT_BTI : 0);
}
