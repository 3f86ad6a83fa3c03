/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Calls a handler from the middle of a function. The handler's address is on the stack, above the
 * return address. It gets the registers as a struct mm_call, and all but rax come back unchanged.
 * The zero flag is clear if it returned true.
 */
#include <cet.h>

#define GENERAL 9
#define VECTORS 16

	.text
	.globl	mm_gate
	.hidden	mm_gate
	.type	mm_gate, @function
mm_gate:
	.cfi_startproc
	/* The stub has no unwind table, so a backtrace ends here. */
	.cfi_undefined rip
	_CET_ENDBR
	push	%rbp
	mov	%rsp, %rbp
	.irp	register, r11, rcx, r9, r8, r10, rdx, rsi, rdi, rax
	push	%\register
	.endr
	mov	%rsp, %rdi
	and	$-16, %rsp
	sub	$16 * VECTORS, %rsp
	.irp	n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
	movaps	%xmm\n, 16 * \n(%rsp)
	.endr
	call	*16(%rbp)
	test	%al, %al
	.irp	n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
	movaps	16 * \n(%rsp), %xmm\n
	.endr
	lea	-8 * GENERAL(%rbp), %rsp
	.irp	register, rax, rdi, rsi, rdx, r10, r8, r9, rcx, r11
	pop	%\register
	.endr
	pop	%rbp
	ret
	.cfi_endproc
	.size	mm_gate, . - mm_gate

	.section .note.GNU-stack, "", @progbits
