// build: gcc -O2 -g
/* Error exits with no code of their own, whose paths go on through code that others share. */
#include <errno.h>
#include <stddef.h>

#define KEPT __attribute__((noipa))
#define HOLD(name, value) \
	struct handle name __attribute__((cleanup(handle_put))) = handle_get(value)

volatile int sink;

struct handle {
	int owned, *object;
};

KEPT int *object_find(int number)
{
	static int objects[8] = { 0, 1, 2, 3, 4, 5, 6, 7 };

	return &objects[number];
}

KEPT void object_put(int *object)
{
	sink = *object;
}

KEPT int work(int value)
{
	return sink = value;
}

KEPT unsigned long copy_slowly(int *to, int from)
{
	*to = from;
	return from == 3;
}

#include "cleanups.h"

KEPT int held(int number, int flags)
{
	HOLD(handle, number);

	if (*handle.object == 2)
		return work(1); // @1
	if (*handle.object == 5 || flags == 77)
		return work(2); // @1
	return -EINVAL; // @2
}

KEPT int retried(int *counts)
{
again:
	if (work(counts[0]--) > 0) {
		object_drop(counts + 2);
		goto again; // @2
	}
	if (work(counts[1]--) > 0) {
		object_drop(counts + 2);
		goto again; // @?0
	}
	return 0; // @1
}

KEPT int translated(long result)
{
	switch (result) {
	case -EINTR:
		return -EINTR; // @1
	case -EHWPOISON:
		return -EHWPOISON; // @0
	case -EFAULT:
		return -EFAULT; // @2
	default:
		work(result);
		return -ENOMEM; // @0
	}
}

KEPT int configured(int command)
{
	switch (command) {
	case 900:
		return work(3) + 1; // @0
#ifdef WITH_WATCHES
	case WATCH_SET:
		return watch_set();
#endif
	default:
		return -ENOTTY; // @1
	}
}

KEPT int copied(int *to, int from)
{
	int error = -EFAULT;

	if (copy_out(to, from))
		goto out; // @1
	error = 0; // @2
out:
	work(error);
	return error;
}

int main(int argc, char **argv)
{
	int counts[] = { argc + 1, 0, 2 };

	held(argc, 0);
	held(argc + 1, 0);
	held(argc + 2, 0);
	held(argc + 4, 0);
	retried(counts);
	translated(-EINTR * argc);
	translated(-EFAULT * argc);
	translated(-EFAULT * argc);
	configured(argc);
	for (int i = 0; i < 3; i++)
		copied(counts, argc + i);
	return !argv;
}
