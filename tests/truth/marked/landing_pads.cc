// build: g++ -O2 -g | clang++ -O2 -g | clang++ -O2 -g -fno-pie -no-pie
/* A landing pad may follow a call that never returns, and no path falls into it. */
#include <stdexcept>
#include <string>

volatile int sink;

__attribute__((noinline)) void refuse(const std::string &why)
{
	if (sink >= 0)
		throw std::runtime_error(why); // @1
}

__attribute__((noinline)) int checked(const std::string &text, int at)
{
	if (at > 100)
		throw std::out_of_range("far"); // @0

	std::string name = text + "a name that is too long to be short";

	refuse(name + text); // @1
	return name.size(); // @0
}

int main(int argc, char **argv)
{
	try {
		sink = checked(argv[0], argc); // @1
		sink = 1; // @0
	} catch (const std::exception &) {
		sink = 2; // @1
	}
}
