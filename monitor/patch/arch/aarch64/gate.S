/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Calls the handler in x17 from the middle of a function, with the registers as a struct mm_call.
 * Its answer comes back in w16, and if that is true, its result in x0. The stub keeps x16, x17 and
 * x30. All else comes back unchanged, flags and vectors included, as after a system call.
 */

/* The frame: x29 and x30, the struct mm_call, the other registers. */
#define CALL 16
#define STATUS 160
#define VECTORS 176
#define FRAME (VECTORS + 32 * 16)

.macro	general pair
	\pair	x8, x0, [sp, #CALL]
	\pair	x1, x2, [sp, #CALL + 16]
	\pair	x3, x4, [sp, #CALL + 32]
	\pair	x5, x6, [sp, #CALL + 48]
	\pair	x7, x9, [sp, #CALL + 64]
	\pair	x10, x11, [sp, #CALL + 80]
	\pair	x12, x13, [sp, #CALL + 96]
	\pair	x14, x15, [sp, #CALL + 112]
.endm

/* A callee keeps only the lower halves of v8 to v15. */
.macro	vectors single
	.irp	n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
	\single	q\n, [sp, #VECTORS + 16 * \n]
	.endr
	.irp	n, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31
	\single	q\n, [sp, #VECTORS + 16 * \n]
	.endr
.endm

	.text
	.balign	16
	.globl	mm_gate
	.hidden	mm_gate
	.type	mm_gate, %function
mm_gate:
	.cfi_startproc
	/* The stub has no unwind table, so a backtrace ends here. */
	.cfi_undefined x30
	hint	#25 /* paciasp, which is a landing pad too */
	sub	sp, sp, #FRAME
	stp	x29, x30, [sp]
	mov	x29, sp
	general	stp
	stp	x18, x8, [sp, #CALL + 128]
	mrs	x9, nzcv
	mrs	x10, fpsr
	stp	x9, x10, [sp, #STATUS]
	vectors	str

	add	x0, sp, #CALL
	blr	x17
	and	w16, w0, #0xff

	vectors	ldr
	ldp	x9, x10, [sp, #STATUS]
	msr	nzcv, x9
	msr	fpsr, x10
	general	ldp
	cbz	w16, 1f
	mov	x0, x8
1:	ldp	x18, x8, [sp, #CALL + 128]
	ldp	x29, x30, [sp]
	add	sp, sp, #FRAME
	hint	#29 /* autiasp */
	ret
	.cfi_endproc
	.size	mm_gate, . - mm_gate

#include "property.inc"
