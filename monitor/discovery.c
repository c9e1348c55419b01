#include "discovery.h"

#include <jansson.h>
#include <string.h>

#include "kbn/base/clock.h"
#include "kbn/base/log.h"
#include "kbn/base/text.h"
#include "kbn/model/json.h"
#include "kbn/model/mosquitto.h"
#include "kbn/net/address.h"
#include "kbn/net/handle.h"
#include "kbn/net/http.h"

enum { VARZ, ROUTEZ, LEAFZ, GATEWAYZ, PAGE_COUNT };
static const char *const page_names[PAGE_COUNT] = {"varz", "routez", "leafz", "gatewayz"};
enum { PAGE_TIMEOUT_MS = 5000, MAX_PAGE_BYTES = 4 << 20, NOT_YET_MS = 1000 };

typedef struct {
    kbn_discovered_peer peer;
    kbn_arena arena;
    bool from_file;
    int64_t seen_ms;
} entry;

struct kbn_discovery {
    const kbn_monitor_settings *settings;
    void (*on_round)(void *context);
    void *context;
    uv_timer_t *timer;
    kbn_http *http; /* This is opened when it is first needed. */
    kbn_http_call *call;
    size_t page;
    json_t *pages[PAGE_COUNT];
    KBN_ARRAY(entry) entries;
    char *file_error, *nats_error; /* These are the errors that were logged last. */
};

static void report_error(char **last, const char *text) {
    if (text && !*last)
        kbn_log_warning("cannot discover peers: %s", text);
    kbn_string_set(last, text);
}

static void forget(kbn_discovery *discovery, bool from_file, int64_t seen_before_ms) {
    size_t kept = 0;
    KBN_EACH (known, discovery->entries) {
        if (known->from_file == from_file && known->seen_ms < seen_before_ms)
            kbn_arena_free(&known->arena);
        else
            discovery->entries.items[kept++] = *known;
    }
    discovery->entries.count = kept;
}

static void remember(kbn_discovery *discovery, const kbn_discovered_peer *seen, bool from_file) {
    if (!kbn_name_check(seen->name, NULL))
        return;
    entry fresh = {.from_file = from_file, .seen_ms = kbn_steady_ms()};
    kbn_arena *arena = &fresh.arena;
    kbn_urls urls = {
        .items = kbn_arena_alloc(arena, seen->urls.count, sizeof(kbn_url)), .count = 0, .capacity = 0};
    KBN_EACH (url, seen->urls)
        urls.items[urls.count++] = kbn_url_with_host(url, kbn_arena_strdup(arena, url->endpoint.host), arena);
    fresh.peer = (kbn_discovered_peer){.name = kbn_arena_strdup(arena, seen->name),
                                       .host = kbn_arena_strdup(arena, seen->host),
                                       .urls = urls};
    KBN_EACH (known, discovery->entries) {
        if (strcmp(known->peer.name, seen->name) == 0) {
            kbn_arena_free(&known->arena);
            *known = fresh;
            return;
        }
    }
    if (discovery->entries.count < KBN_MAX_DISCOVERED)
        KBN_APPEND(discovery->entries, fresh);
    else
        kbn_arena_free(arena);
}

static void read_mosquitto(kbn_discovery *discovery) {
    const char *path = discovery->settings->discover_mosquitto;
    KBN_AUTO(kbn_mosquitto_free) kbn_mosquitto_config config = {0};
    kbn_error err;
    bool ok = !path || kbn_mosquitto_read(path, &config, &err);
    report_error(&discovery->file_error, ok ? NULL : err.text);
    if (!ok)
        return;
    forget(discovery, true, KBN_NEVER);
    KBN_EACH (bridge, config.bridges)
        remember(discovery,
                 &(kbn_discovered_peer){
                     .name = bridge->name, .host = bridge->urls.items->endpoint.host, .urls = bridge->urls},
                 true);
}

static const char *text_at(const json_t *object, const char *key) {
    const char *text = kbn_json_text(object, key);
    return text && *text ? text : NULL;
}

static const char *ip_of(const json_t *connection, kbn_address *address) {
    const char *ip = text_at(connection, "ip");
    return ip && kbn_address_parse(ip, 0, address) ? ip : NULL;
}

/* A route shows only the peer's address, and from NATS 2.10 on its name. Where it takes clients is among the
 * URLs that the cluster advertises. */
static void remember_route(kbn_discovery *discovery, const json_t *route) {
    kbn_address address;
    const char *ip = ip_of(route, &address), *name = text_at(route, "remote_name");
    if (!ip)
        return;
    const json_t *server = discovery->pages[VARZ], *advertised = json_object_get(server, "connect_urls");
    KBN_AUTO(kbn_arena_free) kbn_arena arena = {0};
    kbn_urls urls = {.items = kbn_arena_alloc(&arena, json_array_size(advertised), sizeof(kbn_url)),
                     .count = 0,
                     .capacity = 0};
    for (size_t i = 0; i < json_array_size(advertised); i++) {
        const char *where = json_string_value(json_array_get(advertised, i));
        KBN_AUTO_FREE char *text = kbn_format("nats://%s", where ? where : "");
        kbn_url *url = &urls.items[urls.count];
        urls.count += kbn_url_parse(text, KBN_BROKER_SCHEMES, &arena, url, NULL) &&
                      strcmp(url->endpoint.host, ip) == 0 &&
                      !(kbn_address_is_loopback(&address) &&
                        url->endpoint.port == (int)json_number_value(json_object_get(server, "port")));
    }
    if (!urls.count)
        remember(discovery, &(kbn_discovered_peer){.name = name ? name : ip, .host = ip, .urls = urls},
                 false);
    KBN_EACH (url, urls) {
        const char *host_and_port = url->text + strlen("nats://");
        remember(discovery,
                 &(kbn_discovered_peer){.name = name && urls.count == 1 ? name : host_and_port,
                                        .host = ip,
                                        .urls = {.items = url, .count = 1, .capacity = 0}},
                 false);
    }
}

