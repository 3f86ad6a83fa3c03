// SPDX-License-Identifier: BSD-2-Clause
/* Loading: reads the settings, finds verbs, and takes the import slot. No source starts here. */
#include "provider.h"

#include <stdio.h>

#include "cache/verbs.h"
#include "import/import.h"

#define DEFAULT_CACHE_COUNT 1024
#define MAX_FOUND 4

static bool was_off; /* for the first copy of libfabric, perhaps by its libfabric.conf */

/* libfabric calls this before it takes its monitors apart. The program's threads may run on. */
static void cleanup(void)
{
	mm_domains_finish();
	mm_slot_leave();
}

/* libfabric unloads a provider that has no such function. */
static int no_fabric(struct fi_fabric_attr *attr, struct fid_fabric **fabric, void *context)
{
	return -FI_ENODATA;
}

static struct fi_provider provider = {
	.version = FI_VERSION(MM_VERSION_MAJOR, MM_VERSION_MINOR),
	.fi_version = MM_API_VERSION,
	.name = "memmon",
	.fabric = no_fabric,
	.cleanup = cleanup,
};

static bool has_parameters(void)
{
	return mm_libfabric.param_define && mm_libfabric.param_get;
}

/* libfabric also reads libfabric.conf. Without its functions, only the environment is left. */
static const char *parameter(struct fi_provider *owner, const char *name, const char *variable)
{
	char *value = NULL;

	if (!has_parameters())
		return getenv(variable);
	return mm_libfabric.param_get(owner, name, &value) ? NULL : value;
}

/* Leaves `value` as it is, and returns false, if the parameter is not set. */
static bool number(const char *name, const char *variable, size_t *value)
{
	const char *text = getenv(variable);

	if (has_parameters())
		return !mm_libfabric.param_get(NULL, name, value);
	if (text)
		*value = (size_t)strtol(text, NULL, 0);
	return text;
}

static const char *setting(const char *name, const char *variable, const char *help)
{
	if (has_parameters())
		mm_libfabric.param_define(&provider, name, FI_PARAM_STRING, "%s", help);
	return parameter(&provider, name, variable);
}

static void read_settings(struct mm_words *words)
{
	words->sources =
		setting("sources", "FI_MEMMON_SOURCES",
			"How releases of memory are seen: auto, off, or a comma list of memhooks, "
			"userfaultfd and import. off leaves libfabric as it is without memmon. "
			"(default: auto, every source that works and is needed here)");
	words->cache =
		setting("cache", "FI_MEMMON_CACHE",
			"Who caches verbs' registrations of host memory: memmon, or provider "
			"for verbs' own cache with memmon as its monitor. (default: memmon)");
	words->files = setting(
		"files", "FI_MEMMON_FILES",
		"Which mappings of files are cached. auto: those whose truncation memmon can see. "
		"on: all, which is safe only if no process truncates them or punches holes in "
		"them. off: none but the data of the program and its libraries. (default: auto)");
	words->cuda = setting("cuda", "FI_MEMMON_CUDA",
			      "on also sees CUDA's frees, once the program has loaded the driver. "
			      "(default: off)");
	words->report = setting(
		"report", "FI_MEMMON_REPORT",
		"Where each process writes a report as it ends: stderr, or a file to append to, in "
		"whose name %j, %r, %h, %p and %u stand for the job, rank, host, pid and user. See "
		"fi_memmon(1). (default: off)");
	words->monitor = parameter(NULL, "mr_cache_monitor", "FI_MR_CACHE_MONITOR");
}

static void log_debug(const char *line)
{
	MM_LOG(FI_LOG_DEBUG, "%s\n", line);
}

/* How verbs' domains are served, in every copy of libfabric. */
static struct mm_verbs_settings verbs = { .max_count = DEFAULT_CACHE_COUNT };

static size_t find(const struct mm_libfabric *libfabric, const char *name,
		   struct mm_found found[MAX_FOUND])
{
	return mm_providers_find(libfabric, parameter(NULL, "provider_path", "FI_PROVIDER_PATH"),
				 name, found, MAX_FOUND);
}

/* Returns whether there are verbs providers, and memmon has come between each and its domains. */
static bool intercept(const struct mm_found *found, size_t count, bool is_monitor)
{
	struct mm_verbs_settings settings = verbs;
	bool all = count;

	for (size_t i = 0; i < count; i++) {
		/* A provider that is a library of its own has its own monitors. */
		settings.monitored = is_monitor && !found[i].file;
		all &= found[i].provider->fi_version >= MM_API_VERSION &&
		       mm_verbs_intercept(found[i].provider, &settings);
	}
	mm_dontfork_init();
	return all;
}

