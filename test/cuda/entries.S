/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The stand-in driver's functions that free. They begin in the two ways that UCX's relocator
 * expects of real ones: by comparing a global with a constant, or by building a frame first.
 * With UNFIT, cuMemFree_v2() begins in a way that cannot be patched.
 */
#define DEINITIALIZED 4

#ifdef __x86_64__
.macro	compare_first
	cmpl	$0x321cba00, state(%rip)
	je	1f
	jmp	standin_release
1:	mov	$DEINITIALIZED, %eax
	ret
.endm

.macro	frame_first
	push	%rbp
	mov	%rsp, %rbp
	push	%r12
	push	%rbx
	sub	$0x100, %rsp
	cmpl	$0x321cba00, state(%rip)
	leave
	jne	standin_release
	mov	$DEINITIALIZED, %eax
	ret
.endm

.macro	unfit
	test	%rdi, %rdi
	jz	2f
2:	compare_first
.endm
#else
.macro	compare_first
	adrp	x2, state
	ldr	w2, [x2, :lo12:state]
	mov	w3, #0xba00
	movk	w3, #0x321c, lsl #16
	cmp	w2, w3
	b.ne	standin_release
	mov	w0, #DEINITIALIZED
	ret
.endm

.macro	frame_first
	stp	x29, x30, [sp, #-32]!
	mov	x29, sp
	stp	x19, x20, [sp, #16]
	mov	x19, x0
	mov	x20, x1
	ldp	x19, x20, [sp, #16]
	ldp	x29, x30, [sp], #32
	compare_first
.endm

.macro	unfit
	prfm	pldl1keep, state
	compare_first
.endm
#endif

.macro	entry name, body
	.globl	\name
	.type	\name, %function
	.balign	16
\name:
	.cfi_startproc
	\body
	.cfi_endproc
	.size	\name, . - \name
.endm

	.text
#ifdef UNFIT
	entry	cuMemFree_v2, unfit
#else
	entry	cuMemFree_v2, frame_first
#endif
	.irp	name, cuMemFree, cuMemFreeHost, cuMemFreeAsync, cuIpcCloseMemHandle, inner_free
	entry	\name, compare_first
	.endr
	.irp	name, cuMemFreeAsync_ptsz, cuMemUnmap, cuCtxDestroy_v2, inner_free_async_ptsz
	entry	\name, frame_first
	.endr
	.irp	name, cuDevicePrimaryCtxReset_v2, cuDevicePrimaryCtxRelease_v2
	entry	\name, compare_first
	.endr
	.hidden	inner_free, inner_free_async_ptsz, standin_release

	.data
	.balign	4
state:	.long	0

	.section .note.GNU-stack, "", %progbits
