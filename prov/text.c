// SPDX-License-Identifier: BSD-2-Clause
#include "common.h"

void mm_text_char(struct mm_text *text, char c)
{
	if (text->len + 1 < text->size)
		text->bytes[text->len++] = c;
	else
		text->cut = true;
	text->bytes[text->len] = '\0';
}

void mm_text_add(struct mm_text *text, const char *string)
{
	while (*string)
		mm_text_char(text, *string++);
}

void mm_text_number(struct mm_text *text, uint64_t number)
{
	if (number >= 10)
		mm_text_number(text, number / 10);
	mm_text_char(text, (char)('0' + number % 10));
}

void mm_text_quote(struct mm_text *text, const char *string, size_t max)
{
	mm_text_char(text, '"');
	for (size_t at = 0, len; at < max && string[at]; at += len ? len : 1) {
		unsigned char c = (unsigned char)string[at];

		len = mm_utf8_length(string + at, max - at);
		if (!len) {
			mm_text_add(text, "\\ufffd");
		} else if (c < ' ' || c == 0x7f) {
			mm_text_add(text, "\\u00");
			mm_text_number(text, c >> 4);
			mm_text_char(text, "0123456789abcdef"[c & 15]);
		} else {
			if (c == '"' || c == '\\')
				mm_text_char(text, '\\');
			for (size_t i = 0; i < len; i++)
				mm_text_char(text, string[at + i]);
		}
	}
	mm_text_char(text, '"');
}
