/* sites.h: finds which site each bridge leads to, and where each site's broker is. Each configuration is a
 * site, and so is each address that none of them is at. */
#pragma once

#include "findings.h"
#include "kbn/model/bridges.h"

typedef struct {
    const char *host; /* It is "" for any address. */
    uint16_t port;
    bool tls, websockets;
    const kbn_mosquitto_option *mount_point; /* It may be NULL. */
} kbn_listener;

typedef struct kbn_bridged_site kbn_bridged_site;

/* One bridge. It stands in the configuration of `near`, which dials `far`. */
typedef struct {
    const kbn_mosquitto_bridge *bridge;
    kbn_bridged_site *near, *far;
    const char *source; /* It dials from this address, unless that is NULL. */
} kbn_connection;

struct kbn_bridged_site {
    const char *name;
    size_t index;
    const kbn_mosquitto_config *config; /* It is empty for a site that is known only from bridges to it. */
    kbn_mosquitto_option whole_file; /* Findings about the site name it. Its file is NULL if it has none. */
    KBN_ARRAY(kbn_listener) listeners;
    KBN_ARRAY(kbn_connection) connections;
    kbn_urls urls; /* They are borrowed from the first bridge to the site, or are a guess. */
    bool dial_only;
    /* These are the site's last options of those names, or NULL. */
    const kbn_mosquitto_option *queue_qos0_messages, *allow_duplicate_messages, *persistent_client_expiration;
    const kbn_mosquitto_option *access_control; /* This is an acl_file or a plugin. */
};

/* A zeroed value is empty. */
typedef struct {
    KBN_ARRAY(kbn_bridged_site *) all; /* Those that were given come first, in their order. */
    kbn_table by_name, by_address;
    kbn_arena arena;
} kbn_bridged_sites;

/* Fills `sites`, which borrows `given`. The caller frees `sites`, even after a failure. A bridge that cannot
 * be followed gets a problem, and no connection. */
bool kbn_bridged_sites_find(const kbn_site_file *given, size_t count, kbn_bridged_sites *sites,
                            kbn_remarks *remarks, kbn_error *err);
void kbn_bridged_sites_free(kbn_bridged_sites *sites);

/* Returns whether the host's name or address means this host. */
bool kbn_host_is_loopback(const char *host);
