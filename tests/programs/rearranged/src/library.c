/* A library whose names lead to code through aliases, versions and an IFUNC. */
volatile int sink;

int real_work(int value)
{
	return sink + value; /* real_work */
}

int aliased(int value) __attribute__((alias("real_work")));

__attribute__((symver("versioned@V1"))) int versioned_old(int value)
{
	return sink - value; /* version 1 */
}

__attribute__((symver("versioned@@V2"))) int versioned_new(int value)
{
	return sink * value; /* version 2 */
}

static int slow_way(int value)
{
	return sink ^ value; /* slow way */
}

static int fast_way(int value)
{
	return sink | value; /* fast way */
}

static int (*choose(void))(int)
{
	return sink ? slow_way : fast_way; /* chooser */
}

int chosen(int value) __attribute__((ifunc("choose")));
