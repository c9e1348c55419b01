#include "sites.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "kbn/base/text.h"

enum { DEFAULT_PORT = 1883 };

/* The reasons to think that an address is a site's, from the weakest to the strongest. */
typedef enum { NO_SIGN, CONNECTION_NAME, HOST_NAME, HOST_NAME_AND_PORT, LISTENER } evidence;

bool kbn_host_is_loopback(const char *host) {
    return strcasecmp(host, "localhost") == 0 || strcmp(host, "::1") == 0 ||
           kbn_text_starts_with(host, "127.");
}

static kbn_bridged_site *add_site(kbn_bridged_sites *sites, const char *name) {
    static const kbn_mosquitto_config no_config;
    kbn_bridged_site *site = kbn_arena_alloc(&sites->arena, 1, sizeof *site);
    *site = (kbn_bridged_site){
        .name = kbn_arena_strdup(&sites->arena, name), .index = sites->all.count, .config = &no_config};
    KBN_APPEND(sites->all, site);
    kbn_table_put_text(&sites->by_name, name, site);
    return site;
}

static const char *listening_host(const char *word) {
    return *word == '#' || strcmp(word, "0.0.0.0") == 0 || strcmp(word, "::") == 0 ? "" : word;
}

/* "port" and "bind_address" describe the default listener, which also runs if there is no other. */
static void read_listeners(kbn_bridged_site *site, kbn_arena *arena) {
    kbn_listener usual = {.host = "", .port = DEFAULT_PORT};
    bool has_usual = false;
    KBN_EACH (option, site->config->options) {
        char *rest = kbn_arena_strdup(arena, option->value);
        const char *key = option->key, *word = kbn_mosquitto_take_word(&rest);
        kbn_listener *last =
            site->listeners.count ? &site->listeners.items[site->listeners.count - 1] : &usual;
        if (strcmp(key, "listener") == 0) {
            KBN_APPEND(site->listeners, (kbn_listener){.host = listening_host(kbn_mosquitto_take_word(&rest)),
                                                       .port = (uint16_t)strtol(word, NULL, 10)});
        } else if (strcmp(key, "port") == 0) {
            usual.port = (uint16_t)strtol(word, NULL, 10);
            has_usual = true;
        } else if (strcmp(key, "bind_address") == 0) {
            usual.host = listening_host(word);
            has_usual = true;
        } else if (strcmp(key, "certfile") == 0) {
            last->tls = true;
        } else if (strcmp(key, "protocol") == 0) {
            last->websockets = strcmp(word, "mqtt") != 0;
        } else if (strcmp(key, "mount_point") == 0) {
            last->mount_point = option;
        }
    }
    if (has_usual || !site->listeners.count)
        KBN_INSERT(site->listeners, 0, usual);
}

static void read_settings(kbn_bridged_site *site) {
    static const char *const access_keys[] = {"acl_file", "plugin", "auth_plugin", "global_plugin"};
    KBN_EACH (option, site->config->options) {
        if (strcmp(option->key, "queue_qos0_messages") == 0)
            site->queue_qos0_messages = option;
        if (strcmp(option->key, "allow_duplicate_messages") == 0)
            site->allow_duplicate_messages = option;
        if (strcmp(option->key, "persistent_client_expiration") == 0)
            site->persistent_client_expiration = option;
        if (kbn_word_find(access_keys, KBN_COUNT(access_keys), option->key) < KBN_COUNT(access_keys))
            site->access_control = option;
    }
}

/* If two sites read one folder, at least one of them has got the other's bridges. */
static bool check_includes(const kbn_bridged_sites *sites, kbn_remarks *remarks, kbn_error *err) {
    kbn_table owners = {0};
    bool good = true;
    KBN_EACH (site, sites->all)
        KBN_EACH (include, (*site)->config->includes) {
            const kbn_mosquitto_option *option = &include->option;
            const kbn_bridged_site *owner = kbn_table_put_text(&owners, include->real_path, *site);
            KBN_AUTO_FREE char *named = realpath(option->value, NULL);
            if (good && owner && owner != *site)
                good = kbn_fail(err,
                                "%s:%d: %s and %s would both include %s; give each site a folder of its own, "
                                "with its file and a copy of what it includes",
                                option->file, option->line, owner->name, (*site)->name, include->folder);
            if (*option->value == '/' && !kbn_text_equal(named, include->real_path))
                kbn_findings_add(&remarks->notes, option,
                                 "include_dir %s was read from the copy beside the file", option->value);
        }
    kbn_table_clear(&owners, NULL);
    return good;
}

