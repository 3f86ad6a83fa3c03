// SPDX-License-Identifier: BSD-2-Clause
/*
 * Gets FI_PROVIDER_PATH and memmon's settings to the ranks on other nodes.
 *
 * Open MPI passes on only the variables that it is told to. It refuses a job that has both -x and
 * mca_base_env_list, so memmon can use neither. Version 4 gets a launch agent that starts each
 * remote daemon through env(1); the ranks inherit from it, and the user's exports come on top.
 * Version 5 cuts an agent at its first "=", but PMIx has a list of variables to pass on.
 *
 * Hydra and srun pass on everything, unless the user gives a list. Then the list is extended.
 */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "tool.h"

#define PATH_VARIABLE "FI_PROVIDER_PATH"
#define ENV_LIST_VARIABLE "OMPI_MCA_mca_base_env_list"
/* The options that take a name and a value. */
#define PAIR_OPTIONS "mca gmca omca prtemca pmixmca genv env"
/* What a shell takes literally, both inside double quotes and outside. */
#define SHELL_SAFE "%+,-./:=@_"

/* The last is of use on this node only, where ranks of Open MPI inherit it anyway. */
static const char *const variables[] = {
	PATH_VARIABLE,	    "FI_MEMMON_SOURCES",   "FI_MEMMON_FILES",	    "FI_MEMMON_CUDA",
	"FI_MEMMON_REPORT", "FI_MR_CACHE_MONITOR", "FI_MR_CACHE_MAX_COUNT", "FI_MR_CACHE_MAX_SIZE",
	MM_SHARED_VARIABLE, MM_RECORDS_VARIABLE,
};

/* Holds the arguments that were replaced, until the command ends. */
static char *keep(char *text)
{
	static char **kept;
	static size_t count;

	kept = mm_need(reallocarray(kept, count + 1, sizeof(*kept)));
	return kept[count++] = text;
}

static bool is_shell_safe(char c)
{
	return isalnum((unsigned char)c) || strchr(SHELL_SAFE, c) || (unsigned char)c >= 0x80;
}

char *mm_pattern_quote(const char *name, bool keep_percent)
{
	char *quoted = mm_need(calloc(3 * strlen(name) + 1, 1)), *end = quoted;

	for (; *name; name++)
		end += sprintf(end,
			       is_shell_safe(*name) && (*name != '%' || keep_percent) ? "%c"
										      : "%%%02X",
			       (unsigned char)*name);
	return quoted;
}

/* Returns a spelling of the value that passes through a shell unchanged, or NULL. */
static char *shell_safe_value(const char *name, const char *value)
{
	char *safe;

	if (!strcmp(name, "FI_MEMMON_REPORT"))
		return mm_pattern_quote(value, true);
	safe = mm_format("%s", value);
	for (char *c = safe; *c; c++) {
		/* In memmon's own settings, a comma separates words as a space does. */
		if (isspace((unsigned char)*c) &&
		    (strstr(name, "MEMMON") || strstr(name, "MONITOR")))
			*c = ',';
		if (!is_shell_safe(*c)) {
			free(safe);
			return NULL;
		}
	}
	return safe;
}

/* Returns "env NAME=VALUE...", to be freed. `warn` asks for a message about what is left out. */
static char *env_command(bool warn)
{
	char *command = mm_format("env");

	for (size_t i = 0; i < MM_COUNT(variables) - 1; i++) {
		const char *value = getenv(variables[i]);
		char *safe = value ? shell_safe_value(variables[i], value) : NULL,
		     *before = command;

		if (value && !safe && warn)
			mm_complain("%s has a space or a shell's special character, so it will not "
				    "reach other nodes unless mpirun has -x %s",
				    variables[i], variables[i]);
		if (!safe)
			continue;
		command = mm_format("%s %s=%s", before, variables[i], safe);
		free(before);
		free(safe);
	}
	return command;
}

static void prepare_open_mpi_4(const char *env)
{
	const char *agent = getenv("OMPI_MCA_orte_launch_agent");

	/* Open MPI 5 would take the agent below for its own. */
	setenv("PRTE_MCA_prte_launch_agent", agent ?: "prted", 0);
	setenv("OMPI_MCA_orte_launch_agent", keep(mm_format("%s %s", env, agent ?: "orted")), 1);
}

/*
 * Adds to a comma list the variables that are set, and that it does not name; `except` names more.
 */
static char *extend_list_but(const char *list, const char *except)
{
	char *longer = mm_format("%s", list);

	for (size_t i = 0; i < MM_COUNT(variables); i++) {
		char *before = longer;

		if (!getenv(variables[i]) || mm_list_has(list, ",=", variables[i]) ||
		    mm_list_has(except, ";=", variables[i]))
			continue;
		longer = mm_format("%s%s%s", before, *before ? "," : "", variables[i]);
		free(before);
	}
	return keep(longer);
}

static char *extend_list(const char *list)
{
	return extend_list_but(list, "");
}

/*
 * PMIx's list would override the user's mca_base_env_list and, before Open MPI 5.0.8, a value given
 * with -x. So it leaves out what those name.
 */
static void prepare_open_mpi_5(const char *env_list)
{
	static const char name[] = "PMIX_MCA_pmdl_ompi_include_envars";
	const char *except = keep(mm_format("%s;" MM_RECORDS_VARIABLE, env_list));

	setenv(name, extend_list_but(getenv(name) ?: "OMPI_*,OPAL_*", except), 1);
}

