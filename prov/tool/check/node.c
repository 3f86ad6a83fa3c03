// SPDX-License-Identifier: BSD-2-Clause
/* Finds out what this node offers, and what memmon makes of it. */
#include <dlfcn.h>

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
	if (ret)
		mm_job_fail(job, loopback.failed, fi_strerror(-ret));
	return MM_SEEN;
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
		mm_job_fail(job, "dlopen", dlerror() ?: "failed");
	mm_read_settings();
	return start_sources(job);
}

static bool is_required(const char *what)
{
	return mm_list_has(mm_request.required ?: "", ", ", what);
}

/* Some members are those of the reports of a plain and of a bypassing process. */
static void put_members(const struct mm_record *plain, const struct mm_record *bypassing)
{
	json_t *first = json_loads(mm_report_of(plain), 0, NULL);
	json_t *second = json_loads(mm_report_of(bypassing), 0, NULL);
	json_t *sources = json_object_get(second, "sources");

	for (enum mm_cause i = 0; i < MM_SOURCES; i++)
		json_object_set_new(json_object_get(sources, mm_cause_names[i]), "advice",
				    mm_json_string(remedy(i, bypassing->stats.sources[i].status)));
	mm_put("process", json_incref(json_object_get(first, "process")));
	mm_put("bypasser", json_incref(json_object_get(first, "bypasser")));
	mm_put("bypass", json_incref(json_object_get(first, "bypass")));
	mm_put("sources", json_incref(sources));
	mm_put("symbols", json_incref(json_object_get(second, "symbols")));
	json_decref(first);
	json_decref(second);
}

static void show_sources(const struct mm_source_state *sources)
{
	for (enum mm_cause i = 0; i < MM_SOURCES; i++) {
		enum mm_status status = sources[i].status;

		mm_show(i ? "" : "sources", "%-13s%s%s%s", mm_cause_names[i],
			mm_status_name(status), sources[i].note[0] ? ": " : "", sources[i].note);
		if (remedy(i, status))
			mm_show("", "%-13s  to enable: %s", "", remedy(i, status));
	}
}

/* `stats` are those of a bypassing process. */
static void judge_sources(const struct mm_stats *stats)
{
	enum mm_reason reason = mm_policy_of(stats, MM_PRIVATE).reason;

	if (reason == MM_NO_SOURCE)
		mm_finding("no_source", "neither memhooks nor userfaultfd runs");
	if (reason == MM_HMM)
		mm_note("hmm", "NVIDIA's HMM is on, so a bypassing process is not cached here");
	if (reason == MM_INLINE_CALL)
		mm_note("inline_call", "without userfaultfd, a bypassing process is not cached");
	if (stats->sources[MM_BY_MEMHOOKS].status != MM_RUNNING && is_required("memhooks"))
		mm_finding("no_memhooks", "memhooks is required, and does not run");
	if (stats->sources[MM_BY_USERFAULTFD].status != MM_RUNNING && is_required("userfaultfd"))
		mm_finding("no_userfaultfd", "userfaultfd is required, and does not run");
}

static void show_process(const struct mm_stats *stats)
{
	const char *label = "not cached";

	if (stats->process == MM_BYPASSING)
		mm_note("no_plain_process",
			"no plain process was tried: in the checker itself, %s %s", stats->bypasser,
			stats->bypass);
	for (const struct mm_named_kind *memory = mm_named_kinds; memory->name; memory++) {
		enum mm_reason reason = mm_policy_of(stats, memory->kind).reason;

		if (reason == MM_ACCEPTED)
			continue;
		mm_show(label, "%s (%s)", memory->name, mm_reason_name(reason));
		label = "";
	}
}

static void show_devices(const struct mm_job *connection)
{
	bool any = mm_check_devices(), connected = connection->outcome == MM_SEEN;
	uint64_t limit = mm_memlock_limit();

	if (any && !connected)
		mm_finding("no_connection",
			   "verbs cannot connect to itself (%s); does an active port have an IP "
			   "address?",
			   connection->text);
	if (!connected)
		mm_remark(is_required("device"), "no_device",
			  "no RDMA device can be used, so no data was read through one");
	if (any && limit < LITTLE_LOCKED_MEMORY)
		mm_finding("low_memlock",
			   "the limit on locked memory is low; raise it with ulimit -l "
			   "or LimitMEMLOCK");
	mm_show("locked memory", "%s",
		limit > INT64_MAX ? "unlimited" : mm_phrase("%" PRIu64 " KiB", limit / 1024));
	mm_put("locked_memory", limit > INT64_MAX ? NULL : json_integer((json_int_t)limit));
	mm_put("rdma", json_boolean(connected));
}

/* A prolog runs as root, who can load a plugin that the users' jobs cannot. */
static void note_permissions(const char *plugin)
{
	char *path = mm_keep(realpath(plugin, NULL));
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
}

