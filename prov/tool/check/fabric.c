// SPDX-License-Identifier: BSD-2-Clause
#include "fabric.h"

#include <stdlib.h>
#include <string.h>

/* libfabric tells it nowhere but at the end of the setting's help. */
char *mm_fabric_default_path(void)
{
	static const char lead[] = "(default: ";
	struct fi_param *parameters;
	char *path = NULL;
	int count;

	/* No provider is loaded for this, and so no report is written. */
	setenv("FI_PROVIDER_PATH", "/dev/null", 1);
	if (fi_getparams(&parameters, &count))
		return NULL;
	for (int i = 0; i < count && !path; i++) {
		const char *start = strstr(parameters[i].help_string, lead);
		const char *end = start ? strrchr(start += strlen(lead), ')') : NULL;

		if (end && !strcmp(parameters[i].name, "FI_PROVIDER_PATH"))
			path = strndup(start, (size_t)(end - start));
	}
	fi_freeparams(parameters);
	return path;
}

void mm_fabric_load(void)
{
	struct fi_param *parameters;
	int count;

	if (!fi_getparams(&parameters, &count))
		fi_freeparams(parameters);
}

static int connect_by(struct mm_loopback *loopback, uint32_t address_format)
{
	struct fi_info *hints = mm_loopback_hints(FI_EP_MSG);

	if (hints)
		hints->addr_format = address_format;
	return mm_loopback_open_domain(loopback, hints) ?: mm_loopback_connect(loopback);
}

int mm_fabric_connect(struct mm_loopback *loopback)
{
	/* IPv4 first, since the first address of all may be one that is local to a link. */
	int ret = connect_by(loopback, FI_SOCKADDR_IN);

	return ret == -FI_ENODATA && !loopback->info ? connect_by(loopback, FI_FORMAT_UNSPEC) : ret;
}
