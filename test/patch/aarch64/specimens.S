/* SPDX-License-Identifier: BSD-2-Clause */
/* The library is marked for BTI, so a call that misses a landing pad is fatal. */
#include "../specimens.inc"

#define BTI_C hint #34
#define NO_SITE "does not begin with an instruction"
#define AS_DATA "as data"

/* An entry's site is the first instruction that changes an argument or branches. */
.macro	entry name
	begin	\name
	BTI_C
.endm

	entry	plain
9:	add	x0, x0, x1
	ret
	end	plain, ENTRY

/* The first sixteen bytes are left for UCX. */
.macro	signed name, sign, authenticate
	begin	\name
	hint	#\sign
	stp	x29, x30, [sp, #-16]!
	mov	x29, sp
	mov	x16, x1
9:	mov	x17, x2
	add	x0, x16, x17
	ldp	x29, x30, [sp], #16
	hint	#\authenticate
	ret
	end	\name, ENTRY
.endm
	signed	signed_with_key_a, 25, 29
	signed	signed_with_key_b, 27, 31

	entry	load_global
9:	adrp	x1, variable
	ldr	x0, [x1, :lo12:variable]
	ret
	end	load_global, ENTRY

	entry	address_of_global
9:	adr	x0, variable + 3
	ret
	end	address_of_global, ENTRY

	entry	address_behind
9:	adr	x0, . - 64
	ret
	end	address_behind, ENTRY

.macro	literal name, instruction, register
	entry	\name
9:	\instruction \register, variable
	ret
	end	\name, ENTRY
.endm
	literal	literal_w, ldr, w0
	literal	literal_x, ldr, x0
	literal	literal_signed, ldrsw, x0

.macro	vector_literal kind
	entry	literal_\kind
	mov	x16, x1
9:	ldr	\kind\()3, variable
	mov	x0, v3.d[0]
	mov	x1, v3.d[1]
	add	x0, x0, x1
	add	x0, x0, x16
	ret
	end	literal_\kind, ENTRY
.endm
	vector_literal s
	vector_literal d
	vector_literal q

elsewhere:
	add	x0, x0, #3
	ret

	entry	only_a_branch
9:	b	elsewhere
	end	only_a_branch, ENTRY

	entry	only_a_return
9:	ret
	end	only_a_return, ENTRY

/* The flags are live across the handler. */
.macro	conditional name, instruction:vararg
	entry	\name
	cmp	x0, x1
9:	\instruction elsewhere
	mov	x0, x2
	ret
	end	\name, ENTRY
.endm
	conditional branch_if_less, b.lt
	conditional branch_if_equal, b.eq
	conditional branch_if_zero, cbz x0,
	conditional branch_unless_zero, cbnz w0,
	conditional branch_if_bit_clear, tbz x0, #1,
	conditional branch_if_high_bit_set, tbnz x0, #63,

	entry	loop_to_site
9:	add	x0, x0, #1
	tbnz	x0, #0, 9b
	ret
	end	loop_to_site, ENTRY, "leads into the code"

	entry	prefetch_first
9:	prfm	pldl1keep, variable
	ret
	end	prefetch_first, ENTRY, NO_SITE

/* The callee would return to the stub, so the site comes before the call. */
	entry	call_early
9:	mov	x9, x30
	bl	elsewhere
	mov	x30, x9
	ret
	end	call_early, ENTRY

.macro	getppid
	mov	x8, #SYS_getppid
9:	svc	#0
.endm

	entry	wrapper
	getppid
	ret
	end	wrapper, SYSCALLS

	entry	two_calls
	mov	x8, #SYS_getppid
	cbz	x0, 1f
9:	svc	#0
	ret
1:	svc	#0
	add	x0, x0, #1
	ret
	end	two_calls, SYSCALLS

/* A system call keeps all of these, so code after one may rely on them. */
#define SCRATCH 3, 4, 5, 6, 7, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18
#define HIGH_VECTORS 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31
	entry	live_registers
	.irp	n, 0, 1, 2, 3, 4, 5, 6, 7, HIGH_VECTORS
	add	x9, x0, #\n
	dup	v\n\().2d, x9
	.endr
	.irp	n, 8, 9, 10, 11, 12, 13, 14, 15
	mov	v\n\().d[1], x0
	.endr
	.irp	n, SCRATCH
	add	x\n, x0, #\n
	.endr
	msr	fpsr, xzr
	cmp	x0, x1
	getppid
	.irp	n, 1, 2, 8, SCRATCH
	add	x0, x0, x\n, lsl #\n
	.endr
	.irp	register, nzcv, fpsr
	mrs	x9, \register
	add	x0, x0, x9
	.endr
	.irp	n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, HIGH_VECTORS
	mov	x9, v\n\().d[1]
	add	x0, x0, x9, lsl #\n
	.endr
	ret
	end	live_registers, SYSCALLS

/* The first call could be patched, but the second is a constant. */
	entry	constant_like_a_call
	getppid
	ldr	w1, 1f
	add	x0, x0, x1
	ret
1:	svc	#0
	end	constant_like_a_call, SYSCALLS, AS_DATA

	entry	five_calls
	.rept	5
	getppid
	.endr
	ret
	end	five_calls, SYSCALLS, "too many"

	entry	no_call
9:	ret
	end	no_call, SYSCALLS, "no system call"

/* A site of each kind in each word of a cache line, and on either side of any page's end. */
.macro	placed name, unit, offset
	.balign	\unit
	.fill	\offset, 1, 0
	entry	\name\()_call
	getppid
	ret
	end	\name\()_call, SYSCALLS
	.balign	\unit
	.fill	\offset, 1, 0
	entry	\name\()_entry
9:	add	x0, x0, x1
	ret
	end	\name\()_entry, ENTRY
.endm
	.irp	word, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
	placed	aligned_\word, 64, 4*\word
	.endr
	.irp	before, 4, 8, 12
	placed	page_end_\before, 65536, 65536-\before
	.endr

/* Room for any other patcher's jump, and a neighbour on the same page. */
	entry	roomy
	getppid
	.rept	8
	nop
	.endr
	ret
	end	roomy, SYSCALLS

	entry	neighbour
	getppid
	ret
	end	neighbour, SYSCALLS

	entry	specimen_scramble
	.irp	n, 0, 1, 2, 8, SCRATCH
	mov	x\n, #-77
	.endr
	.irp	n, 0, 1, 2, 3, 4, 5, 6, 7, HIGH_VECTORS
	movi	v\n\().16b, #77
	.endr
	.irp	n, 8, 9, 10, 11, 12, 13, 14, 15
	mov	v\n\().d[1], x0
	.endr
	mov	x0, #1
	msr	fpsr, x0
	ret

#include "patch/arch/aarch64/property.inc"
