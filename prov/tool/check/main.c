// SPDX-License-Identifier: BSD-2-Clause
/* "fi_memmon check" is a program of its own, so that the other commands never load libfabric. */
#include "check.h"

struct mm_request mm_request;

static const char usage[] =
	"check [OPTION...] [RELEASE...]\n"
	"Shows what this node offers and whether memmon is in charge, then tries each way of\n"
	"releasing memory, or those named by shell patterns.\n";

static const struct mm_option options[] = {
	{ 'p', "program", "also judge a program's libfabric and libraries", NULL, "FILE",
	  &mm_request.program, MM_ONLY_ONCE },
	{ 'r', "require", "insist on device, default, memhooks or userfaultfd", NULL, "LIST",
	  &mm_request.required, MM_JOIN_BY_COMMAS },
	{ 'a', "accept", "do not count the findings with these codes", NULL, "LIST",
	  &mm_request.accepted, MM_JOIN_BY_COMMAS },
	{ 'q', "quick", "try only two releases, for a prolog", &mm_request.quick },
	{ 's', "stock", "try libfabric's own monitors too, given a device", &mm_request.stock },
	{ 'j', "json", "print JSON", &mm_request.json },
	{ 0 },
};

static const char *finding_codes(void)
{
	const char *codes =
		"plugin_broken,libfabric_failed,other_monitor,no_source,no_connection,"
		"low_memlock,stale,stale_inline,hung,crashed,failed,stock,no_device,not_default,"
		"no_memhooks,no_userfaultfd,program_unknown,program_not_default,program_providers";

	for (enum mm_why why = 0; why < MM_WHY_OWN_CACHE; why++)
		if (why != MM_WHY_MONITOR)
			codes = mm_phrase("%s,%s", codes, mm_meanings[why].role);
	return codes;
}

static void check_words(const char *list, const char *known, const char *complaint)
{
	char *rest = strdupa(list ?: "");

	for (const char *word; (word = strsep(&rest, ", "));)
		if (*word && !mm_list_has(known, ",", word))
			mm_refuse("\"%s\" %s", word, complaint);
}

int main(int argc, char **argv)
{
	char **patterns = mm_parse(argc, argv, usage, options, false);
	bool connected;

	if (mm_request.required && !*mm_request.required)
		mm_refuse("--require needs a value");
	check_words(mm_request.required, "device,default,memhooks,userfaultfd",
		    "cannot be required; use device, default, memhooks or userfaultfd");
	check_words(mm_request.accepted, finding_codes(),
		    "is not the code of a finding; fi_memmon(1) lists them");
	if (mm_request.quick && (mm_request.stock || *patterns))
		mm_refuse("--quick chooses the trials itself; leave out --stock and the releases");
	mm_trials_choose(patterns);
	if (!mm_records_fit())
		return MM_EXIT_USAGE;
	/* The trials are no part of a job that this command may run in. */
	unsetenv("FI_MEMMON_REPORT");
	unsetenv(MM_RECORDS_VARIABLE);
	unsetenv(MM_SHARED_VARIABLE);
	if (mm_request.program)
		mm_check_program(mm_request.program);
	connected = mm_check_node();
	if (!connected && mm_request.stock)
		mm_complain("libfabric's own monitors cannot be tried without a device");
	mm_trials(connected);
	return mm_result_finish();
}