static void remember_connection(kbn_discovery *discovery, const char *name, const json_t *connection) {
    const char *ip = ip_of(connection, &(kbn_address){0});
    if (ip)
        remember(discovery, &(kbn_discovered_peer){.name = name ? name : ip, .host = ip}, false);
}

static void read_nats(kbn_discovery *discovery) {
    size_t index;
    const char *name;
    json_t *item;
    json_t *routes = json_object_get(discovery->pages[ROUTEZ], "routes"),
           *leaves = json_object_get(discovery->pages[LEAFZ], "leafs");
    json_t *gateways = json_object_get(discovery->pages[GATEWAYZ], "outbound_gateways");
    json_array_foreach(routes, index, item) {
        remember_route(discovery, item);
    }
    json_array_foreach(leaves, index, item) {
        remember_connection(discovery, text_at(item, "name"), item);
    }
    json_object_foreach(gateways, name, item) {
        remember_connection(discovery, name, json_object_get(item, "connection"));
    }
    forget(discovery, false, kbn_steady_ms() - KBN_DISCOVERY_MEMORY_MS);
}

static void drop_pages(kbn_discovery *discovery) {
    kbn_http_cancel(discovery->call);
    discovery->call = NULL;
    for (; discovery->page; discovery->page--)
        json_decref(discovery->pages[discovery->page - 1]);
}

static void start_round(uv_timer_t *timer);
static void fetch_page(kbn_discovery *discovery);

static void end_round(kbn_discovery *discovery) {
    drop_pages(discovery);
    const kbn_monitor_settings *settings = discovery->settings;
    if (settings->discover_mosquitto || settings->discover_nats.text)
        kbn_timer_set(discovery->timer, start_round,
                      discovery->entries.count ? KBN_DISCOVERY_INTERVAL_MS : NOT_YET_MS);
    discovery->on_round(discovery->context);
}

static void on_page(void *context, const kbn_http_answer *answer) {
    kbn_discovery *discovery = context;
    discovery->call = NULL;
    json_t *page = answer->status == 200 ? json_loadb(kbn_buffer_text(&answer->body), answer->body.size,
                                                      JSON_DECODE_INT_AS_REAL, NULL)
                                         : NULL;
    KBN_AUTO_FREE char *problem =
        page ? NULL
             : kbn_format("%s/%s: %s", discovery->settings->discover_nats.text, page_names[discovery->page],
                          answer->status ? "this is not the monitoring port of a NATS server"
                                         : answer->err.text);
    report_error(&discovery->nats_error, problem);
    if (page)
        discovery->pages[discovery->page++] = page;
    if (discovery->page == PAGE_COUNT)
        read_nats(discovery);
    if (page && discovery->page < PAGE_COUNT)
        fetch_page(discovery);
    else
        end_round(discovery);
}

static void fetch_page(kbn_discovery *discovery) {
    if (!discovery->http)
        discovery->http = kbn_http_open(discovery->timer->loop);
    KBN_AUTO_FREE char *url =
        kbn_format("%s/%s", discovery->settings->discover_nats.text, page_names[discovery->page]);
    kbn_http_request request = {.url = url,
                                .timeout_ms = PAGE_TIMEOUT_MS,
                                .max_answer_bytes = MAX_PAGE_BYTES,
                                .on_done = on_page,
                                .context = discovery};
    discovery->call = kbn_http_start(discovery->http, &request);
}

static void start_round(uv_timer_t *timer) {
    kbn_discovery *discovery = timer->data;
    read_mosquitto(discovery);
    if (discovery->settings->discover_nats.text) {
        fetch_page(discovery);
    } else {
        forget(discovery, false, KBN_NEVER);
        end_round(discovery);
    }
}

kbn_discovery *kbn_discovery_open(uv_loop_t *loop, void (*on_round)(void *context), void *context) {
    kbn_discovery *discovery = kbn_alloc(1, sizeof *discovery);
    *discovery =
        (kbn_discovery){.on_round = on_round, .context = context, .timer = kbn_timer_new(loop, discovery)};
    return discovery;
}

void kbn_discovery_configure(kbn_discovery *discovery, const kbn_monitor_settings *settings) {
    drop_pages(discovery);
    discovery->settings = settings;
    kbn_timer_set(discovery->timer, start_round, 0);
}

void kbn_discovery_close(kbn_discovery *discovery) {
    drop_pages(discovery);
    forget(discovery, true, KBN_NEVER);
    forget(discovery, false, KBN_NEVER);
    kbn_http_close(discovery->http);
    kbn_handle_free(discovery->timer);
    free(discovery->entries.items);
    free(discovery->file_error);
    free(discovery->nats_error);
    free(discovery);
}

const kbn_discovered_peer *kbn_discovery_peer(const kbn_discovery *discovery, size_t index) {
    return index < discovery->entries.count ? &discovery->entries.items[index].peer : NULL;
}
