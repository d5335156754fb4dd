#include "lib/util/near_names.h"

#include <string.h>

#define MAX_COMPARED 128

/* Edits that turn `a` into `b`, a swap of neighbours being one, or more than `limit`. */
static unsigned int edit_distance(const char *a, const char *b, unsigned int limit)
{
	size_t a_length = strlen(a), b_length = strlen(b);
	unsigned int rows[3][MAX_COMPARED + 1] = { 0 };

	if (b_length > MAX_COMPARED || a_length > b_length + limit || b_length > a_length + limit)
		return limit + 1;
	for (size_t j = 0; j <= b_length; j++)
		rows[0][j] = j;
	for (size_t i = 1; i <= a_length; i++) {
		unsigned int *row = rows[i % 3], *above = rows[(i + 2) % 3],
			     *twice = rows[(i + 1) % 3];

		row[0] = i;
		for (size_t j = 1; j <= b_length; j++) {
			bool differs = g_ascii_tolower(a[i - 1]) != g_ascii_tolower(b[j - 1]);

			row[j] = MIN(MIN(above[j], row[j - 1]) + 1, above[j - 1] + differs);
			if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
				row[j] = MIN(row[j], twice[j - 2] + 1);
		}
	}
	return rows[a_length % 3][b_length];
}

void near_names_add(struct near_names *near, const char *key, const char *name)
{
	size_t length = strlen(near->wanted), count = G_N_ELEMENTS(near->best), place = count;
	unsigned int limit = CLAMP(length / 4, 1, 3);
	unsigned int distance = edit_distance(near->wanted, key, limit);

	const char *inside = length < 4 ? NULL : strstr(key, near->wanted);

	if (distance > limit && !inside)
		return;
	/* A name that holds it as whole words, as __x64_sys_read holds sys_read, is one slip away.
	 */
	if (inside && (inside == key || inside[-1] == '_') && strchr("_", inside[length]))
		distance = MAX_COMPARED + MIN(strlen(key) - length, MAX_COMPARED - 1);
	else if (distance > limit)
		distance = MAX_COMPARED * (limit + 1) + strlen(key) - length;
	else
		distance *= MAX_COMPARED;
	for (size_t i = count; i--;) {
		if (!g_strcmp0(near->best[i].name, name))
			return;
		if (!near->best[i].name || near->best[i].distance > distance)
			place = i;
	}
	if (place == count)
		return;
	memmove(&near->best[place + 1], &near->best[place],
		(count - place - 1) * sizeof(*near->best));
	near->best[place].name = name;
	near->best[place].distance = distance;
}

bool near_names_append(const struct near_names *near, GString *out)
{
	if (!near->best[0].name)
		return false;
	for (size_t i = 0; i < G_N_ELEMENTS(near->best) && near->best[i].name; i++)
		g_string_append_printf(out, "%s%s",
				       i ? ", " : "\n  did you mean: ", near->best[i].name);
	g_string_append_c(out, '?');
	return true;
}
