/* One report a request, over connections that each wait for their answer. */
#include <arpa/inet.h>
#include <inttypes.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "commands.h"
#include "kbn/base/file.h"
#include "kbn/base/log.h"
#include "workload.h"

enum { CONNECTIONS = 64, INTERVAL_MS = 5000, PATIENCE_MS = 120000, READ_BYTES = 4096 };

static const struct {
    const char *name, *path, *headers;
    void (*write)(const kbn_report *report, kbn_buffer *out);
} protocols[] = {
    {"kbn", "/api/v1/reports", "Content-Type: application/xml\r\n", kbn_report_write},
    {"influx", "/write", "", kbn_write_influx},
    {"remote-write", "/api/v1/write", "Content-Type: application/x-protobuf\r\nContent-Encoding: snappy\r\n",
     kbn_write_remote_write},
    {"nats", .write = kbn_report_write}, /* to a JetStream stream, not by HTTP */
};

typedef struct {
    kbn_workload workload;
    int64_t port, first_round, rounds, start_wall_ms, began_ms;
    size_t protocol;
    const char *token;
    bool paced;
    struct pollfd sockets[CONNECTIONS];
    /* A connection has the same brokers in every round, so each broker's reports stay in order. */
    struct {
        int64_t round, broker;
        kbn_buffer answer;
    } senders[CONNECTIONS];
} load;

static bool is_http(const load *l) {
    return protocols[l->protocol].path != NULL;
}

static int64_t offset_ms(const load *l, size_t index) {
    return l->senders[index].round * INTERVAL_MS +
           l->senders[index].broker * INTERVAL_MS / l->workload.brokers;
}

static bool send_report(load *l, size_t index, kbn_error *err) {
    KBN_AUTO(kbn_arena_free) kbn_arena arena = {0};
    KBN_AUTO_BUFFER body = {0};
    KBN_AUTO_BUFFER request = {0};
    kbn_report report = kbn_workload_report(&l->workload, l->senders[index].broker,
                                            l->first_round + l->senders[index].round, &arena);
    report.time_ms = l->start_wall_ms + offset_ms(l, index);
    protocols[l->protocol].write(&report, &body);
    if (is_http(l))
        kbn_buffer_printf(&request,
                          "POST %s HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer "
                          "%s\r\n%sContent-Length: %zu\r\n\r\n",
                          protocols[l->protocol].path, l->token, protocols[l->protocol].headers, body.size);
    else
        kbn_buffer_printf(&request, "PUB kbn-reports._.%s ack.%zu %zu\r\n", report.broker, index, body.size);
    kbn_buffer_add(&request, body.data, body.size);
    kbn_buffer_add_text(&request, is_http(l) ? "" : "\r\n");
    l->sockets[index].events = POLLIN;
    return kbn_write_all(l->sockets[index].fd, request.data, request.size) ||
           kbn_fail_errno(err, "cannot send");
}

static bool receive(load *l, size_t index, kbn_error *err) {
    kbn_buffer *answer = &l->senders[index].answer;
    ssize_t size = read(l->sockets[index].fd, kbn_buffer_reserve(answer, READ_BYTES), READ_BYTES);
    if (size <= 0)
        return kbn_fail(err, "the server closed a connection");
    kbn_buffer_commit(answer, (size_t)size);
    const char *start = is_http(l) ? answer->data : strstr(answer->data, "MSG ack.");
    if (!start || !strstr(start, is_http(l) ? "\r\n\r\n" : "}\r\n"))
        return true;
    if (is_http(l) ? strncmp(start, "HTTP/1.1 204", strlen("HTTP/1.1 204")) != 0
                   : strstr(start, "error") != NULL)
        return kbn_fail(err, "the server answered %s", answer->data);
    kbn_buffer_truncate(answer, 0);
    l->sockets[index].events = 0;
    l->senders[index].broker += CONNECTIONS;
    if (l->senders[index].broker >= l->workload.brokers) {
        l->senders[index].broker = (int64_t)index;
        l->senders[index].round++;
    }
    return true;
}

