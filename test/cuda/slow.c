// SPDX-License-Identifier: BSD-2-Clause
/* A library whose constructor runs for as long as the test wants. */
void constructor_runs(void);

__attribute__((constructor)) static void construct(void)
{
	constructor_runs();
}
