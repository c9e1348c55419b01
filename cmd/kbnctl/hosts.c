#include "hosts.h"

#include <assert.h>
#include <string.h>
#include <strings.h>

#include "kbn/base/file.h"
#include "kbn/base/text.h"
#include "kbn/model/host_files.h"
#include "kbn/net/address.h"

#define USER_PREFIX "router-"

char *kbnctl_router_user(const char *site) {
    KBN_AUTO_FREE char *encoded = kbn_name_encode(site, KBN_MAX_COMMON_NAME - strlen(USER_PREFIX));
    return kbn_format(USER_PREFIX "%s", encoded);
}

char *kbnctl_monitor_user(const char *site) {
    KBN_AUTO_FREE char *router = kbnctl_router_user(site);
    return kbn_format("monitor-%s", router + strlen(USER_PREFIX));
}

bool kbnctl_is_loopback(const char *host) {
    kbn_address address;
    return strcasecmp(host, "localhost") == 0 ||
           (kbn_address_parse(host, 0, &address) && kbn_address_is_loopback(&address));
}

bool kbnctl_uses_https(const kbn_urls *urls) {
    KBN_EACH (url, *urls)
        if (url->scheme == KBN_HTTPS)
            return true;
    return false;
}

static char *listen_address_of(const kbn_url *url) {
    const char *host = url->endpoint.host;
    bool ipv6 = strchr(host, ':');
    if (!kbnctl_is_loopback(host))
        host = ipv6 ? "::" : "0.0.0.0";
    return kbn_format(ipv6 ? "[%s]:%d" : "%s:%d", host, url->endpoint.port);
}

char *kbnctl_listen_address(const kbn_urls *urls) {
    char *shared = urls->count ? listen_address_of(urls->items) : NULL;
    KBN_EACH (url, *urls) {
        KBN_AUTO_FREE char *own = listen_address_of(url);
        if (!kbn_text_equal(own, shared))
            kbn_string_set(&shared, NULL);
    }
    return shared;
}

/* Moves the text into the arena. */
static const char *keep(kbnctl_hosts *hosts, char *text) {
    const char *kept = kbn_arena_strdup(&hosts->arena, text);
    free(text);
    return kept;
}

char *kbnctl_host_file(const kbnctl_host *host, const char *name) {
    return kbn_format("%s/%s", host->keys, name);
}

/* `folder` is empty, or ends in a slash. */
static void add_host(kbnctl_hosts *hosts, kbnctl_host host, const char *folder, const char *stem) {
    KBN_AUTO_FREE char *start = kbn_path_beside(hosts->mesh_path, folder);
    host.local = keep(hosts, kbn_format("%s%s" KBN_LOCAL_SUFFIX, start, stem));
    host.keys_name = keep(hosts, kbn_format("%s" KBN_KEYS_SUFFIX, stem));
    host.keys = keep(hosts, kbn_format("%s%s", start, host.keys_name));
    host.files = (kbn_key_files){.certificate = keep(hosts, kbnctl_host_file(&host, KBNCTL_CERTIFICATE)),
                                 .key = keep(hosts, kbnctl_host_file(&host, KBNCTL_KEY))};
    KBN_APPEND(hosts->all, host);
}

static void add_server_name(kbn_holder *holder, const char *host) {
    if (!kbn_strings_has(&holder->hosts, host))
        kbn_strings_add(&holder->hosts, host);
}

/* Loopback is there for kbnctl and the browser on the aggregator's own host. */
static void add_aggregator(kbnctl_hosts *hosts, const kbn_urls *urls, const char *domain) {
    static const char *const loopback[] = {"localhost", "127.0.0.1", "::1"};
    kbnctl_host host = {
        .title = KBN_AGGREGATOR_STEM, .urls = urls, .holder.common_name = KBN_AGGREGATOR_STEM};
    if (domain) {
        host.title = keep(hosts, kbn_format(KBN_AGGREGATOR_STEM " of %s", domain));
        kbn_strings_add(&host.domains, domain);
    }
    KBN_EACH (url, *urls)
        add_server_name(&host.holder, url->endpoint.host);
    for (size_t i = 0; i < KBN_COUNT(loopback); i++)
        add_server_name(&host.holder, loopback[i]);
    add_host(hosts, host, domain ? keep(hosts, kbn_format("%s.domain/", domain)) : "", KBN_AGGREGATOR_STEM);
}

