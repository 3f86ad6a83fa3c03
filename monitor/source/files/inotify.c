// SPDX-License-Identifier: BSD-2-Clause
/*
 * The kernel queues IN_MODIFY before a truncation or a hole punch returns, and none for a store
 * into a mapping. An inotify watch needs no descriptor of the file, and ends when a deleted file
 * loses its last mapping. No thread reads the queue: a hit looks at its length.
 */
#include <errno.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "files.h"

/* All processes of a user together take at most this fraction of the instances. */
#define SHARE 4
/* For each instance: with the kernel's smallest defaults, that is the same share of the watches. */
#define MAX_FILES 64
#define RETRY_INTERVAL (1000 * MM_MILLISECOND)

/*
 * The program may close the descriptor and reuse its number for an empty pipe. So an idle queue is
 * not empty, but holds this many IN_IGNORED events.
 */
#define IDLE_EVENTS 3
#define EVENT_SIZE ((int)sizeof(struct inotify_event))

struct entry {
	uint64_t device, inode;
	int wd; /* 0 once the inotify watch has ended */
	uint64_t used; /* `ticks` when it was last asked for; 0 if it is free */
	_Atomic uint64_t changed; /* `ticks` at its last event, or when its last file left it */
};

/* What a hit reads without the lock. */
static struct mm_fd instance;
static _Atomic int idle_size = -1; /* of the queue, in bytes */
static _Atomic unsigned long sequence; /* odd while events are being read */

/* The files lock protects all else, and every change. It comes after the control lock. */
static struct mm_mutex lock;
static struct entry entries[MAX_FILES];
static uint64_t ticks; /* counts events and requests, and so orders them */
static struct mm_fd slot;
static long next_try[2]; /* for an instance, indexed by `needed` */
static bool blind_to_memfd;

static int queued(void)
{
	int fd = instance.fd, size = -1;

	return fd && !mm_syscall(SYS_ioctl, fd, FIONREAD, &size) ? size : -1;
}

static bool is_no_inotify(int fd)
{
	int size;
	long ret = fd ? mm_syscall(SYS_ioctl, fd, FIONREAD, &size) : 0;

	return ret == -EINVAL || ret == -ENOTTY;
}

static void end_watch(struct entry *entry)
{
	entry->changed = ++ticks;
	entry->wd = 0;
	entry->used = 0;
}

static void close_instance(void)
{
	for (size_t i = 0; i < MAX_FILES; i++)
		end_watch(&entries[i]);
	idle_size = -1;
	/* Another of memmon's descriptors may have the number by now, and the same inode. */
	if (is_no_inotify(instance.fd))
		instance.fd = 0;
	mm_fd_close(&instance);
	mm_fd_close(&slot);
}

static long add_watch(int fd)
{
	return mm_syscall(SYS_inotify_add_watch, instance.fd,
			  mm_name_numbered(MM_FD_FOLDER "/", (uint64_t)fd).text, IN_MODIFY);
}

static void queue_idle_events(void)
{
	idle_size = -1;
	for (int i = 0; i < IDLE_EVENTS; i++) {
		long wd =
			mm_syscall(SYS_inotify_add_watch, instance.fd, MM_FD_FOLDER, IN_MOVE_SELF);

		if (wd < 0 || mm_syscall(SYS_inotify_rm_watch, instance.fd, wd))
			return;
	}
	idle_size = IDLE_EVENTS * EVENT_SIZE;
}

/* Events of a regular file have no name, so all have one size. Returns false if any were lost. */
static bool read_events(int size)
{
	alignas(struct inotify_event) char events[16 * EVENT_SIZE] = "";

	for (long len; size > 0; size -= (int)len) {
		len = mm_syscall(SYS_read, instance.fd, events, sizeof(events));
		if (len <= 0)
			return false;
		for (long at = 0; at < len; at += EVENT_SIZE) {
			const struct inotify_event *event = (void *)(events + at);

			if (event->mask & IN_Q_OVERFLOW)
				return false;
			for (size_t i = 0; i < MAX_FILES; i++)
				if (entries[i].wd == event->wd && (event->mask & IN_IGNORED))
					end_watch(&entries[i]);
				else if (entries[i].wd == event->wd)
					entries[i].changed = ++ticks;
		}
	}
	return true;
}

/* Takes in the events that are queued, or closes an instance that can no longer be relied on. */
static void drain(void)
{
	int size;

	if (!instance.fd)
		return;
	size = mm_fd_ours(&instance) ? queued() : -1;
	if (size >= 0 && size == idle_size)
		return;
	sequence++;
	if (size >= 0 && read_events(size))
		queue_idle_events();
	else
		close_instance();
	sequence++;
}

/*
 * A slot is the right to one instance: a name among the abstract sockets, which the kernel frees
 * when its process ends. The socket never listens. Half of the slots are kept for `needed` files.
 */
