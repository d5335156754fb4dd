// build: clang -O2 -g
/* The labels are 65,536 apart, so a table's index is the value shifted right. No arm has a line. */
#define CODE(n) (0x80000000U + (n) * 0x10000U)

volatile int sink;

__attribute__((noinline)) void note(int kind)
{
	sink = kind;
}

__attribute__((noinline)) int walk(const unsigned *item)
{
	for (;; item++) {
		switch (*item & 0xffff0000U) {
		case CODE(1):
			break; // @2
		case CODE(2):
			continue; // @0
		case CODE(3):
			goto twice; // @1
		case CODE(5):
			goto thrice; // @0
		case CODE(6):
			return 0; // @1
		default:
			return -1; // @0
		}
		note(1);
		continue;
thrice:
		note(3);
twice:
		note(2);
	}
}

unsigned items[] = { CODE(1), CODE(3) | 7, CODE(1), CODE(6) };

int main(void)
{
	return walk(items);
}
