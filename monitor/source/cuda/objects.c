// SPDX-License-Identifier: BSD-2-Clause
/* Lists the loaded objects by name, without loading any. */
#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>

#include "cuda.h"

struct found {
	struct found *next;
	char path[];
};

struct search {
	const char *prefix;
	struct found *first, **end;
};

static int read_load_count(struct dl_phdr_info *object, size_t size, void *count)
{
	*(unsigned long long *)count = object->dlpi_adds + object->dlpi_subs;
	return 1;
}

unsigned long long mm_cuda_load_count(void)
{
	unsigned long long count = 0;

	dl_iterate_phdr(read_load_count, &count);
	return count;
}

static bool is_named(const char *path, const char *prefix)
{
	return !strncmp(basename(path), prefix, strlen(prefix));
}

static int match(struct dl_phdr_info *object, size_t size, void *prefix)
{
	return is_named(object->dlpi_name, prefix);
}

bool mm_cuda_is_loaded(const char *prefix)
{
	return dl_iterate_phdr(match, (void *)prefix);
}

static int collect(struct dl_phdr_info *object, size_t size, void *arg)
{
	size_t length = strlen(object->dlpi_name);
	struct search *search = arg;
	struct found *found;

	if (!is_named(object->dlpi_name, search->prefix))
		return 0;
	found = calloc(1, sizeof(*found) + length + 1);
	if (!found)
		return -ENOMEM;
	memcpy(found->path, object->dlpi_name, length);
	*search->end = found;
	search->end = &found->next;
	return 0;
}

/* dl_iterate_phdr() also lists objects that are still being relocated; dlopen() waits for them. */
int mm_cuda_each_object(const char *prefix, void (*visit)(void *handle, const char *path))
{
	struct search search = { prefix, NULL, &search.first };
	int ret = dl_iterate_phdr(collect, &search);

	for (struct found *found = search.first, *next; found; found = next) {
		void *handle = dlopen(found->path[0] ? found->path : NULL, RTLD_LAZY | RTLD_NOLOAD);

		if (handle) {
			visit(handle, found->path);
			dlclose(handle);
		}
		/* A failed dlopen() or dlsym() leaves an error that the program would take for its
		 * own. */
		dlerror();
		next = found->next;
		free(found);
	}
	return ret;
}