static bool connect_all(load *l, kbn_error *err) {
    struct sockaddr_in address = {AF_INET, htons((uint16_t)l->port),
                                  .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    for (size_t i = 0; i < CONNECTIONS; i++) {
        l->senders[i].broker = (int64_t)i;
        l->senders[i].round = (int64_t)i < l->workload.brokers ? 0 : l->rounds;
        int descriptor = l->sockets[i].fd = socket(AF_INET, SOCK_STREAM, 0);
        if (descriptor < 0 || connect(descriptor, (struct sockaddr *)&address, sizeof address) != 0)
            return kbn_fail_errno(err, "cannot connect to port %" PRId64, l->port);
        setsockopt(descriptor, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
        if (!is_http(l))
            dprintf(descriptor, "CONNECT {\"verbose\":false}\r\nSUB ack.%zu 1\r\n", i);
    }
    return true;
}

/* Sets `*wait_ms` to how long nothing more is due, or to KBN_NEVER when all is done. */
static bool send_due(load *l, int64_t *wait_ms, kbn_error *err) {
    *wait_ms = KBN_NEVER;
    for (size_t i = 0; i < CONNECTIONS; i++) {
        if (l->senders[i].round == l->rounds)
            continue;
        int64_t early_ms = l->paced ? l->began_ms + offset_ms(l, i) - kbn_steady_ms() : 0;
        if (!l->sockets[i].events && early_ms <= 0 && !send_report(l, i, err))
            return false;
        *wait_ms = KBN_MIN(*wait_ms, l->sockets[i].events ? PATIENCE_MS : early_ms);
    }
    return true;
}

static bool run(load *l, kbn_error *err) {
    l->began_ms = kbn_steady_ms();
    for (int64_t wait_ms; send_due(l, &wait_ms, err);) {
        if (wait_ms == KBN_NEVER)
            return true;
        if (poll(l->sockets, CONNECTIONS, (int)wait_ms) == 0 && wait_ms == PATIENCE_MS)
            return kbn_fail(err, "the server has stopped answering");
        for (size_t i = 0; i < CONNECTIONS; i++)
            if (l->sockets[i].revents && !receive(l, i, err))
                return false;
    }
    return false;
}

int kbn_bench_load(int argc, char **argv) {
    load l = {.workload = {.brokers = 1000, .links = 16}, .port = 8460, .rounds = 10, .token = "none"};
    const char *port = NULL, *protocol = "kbn", *brokers = NULL, *links = NULL, *rounds = NULL, *first = NULL;
    const kbn_option options[] = {
        {"port", "N", "on 127.0.0.1 (default: 8460)", .value = &port},
        {"protocol", "NAME", "kbn (the default), influx, remote-write or nats", .value = &protocol},
        {"token", "TOKEN", "the aggregator's", .value = &l.token},
        {"brokers", "N", "default: 1000", .value = &brokers},
        {"links", "N", "of each broker (default: 16)", .value = &links},
        {"rounds", "N", "reports of each broker (default: 10)", .value = &rounds},
        {"first-round", "N", "to go on from an earlier load (default: 0)", .value = &first},
        {"paced", NULL, "a round every 5 s, not as fast as it is taken", .flag = &l.paced},
    };
    kbn_command_line line = {.name = "kbn-bench load",
                             .synopsis = "[OPTIONS]",
                             .about = "Sends reports with nine noisy values a link.",
                             .options = options,
                             .option_count = KBN_COUNT(options)};
    int exit_code;
    if (!kbn_options_parse(&line, argc, argv, NULL, &exit_code))
        return exit_code;
    while (l.protocol < KBN_COUNT(protocols) && strcmp(protocols[l.protocol].name, protocol) != 0)
        l.protocol++;
    if (l.protocol == KBN_COUNT(protocols))
        return kbn_usage_error(line.name, "unknown protocol \"%s\"", protocol);
    if (!kbn_bench_number("port", port, 1, UINT16_MAX, &l.port) ||
        !kbn_bench_number("brokers", brokers, 18, 99999, &l.workload.brokers) ||
        !kbn_bench_number("links", links, 1, l.workload.brokers - 2, &l.workload.links) ||
        !kbn_bench_number("rounds", rounds, 1, 100000, &l.rounds) ||
        !kbn_bench_number("first-round", first, 0, 100000, &l.first_round))
        return KBN_EXIT_USAGE;
    l.start_wall_ms = kbn_wall_ms() - (l.paced ? 0 : l.rounds * INTERVAL_MS);
    kbn_error err;
    bool sent = connect_all(&l, &err) && run(&l, &err);
    for (size_t i = 0; i < CONNECTIONS; i++)
        kbn_buffer_free(&l.senders[i].answer);
    if (!sent)
        kbn_log_error("%s", err.text);
    return sent ? KBN_EXIT_OK : KBN_EXIT_FAILURE;
}
