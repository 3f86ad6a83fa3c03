/* SPDX-License-Identifier: BSD-2-Clause */
/* What the files of the patcher and of the code scan share. mm_cpu_*() is in each CPU's folder. */
#pragma once

#include "patch.h"
#include "vma/vma.h"

/* Decoding: arch/CPU/decode.c. Pure, so any machine can test it. */

#define MM_X86_JUMP_SIZE 5
#define MM_X86_SYSCALL_SIZE 2

enum mm_flow {
	MM_GOES_ON,
	MM_SYSCALL,
	MM_ODD_SYSCALL, /* int $0x80, sysenter, or svc with an immediate other than 0 */
	MM_JUMPS, /* to `target` */
	MM_MAY_JUMP, /* to `target` */
	MM_CALLS, /* `target`, or through a pointer */
	MM_JUMPS_ANYWHERE,
	MM_STOPS, /* returns or traps */
};

struct mm_instruction {
	size_t size;
	enum mm_flow flow;
	bool is_nop;
	bool movable; /* never a call: an exception could not unwind through the stub */
	bool is_relative;
	uintptr_t target; /* of a relative branch or operand */
	bool changes_arguments; /* may write a register of the first three */
	size_t offset_at; /* x86-64: where the 32-bit distance to the target is; 0 if shorter */
};

bool mm_decode(const uint8_t *code, size_t available, uintptr_t address,
	       struct mm_instruction *instruction);

/* Faster, but only `size`, `flow` and `is_nop` are valid, and `target` for a direct branch. */
bool mm_decode_flow(const uint8_t *code, size_t available, uintptr_t address,
		    struct mm_instruction *instruction);

/* Planning a patch: flow.c, and arch/CPU/plan.c and emit.c. Pure. */

#define MM_MAX_STUB 256
#define MM_MAX_JUMP 8

/* Decodes the original instruction at an offset in the function. */
bool mm_flow_decode(const struct mm_function *function, size_t at, struct mm_instruction *out);

/*
 * Checks that no branch or operand of the function refers to the offsets from `first` to `last`.
 * Returns NULL or the reason for failing, as the other planning functions do.
 */
const char *mm_flow_check(const struct mm_function *function, size_t first, size_t last,
			  bool tables_matter);

/* Fills in the site for the instruction at an offset. */
typedef const char *mm_site_chooser(const struct mm_function *function, size_t at,
				    struct mm_site *site);

/* Plans a site for each system call. */
const char *mm_flow_syscalls(const struct mm_function *function, mm_site_chooser *choose,
			     struct mm_plan *plan);

/*
 * Plans one site that a call passes with its arguments in place, unless it returns at once. If it
 * can, it leaves the first `spared` bytes alone: UCX may come later, and gives up on a function
 * with a jump there.
 */
const char *mm_flow_entry(const struct mm_function *function, mm_site_chooser *choose,
			  size_t spared, struct mm_plan *plan);

/* How far a jump, and so a stub, can be from the instruction that it replaces. */
extern const size_t mm_cpu_reach;

/* Chooses the instructions to replace. */
const char *mm_cpu_plan(const struct mm_function *function, enum mm_point point,
			struct mm_plan *plan);

/* Where another patcher's jump at the start of this code leads, or 0. */
uintptr_t mm_cpu_follow(const uint8_t *code, size_t size, uintptr_t address);

/*
 * Write the stub for a site, as it must read at the address `at`, and the jump to it.
 * They return the size written; 0 if something is out of reach from there.
 */
size_t mm_cpu_stub(uint8_t out[MM_MAX_STUB], uintptr_t at, const struct mm_function *function,
		   const struct mm_site *site, enum mm_point point, mm_handler *handler);
size_t mm_cpu_jump(uint8_t out[MM_MAX_JUMP], uintptr_t from, uintptr_t to);

/* The unwind table, for extent.c in memory and elf.c in a file. */

#define MM_UNWIND_FORMAT 0x3b031b01 /* version 1, then the three encodings that linkers use */

/* .eh_frame_hdr, in that format. Its table of entries follows. */
struct mm_unwind_header {
	uint32_t format;
	int32_t frames;
	uint32_t count;
};

/* Both are relative to the header. */
struct mm_unwind_entry {
	int32_t function, fde;
};

/* The start of a frame description entry, where its addresses have the usual encoding. */
struct mm_fde {
	uint32_t length;
	uint32_t cie; /* the distance back from this field */
	int32_t start; /* relative to this field */
	uint32_t size;
};

/* The size of the function at `start`, from its entry at `address`; 0 for an unusual encoding. */
static inline size_t mm_fde_size(const struct mm_fde *fde, uintptr_t address, uintptr_t start)
{
	uintptr_t field = address + offsetof(struct mm_fde, start);

	return field + (uintptr_t)fde->start == start ? fde->size : 0;
}

/* Patching the running program. */

/* gate.S: a stub calls this, and it calls the handler. Not for C to call. */
void mm_gate(void);

/* The protection that the pages around this code have, and must get back after being written. */
int mm_cpu_protection(uintptr_t code, struct mm_range pages);

/* Whether mm_cpu_store() can replace this instruction. If not, its page must be replaced. */
bool mm_cpu_can_store(const uint8_t *where);

/*
 * Stores a jump in a writable page so that no thread runs half of it. `sync` makes every thread
 * fetch code anew.
 */
void mm_cpu_store(uint8_t *where, const uint8_t *jump, void (*sync)(void));

/* extent.c: the size of the function that starts here, from the unwind table; or 0. */
size_t mm_extent(uintptr_t function);

/* origin.c: a loaded object's code as it was before anybody patched it, until the next call. */
const uint8_t *mm_origin(struct mm_range code);

