// SPDX-License-Identifier: BSD-2-Clause
/* Loading: reads the settings and takes libfabric's one import slot. No source starts here. */
#include "provider.h"

#include <stdarg.h>
#include <stdio.h>

#include "cache.h"

#define API_VERSION FI_VERSION(1, 14)
#define DEFAULT_CACHE_COUNT 1024

typedef int bind_function(struct fid *fid, struct fid *bound, uint64_t flags);

static struct fid_mem_monitor self = {
	.fid.fclass = FI_CLASS_MEM_MONITOR,
	.export_ops = &mm_cache_ops,
};

/* The table that every "mr_cache" fid shares, while its `bind` is memmon's. */
static struct fi_ops *shared_ops;
static bind_function *stock_bind;

static bool was_off; /* for the first copy of libfabric, perhaps by its libfabric.conf */

/* libfabric calls this before it takes its monitors apart. The program's threads may run on. */
static void cleanup(void)
{
	if (shared_ops)
		shared_ops->bind = stock_bind;
	shared_ops = NULL;
	if (self.import_ops && mm_cache_finish())
		fi_close(&self.fid);
}

/* libfabric unloads a provider that has no such function. */
static int no_fabric(struct fi_fabric_attr *attr, struct fid_fabric **fabric, void *context)
{
	return -FI_ENODATA;
}

