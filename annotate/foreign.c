#include "annotate/foreign.h"

#include "lib/error.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"

struct foreign *foreign_new(const char *path, const struct input_options *options, GError **error)
{
	(void)fail(error, "the trace has no events of linetrace");
	return NULL;
}
void foreign_free(struct foreign *foreign)
{
}
const struct map *foreign_map(const struct foreign *foreign)
{
	return NULL;
}
struct walk *foreign_walk(const struct foreign *foreign)
{
	return NULL;
}
const struct reading *foreign_read(struct foreign *foreign, const struct reader *reader,
				   struct tep_record *record)
{
	return NULL;
}
void foreign_append_values(GString *out, const struct reading *reading)
{
}
void foreign_describe(const struct foreign *foreign, struct coverage *coverage)
{
}
