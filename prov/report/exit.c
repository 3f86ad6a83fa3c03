// SPDX-License-Identifier: BSD-2-Clause
/* abort() may come from inside malloc(), so a report allocates nothing and takes no lock. */
#include "exit.h"

#include <errno.h>
#include <limits.h>
#include <locale.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <strings.h>

#include "format.h"
#include "private.h"

#define PATIENCE_MS 2000

static _Atomic bool asked;
/* The pattern is empty for standard error. The folder is where the process was at the start. */
static char pattern[PATH_MAX], folder[PATH_MAX];
static locale_t untranslated;
static struct sigaction theirs;
static _Atomic pid_t begun_by, written_by;

/* What comes from the environment must not lead to another folder. */
static void add_name(struct mm_text *path, const char *name)
{
	if (!*name)
		name = "none";
	for (const char *c = name; *c; c++)
		mm_text_char(path, (char)(*c == '/' || (c == name && *c == '.') ? '_' : *c));
}

static int expand(struct mm_text *path, const struct mm_record *record)
{
	if (pattern[0] != '/' && folder[0]) {
		mm_text_add(path, folder);
		mm_text_char(path, '/');
	}
	for (const char *c = pattern; *c; c++) {
		if (*c != '%' || *++c == '%')
			mm_text_char(path, *c);
		else if (*c == 'j' || *c == 'h')
			add_name(path, *c == 'j' ? record->job : record->host);
		else if (*c == 'r' && record->rank < 0)
			add_name(path, "");
		else if (*c == 'r' || *c == 'p')
			mm_text_number(path, (uint64_t)(*c == 'r' ? record->rank : record->pid));
		else
			return -EINVAL;
	}
	return path->cut ? -ENAMETOOLONG : 0;
}

/* Normally in one piece, which keeps the reports of ranks that share a file or pipe apart. */
static int write_all(int fd, const struct mm_text *text)
{
	for (size_t done = 0; done < text->len;) {
		struct pollfd room = { .fd = fd, .events = POLLOUT };
		ssize_t ret;

		/* A pipe that nobody empties must not keep the process from ending. */
		if (!poll(&room, 1, PATIENCE_MS))
			return -ETIMEDOUT;
		ret = write(fd, text->bytes + done, text->len - done);
		if (ret <= 0)
			return ret ? -errno : -EIO;
		done += (size_t)ret;
	}
	return 0;
}

static int append(const char *path, const struct mm_text *text)
{
	int fd =
		open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOCTTY | O_NONBLOCK, 0666);
	int ret;

	if (fd < 0)
		return -errno;
	ret = write_all(fd, text);
	return close(fd) && !ret ? -errno : ret;
}

static void deliver(const struct mm_record *record, const char *ended)
{
	static char bytes[MM_REPORT_MAX], name[PATH_MAX];
	struct mm_text text = { bytes, sizeof(bytes) }, path = { name, sizeof(name) };
	int ret;

	mm_report_format(&text, record, ended);
	if (!pattern[0]) {
		write_all(STDERR_FILENO, &text);
		return;
	}
	ret = expand(&path, record) ?: append(name, &text);
	if (!ret)
		return;
	for (char *c = name; *c; c++)
		if ((unsigned char)*c < ' ')
			*c = '?';
	memmon_private_warn("FI_MEMMON_REPORT: cannot write %.400s: %s", name,
			    untranslated ? strerror_l(-ret, untranslated) : "failed");
}

/* A failed write raises a signal, which would change how the program ends. */
static void swallow(int signal, const sigset_t *was_pending)
{
	sigset_t one;

	sigemptyset(&one);
	sigaddset(&one, signal);
	if (!sigismember(was_pending, signal))
		sigtimedwait(&one, NULL, &(struct timespec){ 0 });
}

static void report(const char *ended)
{
	const struct mm_record *record = asked ? memmon_private_record() : NULL;
	int saved_errno = errno, cancel_state;
	sigset_t all, before, pending;

	if (!record)
		return;
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	if (atomic_exchange(&begun_by, record->pid) != record->pid) {
		sigpending(&pending);
		deliver(record, ended);
		swallow(SIGPIPE, &pending);
		swallow(SIGXFSZ, &pending);
		written_by = record->pid;
	}
	/* A second thread must not end the process in the middle of the first one's report. */
	for (int waited = 0; written_by != record->pid && waited < PATIENCE_MS; waited++)
		poll(NULL, 0, 1);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	pthread_setcancelstate(cancel_state, NULL);
	errno = saved_errno;
}

/* Later than the program's atexit() handlers, and never at dlclose(): the plugin stays loaded. */
__attribute__((destructor)) static void on_normal_exit(void)
{
	report("exit");
}

static void on_quick_exit(void)
{
	report("quick_exit");
}

static void on_abort(int signal, siginfo_t *info, void *context)
{
	report("abort");
	if (theirs.sa_handler == SIG_DFL) {
		sigaction(signal, &theirs, NULL);
		raise(signal);
	} else if (theirs.sa_flags & SA_SIGINFO) {
		theirs.sa_sigaction(signal, info, context);
	} else {
		theirs.sa_handler(signal);
	}
}

/* With the program's mask and flags, so that its own handler runs as it would have. */
static void catch_abort(void)
{
	struct sigaction ours;

	if (sigaction(SIGABRT, NULL, &theirs) || theirs.sa_handler == SIG_IGN)
		return;
	ours = theirs;
	ours.sa_sigaction = on_abort;
	ours.sa_flags |= SA_SIGINFO;
	sigaction(SIGABRT, &ours, NULL);
}

static bool is_one_of(const char *setting, const char *const *words)
{
	while (*words && strcasecmp(setting, *words) != 0)
		words++;
	return *words;
}

static void choose_file(const char *setting)
{
	char name[PATH_MAX];
	struct mm_text copy = { pattern, sizeof(pattern) }, path = { name, sizeof(name) };
	int ret;

	mm_text_add(&copy, setting);
	if (!getcwd(folder, sizeof(folder)))
		folder[0] = '\0';
	ret = copy.cut ? -ENAMETOOLONG : expand(&path, &(struct mm_record){ 0 });
	if (!ret)
		return;
	memmon_private_warn("FI_MEMMON_REPORT: %s; the report goes to standard error",
			    ret == -EINVAL ? "only j, r, h, p or % may follow a %"
					   : "the name is too long");
	pattern[0] = '\0';
}

bool mm_report_at_exit(const char *setting)
{
	static const char *const no[] = { "", "0", "off", "no", "false", NULL };
	static const char *const yes[] = { "stderr", "1", "on", "yes", "true", NULL };

	if (!setting || is_one_of(setting, no))
		return false;
	if (!is_one_of(setting, yes))
		choose_file(setting);
	untranslated = newlocale(LC_ALL_MASK, "C", NULL);
	memmon_private_record();
	asked = true;
	at_quick_exit(on_quick_exit);
	catch_abort();
	return true;
}
