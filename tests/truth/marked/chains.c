// build: clang -O2 -g | gcc -O2 -g
/* Comparisons of one value with constants, which the compiler reorders and merges. */
struct scanner { int token; };

volatile int sink;
static const int input[] = { ' ', -1, -1, '\t', -1, 'a' };
__attribute__((noinline)) int next(void) { return input[sink++]; }
__attribute__((noinline)) int word(int c) { return sink = c; }

__attribute__((noinline)) int scan(struct scanner *scanner)
{
	int c;

	do
		c = next(); // @6
	while (c == ' ' || c == '\t' || c == '\n' || c == '\r');
	if (c == -1) { // @4
		scanner->token = 0; // @3
		goto out;
	}
	if (c == -2) { // @1
		scanner->token = -1; // @0
		goto out;
	}
	scanner->token = word(c); // @1
out:
	return scanner->token;
}

__attribute__((noinline)) int length(unsigned char first)
{
	if (first < 0x80) // @1
		return word(1); // @0
	if (0x80 <= first && first <= 0xbf) // @1
		return 0; // @?0
	else if (first == 0xc0 || first == 0xc1) // @?+
		return 0; // @?+
	return word(2); // @0
}

int main(int argc, char **argv)
{
	struct scanner scanner;

	for (int i = 0; i < 4; i++)
		scan(&scanner);
	return length(0xc0 + argc);
}
