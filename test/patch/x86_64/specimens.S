/* SPDX-License-Identifier: BSD-2-Clause */
#include "../specimens.inc"

#define NO_SITE "does not begin with an instruction"
#define NO_SITE_BEFORE "no instruction before its system call"
#define ENTERED "leads into the code"

	begin	plain
9:	lea	0x1234(%rdi, %rsi), %rax
	ret
	end	plain, ENTRY

	begin	landing_pad
	endbr64
9:	lea	0x1234(%rdi, %rdx), %rax
	ret
	end	landing_pad, ENTRY

/* The first twelve bytes are left for UCX. */
	begin	long_prologue
	push	%rbp
	mov	%rsp, %rbp
	sub	$0x100, %rsp
	push	%rbx
9:	mov	$1, %eax
	lea	0x1234(%rax, %rdi), %rax
	leave
	ret
	end	long_prologue, ENTRY

	begin	load_global
9:	mov	variable(%rip), %rax
	ret
	end	load_global, ENTRY

	begin	address_of_global
9:	lea	variable(%rip), %rax
	ret
	end	address_of_global, ENTRY

	begin	vector_load_global
9:	pshufd	$0xe1, variable(%rip), %xmm0
	movd	%xmm0, %eax
	ret
	end	vector_load_global, ENTRY

/* An immediate follows the distance, which counts from the end of the whole instruction. */
.macro	compare name, instruction, value
	begin	\name
9:	\instruction $\value, variable(%rip)
	je	1f
	lea	1(%rsi), %rax
	ret
1:	lea	2(%rdx), %rax
	ret
	end	\name, ENTRY
.endm
	compare	compare_global_imm8, cmpq, 7
	compare	compare_global_imm16, cmpw, 0x4321
	compare	compare_global_imm32, cmpl, 0x7654321

/* No input of the tests takes this way out. */
	begin	compare_and_bail_out
	cmpl	$0x321cba00, variable(%rip)
	je	1f
9:	lea	0x1234(%rdi), %rax
	ret
1:	mov	$4, %eax
	ret
	end	compare_and_bail_out, ENTRY

/* Here the other way does work, so it must be seen too. */
	begin	compare_and_work
9:	cmpl	$0x7654321, variable(%rip)
	je	1f
	lea	0x1234(%rdi), %rax
	ret
1:	jmp	elsewhere
	end	compare_and_work, ENTRY

	begin	store_global_immediate
9:	movl	$0x1234, variable(%rip)
	inc	%edi
	mov	variable(%rip), %rax
	ret
	end	store_global_immediate, ENTRY

	begin	flags_and_red_zone
	push	%rdx
	pop	%r11
	cmp	%esi, %edi
	mov	%edi, %ecx
	mov	%esi, %r8d
	push	%r8
	pop	%rax
9:	mov	$0, %eax
	mov	-8(%rsp), %rax
	adc	%rcx, %rax
	add	%r11, %rax
	ret
	end	flags_and_red_zone, ENTRY

elsewhere:
	lea	3(%rdi), %rax
	ret

/* Nothing but a jump. */
	begin	five_bytes
9:	.byte	0xe9
	.long	elsewhere - . - 4
	end	five_bytes, ENTRY

	begin	jump_through_global
9:	jmp	*pointer_to_elsewhere(%rip)
	end	jump_through_global, ENTRY
	.pushsection .data
pointer_to_elsewhere:
	.quad	elsewhere
	.popsection

	begin	conditional_branch
	cmp	%rsi, %rdi
9:	.byte	0x0f, 0x8c /* jl */
	.long	elsewhere - . - 4
	mov	%rdx, %rax
	ret
	end	conditional_branch, ENTRY

	begin	too_short
9:	mov	%edi, %eax
	ret
	end	too_short, ENTRY, NO_SITE

	begin	short_branch_first
	test	%edi, %edi
9:	jz	elsewhere_near
	mov	$1, %eax
	ret
elsewhere_near:
	mov	$2, %eax
	ret
	end	short_branch_first, ENTRY, NO_SITE

	begin	argument_changed_first
	inc	%edi
9:	lea	0x1234(%rdi), %rax
	ret
	end	argument_changed_first, ENTRY, NO_SITE

/* The callee would return to the stub, through which no exception can unwind. */
	begin	call_first
	push	%rbx
9:	call	elsewhere
	pop	%rbx
	ret
	end	call_first, ENTRY, NO_SITE

	begin	loop_to_site
	xor	%eax, %eax
9:	add	$0x1000, %eax
	cmp	$0x3000, %eax
	jb	9b
	ret
	end	loop_to_site, ENTRY, ENTERED

	begin	holds_data
