// SPDX-License-Identifier: BSD-2-Clause
/* Tells, without running a program, which libfabric it uses and what memmon will do in it. */
#include <fnmatch.h>
#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "check.h"
#include "private.h"

/* Texts that every libfabric has, and that one has if it can load providers. */
#define CACHE_HELP "Defines the total number of memory regions"
#define PATH_HELP "Search for providers in specific path"

static const char *find_text(const struct mm_symtab *file, const char *text)
{
	return memmem(file->bytes, file->size, text, strlen(text));
}

/* `files` maps each file's path without links to the first name by which it was found. */
static void add_file(json_t *files, const char *path)
{
	const char *real = mm_keep(realpath(path, NULL)) ?: path;

	if (!json_object_get(files, real))
		json_object_set_new_nocheck(files, real, json_string_nocheck(path));
}

/* Adds a file and the libraries that the loader gives it to `files`. `setting` is for env. */
static void add_with_libraries(json_t *files, const char *path, const char *setting)
{
	char *rest = mm_child_output((const char *[]){ "env", setting, "ldd", "--", path, NULL });

	add_file(files, path);
	/* A line is "\tNAME => PATH (ADDRESS)", "\tPATH (ADDRESS)" or "\tNAME => not found". */
	for (char *line; (line = strsep(&rest, "\n"));) {
		char *arrow = strstr(line, " => "), *address = strrchr(line, '(');
		const char *library = arrow ? arrow + strlen(" => ") : line + strspn(line, "\t");

		if (arrow && !address) {
			*arrow = '\0';
			mm_finding("program_unknown", "%s needs %s, which is not found", path,
				   line + strspn(line, "\t"));
		} else if (*line == '\t' && address && address > library && strchr(library, '/')) {
			address[-1] = '\0';
			add_file(files, library);
		}
	}
}

/* Adds what an MPI library loads as it runs. */
static void add_loaded_by(json_t *files, const char *libmpi, const char *real)
{
	const char *components = mm_phrase(
		"%s/{openmpi*,openmpi/lib/openmpi*}/mca_{mtl,btl}_ofi.so", mm_folder_of(real));
	struct mm_symtab file;
	glob_t found;

	if (!glob(components, GLOB_BRACE, NULL, &found)) {
		for (size_t i = 0; i < found.gl_pathc; i++)
			add_with_libraries(files, found.gl_pathv[i], "--");
		globfree(&found);
	}
	/* Intel MPI calls dlopen(), which searches where the loader searches for a preload. */
	if (mm_symtab_map(&file, libmpi) && find_text(&file, "I_MPI_"))
		add_with_libraries(files, libmpi, "LD_PRELOAD=libfabric.so.1");
	mm_symtab_unmap(&file);
}

static json_t *list_files(const char *program)
{
	json_t *files = mm_need(json_object()), *name;
	const char *real;

	add_with_libraries(files, program, "--");
	json_object_foreach(files, real, name) {
		if (!fnmatch("*/libmpi.so*", real, 0)) {
			add_loaded_by(files, json_string_value(name), real);
			break;
		}
	}
	return files;
}

/* The default folder ends the help of FI_PROVIDER_PATH. Returns it, or NULL. */
static const char *embedded_default(const struct mm_symtab *file)
{
	static const char lead[] = "(default: ";
	const char *help = find_text(file, PATH_HELP), *start;
	size_t len = help ? strnlen(help, (size_t)(file->bytes + file->size - help)) : 0;

	start = help ? memmem(help, len, lead, strlen(lead)) : NULL;
	if (!start || help[len - 1] != ')')
		return NULL;
	start += strlen(lead);
	return mm_phrase("%.*s", (int)(help + len - 1 - start), start);
}

static void advise_loading(const char *path, const char *default_folder)
{
	const char *theirs = getenv("FI_PROVIDER_PATH");

	mm_finding("program_not_default",
		   "the libfabric in %s does not load the plugin in this environment; use "
		   "fi_memmon run, or set FI_PROVIDER_PATH=%s",
		   path, mm_provider_path(theirs && *theirs ? theirs : default_folder));
}

/* A copy that is built in cannot be started without the program, so its file is judged. */
static void judge_embedded(json_t *copy, const char *path, const struct mm_symtab *file,
			   bool is_static)
{
	const char *folder = embedded_default(file);
	const char *why = !folder     ? "cannot load providers"
			  : is_static ? "is in a program that is linked statically"
				      : NULL;
	bool by_default = !why && mm_plugin_is_on_path(folder);

	if (why)
		mm_finding("embedded_libfabric",
			   "memmon cannot take charge: the libfabric built into %s %s", path, why);
	else if (!by_default)
		advise_loading(path, folder);
	json_object_set_new(copy, "provider_folder", folder ? mm_json_string(folder) : json_null());
	json_object_set_new(copy, "in_charge", json_boolean(by_default));
	json_object_set_new(copy, "in_charge_under_run", json_boolean(!why));
}

