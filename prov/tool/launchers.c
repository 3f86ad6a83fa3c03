// SPDX-License-Identifier: BSD-2-Clause
/*
 * Gets FI_PROVIDER_PATH and memmon's settings to the ranks on other nodes.
 *
 * Open MPI passes on only the variables that it is told to. It refuses a job that has both -x and
 * mca_base_env_list, so memmon can use neither. Version 4 gets a launch agent that starts each
 * remote daemon through env(1); the ranks inherit from it, and the user's exports come on top.
 * For later versions, PMIx has a list of variables to pass on.
 *
 * Hydra and srun pass on everything, unless the user gives a list. Then the list is extended.
 * A word that may not be a launcher's own is left alone: the summary shows the ranks that it costs.
 */
#include <ctype.h>
#include <fnmatch.h>

#include "tool.h"

#define PATH_VARIABLE "FI_PROVIDER_PATH"
#define ENV_LIST_VARIABLE "OMPI_MCA_mca_base_env_list"
#define PMIX_LIST_VARIABLE "PMIX_MCA_pmdl_ompi_include_envars"

/* The patterns are for fnmatch() with FNM_EXTMATCH. */
#define LAUNCHERS "mpi@(run|exec)?(.hydra|.mpich|.openmpi)|orterun|prterun|oshrun|srun"
#define WRAPPERS "env|nice|nohup|numactl|setsid|stdbuf|taskset|time|timeout"
/* The options that take a name and a value, and those that take a value other than a number. */
#define PAIR_OPTIONS "?(g|o|prte|pmix)mca|?(g)env"
#define MPI_OPTIONS \
	"x|f|H|host?(s|file)|@(machine|rank|config)file|wd?(ir)|path|prefix|tune|iface|rmk|" \
	"@(map|rank)-by|bind-to|@(launcher|bootstrap)?(-exec)|launch-agent|?(g)envlist|" \
	"output?(-filename)|@(outfile|errfile|prepend)-pattern"
#define SRUN_OPTIONS \
	"[ACdDeiJLmMopqwx]|account|chdir|constraint|cpu-bind|distribution|error|exclude|export|" \
	"gres|hint|job-name|mem?(-per-cpu)|mpi|nodelist|output|partition|qos|reservation|" \
	"?(task-)@(pro|epi)log"

/* The last is of use on this node only, where ranks of Open MPI inherit it anyway. */
static const char *const variables[] = {
	PATH_VARIABLE,		"FI_MEMMON_SOURCES", "FI_MEMMON_CACHE",	    "FI_MEMMON_FILES",
	"FI_MEMMON_CUDA",	"FI_MEMMON_REPORT",  "FI_MR_CACHE_MONITOR", "FI_MR_CACHE_MAX_COUNT",
	"FI_MR_CACHE_MAX_SIZE", MM_SHARED_VARIABLE,  MM_RECORDS_VARIABLE,
};

/* What the user tells Open MPI: its launch agent, and the variables that it assigns or lists. */
struct open_mpi {
	const char *agent, *named;
};

static bool matches(const char *word, const char *patterns)
{
	return !fnmatch(mm_phrase("@(%s)", patterns), word, FNM_EXTMATCH);
}

static bool is_option(const char *word, const char *names)
{
	return *word == '-' && matches(word + 1 + (word[1] == '-'), names);
}

/* Whether a shell takes the character literally, both inside double quotes and outside. */
static bool is_shell_safe(char c)
{
	return isalnum((unsigned char)c) || strchr("%+,-./:=@_", c) || (unsigned char)c >= 0x80;
}

char *mm_pattern_quote(const char *name, bool keep_percent)
{
	char *quoted = mm_array(3 * strlen(name) + 1, 1), *end = quoted;

	for (; *name; name++) {
		const bool plain = is_shell_safe(*name) && (*name != '%' || keep_percent);

		end += sprintf(end, plain ? "%c" : "%%%02X", (unsigned char)*name);
	}
	return quoted;
}

/* Returns a spelling of the value that passes through a shell unchanged, or NULL. */
static const char *shell_safe_value(const char *name, const char *value)
{
	char *safe = strcmp(name, "FI_MEMMON_REPORT") != 0 ? mm_keep(mm_format("%s", value))
							   : mm_pattern_quote(value, true);

	for (char *c = safe; *c; c++) {
		/* In memmon's own settings, a comma separates words as a space does. */
		if (isspace((unsigned char)*c) && matches(name, "FI_MEMMON_*|*MONITOR"))
			*c = ',';
		if (!is_shell_safe(*c))
			return NULL;
	}
	return safe;
}

/* Adds to a comma list the variables that are set, unless it or `except` names them. */
static const char *extend_list(const char *list, const char *except)
{
	const char *longer = list;

	for (size_t i = 0; i < MM_COUNT(variables); i++)
		if (getenv(variables[i]) && !mm_list_has(list, ",=", variables[i]) &&
		    !mm_list_has(except, ";=", variables[i]))
			longer = mm_phrase("%s%s%s", longer, *longer ? "," : "", variables[i]);
	return longer;
}

/* Adds the plugin to a FI_PROVIDER_PATH=VALUE, which may be an entry of a list. */
static const char *extend_assignment(const char *list)
{
	const char *name = strstr(list, PATH_VARIABLE "="), *value, *end;

	if (!name || (name != list && !strchr(",;", name[-1])))
		return list;
	value = name + strlen(PATH_VARIABLE "=");
	end = value + strcspn(value, ",;");
	return mm_phrase("%.*s%s%s", (int)(value - list), list,
			 mm_provider_path(mm_phrase("%.*s", (int)(end - value), value)), end);
}

