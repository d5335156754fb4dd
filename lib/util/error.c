#include "lib/util/error.h"

G_DEFINE_QUARK(linetrace_error, linetrace_error)

enum error_kind error_kind_of(const GError *error)
{
	return error->domain == LINETRACE_ERROR ? (enum error_kind)error->code : ERROR_FAILED;
}