/* Extends a value of srun's --export. */
static const char *extend_export(const char *list)
{
	if (!strncasecmp(list, "ALL", 3) && (!list[3] || list[3] == ','))
		return list;
	return extend_list(strcasecmp(list, "NONE") != 0 && strcasecmp(list, "NIL") != 0 ? list
											 : "");
}

/* Adds the plugin to a FI_PROVIDER_PATH=VALUE in an argument, which may be a list. */
static char *extend_assignment(char *word)
{
	char *name = strstr(word, PATH_VARIABLE "="), *value, *theirs;
	int len;

	if (!name || (name != word && !strchr(",;=", name[-1])))
		return word;
	value = name + strlen(PATH_VARIABLE "=");
	len = (int)strcspn(value, ",;");
	theirs = keep(mm_format("%.*s", len, value));
	return keep(mm_format("%.*s%s%s", (int)(value - word), word, keep(mm_provider_path(theirs)),
			      value + len));
}

static void prepare_slurm(void)
{
	/* "sbatch --export" sets the first for the job's steps. */
	static const char *const names[] = { "SLURM_EXPORT_ENV", "SRUN_EXPORT_ENV" };

	for (size_t i = 0; i < MM_COUNT(names); i++) {
		const char *list = getenv(names[i]);

		if (list)
			setenv(names[i],
			       extend_export(extend_assignment(keep(mm_format("%s", list)))), 1);
	}
}

static bool is_option(const char *word, const char *names)
{
	return *word == '-' && mm_list_has(names, " ", word + 1 + (word[1] == '-'));
}

/* Whether an argument is the value of an option, which may well be the name of a command too. */
static bool is_value(char *const *word, char *const *launcher)
{
	if (strstr(*launcher, "srun") && is_option(word[-1], "A C J M p q w"))
		return true;
	if (is_option(word[-1], "x account job-name partition qos host hosts H "
				"launcher launcher-exec bootstrap bootstrap-exec launch-agent "
				"prolog epilog task-prolog task-epilog map-by rank-by bind-to "
				"mpi export " PAIR_OPTIONS))
		return true;
	/* Hydra also takes "-genv NAME=VALUE". */
	return word - 2 > launcher && is_option(word[-2], PAIR_OPTIONS) && !strchr(word[-1], '=');
}

/* Whether an argument of a launcher is the program, whose own arguments must be left alone. */
static bool is_program(char *const *word, char *const *launcher)
{
	char *path;
	bool found;

	if (**word == '-' || is_value(word, launcher) || strstr(word[-1], "agent"))
		return false;
	path = mm_find_program(*word);
	found = path;
	free(path);
	return found;
}

/* Replaces an argument of the launcher that would keep the variables from its ranks. */
static void extend_argument(char **word, const char *env, const char *launcher)
{
	const char *before = word[-1];

	if (!strcmp(before, PATH_VARIABLE) && is_option(word[-2], "genv env")) {
		*word = keep(mm_provider_path(*word));
		return;
	}
	*word = extend_assignment(*word);
	if (is_option(before, "genvlist envlist") ||
	    !strncmp(*word, "-genvlist=", strlen("-genvlist=")) ||
	    !strncmp(*word, "-envlist=", strlen("-envlist=")))
		*word = extend_list(*word);
	else if (!strcmp(launcher, "srun") && !strcmp(before, "--export"))
		*word = (char *)extend_export(*word);
	else if (!strcmp(launcher, "srun") && !strncmp(*word, "--export=", strlen("--export=")))
		*word = keep(mm_format("--export=%s", extend_export(*word + strlen("--export="))));
	else if ((is_option(before, "launch-agent") || !strcmp(before, "orte_launch_agent")) &&
		 strstr(*word, "orted"))
		*word = keep(mm_format("%s %s", env, *word));
	else if (is_option(*word, "genvnone envnone"))
		*word = keep(mm_format("-%s=%s", strstr(*word, "genv") ? "genvlist" : "envlist",
				       extend_list("")));
}

/* Returns the file name of a launcher, or NULL for another word. */
static const char *as_launcher(const char *word)
{
	const char *name = strrchr(word, '/') ? strrchr(word, '/') + 1 : word;

	return !strncmp(name, "mpirun", 6) || !strncmp(name, "mpiexec", 7) ||
			       mm_list_has("srun orterun prterun oshrun", " ", name)
		       ? name
		       : NULL;
}

void mm_launchers_prepare(char **argv)
{
	char *env_list = getenv(ENV_LIST_VARIABLE);
	const char *launcher = NULL, *assigned = "";
	bool in_options = true;
	char **word = argv, **start;
	char *env;

	/* The launcher may follow a wrapper, such as env or timeout. */
	while (*word && !(launcher = as_launcher(*word)))
		word++;
	start = word;
	env = env_command(launcher && strcmp(launcher, "srun") != 0);
	if (env_list) {
		env_list = extend_assignment(keep(mm_format("%s", env_list)));
		setenv(ENV_LIST_VARIABLE, env_list, 1);
	}
	while (launcher && *++word) {
		/* A colon starts the options of another program in the same job. */
		if (!strcmp(*word, ":"))
			in_options = true;
		else if (in_options && is_program(word, start))
			in_options = false;
		else if (in_options)
			extend_argument(word, env, launcher);
		if (in_options && !strcmp(word[-1], "mca_base_env_list"))
			env_list = *word;
		if (in_options && is_option(word[-1], "x") && strchr(*word, '='))
			assigned = keep(mm_format("%s;%s", assigned, *word));
	}
	prepare_open_mpi_4(env);
	prepare_open_mpi_5(keep(mm_format("%s%s", env_list ?: "", assigned)));
	prepare_slurm();
	free(env);
}