static const kbn_listener *find_listener(const kbn_bridged_site *site, uint16_t port) {
    KBN_EACH (listener, site->listeners)
        if (listener->port == port)
            return listener;
    return NULL;
}

static bool listens_at(const kbn_bridged_site *site, kbn_endpoint address) {
    KBN_EACH (listener, site->listeners) {
        const char *host = listener->host;
        bool by_name = strcasecmp(host, "localhost") == 0 || strcasecmp(address.host, "localhost") == 0;
        bool on_loopback =
            kbn_host_is_loopback(address.host) && (!*host || (by_name && kbn_host_is_loopback(host)));
        if (listener->port == address.port && (on_loopback || strcasecmp(host, address.host) == 0))
            return true;
    }
    return false;
}

static evidence weigh(const kbn_bridged_site *site, const kbn_mosquitto_bridge *bridge,
                      kbn_endpoint address) {
    size_t length = strlen(site->name);
    if (listens_at(site, address))
        return LISTENER;
    if (strncasecmp(site->name, address.host, length) == 0 &&
        (!address.host[length] || address.host[length] == '.'))
        return find_listener(site, address.port) ? HOST_NAME_AND_PORT : HOST_NAME;
    return strcmp(site->name, bridge->name) == 0 ? CONNECTION_NAME : NO_SIGN;
}

typedef struct {
    kbn_bridged_site *site, *rival; /* The rival fits as well. */
    evidence sign;
} candidate;

static candidate find_given(const kbn_bridged_sites *sites, kbn_bridged_site *near,
                            const kbn_mosquitto_bridge *bridge, kbn_endpoint address) {
    if (listens_at(near, address))
        return (candidate){.site = near, .sign = LISTENER};
    candidate best = {0};
    KBN_EACH (site, sites->all) {
        if (!(*site)->whole_file.file)
            break;
        evidence sign = weigh(*site, bridge, address);
        if (*site == near && sign < HOST_NAME_AND_PORT)
            continue;
        if (sign > best.sign)
            best = (candidate){.site = *site, .sign = sign};
        else if (sign && sign == best.sign)
            best.rival = *site;
    }
    return best;
}

