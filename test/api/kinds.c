// SPDX-License-Identifier: BSD-2-Clause
/* Which memory is accepted, with the kernel's quick query and without it. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#include "client.h"

static struct setup {
	const char *sources;
	bool old_kernel;
} setups[] = {
	{ "memhooks,userfaultfd" },	  { "memhooks" },	{ "userfaultfd" },
	{ "memhooks,userfaultfd", true }, { "memhooks", true }, { "userfaultfd", true },
};

/* The first watch makes memmon learn the map, which the cases then change. */
static void begin(const struct setup *setup)
{
	if (setup->old_kernel)
		forbid_procmap_query();
	client_open(setup->sources);
	client_check_monitor();
}

static int scratch_file(const char *name)
{
	int fd = memfd_create(name, 0);

	CHECK(fd >= 0 && !ftruncate(fd, (off_t)LEN));
	return fd;
}

static void files_are_declined(const void *setup)
{
	static const char *const names[] = { "plain", "dev/zero", "SYSV00000000", "two\nlines" };
	char long_name[200] = "", *p;

	begin(setup);
	for (size_t i = 0; i < MM_COUNT(names); i++) {
		p = mmap(NULL, LEN, RW, i % 2 ? MAP_SHARED : MAP_PRIVATE, scratch_file(names[i]),
			 0);
		p[0] = 1;
		CHECK(client_refusal(p, PAGE) == ENOTSUP);
	}
	memset(long_name, 'x', sizeof(long_name) - 1);
	p = fresh(4 * LEN);
	CHECK(!client_refusal(p, 4 * LEN));
	CHECK(mmap(p + LEN, LEN, RW, MAP_PRIVATE | MAP_FIXED, scratch_file(long_name), 0) ==
	      p + LEN);
	CHECK(client_refusal(p, 4 * LEN) == ENOTSUP && !client_refusal(p + 2 * LEN, LEN));
	p = mremap(p + LEN, LEN, LEN, MREMAP_MAYMOVE | MREMAP_FIXED, fresh(LEN));
	CHECK(client_refusal(p, LEN) == ENOTSUP);
	replace(p, LEN);
	CHECK(!client_refusal(p, LEN));
}

static void many_new_files_are_declined(const void *setup)
{
	int fd = scratch_file("many");
	char *first;

	begin(setup);
	first = mmap(NULL, PAGE, RW, MAP_PRIVATE, fd, 0);
	for (int i = 0; i < 200; i++)
		CHECK(mmap(NULL, PAGE, RW, MAP_PRIVATE, fd, 0) != MAP_FAILED);
	CHECK(client_refusal(first, PAGE) == ENOTSUP);
}

static void file_mapped_past_the_hooks_is_declined(const void *setup)
{
	char *p = fresh(LEN);

	begin(setup);
	mm_syscall(SYS_mmap, p, LEN, RW, MAP_PRIVATE | MAP_FIXED, scratch_file("inline"));
	p[0] = 1;
	CHECK(client_refusal(p, PAGE) == ENOTSUP);
}

static void files_can_be_opted_in(const void *setup)
{
	char *p = mmap(NULL, LEN, RW, MAP_SHARED, scratch_file("wanted"), 0);
	struct memmon_watch *watch;

	setenv("FI_MEMMON_FILES", " ON ", 1);
	begin(setup);
	watch = client_watch(p, LEN);
	replace(p, LEN);
	CHECK(!memmon_valid(watch));
}

/* The loader unmaps a library without calling libc. */
static void library_data_never_goes_stale(const void *arg)
{
	const struct setup *setup = arg;
	struct memmon_watch *watch;
	void *library;
	char *data;

	begin(setup);
	library = dlopen(BALLAST, RTLD_NOW);
	CHECK(library);
	data = dlsym(library, "ballast");
	CHECK(client_refusal(dlsym(library, "ballast_from_file"), 1) == ENOTSUP);
	if (!strstr(setup->sources, "userfaultfd")) {
		CHECK(client_refusal(data + 2 * LEN, PAGE) == ENOTSUP);
		return;
	}
	watch = client_watch(data + 2 * LEN, PAGE);
	CHECK(!dlclose(library) && !memmon_valid(watch));
}

static void own_data_is_accepted(const void *setup)
{
	static char data[1 << 22];

	begin(setup);
	CHECK(!client_refusal(data + (1 << 21), PAGE));
}

__attribute__((constructor)) static void add_all(void)
{
	for (const struct setup *s = setups; s < setups + MM_COUNT(setups); s++) {
#define ADD(name) cases_add(name, s, "%s%s/%s", s->sources, s->old_kernel ? ",no-query" : "", #name)
		ADD(files_are_declined);
		ADD(many_new_files_are_declined);
		/* With hooks alone, an inline call is a known limit. */
		if (strstr(s->sources, "userfaultfd"))
			ADD(file_mapped_past_the_hooks_is_declined);
		ADD(files_can_be_opted_in);
		ADD(library_data_never_goes_stale);
		ADD(own_data_is_accepted);
	}
}
