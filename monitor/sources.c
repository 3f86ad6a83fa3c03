// SPDX-License-Identifier: BSD-2-Clause
#include "sources.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "base/base.h"
#include "notifier.h"
#include "source/cuda/cuda.h"
#include "source/libc/hooks.h"
#include "source/userfaultfd/uffd.h"
#include "vma/vma.h"

#define FORK_PATIENCE_SECONDS 2

static _Atomic bool importers;
static int life_error;

/* Under the control lock. */
static unsigned int clients;
static bool started, valgrind, cuda_asked;

static bool allowed(enum mm_cause source)
{
	return mm_settings()->sources & MM_SOURCE(source);
}

/*
 * Without watches, no mapping is split in the child, and no copied page is cached in the parent.
 * No lock is kept across the fork: other libraries' handlers run meanwhile, and take theirs.
 */
static void before_fork(void)
{
	struct timespec deadline;

	mm_life->forks++;
	mm_notifier_drain();
	clock_gettime(CLOCK_REALTIME, &deadline);
	deadline.tv_sec += FORK_PATIENCE_SECONDS;
	if (!pthread_mutex_timedlock(&mm_life->control, &deadline))
		pthread_mutex_unlock(&mm_life->control);
	mm_table_release_all(MM_BY_FORK);
}

static void after_fork_in_parent(void)
{
	mm_life->forks--;
}

static void after_fork_in_child(void)
{
	/* Unless the kernel has wiped it. Then an earlier handler may have begun the new life. */
	if (mm_life->forks)
		mm_life_end();
	if (!mm_generation()) {
		mm_uffd_reset();
		mm_maps_close();
	}
}

static void init(void)
{
	valgrind = mm_tools_valgrind();
	life_error = mm_life_init();
	if (life_error != -ENOMEM &&
	    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child))
		life_error = -ENOMEM;
}

int mm_sources_lock(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, init);
	if (life_error == -ENOMEM)
		return -ENOMEM;
	pthread_mutex_lock(&mm_life->control);
	if (!mm_generation()) {
		started = false;
		mm_uffd_reset();
		mm_maps_close();
		mm_notifier_reset();
		mm_table_reset();
		mm_stats_reset();
		mm_life_begin();
	}
	return 0;
}

void mm_sources_unlock(void)
{
	pthread_mutex_unlock(&mm_life->control);
}

static void describe_importers(void)
{
	const char *why = !allowed(MM_BY_IMPORT) ? "not chosen"
			  : !importers		 ? "no runtime has imported a monitor"
						 : NULL;

	mm_stats_source(MM_BY_IMPORT, !why ? MM_RUNNING : MM_BROKEN, "%s", why ? why : "");
}

void memmon_private_importers(bool any)
{
	importers = any;
	describe_importers();
	mm_table_release_all(MM_BY_FLUSH);
}

static void start_uffd(void)
{
	if (!allowed(MM_BY_USERFAULTFD))
		mm_stats_source(MM_BY_USERFAULTFD, MM_NOT_CHOSEN, "not chosen");
	else if (life_error)
		mm_stats_source(MM_BY_USERFAULTFD, MM_BROKEN, "the kernel lacks MADV_WIPEONFORK");
	else if (!mm_uffd_running())
		mm_uffd_start(mm_settings()->files == MM_FILES_ALL);
}

static void warn_once(const char *what, unsigned int sources)
{
	static bool warned;
	char why[450] = "";
	size_t used = 0;

	for (size_t i = 0; i < MM_SOURCES && used < sizeof(why); i++)
		if (sources & MM_SOURCE(i))
			used += (size_t)snprintf(why + used, sizeof(why) - used, "%s%s: %s",
						 used ? "; " : "", mm_cause_names[i],
						 mm_stats->sources[i].note);
	if (!warned)
		memmon_private_warn("%s (%s)", what, why);
	warned = true;
}

void mm_sources_explain(void)
{
	if (mm_settings()->sources)
		warn_once("no source works, so registrations are not cached", MM_ALL_SOURCES);
}

/* A client may ask for CUDA's frees; the setting may ask too, or forbid the weaker way. */
static enum mm_cuda_mode cuda_mode(void)
{
	if (!mm_settings()->sources)
		return MM_CUDA_OFF;
	return mm_settings()->cuda == MM_CUDA_OFF && cuda_asked ? MM_CUDA_ON : mm_settings()->cuda;
}

static void start(void)
{
	unsigned int failed = 0;

	started = true;
	if (allowed(MM_BY_MEMHOOKS))
		mm_hooks_survey();
	else
		mm_stats_source(MM_BY_MEMHOOKS, MM_NOT_CHOSEN, "not chosen");
	start_uffd();
	describe_importers();
	if (cuda_mode() == MM_CUDA_OFF)
		mm_stats_source(MM_BY_CUDA, MM_NOT_CHOSEN, "not chosen");

	if (!mm_hooks_complete())
		failed |= MM_SOURCE(MM_BY_MEMHOOKS);
	if (!mm_uffd_running())
		failed |= MM_SOURCE(MM_BY_USERFAULTFD);
	/* If both failed, the first range that is declined says so: an importer may yet come. */
	if ((failed & mm_settings()->named) &&
	    (importers || failed != (MM_SOURCE(MM_BY_MEMHOOKS) | MM_SOURCE(MM_BY_USERFAULTFD))))
		warn_once("a source that was asked for does not work",
			  failed & mm_settings()->named);
}

struct mm_coverage mm_sources_coverage(void)
{
	if (!started)
		start();
	if (mm_hooks_changed()) {
		mm_table_release_all(MM_BY_FLUSH);
		mm_hooks_survey();
	}
	if (mm_uffd_broken()) {
		mm_maps_close();
		mm_uffd_stop();
		start_uffd();
	}
	return (struct mm_coverage){ .hooks = mm_hooks_complete(),
				     .kernel = mm_uffd_running(),
				     .importers = importers && allowed(MM_BY_IMPORT),
				     .cuda = mm_cuda_survey(cuda_mode()),
				     .valgrind = valgrind };
}

void mm_sources_hold(bool cuda)
{
	mm_settings();
	clients++;
	cuda_asked |= cuda;
	if (!mm_life->forks)
		mm_sources_coverage();
}

void mm_sources_drop(void)
{
	if (--clients)
		return;
	started = false;
	mm_uffd_stop();
	mm_notifier_dismiss();
	mm_maps_close();
}
