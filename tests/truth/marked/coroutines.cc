// build: g++ -std=c++20 -O2 -g | clang++ -std=c++20 -O2 -g | g++ -std=c++20 -O0 -g
/* A coroutine that is suspended, or never started, has not got past its later statements. */
#include <coroutine>
volatile int sink;
__attribute__((noinline)) void note(int n) { sink = n; }
struct Gen {
	struct promise_type {
		int value;
		Gen get_return_object() { return {std::coroutine_handle<promise_type>::from_promise(*this)}; }
		std::suspend_always initial_suspend() { return {}; }
		std::suspend_always final_suspend() noexcept { return {}; }
		std::suspend_always yield_value(int v) { value = v; return {}; }
		void return_void() {}
		void unhandled_exception() {}
	};
	std::coroutine_handle<promise_type> h;
};
__attribute__((noinline)) Gen evens(int limit)
{
	note(1); // @?2
	for (int i = 0; i < limit; i += 2) {
		if (i > 100)
			note(-1); // @?0
		co_yield i; // @+
		note(2); // @3
	}
	note(3); // @1
}
__attribute__((noinline)) Gen abandoned(int n)
{
	note(4); // @?1
	co_yield n; // @?+
	note(5); // @?0
}
__attribute__((noinline)) Gen unstarted()
{
	note(7); // @?0
	note(8); // @?0
	co_return;
}
int main(int argc, char **)
{
	Gen a = evens(4 + argc), b = evens(4 + argc), c = abandoned(argc);
	b.h.resume();
	c.h.resume();
	while (!a.h.done())
		a.h.resume();
	a.h.destroy();
	b.h.destroy();
	c.h.destroy();
	unstarted().h.destroy();
	note(6); // @1
}
