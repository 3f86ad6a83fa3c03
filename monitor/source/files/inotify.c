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

/* All processes of a user together take at most this fraction of the instances and watches. */
#define SHARE 4
#define MAX_SLOTS 256
#define RETRY_INTERVAL (1000 * MM_MILLISECOND)

/*
 * The program may close the descriptor and reuse its number for an empty pipe. So an idle queue is
 * not empty, but holds this many IN_IGNORED events.
 */
#define IDLE_EVENTS 3
#define EVENT_SIZE ((int)sizeof(struct inotify_event))

struct entry {
	struct mm_file file;
	int wd; /* 0 once the inotify watch has ended */
	bool needed; /* by a mapping that can have no alias */
	uint64_t used; /* `ticks` when it was last asked for */
	_Atomic uint64_t changed; /* `ticks` at its last event */
	_Atomic unsigned int sets; /* that hold it, and so keep it from being reused */
};

/* What a hit reads without the lock. */
static struct mm_fd instance;
static _Atomic int idle_size = -1; /* of the queue, in bytes */
static _Atomic unsigned long sequence; /* odd while events are being read */

/* The files lock protects all else, and every change. It comes after the control lock. */
static struct mm_mutex lock;
static struct entry entries[MM_INOTIFY_FILES];
static size_t capacity; /* how many of them this process may use */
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
}