static bool claim_slot(bool needed)
{
	uint64_t first = (uint64_t)mm_syscall(SYS_geteuid) * 1000;
	/* A user namespace can have a lower limit than the system. */
	size_t limit = mm_min(mm_read_number("/proc/sys/fs/inotify/max_user_instances", 128),
			      mm_read_number("/proc/sys/user/max_inotify_instances", SIZE_MAX));
	size_t slots = mm_min(limit / SHARE, 1000);

	if (mm_fd_adopt(&slot, mm_syscall(SYS_socket, AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0)))
		return false;
	for (size_t i = 0; i < (needed ? slots : slots / 2); i++) {
		struct mm_name name =
			mm_name_numbered("memmon-inotify-", first + (needed ? slots - 1 - i : i));
		struct sockaddr_un address = { AF_UNIX };
		size_t len = strlen(name.text);

		memcpy(address.sun_path + 1, name.text, len);
		if (!mm_syscall(SYS_bind, slot.fd, &address,
				offsetof(struct sockaddr_un, sun_path) + 1 + len))
			return true;
	}
	return false;
}

/* Holds a second instance meanwhile, so that the user's last one is never kept. */
static bool create_instance(void)
{
	long spare = mm_syscall(SYS_inotify_init1, IN_CLOEXEC);
	int ret;

	if (spare < 0)
		return false;
	ret = mm_fd_adopt(&instance, mm_syscall(SYS_inotify_init1, IN_CLOEXEC | IN_NONBLOCK));
	mm_syscall(SYS_close, spare);
	return !ret;
}

/* Newer kernels send no event for a call on the descriptor that memfd_create() returned. */
static bool sees_hole_in_memfd(void)
{
	long fd = mm_syscall(SYS_memfd_create, "memmon-probe", MFD_CLOEXEC);
	bool seen;

	if (fd < 0)
		return false;
	seen = add_watch((int)fd) > 0 &&
	       !mm_syscall(SYS_fallocate, fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, 1) &&
	       queued() > 0;
	mm_syscall(SYS_close, fd);
	return seen;
}

static bool open_instance(bool needed)
{
	long now = mm_time(CLOCK_MONOTONIC_COARSE);

	if (now < next_try[needed])
		return false;
	if (!claim_slot(needed) || !create_instance()) {
		mm_fd_close(&slot);
		next_try[needed] = now + RETRY_INTERVAL;
		return false;
	}
	blind_to_memfd = !sees_hole_in_memfd();
	drain();
	return instance.fd;
}

/* Gives the file the entry that was used longest ago. Watches that relied on that go stale. */
static struct entry *take_entry(const struct mm_file *file, int wd)
{
	struct entry *oldest = entries;

	for (struct entry *entry = entries; entry < entries + MAX_FILES; entry++) {
		if (entry->wd == wd)
			return entry;
		if (entry->used < oldest->used)
			oldest = entry;
	}
	if (oldest->wd) {
		mm_syscall(SYS_inotify_rm_watch, instance.fd, oldest->wd);
		end_watch(oldest);
	}
	oldest->device = file->device;
	oldest->inode = file->inode;
	oldest->wd = wd;
	return oldest;
}

static enum mm_reason find_entry(const struct mm_file *file, bool needed, struct entry **found)
{
	long wd;

	drain();
	if (file->handle < 0) {
		for (*found = entries; *found < entries + MAX_FILES; ++*found)
			if ((*found)->wd && (*found)->device == file->device &&
			    (*found)->inode == file->inode)
				return MM_ACCEPTED;
		return MM_NO_HANDLE;
	}
	if (!instance.fd && !open_instance(needed))
		return MM_FILE_LIMIT;
	wd = add_watch(file->handle);
	if (wd < 0)
		return wd == -ENOSPC ? MM_FILE_LIMIT : MM_NO_HANDLE;
	*found = take_entry(file, (int)wd);
	return MM_ACCEPTED;
}

enum mm_reason mm_inotify_add(const struct mm_file *file, bool needed, struct mm_inotify_set *set)
{
	struct entry *entry = NULL;
	enum mm_reason reason;

	if (!mm_mutex_timedlock(&lock, MM_FILES_LOCK))
		return MM_TRY_AGAIN;
	reason = find_entry(file, needed, &entry);
	/* A hole leaves a private mapping the small pages that pinning has copied, and no others.
	 */
	if (reason == MM_ACCEPTED && file->memfd && blind_to_memfd && (file->shared || file->huge))
		reason = MM_FILE_SYSTEM;
	if (reason == MM_ACCEPTED) {
		entry->used = ++ticks;
		set->since = set->since ?: ticks;
		set->files |= UINT64_C(1) << (entry - entries);
	}
	mm_mutex_unlock(&lock, MM_FILES_LOCK);
	return reason;
}

/* Whether every event so far has been recorded, and no other thread holds one in its hand. */
static bool is_idle(void)
{
	unsigned long before = sequence;
	int size = queued();

	return !(before & 1) && size >= 0 && size == idle_size && sequence == before;
}

bool mm_inotify_unchanged(const struct mm_inotify_set *set)
{
	if (!is_idle()) {
		if (!mm_mutex_timedlock(&lock, MM_FILES_LOCK))
			return false;
		drain();
		mm_mutex_unlock(&lock, MM_FILES_LOCK);
	}
	for (uint64_t left = set->files; left; left &= left - 1)
		if (entries[__builtin_ctzll(left)].changed > set->since)
			return false;
	return true;
}

void mm_inotify_stop(void)
{
	mm_mutex_lock(&lock, MM_FILES_LOCK);
	close_instance();
	mm_mutex_unlock(&lock, MM_FILES_LOCK);
}

/* The child shares the queue with its parent, and must never read it. */
void mm_inotify_reset(void)
{
	close_instance();
	memset(&lock, 0, sizeof(lock));
	memset(next_try, 0, sizeof(next_try));
	sequence = 0;
}
