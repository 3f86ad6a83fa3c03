// SPDX-License-Identifier: BSD-2-Clause
/* Settings, standing aside, and what merely loading the plugin may do. */
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "domain.h"
#include "patchers.h"
#include "process.h"

enum outcome { BY_MEMMON, BY_STOCK, UNCACHED };

static const struct setting {
	const char *name, *sources, *monitor;
	enum outcome outcome;
	const char *message; /* on standard error, where there is else nothing */
} settings[] = {
	{ "empty", " ", "", BY_MEMMON },
	{ "case_and_spaces", " UserFaultFD , Import,", NULL, BY_MEMMON },
	{ "off", "OFF", NULL, BY_STOCK },
	{ "misspelt_source", "memhook,import", NULL, UNCACHED,
	  "FI_MEMMON_SOURCES: \"memhook\" is not a choice; use auto, off, or a list of memhooks" },
	{ "misspelt_monitor", NULL, "ufd", UNCACHED, "FI_MR_CACHE_MONITOR: \"ufd\"" },
	{ "monitor_uffd", NULL, "uffd", BY_MEMMON },
	{ "monitor_import", NULL, "import", BY_MEMMON },
	{ "monitor_kdreg2_that_is_not_there", NULL, "kdreg2", BY_MEMMON },
	{ "sources_beat_monitor", "userfaultfd", "memhooks", BY_MEMMON },
	{ "disabled_beats_sources", "auto", "disabled", UNCACHED },
	{ "disabled_in_capitals", NULL, " Disabled", UNCACHED },
	{ "import_without_importer", "import", NULL, UNCACHED, "no source works" },
};

static struct mm_loopback loopback;

/* Only memmon sees an inline call; libfabric's default monitor does not. */
static enum outcome find_outcome(void)
{
	char *p = fresh(LEN);

	make_bypassing();
	domain_open(&loopback);
	if (!domain_caches(&loopback, p, LEN, 50))
		return UNCACHED;
	discard_inline(p, LEN);
	return domain_is_current(&loopback, p, LEN) ? BY_MEMMON : BY_STOCK;
}

static void check_message(const char *expected)
{
	const char *text = captured_stderr();

	if (!expected) {
		cr_assert(zero(sz, strlen(text)), "standard error has: %s", text);
		return;
	}
	cr_assert(zero(int, strncmp(text, "memmon: ", 8)), "standard error has: %s", text);
	cr_assert(ne(ptr, strstr(text, expected), NULL), "standard error has: %s", text);
	cr_assert(eq(sz, strcspn(text, "\n") + 1, strlen(text)), "not one line: %s", text);
}

static void expect(enum outcome outcome, const char *message)
{
	need_userfaultfd();
	/* libfabric's own patcher does not survive a sanitizer. */
	if (outcome == BY_STOCK)
		need_no_sanitizer();
	capture_stderr();
	cr_assert(eq(uint, find_outcome(), outcome));
	check_message(message);
}

ParameterizedTestParameters(loading, setting)
{
	for (size_t i = 0; i < MM_COUNT(settings); i++)
		variant_add(NULL, i, settings[i].name);
	return variants_added();
}

ParameterizedTest(struct variant *variant, loading, setting)
{
	const struct setting *setting = &settings[variant->row];

	if (setting->sources)
		setenv("FI_MEMMON_SOURCES", setting->sources, 1);
	if (setting->monitor)
		setenv("FI_MR_CACHE_MONITOR", setting->monitor, 1);
	expect(setting->outcome, setting->message);
}

Test(loading, only_the_first_rank_of_a_node_warns)
{
	setenv("OMPI_COMM_WORLD_LOCAL_RANK", "3", 1);
	setenv("FI_MEMMON_SOURCES", "nonsense", 1);
	expect(UNCACHED, NULL);
}

Test(loading, no_working_source)
{
	need_userfaultfd();
	forbid_userfaultfd();
	forbid_writable_code();
	capture_stderr();
	cr_assert(eq(uint, find_outcome(), UNCACHED));
	check_message("userfaultfd: forbidden by a sandbox");
}