/* Maps the pages around that code once more from its file, private and writable; or NULL. */
uint8_t *mm_origin_map(struct mm_range code);

/*
 * stubs.c: executable memory within a jump's reach of the patched code; it is never freed.
 * mm_stubs_reserve() returns the next stub's address, with room for MM_MAX_STUB bytes; or 0.
 */
uintptr_t mm_stubs_reserve(uintptr_t near);
int mm_stubs_commit(uintptr_t at, const uint8_t *stub, size_t size);

/* The code scan's view of an ELF file: elf.c. Addresses are the file's own. */

#define MM_MAX_SEGMENTS 64
#define MM_BLOCK_SIZE 4096UL
#define MM_CACHED_BLOCKS 16

struct mm_elf {
	int fd;
	int error; /* the first; once it is set, every read fails */
	size_t base; /* where in the descriptor's file offsets count from */
	size_t file_size;
	Elf64_Ehdr header;
	size_t segment_count;
	Elf64_Phdr segments[MM_MAX_SEGMENTS]; /* PT_LOAD only */
	uintptr_t unwind_header; /* .eh_frame_hdr */
	size_t function_count; /* in its table; 0 without one, and SIZE_MAX until that is read */
	bool searched_for_callers;
	struct mm_cached_block {
		size_t end; /* its file offset plus MM_BLOCK_SIZE; 0 if unused */
		size_t last_use;
	} cached[MM_CACHED_BLOCKS];
	size_t uses;
	uint8_t blocks[MM_CACHED_BLOCKS][MM_BLOCK_SIZE];
};

/* For both, `elf` must be zeroed, up to `blocks`. The second takes bare code for one segment. */
int mm_elf_open(struct mm_elf *elf, int fd);
void mm_elf_open_bare(struct mm_elf *elf, int fd, struct mm_range part);
bool mm_elf_read(struct mm_elf *elf, uintptr_t address, void *out, size_t size);

/* The executable segment around an address, or an empty range. */
struct mm_range mm_elf_code_segment(const struct mm_elf *elf, uintptr_t address);

/* Steps through the executable sections; in a file that has none, the executable segments. */
struct mm_code_cursor {
	size_t section, segment, total_size;
	struct mm_range code;
};

bool mm_elf_next_code(struct mm_elf *elf, struct mm_code_cursor *cursor);

/*
 * The last function in the unwind table that starts at or before an address; it may also end
 * before it. `next` is the start of the one after, or UINTPTR_MAX.
 */
struct mm_range mm_elf_function(struct mm_elf *elf, uintptr_t address, uintptr_t *next);

/* What the code scan knows of a CPU: arch/CPU/scan.c. Pure. */

struct mm_cpu_traits {
	uint16_t machine; /* e_machine */
	size_t alignment, longest; /* of an instruction */
	size_t syscall_size;
	unsigned int number_register;
	uint32_t argument_registers; /* of a function, as a mask */
};

extern const struct mm_cpu_traits mm_cpu;

/* The offset of the first bytes that read as a system call instruction, or `size`. */
size_t mm_cpu_find_syscall(const uint8_t *code, size_t size);

/*
 * The constant below 512 that these bytes would move to a register, if they were an instruction;
 * else -1. Decodes nothing.
 */
long mm_cpu_small_constant(const uint8_t *code, size_t available, unsigned int *reg);

/* Where these bytes would lead if they were a direct jump or call; else 0. Decodes nothing. */
uintptr_t mm_cpu_branch_target(const uint8_t *code, size_t available, uintptr_t address);

/* Whether these bytes may be an instruction that computes `target`. Decodes nothing. */
bool mm_cpu_may_take_address(const uint8_t *code, size_t available, uintptr_t address,
			     uintptr_t target);

/* Whether these bytes are an instruction that programs do not use beside a system call. */
bool mm_cpu_is_implausible(const uint8_t *code, size_t available);

/* What the low 32 bits of a register hold after an instruction. All zero means unknown. */
struct mm_value {
	uint32_t registers; /* what one of these held before it, as a mask */
	bool is_constant;
	uint32_t constant;
};

struct mm_value mm_cpu_value(const uint8_t *code, size_t available, unsigned int reg);

/* The control flow graph around a system call, which gives its numbers: graph.c. */

#define MM_MAX_NUMBERS 16

struct mm_numbers {
	uintptr_t address; /* of the instruction, with its prefixes */
	bool unknown; /* on some path */
	size_t count;
	uint32_t values[MM_MAX_NUMBERS];
	uintptr_t entry; /* if not 0, it is also what callers of this address pass in `argument` */
	unsigned int argument;
};

struct mm_graph;

/* A graph's work is limited in proportion to the file's size; then every number is unknown. */
struct mm_graph *mm_graph_create(struct mm_elf *elf);
void mm_graph_destroy(struct mm_graph *graph);

/*
 * Finds the numbers of the system call whose bytes are at `match` in the section `code`. Returns
 * false if the bytes are part of another instruction. `hint` is 0, or an address shortly before
 * them to decode from if nothing else leads there.
 */
bool mm_graph_numbers(struct mm_graph *graph, struct mm_range code, uintptr_t match, uintptr_t hint,
		      struct mm_numbers *numbers);

/* Adds the values that a register has at the call or jump at an address. */
void mm_graph_argument(struct mm_graph *graph, struct mm_range code, uintptr_t address,
		       unsigned int reg, struct mm_numbers *numbers);

/* callers.c: adds the numbers that come by `numbers->entry`, from the section `code`. */
void mm_callers_numbers(struct mm_graph *graph, struct mm_elf *elf, struct mm_range code,
			struct mm_numbers *numbers);
