/* Reads a's routes on several threads, while the library replaces them:  route-readers URL TOKEN_FILE
 * It ends once each thread has seen the next hop to b change often enough. */
#include <kbn/client.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

enum { THREADS = 3, CHANGES = 10, PAUSE_US = 200 };

static char next_hop(const kbn_client_table *table) {
    const kbn_client_route *route = kbn_client_table_find(table, "b");
    return *(route ? kbn_client_route_next(route) : "");
}

/* Each table is held past its replacement, so that any thread may be the one to free it. */
static void *read_routes(void *client) {
    kbn_client_table *held = NULL;
    for (int changes = 0; changes < CHANGES; usleep(PAUSE_US)) {
        kbn_client_table *table = kbn_client_routes(client);
        changes += next_hop(table) != next_hop(held);
        kbn_client_table_release(held);
        held = table;
    }
    kbn_client_table_release(held);
    return NULL;
}

int main(int argc, char **argv) {
    kbn_client *client = kbn_client_new("a");
    if (argc != 3 || kbn_client_set(client, "url", argv[1]) ||
        kbn_client_set(client, "token_file", argv[2]) || kbn_client_start(client)) {
        fprintf(stderr, "route-readers: %s\n", kbn_client_error(client));
        kbn_client_free(client);
        return 2;
    }
    pthread_t threads[THREADS];
    int started = 0;
    while (started < THREADS && pthread_create(&threads[started], NULL, read_routes, client) == 0)
        started++;
    for (int i = 0; i < started; i++)
        pthread_join(threads[i], NULL);
    kbn_client_free(client);
    return started != THREADS;
}
