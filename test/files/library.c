// SPDX-License-Identifier: BSD-2-Clause
/* A library to load and unload. `zeroed` begins in the last page that is mapped from its file. */
char initialised[(1 << 21) + 100] = { 1 };
char zeroed[1 << 21];
