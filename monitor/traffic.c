#include "traffic.h"

#include <string.h>

#include "kbn/base/text.h"

typedef struct {
    kbn_address address;
    kbn_uuid link;
    const char *broker; /* This is borrowed for the sample, and NULL for a host with several brokers. */
} owner;

typedef struct {
    uint64_t id;
    kbn_tcp_counts counts;
    bool seen;
} known_connection;

/* A group sums up the connections of one link. */
typedef struct {
    kbn_address_text client; /* This is empty for a peer. */
    kbn_tcp_counts counts;
    uint64_t connections, busiest_bytes;
    double rtt_ms; /* This is the round trip of the busiest connection. */
    kbn_custom_value custom[2];
} group;

void kbn_traffic_begin(kbn_traffic *traffic, const kbn_urls *own_urls) {
    kbn_table_clear(&traffic->owners, free);
    kbn_table_clear(&traffic->groups, free);
    traffic->own_ports.count = 0;
    KBN_EACH (url, *own_urls)
        KBN_APPEND(traffic->own_ports, url->endpoint.port);
}

static owner *owner_of(const kbn_traffic *traffic, kbn_address address) {
    address.scope = 0;
    return kbn_table_get(&traffic->owners, &address, sizeof address);
}

void kbn_traffic_add_peer(kbn_traffic *traffic, const kbn_link_key *key, kbn_address address) {
    address.scope = 0;
    owner *earlier = owner_of(traffic, address);
    if (!earlier)
        kbn_table_put(&traffic->owners, &address, sizeof address,
                      kbn_memdup(&(owner){.address = address, .link = kbn_link_id(key), .broker = key->to},
                                 sizeof(owner)));
    else if (!address.port && !kbn_text_equal(earlier->broker, key->to))
        earlier->broker = NULL;
}

static bool has_port(const kbn_ports *ports, uint32_t wanted) {
    KBN_EACH (port, *ports)
        if (*port == wanted)
            return true;
    return false;
}

kbn_ports kbn_traffic_ports(const kbn_traffic *traffic) {
    kbn_ports ports = {0};
    KBN_EACH (port, traffic->own_ports)
        if (!has_port(&ports, *port))
            KBN_APPEND(ports, *port);
    KBN_TABLE_EACH (owner, peer, traffic->owners)
        if (peer->address.port && !has_port(&ports, peer->address.port))
            KBN_APPEND(ports, (uint16_t)peer->address.port);
    return ports;
}

static group *group_at(kbn_traffic *traffic, const void *key, size_t size) {
    group *found = kbn_table_get(&traffic->groups, key, size);
    if (!found)
        kbn_table_put(&traffic->groups, key, size, found = kbn_alloc(1, sizeof *found));
    return found;
}

/* Returns NULL if the connection is not this broker's. One from this host, or from a host with several peers
 * on it, could be anyone's, and counts as a client's. */
static group *group_of(kbn_traffic *traffic, const kbn_tcp_connection *connection) {
    const owner *peer = owner_of(traffic, connection->remote);
    if (peer)
        return group_at(traffic, &peer->link, sizeof peer->link);
    if (!has_port(&traffic->own_ports, connection->local.port) || owner_of(traffic, connection->local))
        return NULL;
    if (kbn_address_equal(&connection->remote, &traffic->own_client))
        return NULL;
    kbn_address host = connection->remote;
    host.port = 0;
    peer = owner_of(traffic, host);
    if (peer && peer->broker && memcmp(host.host, connection->local.host, sizeof host.host) != 0)
        return group_at(traffic, &peer->link, sizeof peer->link);
    group *client = group_at(traffic, &host, sizeof host);
    if (!client->connections)
        client->client = kbn_address_format_host(&host);
    return client;
}

