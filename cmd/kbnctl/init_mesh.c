/* The first mesh file, which "kbnctl init" writes from its arguments. */
#include <string.h>

#include "init.h"
#include "kbn/base/file.h"
#include "kbn/model/mesh.h"

typedef struct {
    const char *name, *host, *url;
} site;
typedef KBN_ARRAY(site) site_list;

/* Reads an argument of the form NAME, NAME=HOST or NAME=URL. */
static bool read_site(const char *text, kbn_arena *arena, site *read, kbn_error *err) {
    size_t length = strcspn(text, "=");
    *read = (site){.name = kbn_arena_strndup(arena, text, length),
                   .host = text[length] ? text + length + 1 : text};
    kbn_url url;
    kbn_endpoint endpoint;
    if (!kbn_name_check(read->name, err))
        return false;
    if (!strstr(read->host, "://"))
        return kbn_endpoint_parse(read->host, KBN_DEFAULT_PROBE_PORT, arena, &endpoint, err);
    if (!kbn_url_parse(read->host, KBN_BROKER_SCHEMES, arena, &url, err))
        return false;
    *read = (site){.name = read->name, .host = url.endpoint.host, .url = url.text};
    return true;
}

static void add_site(const site_list *sites, const site *own, kbn_buffer *out) {
    kbn_buffer_add_text(out, "\n[broker ");
    kbn_name_write(out, own->name);
    kbn_buffer_printf(out, "]\nhost = %s\n", own->host);
    int same_host = 0;
    for (const site *earlier = sites->items; earlier < own; earlier++)
        same_host += strcmp(earlier->host, own->host) == 0;
    if (same_host)
        kbn_buffer_printf(out, "probe_port = %d\n", KBN_DEFAULT_PROBE_PORT + same_host);
    kbn_buffer_printf(out, "router_port = %d\n", KBN_DEFAULT_ROUTER_PORT + same_host);
    kbn_buffer_printf(out, "%surl = %s\n", own->url ? "" : "# ",
                      own->url ? own->url : "mqtt://127.0.0.1:1883");
    for (const site *peer = own + 1; peer < sites->items + sites->count; peer++) {
        kbn_buffer_add_text(out, peer == own + 1 ? "peers = " : ", ");
        kbn_name_write(out, peer->name);
    }
    kbn_buffer_add_text(out, own + 1 < sites->items + sites->count ? "\n" : "");
    kbn_buffer_add_text(out, "# topics = alarms/#\n");
}

/* With HTTPS, the aggregator's local file says where it listens, because a proxy may stand before it. */
static void add_aggregators(const kbn_strings *texts, kbn_arena *arena, kbn_buffer *out) {
    kbn_urls urls = {.items = kbn_arena_alloc(arena, texts->count, sizeof(kbn_url))};
    KBN_EACH (text, *texts) {
        kbn_buffer_printf(out, "%s%s", urls.count ? ", " : "[aggregator]\nurl = ", *text);
        urls.count += kbn_url_parse(*text, KBN_WEB_SCHEMES, arena, &urls.items[urls.count], NULL);
    }
    kbn_buffer_add_char(out, '\n');
    KBN_AUTO_FREE char *listen = kbnctl_listen_address(&urls);
    if (!listen)
        kbn_buffer_add_text(out, "# Give each aggregator its own --listen.\n");
    else if (!kbnctl_uses_https(&urls))
        kbn_buffer_printf(out, "listen = %s\n", listen);
}

bool kbnctl_write_mesh(const char *path, const kbn_strings *aggregators, const kbn_strings *sites,
                       kbn_error *err) {
    KBN_AUTO(kbn_arena_free) kbn_arena arena = {0};
    site_list all = {.items = kbn_arena_alloc(&arena, sites->count, sizeof(site)), .count = sites->count};
    for (size_t i = 0; i < sites->count; i++)
        if (!read_site(sites->items[i], &arena, &all.items[i], err))
            return kbn_fail_within(err, "%.80s", sites->items[i]);
    KBN_AUTO_BUFFER out = {0};
    kbn_buffer_add_text(
        &out, "# Every program at every site reads this file. See kbn-mesh(5).\n"
              "# Routers also need each broker's url, and the topics that it wants from the others.\n"
              "# They meet at router_port, so only a site's own monitor and router use its url.\n\n");
    add_aggregators(aggregators, &arena, &out);
    KBN_EACH (own, all)
        add_site(&all, own, &out);
    return kbn_file_replace(path, out.data, out.size, 0644, err);
}
