/* SPDX-License-Identifier: BSD-2-Clause */
/* The reader's side of stats/record.h. */
#pragma once

#include "base/base.h"
#include "cli.h"

json_t *mm_report_of(const struct mm_record *record);

/* Makes a memfd that our descendants find through `variable`. Exits on failure. */
int mm_share(const char *name, const char *variable);

/* A board on which every descendant that uses memmon puts its record. */
int mm_board_create(void);

/* Returns an array of reports, oldest first: all, or those of one pid. Counts foreign records. */
json_t *mm_board_read(int fd, long pid, size_t *other_versions);