static void show_default_loading(struct mm_loading loading)
{
	const char *plugin = loading.answers[MM_PROBE_PLUGIN];
	const char *providers = loading.answers[MM_PROBE_FOLDER];
	const char *ours = mm_plugin_folder();

	if (loading.failed)
		mm_remark(true, loading.code, loading.why);
	if (loading.role == MM_WHY_NOT_LOADED)
		mm_remark(is_required("default"), "not_default",
			  plugin ? loading.why
				 : "jobs in this environment do not load the plugin unless "
				   "fi_memmon run starts them");
	mm_show("providers in", "%s, by default", providers ?: "an unknown folder");
	if (plugin) {
		note_permissions(plugin);
		mm_show("plugin", "%s is loaded by jobs in this environment", plugin);
	} else {
		mm_show("plugin", "loaded only by fi_memmon run, or with %s in FI_PROVIDER_PATH",
			ours);
	}
	mm_put("plugin_folder", mm_json_string(ours));
	mm_put("loaded_by_default", json_boolean(plugin));
	mm_put("default_plugin", mm_json_string(plugin));
	mm_put("provider_folder", mm_json_string(providers));
}

static void show_charge(const struct mm_loading *loading, const struct mm_job *connection,
			bool by_default)
{
	const struct mm_cache_stats *cache = &connection->record.stats.cache;
	const char *why = loading->why, *code = loading->code;

	if (code && cache->domains && mm_judge(&connection->record) == MM_WHY_OWN_CACHE) {
		mm_note(code, "memmon serves only verbs: %s", why);
		code = NULL;
	} else if (!code && (connection->outcome == MM_HUNG || connection->outcome == MM_CRASHED)) {
		code = "libfabric_failed";
		why = "libfabric hung or crashed as it opened a domain";
	} else if (!code && connection->outcome == MM_SEEN && !cache->domains &&
		   !mm_notes(&connection->record)->started) {
		code = "other_monitor";
		why = "the verbs domain did not take it as its monitor";
	}
	if (code)
		mm_finding(code, "memmon is not in charge: %s", why);
	if (cache->why_not[0])
		mm_note("provider_cache", "verbs keeps its own cache: %s", cache->why_not);
	mm_show("in charge", "%s", code ? "NO" : by_default ? "yes" : "only under fi_memmon run");
	mm_put("in_charge", json_boolean(!code));
}

/* Returns the path of the libfabric that we run with. */
static const char *show_versions(void)
{
	const char *version = mm_phrase("%u.%u", FI_MAJOR(fi_version()), FI_MINOR(fi_version()));
	Dl_info library = { .dli_fname = "libfabric.so.1" };

	/* The text lies in libfabric, which the address of one of its functions need not. */
	dladdr(fi_strerror(FI_EOTHER), &library);
	mm_show("memmon", MM_VERSION);
	mm_show("libfabric", "%s in %s", version, library.dli_fname);
	mm_put("memmon_check", json_integer(CHECK_FORMAT));
	mm_put("memmon", json_string(MM_VERSION));
	mm_put("libfabric", json_string(version));
	mm_put("libfabric_path", mm_json_string(library.dli_fname));
	return library.dli_fname;
}

static bool is_our_plugin(const char *path)
{
	const char *ours = mm_phrase("%s/" MM_PLUGIN, mm_plugin_folder());

	return !strcmp(mm_keep(realpath(path, NULL)) ?: "", ours);
}

bool mm_check_node(void)
{
	struct mm_job *jobs = mm_jobs_create(2), *connection = &jobs[0], *bypassing = &jobs[1];
	const char *libfabric = show_versions();
	struct mm_loading usual = mm_try_loading(libfabric, false), loading = usual;

	show_default_loading(usual);
	/* Each start of libfabric takes a third of a second, which a prolog can do without. */
	if (!is_our_plugin(usual.answers[MM_PROBE_PLUGIN] ?: "")) {
		loading = mm_try_loading(libfabric, true);
		setenv("FI_PROVIDER_PATH", mm_provider_path(NULL), 1);
	}
	connection->run = start_connected;
	bypassing->run = start_bypassing;
	mm_jobs_run(jobs, 2);
	show_charge(&loading, connection, usual.answers[MM_PROBE_PLUGIN]);
	show_devices(connection);
	put_members(&connection->record, &bypassing->record);
	show_sources(bypassing->record.stats.sources);
	show_process(&connection->record.stats);
	if (bypassing->outcome == MM_SEEN)
		judge_sources(&bypassing->record.stats);
	else
		mm_finding("failed", "the sources could not be tried: %s",
			   bypassing->text[0] ? bypassing->text : "their process hung or crashed");
	return connection->outcome == MM_SEEN;
}
