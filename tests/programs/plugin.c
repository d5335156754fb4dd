/*
 * A library that a test loads, and then replaces with another build.
 *
 * build libplugin.so.1: gcc -O2 -g -shared -fPIC
 * build libplugin-other.so: gcc -O0 -g -shared -fPIC
 */
volatile int odds, evens;

void count_parity(int number)
{
	if (number & 1)
		odds++; /* odd */
	else
		evens++; /* even */
}
