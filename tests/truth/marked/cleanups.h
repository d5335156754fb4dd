/* Inlined from another file, so that cleanups.c knows them by their rows alone. */
static inline struct handle handle_get(int number)
{
	return (struct handle){ .owned = sink & 1, .object = object_find(number) };
}

static inline void handle_put(struct handle *handle)
{
	if (handle->owned)
		object_put(handle->object);
}

static inline void object_drop(int *references)
{
	if (!--*references)
		object_put(references);
}

static inline unsigned long copy_out(int *to, int from)
{
	return copy_slowly(to, from);
}
