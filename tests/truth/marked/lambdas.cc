// build: g++ -O2 -g | g++ -O0 -g | clang++ -O2 -g
/* GCC gives a lambda no position, and an exception leaves by no edge. */
#include <cstdio>

int main(int argc, char **)
{
	auto next = [&](int a) {
		if (a > 7 + argc) // @+
			puts("big"); // @0
		return a + 1;
	};

	printf("%d\n", next(argc)); // @1
	try {
		if (argc == 1) // @1
			throw 1; // @1
		puts("not thrown"); // @0
	} catch (int) {
		puts("caught"); // @1
	}
}
