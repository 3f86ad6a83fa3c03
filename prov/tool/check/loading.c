// SPDX-License-Identifier: BSD-2-Clause
/* The checker links libmemmon, which a job does not. So only the probe can judge loading. */
#include "check.h"

struct mm_loading mm_try_loading(const char *libfabric, bool enabled)
{
	const char *setting =
		enabled ? mm_phrase("FI_PROVIDER_PATH=%s", mm_provider_path(NULL)) : NULL;
	int records = mm_share(MM_RECORDS_NAME, MM_RECORDS_VARIABLE);
	const char **answers = mm_probe(libfabric, NULL, setting);
	struct mm_loading loading = { answers, .why = "libfabric does not load the plugin" };
	static struct mm_record record;

	if (answers[MM_PROBE_PLUGIN])
		loading.why =
			"libfabric loads another version of memmon; use that version's fi_memmon";
	while (mm_records_next(records, &record) > 0) {
		loading.role = mm_noted(&record);
		if (loading.role != MM_WHY_NOT_LOADED)
			loading.why = mm_phrase("%s", mm_notes(&record)->words);
	}
	close(records);
	unsetenv(MM_RECORDS_VARIABLE);
	loading.failed = !answers[MM_PROBE_VERSION] || answers[MM_PROBE_BROKEN];
	if (loading.failed) {
		loading.code = answers[MM_PROBE_BROKEN] ? "plugin_broken" : "libfabric_failed";
		loading.why = answers[MM_PROBE_BROKEN] ?: answers[MM_PROBE_ERROR] ?: "libfabric hung or crashed as it started";
	} else if (loading.role != MM_WHY_MONITOR) {
		loading.code = mm_meanings[loading.role].role;
	}
	return loading;
}
