// SPDX-License-Identifier: BSD-2-Clause
/*
 * Each client's queue of stale watches whose callback is due. The notifier counts rounds, and a
 * queue is in the order of the rounds in which its watches went stale.
 */
#include "core.h"

struct memmon *_Atomic mm_clients;

/* Under the table lock, like the queues. */
static unsigned int this_round;
static bool busy_round;

static bool is_before(unsigned int a, unsigned int b)
{
	return (int)(a - b) < 0;
}

void mm_queue_add(struct memmon_watch *watch)
{
	struct memmon *client = watch->client;

	watch->linked = client->stale;
	if (!watch->linked)
		return;
	watch->round = this_round;
	TAILQ_INSERT_TAIL(&client->queue, watch, link);
	client->due++;
	busy_round = true;
	mm_wake_notifier(false);
}

void mm_queue_remove(struct memmon_watch *watch)
{
	if (!watch->linked)
		return;
	TAILQ_REMOVE(&watch->client->queue, watch, link);
	watch->linked = false;
	watch->client->due--;
}

bool mm_queue_pop(struct memmon *client, bool at_once, struct mm_notice *notice)
{
	struct memmon_watch *watch = TAILQ_FIRST(&client->queue);

	if (watch && !at_once && watch->round == this_round)
		watch = NULL;
	if (watch) {
		TAILQ_REMOVE(&client->queue, watch, link);
		watch->linked = false;
		*notice = (struct mm_notice){ client->stale, client->context, watch->addr,
					      watch->len, watch->round };
		client->popped = *notice;
		mm_write_once(&client->in_callback, true);
	}
	return watch;
}

void mm_queue_done(struct memmon *client)
{
	/* Release: whoever sees either store also sees what the callback has done. */
	atomic_store_explicit(&client->in_callback, false, memory_order_release);
	client->due--;
}

unsigned int mm_queue_next_round(bool *busy)
{
	if (busy) {
		*busy = busy_round;
		for (struct memmon *client = mm_clients; client; client = client->older)
			*busy |= !TAILQ_EMPTY(&client->queue);
		busy_round = false;
	}
	return ++this_round;
}

static bool concerns(const void *addr, size_t len, struct mm_range pages)
{
	return mm_range_overlaps(mm_pages((uintptr_t)addr, len), pages);
}

bool mm_queue_holds(struct memmon *client, struct mm_range pages, unsigned int before)
{
	const struct mm_notice *popped = &client->popped;
	struct memmon_watch *watch;
	bool found;

	found = client->in_callback && is_before(popped->round, before) &&
		concerns(popped->addr, popped->len, pages);
	for (watch = TAILQ_FIRST(&client->queue);
	     !found && watch && is_before(watch->round, before); watch = TAILQ_NEXT(watch, link))
		found = concerns(watch->addr, watch->len, pages);
	return found;
}

void mm_queue_reset(void)
{
	for (struct memmon *client = mm_clients; client; client = client->older) {
		TAILQ_INIT(&client->queue);
		client->due = 0;
		client->in_callback = false;
		memset(&client->calling, 0, sizeof(client->calling));
	}
}
