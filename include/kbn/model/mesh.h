/* mesh.h: the mesh file and a host's local file, read into one value that never changes.
 * Defaults are filled in, paths are resolved, and the mesh owns everything that it points to. */
#pragma once

#include "kbn/base/arena.h"
#include "kbn/base/table.h"
#include "kbn/model/label.h"
#include "kbn/model/link.h"
#include "kbn/model/metric_mapping.h"
#include "kbn/model/rule.h"
#include "kbn/model/topic_index.h"

enum { KBN_DEFAULT_HTTP_PORT = 8460, KBN_DEFAULT_PROBE_PORT = 8620, KBN_DEFAULT_ROUTER_PORT = 8630 };
enum {
    KBN_MAX_MESH_BYTES = 4 << 20,
    KBN_MAX_MESH_LINE = 256 << 10, /* This includes the lines that continue it. */
    KBN_MAX_MESH_BROKERS = 10000,
    KBN_MAX_MESH_LINK_SECTIONS = 50000,
    KBN_MAX_SECTION_SETTINGS = 100,
    KBN_MAX_COMMANDS = 100,
    KBN_MAX_FLOWS = 10000,
    KBN_MAX_LABEL_SELECTORS = 100, /* in one list of sites */
    KBN_MAX_MAPPINGS = 1000,
    KBN_MAX_MAPPED_TRIPLES = 100,
    KBN_MAX_DOMAINS = 1000,
    KBN_MAX_DOMAIN_NAME = 64,
};

/* Something that is done every `interval_ms`, and as seldom as every `idle_ms` while it finds nothing new. */
typedef struct {
    int64_t interval_ms, idle_ms;
} kbn_period;

/* A metered link is probed this often, unless its section or a slower [monitor] says otherwise. */
enum { KBN_METERED_PROBE_INTERVAL_MS = 60000 };
/* A site whose way out is metered reports this often, unless it has trouble to tell. */
enum { KBN_METERED_REPORT_INTERVAL_MS = 120000 };

#define KBN_LONGEST_KEEP_MS (INT64_C(36500) * 86400000)
#define KBN_MOST_DISK_BYTES INT64_C(1000000000000000)

typedef struct {
    const char *host; /* This is a name or an address, without brackets. */
    uint16_t port;
} kbn_endpoint;

/* Reads HOST, HOST:PORT, [V6] or [V6]:PORT. The host is copied into `arena`. */
bool kbn_endpoint_parse(const char *text, uint16_t default_port, kbn_arena *arena, kbn_endpoint *endpoint,
                        kbn_error *err);
/* Returns whether the host is an IP address and not a name. */
bool kbn_host_is_address(const char *host);

typedef enum {
    KBN_HTTP,
    KBN_HTTPS,
    KBN_MQTT,
    KBN_MQTTS,
    KBN_NATS,
    KBN_TCP,
    KBN_KBNS,
    KBN_SCHEME_COUNT
} kbn_scheme;
extern const char *const kbn_scheme_names[KBN_SCHEME_COUNT];

typedef unsigned kbn_scheme_set;
#define KBN_SCHEME_BIT(scheme) (1U << (scheme))
#define KBN_WEB_SCHEMES (KBN_SCHEME_BIT(KBN_HTTP) | KBN_SCHEME_BIT(KBN_HTTPS))
#define KBN_MQTT_SCHEMES (KBN_SCHEME_BIT(KBN_MQTT) | KBN_SCHEME_BIT(KBN_MQTTS))
#define KBN_LINK_SCHEMES ((KBN_SCHEME_BIT(KBN_SCHEME_COUNT) - 1) & ~KBN_WEB_SCHEMES)
#define KBN_BROKER_SCHEMES (KBN_LINK_SCHEMES & ~KBN_SCHEME_BIT(KBN_KBNS))

typedef struct {
    kbn_scheme scheme;
    kbn_endpoint endpoint;
    const char *text; /* This is the whole URL, without a final slash. */
} kbn_url;
typedef KBN_ARRAY(kbn_url) kbn_urls;

