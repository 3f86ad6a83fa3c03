// SPDX-License-Identifier: BSD-2-Clause
/* The checker links libmemmon, which a job does not. So only the probe can judge loading. */
#include <stdlib.h>
#include <string.h>

#include "check.h"

static void take_role(const struct mm_record *record, void *arg)
{
	struct mm_loading *loading = arg;

	loading->role = mm_noted(record);
	snprintf(loading->why, sizeof(loading->why), "%s", mm_notes(record)->words);
}

struct mm_loading mm_try_loading(const char *libfabric, bool enabled)
{
	const char *path = getenv("FI_PROVIDER_PATH");
	const char *saved = path ? mm_intern(path) : NULL;
	struct mm_loading loading = { 0 };
	int records;

	if (enabled)
		mm_enable_plugin();
	records = mm_records_create();
	loading.probe = mm_probe(libfabric);
	loading.loaded = json_object_get(loading.probe, "plugin");
	mm_records_visit(records, take_role, &loading);
	close(records);
	unsetenv(MM_RECORDS_VARIABLE);
	if (saved)
		setenv("FI_PROVIDER_PATH", saved, 1);
	else
		unsetenv("FI_PROVIDER_PATH");
	return loading;
}

const char *mm_loading_fault(const struct mm_loading *loading, const char **why)
{
	if (!json_object_get(loading->probe, "version")) {
		*why = mm_get_text(loading->probe, "error",
				   "libfabric hung or crashed as it started");
		return "libfabric_failed";
	}
	*why = mm_get_text(loading->probe, "broken", NULL);
	if (*why)
		return "plugin_broken";
	if (loading->loaded && loading->role == MM_WHY_NOT_LOADED)
		*why = "libfabric loads another version of memmon; use that version's fi_memmon";
	else
		*why = loading->loaded ? loading->why : "libfabric does not load the plugin";
	return loading->role == MM_WHY_MONITOR ? NULL : mm_meanings[loading->role].role;
}

static bool holds_plugin(const char *folder)
{
	return !access(mm_phrase("%s/" MM_PLUGIN, folder), R_OK);
}

bool mm_plugin_is_on_path(const char *default_folder)
{
	const char *path = getenv("FI_PROVIDER_PATH") ?: "";
	char *rest = strdupa(path + (*path == '@'));
	bool found = false, has_folder = false;

	for (const char *entry; (entry = strsep(&rest, ":"));) {
		if (*entry == '+') {
			found |= strstr(entry, MM_PLUGIN) && !access(entry + 1, R_OK);
		} else if (*entry) {
			has_folder = true;
			found |= holds_plugin(entry);
		}
	}
	return found || (!has_folder && holds_plugin(default_folder));
}
