/* Prints a broker's routes, and then each change, until Ctrl-C.
 *   cc follow_routes.c $(pkg-config --cflags --libs kbn-client) -o follow-routes
 *   ./follow-routes http://127.0.0.1:8460 dublin.token dublin */
#include <kbn/client.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

static const char *link_name(const kbn_client_route *route) {
    const char *name = kbn_client_route_link_name(route);
    return name ? name : "";
}

/* A real broker would point its forwarding at the new next hops here. */
static void on_routes(void *context, const kbn_client_table *table, const kbn_client_table *previous) {
    (void)context;
    for (size_t i = 0; i < kbn_client_table_count(table); i++) {
        const kbn_client_route *route = kbn_client_table_at(table, i);
        const char *to = kbn_client_route_to(route), *next = kbn_client_route_next(route);
        const kbn_client_route *before = kbn_client_table_find(previous, to);
        if (before && strcmp(kbn_client_route_next(before), next) == 0 &&
            strcmp(link_name(before), link_name(route)) == 0)
            continue;
        printf("%s: next %s%s%s, %g ms\n", to, next, *link_name(route) ? " by " : "", link_name(route),
               kbn_client_route_cost_ms(route));
    }
    for (size_t i = 0; i < kbn_client_table_count(previous); i++) {
        const char *to = kbn_client_route_to(kbn_client_table_at(previous, i));
        if (!kbn_client_table_find(table, to))
            printf("%s: unreachable\n", to);
    }
}

static void on_status(void *context, int connected, const char *detail) {
    (void)context;
    fprintf(stderr, "%s %s\n", connected ? "following" : "keeping the last routes:", detail);
}

int main(int argc, char **argv) {
    if (argc != 4 && argc != 5) {
        fputs("usage: follow-routes URL[,URL] TOKEN_FILE BROKER [FALLBACK_SOURCE]\n", stderr);
        return 2;
    }
    setvbuf(stdout, NULL, _IOLBF, 0);
    sigset_t endings;
    sigemptyset(&endings);
    sigaddset(&endings, SIGINT);
    sigaddset(&endings, SIGTERM);
    sigprocmask(SIG_BLOCK, &endings, NULL);

    kbn_client *client = kbn_client_new(argv[3]);
    kbn_client_on_routes(client, on_routes, NULL);
    kbn_client_on_status(client, on_status, NULL);
    int failed = kbn_client_set(client, "url", argv[1]) || kbn_client_set(client, "token_file", argv[2]) ||
                 (argc == 5 && kbn_client_set(client, "fallback_source", argv[4])) ||
                 kbn_client_start(client);
    if (failed)
        fprintf(stderr, "follow-routes: %s\n", kbn_client_error(client));
    else
        sigwait(&endings, &(int){0});
    kbn_client_free(client);
    return failed;
}