static struct fi_provider provider = {
	.version = FI_VERSION(MM_VERSION_MAJOR, MM_VERSION_MINOR),
	.fi_version = API_VERSION,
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

/* Records why caches will not use memmon. Standard error gets it unless the user chose that. */
__attribute__((format(printf, 2, 3))) static void stand_aside(enum mm_why role, const char *format,
							      ...)
{
	char why[sizeof(((struct mm_notes *)NULL)->words)];
	va_list args;

	va_start(args, format);
	vsnprintf(why, sizeof(why), format, args);
	va_end(args);
	MM_WARN("not in charge: %s\n", why);
	mm_note_why(role, why);
	if (role != MM_WHY_OFF && role != MM_WHY_CACHE_DISABLED && role != MM_WHY_KDREG2)
		memmon_private_warn("not in charge: %s", why);
}

/* read() does the store, because it fails with EFAULT where a plain store would crash. */
static bool replace_bind(struct fi_ops *ops, bind_function *bind)
{
	int ends[2];
	bool stored;

	if (pipe2(ends, O_CLOEXEC))
		return false;
	stored = write(ends[1], &bind, sizeof(bind)) == sizeof(bind) &&
		 read(ends[0], &ops->bind, sizeof(bind)) == sizeof(bind);
	close(ends[0]);
	close(ends[1]);
	return stored;
}

/* Routes runtimes' later imports to memmon. If that fails, libfabric refuses them as busy. */
static void intercept_imports(struct fi_ops *ops)
{
	stock_bind = ops->bind;
	if (replace_bind(ops, mm_importers_bind))
		shared_ops = ops;
	else
		memmon_private_warn(
			"runtimes cannot import their monitors, because libfabric's "
			"mr_cache operations are read-only; the other sources still run");
}

static int take_slot(bool with_imports)
{
	struct fid *cache;
	int ret = mm_libfabric.open(API_VERSION, "mr_cache", NULL, 0, 0, &cache, NULL);

	if (ret)
		return ret;
	ret = fi_import_fid(cache, &self.fid, 0);
	if (!ret && with_imports)
		intercept_imports(cache->ops);
	fi_close(cache);
	return ret;
}

static void check_providers(void)
{
	struct mm_separate found =
		mm_node_separate_provider(parameter(NULL, "provider_path", "FI_PROVIDER_PATH"),
					  parameter(NULL, "provider", "FI_PROVIDER"));

	if (found.provider)
		stand_aside(MM_WHY_SEPARATE_PROVIDER,
			    "%s is a library of its own here, with its own monitors (%s)",
			    found.provider, found.file);
}

static void log_debug(const char *line)
{
	MM_LOG(FI_LOG_DEBUG, "%s\n", line);
}

static void take_charge(const struct mm_settings *settings, size_t count, bool has_hfi1)
{
	int ret;

	if (mm_log_enabled(FI_LOG_DEBUG))
		memmon_private_debug_to(log_debug);
	mm_cache_init(&self, count, settings->stance != MM_CACHE_DISABLED);
	ret = take_slot(settings->error[0] || (settings->sources & MM_SOURCE(MM_BY_IMPORT)));
	if (ret == -FI_EBUSY) {
		stand_aside(MM_WHY_EARLIER_IMPORT,
			    "another monitor was imported before libfabric started");
	} else if (ret) {
		stand_aside(MM_WHY_OLD_LIBFABRIC, "the libfabric in %s does not accept a monitor",
			    mm_libfabric.path);
	} else {
		mm_mr_cache_attach(mm_purge.in_lookup || has_hfi1);
		if (count || has_hfi1)
			check_providers();
		if (settings->stance == MM_CACHE_DISABLED)
			stand_aside(MM_WHY_CACHE_DISABLED, "FI_MR_CACHE_MONITOR is disabled");
		mm_note_why(MM_WHY_MONITOR, "");
	}
}

static void choose_role(const struct mm_settings *settings, const char *monitor)
{
	bool free_choice =
		!settings->insisted && !settings->error[0] && settings->stance != MM_CACHE_DISABLED;
	bool has_hfi1 = settings->stance != MM_OFF && mm_node_has_hfi1();
	size_t count = DEFAULT_CACHE_COUNT;

	if (has_parameters())
		mm_libfabric.param_get(NULL, "mr_cache_max_count", &count);
	count = mm_max(count, mm_node_efa_cache_count());
	/* opx, like efa, caches even if the count is 0. */
	if (!count && !has_hfi1 && settings->stance != MM_OFF)
		stand_aside(MM_WHY_CACHE_DISABLED,
			    "the cache is switched off by FI_MR_CACHE_MAX_COUNT=0");

	if (settings->stance == MM_OFF)
		stand_aside(MM_WHY_OFF, "FI_MEMMON_SOURCES is off");
	/* libfabric knows this spelling only. For the others, memmon declines every range. */
	else if (monitor && !strcmp(monitor, "disabled"))
		stand_aside(MM_WHY_CACHE_DISABLED, "FI_MR_CACHE_MONITOR is disabled");
	else if (!mm_libfabric.version || !has_parameters())
		stand_aside(MM_WHY_EMBEDDED_LIBFABRIC,
			    "%s has a copy of libfabric built in, without symbols; link it with "
			    "libfabric.so, or do not strip it",
			    mm_libfabric.path);
	/* 1.13 accepts an import, but the notify() of 1.13.0 walks a list that it has not set up.
	 */
	else if (!mm_libfabric.open || mm_libfabric.version < API_VERSION)
		stand_aside(MM_WHY_OLD_LIBFABRIC, "the libfabric in %s is older than 1.14",
			    mm_libfabric.path);
	else if (free_choice && mm_node_uses_kdreg2(monitor))
		stand_aside(MM_WHY_KDREG2,
			    "libfabric uses kdreg2; set FI_MEMMON_SOURCES to override");
	else if (free_choice && has_hfi1)
		stand_aside(MM_WHY_HFI1,
			    "this node has an hfi1 device, and opx does not ask whether "
			    "an entry is valid; set FI_MEMMON_SOURCES to override");
	else
		take_charge(settings, count, has_hfi1);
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
		stand_aside(
			MM_WHY_SECOND_LIBFABRIC,
			"the process has two copies of libfabric, and memmon does not serve the "
			"one in %s",
			caller.path);
	/* Given the same provider twice, libfabric would clean up one and go on with the other. */
	return NULL;
}
