/*
 * Finds the separate file that holds an object's DWARF.
 *
 * libdwfl's dwfl_standard_find_debuginfo() searches the same places, but opens them itself, with
 * our rights and in our mount namespace. Another user's program must be followed with that user's
 * rights, and a container's inside its root (file_access.h). Nor does it say why it rejected a
 * file.
 */
#pragma once

#include "debuginfo/object_private.h"

/* A search for the file of one build. Start it with the fields before `found`. */
struct debuginfo_search {
	const char *build_id;		  /* "" takes any file */
	bool for_code;			  /* it must hold the code, rather than DWARF */
	const struct file_access *access; /* of the object that names the file, or NULL */
	struct elf_file *found;
	char *rejected; /* what was wrong with the first file that was there and would not do */
};

void debuginfo_search_clear(struct debuginfo_search *search);

typedef struct debuginfo_search DebuginfoSearch;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(DebuginfoSearch, debuginfo_search_clear)

/* Each of these does nothing once a file is found. This one tries a path. */
void debuginfo_try(struct debuginfo_search *search, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* Tries the .build-id directories, in the object's container and then here. */
void debuginfo_try_build_id(struct debuginfo_search *search);

/* Asks the servers in DEBUGINFOD_URLS. */
void debuginfo_try_servers(struct debuginfo_search *search);

/* While this is false, no server is asked for anything. */
void debuginfo_allow_servers(bool allowed);

/* Those of LINETRACE_DEBUG_PATH, /usr/lib/debug under `root`, and our own. */
GStrv debuginfo_directories(const char *root);

/* Tries all of those for a program in `directory`, and the file that .gnu_debuglink names. */
void debuginfo_find_for_program(struct debuginfo_search *search, const struct elf_file *program,
				const char *directory);

/* Gives the object's DWARF the file that dwz moved part of it to, if it names one. */
bool debuginfo_attach_shared(struct object *object, GError **error);

/* Fetches a source file from those servers. Gives its place in their cache, or NULL. */
char *debuginfo_fetch_source(const char *build_id, const char *path);

/* Says that `what` has no debuginfo, what was rejected, and two things that the user can do. */
char *debuginfo_explain(const struct debuginfo_search *search, const char *what, const char *advice,
			const char *otherwise);
