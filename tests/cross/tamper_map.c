/*
 * Changes the first site of a map, as a careless or hostile sender might.
 * usage: tamper_map IN OUT [address=N] [shift=N] [offset=N] [moves=N] [flags=N] [anchor=NAME]
 *                   [path=FILE]
 * `address` and `shift` take the site's offset along; `offset` adds to that alone.
 */
#include <string.h>

#include "lib/map/map_file.h"

static void site_move(struct map *map, struct map_site *site, uint64_t address)
{
	struct map_block *block = map_block(map, site->block);

	site->offset += address - site->address;
	site->address = address;
	site->moves = 0;
	if (address - block->address >= block->size)
		block->address = address;
}

static void change(struct map *map, const char *setting)
{
	struct map_site *site = map_site(map, 0);
	const char *text = strchr(setting, '=') + 1;
	uint64_t number = g_ascii_strtoull(text, NULL, 0);

	if (g_str_has_prefix(setting, "address="))
		site_move(map, site, number);
	else if (g_str_has_prefix(setting, "shift="))
		site_move(map, site, site->address + number);
	else if (g_str_has_prefix(setting, "offset="))
		site->offset += number;
	else if (g_str_has_prefix(setting, "moves="))
		site->moves = number;
	else if (g_str_has_prefix(setting, "flags="))
		site->flags = number;
	else if (g_str_has_prefix(setting, "anchor="))
		site->anchor = map_intern(map, text);
	else
		map_object(map, 0)->path = map_intern(map, text);
}

int main(int argc, char **argv)
{
	g_autoptr(GError) error = NULL;
	g_autoptr(Map) map = map_load(argv[1], &error);

	for (int i = 3; map && i < argc; i++)
		change(map, argv[i]);
	if (map && map_save(map, argv[2], &error))
		return 0;
	g_printerr("%s\n", error->message);
	return 1;
}
