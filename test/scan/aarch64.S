/* SPDX-License-Identifier: BSD-2-Clause */
#include "specimens.inc"

.macro	call_is numbers:vararg
	is	\numbers
	svc	#0
.endm

#ifdef MANY
/* Three words each, so that calls straddle the ends of a read buffer in every way. */
	.rept	20000
	.cfi_startproc
	mov	x8, #215
	call_is	215
	ret
	.cfi_endproc
	.endr

/* More than the graph holds. */
	begin	huge
	.rept	30000
	add	x0, x0, x1
	.endr
	mov	x8, #233
	call_is	233
	.rept	30000
	add	x0, x0, x1
	.endr
	ret
	end
#else
	begin	ways_to_set_the_number
	mov	x8, #215
	call_is	215
	call_is	215
	mov	w8, #222
	call_is	222
	mov	x8, xzr
	call_is	0
	mov	w3, #233
	sxtw	x8, w3
	call_is	233
	ret
	end

	begin	instructions_that_keep_it
	mov	x8, #216
	str	x8, [sp]
	stp	x8, x8, [sp, #-16]!
	ldr	q8, [x0]
	ldp	d8, d9, [x0]
	ccmp	x0, #0, #8, ne
	mrs	x2, tpidr_el0
	dmb	ish
	cbz	x8, 1f
1:	call_is	216
	ret
	end

.macro	changes instruction:vararg
	mov	x8, #172
	\instruction
	call_is	unknown
.endm
	begin	computed_numbers
	.arch	armv8.1-a
	changes	add x8, x8, #43
	changes	movk x8, #215
	changes	ldr x8, [x0]
	changes	ldrsw x8, [x0, x1]
	changes	ldr x8, computed_numbers
	changes	ldp x0, x8, [sp]
	changes	ldr x0, [x8], #43
	changes	ldar w8, [x0]
	changes	stxr w8, x0, [x1]
	changes	swp x0, x8, [x1]
	changes	cas x8, x0, [x1]
	changes	fmov x8, d0
	changes	mrs x8, tpidr_el0
	mov	x0, #172
	bl	number_is_an_argument
	mov	x8, x0
	call_is	unknown
	ret
	end

	begin	other_immediate
	mov	x8, #215
	is	unknown
	svc	#1
	ret
	end

	begin	number_is_an_argument
	mov	w8, w0
	call_is	unknown, 172
	ret
	end

	begin	call_comes_first
	call_is	unknown
	ret
	end

	begin	set_before_a_loop
	mov	x19, #98
	b	1f
	.balign	16
1:	mov	x8, x19
	call_is	98
	bl	number_is_an_argument
	cbnz	x0, 1b
	ret
	end

	begin	changed_in_a_loop
	mov	x8, #172
1:	call_is	172, 215
	mov	x8, #215
	tbnz	x0, #3, 1b
	ret
	end

	begin	several_paths
	cbz	x0, 2f
	cbz	x1, 3f
	mov	x8, #172
1:	call_is	172, 215, unknown
	ret
2:	mov	x8, #215
	b	1b
3:	mov	x8, x2
	b	1b
	end

	begin	conditional_select
	mov	x2, #172
	mov	x3, #215
	csel	x8, x2, x3, eq
	call_is	172, 215
	ret
	end

	begin	set_before_a_switch
	mov	x19, #233
	br	x0
	mov	x8, x19
	call_is	233
	ret
	end

/* A case falls through to a second, which holds the call. */
	begin	switch_falls_through
	mov	x8, #215
	br	x0
	mov	x8, #172
	call_is	172, 215
	ret
	end

	begin	has_a_cold_part
	cbz	x0, cold_part
	mov	x8, #172
back:	call_is	172, 215
	ret
	end

	begin	shares_a_tail
	mov	x8, #216
	b	tail
	end

	begin	owns_the_tail
	mov	x8, #172
tail:	call_is	172, 216
	ret
	end

/* The rest has no unwind entries. First a table, and then the bytes of a call out of line. */
	.fill	16, 4, 0x02345678
	.word	0xd4000001, 0x02345678, 0xd41234a1, 0x06345678
	.byte	0, 0, 0x01, 0x00, 0x00, 0xd4, 0, 0
	mov	x8, #233
	call_is	233
	ret
	.fill	16, 4, 0
	ldr	x8, [sp, #8]
	call_is	unknown
	cmn	x0, #4095
	ret

/* A generic wrapper, which distant code may call too. */
	mov	x0, #172
	b	1f
1:	mov	x8, x0
	call_is	172, unknown
	ret

	.section .text.unlikely, "ax"
	begin	cold_part
	mov	x8, #215
	b	back
	end
	.fill	128, 4, 0

	.section .another, "ax"
	mov	x8, #197
	call_is	197
#endif