void kbn_traffic_add_connection(void *context, const kbn_tcp_connection *connection) {
    kbn_traffic *traffic = context;
    known_connection *known = kbn_table_get(&traffic->connections, &connection->id, sizeof connection->id);
    if (!known && kbn_table_count(&traffic->connections) >= KBN_MAX_TRACKED_CONNECTIONS)
        return;
    if (!known) {
        known = kbn_memdup(&(known_connection){.id = connection->id}, sizeof *known);
        kbn_table_put(&traffic->connections, &known->id, sizeof known->id, known);
    }
    kbn_tcp_counts before = known->counts, now = connection->counts;
    *known = (known_connection){.id = known->id, .counts = now, .seen = true};
    group *sum = group_of(traffic, connection);
    if (!sum)
        return;
    uint64_t bytes_out = now.bytes_out - before.bytes_out, bytes_in = now.bytes_in - before.bytes_in;
    sum->counts.bytes_out += bytes_out;
    sum->counts.bytes_in += bytes_in;
    /* The kernel counts these two in 32 bits. */
    sum->counts.segments_out += (uint32_t)(now.segments_out - before.segments_out);
    sum->counts.retransmissions += (uint32_t)(now.retransmissions - before.retransmissions);
    sum->connections++;
    if (connection->rtt_ms > 0 && bytes_out + bytes_in >= sum->busiest_bytes) {
        sum->busiest_bytes = bytes_out + bytes_in;
        sum->rtt_ms = connection->rtt_ms;
    }
}

void kbn_traffic_end(kbn_traffic *traffic, int64_t now_ms) {
    KBN_TABLE_EACH (known_connection, known, traffic->connections) {
        if (known->seen)
            known->seen = false;
        else
            free(kbn_table_remove(&traffic->connections, &known->id, sizeof known->id));
    }
    /* The first sample has all that the connections ever did. */
    traffic->interval_ms = traffic->sampled_ms ? now_ms - traffic->sampled_ms : 0;
    traffic->sampled_ms = now_ms;
}

static double mbps(const kbn_traffic *traffic, uint64_t bytes) {
    return (double)bytes * 8e-3 / (double)traffic->interval_ms;
}

static void add_values(const kbn_traffic *traffic, const kbn_tcp_counts *counts, kbn_values *values) {
    kbn_values_measure(values, KBN_THROUGHPUT, mbps(traffic, counts->bytes_out));
    if (counts->segments_out)
        kbn_values_measure(values, KBN_RETRANSMIT,
                           100.0 * (double)counts->retransmissions / (double)counts->segments_out);
}

static kbn_link_report client_link(const kbn_traffic *traffic, group *client) {
    client->custom[0] =
        (kbn_custom_value){.name = "x_connections", .value = (kbn_milli)client->connections * 1000};
    client->custom[1] =
        (kbn_custom_value){.name = "x_throughput_in_mbps",
                           .value = kbn_milli_from_double(mbps(traffic, client->counts.bytes_in))};
    kbn_link_report link = {.to = client->client.text,
                            .kind = KBN_KIND_CLIENT,
                            .values = {.custom = client->custom, .custom_count = KBN_COUNT(client->custom)}};
    add_values(traffic, &client->counts, &link.values);
    if (client->rtt_ms > 0)
        kbn_values_measure(&link.values, KBN_RTT, client->rtt_ms);
    return link;
}

static int busiest_first(const void *left, const void *right) {
    const group *a = *(group *const *)left, *b = *(group *const *)right;
    int order = KBN_ORDER(b->counts.bytes_out + b->counts.bytes_in, a->counts.bytes_out + a->counts.bytes_in);
    return order ? order : strcmp(a->client.text, b->client.text);
}

void kbn_traffic_report(kbn_traffic *traffic, const char *broker, size_t max_clients,
                        kbn_link_reports *reports) {
    if (traffic->interval_ms <= 0 || !kbn_table_count(&traffic->groups))
        return;
    KBN_EACH (link, *reports) {
        kbn_uuid id = kbn_link_id(
            &(kbn_link_key){.from = broker, .to = link->to, .name = link->name, .kind = link->kind});
        const group *peer = kbn_table_get(&traffic->groups, &id, sizeof id);
        if (peer)
            add_values(traffic, &peer->counts, &link->values);
    }
    KBN_ARRAY(group *) clients = {0};
    KBN_TABLE_EACH (group, sum, traffic->groups)
        if (*sum->client.text)
            KBN_APPEND(clients, sum);
    KBN_SORT(clients, busiest_first);
    for (size_t i = 0; i < KBN_MIN(clients.count, max_clients); i++)
        KBN_APPEND(*reports, client_link(traffic, clients.items[i]));
    free(clients.items);
}

void kbn_traffic_free(kbn_traffic *traffic) {
    kbn_table_clear(&traffic->owners, free);
    kbn_table_clear(&traffic->connections, free);
    kbn_table_clear(&traffic->groups, free);
    free(traffic->own_ports.items);
    *traffic = (kbn_traffic){0};
}
