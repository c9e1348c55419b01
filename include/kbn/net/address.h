/* address.h: an IP address and port as one plain value, whatever the family. */
#pragma once

#include <netinet/in.h>

#include "kbn/model/mesh.h"

/* IPv4 is held as ::ffff:a.b.c.d. There is no padding, so an address can be a table's key. */
typedef struct {
    uint8_t host[16];
    uint32_t scope; /* A link-local IPv6 address has its interface here, and others 0. */
    uint32_t port;
} kbn_address;

typedef union {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
} kbn_socket_address;

typedef struct {
    char text[80];
} kbn_address_text;

/* Reads a numeric address, without brackets. It never asks a resolver, so it returns false for a name. */
bool kbn_address_parse(const char *host, uint16_t port, kbn_address *address);
/* Writes the host and port, as in 192.0.2.1:8620 or [::1]:8620. */
kbn_address_text kbn_address_format(const kbn_address *address);
/* Writes the host alone, as in 192.0.2.1 or ::1. */
kbn_address_text kbn_address_format_host(const kbn_address *address);

kbn_address kbn_address_of_socket(const kbn_socket_address *socket_address);
/* Fills `out`, and returns its length. An IPv6 address needs a `family` of AF_INET6; an IPv4 address takes
 * either family. */
socklen_t kbn_address_to_socket(const kbn_address *address, int family, kbn_socket_address *out);

bool kbn_address_is_v4(const kbn_address *address);
/* Returns whether the host is zeroed, or is 0.0.0.0. */
bool kbn_address_is_any(const kbn_address *address);
bool kbn_address_is_loopback(const kbn_address *address);
/* Asks the kernel whether the address is one of this host's. */
bool kbn_address_is_local(const kbn_address *address);
bool kbn_address_equal(const kbn_address *a, const kbn_address *b);
bool kbn_address_in_subnet(const kbn_address *address, const kbn_subnet *subnet);
