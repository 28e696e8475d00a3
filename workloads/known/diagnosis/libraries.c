/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* Threads that meet inside the distribution's libraries. Each fix is what lockscope advises. */
#include "situation.h"

#include <dlfcn.h>
#include <openssl/pem.h>
#include <sqlite3.h>

static FILE *logs[MAX_THREADS];
static char *pem;
static long pem_length;

NAMED void stamp_line(int thread __attribute__((unused)))
{
	static __thread time_t converted;
	static __thread struct tm parts;
	time_t now = time(NULL);

	if (!is_fixed || now != converted)
		localtime_r(&now, &parts);
	converted = now;
	keep_frame();
}

NAMED void log_line(int thread)
{
	fprintf(logs[is_fixed ? thread : 0], "thread %d took %f s\n", thread, 0.25);
	keep_frame();
}

NAMED void find_plugin(int thread __attribute__((unused)))
{
	static __thread void *volatile found;

	if (!is_fixed || !found)
		found = dlsym(RTLD_DEFAULT, "sqlite3_open");
	keep_frame();
}

NAMED void load_key(int thread __attribute__((unused)))
{
	static __thread OSSL_LIB_CTX *own;
	BIO *input = BIO_new_mem_buf(pem, pem_length);

	if (is_fixed && !own)
		own = OSSL_LIB_CTX_new();
	EVP_PKEY_free(PEM_read_bio_PrivateKey_ex(input, NULL, NULL, NULL, own, NULL));
	BIO_free(input);
	keep_frame();
}

NAMED void run_query(int thread __attribute__((unused)))
{
	static __thread sqlite3 *database;

	if (!database && sqlite3_open(":memory:", &database))
		abort();
	if (sqlite3_exec(database, "SELECT upper('a') || hex(1), 2 * 3", NULL, NULL, NULL))
		abort();
	keep_frame();
}

static void set_up(void)
{
	BIO *text = BIO_new(BIO_s_mem());

	if (is_fixed)
		sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0);
	PEM_write_bio_PrivateKey(text, EVP_EC_gen("P-256"), NULL, NULL, 0, NULL, NULL);
	pem_length = BIO_get_mem_data(text, &pem);
	for (int thread = 0; thread < MAX_THREADS; thread++)
		logs[thread] = fopen("/dev/null", "w");
}

int main(int argc, char **argv)
{
	static const struct scene scenes[] = {
		{"time-zone", stamp_line, 8, 2}, {"stdio", log_line, 4, 2},   {"loader", find_plugin, 4, 2},
		{"openssl", load_key, 8, 2},     {"sqlite", run_query, 4, 2}, {0},
	};
	return play(scenes, set_up, argc, argv);
}
