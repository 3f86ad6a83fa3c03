// SPDX-License-Identifier: BSD-2-Clause
/* Loading: read the settings and take libfabric's one import slot. Nothing else starts here. */
#include "provider.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cache.h"
#include "node.h"
#include "report/exit.h"

#define API_VERSION FI_VERSION(1, 14)
#define DEFAULT_CACHE_COUNT 1024
#define SWITCHED_OFF "FI_MEMMON_SOURCES is off"

static struct fi_ops_mem_monitor ops;
static struct fid_mem_monitor self = {
	.fid.fclass = FI_CLASS_MEM_MONITOR,
	.export_ops = &ops,
};

/* The table that every "mr_cache" fid shares, while its `bind` is ours. */
static struct fi_ops *shared_ops;
static int (*stock_bind)(struct fid *fid, struct fid *bound, uint64_t flags);

static const char *parameter(struct fi_provider *provider, const char *name)
{
	char *value = NULL;

	return fi_param_get(provider, name, &value) ? NULL : value;
}

static void define_parameters(void)
{
	fi_param_define(&mm_provider, "sources", FI_PARAM_STRING,
			"How releases of memory are seen: auto, off, or a comma list of memhooks, "
			"userfaultfd and import. off leaves libfabric as it is without memmon. "
			"(default: auto, every source that works here)");
	fi_param_define(
		&mm_provider, "files", FI_PARAM_STRING,
		"on caches mappings of files too. That is safe only if no process truncates "
		"them or punches holes in them, which no source can see. (default: off)");
	fi_param_define(
		&mm_provider, "cuda", FI_PARAM_STRING,
		"on also sees CUDA's frees, once the program has loaded the driver. patch does "
		"the same, but never falls back to rebinding GOT entries. (default: off)");
	fi_param_define(
		&mm_provider, "report", FI_PARAM_STRING,
		"Where each process writes a report as it ends: stderr, or a file to append "
		"to, in whose name %%j, %%r, %%h and %%p stand for the job, rank, host and "
		"pid. See fi_memmon(1). (default: off)");
}

/* Tells reports why no cache will use memmon. */
static void record_aside(const char *why)
{
	struct mm_record *record = memmon_private_record();

	if (record && !record->aside[0])
		snprintf(record->aside, sizeof(record->aside), "%s", why);
}

/* The only sign that libfabric gives of a domain with a cache. */
static int start(struct fid_mem_monitor *monitor)
{
	int ret = mm_cache_ops.start(monitor);

	memmon_private_note_domain();
	return ret;
}

static int take_slot(bool others_may_follow)
{
	struct fid *cache;
	int ret = fi_open(API_VERSION, "mr_cache", NULL, 0, 0, &cache, NULL);

	if (ret)
		return ret;
	ret = fi_import_fid(cache, &self.fid, 0);
	if (!ret && others_may_follow) {
		shared_ops = cache->ops;
		stock_bind = shared_ops->bind;
		shared_ops->bind = mm_importers_bind;
	}
	fi_close(cache);
	return ret;
}

static void stand_aside(bool surprising, const char *why)
{
	MM_WARN("not in charge: %s\n", why);
	record_aside(why);
	if (surprising)
		memmon_private_warn("not in charge: %s", why);
}

static void take_charge(const struct mm_settings *settings)
{
	size_t count = DEFAULT_CACHE_COUNT;
	int ret;

	fi_param_get(NULL, "mr_cache_max_count", &count);
	if (!count)
		record_aside("the cache is switched off by FI_MR_CACHE_MAX_COUNT=0");
	else if (settings->stance != MM_IN_CHARGE)
		record_aside("FI_MR_CACHE_MONITOR is disabled");
	ops = mm_cache_ops;
	ops.start = start;
	mm_cache_init(&self, count, settings->stance == MM_IN_CHARGE);
	ret = take_slot(settings->error[0] || (settings->sources & MM_SOURCE(MM_BY_IMPORT)));
	if (ret == -FI_EBUSY)
		stand_aside(true, "another monitor was imported before libfabric started");
	else if (ret)
		stand_aside(true, "this libfabric does not accept a monitor");
	else if (mm_node_separate_verbs(parameter(NULL, "provider_path")))
		stand_aside(true, "verbs is a library of its own here, with its own monitors");
}

static void begin(void)
{
	const struct mm_words words = { .sources = parameter(&mm_provider, "sources"),
					.files = parameter(&mm_provider, "files"),
					.cuda = parameter(&mm_provider, "cuda"),
					.monitor = parameter(NULL, "mr_cache_monitor") };
	struct mm_settings asked;
	struct mm_record *record;
	bool free_choice;

	memmon_private_configure(&words, &asked);
	free_choice = !asked.insisted && !asked.error[0] && asked.stance == MM_IN_CHARGE;

	/* Switched off and with nobody asking, memmon does not even keep a descriptor. */
	if (!mm_report_at_exit(parameter(&mm_provider, "report")) && asked.stance == MM_OFF &&
	    !getenv(MM_BOARD_VARIABLE)) {
		MM_WARN("not in charge: %s\n", SWITCHED_OFF);
		return;
	}
	record = memmon_private_record();
	if (record)
		record->loaded = true;

	if (asked.stance == MM_OFF)
		stand_aside(false, SWITCHED_OFF);
	/* libfabric knows one spelling only, and for any other memmon declines in its stead. */
	else if (asked.stance == MM_CACHE_DISABLED && !strcmp(words.monitor ?: "", "disabled"))
		stand_aside(false, "FI_MR_CACHE_MONITOR is disabled");
	else if (asked.stance == MM_LEAVE_TO_KDREG2)
		stand_aside(false, "FI_MR_CACHE_MONITOR is kdreg2");
	else if (free_choice && mm_node_has_hfi1())
		stand_aside(true, "this node has an hfi1 device, and opx does not ask whether an "
				  "entry is valid; set FI_MEMMON_SOURCES to override");
	else if (free_choice && mm_node_has_kdreg2())
		stand_aside(false, "this node has kdreg2; set FI_MEMMON_SOURCES to override");
	else
		take_charge(&asked);
}

/* libfabric takes its monitors apart after this, but the program's threads may run on. */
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

struct fi_provider mm_provider = {
	.version = FI_VERSION(MM_VERSION_MAJOR, MM_VERSION_MINOR),
	.fi_version = API_VERSION,
	.name = "memmon",
	.fabric = no_fabric,
	.cleanup = cleanup,
};

__attribute__((visibility("default"))) struct fi_provider *fi_prov_ini(void);

struct fi_provider *fi_prov_ini(void)
{
	/* Given the same provider twice, libfabric would clean up one and go on with the other. */
	if (!memmon_private_claim())
		return NULL;
	define_parameters();
	begin();
	return &mm_provider;
}
