/*
 * build shapes-gcc: g++ -O2 -g -fno-ipa-sra -fno-ipa-cp
 * build shapes-clang: clang++ -O0 -g
 */
#include <cstdio>

namespace geometry
{
int unit = 10;

enum class Kind : unsigned char {
	Hollow,
	Solid = 200
};

struct Named {
	virtual ~Named() = default;
	const char *label = "small";
};

struct Counted {
	static int made;
	int id = 41 + made++;
};

int Counted::made;

struct Square : Named, Counted {
	int side = 3;
	Kind kind = Kind::Solid;

	int grow(const Square &other, const int &by);
};

__attribute__((noinline)) int Square::grow(const Square &other, const int &by)
{
	std::puts(other.label);
	return side += other.side * by * unit + id + made;
}
} // namespace geometry

int main()
{
	geometry::Square small, big;

	big.label = "big";
	return small.grow(big, -2) == 0;
}
