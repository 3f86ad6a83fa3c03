// SPDX-License-Identifier: BSD-2-Clause
/* Finds out what this node offers, and what memmon makes of it. */
#include <dlfcn.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "check.h"
#include "private.h"

#define CHECK_FORMAT 1
/* Below this, the buffers that a provider registers for itself may not fit. */
#define LITTLE_LOCKED_MEMORY (64UL << 20)
#define ANY_SOURCE MM_SOURCES

/* The first entry that fits a source is its advice. */
static const struct {
	enum mm_cause source;
	enum mm_status status;
	const char *advice;
} remedies[] = {
	{ MM_BY_CUDA, MM_NOT_CHOSEN, "set FI_MEMMON_CUDA=on if GPU memory is registered" },
	{ MM_BY_FILES, MM_NOT_CHOSEN, "unset FI_MEMMON_FILES and FI_MEMMON_SOURCES" },
	{ ANY_SOURCE, MM_NOT_CHOSEN, "unset FI_MEMMON_SOURCES and FI_MR_CACHE_MONITOR" },
	{ ANY_SOURCE, MM_NOT_BUILT, "build memmon with -Dhooks=enabled" },
	{ MM_BY_USERFAULTFD, MM_FORBIDDEN,
	  "allow userfaultfd in the sandbox's seccomp profile, or use a kernel with "
	  "CONFIG_USERFAULTFD; before Linux 5.11, set "
	  "vm.unprivileged_userfaultfd=1" },
	{ MM_BY_USERFAULTFD, MM_OLD_KERNEL, "use Linux 5.7 or later (6.10 on Arm)" },
	{ MM_BY_USERFAULTFD, MM_BESIDE_HMM,
	  "load nvidia-uvm with uvm_disable_hmm=1, or set FI_MEMMON_SOURCES=auto,userfaultfd" },
	{ MM_BY_USERFAULTFD, MM_BROKEN,
	  "run outside Valgrind, and raise the limits on descriptors, threads and memory" },
	{ ANY_SOURCE, MM_FORBIDDEN,
	  "let processes write to their code (SELinux, MemoryDenyWriteExecute)" },
	{ ANY_SOURCE, MM_OLD_KERNEL, "use a newer kernel" },
	{ ANY_SOURCE, MM_OTHER_PATCHER,
	  "remove the library that owns the function from LD_PRELOAD, or turn its hooks off" },
	{ ANY_SOURCE, MM_UNPATCHABLE,
	  "no setting helps: memmon cannot patch this build of the library safely" },
};

static const char *remedy(enum mm_cause source, enum mm_status status)
{
	for (size_t i = 0; i < MM_COUNT(remedies); i++)
		if ((remedies[i].source == ANY_SOURCE || remedies[i].source == source) &&
		    remedies[i].status == status)
			return remedies[i].advice;
	return NULL;
}

/* Some sources start only when a range needs them. */
static void watch_page(struct memmon *client, int flags, int fd)
{
	char *page = mmap(NULL, (size_t)getpagesize(), PROT_READ | PROT_WRITE, flags, fd, 0);
	struct memmon_watch *watch;

	if (page == MAP_FAILED)
		return;
	*page = 1;
	memmon_watch(client, page, 1, &watch);
}

static enum mm_outcome start_sources(struct mm_job *job)
{
	int file = memfd_create("memmon", MFD_CLOEXEC);
	struct memmon *client;

	if (!memmon_open(NULL, &client)) {
		watch_page(client, MAP_PRIVATE | MAP_ANONYMOUS, -1);
		if (!ftruncate(file, getpagesize()))
			watch_page(client, MAP_SHARED, file);
	}
	memcpy(&job->record, memmon_private_record(), sizeof(job->record));
	return MM_SEEN;
}

static enum mm_outcome start_connected(struct mm_job *job)
{
	struct mm_loopback loopback;
	int ret = mm_connect_first_domain(&loopback);

	start_sources(job);
	return ret ? mm_job_fail(job, loopback.failed, fi_strerror(-ret)) : MM_SEEN;
}