/* Why memmon is not the monitor of some cache of libfabric's. */
struct refusal {
	enum mm_why why;
	char words[sizeof(((struct mm_notes *)NULL)->words)];
};

#define REFUSE(refusal, reason, ...) \
	((refusal)->why = (reason), \
	 snprintf((refusal)->words, sizeof((refusal)->words), __VA_ARGS__))

struct node {
	bool has_hfi1;
	const char *other; /* from mm_node_other_provider() */
};

static void become_monitor(const struct mm_settings *settings, const struct node *node,
			   bool free_choice, bool locks_verbs, struct refusal *refusal)
{
	bool racy = mm_libfabric.version >= FI_VERSION(2, 6);
	int ret;

	if (!mm_libfabric.version || !has_parameters()) {
		REFUSE(refusal, MM_WHY_EMBEDDED_LIBFABRIC,
		       "%.200s has a copy of libfabric built in, without symbols; link it with "
		       "libfabric.so, or do not strip it",
		       mm_libfabric.path);
	} else if (!mm_libfabric.open || mm_libfabric.version < MM_API_VERSION) {
		/* 1.13.0 accepts an import, but its notify() walks a list that it has not set up.
		 */
		REFUSE(refusal, MM_WHY_OLD_LIBFABRIC, "the libfabric in %.200s is older than 1.14",
		       mm_libfabric.path);
	} else if (free_choice && node->has_hfi1) {
		REFUSE(refusal, MM_WHY_HFI1,
		       "this node has an hfi1 device, and opx does not ask whether an entry is "
		       "valid; set FI_MEMMON_SOURCES to override");
	} else if (free_choice && racy && node->other) {
		REFUSE(refusal, MM_WHY_LIBFABRIC_RACE,
		       "libfabric 2.6 cannot safely be told to drop an entry of %s; set "
		       "FI_MEMMON_SOURCES to override",
		       node->other);
	} else {
		/* opx learns of a release in no other way than by notify(). */
		mm_monitor_init(mm_max(verbs.max_count, mm_node_efa_cache_count()),
				settings->stance != MM_CACHE_DISABLED,
				!racy || node->has_hfi1 || (locks_verbs && !node->other));
		ret = mm_slot_take(verbs.imports);
		if (ret == -FI_EBUSY)
			REFUSE(refusal, MM_WHY_EARLIER_IMPORT,
			       "another monitor was imported before libfabric started");
		else if (ret)
			REFUSE(refusal, MM_WHY_OLD_LIBFABRIC,
			       "the libfabric in %.200s does not accept a monitor",
			       mm_libfabric.path);
	}
}

static void check_separate(const char *name, struct refusal *refusal)
{
	struct mm_found found[MAX_FOUND];

	for (size_t left = name ? find(&mm_libfabric, name, found) : 0; left--;)
		if (found[left].file && refusal->why == MM_WHY_MONITOR)
			REFUSE(refusal, MM_WHY_SEPARATE_PROVIDER,
			       "%s is a library of its own here, with its own monitors (%.200s)",
			       name, found[left].file);
}

static void take_charge(const struct mm_settings *settings, const struct node *node,
			bool free_choice)
{
	struct refusal refusal = { MM_WHY_MONITOR };
	struct mm_found found[MAX_FOUND];
	size_t count = find(&mm_libfabric, "verbs", found);
	bool served;

	if (mm_log_enabled(FI_LOG_DEBUG))
		memmon_private_debug_to(log_debug);
	become_monitor(settings, node, free_choice, count, &refusal);
	served = intercept(found, count, refusal.why == MM_WHY_MONITOR);
	if (settings->provider_cache)
		mm_domains_note_why_not("FI_MEMMON_CACHE is provider");
	else if (!served && verbs.cache)
		mm_domains_note_why_not("no verbs provider was found in libfabric");
	served &= verbs.cache;
	if (settings->stance == MM_CACHE_DISABLED)
		mm_stand_aside(MM_WHY_CACHE_DISABLED, "FI_MR_CACHE_MONITOR is disabled");
	check_separate(served || !verbs.max_count ? NULL : "verbs", &refusal);
	check_separate(node->has_hfi1 ? "opx" : node->other, &refusal);
	/* Where only verbs caches, and memmon does that for it, no protection is lost. */
	served &= !node->has_hfi1 && !node->other;
	if (served)
		mm_notes(memmon_private_record())->verbs_alone = true;
	if (refusal.why == MM_WHY_MONITOR || served)
		mm_note_why(refusal.why, refusal.words);
	else
		mm_stand_aside(refusal.why, "%s", refusal.words);
}

