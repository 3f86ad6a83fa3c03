// SPDX-License-Identifier: BSD-2-Clause
/* A library with data, to load and unload. */
char ballast[1 << 22];
char ballast_from_file[] = "initialised";
