/* SPDX-License-Identifier: BSD-2-Clause */
/* Assembler macros for the code scan's specimens, which are read and never run. */

.macro	begin name
	.balign	16
	.type	\name, %function
\name:
	.cfi_startproc
.endm

.macro	end
	.cfi_endproc
.endm

.macro	label number
is.\number\().\@:
.endm

/* The next instruction is a system call with exactly these numbers; "unknown" may be one. */
.macro	is numbers:vararg
	.irp	each, \numbers
	label	\each
	.endr
.endm

	.section .note.GNU-stack, "", %progbits
	.text
	.globl	_start
_start:
