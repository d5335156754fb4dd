#include "lib/map/literal.h"

#include <arpa/inet.h>
#include <fnmatch.h>
#include <string.h>

uint64_t type_swap_bytes(const struct map_type *type, uint64_t number)
{
	return type->flags & TYPE_SWAPPED && type->bits >= 8
		       ? GUINT64_SWAP_LE_BE(number) >> (64 - type->bits)
		       : number;
}

static char *operand_unquote(const char *operand)
{
	return *operand == '"' || *operand == '\'' ? g_strndup(operand + 1, strlen(operand) - 2)
						   : g_strdup(operand);
}

bool literal_read_ipv4(const char *operand, uint32_t *address, uint32_t *mask)
{
	g_autofree char *text = operand_unquote(operand);
	char *slash = strchr(text, '/');
	struct in_addr parsed;
	guint64 bits = 32;

	if (slash)
		*slash = '\0';
	if (inet_pton(AF_INET, text, &parsed) != 1 ||
	    (slash && !g_ascii_string_to_unsigned(slash + 1, 10, 0, 32, &bits, NULL)))
		return false;
	*mask = (uint32_t)(UINT64_MAX << (32 - bits));
	*address = ntohl(parsed.s_addr) & *mask;
	return true;
}

bool literal_read_ipv6(const char *operand, uint8_t address[16])
{
	g_autofree char *text = operand_unquote(operand);

	return inet_pton(AF_INET6, text, address) == 1;
}

bool path_matches_glob(const char *path, const char *glob)
{
	for (const char *rest = path; rest; rest = *glob == '*' ? strchr(rest, '/') : NULL)
		if (fnmatch(glob, rest, FNM_PATHNAME) == 0 ||
		    (*rest == '/' && *glob == '*' && fnmatch(glob, ++rest, FNM_PATHNAME) == 0))
			return true;
	return false;
}
