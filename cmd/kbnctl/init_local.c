/* What "kbnctl init" puts into each host's local file. */
#include <unistd.h>

#include "init.h"
#include "local_file.h"

#define ADVICE                                                                                               \
    "# Copy it to its host together with the keys folder that it names, and give it as --local.\n"           \
    "# \"kbnctl init\" keeps your changes. To turn a setting off, make it a comment.\n"

/* Adds a setting whose value is given as the name of a file in the keys folder. */
static void add_key(kbnctl_local_file *file, const kbnctl_host *host, kbnctl_local_setting setting) {
    KBN_AUTO_FREE char *path = kbn_format("%s/%s", host->keys_name, setting.value);
    setting.value = path;
    kbnctl_local_file_add(file, setting);
}

static void add_certificate(kbnctl_local_file *file, const kbnctl_host *host, const char *section,
                            const char *comment, bool is_off) {
    add_key(file, host,
            (kbnctl_local_setting){section, "tls_certificate", KBNCTL_CERTIFICATE, .comment = comment,
                                   .is_off = is_off});
    add_key(file, host, (kbnctl_local_setting){section, "tls_key", KBNCTL_KEY, .is_off = is_off});
}

static bool dials_mqtts(const kbn_mesh_broker *site) {
    KBN_EACH (link, site->links)
        if (kbn_urls_count(&link->urls, KBN_SCHEME_BIT(KBN_MQTTS)))
            return true;
    return false;
}

/* A nats:// URL does not say whether the server has TLS, and a router with a certificate insists on it. */
static void add_router_certificate(kbnctl_local_file *file, const kbnctl_host *host) {
    if (kbn_urls_are_nats(&host->site->urls) && !dials_mqtts(host->site))
        add_certificate(file, host, "router", "If the NATS server has TLS and asks for a certificate:", true);
    else
        add_certificate(file, host, "router",
                        "This is the login at an mqtts:// broker that asks for a certificate.", false);
}

static void add_site_settings(kbnctl_local_file *file, const kbnctl_host *host, bool trusts_authority) {
    add_key(file, host, (kbnctl_local_setting){"aggregator", "token_file", .value = KBNCTL_TOKEN});
    if (trusts_authority)
        add_key(file, host, (kbnctl_local_setting){"aggregator", "ca_file", .value = KBNCTL_CA});
    add_key(file, host, (kbnctl_local_setting){"monitor", "key_file", .value = KBNCTL_PROBE_KEY});
    if (host->site->domain)
        add_key(file, host,
                (kbnctl_local_setting){"monitor", "token_file", KBNCTL_MONITOR_TOKEN,
                                       .comment = "\"kbnctl init\" makes it at the domain's aggregator."});
    add_certificate(file, host, "monitor",
                    "This is the login at an own mqtts:// broker that asks for a certificate.", false);
    KBN_AUTO_FREE char *user = kbnctl_monitor_user(host->site->name);
    kbnctl_local_file_add(
        file, (kbnctl_local_setting){"monitor", "username", user,
                                     .comment = "If the own broker asks for a password:", .is_off = true});
    add_key(file, host,
            (kbnctl_local_setting){"monitor", "password_file", "monitor-password", .is_off = true});
    add_certificate(file, host, "identity", NULL, false);
    add_key(file, host, (kbnctl_local_setting){"identity", "ca_file", .value = KBNCTL_CA});
    add_router_certificate(file, host);
    kbnctl_local_file_add(
        file, (kbnctl_local_setting){"router", "username", host->holder.common_name,
                                     .comment = "For brokers that ask for a password:", .is_off = true});
    add_key(file, host, (kbnctl_local_setting){"router", "password_file", "password", .is_off = true});
}

static void add_domains(kbnctl_local_file *file, const kbnctl_hosts *hosts, const kbnctl_host *host) {
    KBN_AUTO_BUFFER list = {0};
    KBN_EACH (domain, host->domains)
        kbn_buffer_printf(&list, "%s%s", list.size ? ", " : "", *domain);
    kbnctl_local_file_add(file,
                          (kbnctl_local_setting){"aggregator", "domain", list.data, .follows_mesh = true});
    if (hosts->mesh->aggregator.urls.count)
        add_key(file, host,
                (kbnctl_local_setting){"aggregator", "parent_token_file", .value = KBNCTL_PARENT_TOKEN});
}

/* The mesh file's "listen" is the parent's. Behind a proxy, the URL says nothing of where to listen. */
static bool needs_listen(const kbnctl_hosts *hosts, const kbnctl_host *host, bool own_certificate) {
    bool https = kbnctl_uses_https(host->urls);
    if (https && own_certificate)
        return false;
    return host->domains.count || (https && !kbnctl_file_mentions(hosts->mesh_path, "aggregator", "listen"));
}

static void add_aggregator_settings(kbnctl_local_file *file, const kbnctl_hosts *hosts,
                                    const kbnctl_host *host, bool own_certificate) {
    bool https = kbnctl_uses_https(host->urls);
    KBN_AUTO_FREE char *listen = kbnctl_listen_address(host->urls);
    if (listen && needs_listen(hosts, host, own_certificate))
        kbnctl_local_file_add(file,
                              (kbnctl_local_setting){"aggregator", "listen", listen, .follows_mesh = true});
    if (https)
        add_certificate(file, host, "aggregator",
                        own_certificate ? "Name your own certificate here, unless a proxy serves it." : NULL,
                        own_certificate);
    if (!own_certificate && (https || kbnctl_uses_https(&hosts->mesh->aggregator.urls)))
        add_key(file, host, (kbnctl_local_setting){"aggregator", "ca_file", .value = KBNCTL_CA});
    if (host->urls->count > 1)
        add_key(file, host, (kbnctl_local_setting){"aggregator", "peer_key_file", .value = KBNCTL_PEER_KEY});
    if (host->domains.count)
        add_domains(file, hosts, host);
}

bool kbnctl_write_local_file(const kbnctl_hosts *hosts, kbnctl_host *host, bool own_certificate,
                             kbn_error *err) {
    KBN_AUTO_FREE char *heading = kbn_format("# The local file of %s.\n" ADVICE, host->title);
    KBN_AUTO(kbnctl_local_file_free)
    kbnctl_local_file file = {.path = host->local, .heading = heading, .mode = 0600};
    if (host->site) {
        bool https = kbnctl_uses_https(&hosts->mesh->aggregator.urls) ||
                     kbnctl_uses_https(kbn_mesh_aggregators_of(hosts->mesh, host->site->domain));
        add_site_settings(&file, host, https && !own_certificate);
    } else {
        add_aggregator_settings(&file, hosts, host, own_certificate);
    }
    host->is_new = access(host->local, F_OK) != 0;
    return kbnctl_local_file_write(&file, host->title, err);
}
