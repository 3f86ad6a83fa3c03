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

size_t mm_utf8_length(const char *string, size_t max)
{
	static const uint32_t smallest[] = { 0, 0, 0x80, 0x800, 0x10000 };
	const unsigned char *bytes = (const unsigned char *)string;
	size_t len = bytes[0] >= 0xf0 ? 4 : bytes[0] >= 0xe0 ? 3 : 2;
	uint32_t code = bytes[0] & (0x7fU >> len);

	if (bytes[0] < 0x80)
		return 1;
	if (bytes[0] < 0xc0 || bytes[0] > 0xf4 || len > max)
		return 0;
	for (size_t i = 1; i < len; i++) {
		if ((bytes[i] & 0xc0) != 0x80)
			return 0;
		code = code << 6 | (bytes[i] & 0x3fU);
	}
	if (code < smallest[len] || code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff))
		return 0;
	return len;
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
