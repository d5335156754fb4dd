/* Which of a command's failures `why` explains, and how it finds them again in a rerun. */
#include <errno.h>
#include <fcntl.h>
#include <sys/ioctl.h>

#include "why/failure_ranking.h"
#include "why/failure_selection.h"

#define LOCALE "/usr/share/locale/C/LC_MESSAGES/libc.mo"

static struct failure *fails_with_flags(struct failures *failures, int pid, const char *syscall,
					int error, const char *path, uint64_t flags)
{
	struct failure *failure = g_new(struct failure, 1);

	*failure = (struct failure){ .pid = pid,
				     .syscall = g_strdup(syscall),
				     .path = g_strdup(path),
				     .arguments = { 1, TCGETS, flags },
				     .error = error,
				     .time = failures->total,
				     .events = array_new(struct trace_event),
				     .reply = MAP_NONE };
	return failures_add(failures, failure) ? failure : NULL;
}

static struct failure *fails(struct failures *failures, int pid, const char *syscall, int error,
			     const char *path)
{
	return fails_with_flags(failures, pid, syscall, error, path, 0);
}

static void assert_chosen(const struct failures *failures, bool command_failed,
			  const char *expected)
{
	g_autoptr(GPtrArray) chosen = failures_select(failures, command_failed);
	g_autoptr(GString) names = g_string_new(NULL);

	for (guint i = 0; i < chosen->len; i++)
		g_string_append_printf(names, "%s%s", i ? " " : "",
				       ((struct failure *)chosen->pdata[i])->syscall);
	g_assert_cmpstr(names->str, ==, expected);
}

static const struct failure_filter no_filter;

static void test_searches_of_the_loader_and_the_locale_are_passed_over(void)
{
	g_autoptr(Failures) failures = failures_new(&no_filter);

	fails(failures, 1, "access", ENOENT, "/etc/ld.so.preload");
	assert_chosen(failures, true, "");
	fails(failures, 1, "mount", EINVAL, NULL);
	for (int i = 0; i < 1000; i++)
		fails(failures, 1, "openat", ENOENT, LOCALE);
	assert_chosen(failures, true, "mount");
	g_assert_cmpuint(failures->total, ==, 1002);
	g_assert_cmpuint(failures->kept->len, <, 100);
}

static void test_a_function_answer_counts_only_if_nothing_else_explains_a_failed_command(void)
{
	g_autoptr(Failures) failures = failures_new(&no_filter);

	fails(failures, 1, "ioctl", ENOTTY, NULL);
	assert_chosen(failures, false, "");
	assert_chosen(failures, true, "ioctl");
	fails(failures, 1, "bind", EACCES, NULL);
	fails(failures, 1, "read", EAGAIN, NULL);
	assert_chosen(failures, true, "bind");
}

static void test_a_child_that_succeeded_is_not_blamed(void)
{
	g_autoptr(Failures) failures = failures_new(&no_filter);

	fails(failures, 1, "chmod", EPERM, NULL);
	fails(failures, 2, "mkdir", EEXIST, NULL);
	failures_note_exit(failures, 2, 0);
	assert_chosen(failures, true, "chmod");
}

static void test_a_complaint_marks_the_failure_before_it(void)
{
	g_autoptr(Failures) failures = failures_new(&no_filter);

	fails(failures, 1, "chdir", ENOENT, "/gone");
	fails(failures, 1, "openat", ENOENT, LOCALE);
	failures_note_stderr_write(failures, 1, false);
	fails(failures, 1, "unlink", ENOENT, "/tmp/lock");
	assert_chosen(failures, true, "chdir");
}

static void test_a_program_that_gives_up_in_silence_is_not_blamed_for_the_search_that_found_it(void)
{
	g_autoptr(Failures) failures = failures_new(&no_filter);

	fails(failures, 1, "execve", ENOENT, "/usr/local/bin/flock");
	failures_note_exec(failures, 1);
	assert_chosen(failures, true, "");
	fails(failures, 1, "openat", ENOENT, "/etc/optional.conf");
	fails(failures, 1, "flock", EAGAIN, NULL);
	failures_note_exit(failures, 1, 1);
	assert_chosen(failures, true, "flock");
}

