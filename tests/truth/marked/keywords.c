// build: gcc -O2 -g | clang -O2 -g
/* Macros that stand for `switch`, `case` and a jump, as in an interpreter. */
#define dispatch(op) switch (op)
#define on(op) case op:
#define next break
#define LETTERS case 'a': case 'e'
#define VOWELS LETTERS: case 'i'
#define fail(code) do { note(code); return code; } while (0)

volatile int sink;
__attribute__((noinline)) void note(int n) { sink = n; }

__attribute__((noinline)) int interpret(const char *code)
{
	while (*code) {
		dispatch(*code++) {
			on('a') {
				note(1); // @2
				next; // @2
			}
			on('b') {
				sink += 2; // @0
				next; // @0
			}
			on('c') {
				fail(7); // @?0
			}
			on('d') {
				sink *= 3; // @1
				next; // @1
			}
		}
	}
	return 0; // @1
}

__attribute__((noinline)) int is_vowel(int letter)
{
	switch (letter) {
	default:
		return 0; // @0
	VOWELS:
		note(letter); // @1
		return 1; // @1
	}
}

const char *volatile text = "ada";

int main(void)
{
	return interpret(text) + !is_vowel(*text);
}
