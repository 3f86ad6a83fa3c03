// SPDX-License-Identifier: BSD-2-Clause
#include "fabric.h"

#include <rdma/fabric.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* libfabric tells it nowhere but at the end of the setting's help. */
void mm_fabric_print_default(void)
{
	static const char lead[] = "(default: ";
	struct fi_param *parameters;
	int count;

	/* No provider is loaded for this, and so no report is written. */
	setenv("FI_PROVIDER_PATH", "/dev/null", 1);
	if (fi_getparams(&parameters, &count))
		return;
	for (int i = 0; i < count; i++) {
		const char *start = strstr(parameters[i].help_string, lead);
		const char *end = start ? strrchr(start, ')') : NULL;

		if (end && !strcmp(parameters[i].name, "FI_PROVIDER_PATH"))
			printf("%.*s", (int)(end - (start + strlen(lead))), start + strlen(lead));
	}
	fi_freeparams(parameters);
}
