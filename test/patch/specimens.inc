/* SPDX-License-Identifier: BSD-2-Clause */
/* Assembler macros that list each function in the table of specimens.h. */
#include <sys/syscall.h>

#define ENTRY 0
#define SYSCALLS 1

.macro	begin name
	.globl	\name
	.type	\name, %function
\name:
.endm

/* The label 9 marks the instruction that is to be replaced. */
.macro	end name, point, refusal=""
	.size	\name, . - \name
	.pushsection .rodata
.Lname\@:
	.asciz	"\name"
.Lrefusal\@:
	.asciz	"\refusal"
	.popsection
	.pushsection .data, 1
	.quad	.Lname\@, \name, \point, .Lrefusal\@, 9b
	.popsection
	.balign	16
.endm

.macro	pointer name, value
	.globl	\name
	.type	\name, %object
\name:	.quad	\value
	.size	\name, 8
.endm

	.data
	.balign	16
variable:
	.quad	0, 0
	pointer	specimen_variable, variable
	pointer	specimens, table
	.data	1
table:
	.data	2
	.quad	0
	.text
	.balign	16
