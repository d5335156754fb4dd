/* Judges whether a source file is the one that was compiled. */
#include <string.h>

#include "debuginfo/elf_file.h"
#include "debuginfo/index.h"
#include "source/source_private.h"

/* A function that a macro defines has the line of its last argument. */
#define MACRO_LINES 6
/* Looking for a name all through a file is slow, and a few misses tell as much as many. */
#define MAX_SEARCHES 16

static bool is_word(char character)
{
	return g_ascii_isalnum(character) || character == '_';
}

static const char *find_word(const char *line, const char *word)
{
	size_t length = strlen(word);

	for (const char *at = line; (at = strstr(at, word)); at++)
		if ((at == line || !is_word(at[-1])) && !is_word(at[length]))
			return at;
	return NULL;
}

/* Whether the line starts like "SYSCALL_DEFINE3(", so that a macro may have made the name. */
static bool line_starts_with_macro(const char *line)
{
	const char *open = strchr(line, '('), *start = open;

	while (start && start > line &&
	       (g_ascii_isupper(start[-1]) || strchr("_0123456789", start[-1])))
		start--;
	return open && open - start >= 3 && (start == line || !is_word(start[-1]));
}

static bool landmark_is_in_place(const GPtrArray *lines, uint32_t line, const char *name)
{
	if (find_word(lines->pdata[line - 1], name))
		return true;
	for (uint32_t near = line - MIN(line - 1, MACRO_LINES); near <= line; near++)
		if (line_starts_with_macro(lines->pdata[near - 1]))
			return true;
	return false;
}

/* Older Go gives an inlined function only the lines of its statements, below its heading. */
static bool landmark_is_in_go_function(const GPtrArray *lines, uint32_t line, const char *name)
{
	while (line > 1 && !g_str_has_prefix(lines->pdata[line - 1], "func "))
		line--;
	return g_str_has_prefix(lines->pdata[line - 1], "func ") &&
	       find_word(lines->pdata[line - 1], name);
}

/* A definition starts at the margin, and unlike a prototype has no ";" straight after its ")". */
static bool lines_define(const GPtrArray *lines, const char *name)
{
	for (guint i = 0; i < lines->len; i++) {
		const char *text = lines->pdata[i],
			   *at = is_word(*text) ? find_word(text, name) : NULL;

		if (at && at[strlen(name)] == '(' && (!strchr(at, ';') || strchr(at, '{')))
			return true;
	}
	return false;
}

/* A name can be missing for good reasons, such as a #define. One that has moved cannot. */
static const char *landmarks_doubt(const char *landmarks, const GPtrArray *lines, bool is_go)
{
	unsigned int searches = 0;

	for (const char *at = landmarks, *end; (end = strchr(at, '\n')); at = end + 1) {
		char *space;
		guint64 line = g_ascii_strtoull(at, &space, 10);

		if (!line || space >= end)
			continue;
		if (line > lines->len)
			return "it is too short";

		g_autofree char *name = g_strndup(space + 1, end - space - 1);

		if (*name && !landmark_is_in_place(lines, line, name) &&
		    !(is_go && landmark_is_in_go_function(lines, line, name)) &&
		    searches++ < MAX_SEARCHES && lines_define(lines, name))
			return "its functions are on other lines";
	}
	return NULL;
}

static bool md5_equal(GBytes *bytes, const uint8_t *wanted)
{
	g_autofree char *sum = g_compute_checksum_for_bytes(G_CHECKSUM_MD5, bytes);
	g_autofree char *text = build_id_format(wanted, MD5_SIZE);

	return g_str_equal(sum, text);
}

const char *source_doubt(const struct source_file *file, GBytes *bytes, const GPtrArray *lines,
			 int64_t modified)
{
	static const uint8_t no_sum[MD5_SIZE];
	const struct source_provenance *provenance = &file->provenance;
	const struct file_entry *entry = &provenance->entry;

	if (entry->md5 && memcmp(entry->md5, no_sum, MD5_SIZE) != 0)
		return md5_equal(bytes, entry->md5) ? NULL : "its checksum differs";
	if (entry->size && entry->size != g_bytes_get_size(bytes))
		return "its size differs";

	const char *doubt =
		landmarks_doubt(index_landmarks(provenance->object->index, file->full_path), lines,
				g_str_has_suffix(file->full_path, ".go"));

	if (!doubt &&
	    modified > (entry->modified ? (int64_t)entry->modified : provenance->object->modified))
		return "it was changed after the build";
	return doubt;
}
