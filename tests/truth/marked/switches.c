// build: gcc -O2 -g | clang -O2 -g | gcc -O2 -g -fno-jump-tables | gcc -O2 -g -fno-pie -no-pie | gcc -O0 -g
#define FIRST 40
#define SECOND (FIRST + 1)

enum colour { RED = 3, GREEN, BLUE, CYAN, BLACK = 9 };

struct pair { int kind; union { int link, custom; }; };

volatile int sink;
__attribute__((noinline)) int note(int n) { return sink = n; }

/* The compiler makes one call of the five, and each arm only makes its argument. */
__attribute__((noinline)) void paint(enum colour colour, int n)
{
	int shade;

	switch (colour) { // @3
	case RED:
		shade = note(n + 1); // @0
		break; // @0
	case GREEN:
		shade = note(n * 7); // @2
		break; // @2
	case BLUE:
		shade = note(n ^ 5); // @0
		break; // @0
	case CYAN:
		shade = note(-n); // @1
		break; // @1
	case BLACK:
		shade = note(n); // @0
		break; // @0
	default:
		return; // @0
	}
	sink = shade; // @3
}

/* Both tables have their addresses loaded before the loop. */
__attribute__((noinline)) void scan(const char *text)
{
	for (; *text; text++) {
		switch (text[0]) { // @2
		case 'a':
			sink = 3; // @0
			break; // @0
		case 'b':
			note(sink); // @2
			break; // @2
		case 'c':
			sink *= 5; // @0
			break; // @0
		case 'd':
			sink ^= 9; // @0
			break; // @0
		case 'e':
			continue; // @0
		}
		switch (note(text[0] - 'b' + FIRST)) { // @2
		case FIRST:
			sink += 2; // @2
			break; // @2
		case SECOND:
			sink -= sink; // @0
			break; // @0
		case SECOND + 1:
			return; // @0
		case 0x2b:
			sink <<= 1; // @0
			break; // @0
		case 44:
			sink |= 4; // @0
			break; // @0
		}
	}
}

/* The least label is subtracted within the arithmetic of the remainder. */
__attribute__((noinline)) void shifted(unsigned n)
{
	switch (n % 7) { // @1
	case 1:
		sink = 30; // @0
		break; // @0
	case 2:
		sink = sink + 9; // @0
	case 3:
		note(n); // @1
		break; // @1
	case 4:
		sink ^= n; // @0
		break; // @0
	case 5:
		sink *= n; // @0
	}
	sink++; // @1
}

/* The labels are tested with masks, and two arms come to the same code. */
__attribute__((noinline)) void masked(const struct pair *pair, int count)
{
	for (; count--; pair++) {
		switch (pair->kind) { // @1
		case 6:
		case 11:
		case 14:
			note(1); // @0
			break; // @?0
		case 7:
		case 16:
			note(pair->link); // @?+
			break; // @?+
		case 19:
		case 20:
			note(pair->custom); // @?0
			break; // @?0
		}
	}
}

int main(int argc, char **argv)
{
	paint(argc + 3, argc);
	paint(argc + 3, argc);
	paint(argc + 5, argc);
	scan(argc > 1 ? argv[1] : "bb");
	shifted(argc + 2);
	masked(&(struct pair){ .kind = argc + 6 }, argc);
	return 0;
}
