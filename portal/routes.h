/* routes.h: the one table of all that is served, and to whom. */
#pragma once

#include "request.h"

/* The least role. Administrators are in each, and operators are viewers too. */
typedef enum {
    KBN_FOR_ANYONE,
    KBN_FOR_ANY_ROLE,
    KBN_FOR_BROKERS,
    KBN_FOR_VIEWERS,
    KBN_FOR_OPERATORS,
    KBN_FOR_ADMINS,
    KBN_FOR_PEERS, /* no role, but the peer key: settings hold the hashes of all secrets */
} kbn_audience;

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): the order is that of the table's columns */
typedef struct kbn_route {
    const char *method, *path;
    kbn_audience audience;
    kbn_handler *handle;
    const struct kbn_page *page;
    const char *content_type; /* of its output, where format= has no say */
    size_t raw_body;          /* the limit of a body that is not a form */
    bool csv;
    /* Otherwise a GET waits until rules and routes have seen all reports, and any other method is refused
     * while the store cannot write. */
    bool at_once;
} kbn_route;

/* With a NULL method, the first route at that path. NULL if there is none. */
const kbn_route *kbn_route_find(const char *method, const char *path);
/* "GET, POST". The caller frees it. */
KBN_NONNULL char *kbn_route_methods(const char *path);
bool kbn_audience_includes(kbn_audience audience, kbn_role role);
