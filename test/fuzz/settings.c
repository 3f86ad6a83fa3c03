// SPDX-License-Identifier: BSD-2-Clause
/* libFuzzer target: the input is the six settings, apart by zero bytes. */
#include <stdlib.h>
#include <string.h>

#include "base/base.h"

/* The parser is tested without the rest of libmemmon. */
__attribute__((weak)) void memmon_private_warn(const char *format, ...)
{
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char *text = calloc(1, size + 6);
	struct mm_settings settings;
	struct mm_words words;

	memcpy(text, data, size);
	words.sources = text;
	words.monitor = words.sources + strlen(words.sources) + 1;
	words.files = words.monitor + strlen(words.monitor) + 1;
	words.cuda = words.files + strlen(words.files) + 1;
	words.report = words.cuda + strlen(words.cuda) + 1;
	words.cache = words.report + strlen(words.report) + 1;
	mm_settings_parse(&settings, &words);
	if (!settings.sources != (settings.error[0] || settings.stance == MM_OFF) ||
	    (settings.sources & ~MM_SELECTABLE_SOURCES) || strchr(settings.error, '\n'))
		abort();
	free(text);
	return 0;
}
