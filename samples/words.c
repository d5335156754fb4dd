/* Counts the words of its argument. `make demo` covers it. */
#include <ctype.h>
#include <errno.h>
#include <stdio.h>

static int count_words(const char *text)
{
	int words = 0;

	if (!text)
		return -EINVAL;
	for (int in_word = 0; *text; text++) {
		if (iscntrl((unsigned char)*text))
			return -EILSEQ;
		words += !in_word && *text != ' ';
		in_word = *text != ' ';
	}
	return words;
}

int main(int argc, char **argv)
{
	int words = count_words(argc > 1 ? argv[1] : NULL);

	if (words < 0) {
		fprintf(stderr, "error %d\n", -words);
		return 1;
	}
	printf("%d words\n", words);
	return 0;
}