/* Reads SCHEME://HOST[:PORT], with a path after it for HTTP. The strings are copied into `arena`. */
bool kbn_url_parse(const char *text, kbn_scheme_set schemes, kbn_arena *arena, kbn_url *url, kbn_error *err);
bool kbn_urls_has(const kbn_urls *urls, const char *text);
/* Returns how many of the URLs have one of these schemes. */
size_t kbn_urls_count(const kbn_urls *urls, kbn_scheme_set schemes);
/* Copies those of them into `arena`, without their paths. */
kbn_urls kbn_urls_copy(const kbn_urls *urls, kbn_scheme_set schemes, kbn_arena *arena);
/* The first tells whether the scheme is mqtt or mqtts, and the second whether any URL's is. */
bool kbn_url_is_mqtt(const kbn_url *url);
bool kbn_urls_have_mqtt(const kbn_urls *urls);
/* Whether a router speaks NATS to a broker with these URLs: it has a nats:// one, and none for MQTT. */
bool kbn_urls_are_nats(const kbn_urls *urls);
/* Whether a router can run beside a broker with these URLs. */
bool kbn_urls_allow_router(const kbn_urls *urls);
/* Returns a URL with the same scheme and port at another host. It borrows `host`. */
kbn_url kbn_url_with_host(const kbn_url *url, const char *host, kbn_arena *arena);

/* An address block such as 192.0.2.0/24. IPv4 is held as ::ffff:a.b.c.d, with 96 added to `bits`. */
typedef struct {
    uint8_t address[16];
    unsigned bits;
} kbn_subnet;

/* Reads a block in CIDR notation, and clears the bits beyond its prefix. An address alone is a block of
 * one. */
bool kbn_subnet_parse(const char *text, kbn_subnet *subnet, kbn_error *err);

/* A value that a higher layer checks, with the file and line for that layer's errors. */
typedef struct {
    const char *text; /* It is NULL if the setting is absent. */
    const char *file;
    int line;
} kbn_located_text;

/* One item of a list of sites. */
typedef struct {
    const char *text; /* such as "mill" or "role=hub" */
    const char *name; /* It is NULL unless the item names one site. */
    const char *hint; /* It is NULL unless the item is a label that no site has, and then it has the cure. */
} kbn_site_selector;

typedef struct {
    kbn_strings names; /* They are sorted as by strcmp(). */
    bool is_all;       /* The list is "all" or absent, and so does not depend on which sites the file has. */
    KBN_ARRAY(kbn_site_selector) selectors;
    kbn_located_text setting;
} kbn_site_set;

/* Returns the set's own copy of the name, or NULL if it does not have that site. */
const char *kbn_site_set_find(const kbn_site_set *set, const char *name);

/* The credentials with which a program logs in at a broker, and the authorities that it trusts. Any field
 * may be NULL. */
typedef struct {
    const char *username, *password, *password_file;
    const char *ca_file, *tls_certificate, *tls_key;
    const char *nats_token_file, *credentials_file; /* Only routers use these, and only at NATS servers. */
} kbn_login;

/* The copy's strings live in `arena`. */
kbn_login kbn_login_copy(const kbn_login *login, kbn_arena *arena);

/* How one broker reaches another. The values are those of the far [broker], unless a [link] overrides
 * them. */
typedef struct {
    kbn_link_key key;
    kbn_endpoint probe;
    kbn_urls urls; /* They name the far broker, or with kbns:// its router. */
    /* Its routers can meet without a broker: it has a kbns:// URL, or the link that leads back has. */
    bool is_direct;
    /* Neither direction has an address of its own, so a connection from either end is as good. */
    bool shares_connection;
    bool standby; /* Routers keep the link closed until it is needed. */
    bool metered; /* Bytes cost money. The link of the same name that leads back has the same value. */
    kbn_period probes;
    kbn_period bandwidth_tests;   /* An interval of 0 turns them off. */
    const char *source;           /* The local address to leave from, or NULL for the kernel's choice. */
    int64_t monthly_budget_bytes; /* It is 0 if the link has no budget. */
    kbn_labels labels;
} kbn_mesh_link;

typedef struct {
    const char *name;
    kbn_endpoint probe;   /* This holds the settings host and probe_port. */
    kbn_urls urls;        /* These are the broker's own, without any kbns://. */
    uint16_t router_port; /* It is 0 unless its router listens. */
    kbn_strings topics;   /* They stand for a flow, so read them there. */
    kbn_located_text topics_setting;
    kbn_strings private_topics;
    bool needs_router; /* It can have one, and a flow leads to it or singles it out as an origin. */
    kbn_strings subscribable;
    bool narrows_subscribable; /* The section sets `subscribable`, even if to nothing. */
    bool dial_only;            /* Other sites' routers cannot connect to this broker. */
    bool planned;              /* It is not in service until it first reports. */
    const char *formerly;      /* This is its earlier name, or NULL. */
    const char *domain;        /* It is NULL outside any domain. */
    kbn_login login;
    kbn_url metrics_url; /* Its monitor reads the broker's values there. Its text is NULL unless it is set. */
    const kbn_metric_mapping *metrics_mapping; /* It is set together with `metrics_url`. */
    kbn_labels labels;
    KBN_ARRAY(kbn_mesh_link) links; /* The outgoing links are sorted by kbn_link_key_compare(). */
} kbn_mesh_broker;

