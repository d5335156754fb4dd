/* C++ names in the forms that users write. The tests find lines by their comments. */
#include <string>

#define KEEP __attribute__((noinline))

volatile int sink;

namespace shapes
{
struct Box {
	KEEP explicit Box(int size) : size(size)
	{
		sink = size; /* constructor */
	}

	KEEP ~Box()
	{
		sink = -size; /* destructor */
	}

	KEEP bool operator<(const Box &other) const
	{
		return size < other.size + sink; /* less */
	}

	KEEP void operator()(int value)
	{
		sink = size + value; /* call */
	}

	KEEP std::string label() const;

	int size;
};

std::string Box::label() const
{
	sink = 11; /* label */
	return "box";
}

KEEP void grow(int by)
{
	sink = by + 1; /* grow int */
}

KEEP void grow(const char *by)
{
	sink = *by + 2; /* grow text */
}

template <typename A, typename B> KEEP void pair(A first, B second)
{
	sink = first + second; /* pair */
}

template <typename T> struct Stack {
	KEEP void push(T value)
	{
		sink = value + 3; /* push */
	}
};

namespace
{
inline __attribute__((always_inline)) void hidden(int value)
{
	sink = value + 4; /* hidden */
}
} // namespace
} // namespace shapes

KEEP void grow(int by)
{
	sink = by + 5; /* global grow */
}

int main()
{
	shapes::Box small(sink + 1), large(sink + 2);

	small(small < large);
	sink = (int)large.label().size();
	shapes::grow(sink);
	shapes::grow(small.label().c_str());
	shapes::pair<int, char>(sink, (char)sink);
	shapes::pair<long, long>(sink, sink);
	shapes::Stack<int>().push(sink);
	shapes::hidden(sink);
	grow(sink);
}
