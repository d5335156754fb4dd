/*
 * Gives trace-cmd private copies of the kernel files that it stores in a trace.
 *
 * It reads each of them twice, once for the size and once for the content, and saves nothing if the
 * two differ. /proc/kallsyms changes whenever a module loads or anyone sets a kprobe or a BPF
 * program, and saved_cmdlines whenever anyone traces. So trace-cmd runs in a mount namespace where
 * copies are mounted over them. Where that cannot be done, it reads the real files.
 */
#pragma once

/* Makes empty copies in the run directory. `token` is the journal's. */
struct tracecmd_files *tracecmd_files_new(const char *token);
void tracecmd_files_free(struct tracecmd_files *files);

/* For the child, between fork() and exec: enters a new mount namespace and mounts the copies. */
void tracecmd_files_mount(const struct tracecmd_files *files);

/* Deletes the copies' names, once the child has mounted them. */
void tracecmd_files_unlink(const struct tracecmd_files *files);

/* Fills the copies with what the real files hold now. */
void tracecmd_files_update(const struct tracecmd_files *files);