9:	mov	$1, %eax
	ret
	.byte	0x06
	end	holds_data, ENTRY, "no instruction"

.macro	getppid
	mov	$SYS_getppid, %eax
	syscall
.endm

	begin	wrapper
9:	getppid
	ret
	end	wrapper, SYSCALLS

	begin	wrapper_with_run
9:	mov	$SYS_getppid, %eax
	mov	%rcx, %r10
	mov	%rdi, %r8
	syscall
	add	%r8, %rax
	ret
	end	wrapper_with_run, SYSCALLS

	begin	wrapper_with_global
	mov	$SYS_getppid, %eax
9:	mov	variable(%rip), %r9
	syscall
	add	%r9, %rax
	ret
	end	wrapper_with_global, SYSCALLS

	begin	two_calls
	test	%edi, %edi
	jz	1f
9:	getppid
	ret
1:	getppid
	inc	%rax
	ret
	end	two_calls, SYSCALLS

/* A system call keeps all of these, so code after one may rely on them. */
	begin	live_registers
	.irp	register, r8, r9, r10
	lea	1(%rdi, %rsi), %\register
	add	%\register, %rsi
	.endr
	.irp	n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
	lea	\n(%rdi), %rax
	movq	%rax, %xmm\n
	punpcklqdq %xmm\n, %xmm\n
	.endr
	sub	%r8, %rsi
	sub	%r9, %rsi
	sub	%r10, %rsi
	mov	%rdx, -128(%rsp)
9:	getppid
	.irp	n, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
	paddq	%xmm0, %xmm0
	paddq	%xmm\n, %xmm0
	.endr
	movups	%xmm0, -16(%rsp)
	.irp	operand, %rdi, %rsi, %rdx, %r8, %r9, %r10, -8(%rsp), -16(%rsp), -128(%rsp)
	add	\operand, %rax
	.endr
	ret
	end	live_registers, SYSCALLS

/* The first call could be patched, but then the second would go unseen. */
	begin	second_call_unfit
9:	getppid
	xor	%eax, %eax
	mov	$SYS_getppid, %al
	syscall
	ret
	end	second_call_unfit, SYSCALLS, NO_SITE_BEFORE

	begin	call_with_prefix
9:	mov	$SYS_getppid, %eax
	rex64 syscall
	ret
	end	call_with_prefix, SYSCALLS, "prefix"

	begin	branch_to_call
	mov	$SYS_getppid, %eax
	test	%edi, %edi
	jz	1f
9:	mov	$SYS_getppid, %eax
1:	syscall
	ret
	end	branch_to_call, SYSCALLS, ENTERED

	begin	jump_table
	lea	9f(%rip), %rax
	jmp	*%rax
9:	getppid
	ret
	end	jump_table, SYSCALLS, "target is unknown"

/* On whichever side the stubs lie, one of these fails after a stub has been made. */
	begin	later_operand_out_of_reach
9:	getppid
	.irp	distance, 0x7fffffff, -0x7fffffff
	mov	$SYS_getppid, %eax
	lea	\distance(%rip), %r9
	syscall
	.endr
	ret
	end	later_operand_out_of_reach, SYSCALLS, "out of the stub's reach"

	begin	five_calls
9:	.rept	5
	getppid
	.endr
	ret
	end	five_calls, SYSCALLS, "too many"

	begin	no_call
9:	mov	$1, %eax
	ret
	end	no_call, SYSCALLS, "no system call"

/* At the last byte of 16, no store is safe, and the page is replaced. */
.macro	placed name, unit, offset
	.balign	\unit
	.fill	\offset, 1, 0xcc
	begin	\name
9:	getppid
	ret
	end	\name, SYSCALLS
.endm
	.irp	high, 0, 1, 2, 3, 4, 5, 6, 7
	.irp	low, 0, 1, 2, 3, 4, 5, 6, 7
	placed	aligned_0\high\low, 64, 0\high\low
	.endr
	.endr
	.irp	before, 1, 2, 3, 4, 5, 6
	placed	page_end_\before, 4096, 4096-\before
	.endr

/* Room for any other patcher's jump. */
	begin	roomy
9:	getppid
	.fill	32, 1, 0x90
	ret
	end	roomy, SYSCALLS

	begin	specimen_scramble
	.irp	register, rax, rcx, rdx, rsi, rdi, r8, r9, r10, r11
	mov	$-77, %\register
	.endr
	.irp	n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
	pcmpeqb	%xmm\n, %xmm\n
	.endr
	ret

	.section .note.GNU-stack, "", @progbits