/* This and the following structs hold one section each. docs/mesh-file.md describes their settings. */
typedef struct {
    kbn_urls urls;
    kbn_endpoint listen;
    bool stock_rules;
    int64_t keep_samples_ms, keep_summaries_ms, max_disk_bytes;
    const char *tls_certificate, *tls_key; /* With both, the aggregator serves HTTPS. */
    const char *ca_file;                   /* Clients trust these authorities, or the system's if NULL. */
    const char *token_file;                /* The option --token-file overrides it. */
    kbn_strings domains;                   /* It serves these domains, under the parent at `urls`. */
    const char *peer_key_file, *parent_token_file;
    int64_t parent_spool_bytes;
} kbn_aggregator_settings;

typedef struct {
    const char *name;
    kbn_urls urls; /* These are the domain's aggregators. */
} kbn_domain;

typedef struct {
    kbn_urls urls; /* With no URL, reports travel by HTTP. */
    const char *name;
    int64_t replicas, keep_ms, max_disk_bytes;
    bool tls;
    const char *credentials_file;
    kbn_login login;
} kbn_jetstream_settings;

typedef struct {
    kbn_url url; /* Browsers reach the portal here. Its text is NULL unless it is set. */
    int64_t session_lifetime_ms;
    KBN_ARRAY(kbn_subnet) trusted_proxies;
    const char *user_header;  /* A trusted proxy names the user in this header. It may be NULL. */
    const char *default_role; /* Such a user without an account gets this role. NULL refuses them. */
} kbn_portal_settings;

typedef struct {
    kbn_period probes;
    kbn_period bandwidth_tests; /* An interval of 0 turns them off. */
    int64_t report_interval_ms;
    kbn_milli min_change_pct;
    const char *probe_listen; /* NULL means every address. */
    KBN_ARRAY(kbn_subnet) reflect_for;
    int64_t bandwidth_budget_bytes, spool_bytes, dscp;
    bool trust_clock, traceroute;
    const char *key_file;   /* If it is NULL, probes are not authenticated. */
    const char *token_file; /* For the monitor, it replaces that of [aggregator]. */
    int64_t max_clients;
    const char *capture, *capture_user; /* Without an interface, the monitor reads the sockets. */
    kbn_url discover_nats;              /* Its text is NULL unless it is set. */
    const char *discover_mosquitto;     /* This is a path, or NULL. */
    kbn_login login;                    /* This is for the monitor's own broker. */
    int64_t metrics_interval_ms;
    const char *disk_path;
    const char *mosquitto_config; /* This is a path, or NULL. */
} kbn_monitor_settings;

typedef struct {
    int64_t dead_after_ms, log_bytes, retained_bytes;
    int64_t catch_up_rate; /* messages a second */
    int64_t join_window_ms;
    kbn_site_set transit;
    const char *listen; /* This is the address for router_port. NULL means every address. */
    bool watch_only, compression;
    kbn_login login;
} kbn_router_settings;

/* A site's own certificate, and the authority that has signed those of all sites. Any field may be NULL. */
typedef struct {
    const char *tls_certificate, *tls_key, *ca_file;
} kbn_identity_settings;

typedef struct {
    const char *url;    /* The URL is as it was typed, and may hold a secret. */
    const char *origin; /* Logs show only this, the scheme and host. */
} kbn_receiver;
typedef KBN_ARRAY(kbn_receiver) kbn_receivers;

typedef struct {
    kbn_receivers alertmanagers, webhooks, watchdogs;
    int64_t resend_interval_ms, repeat_interval_ms;
    const char *ca_file;
} kbn_notify_settings;

typedef struct {
    const char *name, *iri;
} kbn_prefix;

typedef struct {
    kbn_strings ontologies; /* These are paths of files that are not opened yet. */
    KBN_ARRAY(kbn_prefix) prefixes;
    kbn_strings subscribable;
    bool channels;
    int64_t max_queries, query_bytes;
} kbn_knowledge_settings;

/* How queries read the messages of some topics. */
typedef struct {
    const char *topic; /* This is an MQTT topic filter. */
    kbn_located_text subject, time;
    KBN_ARRAY(kbn_located_text) triples;
} kbn_mapping_spec;

/* What the remedy "run NAME" means on this host. */
typedef struct {
    const char *name, *run;
    const char *folder; /* The command runs in the local file's folder. */
    int64_t timeout_ms;
} kbn_command;

typedef struct kbn_flow kbn_flow; /* See flow.h. */

