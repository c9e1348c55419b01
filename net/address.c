#include "kbn/net/address.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static const uint8_t v4_prefix[12] = {[10] = 0xff, [11] = 0xff};

bool kbn_address_parse(const char *host, uint16_t port, kbn_address *address) {
    struct addrinfo hints = {.ai_flags = AI_NUMERICHOST, .ai_socktype = SOCK_DGRAM}, *found;
    if (getaddrinfo(host, NULL, &hints, &found) != 0)
        return false;
    kbn_socket_address first = {0};
    memcpy(&first, found->ai_addr, KBN_MIN(found->ai_addrlen, sizeof first));
    freeaddrinfo(found);
    *address = kbn_address_of_socket(&first);
    address->port = port;
    return true;
}

kbn_address_text kbn_address_format_host(const kbn_address *address) {
    kbn_address_text out;
    bool v4 = kbn_address_is_v4(address);
    inet_ntop(v4 ? AF_INET : AF_INET6, address->host + (v4 ? sizeof v4_prefix : 0), out.text,
              sizeof out.text);
    return out;
}

kbn_address_text kbn_address_format(const kbn_address *address) {
    kbn_address_text out;
    snprintf(out.text, sizeof out.text, kbn_address_is_v4(address) ? "%.46s:%u" : "[%.46s]:%u",
             kbn_address_format_host(address).text, address->port);
    return out;
}

kbn_address kbn_address_of_socket(const kbn_socket_address *socket_address) {
    kbn_address address = {0};
    if (socket_address->any.sa_family == AF_INET) {
        memcpy(address.host, v4_prefix, sizeof v4_prefix);
        memcpy(address.host + sizeof v4_prefix, &socket_address->v4.sin_addr, 4);
        address.port = ntohs(socket_address->v4.sin_port);
    } else {
        memcpy(address.host, &socket_address->v6.sin6_addr, sizeof address.host);
        address.scope = socket_address->v6.sin6_scope_id;
        address.port = ntohs(socket_address->v6.sin6_port);
    }
    return address;
}

socklen_t kbn_address_to_socket(const kbn_address *address, int family, kbn_socket_address *out) {
    uint16_t port = htons((uint16_t)address->port);
    if (family == AF_INET) {
        out->v4 = (struct sockaddr_in){.sin_family = AF_INET, .sin_port = port};
        memcpy(&out->v4.sin_addr, address->host + sizeof v4_prefix, 4);
        return sizeof out->v4;
    }
    out->v6 = (struct sockaddr_in6){.sin6_family = AF_INET6, .sin6_port = port};
    out->v6.sin6_scope_id = address->scope;
    memcpy(&out->v6.sin6_addr, address->host, sizeof address->host);
    return sizeof out->v6;
}

bool kbn_address_is_v4(const kbn_address *address) {
    return memcmp(address->host, v4_prefix, sizeof v4_prefix) == 0;
}

bool kbn_address_is_any(const kbn_address *address) {
    static const uint8_t zeros[sizeof address->host];
    size_t prefix = kbn_address_is_v4(address) ? 12 : 0;
    return memcmp(address->host + prefix, zeros, sizeof zeros - prefix) == 0;
}

bool kbn_address_is_loopback(const kbn_address *address) {
    if (kbn_address_is_v4(address))
        return address->host[sizeof v4_prefix] == IN_LOOPBACKNET;
    return memcmp(address->host, &in6addr_loopback, sizeof address->host) == 0;
}

bool kbn_address_equal(const kbn_address *a, const kbn_address *b) {
    return memcmp(a, b, sizeof *a) == 0;
}

bool kbn_address_in_subnet(const kbn_address *address, const kbn_subnet *subnet) {
    unsigned whole = subnet->bits / 8, rest = subnet->bits % 8;
    return memcmp(address->host, subnet->address, whole) == 0 &&
           (rest == 0 || (address->host[whole] ^ subnet->address[whole]) >> (8 - rest) == 0);
}

bool kbn_address_is_local(const kbn_address *address) {
    int family = kbn_address_is_v4(address) ? AF_INET : AF_INET6;
    int descriptor = socket(family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (descriptor < 0)
        return false;
    kbn_address host = *address;
    host.port = 0;
    kbn_socket_address local;
    socklen_t size = kbn_address_to_socket(&host, family, &local);
    bool is_local = bind(descriptor, &local.any, size) == 0;
    close(descriptor);
    return is_local;
}