void mm_read_settings(void)
{
	struct fi_param *parameters;
	int count;

	if (!fi_getparams(&parameters, &count))
		fi_freeparams(parameters);
}

/* Only a bypassing process shows whether userfaultfd works. */
static enum mm_outcome start_bypassing(struct mm_job *job)
{
	if (mm_inline_load())
		return mm_job_fail(job, "dlopen", dlerror());
	mm_read_settings();
	return start_sources(job);
}

static void add_sources(json_t *result, const struct mm_record *record)
{
	json_t *report = mm_need(mm_report_of(record)),
	       *sources = json_object_get(report, "sources");

	for (enum mm_cause i = 0; i < MM_SOURCES; i++)
		json_object_set_new(json_object_get(sources, mm_cause_names[i]), "advice",
				    json_pack("s?", remedy(i, record->stats.sources[i].status)));
	json_object_set(result, "sources", sources);
	json_object_set(result, "symbols", json_object_get(report, "symbols"));
	json_decref(report);
}

static void judge_sources(const struct mm_stats *stats, unsigned int needs)
{
	bool hooks = stats->sources[MM_BY_MEMHOOKS].status == MM_RUNNING;
	enum mm_status kernel = stats->sources[MM_BY_USERFAULTFD].status;

	if (stats->declined[MM_BAD_SETTING])
		mm_finding("bad_setting",
			   "a setting is wrong, so nothing is cached; fi_info names it");
	else if (!hooks && kernel != MM_RUNNING)
		mm_finding("no_source", "neither memhooks nor userfaultfd runs");
	if (!hooks && (needs & MM_NEED_MEMHOOKS))
		mm_finding("no_memhooks", "memhooks is required, and does not run");
	if (kernel != MM_RUNNING && (needs & MM_NEED_USERFAULTFD))
		mm_finding("no_userfaultfd", "userfaultfd is required, and does not run");
	if (kernel == MM_BESIDE_HMM)
		mm_note("hmm", "NVIDIA's HMM is on, so a bypassing process is not cached here");
}

static void add_process(json_t *result, const struct mm_record *record)
{
	json_t *report = mm_need(mm_report_of(record));
	static const char *const members[] = { "process", "bypasser", "bypass" };
	char *words = mm_describe_process(report);

	for (size_t i = 0; i < MM_COUNT(members); i++)
		json_object_set(result, members[i], json_object_get(report, members[i]));
	if (record->stats.process == MM_BYPASSING)
		mm_note("no_plain_process", "no plain process was tried: the checker itself is %s",
			words);
	free(words);
	json_decref(report);
}

static void add_devices(json_t *result, const struct mm_job *connection, unsigned int needs)
{
	json_t *devices = mm_devices();
	bool connected = connection->outcome == MM_SEEN, limited;
	struct rlimit limit;

	if (json_array_size(devices) && !connected)
		mm_finding("no_connection",
			   "verbs cannot connect to itself (%s); does an active port have an IP "
			   "address?",
			   connection->text);
	if (!connected)
		(needs & MM_NEED_DEVICE ? mm_finding : mm_note)(
			"no_device", "no RDMA device can be used, so no data was read through one");
	limited = !getrlimit(RLIMIT_MEMLOCK, &limit) && limit.rlim_cur <= INT64_MAX;
	if (limited && json_array_size(devices) && limit.rlim_cur < LITTLE_LOCKED_MEMORY)
		mm_finding("low_memlock",
			   "the limit on locked memory is low; raise it with ulimit -l "
			   "or LimitMEMLOCK");
	json_object_set_new(result, "devices", devices ?: json_null());
	json_object_set_new(result, "locked_memory",
			    limited ? json_integer((json_int_t)limit.rlim_cur) : json_null());
	json_object_set_new(result, "rdma", json_boolean(connected));
}

