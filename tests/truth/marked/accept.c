// build: gcc -O2 -g | clang -O2 -g
/* A chain of macros that compare and then call, which the compiler makes one switch. */
#define accept(token) (lookahead == (token) ? (advance(), 1) : 0)

int lookahead;
volatile int sink;
__attribute__((noinline)) void advance(void) { sink++; }
__attribute__((noinline)) int node(int kind) { return sink = kind; }

__attribute__((noinline)) int operand(void)
{
	int made;

	if (accept(10)) made = node(1) + 1; // @1
	else if (accept(11)) made = node(node(2)); // @1
	else if (accept(12)) made = node(node(3)); // @1
	else if (accept(13)) made = node(node(4)); // @1
	else if (accept(14)) made = node(node(5)); // @1
	else if (accept(15)) made = node(node(6)); // @1
	else if (accept(16)) made = node(node(7)); // @1
	else if (accept(17)) made = node(node(8)); // @?0
	else made = node(9); // @?0
	return made;
}

int main(int argc, char **argv)
{
	lookahead = argc + 15;
	operand();
	return 0;
}
