/* SPDX-License-Identifier: BSD-2-Clause */
/* Builds text in a fixed buffer. Unlike snprintf(), this is safe in a signal handler. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Always terminated. What does not fit is dropped, and sets `cut`. */
struct mm_text {
	char *bytes;
	size_t size, len;
	bool cut;
};

void mm_text_add(struct mm_text *text, const char *string);
void mm_text_char(struct mm_text *text, char c);
void mm_text_number(struct mm_text *text, uint64_t number);

/* A JSON string of at most `max` bytes of `string`. What is not UTF-8 becomes U+FFFD. */
void mm_text_quote(struct mm_text *text, const char *string, size_t max);

/* The length of the UTF-8 character that `string` starts with, or 0 if it is none. */
size_t mm_utf8_length(const char *string, size_t max);