static void close_instance(void)
{
	for (size_t i = 0; i < capacity; i++)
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
			for (size_t i = 0; i < capacity; i++)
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

/* A user namespace can have a lower limit than the system. */
static size_t share_of(const char *system, const char *namespace, size_t usual)
{
	size_t limit = mm_read_number(system, usual);

	return mm_min(limit, mm_read_number(namespace, limit)) / SHARE;
}

/*
 * A slot is the right to one instance: a name among the abstract sockets, which the kernel frees
 * when its process ends. The socket never listens. Half of the slots are kept for `needed` files.
 */
static bool claim_slot(size_t slots, bool needed)
{
	uint64_t first = (uint64_t)mm_syscall(SYS_geteuid) * 1000;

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
	size_t slots, watches;

	if (now < next_try[needed])
		return false;
	slots = mm_min(MAX_SLOTS, share_of("/proc/sys/fs/inotify/max_user_instances",
					   "/proc/sys/user/max_inotify_instances", 128));
	watches = share_of("/proc/sys/fs/inotify/max_user_watches",
			   "/proc/sys/user/max_inotify_watches", 8192);
	slots = mm_min(slots, watches);
	if (!slots || !claim_slot(slots, needed) || !create_instance()) {
		mm_fd_close(&slot);
		next_try[needed] = now + RETRY_INTERVAL;
		return false;
	}
	/* It never shrinks, since sets may still hold the entries of an earlier instance. */
	capacity = mm_max(capacity, mm_min(watches / slots, MM_INOTIFY_FILES));
	blind_to_memfd = !sees_hole_in_memfd();
	drain();
	return instance.fd;
}

/*
 * A hole leaves a private mapping the pages that it has written to, except on hugetlbfs; only
 * truncation takes those. On overlayfs, MADV_REMOVE acts on the file below, and has no event.
 */
static bool is_blind_to(const struct mm_file *file)
{
	return (file->shared || file->huge) && (file->overlay || (file->memfd && blind_to_memfd));
}

/* A file without a name is dearest, since the handle on it may not come again. */
static int worth(const struct entry *entry)
{
	return !entry->wd ? 0 : !entry->needed ? 1 : !entry->file.unlinked ? 2 : 3;
}

static struct entry *make_room(bool needed)
{
	struct entry *least = NULL;

	for (struct entry *entry = entries; entry < entries + capacity; entry++)
		if (!entry->sets && (!least || worth(entry) < worth(least) ||
				     (worth(entry) == worth(least) && entry->used < least->used)))
			least = entry;
	if (!least || (least->wd && least->needed && !needed))
		return NULL;
	if (least->wd)
		mm_syscall(SYS_inotify_rm_watch, instance.fd, least->wd);
	return least;
}

static enum mm_reason watch_handle(const struct mm_file *file, struct entry **found)
{
	long wd = add_watch(file->handle);

	if (wd < 0)
		return wd == -ENOSPC ? MM_FILE_LIMIT : MM_NO_HANDLE;
	for (size_t i = 0; i < capacity; i++)
		if (entries[i].wd == wd)
			*found = &entries[i];
	if (!*found) {
		*found = make_room(!mm_file_has_alias(file));
		if (!*found) {
			mm_syscall(SYS_inotify_rm_watch, instance.fd, wd);
			return MM_FILE_LIMIT;
		}
		(*found)->wd = (int)wd;
		(*found)->needed = false;
		(*found)->changed = 0;
	}
	(*found)->file = *file;
	return MM_ACCEPTED;
}

static enum mm_reason look_up(const struct mm_file *file, struct entry **found)
{
	struct mm_file known;

	for (struct entry *entry = entries; entry < entries + capacity; entry++)
		if (entry->wd && mm_file_same(&entry->file, file) &&
		    (!*found || entry->used > (*found)->used))
			*found = entry;
	if (!*found)
		return MM_NO_HANDLE;
	/* Only a handle tells for certain whether a memfd is of huge pages. */
	known = (*found)->file;
	known.shared = file->shared;
	return is_blind_to(&known) ? MM_FILE_SYSTEM : MM_ACCEPTED;
}

static enum mm_reason find_entry(const struct mm_file *file, struct entry **found)
{
	if (is_blind_to(file))
		return MM_FILE_SYSTEM;
	drain();
	if (file->handle < 0)
		return look_up(file, found);
	if (!instance.fd && !open_instance(!mm_file_has_alias(file)))
		return MM_FILE_LIMIT;
	/* A new instance has just found out about memfd. */
	return is_blind_to(file) ? MM_FILE_SYSTEM : watch_handle(file, found);
}

static void add_to_set(struct mm_inotify_set *set, struct entry *entry)
{
	size_t index = (size_t)(entry - entries);
	uint64_t bit = UINT64_C(1) << index % 64;

	entry->sets += !(set->files[index / 64] & bit);
	set->files[index / 64] |= bit;
	if (!set->since)
		set->since = ticks;
}

enum mm_reason mm_inotify_add(const struct mm_file *file, struct mm_inotify_set *set)
{
	struct entry *entry = NULL;
	enum mm_reason reason;

	if (!mm_mutex_timedlock(&lock, MM_FILES_LOCK))
		return MM_TRY_AGAIN;
	reason = find_entry(file, &entry);
	if (reason == MM_ACCEPTED) {
		entry->needed |= !mm_file_has_alias(file);
		entry->used = ++ticks;
		if (set)
			add_to_set(set, entry);
	}
	mm_mutex_unlock(&lock, MM_FILES_LOCK);
	return reason;
}

/* Returns the first entry of the set from `index` on, or MM_INOTIFY_FILES. */
static size_t next_in(const struct mm_inotify_set *set, size_t index)
{
	for (; index < MM_INOTIFY_FILES; index = (index | 63) + 1)
		if (set->files[index / 64] >> index % 64)
			return index +
			       (size_t)__builtin_ctzll(set->files[index / 64] >> index % 64);
	return MM_INOTIFY_FILES;
}

void mm_inotify_put(const struct mm_inotify_set *set)
{
	for (size_t i = next_in(set, 0); i < MM_INOTIFY_FILES; i = next_in(set, i + 1))
		entries[i].sets--;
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
	for (size_t i = next_in(set, 0); i < MM_INOTIFY_FILES; i = next_in(set, i + 1))
		if (entries[i].changed > set->since)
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
	memset(entries, 0, capacity * sizeof(*entries));
	memset(&lock, 0, sizeof(lock));
	memset(next_try, 0, sizeof(next_try));
	capacity = 0;
	sequence = 0;
}