typedef struct {
    kbn_aggregator_settings aggregator;
    kbn_portal_settings portal;
    kbn_monitor_settings monitor;
    kbn_router_settings router;
    kbn_identity_settings identity;
    kbn_notify_settings notify;
    kbn_knowledge_settings knowledge;
    kbn_jetstream_settings jetstream;
    KBN_ARRAY(kbn_domain) domains;
    KBN_ARRAY(kbn_mesh_broker) brokers; /* They are sorted by name, as by strcmp(). */
    KBN_ARRAY(kbn_rule_spec) rules;     /* Rules are in the file's order, and patterns follow. */
    KBN_ARRAY(kbn_command) commands;
    KBN_ARRAY(kbn_mapping_spec) mappings; /* They are in the file's order. */
    KBN_ARRAY(kbn_flow) flows; /* Sections are in the file's order, and the brokers' `topics` follow. */
    kbn_topic_index flow_index;
    kbn_table flows_by_name;
    kbn_arena arena;
} kbn_mesh;

/* Reads the mesh file and lays the local file over it. Either path may be NULL. It adds every error to
 * `problems`, and even then returns what it could read, so that further checks can add theirs. A mesh with
 * problems must not be run. */
KBN_NONNULL kbn_mesh *kbn_mesh_load(const char *path, const char *local_path, kbn_problems *problems);
/* Frees the mesh and all that it points to. It accepts NULL. */
void kbn_mesh_free(kbn_mesh *mesh);

/* Returns the broker, or NULL with an error that suggests a similar name. `err` may be NULL. */
const kbn_mesh_broker *kbn_mesh_find_broker(const kbn_mesh *mesh, const char *name, kbn_error *err);
/* Whether the file gives reason to think that the site has a router. NATS servers are often only monitored,
 * so one counts only if a flow needs it, or its router has a port. */
bool kbn_mesh_expects_router(const kbn_mesh_broker *site);
/* Whether the router at the link's start uses its nats:// URLs. It leaves a server alone that may be there
 * only to be monitored, unless its own site has a NATS server too. */
bool kbn_mesh_dials_nats(const kbn_mesh *mesh, const kbn_mesh_link *link);
/* Whether the site may carry other sites' messages. One that the file does not have may only if all may. */
bool kbn_mesh_has_transit(const kbn_mesh *mesh, const char *site);
/* Returns the broker's link with this key. It returns NULL if there is none, or if `broker` is NULL. */
const kbn_mesh_link *kbn_mesh_find_link(const kbn_mesh_broker *broker, const kbn_link_key *key);
/* Returns whether the router of `from` has only direct links to `to`, and so never uses the broker there. It
 * returns false if there is no link, or if `from` is NULL. */
bool kbn_mesh_is_direct_only(const kbn_mesh_broker *from, const char *to);
/* Returns how long an aggregator that has just started waits for the site's first report. Accepts NULL. */
int64_t kbn_mesh_first_report_ms(const kbn_mesh_broker *site);
/* Returns the rule or pattern of this name, or NULL. */
const kbn_rule_spec *kbn_mesh_find_rule(const kbn_mesh *mesh, const char *name);
/* Returns the URLs of a domain's aggregators. For a NULL domain, it returns those of the whole network. */
KBN_NONNULL const kbn_urls *kbn_mesh_aggregators_of(const kbn_mesh *mesh, const char *domain);
/* On a domain's aggregator, removes the brokers of other domains, because their reports never reach it. */
void kbn_mesh_keep_own_domains(kbn_mesh *mesh);
/* Returns the login for a broker: what its [broker] section sets, and otherwise what [router] sets. */
kbn_login kbn_mesh_login(const kbn_mesh *mesh, const kbn_mesh_broker *broker);

/* Splits a list at commas outside quotes, and skips empty items. The items are copied into `arena`, so the
 * caller frees `items->items` alone. */
bool kbn_list_parse(const char *value, kbn_arena *arena, kbn_strings *items, kbn_error *err);
/* Appends a name for a list or a header, in quotes if it needs them. */
void kbn_name_write(kbn_buffer *out, const char *name);
/* Reads a rule's labels as a form has them, such as "team=network, tier=1". They live in `arena`. */
bool kbn_rule_labels_parse(const char *text, kbn_arena *arena, kbn_labels *labels, kbn_error *err);
/* Appends labels in that form. */
void kbn_labels_write(const kbn_labels *labels, kbn_buffer *out);
/* Checks the value of a rule's "runbook", which becomes a link in pages and notifications. */
bool kbn_runbook_check(const char *url, kbn_error *err);
/* Reads the value of a rule's "action", such as "penalize 100ms". */
bool kbn_action_parse(const char *text, kbn_action *action, kbn_error *err);
