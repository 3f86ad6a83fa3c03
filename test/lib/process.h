/* SPDX-License-Identifier: BSD-2-Clause */
/* Looking at the test's own process, and restricting it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define SANITIZED true
#else
#define SANITIZED false
#endif

size_t count_entries(const char *folder);
size_t count_mappings(void);

/* The number after "field:" in a file like /proc/self/status. */
size_t proc_number(const char *path, const char *field);

/* Whether the mapping at an address, or with NULL any, has this word in its VmFlags in smaps. */
bool has_vm_flag(const void *addr, const char *flag);

/* Whether a thread of this name runs. */
bool has_thread(const char *name);

/* A userfaultfd of the program's own. */
int open_userfaultfd(void);

/* Takes what fork() returned, and gives the child's wait status. */
int wait_for(pid_t child);

/* Skip the case if this build or this kernel cannot have the source, without asking memmon. */
void need_hooks(void);
void need_userfaultfd(void);
void need_userfaultfd_on_shared(void);

/* Skips the case in a build whose sanitizer would change what it measures or does. */
void need_no_sanitizer(void);

/* ThreadSanitizer cannot start a thread in the child of a threaded process. */
void need_threads_after_fork(void);

/* As a container's filter would. They skip the case where that cannot be done. */
void forbid_userfaultfd(void);
void forbid_io_uring(void);
void forbid_pread(void);
void forbid_procmap_query(void);
void forbid_uffd_unregister(void);
void forbid_writable_code(void);
void kill_on_call(unsigned int number);

/* Sends standard error to a file; the second call returns what was written since. */
void capture_stderr(void);
const char *captured_stderr(void);