Test(loading, one_log_line_names_the_sources)
{
	const char *log;

	need_userfaultfd();
	setenv("FI_LOG_LEVEL", "info", 1);
	setenv("FI_LOG_PROV", "memmon", 1);
	setenv("FI_MEMMON_SOURCES", "userfaultfd,import", 1);
	capture_stderr();
	domain_open_unconnected(&loopback);
	log = captured_stderr();
	cr_assert(ne(
		ptr,
		strstr(log, "sources: memhooks off (not chosen), userfaultfd on, import off (no"),
		NULL));
}

Test(loading, loading_starts_and_patches_nothing)
{
	size_t threads = count_entries("/proc/self/task");
	unsigned char before[32];

	memcpy(before, libc_code("syscall"), sizeof(before));
	load_providers();
	cr_assert(eq(sz, count_entries("/proc/self/task"), threads));
	cr_assert(zero(int, memcmp(before, libc_code("syscall"), sizeof(before))));
}

/* Runs a command with $SECOND, a new folder that joins the providers' path, and loads libfabric. */
static void load_with_second_folder(const char *command)
{
	char folder[] = "/tmp/memmon-XXXXXX", *path;

	cr_assert(ne(ptr, mkdtemp(folder), NULL));
	cr_assert(zero(int, setenv("SECOND", folder, 1)));
	cr_assert(zero(int, system(command)));
	cr_assert(
		gt(int, asprintf(&path, "%1$s:%2$s:%1$s", getenv("FI_PROVIDER_PATH"), folder), 0));
	setenv("FI_PROVIDER_PATH", path, 1);
	free(path);
	load_providers();
	cr_assert(zero(int, system("rm -r \"$SECOND\"")));
}

Test(loading, loaded_three_times)
{
	load_with_second_folder("cp \"$FI_PROVIDER_PATH/libmemmon-fi.so\" \"$SECOND\"");
	expect(BY_MEMMON, NULL);
}

/* Gives the process a /dev of its own with a file in it, for as long as libfabric loads. */
static void load_with_device(const char *path)
{
	if (unshare(CLONE_NEWNS) || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) ||
	    mount("none", "/dev", "tmpfs", 0, NULL))
		cr_skip("no mount namespace here");
	cr_assert(zero(int, close(creat(path, 0600))));
	load_providers();
	cr_assert(zero(int, umount("/dev")));
}

Test(loading, stands_aside_for_hfi1_and_still_caches_for_verbs)
{
	capture_stderr();
	load_with_device("/dev/hfi1_0");
	check_message("this node has an hfi1 device");
	/* libfabric's own patcher runs too. */
	need_no_sanitizer();
	expect(BY_MEMMON, NULL);
}

Test(loading, leaves_verbs_to_libfabric_beside_hfi1_if_told_not_to_cache)
{
	setenv("FI_MEMMON_CACHE", "provider", 1);
	capture_stderr();
	load_with_device("/dev/hfi1_0");
	check_message("this node has an hfi1 device");
	expect(BY_STOCK, NULL);
}

ParameterizedTestParameters(loading, leaves_the_slot_in_a_racy_libfabric)
{
	variant_add(NULL, 0, "cxi");
	variant_add(NULL, 1, "lpp");
	return variants_added();
}

ParameterizedTest(struct variant *variant, loading, leaves_the_slot_in_a_racy_libfabric)
{
	bool racy = fi_version() >= FI_VERSION(2, 6);

	capture_stderr();
	load_with_device(variant->row ? "/dev/klpp0" : "/dev/cxi0");
	check_message(racy ? "cannot safely be told to drop an entry" : NULL);
	if (racy)
		need_no_sanitizer();
	expect(BY_MEMMON, NULL);
}

Test(loading, misspelt_cache)
{
	setenv("FI_MEMMON_CACHE", "verbs", 1);
	expect(UNCACHED, "FI_MEMMON_CACHE: \"verbs\" is not a choice; use memmon or provider");
}

/* test/command/copies.sh has the builds of libfabric that do use it. */
Test(loading, ignores_a_kdreg2_that_libfabric_will_not_use)
{
	setenv("FI_MR_CACHE_MONITOR", "uffd", 1);
	load_with_device("/dev/kdreg2");
	expect(BY_MEMMON, NULL);
}

Test(loading, sources_override_the_node)
{
	setenv("FI_MEMMON_SOURCES", "auto", 1);
	load_with_device("/dev/hfi1_0");
	expect(BY_MEMMON, NULL);
}
