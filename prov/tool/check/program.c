// SPDX-License-Identifier: BSD-2-Clause
/* Tells, without running a program, which libfabric it uses and what memmon will do in it. */
#include <fnmatch.h>
#include <glob.h>

#include "check.h"
#include "private.h"

/* Texts that every libfabric has, and that one has if it can load providers. */
#define CACHE_HELP "Defines the total number of memory regions"
#define PATH_HELP "Search for providers in specific path"

static const char *find_text(const struct mm_symtab *file, const char *text)
{
	return memmem(file->bytes, file->size, text, strlen(text));
}

/* The program and its libraries, each by the first name under which it was found. */
static MM_LIST(const char *) files;

/* A libfabric among them. */
struct copy {
	const char *path, *version, *folder;
	bool embedded, in_charge, in_charge_under_run;
};

static const char *real_path(const char *path)
{
	return mm_keep(realpath(path, NULL)) ?: path;
}

static void add_file(const char *path)
{
	static MM_LIST(const char *) known;
	const char *real = real_path(path);

	MM_FOR_EACH(other, known)
		if (!strcmp(*other, real))
			return;
	MM_APPEND(known, real);
	MM_APPEND(files, path);
}

/* Adds a file and the libraries that the loader gives it. `setting` is for ldd, or NULL. */
static void add_with_libraries(const char *path, const char *setting)
{
	char *rest = mm_child_output((const char *[]){ "ldd", "--", path, NULL }, setting);

	add_file(path);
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
			add_file(library);
		}
	}
}

/* Adds what an MPI library loads as it runs. */
static void add_loaded_by(const char *libmpi)
{
	const char *components =
		mm_phrase("%s/{openmpi*,openmpi/lib/openmpi*}/mca_{mtl,btl}_ofi.so",
			  mm_folder_of(real_path(libmpi)));
	struct mm_symtab file;
	glob_t found;

	if (!glob(components, GLOB_BRACE, NULL, &found)) {
		for (size_t i = 0; i < found.gl_pathc; i++)
			add_with_libraries(found.gl_pathv[i], NULL);
		globfree(&found);
	}
	/* Intel MPI calls dlopen(), which searches where the loader searches for a preload. */
	if (mm_symtab_map(&file, libmpi) && find_text(&file, "I_MPI_"))
		add_with_libraries(libmpi, "LD_PRELOAD=libfabric.so.1");
	mm_symtab_unmap(&file);
}

static void advise_loading(const struct copy *copy)
{
	const char *theirs = getenv("FI_PROVIDER_PATH");

	mm_finding("program_not_default",
		   "the libfabric in %s does not load the plugin in this environment; use "
		   "fi_memmon run, or set FI_PROVIDER_PATH=%s",
		   copy->path, mm_provider_path(theirs && *theirs ? theirs : copy->folder));
}

/* A copy that is built in cannot be started without the program, so its file is judged. */
static void judge_embedded(struct copy *copy, const struct mm_symtab *file)
{
	const char *help = find_text(file, PATH_HELP), *why = NULL;
	char folder[PATH_MAX], plugin[PATH_MAX];

	if (help && memchr(help, '\0', (size_t)(file->bytes + file->size - help)) &&
	    mm_default_folder(help, folder))
		copy->folder = mm_phrase("%s", folder);
	if (!copy->folder)
		why = "cannot load providers";
	else if (files.count == 1)
		why = "is in a program that is linked statically";
	copy->in_charge_under_run = !why;
	copy->in_charge = !why &&
			  mm_find_plugin(getenv("FI_PROVIDER_PATH") ?: "", folder, plugin) &&
			  !access(plugin, R_OK);
	if (why)
		mm_finding("embedded_libfabric",
			   "memmon cannot take charge: the libfabric built into %s %s", copy->path,
			   why);
	else if (!copy->in_charge)
		advise_loading(copy);
}