static void add_domain(kbnctl_hosts *hosts, const kbn_domain *domain) {
    KBN_EACH (host, hosts->all) {
        if (host->domains.count && kbn_urls_has(host->urls, domain->urls.items[0].text)) {
            kbn_strings_add(&host->domains, domain->name);
            return;
        }
    }
    add_aggregator(hosts, &domain->urls, domain->name);
}

static bool is_same_host(const char *a, const char *b) {
    kbn_address first, second;
    if (kbn_address_parse(a, 0, &first) && kbn_address_parse(b, 0, &second))
        return memcmp(first.host, second.host, sizeof first.host) == 0;
    size_t length = strlen(a) - (a[strlen(a) - 1] == '.');
    return strncasecmp(a, b, length) == 0 && (!b[length] || strcmp(b + length, ".") == 0);
}

static bool names_an_aggregator(const kbnctl_hosts *hosts, const char *name) {
    for (size_t i = hosts->mesh->brokers.count; i < hosts->all.count; i++)
        KBN_EACH (url, *hosts->all.items[i].urls)
            if (is_same_host(url->endpoint.host, name))
                return true;
    return false;
}

/* With an aggregator's name in its certificate, a site could pass for it and collect the others' tokens. */
static void add_site_name(const kbnctl_hosts *hosts, kbnctl_host *site, const char *name) {
    if (kbnctl_is_loopback(name) || !names_an_aggregator(hosts, name))
        add_server_name(&site->holder, name);
}

static void add_site_names(const kbnctl_hosts *hosts, const char *site, const kbn_endpoint *probe,
                           const kbn_urls *urls) {
    kbnctl_host *host = kbnctl_site_host(hosts, site);
    add_site_name(hosts, host, probe->host);
    KBN_EACH (url, *urls)
        add_site_name(hosts, host, url->endpoint.host);
}

kbnctl_hosts kbnctl_hosts_of(const kbn_mesh *mesh, const char *mesh_path) {
    kbnctl_hosts hosts = {.mesh = mesh, .mesh_path = mesh_path};
    hosts.authority.certificate = keep(&hosts, kbn_path_beside(mesh_path, "kbn-authority.crt"));
    hosts.authority.key = keep(&hosts, kbn_path_beside(mesh_path, "kbn-authority.key"));
    KBN_EACH (site, mesh->brokers) {
        kbn_holder holder = {.common_name = keep(&hosts, kbnctl_router_user(site->name)), .site = site->name};
        KBN_AUTO_FREE char *stem = kbn_site_stem(site->name);
        add_host(&hosts, (kbnctl_host){.title = site->name, .site = site, .holder = holder}, "", stem);
    }
    add_aggregator(&hosts, &mesh->aggregator.urls, NULL);
    KBN_EACH (domain, mesh->domains)
        add_domain(&hosts, domain);
    KBN_EACH (site, mesh->brokers)
        add_site_names(&hosts, site->name, &site->probe, &site->urls);
    KBN_EACH (site, mesh->brokers)
        KBN_EACH (link, site->links)
            add_site_names(&hosts, link->key.to, &link->probe, &link->urls);
    return hosts;
}

void kbnctl_hosts_free(kbnctl_hosts *hosts) {
    KBN_EACH (host, hosts->all) {
        kbn_strings_free(&host->domains);
        kbn_strings_free(&host->holder.hosts);
    }
    free(hosts->all.items);
    kbn_arena_free(&hosts->arena);
}

kbnctl_host *kbnctl_site_host(const kbnctl_hosts *hosts, const char *site) {
    const kbn_mesh_broker *broker = kbn_mesh_find_broker(hosts->mesh, site, NULL);
    assert(broker);
    return &hosts->all.items[broker - hosts->mesh->brokers.items];
}

kbnctl_host *kbnctl_aggregator_host(const kbnctl_hosts *hosts, const char *domain) {
    size_t at = hosts->mesh->brokers.count;
    while (domain && at < hosts->all.count && !kbn_strings_has(&hosts->all.items[at].domains, domain))
        at++;
    assert(at < hosts->all.count);
    return &hosts->all.items[at];
}
