// The accessor is inlined from another file, so constants.cc knows it by its rows alone.
struct Node {
	unsigned char stored_kind;
	int children;

	int kind() const
	{
		return stored_kind;
	}
};
