/*
 * Code that each architecture compiles in its own way. A comment gives how often its line runs.
 *
 * build portable: gcc -O2 -g
 */
#include <stdio.h>
#include <string.h>

#define APART __attribute__((noinline))

struct order {
	const char *item;
	short amount;
	unsigned int low : 3, high : 5;
	long price;
};

volatile long sink;
long shared;

APART long note(long value)
{
	return sink += value;
}

APART long dispatch(int code)
{
	switch (code) {
	case 0:
		return note(11) + 1; /* runs 3 */
	case 1:
		return note(12) * 3; /* runs 3 */
	case 2:
		return note(13) - 7; /* runs 2 */
	case 3:
		return note(14) ^ 9; /* runs 2 */
	case 4:
		return note(15) | 64; /* runs 2 */
	case 5:
		return note(16) & 1023; /* runs 2 */
	case 6:
		return note(17) / 5; /* runs 2 */
	case 7:
		return note(18) % 1000; /* runs 0 */
	case 8:
		return note(19) << 2; /* runs 0 */
	case 9:
		return note(20) >> 1; /* runs 0 */
	case 10:
		return -note(21); /* runs 0 */
	case 11:
		return ~note(22); /* runs 0 */
	}
	return 0;
}

APART void add_atomically(long amount)
{
	long seen = __atomic_load_n(&shared, __ATOMIC_RELAXED);

	while (!__atomic_compare_exchange_n(&shared, &seen, seen + amount, 0, __ATOMIC_SEQ_CST,
					    __ATOMIC_RELAXED))
		;
	note(seen); /* runs 16 */
}

/* s390x copies a short run of bytes with EXECUTE. */
APART void copy(char *to, const char *from, unsigned char size)
{
	memcpy(to, from, size);
	note(to[0]); /* runs 16 */
}

APART long total(const struct order *order, int discount)
{
	return note(0) * 0 + order->amount * order->price + discount;
}

int main(void)
{
	struct order order = { "teapot", -3, 5, 19, 1234567890123 };
	char buffer[32] = "";

	for (int i = 0; i < 16; i++) {
		note(dispatch(i % 7));
		add_atomically(i);
		copy(buffer, "a quick brown fox", i + 1);
	}
	printf("%ld %s %ld\n", shared, buffer, total(&order, -7));
	return 0;
}
