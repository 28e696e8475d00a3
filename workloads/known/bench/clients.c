// SPDX-License-Identifier: MIT OR Apache-2.0
// Clients of a memcached or a NATS server on a loopback port. Each awaits its reply before the next request.
#include "../user/known.h"

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <stdatomic.h>

#define CLIENTS 16
#define KEYS 1000
#define MESSAGES_IN_BATCH 8

static uint16_t port;
static uint64_t deadline;
static _Atomic uint64_t requests;

static int connected(const char *greeting)
{
	struct sockaddr_in address = {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {0}};
	int client = socket(AF_INET, SOCK_STREAM, 0), on = 1;

	setsockopt(client, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
	if (connect(client, (struct sockaddr *)&address, sizeof address) ||
	    dprintf(client, "%s", greeting) < 0)
		exit(1);
	return client;
}

static void exchange(int client, const char *request, const char *last_line)
{
	size_t received = 0, length = strlen(last_line);
	char reply[4096];

	if (write(client, request, strlen(request)) < 0)
		exit(1);
	while (!memmem(reply, received, last_line, length)) {
		ssize_t more = read(client, reply + received, sizeof reply - received);

		if (more <= 0)
			exit(1);
		received += more;
	}
	requests++;
}

// One request in four is a set.
static void *use_memcached(void *unused)
{
	int client = connected("");
	unsigned seed = client;
	char request[64];

	while (now() < deadline) {
		bool sets = rand_r(&seed) % 4 == 0;

		snprintf(request, sizeof request, sets ? "set key%d 0 0 5\r\nvalue\r\n" : "get key%d\r\n",
			 rand_r(&seed) % KEYS);
		exchange(client, request, sets ? "STORED\r\n" : "END\r\n");
	}
	return unused;
}

#define NATS_GREETING "CONNECT {\"verbose\":false}\r\n"

static void *subscribe(void *unused)
{
	int client = connected(NATS_GREETING "SUB orders 1\r\n");
	static char messages[1 << 16];

	while (read(client, messages, sizeof messages) > 0)
		;
	return unused;
}

static void *publish(void *unused)
{
	int client = connected(NATS_GREETING);
	char request[512], *end = request;

	for (int i = 0; i < MESSAGES_IN_BATCH; i++)
		end = stpcpy(end, "PUB orders 5\r\nhello\r\n");
	strcpy(end, "PING\r\n");
	while (now() < deadline)
		exchange(client, request, "PONG\r\n");
	return unused;
}

int main(int argc, char **argv)
{
	uint64_t start = now();

	if (argc != 4 || (strcmp(argv[1], "memcached") && strcmp(argv[1], "nats"))) {
		fputs("usage: clients memcached|nats PORT SECONDS\n", stderr);
		return 2;
	}
	port = atoi(argv[2]);
	deadline = start + atol(argv[3]) * 1000 * MS;
	if (!strcmp(argv[1], "nats"))
		start_thread(subscribe, NULL);
	run_threads(CLIENTS, strcmp(argv[1], "nats") ? use_memcached : publish);
	printf("{\"ops_per_s\": %.0f}\n", requests * 1e9 / (now() - start));
}
