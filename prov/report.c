// SPDX-License-Identifier: BSD-2-Clause
/*
 * Writes the process's report as it ends. abort() may come from inside malloc(), so writing
 * allocates nothing and takes no lock.
 */
#include <ctype.h>
#include <errno.h>
#include <locale.h>
#include <poll.h>
#include <pwd.h>
#include <signal.h>
#include <stdio.h>

#include "common.h"
#include "provider.h"

/* How long a thread that ends the process waits for another thread's report. */
#define WAIT_MS 2000

static _Atomic bool asked;
static enum mm_report_mode mode;
/* Patterns of file names: FI_MEMMON_REPORT, and the one of "fi_memmon run --shared", if any. */
static char user_pattern[PATH_MAX], shared_pattern[PATH_MAX];
/* The working folder and the user's name, as they were when libfabric started. */
static char folder[PATH_MAX], user[LOGIN_NAME_MAX];
static locale_t untranslated;
static struct sigaction program_action;
static _Atomic pid_t begun_by, written_by;

/* Replaces slashes and a leading dot, so that a name cannot lead to another folder. */
static void add_name(struct mm_text *path, const char *name)
{
	if (!*name)
		name = "none";
	for (const char *c = name; *c; c++)
		mm_text_char(path, (char)(*c == '/' || (c == name && *c == '.') ? '_' : *c));
}

static int hex_digit(char c)
{
	return isdigit((unsigned char)c) ? c - '0' : c >= 'A' && c <= 'F' ? c - 'A' + 10 : -1;
}

static int expand(struct mm_text *path, const char *pattern, const struct mm_record *record)
{
	if (pattern[0] != '/' && folder[0]) {
		mm_text_add(path, folder);
		mm_text_char(path, '/');
	}
	for (const char *c = pattern; *c; c++) {
		if (*c != '%' || *++c == '%')
			mm_text_char(path, *c);
		else if (hex_digit(*c) >= 0 && hex_digit(c[1]) >= 0 && c++)
			mm_text_char(path, (char)(16 * hex_digit(c[-1]) + hex_digit(*c)));
		else if (*c == 'u')
			add_name(path, user);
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

/* One write() keeps apart the reports of ranks that share a file. */
static int append(const char *path, const struct mm_text *text)
{
	int fd =
		open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOCTTY | O_NONBLOCK, 0666);
	int ret;

	if (fd < 0)
		return -errno;
	ret = mm_write(fd, text->bytes, text->len);
	return close(fd) && !ret ? -errno : ret;
}

static void write_file(const char *setting, const char *pattern, const struct mm_record *record,
		       const struct mm_text *text)
{
	static char name[PATH_MAX];
	struct mm_text path = { name, sizeof(name) };
	int ret = expand(&path, pattern, record) ?: append(name, text);

	if (ret)
		memmon_private_warn("%s: cannot write %.400s: %s%s", setting, name,
				    untranslated ? strerror_l(-ret, untranslated) : "failed",
				    ret == -EACCES && pattern == user_pattern &&
						    !strstr(pattern, "%u")
					    ? "; with %u in the name, each user has a file"
					    : "");
}

static void deliver(const struct mm_record *record, const char *ended)
{
	static char bytes[MM_REPORT_MAX];
	struct mm_text text = { bytes, sizeof(bytes) };

	mm_note_pinned();
	mm_report_format(&text, record, ended);
	if (mode == MM_REPORT_STDERR)
		mm_write(STDERR_FILENO, text.bytes, text.len);
	if (mode == MM_REPORT_FILE)
		write_file("FI_MEMMON_REPORT", user_pattern, record, &text);
	if (shared_pattern[0])
		write_file("fi_memmon run --shared", shared_pattern, record, &text);
}

static void report(const char *ended)
{
	const struct mm_record *record = mm_record_peek();
	int saved_errno = errno, cancel_state;
	sigset_t all, before;

	/* A forked child that has not used memmon still sees its parent's record. */
	if (!asked || record->pid != getpid())
		return;
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	if (atomic_exchange(&begun_by, record->pid) != record->pid) {
		deliver(record, ended);
		written_by = record->pid;
	}
	/* A second thread must not end the process in the middle of the first one's report. */
	for (int waited = 0; written_by != record->pid && waited < WAIT_MS; waited++)
		poll(NULL, 0, 1);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	pthread_setcancelstate(cancel_state, NULL);
	errno = saved_errno;
}

/* This runs after the program's atexit() handlers. dlclose() never unloads the plugin. */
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
	if (program_action.sa_handler == SIG_DFL) {
		sigaction(signal, &program_action, NULL);
		raise(signal);
	} else if (program_action.sa_flags & SA_SIGINFO) {
		program_action.sa_sigaction(signal, info, context);
	} else {
		program_action.sa_handler(signal);
	}
}

/* The handler takes the program's mask and flags, so that its handler runs as it would have. */
static void catch_abort(void)
{
	struct sigaction ours;

	if (sigaction(SIGABRT, NULL, &program_action) || program_action.sa_handler == SIG_IGN)
		return;
	ours = program_action;
	ours.sa_sigaction = on_abort;
	ours.sa_flags |= SA_SIGINFO;
	sigaction(SIGABRT, &ours, NULL);
}

static void find_user(void)
{
	struct passwd entry, *found = NULL;
	char strings[4096];

	if (!getpwuid_r(geteuid(), &entry, strings, sizeof(strings), &found) && found)
		snprintf(user, sizeof(user), "%s", found->pw_name);
	else
		snprintf(user, sizeof(user), "%u", geteuid());
}

static void choose_file(const char *setting)
{
	char name[PATH_MAX];
	struct mm_text copy = { user_pattern, sizeof(user_pattern) }, path = { name, sizeof(name) };
	int ret;

	mm_text_add(&copy, setting);
	/* libfabric keeps the carriage return of a libfabric.conf with CRLF line ends. */
	if (user_pattern[copy.len - 1] == '\r')
		user_pattern[copy.len - 1] = '\0';
	if (!getcwd(folder, sizeof(folder)))
		folder[0] = '\0';
	if (strstr(setting, "%u"))
		find_user();
	ret = copy.cut ? -ENAMETOOLONG : expand(&path, user_pattern, &(struct mm_record){ 0 });
	if (!ret)
		return;
	memmon_private_warn(
		"FI_MEMMON_REPORT: %s; the report goes to standard error",
		ret == -EINVAL ? "only j, r, h, p, u, % or two hexadecimal digits may follow a %"
			       : "the name is too long");
	mode = MM_REPORT_STDERR;
}

bool mm_report_at_exit(enum mm_report_mode chosen, const char *file)
{
	snprintf(shared_pattern, sizeof(shared_pattern), "%s",
		 secure_getenv(MM_SHARED_VARIABLE) ?: "");
	mode = chosen;
	if (mode == MM_REPORT_OFF && !shared_pattern[0])
		return false;
	if (mode == MM_REPORT_FILE)
		choose_file(file);
	untranslated = newlocale(LC_ALL_MASK, "C", NULL);
	asked = true;
	at_quick_exit(on_quick_exit);
	catch_abort();
	return true;
}
