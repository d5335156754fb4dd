/* Calls that fail in libc, and one that fails in this program, by way of memory and a helper. */
#include <errno.h>
#include <iconv.h>
#include <netdb.h>
#include <pthread.h>
#include <regex.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum status {
	OK,
	EMPTY,
	TOO_LARGE,
	NOT_A_DIGIT
};

struct parser {
	const char *text;
	enum status status;
	int limit;
};

__attribute__((noipa)) static int digit_read(struct parser *parser)
{
	if (*parser->text < '0' || *parser->text > '9') {
		parser->status = NOT_A_DIGIT;
		return 0;
	}
	return *parser->text++ - '0';
}

/* It calls itself for each further digit. */
__attribute__((noipa)) static void number_read(struct parser *parser, int sum)
{
	sum = 10 * sum + digit_read(parser);
	if (sum > parser->limit) {
		parser->status = TOO_LARGE;
		return;
	}
	if (*parser->text && parser->status == OK)
		number_read(parser, sum);
	fflush(stdout);
}

__attribute__((noipa)) int port_check(const char *text)
{
	if (!*text)
		return EMPTY;

	struct parser *parser = calloc(1, sizeof(*parser));

	*parser = (struct parser){ .text = text, .limit = 65535 };
	number_read(parser, 0);

	enum status status = parser->status;

	free(parser);
	return status;
}

enum status last_error;

__attribute__((noipa)) static void error_set(enum status error)
{
	last_error = error;
}

__attribute__((noipa)) const char *number_open(const char *text)
{
	if (*text == '-') {
		errno = ERANGE;
		error_set(TOO_LARGE);
		return NULL;
	}
	fflush(stdout);
	if (*text > '9') {
		error_set(NOT_A_DIGIT);
		return NULL;
	}
	return text;
}

static void *port_check_in_thread(void *text)
{
	return (void *)(long)port_check(text);
}

int main(int argc, char **argv)
{
	struct addrinfo hints = { .ai_flags = AI_NUMERICHOST | AI_NUMERICSERV }, *addresses;
	pthread_t thread;
	regex_t expression;
	void *result;
	int status;

	if (argc != 3)
		return 99;
	if (!strcmp(argv[1], "regcomp"))
		return regcomp(&expression, argv[2], REG_EXTENDED);
	if (!strcmp(argv[1], "getaddrinfo"))
		return !!getaddrinfo("127.0.0.1", argv[2], &hints, &addresses);
	if (!strcmp(argv[1], "iconv_open"))
		return iconv_open("UTF-8", argv[2]) == (iconv_t)-1;
	if (!strcmp(argv[1], "fopen"))
		return !fopen(argv[2], "r");
	if (!strcmp(argv[1], "open"))
		return !number_open(argv[2]);
	if (!strcmp(argv[1], "thread")) {
		if (fork())
			return wait(&status) > 0 ? WEXITSTATUS(status) : 99;
		pthread_create(&thread, NULL, port_check_in_thread, argv[2]);
		pthread_join(thread, &result);
		return (int)(long)result;
	}
	return port_check("80") ?: port_check(argv[2]);
}
