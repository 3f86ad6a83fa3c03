// SPDX-License-Identifier: BSD-2-Clause
/*
 * Threads allocate, register and free. allocators.sh runs this over real allocators that are set
 * to give pages back at once, and so do it while they, and libfabric, hold their locks.
 */
#include <stdlib.h>

#include "domain.h"
#include "process.h"

#define THREADS 3

static struct mm_loopback loopback;
static pthread_mutex_t reading = PTHREAD_MUTEX_INITIALIZER;
static _Atomic int hits;

/* Over the stand-in this finds hangs and proves hits; only a device finds stale pages. */
static void *churn(void *seed)
{
	unsigned int state = (unsigned int)(uintptr_t)seed;
	unsigned long rounds = cases_scale("MEMMON_ROUNDS", domain_is_real ? 40 : 3000);

	while (rounds--) {
		size_t size = LEN << rand_r(&state) % 6;
		char *p = malloc(size);

		cr_assert(ne(ptr, p, NULL));
		domain_key(&loopback, p, LEN);
		if (domain_is_real) {
			pthread_mutex_lock(&reading);
			cr_assert(domain_is_current(&loopback, p, LEN));
			pthread_mutex_unlock(&reading);
		}
		hits += mm_loopback_cached(&loopback, p, LEN, 0) == 1;
		free(p);
	}
	return NULL;
}

static const struct variant sources[] = { { "auto" },
					  { "auto", .bypassing = true },
					  { "memhooks" } };

VARIANTS(allocator, threads_register_and_free, sources)
ParameterizedTest(struct variant *variant, allocator, threads_register_and_free)
{
	pthread_t threads[THREADS];

	if (!strcmp(variant->sources, "memhooks"))
		need_hooks();
	variant_apply(variant);
	domain_open(&loopback);
	for (uintptr_t i = 0; i < THREADS; i++)
		cr_assert(zero(int, pthread_create(&threads[i], NULL, churn, (void *)(i + 1))));
	for (size_t i = 0; i < THREADS; i++)
		cr_assert(zero(int, pthread_join(threads[i], NULL)));
	cr_assert(gt(int, hits, 10));
}