static void test_what_an_interpreter_tries_while_it_complains_is_passed_over(void)
{
	g_autoptr(Failures) failures = failures_new(&no_filter);

	fails(failures, 1, "bind", EACCES, NULL);
	failures_note_stderr_write(failures, 1, false);
	fails(failures, 1, "openat", ENOENT, "/usr/lib/python3/<string>");
	fails(failures, 1, "ioctl", ENOTTY, NULL);
	failures_note_stderr_write(failures, 1, false);
	assert_chosen(failures, true, "bind");
}

static void test_the_clean_up_of_a_wrapper_does_not_hide_what_its_child_reported_of(void)
{
	g_autoptr(Failures) failures = failures_new(&no_filter);

	fails(failures, 2, "chmod", EPERM, NULL);
	failures_note_stderr_write(failures, 2, false);
	fails(failures, 1, "kill", ESRCH, NULL);
	assert_chosen(failures, true, "chmod kill");
}

static void test_a_look_at_the_files_after_a_failure_is_not_the_failure(void)
{
	g_autoptr(Failures) failures = failures_new(
		&(struct failure_filter){ .command = (char *[]){ "mount", "gone", "/mnt", NULL } });

	fails(failures, 1, "mount", ENOENT, "/mnt");
	fails_with_flags(failures, 1, "openat", ENOENT, "gone", O_PATH | O_DIRECTORY);
	fails(failures, 1, "newfstatat", ENOENT, "gone");
	failures_note_stderr_write(failures, 1, false);
	assert_chosen(failures, true, "mount");
}

static void test_a_message_picks_the_failure_whose_error_it_quotes(void)
{
	g_autoptr(Failures) failures = failures_new(&no_filter);

	fails(failures, 3, "readlink", EINVAL, "/proc/sys/range");
	fails(failures, 3, "write", EINVAL, NULL);
	failures_note_message(failures, 3, "setting range: Invalid argument\n", false);
	assert_chosen(failures, true, "write");
	failures_note_exit(failures, 3, 0);
	fails(failures, 1, "bind", EADDRNOTAVAIL, NULL);
	fails(failures, 1, "getpeername", ENOTCONN, NULL);
	failures_note_stderr_write(failures, 1, false);
	failures_note_message(failures, 1, "Traceback (most recent call last):\n", false);
	assert_chosen(failures, true, "getpeername");
	failures_note_message(failures, 2, "listen tcp: cannot assign requested address\n", false);
	assert_chosen(failures, true, "bind");
}

static void test_a_message_picks_the_file_that_it_names_even_if_that_is_a_library(void)
{
	g_autoptr(Failures) failures = failures_new(&no_filter);

	fails(failures, 1, "openat", ENOENT, "/usr/lib/libgone.so.1");
	fails(failures, 1, "access", ENOENT, "/etc/other");
	failures_note_message(failures, 1, "libgone.so.1: No such file or directory\n", false);
	assert_chosen(failures, true, "openat");
}

static void test_a_clean_up_whose_complaints_are_thrown_away_is_passed_over(void)
{
	g_autoptr(Failures) failures = failures_new(&no_filter);

	fails(failures, 2, "rmdir", ENOTEMPTY, "/srv/app");
	failures_note_message(failures, 2, "rmdir: Directory not empty\n", true);
	assert_chosen(failures, true, "rmdir");
	fails(failures, 3, "renameat", EBUSY, "/srv/app/new");
	failures_note_message(failures, 3, "mv: Device or resource busy\n", false);
	fails(failures, 4, "unlinkat", EISDIR, "/srv/app");
	failures_note_stderr_write(failures, 4, true);
	failures_note_message(failures, 4, "rm: Is a directory\n", true);
	assert_chosen(failures, true, "renameat");
}

