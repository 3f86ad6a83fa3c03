// SPDX-License-Identifier: BSD-2-Clause
#include "settings.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define SEPARATORS ", \t\r\n"
#define MAX_QUOTED 40

#define HOOKS MM_SOURCE(MM_BY_MEMHOOKS)
#define UFFD MM_SOURCE(MM_BY_USERFAULTFD)
#define IMPORT MM_SOURCE(MM_BY_IMPORT)

/* Every choice has a bit of its own, so that a list of them is a mask. */
enum { AUTO = 1 << 8, NO = 1 << 9, YES = 1 << 10, KDREG2 = 1 << 11 };

struct setting {
	const char *name, *help;
	unsigned int combinable;
	struct {
		const char *word;
		unsigned int bit;
	} choices[10];
};

static const struct setting sources = {
	"FI_MEMMON_SOURCES",
	"auto, off, or a list of memhooks, userfaultfd and import",
	MM_SELECTABLE_SOURCES | AUTO,
	{ { "auto", AUTO },
	  { "off", NO },
	  { "memhooks", HOOKS },
	  { "userfaultfd", UFFD },
	  { "uffd", UFFD },
	  { "import", IMPORT } },
};

static const struct setting monitor = {
	"FI_MR_CACHE_MONITOR",
	"one of memhooks, userfaultfd, kdreg2, import and disabled",
	0,
	{ { "memhooks", HOOKS },
	  { "userfaultfd", UFFD },
	  { "uffd", UFFD },
	  { "kdreg2", KDREG2 },
	  { "import", AUTO },
	  { "disabled", NO } },
};

/* The words that libfabric takes for a boolean. */
#define BOOLEANS \
	{ "1", YES }, { "on", YES }, { "yes", YES }, { "true", YES }, { "0", NO }, { "off", NO }, \
		{ "no", NO }, { "false", NO },

static const struct setting files = {
	"FI_MEMMON_FILES", "auto, on or off", 0, { { "auto", AUTO }, BOOLEANS }
};

static const struct setting cuda = {
	"FI_MEMMON_CUDA", "on, patch or off", 0, { { "patch", YES }, BOOLEANS }
};

static const struct setting cache = {
	"FI_MEMMON_CACHE", "memmon or provider", 0, { { "memmon", YES }, { "provider", NO } }
};

/* Any other value is the name of a file. */
static const struct setting report = { .choices = { { "stderr", YES }, BOOLEANS } };

static void complain(struct mm_settings *settings, const struct setting *setting, const char *word,
		     size_t len, const char *fault)
{
	char quoted[MAX_QUOTED + 1] = "";

	for (size_t i = 0; i < len && i < MAX_QUOTED; i++)
		quoted[i] = (char)(word[i] >= ' ' && word[i] <= '~' ? word[i] : '?');
	if (!settings->error[0])
		snprintf(settings->error, sizeof(settings->error), "%s: \"%s\" %s; use %s",
			 setting->name, quoted, fault, setting->help);
}

static unsigned int lookup(const struct setting *setting, const char *word, size_t len)
{
	for (size_t i = 0; setting->choices[i].word; i++)
		if (strlen(setting->choices[i].word) == len &&
		    !strncasecmp(setting->choices[i].word, word, len))
			return setting->choices[i].bit;
	return 0;
}

/* Returns the choices made: none if the text is empty or wrong. */
static unsigned int choose(struct mm_settings *settings, const struct setting *setting,
			   const char *text)
{
	unsigned int chosen = 0;

	while (text && *(text += strspn(text, SEPARATORS))) {
		size_t len = strcspn(text, SEPARATORS);
		unsigned int bit = lookup(setting, text, len);

		chosen |= bit;
		if (!bit || (chosen != bit && (chosen & ~setting->combinable))) {
			complain(settings, setting, text, len,
				 bit ? "contradicts the word before it" : "is not a choice");
			return 0;
		}
		text += len;
	}
	return chosen;
}

static enum mm_report_mode choose_report(const char *text)
{
	size_t len;
	unsigned int bit;

	if (!text || !*(text += strspn(text, SEPARATORS)))
		return MM_REPORT_OFF;
	len = strcspn(text, SEPARATORS);
	bit = text[len + strspn(text + len, SEPARATORS)] ? 0 : lookup(&report, text, len);
	return bit == YES ? MM_REPORT_STDERR : bit == NO ? MM_REPORT_OFF : MM_REPORT_FILE;
}

void mm_settings_parse(struct mm_settings *settings, const struct mm_words *words)
{
	unsigned int ours, theirs, mapped;

	*settings = (struct mm_settings){ .report = choose_report(words->report) };
	ours = choose(settings, &sources, words->sources);
	if (ours == NO) {
		settings->stance = MM_OFF;
		return;
	}
	theirs = choose(settings, &monitor, words->monitor);
	settings->cuda = choose(settings, &cuda, words->cuda) == YES;
	mapped = choose(settings, &files, words->files);
	settings->files = mapped == YES	 ? MM_FILES_ALL
			  : mapped == NO ? MM_FILES_NONE
					 : MM_FILES_WATCHED;
	settings->provider_cache = choose(settings, &cache, words->cache) == NO;
	settings->insisted = ours;

	if (theirs == NO)
		settings->stance = MM_CACHE_DISABLED;
	if (settings->error[0])
		return;
	if (!ours && (theirs & MM_SELECTABLE_SOURCES))
		ours = theirs | IMPORT;
	settings->named = ours & (HOOKS | UFFD);
	settings->sources = !ours || (ours & AUTO) ? MM_SELECTABLE_SOURCES : ours;
}

static struct mm_settings current;
static _Atomic bool configured;

void memmon_private_configure(const struct mm_words *words, struct mm_settings *parsed)
{
	/* Protects `current` until `configured` is set. No lock is taken under it. */
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	bool first = false;

	mm_settings_parse(parsed, words);
	if (!configured) {
		pthread_mutex_lock(&lock);
		first = !configured;
		if (first)
			current = *parsed;
		configured = true;
		pthread_mutex_unlock(&lock);
	}
	if (first && parsed->error[0])
		memmon_private_warn("%s; nothing is cached", parsed->error);
	parsed->sources = current.sources;
	memcpy(parsed->error, current.error, sizeof(parsed->error));
}

static __attribute__((noinline)) void configure_from_environment(void)
{
	const struct mm_words words = { .sources = getenv("FI_MEMMON_SOURCES"),
					.files = getenv("FI_MEMMON_FILES"),
					.cuda = getenv("FI_MEMMON_CUDA") };
	struct mm_settings parsed;

	memmon_private_configure(&words, &parsed);
}

const struct mm_settings *mm_settings(void)
{
	if (!configured)
		configure_from_environment();
	return &current;
}
