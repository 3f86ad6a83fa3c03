// SPDX-License-Identifier: BSD-2-Clause
/* mm_mutex_timedlock() gives up on a holder that has stopped. */
#include <signal.h>
#include <sys/time.h>

#include "base/base.h"
#include "cases.h"

static volatile sig_atomic_t signals;

static void count(int number)
{
	signals++;
}

/* If each signal began the 50 ms anew, the wait would last for all of its 1,000 tries. */
Test(mutex, signals_do_not_prolong_the_wait)
{
	const struct timeval period = { 0, 5000 };
	struct mm_mutex held = { .owner = 1 };

	cr_assert(zero(int, sigaction(SIGALRM, &(struct sigaction){ .sa_handler = count }, NULL)));
	cr_assert(zero(int, setitimer(ITIMER_REAL, &(struct itimerval){ period, period }, NULL)));
	cr_assert(not(mm_mutex_timedlock(&held, MM_TABLE_LOCK)));
	cr_assert(zero(int, setitimer(ITIMER_REAL, &(struct itimerval){ 0 }, NULL)));
	cr_assert(lt(int, signals, 500));
}