static void judge_shared(json_t *copy, const char *path)
{
	struct mm_loading here = mm_try_loading(path, false), run = mm_try_loading(path, true);
	const char *why, *why_under_run, *code = mm_loading_fault(&here, &why);
	const char *code_under_run = mm_loading_fault(&run, &why_under_run);
	const char *folder = mm_get_text(here.probe, "default", "");
	const char *version = mm_get_text(here.probe, "version", NULL);

	if (code && strcmp(code, "not_loaded") != 0)
		mm_finding(code, "memmon is not in charge of %s: %s", path, why);
	else if (code_under_run)
		mm_finding(code_under_run, "under fi_memmon run, memmon is not in charge of %s: %s",
			   path, why_under_run);
	else if (code)
		advise_loading(path, folder);
	/* "fi_memmon run" keeps the default folder of its own libfabric, not the program's. */
	if (!getenv("FI_PROVIDER_PATH") && mm_holds_provider(folder) &&
	    !mm_list_has(mm_provider_path(""), ":", folder))
		mm_finding("program_providers",
			   "%s has providers of its own, which it finds under fi_memmon run only "
			   "with FI_PROVIDER_PATH=%s",
			   path, folder);
	json_object_set_new(copy, "version", json_pack("s?", version));
	json_object_set_new(copy, "provider_folder", json_string(folder));
	json_object_set_new(copy, "in_charge", json_boolean(!code));
	json_object_set_new(copy, "in_charge_under_run", json_boolean(!code_under_run));
	json_decref(here.probe);
	json_decref(run.probe);
}

static void examine(json_t *result, const char *path, bool is_static)
{
	bool shared = !strncmp(basename(path), "libfabric", strlen("libfabric"));
	struct mm_symtab file;
	char what[96];

	if (memmon_private_bypasses(path, what, sizeof(what)))
		json_array_append_new(json_object_get(result, "bypassers"),
				      json_pack("{s:o,s:o}", "path", mm_json_string(path), "bypass",
						mm_json_text(what, sizeof(what))));
	if (mm_symtab_map(&file, path) && find_text(&file, CACHE_HELP)) {
		json_t *copy = mm_need(json_pack("{s:o,s:b,s:n}", "path", mm_json_string(path),
						 "embedded", !shared, "version"));

		if (shared)
			judge_shared(copy, path);
		else
			judge_embedded(copy, path, &file, is_static);
		json_array_append_new(json_object_get(result, "libfabric"), copy);
	}
	mm_symtab_unmap(&file);
}

/* Where execvp() would find a program. */
static const char *find_program(const char *name)
{
	char *rest = strdupa(getenv("PATH") ?: "/bin:/usr/bin");
	struct stat status;

	for (const char *folder; (folder = strsep(&rest, ":"));) {
		const char *path = mm_phrase("%s/%s", *folder ? folder : ".", name);

		if (!stat(path, &status) && S_ISREG(status.st_mode) && !access(path, X_OK))
			return path;
	}
	mm_refuse("there is no program called %s in PATH", name);
}

json_t *mm_check_program(const char *name)
{
	const char *program = strchr(name, '/') ? name : find_program(name);
	json_t *result, *files, *value;
	struct mm_symtab file;
	const char *real;
	size_t copies;

	if (access(program, R_OK))
		mm_refuse("cannot read %s: %m", program);
	if (!mm_symtab_map(&file, program))
		mm_refuse(
			"%s is not an ELF file for this machine; for a script, name the program or "
			"library that it runs",
			program);
	mm_symtab_unmap(&file);
	result = mm_need(json_pack("{s:o,s:[],s:[]}", "path", mm_json_string(program), "libfabric",
				   "bypassers"));
	files = list_files(program);
	json_object_foreach(files, real, value)
		examine(result, json_string_value(value), json_object_size(files) == 1);
	copies = json_array_size(json_object_get(result, "libfabric"));
	if (!copies)
		mm_finding(
			"program_unknown",
			"%s links no libfabric; if it loads one as it runs, name that library, or "
			"use fi_memmon run",
			program);
	if (copies > 1)
		mm_note("second_libfabric",
			"%s has %zu copies of libfabric; memmon serves only verbs in all but the "
			"first",
			program, copies);
	json_decref(files);
	return result;
}
