// Values that are hard to read as they are stored.
// build readable: g++ -O1 -g
#include <arpa/inet.h>
#include <linux/types.h>
#include <string>
#include <string_view>
#include <sys/stat.h>

#define APART extern "C" __attribute__((noinline, noipa))

struct packet {
	__be16 port;
	__be32 source;
	in6_addr target;
	mode_t mode;
	const unsigned char *name, *data;
};

static volatile long sink;

APART void receive(void *opaque, int number)
{
	sink = static_cast<packet *>(opaque)->port + number;
}

APART void greet(const std::string &text, std::string_view part)
{
	sink = text.size() + part.size();
}

static void deliver(int port, const char *source, const char *target)
{
	auto bytes = reinterpret_cast<const unsigned char *>(source);
	packet one = { htons(port), inet_addr(source), {}, S_IFREG | 0644, bytes, bytes };

	inet_pton(AF_INET6, target, &one.target);
	receive(&one, -port);
}

int main()
{
	deliver(80, "192.168.77.2", "::1");
	deliver(1023, "10.1.2.3", "fe80::2");
	deliver(1024, "10.2.0.1", "fe80::1");
	deliver(8192, "11.1.2.3", "::");
	for (std::string text : { "", "short", "long enough to be on the heap" })
		greet(text, std::string_view(text).substr(0, 4));
	greet(std::string("a\0b", 3), std::string(600, 'x'));
}