static void judge_shared(struct copy *copy)
{
	const char *path = copy->path;
	struct mm_loading here = mm_try_loading(path, false), run = mm_try_loading(path, true);

	copy->version = here.answers[MM_PROBE_VERSION];
	copy->folder = here.answers[MM_PROBE_FOLDER] ?: "";
	copy->in_charge = !here.code;
	copy->in_charge_under_run = !run.code;
	if (here.code && (here.failed || here.role != MM_WHY_NOT_LOADED))
		mm_finding(here.code, "memmon is not in charge of %s: %s", path, here.why);
	else if (run.code)
		mm_finding(run.code, "under fi_memmon run, memmon is not in charge of %s: %s", path,
			   run.why);
	else if (here.code)
		advise_loading(copy);
	/* "fi_memmon run" keeps the default folder of its own libfabric, not the program's. */
	if (!getenv("FI_PROVIDER_PATH") && mm_holds_provider(copy->folder) &&
	    !mm_list_has(mm_provider_path(NULL), ":", copy->folder))
		mm_finding("program_providers",
			   "%s has providers of its own, which it finds under fi_memmon run only "
			   "with FI_PROVIDER_PATH=%s",
			   path, copy->folder);
}

static json_t *show_copy(const char *path, const struct mm_symtab *file)
{
	struct copy copy = { path, .embedded = fnmatch("libfabric*", basename(path), 0) };

	if (copy.embedded)
		judge_embedded(&copy, file);
	else
		judge_shared(&copy);
	mm_show("  libfabric", "%s in %s", copy.embedded ? "a copy embedded" : copy.version ?: "unknown", path);
	mm_show_text("  in charge", copy.in_charge	       ? "yes"
				    : copy.in_charge_under_run ? "NO, only under fi_memmon run"
							       : "NO");
	return json_pack("{s:o,s:b,s:s?,s:o,s:b,s:b}", "path", mm_json_string(path), "embedded",
			 copy.embedded, "version", copy.version, "provider_folder",
			 mm_json_string(copy.folder), "in_charge", copy.in_charge,
			 "in_charge_under_run", copy.in_charge_under_run);
}

static json_t *show_copies(const char *program)
{
	json_t *list = json_array();
	struct mm_symtab file;
	size_t count = 0;

	MM_FOR_EACH(path, files) {
		if (mm_symtab_map(&file, *path) && find_text(&file, CACHE_HELP)) {
			json_array_append_new(list, show_copy(*path, &file));
			count++;
		}
		mm_symtab_unmap(&file);
	}
	if (!count)
		mm_finding("program_unknown",
			   "%s links no libfabric; name the library that it loads, or use "
			   "fi_memmon run",
			   program);
	if (count > 1)
		mm_note("second_libfabric",
			"%s has %zu copies of libfabric; in all but one, memmon serves only verbs",
			program, count);
	return list;
}

static json_t *show_bypassers(void)
{
	json_t *list = json_array();
	bool plain = true;
	char what[96];

	MM_FOR_EACH(path, files) {
		if (!memmon_private_bypasses(*path, what, sizeof(what)))
			continue;
		mm_show(plain ? "  process" : "", "bypassing: %s %s", *path, what);
		json_array_append_new(list, json_pack("{s:o,s:o}", "path", mm_json_string(*path),
						      "bypass", mm_json_string(what)));
		plain = false;
	}
	if (plain)
		mm_show("  process", "plain, if memhooks runs and no later library bypasses libc");
	return list;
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

void mm_check_program(const char *name)
{
	const char *program = strchr(name, '/') ? name : find_program(name);
	struct mm_symtab file;
	json_t *copies;

	if (access(program, R_OK))
		mm_refuse("cannot read %s: %m", program);
	if (!mm_symtab_map(&file, program))
		mm_refuse("%s is not an ELF file for this machine; for a script, name what it runs",
			  program);
	mm_symtab_unmap(&file);
	add_with_libraries(program, NULL);
	for (size_t i = 0; i < files.count; i++)
		if (!fnmatch("*/libmpi.so*", real_path(files.at[i]), 0))
			add_loaded_by(files.at[i]);
	mm_show_text("program", program);
	copies = show_copies(program);
	mm_put("program", json_pack("{s:o,s:o,s:o}", "path", mm_json_string(program), "libfabric",
				    copies, "bypassers", show_bypassers()));
	mm_show_text(NULL, "");
}