static void choose_role(const struct mm_settings *settings, const char *monitor)
{
	const struct node node = { mm_node_has_hfi1(), mm_node_other_provider() };
	bool free_choice =
		!settings->insisted && !settings->error[0] && settings->stance != MM_CACHE_DISABLED;

	number("mr_cache_max_count", "FI_MR_CACHE_MAX_COUNT", &verbs.max_count);
	verbs.has_max_size = number("mr_cache_max_size", "FI_MR_CACHE_MAX_SIZE", &verbs.max_size);
	verbs.imports = settings->error[0] || (settings->sources & MM_SOURCE(MM_BY_IMPORT));
	/* opx and efa cache even if the count is 0. */
	if (!verbs.max_count && !node.has_hfi1 && !mm_node_efa_cache_count())
		mm_stand_aside(MM_WHY_CACHE_DISABLED,
			       "the cache is switched off by FI_MR_CACHE_MAX_COUNT=0");
	/* libfabric knows this spelling only. For the others, memmon declines every range. */
	if (monitor && !strcmp(monitor, "disabled")) {
		mm_stand_aside(MM_WHY_CACHE_DISABLED, "FI_MR_CACHE_MONITOR is disabled");
	} else if (free_choice && mm_node_uses_kdreg2(monitor)) {
		mm_stand_aside(MM_WHY_KDREG2,
			       "libfabric uses kdreg2; set FI_MEMMON_SOURCES to override");
	} else {
		verbs.cache = verbs.max_count && !settings->provider_cache &&
			      settings->stance != MM_CACHE_DISABLED;
		take_charge(settings, &node, free_choice);
	}
}

static void begin(void)
{
	struct mm_settings settings;
	struct mm_words words;

	read_settings(&words);
	memmon_private_configure(&words, &settings);
	was_off = settings.stance == MM_OFF;
	/* If memmon is off and no report is wanted, it does not even keep a descriptor. */
	if (!mm_report_at_exit(settings.report, words.report) && settings.stance == MM_OFF &&
	    !getenv(MM_RECORDS_VARIABLE))
		MM_WARN("not in charge: FI_MEMMON_SOURCES is off\n");
	else if (was_off)
		mm_stand_aside(MM_WHY_OFF, "FI_MEMMON_SOURCES is off");
	else
		choose_role(&settings, words.monitor);
	if (settings.error[0] && !was_off)
		mm_note_why(MM_WHY_BAD_SETTING, settings.error);
}

static bool switched_off(void)
{
	struct mm_settings settings;

	memmon_private_configure(&(struct mm_words){ .sources = getenv("FI_MEMMON_SOURCES") },
				 &settings);
	return was_off || settings.stance == MM_OFF;
}

/* memmon is the monitor of one copy only, but it can cache for the verbs of each. */
static void serve_second(const struct mm_libfabric *libfabric)
{
	struct mm_found found[MAX_FOUND];

	if (!verbs.cache || !intercept(found, find(libfabric, "verbs", found), false) ||
	    mm_node_has_hfi1() || mm_node_other_provider())
		mm_stand_aside(MM_WHY_SECOND_LIBFABRIC,
			       "the process has two copies of libfabric, and memmon does not serve "
			       "the one in %s",
			       libfabric->path);
}

__attribute__((visibility("default"))) struct fi_provider *fi_prov_ini(void);

struct fi_provider *fi_prov_ini(void)
{
	struct mm_libfabric caller = { .provider = &provider };
	const void *identity, *first;

	mm_libfabric_find(&caller, __builtin_return_address(0));
	mm_intel_restore_providers(&caller);
	identity = caller.object.dlpi_phdr ?: (const void *)&provider;
	first = mm_note_libfabric(identity, caller.path, caller.version);
	if (!first) {
		mm_libfabric = caller;
		begin();
		return &provider;
	}
	if (first != identity && !switched_off())
		serve_second(&caller);
	/* Given the same provider twice, libfabric would clean up one and go on with the other. */
	return NULL;
}
