// SPDX-License-Identifier: BSD-2-Clause
#include "objects.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>

struct found {
	struct found *next;
	char path[];
};

struct search {
	const char *prefix;
	struct found *first, **end;
};

static int read_generation(struct dl_phdr_info *object, size_t size, void *generation)
{
	*(unsigned long long *)generation = object->dlpi_adds + object->dlpi_subs;
	return 1;
}

unsigned long long mm_objects_generation(void)
{
	unsigned long long generation = 0;

	dl_iterate_phdr(read_generation, &generation);
	return generation;
}

bool mm_objects_named(const char *path, const char *prefix)
{
	return !strncmp(basename(path), prefix, strlen(prefix));
}

static int collect(struct dl_phdr_info *object, size_t size, void *arg)
{
	size_t length = strlen(object->dlpi_name);
	struct search *search = arg;
	struct found *found;

	if (!mm_objects_named(object->dlpi_name, search->prefix))
		return 0;
	found = calloc(1, sizeof(*found) + length + 1);
	if (!found)
		return -ENOMEM;
	memcpy(found->path, object->dlpi_name, length);
	*search->end = found;
	search->end = &found->next;
	return 0;
}

/* In two steps: the list shows objects that are still being relocated, and dlopen() waits. */
int mm_objects_each(const char *prefix, void (*visit)(void *handle, const char *path))
{
	struct search search = { prefix, NULL, &search.first };
	int ret = dl_iterate_phdr(collect, &search);

	for (struct found *found = search.first, *next; found; found = next) {
		void *handle = dlopen(found->path[0] ? found->path : NULL, RTLD_LAZY | RTLD_NOLOAD);

		if (handle) {
			visit(handle, found->path);
			dlclose(handle);
		}
		/* A failed lookup leaves an error that the program would take for its own. */
		dlerror();
		next = found->next;
		free(found);
	}
	return ret;
}
