// SPDX-License-Identifier: BSD-2-Clause
/* A program to look at, on the stand-in for libibverbs. Each argument names a step to take. */
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "need.h"
#include "standin.h"

#define LEN (64 * 1024UL)
#define HITS 7
#define IO_URING_SETUP 425

static struct mm_loopback loopback;
static void *importer;
static bool late;

static void *map(void *where)
{
	void *p = mmap(where, LEN, PROT_READ | PROT_WRITE,
		       MAP_PRIVATE | MAP_ANONYMOUS | (where ? MAP_FIXED : 0), -1, 0);

	NEED(p != MAP_FAILED);
	return p;
}

static void register_once(void *p)
{
	uint64_t key;

	NEED(!mm_loopback_key(&loopback, p, LEN, &key));
}

static void say(const char *line)
{
	if (write(STDOUT_FILENO, line, strlen(line)) < 0)
		_exit(99);
}

static void open_domain(void)
{
	NEED(!standin_open(&loopback));
}

static void open_tcp_domain(void)
{
	struct fi_info *hints = fi_allocinfo();

	NEED(hints && !setenv("FI_PROVIDER", "tcp", 1) &&
	     !mm_loopback_open_domain(&loopback, hints));
}

static void close_domain(void)
{
	mm_loopback_close(&loopback);
}

/* One miss, HITS hits and one invalidation. The address stays taken, so no other step meets it. */
static void use(void)
{
	void *p = map(NULL);

	for (int i = 0; i <= HITS; i++)
		register_once(p);
	map(p);
}

/* One miss, which is declined. */
static void use_file(void)
{
	int fd = memfd_create("subject", 0);

	NEED(!ftruncate(fd, LEN));
	register_once(mmap(NULL, LEN, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0));
}

/* Ten rounds over twelve buffers. */
static void cycle(void)
{
	void *buffers[12];

	for (size_t i = 0; i < 120; i++)
		register_once(i < 12 ? buffers[i] = map(NULL) : buffers[i % 12]);
}

static void limit_locked_memory(void)
{
	standin_be_strict(4 * LEN);
}

/* As libuv does. */
static void set_up_io_uring(void)
{
	char parameters[256] = { 0 };

	say(syscall(IO_URING_SETUP, 1, parameters) < 0 ? "no io_uring\n" : "");
}

static void use_in_child(pid_t child)
{
	int status;

	if (!child) {
		use();
		use();
		exit(0);
	}
	NEED(waitpid(child, &status, 0) == child && !status);
}

static void fork_and_use(void)
{
	use_in_child(fork());
}

/* No fork handler runs, so no thread may be holding a lock: give the notifier time to sleep. */
static void clone_and_use(void)
{
	usleep(50000);
	use_in_child((pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0));
}

static void *keep_freeing(void *unused)
{
	for (;;)
		munmap(map(NULL), LEN);
	return unused;
}

static void *keep_discarding(void *p)
{
	for (;;)
		madvise(p, LEN, MADV_DONTNEED);
	return p;
}

static void start_threads(void)
{
	void *p = map(NULL);
	pthread_t thread;

	register_once(p);
	NEED(!pthread_create(&thread, NULL, keep_freeing, NULL) && !pthread_detach(thread));
	NEED(!pthread_create(&thread, NULL, keep_discarding, p) && !pthread_detach(thread));
}

static void on_end(void)
{
	say("handler ran\n");
}

static void on_signal(int signal)
{
	on_end();
}

static void add_handlers(void)
{
	atexit(on_end);
	at_quick_exit(on_end);
	signal(SIGABRT, on_signal);
}

static void show_abort_handler(void)
{
	struct sigaction action;

	sigaction(SIGABRT, NULL, &action);
	say(action.sa_handler == SIG_DFL ? "default\n" : "caught\n");
}

static void ask_for_late_use(void)
{
	late = true;
}

__attribute__((destructor)) static void use_late(void)
{
	if (!late)
		return;
	use();
	close_domain();
	say("destructor ran\n");
}

static void load_importer(void)
{
	importer = dlopen(getenv("IMPORTER"), RTLD_NOW);
	NEED(importer);
}

static void unload_importer(void)
{
	NEED(!dlclose(importer));
}

/* Starts the system's libfabric, even in a program that has another copy built in. */
static void load_providers(void)
{
	void *libfabric = dlopen("libfabric.so.1", RTLD_NOW);
	__typeof__(&fi_getparams) start = libfabric ? dlsym(libfabric, "fi_getparams") : NULL;
	struct fi_param *parameters;
	int count;

	NEED(start && !start(&parameters, &count));
}

static void wait_for_line(void)
{
	say("waiting\n");
	for (int c = 0; c != '\n' && c != EOF;)
		c = getchar();
}

static void close_descriptors(void)
{
	for (int fd = 3; fd < 256; fd++)
		close(fd);
}

static void call_exit(void)
{
	exit(3);
}

static void call_quick_exit(void)
{
	quick_exit(4);
}

static void get_killed(void)
{
	raise(SIGKILL);
}

static const struct {
	const char *name;
	void (*take)(void);
} steps[] = {
	{ "open", open_domain },
	{ "tcp", open_tcp_domain },
	{ "close", close_domain },
	{ "use", use },
	{ "file", use_file },
	{ "cycle", cycle },
	{ "memlock", limit_locked_memory },
	{ "io_uring", set_up_io_uring },
	{ "fork", fork_and_use },
	{ "clone", clone_and_use },
	{ "threads", start_threads },
	{ "handlers", add_handlers },
	{ "show-handler", show_abort_handler },
	{ "late", ask_for_late_use },
	{ "import", load_importer },
	{ "unload", unload_importer },
	{ "load", load_providers },
	{ "wait", wait_for_line },
	{ "close-all", close_descriptors },
	{ "exit", call_exit },
	{ "quick_exit", call_quick_exit },
	{ "abort", abort },
	{ "kill", get_killed },
	{ NULL },
};

int main(int argc, char **argv)
{
	/* One of libfabric's libraries catches this as it loads. */
	signal(SIGABRT, SIG_DFL);
	for (int i = 1; i < argc; i++) {
		size_t step = 0;

		while (steps[step].name && strcmp(steps[step].name, argv[i]) != 0)
			step++;
		NEED(steps[step].name);
		steps[step].take();
	}
	return 0;
}
