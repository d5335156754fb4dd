// build: gcc -O2 -g | gcc -Os -g -fcf-protection
/* GCC folds the second function into the first, and leaves it a jump there that has no DWARF. */
volatile int sink;

int count_rows(const char *text, int *rows)
{
	int width = 0; // @?0

	for (*rows = 0; *text; text++) {
		if (*text == '\r' && text[1] == '\n') // @?0
			text++; // @?0
		if (*text == '\n')
			sink = ++*rows, width = 0; // @?0
		else if (*text == '\t')
			sink = width += 8 - width % 8; // @?0
		else
			sink = ++width; // @?0
	}
	return width; // @?0
}

int count_lines(const char *text, int *rows)
{
	int width = 0; // @?1

	for (*rows = 0; *text; text++) {
		if (*text == '\r' && text[1] == '\n') // @?3
			text++; // @?0
		if (*text == '\n')
			sink = ++*rows, width = 0; // @?1
		else if (*text == '\t')
			sink = width += 8 - width % 8; // @?0
		else
			sink = ++width; // @?2
	}
	return width; // @?1
}

int (*volatile counters[])(const char *, int *) = { count_rows, count_lines };

int main(int argc, char **argv)
{
	sink = counters[argc](argv[1] ?: "a\nb", &argc); // @1
}
