/* Judges whether a source file is the one that was compiled. */
#include <string.h>

#include "preprocess/object_private.h"
#include "preprocess/source_private.h"

/* A function that a macro defines has the line of its last argument. */
#define MACRO_LINES 6
#define MAX_LANDMARKS 200

enum sighting {
	SEEN_IN_PLACE,
	SEEN_ELSEWHERE,
	NOT_SEEN
};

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

static enum sighting landmark_look(const struct landmark *landmark, const GPtrArray *lines)
{
	uint32_t line = landmark->line;

	if (line > lines->len)
		return SEEN_ELSEWHERE;
	if (find_word(lines->pdata[line - 1], landmark->name))
		return SEEN_IN_PLACE;
	for (uint32_t near = line - MIN(line - 1, MACRO_LINES); near <= line; near++)
		if (line_starts_with_macro(lines->pdata[near - 1]))
			return NOT_SEEN;
	for (guint i = 0; i < lines->len; i++) {
		const char *text = lines->pdata[i], *at = find_word(text, landmark->name);

		/* A definition starts at the margin, and unlike a prototype does not end in ";". */
		if (at && at[strlen(landmark->name)] == '(' && is_word(*text) && !strchr(at, ';'))
			return SEEN_ELSEWHERE;
	}
	return NOT_SEEN;
}

/* A name can be missing for good reasons, such as a #define. One that has moved cannot. */
static const char *landmarks_doubt(const GArray *landmarks, const GPtrArray *lines)
{
	unsigned int counts[NOT_SEEN + 1] = { 0 }, looked = 0;

	array_each (struct landmark, landmark, landmarks) {
		if (landmark->line > lines->len)
			return "it is too short";
		if (looked++ < MAX_LANDMARKS)
			counts[landmark_look(landmark, lines)]++;
	}
	return counts[SEEN_ELSEWHERE] ? "its functions are on other lines" : NULL;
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
	const struct source_private *private = file->private;
	const struct file_entry *entry = &private->entry;
	const struct elf_file *binary = private->object->private->debug;

	if (entry->md5 && memcmp(entry->md5, no_sum, MD5_SIZE) != 0)
		return md5_equal(bytes, entry->md5) ? NULL : "its checksum differs";
	if (entry->size && entry->size != g_bytes_get_size(bytes))
		return "its size differs";

	const char *doubt = landmarks_doubt(private->landmarks, lines);

	if (!doubt && modified > (entry->modified ? (int64_t)entry->modified : binary->modified))
		return "it was changed after the build";
	return doubt;
}
