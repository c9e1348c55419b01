/* Matches a discovered peer with a broker of the mesh file. */
#include <string.h>
#include <strings.h>

#include "discovery.h"
#include "kbn/net/address.h"

/* A matching URL counts for more than a matching name, and that for more than a matching host. */
static int match_score(const kbn_discovered_peer *peer, const kbn_mesh_broker *broker) {
    bool same_url = false;
    KBN_EACH (seen, peer->urls)
        KBN_EACH (url, broker->urls)
            same_url |= seen->endpoint.port == url->endpoint.port &&
                        strcasecmp(seen->endpoint.host, url->endpoint.host) == 0;
    kbn_address address;
    bool shared_host = kbn_address_parse(peer->host, 0, &address) ? kbn_address_is_loopback(&address)
                                                                  : strcasecmp(peer->host, "localhost") == 0;
    bool same_host = !shared_host && strcasecmp(peer->host, broker->probe.host) == 0;
    return 4 * same_url + 2 * (strcmp(peer->name, broker->name) == 0) + same_host;
}

kbn_mesh_link kbn_discovered_peer_link(const kbn_discovered_peer *peer, const kbn_mesh *mesh,
                                       const kbn_mesh_broker *self) {
    kbn_mesh_link link = {.key = {.from = self->name, .to = peer->name},
                          .probe = {.host = peer->host, .port = KBN_DEFAULT_PROBE_PORT},
                          .urls = peer->urls};
    int best = 0;
    KBN_EACH (broker, mesh->brokers) {
        int score = match_score(peer, broker);
        if (score > best) {
            best = score;
            link = (kbn_mesh_link){.key = {.from = self->name, .to = broker->name},
                                   .probe = broker->probe,
                                   .urls = broker->urls.count ? broker->urls : peer->urls};
        }
    }
    link.probes = mesh->monitor.probes;
    link.bandwidth_tests = mesh->monitor.bandwidth_tests;
    return link;
}
