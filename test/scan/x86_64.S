/* SPDX-License-Identifier: BSD-2-Clause */
#include "specimens.inc"

.macro	call_is numbers:vararg
	is	\numbers
	syscall
.endm

#ifdef MANY
/* Eleven bytes each, so that calls straddle the ends of a read buffer in every way. */
	.rept	20000
	.cfi_startproc
	mov	$11, %eax
	mov	%rcx, %r10
	call_is	11
	ret
	.cfi_endproc
	.endr

/* More than the graph holds. */
	begin	huge
	.rept	30000
	add	%rdi, %rsi
	.endr
	mov	$28, %eax
	call_is	28
	.rept	30000
	add	%rdi, %rsi
	.endr
	ret
	end
#else
	begin	ways_to_set_the_number
	mov	$11, %eax
	call_is	11
	movq	$9, %rax
	call_is	9
	movabs	$0x100000019, %rax
	call_is	25
	xor	%eax, %eax
	call_is	0
	mov	$28, %edi
	movslq	%edi, %rax
	call_is	28
	mov	$12, %eax
	is	12
	rex64 syscall
	ret
	end

	begin	computed_numbers
	mov	$10, %eax
	inc	%eax
	call_is	unknown
	mov	$39, %eax
	mov	$11, %al
	call_is	unknown
	mov	$39, %eax
	mov	(%rdi), %eax
	call_is	unknown
	mov	$39, %eax
	xchg	%eax, %edi
	call_is	unknown
	mov	$39, %eax
	cmpxchg	%edx, (%rdi)
	call_is	unknown
	mov	$39, %eax
	call	number_is_an_argument
	call_is	unknown
	mov	$39, %eax
	call_is	39
	call_is	unknown
	ret
	end

/* These have the numbers of i386. */
	begin	other_instructions
	mov	$91, %eax
	is	unknown
	int	$0x80
	mov	$91, %eax
	is	unknown
	sysenter
	ret
	end

	begin	number_is_an_argument
	mov	%rdi, %rax
	call_is	unknown
	ret
	end

	begin	call_comes_first
	call_is	unknown
	ret
	end

	begin	set_before_a_loop
	mov	$202, %ebx
	jmp	1f
	.balign	16
1:	mov	%ebx, %eax
	call_is	202
	call	number_is_an_argument
	test	%eax, %eax
	jnz	1b
	ret
	end

	begin	changed_in_a_loop
	mov	$39, %r9d
1:	mov	%r9d, %eax
	call_is	39, 11
	mov	$11, %r9d
	test	%eax, %eax
	jnz	1b
	ret
	end

	begin	set_far_away
	mov	$11, %eax
	.rept	200
	add	%rdi, %rsi
	.endr
	call_is	11
	ret
	end

	begin	several_paths
	test	%edi, %edi
	js	2f
	jz	3f
	mov	$39, %eax
1:	call_is	39, 11, unknown
	ret
2:	mov	$11, %eax
	jmp	1b
3:	mov	%esi, %eax
	jmp	1b
	end

	begin	conditional_move
	mov	$39, %eax
	mov	$11, %edx
	test	%edi, %edi
	cmovz	%edx, %eax
	call_is	39, 11
	ret
	end

	begin	set_before_a_switch
	mov	$28, %ebx
	jmp	*%rdi
	mov	%ebx, %eax
	call_is	28
	ret
	end

/* A case falls through to a second, which holds the call. */
	begin	switch_falls_through
	mov	$11, %eax
	jmp	*%rdi
	mov	$39, %eax
	call_is	39, 11
	ret
	end

/* Only the unwinder leads there. */
	begin	exception_handler
	mov	$39, %ebx
	ret
	mov	%ebx, %eax
	call_is	unknown
	ret
	end

	begin	has_a_cold_part
	test	%edi, %edi
	jz	cold_part
	mov	$39, %eax
back:	call_is	39, 11
	ret
	end

	begin	shares_a_tail
	mov	$25, %eax
	jmp	tail
	end

	begin	owns_the_tail
	mov	$39, %eax
tail:	call_is	39, 25
	ret
	end

	begin	called_in_the_middle
	mov	$39, %eax
1:	call_is	39, unknown
	ret
	call	1b
	end

/* As in glibc's clone(). */
	begin	entry_ends_before_the_call
	mov	$56, %eax
	end
	call_is	56
	ret

/* The entry starts on the last byte of the padding, as for glibc's __restore_rt(). */
	.balign	16
	.fill	12, 1, 0x90
	.byte	0x0f, 0x1f, 0x40
	.cfi_startproc
	.cfi_signal_frame
	.byte	0x00
	movq	$15, %rax
	call_is	15
	end

	begin	bytes_in_other_instructions
	mov	$0x050f, %eax
	mov	$0x340f, %esi
	lea	0x80cd(%rdi), %rdx
	movabs	$0x050f0000000bb858, %rax
	jmp	*%rdi
	cmpl	$9, 0x128(%rax)
	jl	. + 0x4a
	mov	$0x340f, %esi
	.fill	80, 1, 0x90
	ret
	end

/* Decoding straight on would take the data for a movabs, which swallows the call. */
	begin	jumps_over_data
	jmp	1f
	.byte	0x48, 0xb8
1:	mov	$11, %eax
	call_is	11
	nop
	ret
	end

	begin	jumps_into_an_instruction
	mov	%edi, %eax
	jmp	1f
	.byte	0xb9
1:	call_is	unknown
	ret
	nop
	end

/* The rest has no unwind entries. First a table, as in libcrypto. */
	.rept	8
	.byte	0x90, 0x90, 0x90, 0x0f, 0x05, 0xec, 0x90, 0x90, 0xcd, 0x80, 0x06, 0x90
	.endr
	.ascii	"H\270"
	mov	$28, %eax
	call_is	28
	nop
	ret
	.fill	64, 1, 0x06
	mov	8(%rsp), %rax
	call_is	unknown
	cmp	$-4095, %rax
	ret

/* Two generic wrappers, which distant code may call too. */
	mov	$1, %edi
	call	number_is_an_argument
	mov	%rdi, %rax
	call_is	1, unknown
	ret
	mov	$39, %edi
	jmp	1f
1:	mov	%rdi, %rax
	call_is	39, unknown
	ret
	.fill	32, 1, 0xcc

	.section .text.unlikely, "ax"
	begin	cold_part
	mov	$11, %eax
	jmp	back
	end
	.fill	512, 1, 0xcc

	.section .another, "ax"
	mov	$67, %eax
	call_is	67
#endif