/* Extends a value of srun's --export. */
static const char *extend_export(const char *list)
{
	if (!strcasecmp(list, "NONE") || !strcasecmp(list, "NIL"))
		return extend_list("", "");
	if (!strcasecmp(list, "ALL") || !strncasecmp(list, "ALL,", strlen("ALL,")))
		return extend_assignment(list);
	return extend_list(extend_assignment(list), "");
}

/* Extends an option that would keep the variables from the ranks. `last` is its last word. */
static void extend_option(const char **option, const char **last, struct open_mpi *open_mpi)
{
	const char *name = last == option + 2 ? option[1] : "";

	if (is_option(*option, "export=*"))
		*option = mm_phrase("--export=%s", extend_export(strchr(*option, '=') + 1));
	else if (is_option(*option, "?(g)envlist=*"))
		*option = extend_list(*option, "");
	else if (is_option(*option, "?(g)envnone"))
		*option = mm_phrase("-%senvlist=%s", strchr(*option, 'g') ? "g" : "",
				    extend_list("", ""));
	else if (is_option(*option, "export"))
		*last = extend_export(*last);
	else if (is_option(*option, "?(g)envlist"))
		*last = extend_list(*last, "");
	else if (is_option(*option, "?(g)env") && !strcmp(name, PATH_VARIABLE))
		*last = mm_provider_path(*last);
	else if (is_option(*option, "launch-agent") || !strcmp(name, "orte_launch_agent"))
		open_mpi->agent = *last;
	else if ((is_option(*option, "x|?(g)env") && !*name && strchr(*last, '=')) ||
		 !strcmp(name, "mca_base_env_list"))
		open_mpi->named =
			mm_phrase("%s;%s", open_mpi->named, *last = extend_assignment(*last));
}

/* Walks a launcher's options. They end at the first word that no known option takes as a value. */
static void extend_options(const char **word, const char *with_value, struct open_mpi *open_mpi)
{
	while (*word) {
		const char **last = word;

		if (**word != '-' || !strcmp(*word, "--")) {
			/* A colon starts the options of another program in the same job. */
			while (*word && strcmp(*word++, ":") != 0)
				;
			continue;
		}
		/* Hydra also takes "-genv NAME=VALUE". */
		if (word[1] && is_option(*word, PAIR_OPTIONS))
			last += strchr(word[1], '=') ? 1 : 2;
		else if (is_option(*word, with_value) ||
			 (word[1] && matches(word[1], "[0-9]*([0-9:-])")))
			last++;
		if (!*last)
			return;
		extend_option(word, last, open_mpi);
		word = last + 1;
	}
}

/* Returns the word that names the launcher, which may follow wrappers, or NULL. */
static const char **find_launcher(const char **word)
{
	while (*word && matches(basename(*word), WRAPPERS))
		for (word++; *word && matches(*word, "-*|*=*|+([0-9.,-])?([smhd])");)
			word++;
	return *word && matches(basename(*word), LAUNCHERS) ? word : NULL;
}

/*
 * Open MPI 4 also knows orte_launch_agent by this longer name. Later versions would take the usual
 * name for their own agent's, and they have no orted.
 */
static void set_launch_agent(const char *agent, bool warn)
{
	for (size_t i = 0; i < MM_COUNT(variables) - 1; i++) {
		const char *name = variables[i], *value = getenv(name);
		const char *safe = value ? shell_safe_value(name, value) : NULL;

		if (safe)
			agent = mm_phrase("%s=%s %s", name, safe, agent);
		else if (value && warn)
			mm_complain("%s has a space or a shell's special character, so Open MPI 4 "
				    "passes it to other nodes only with -x %s",
				    name, name);
	}
	setenv("OMPI_MCA_orte_orte_launch_agent", mm_phrase("env %s", agent), 1);
}

/* An agent in a part of the command that was not understood must not be overridden. */
static bool mentions_agent(const char **word)
{
	while (*word && !matches(*word, "*launch[-_]agent*"))
		word++;
	return *word;
}

static void extend_variable(const char *name, const char *(*extend)(const char *))
{
	const char *value = getenv(name);

	if (value)
		setenv(name, extend(value), 1);
}

void mm_launchers_prepare(const char **argv)
{
	struct open_mpi open_mpi = {
		.named = mm_phrase(MM_RECORDS_VARIABLE ";%s", getenv(ENV_LIST_VARIABLE) ?: ""),
	};
	const char **launcher = find_launcher(argv);
	const bool is_srun = launcher && !strcmp(basename(*launcher), "srun");

	if (launcher)
		extend_options(launcher + 1, is_srun ? SRUN_OPTIONS : MPI_OPTIONS, &open_mpi);
	if (open_mpi.agent || !mentions_agent(argv))
		set_launch_agent(open_mpi.agent ?: getenv("OMPI_MCA_orte_launch_agent") ?: "orted",
				 launcher && !is_srun);
	/* PMIx's list would override mca_base_env_list and, before Open MPI 5.0.8, -x NAME=VALUE.
	 */
	setenv(PMIX_LIST_VARIABLE,
	       extend_list(getenv(PMIX_LIST_VARIABLE) ?: "OMPI_*,OPAL_*", open_mpi.named), 1);
	extend_variable(ENV_LIST_VARIABLE, extend_assignment);
	/* "sbatch --export" sets the first for the job's steps. */
	extend_variable("SLURM_EXPORT_ENV", extend_export);
	extend_variable("SRUN_EXPORT_ENV", extend_export);
}