static char *address_key(kbn_endpoint address) {
    char *key = kbn_format("%s %u", address.host, address.port);
    for (char *at = key; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    return key;
}

/* One bridge's name may show whose an address is, and other bridges to that address may lack such a name. */
static void learn_addresses(kbn_bridged_sites *sites) {
    KBN_EACH (near, sites->all)
        KBN_EACH (bridge, (*near)->config->bridges) {
            kbn_endpoint address = bridge->urls.items->endpoint;
            KBN_AUTO_FREE char *key = address_key(address);
            kbn_bridged_site *far = find_given(sites, *near, bridge, address).site;
            if (far && !kbn_table_get_text(&sites->by_address, key))
                kbn_table_put_text(&sites->by_address, key, far);
        }
}

static kbn_bridged_site *find_by_address(kbn_bridged_sites *sites, kbn_endpoint address) {
    KBN_AUTO_FREE char *key = address_key(address);
    kbn_bridged_site *site = kbn_table_get_text(&sites->by_address, key);
    if (site)
        return site;
    KBN_AUTO_FREE char *name = kbn_format("%.100s", address.host);
    if (kbn_table_get_text(&sites->by_name, name)) {
        free(name);
        name = kbn_format("%.100s-%u", address.host, address.port);
    }
    while (kbn_table_get_text(&sites->by_name, name)) {
        KBN_AUTO_FREE char *taken = name;
        name = kbn_format("%s-%zu", taken, sites->all.count);
    }
    site = add_site(sites, name);
    kbn_table_put_text(&sites->by_address, key, site);
    return site;
}

static void check_other_addresses(const kbn_bridged_sites *sites, const kbn_connection *connection,
                                  kbn_remarks *remarks) {
    const kbn_mosquitto_bridge *bridge = connection->bridge;
    for (size_t i = 1; i < bridge->urls.count; i++) {
        const kbn_url *url = &bridge->urls.items[i];
        candidate other = find_given(sites, connection->near, bridge, url->endpoint);
        KBN_AUTO_FREE char *key = address_key(url->endpoint);
        if (other.sign <= CONNECTION_NAME)
            other.site = kbn_table_get_text(&sites->by_address, key);
        if (other.site && other.site != connection->far)
            kbn_findings_add(
                &remarks->problems, bridge->options,
                "the bridge turns to %s while %s is away, and a flow cannot choose between two "
                "sites; the flows have only %s, so add %s to them if it may get the messages too",
                other.site->name, connection->far->name, connection->far->name, other.site->name);
        else if (!other.site)
            kbn_findings_add(
                &remarks->notes, bridge->options,
                "%s is taken for another address of %s; if it is another broker, give its file too",
                url->text, connection->far->name);
    }
}

static void check_far_end(const kbn_connection *connection, const candidate *found, kbn_remarks *remarks) {
    const kbn_mosquitto_option *start = connection->bridge->options;
    const kbn_url *url = connection->bridge->urls.items;
    const kbn_bridged_site *far = connection->far;
    if (!far->whole_file.file)
        kbn_findings_add(
            &remarks->problems, start,
            "no file given is that of %s, so its own bridges are unknown; give its file as %s=FILE. "
            "If it is a service in a cloud, where no router can run, keep this bridge and take it "
            "out of the file that you convert",
            url->text, url->endpoint.host);
    else if (found->rival)
        kbn_findings_add(
            &remarks->problems, start,
            "%s may be %s or %s, and is taken for the first; write the host's name in its address", url->text,
            far->name, found->rival->name);
    else if (found->sign <= CONNECTION_NAME)
        kbn_findings_add(&remarks->notes, start,
                         "%s is taken for %s, only because a connection has that name", url->text, far->name);
    else if (found->sign == HOST_NAME)
        kbn_findings_add(&remarks->notes, start, "%s is taken for %s, which has no listener on that port",
                         url->text, far->name);
    else if (found->sign == HOST_NAME_AND_PORT &&
             strcasecmp(url->endpoint.host, far->urls.items->endpoint.host) != 0)
        kbn_findings_add(
            &remarks->notes, start,
            "%s is taken for %s, and so is %s; if they are two brokers, name each site for its whole host",
            url->text, far->name, far->urls.items->text);
    if (far->access_control)
        kbn_findings_add(&remarks->problems, far->access_control,
                         "%s may refuse bridges some of their topics, and the flows follow the topic lines "
                         "alone; compare the flows with what it allows",
                         far->access_control->key);
}

static const char *read_source(const kbn_mosquitto_bridge *bridge, kbn_arena *arena, kbn_remarks *remarks) {
    const kbn_mosquitto_option *option = kbn_mosquitto_find(bridge, "bridge_bind_address");
    if (!option)
        return NULL;
    char *rest = kbn_arena_strdup(arena, option->value);
    const char *address = kbn_mosquitto_take_word(&rest);
    if (kbn_host_is_address(address))
        return address;
    kbn_findings_add(
        &remarks->notes, option,
        "bridge_bind_address is no IP address, so it is not carried over; set source in the [link]");
    return NULL;
}

static void add_connection(kbn_bridged_sites *sites, kbn_bridged_site *near,
                           const kbn_mosquitto_bridge *bridge, kbn_remarks *remarks) {
    kbn_endpoint address = bridge->urls.items->endpoint;
    candidate found = find_given(sites, near, bridge, address);
    kbn_bridged_site *far = found.site ? found.site : find_by_address(sites, address);
    const kbn_listener *listener = find_listener(far, address.port);
    if (far == near) {
        kbn_findings_add(
            &remarks->problems, bridge->options,
            "the bridge leads to its own broker, and a flow never delivers to its origin, so it is "
            "left out; keep this bridge and take it out of the file that you convert");
        return;
    }
    if (listener && listener->mount_point) {
        kbn_findings_add(
            &remarks->problems, bridge->options,
            "the bridge is left out, because its listener has a mount_point (%s:%d), which routers "
            "cannot work behind; name another listener, and put the mount point before each remote "
            "prefix",
            listener->mount_point->file, listener->mount_point->line);
        return;
    }
    kbn_connection connection = {
        .bridge = bridge, .near = near, .far = far, .source = read_source(bridge, &sites->arena, remarks)};
    KBN_APPEND(near->connections, connection);
    if (!far->urls.count)
        far->urls = bridge->urls;
    check_far_end(&connection, &found, remarks);
    check_other_addresses(sites, &connection, remarks);
}

/* A site that no bridge leads to has no known address, so one is guessed. */
static void guess_url(kbn_bridged_site *site, kbn_arena *arena, kbn_remarks *remarks) {
    kbn_listener chosen = {.host = "", .port = DEFAULT_PORT};
    for (size_t i = site->listeners.count; i--;) {
        const kbn_listener *listener = &site->listeners.items[i];
        if (listener->port && !listener->websockets && !listener->mount_point)
            chosen = *listener;
    }
    const char *hosts[] = {chosen.host, strchr(site->name, '.') ? site->name : "", "localhost"};
    kbn_url *url = kbn_arena_alloc(arena, 1, sizeof *url);
    for (size_t i = 0; i < KBN_COUNT(hosts); i++) {
        bool ipv6 = strchr(hosts[i], ':');
        KBN_AUTO_FREE char *text =
            kbn_format("%s://%s%s%s:%u", kbn_scheme_names[chosen.tls ? KBN_MQTTS : KBN_MQTT], ipv6 ? "[" : "",
                       hosts[i], ipv6 ? "]" : "", chosen.port);
        if (kbn_url_parse(text, KBN_BROKER_SCHEMES, arena, url, NULL))
            break;
    }
    site->urls = (kbn_urls){.items = url, .count = 1, .capacity = 1};
    /* A neighbour on another host would reach its own broker at a loopback address. */
    KBN_EACH (connection, site->connections)
        site->dial_only |= kbn_host_is_loopback(url->endpoint.host) &&
                           !kbn_host_is_loopback(connection->bridge->urls.items->endpoint.host);
    kbn_findings_add(
        &remarks->notes, &site->whole_file,
        "no bridge leads to this site, so its host and url are a guess; correct them, and keep or "
        "set dial_only = on if it cannot be reached");
}

bool kbn_bridged_sites_find(const kbn_site_file *given, size_t count, kbn_bridged_sites *sites,
                            kbn_remarks *remarks, kbn_error *err) {
    size_t bridges = 0;
    for (size_t i = 0; i < count; i++) {
        kbn_bridged_site *site = add_site(sites, given[i].name);
        site->config = &given[i].config;
        site->whole_file.file = given[i].path;
        read_listeners(site, &sites->arena);
        read_settings(site);
        bridges += site->config->bridges.count;
    }
    if (!bridges)
        return kbn_fail(err, "there is no bridge to convert: no file has a \"connection\" line");
    if (count + bridges > KBN_MAX_MESH_BROKERS)
        return kbn_fail(err, "there are more files and bridges than the limit of %d", KBN_MAX_MESH_BROKERS);
    if (!check_includes(sites, remarks, err))
        return false;
    learn_addresses(sites);
    for (size_t i = 0; i < count; i++)
        KBN_EACH (bridge, given[i].config.bridges)
            add_connection(sites, sites->all.items[i], bridge, remarks);
    KBN_EACH (site, sites->all)
        if (!(*site)->urls.count)
            guess_url(*site, &sites->arena, remarks);
    return true;
}

void kbn_bridged_sites_free(kbn_bridged_sites *sites) {
    KBN_EACH (site, sites->all) {
        free((*site)->listeners.items);
        free((*site)->connections.items);
    }
    free(sites->all.items);
    kbn_table_clear(&sites->by_name, NULL);
    kbn_table_clear(&sites->by_address, NULL);
    kbn_arena_free(&sites->arena);
}