/* A prolog runs as root, who can load a plugin that the users' jobs cannot. */
static void note_permissions(const char *plugin)
{
	char *path = realpath(plugin, NULL);
	struct stat status;

	for (char *slash = path ? path + strlen(path) : NULL; slash && slash != path;
	     slash = strrchr(path, '/')) {
		*slash = '\0';
		if (stat(path, &status) ||
		    (status.st_mode & (S_ISDIR(status.st_mode) ? S_IXOTH : S_IROTH)))
			continue;
		mm_note("not_public",
			"not every user can load the plugin, because of the mode of %s", path);
		break;
	}
	free(path);
}

static void add_default_loading(json_t *result, const char *libfabric, unsigned int needs)
{
	struct mm_loading loading = mm_try_loading(libfabric, false);
	const char *why, *code = mm_loading_fault(&loading, &why);
	const char *plugin = mm_get_text(loading.probe, "plugin", NULL);

	if (code && mm_list_has("plugin_broken libfabric_failed", " ", code))
		mm_finding(code, "%s", why);
	if (!loading.loaded || loading.other_version)
		(needs & MM_NEED_DEFAULT ? mm_finding : mm_note)(
			"not_default", "%s",
			loading.loaded ? why
				       : "jobs in this environment do not load the plugin unless "
					 "fi_memmon run starts them");
	if (plugin)
		note_permissions(plugin);
	json_object_set_new(result, "loaded_by_default", json_boolean(loading.loaded));
	json_object_set_new(result, "default_plugin", json_pack("s?", plugin));
	json_object_set_new(result, "provider_folder",
			    json_pack("s?", mm_get_text(loading.probe, "default", NULL)));
	json_decref(loading.probe);
}

static void add_role(json_t *result, const struct mm_loading *loading,
		     const struct mm_job *connection)
{
	const char *why, *code = mm_loading_fault(loading, &why);

	if (!code && (connection->outcome == MM_HUNG || connection->outcome == MM_CRASHED)) {
		code = "libfabric_failed";
		why = "libfabric hung or crashed as it opened a domain";
	} else if (!code && connection->outcome == MM_SEEN &&
		   !mm_notes(&connection->record)->started &&
		   !connection->record.stats.cache.domains) {
		code = "other_monitor";
		why = "the verbs domain did not take it as its monitor";
	}
	if (code)
		mm_finding(code, "memmon is not in charge: %s", why);
	json_object_set_new(result, "in_charge", json_boolean(!code));
}

json_t *mm_check_node(unsigned int needs)
{
	struct mm_job *jobs = mm_jobs_create(2), *connection = &jobs[0], *bypassing = &jobs[1];
	char *folder = mm_plugin_folder();
	Dl_info library = { .dli_fname = "libfabric.so.1" };
	struct mm_loading loading;
	json_t *result;

	/* The text lies in libfabric, which the address of one of its functions need not. */
	dladdr(fi_strerror(FI_EOTHER), &library);
	result = mm_need(json_pack(
		"{s:i,s:s,s:o,s:o,s:o}", "memmon_check", CHECK_FORMAT, "memmon", MM_VERSION,
		"libfabric", json_sprintf("%u.%u", FI_MAJOR(fi_version()), FI_MINOR(fi_version())),
		"libfabric_path", mm_json_format("%s", library.dli_fname), "plugin_folder",
		mm_json_format("%s", folder)));
	free(folder);
	loading = mm_try_loading(library.dli_fname, true);
	add_default_loading(result, library.dli_fname, needs);

	mm_enable_plugin();
	connection->run = start_connected;
	bypassing->run = start_bypassing;
	mm_jobs_run(jobs, 2);
	add_role(result, &loading, connection);
	json_decref(loading.probe);
	add_devices(result, connection, needs);
	add_process(result, &connection->record);
	add_sources(result, &bypassing->record);
	if (bypassing->outcome == MM_SEEN)
		judge_sources(&bypassing->record.stats, needs);
	else
		mm_finding("failed", "the sources could not be tried: %s",
			   bypassing->text[0] ? bypassing->text : "their process hung or crashed");
	if (fi_version() >= FI_VERSION(2, 6))
		mm_note("libfabric_race", MM_LIBFABRIC_RACE);
	return result;
}
