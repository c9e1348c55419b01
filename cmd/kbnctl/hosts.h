/* hosts.h: the hosts of a mesh, as "kbnctl init" and "kbnctl renew" see them, and where their files lie. */
#pragma once

#include "kbn/model/mesh.h"
#include "kbn/net/certificates.h"

/* These are the files in a host's keys folder. */
#define KBNCTL_CERTIFICATE "tls.crt"
#define KBNCTL_KEY "tls.key"
#define KBNCTL_CA "ca.crt"
#define KBNCTL_TOKEN "token"
#define KBNCTL_MONITOR_TOKEN "monitor.token"
#define KBNCTL_PARENT_TOKEN "parent.token"
#define KBNCTL_PROBE_KEY "probe.key"
#define KBNCTL_PEER_KEY "peer.key"

/* A host is a site, or the aggregators that serve the same URLs. A pair shares one set of files. */
typedef struct {
    const char *title;           /* Messages call it this. */
    const kbn_mesh_broker *site; /* It is NULL for an aggregator. */
    const kbn_urls *urls;        /* An aggregator serves these. */
    kbn_strings domains;         /* The parent has none. */
    const char *local, *keys;    /* These are the paths of its local file and of its keys folder. */
    const char *keys_name;       /* The local file calls that folder this. */
    kbn_key_files files;
    kbn_holder holder;
    bool is_new; /* This run has written its local file. */
} kbnctl_host;

typedef struct {
    const kbn_mesh *mesh;
    const char *mesh_path;
    kbn_key_files authority;
    /* The sites come first, in the mesh's order, then the parent, then the domains' aggregators. */
    KBN_ARRAY(kbnctl_host) all;
    kbn_arena arena;
} kbnctl_hosts;

/* Lists the hosts, and reads no file. The result borrows the mesh and the path. */
kbnctl_hosts kbnctl_hosts_of(const kbn_mesh *mesh, const char *mesh_path);
void kbnctl_hosts_free(kbnctl_hosts *hosts);

/* Returns the site's host, or the parent's, or that of a domain's aggregator. Each must be in the mesh. */
KBN_NONNULL kbnctl_host *kbnctl_site_host(const kbnctl_hosts *hosts, const char *site);
KBN_NONNULL kbnctl_host *kbnctl_aggregator_host(const kbnctl_hosts *hosts, const char *domain);
/* Returns the path of a file in the host's keys folder. The caller frees it. */
KBN_NONNULL char *kbnctl_host_file(const kbnctl_host *host, const char *name);

/* Returns the name under which a site's router logs in at brokers, which is also the common name of the
 * site's certificate. The caller frees it. */
KBN_NONNULL char *kbnctl_router_user(const char *site);
/* The same for its monitor, where the broker asks for a password. */
KBN_NONNULL char *kbnctl_monitor_user(const char *site);

bool kbnctl_is_loopback(const char *host);
/* Tells whether the aggregators at these URLs are reached by HTTPS. */
bool kbnctl_uses_https(const kbn_urls *urls);
/* Returns the narrowest address at which each of these aggregators can listen, or NULL if they differ in
 * that. The caller frees it. */
char *kbnctl_listen_address(const kbn_urls *urls);
