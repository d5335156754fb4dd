// build: clang++ -O2 -g | g++ -O2 -g
/* Code that loses its lines: a call that both arms begin with, and a small function's tests. */
volatile int sink;
__attribute__((noinline)) int next() { return sink++; }
__attribute__((noinline)) void note(int n) { sink = n; }

static int take()
{
	int c = next();

	if (c < 0)
		note(c);
	return c;
}

__attribute__((noinline)) int scan(int c)
{
	if (c == '\\') { // @1
		c = take(); // @0
		if (c == 'u') // @0
			note(1); // @0
		note(2); // @0
	} else {
		c = take(); // @1
	}
	return c;
}

bool is_blank(char c)
{
	if (c == ' ')
		return true; // @?+
	if (c == '\t')
		return true;
	return false;
}

const char *volatile text = "  a";

int main(int argc, char **)
{
	for (const char *at = text; *at && is_blank(*at); at++)
		note(3); // @2
	scan(argc);
	return 0;
}
