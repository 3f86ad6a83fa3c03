/* SPDX-License-Identifier: BSD-2-Clause */
/* Marks an assembly file as fit for BTI and PAC. One unmarked object unmarks its whole library. */
	.section .note.gnu.property, "a"
	.balign	8
	.long	4, 16, 5 /* sizes of the name and the data, NT_GNU_PROPERTY_TYPE_0 */
	.asciz	"GNU"
	.long	0xc0000000, 4, 3, 0 /* GNU_PROPERTY_AARCH64_FEATURE_1_AND, its size, BTI | PAC */

	.section .note.GNU-stack, "", %progbits