static void test_a_check_after_a_failure_counts_only_if_its_error_is_quoted(void)
{
	g_autoptr(Failures) failures = failures_new(&no_filter);

	fails(failures, 1, "mount", EINVAL, "/mnt");
	fails(failures, 1, "access", EACCES, "/dev/vdb");
	failures_note_stderr_write(failures, 1, false);
	failures_note_message(failures, 1, "mount: wrong fs type\n", false);
	assert_chosen(failures, true, "mount");
	fails(failures, 2, "mkdir", EEXIST, "/srv");
	fails(failures, 2, "statx", EACCES, "/srv/app");
	failures_note_message(failures, 2, "cannot stat: Permission denied\n", false);
	assert_chosen(failures, true, "statx");
}

static void test_a_connection_in_progress_is_never_the_answer(void)
{
	g_autoptr(Failures) failures = failures_new(&no_filter);

	fails(failures, 1, "connect", EINPROGRESS, NULL);
	failures_note_stderr_write(failures, 1, false);
	failures_note_exit(failures, 1, 1);
	assert_chosen(failures, true, "");
}

static void test_a_filter_takes_every_match_in_time_order(void)
{
	g_autoptr(GArray) errors = array_new(int);
	struct failure_filter filter = { .errors = errors };
	g_autoptr(Failures) failures = failures_new(&filter);

	array_add(int, errors, EINVAL);
	fails(failures, 1, "write", EINVAL, NULL);
	g_assert_null(fails(failures, 1, "bind", EACCES, NULL));
	fails(failures, 2, "mount", EINVAL, NULL);
	assert_chosen(failures, false, "write mount");
}

static void test_a_rerun_is_matched_by_path_and_else_by_place_from_the_end(void)
{
	g_autoptr(Failures) first = failures_new(&no_filter);
	g_autoptr(Failures) second = failures_new(&no_filter);
	const struct failure *named = fails(first, 1, "mkdir", EROFS, "/a");
	const struct failure *temporary = fails(first, 1, "rename", EXDEV, "/tmp/x1");
	const struct failure *gone = fails(first, 1, "bind", EACCES, NULL);
	const struct failure *named_again = fails(second, 2, "mkdir", EROFS, "/a");

	fails(second, 2, "mkdir", EROFS, "/b");
	fails(second, 2, "bind", EADDRINUSE, NULL);

	const struct failure *temporary_again = fails(second, 2, "rename", EXDEV, "/tmp/x2");

	g_assert_true(failures_match(first, named, second) == named_again);
	g_assert_true(failures_match(first, temporary, second) == temporary_again);
	g_assert_null(failures_match(first, gone, second));
}

#define ADD(name) g_test_add_func("/why/" #name, test_##name)

int main(int argc, char **argv)
{
	g_test_init(&argc, &argv, NULL);
	ADD(searches_of_the_loader_and_the_locale_are_passed_over);
	ADD(a_function_answer_counts_only_if_nothing_else_explains_a_failed_command);
	ADD(a_child_that_succeeded_is_not_blamed);
	ADD(a_complaint_marks_the_failure_before_it);
	ADD(a_program_that_gives_up_in_silence_is_not_blamed_for_the_search_that_found_it);
	ADD(what_an_interpreter_tries_while_it_complains_is_passed_over);
	ADD(the_clean_up_of_a_wrapper_does_not_hide_what_its_child_reported_of);
	ADD(a_look_at_the_files_after_a_failure_is_not_the_failure);
	ADD(a_message_picks_the_failure_whose_error_it_quotes);
	ADD(a_message_picks_the_file_that_it_names_even_if_that_is_a_library);
	ADD(a_clean_up_whose_complaints_are_thrown_away_is_passed_over);
	ADD(a_check_after_a_failure_counts_only_if_its_error_is_quoted);
	ADD(a_connection_in_progress_is_never_the_answer);
	ADD(a_filter_takes_every_match_in_time_order);
	ADD(a_rerun_is_matched_by_path_and_else_by_place_from_the_end);
	return g_test_run();
}
