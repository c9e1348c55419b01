#include "writer.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "kbn/base/clock.h"
#include "kbn/base/text.h"
#include "kbn/base/units.h"

enum { LINE_WIDTH = 100, MAX_SOURCES_SHOWN = 6, MAX_NAME_PART = 40 };

/* A file's name may hold a line end, which would end the comment. */
static void add_comment(kbn_buffer *out, char *owned_text) {
    kbn_text_make_plain(owned_text);
    kbn_buffer_printf(out, "# %s\n", owned_text);
    free(owned_text);
}

/* In a list of sites, these words and LABEL=VALUE select sites, and "#" may start a comment. */
static void write_site(kbn_buffer *out, const char *name) {
    KBN_AUTO_BUFFER item = {0};
    kbn_name_write(&item, name);
    bool special = strcasecmp(name, "all") == 0 || strcasecmp(name, "none") == 0 || strpbrk(name, "=#");
    const char *quote = special && item.size == strlen(name) ? "\"" : "";
    kbn_buffer_printf(out, "%s%s%s", quote, item.data, quote);
}

static void add_list(kbn_buffer *out, const char *key, const kbn_strings *items,
                     void (*write_item)(kbn_buffer *out, const char *item)) {
    if (!items->count)
        return;
    size_t line_start = out->size;
    kbn_buffer_printf(out, "%s = ", key);
    for (size_t i = 0; i < items->count; i++) {
        const char *item = items->items[i];
        /* A line that starts with "#" is a comment, even where it continues another. */
        if (i && out->size - line_start + strlen(item) > LINE_WIDTH && *item != '#') {
            kbn_buffer_add_text(out, ", \\\n    ");
            line_start = out->size - strlen("    ");
        } else if (i) {
            kbn_buffer_add_text(out, ", ");
        }
        write_item(out, item);
    }
    kbn_buffer_add_char(out, '\n');
}

static void add_sites(kbn_buffer *out, const char *key, const kbn_bridged_site_list *sites) {
    KBN_AUTO(kbn_strings_free) kbn_strings names = {0};
    KBN_EACH (site, *sites)
        kbn_strings_add(&names, (*site)->name);
    add_list(out, key, &names, write_site);
}

static void add_urls(kbn_buffer *out, const kbn_urls *urls) {
    for (size_t i = 0; i < urls->count; i++)
        kbn_buffer_printf(out, "%s%s", i ? ", " : "url = ", urls->items[i].text);
    kbn_buffer_add_char(out, '\n');
}

static void add_router(kbn_buffer *out, const kbn_converted_mesh *mesh) {
    bool *carries = kbn_alloc(mesh->sites->all.count, sizeof *carries);
    KBN_EACH (chain, *mesh->chains)
        for (const kbn_bridge_chain *at = (*chain)->before; at; at = at->before)
            carries[at->hop->to->index] = true;
    kbn_bridged_site_list transit = {0};
    KBN_EACH (site, mesh->sites->all)
        if (carries[(*site)->index])
            KBN_APPEND(transit, *site);
    kbn_buffer_add_text(out, "\n[router]\n");
    if (transit.count)
        kbn_buffer_add_text(out, "# Only these sites passed messages on from one bridge to another.\n");
    else
        kbn_buffer_add_text(out,
                            "# No site passed messages on from one bridge to another.\ntransit = none\n");
    add_sites(out, "transit", &transit);
    free(transit.items);
    free(carries);
}

/* Counts the earlier sites on the same host, whose monitors need other ports. */
static int count_housemates(const kbn_bridged_sites *sites, const kbn_bridged_site *site) {
    const char *host = site->urls.items->endpoint.host;
    int count = 0;
    for (size_t i = 0; i < site->index && !site->dial_only; i++) {
        const char *other = sites->all.items[i]->urls.items->endpoint.host;
        count +=
            !sites->all.items[i]->dial_only &&
            (strcasecmp(host, other) == 0 || (kbn_host_is_loopback(host) && kbn_host_is_loopback(other)));
    }
    return count;
}

static void add_broker(kbn_buffer *out, const kbn_bridged_sites *sites, const kbn_bridged_site *site) {
    kbn_buffer_add_text(out, "\n[broker ");
    kbn_name_write(out, site->name);
    kbn_buffer_printf(out, "]\nhost = %s\n", site->urls.items->endpoint.host);
    int housemates = count_housemates(sites, site);
    if (housemates)
        kbn_buffer_printf(out, "probe_port = %d\n", KBN_DEFAULT_PROBE_PORT + housemates);
    add_urls(out, &site->urls);
    KBN_AUTO(kbn_strings_free) kbn_strings peers = {0};
    KBN_EACH (connection, site->connections)
        if (!kbn_strings_has(&peers, connection->far->name))
            kbn_strings_add(&peers, connection->far->name);
    add_list(out, "peers", &peers, kbn_name_write);
    if (site->dial_only)
        kbn_buffer_add_text(out, "dial_only = on\n");
}

static bool are_same_urls(const kbn_urls *a, const kbn_urls *b) {
    for (size_t i = 0; i < a->count && i < b->count; i++)
        if (strcmp(a->items[i].text, b->items[i].text) != 0)
            return false;
    return a->count == b->count;
}

/* A bridge needs a section if it has a source, or if its address is not the far site's. A second one to a
 * site is a parallel link.
 */
static void add_link(kbn_buffer *out, const kbn_connection *connection) {
    const kbn_urls *urls = &connection->bridge->urls;
    bool parallel = false;
    for (const kbn_connection *earlier = connection->near->connections.items; earlier < connection;
         earlier++) {
        if (earlier->far == connection->far && are_same_urls(&earlier->bridge->urls, urls) &&
            kbn_text_equal(earlier->source, connection->source))
            return;
        parallel |= earlier->far == connection->far;
    }
    if (!parallel && !connection->source && are_same_urls(urls, &connection->far->urls))
        return;
    kbn_buffer_add_text(out, "\n[link ");
    kbn_name_write(out, connection->near->name);
    kbn_buffer_add_text(out, " -> ");
    kbn_name_write(out, connection->far->name);
    if (parallel && kbn_name_check(connection->bridge->name, NULL)) {
        kbn_buffer_add_char(out, ' ');
        kbn_name_write(out, connection->bridge->name);
    } else if (parallel) {
        kbn_buffer_printf(out, " line-%d", connection->bridge->options->line);
    }
    kbn_buffer_printf(out, "]\nhost = %s\n", urls->items->endpoint.host);
    add_urls(out, urls);
    if (connection->source)
        kbn_buffer_printf(out, "source = %s\n", connection->source);
}

/* Appends the first word of the text that is no mark for a site. It returns false if there is none. */
static bool add_word(kbn_buffer *name, const char *text) {
    static const char letters[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-";
    for (const char *at = text; *at; at++) {
        if (*at == '{' && strchr(at, '}'))
            at = strchr(at, '}');
        if (isalnum((unsigned char)*at)) {
            kbn_buffer_add(name, at, KBN_MIN(strspn(at, letters), MAX_NAME_PART));
            return true;
        }
    }
    return false;
}

/* A flow is named for its first topic, and then for as much of its sites as tells it from the others. */
static void name_flow(kbn_buffer *name, const kbn_merged_flow *flow, kbn_table *taken) {
    const char *topic = flow->topics.items[0];
    bool has_subject = add_word(name, topic + strlen(flow->strip)) || add_word(name, topic);
    if (!has_subject)
        kbn_buffer_add_text(name, "everything");
    if (!has_subject || kbn_table_get_text(taken, name->data)) {
        bool one_origin = flow->from.count == 1;
        KBN_AUTO_BUFFER site = {0};
        if ((one_origin || flow->to.count == 1) &&
            add_word(&site, one_origin ? flow->from.items[0]->name : flow->to.items[0]->name))
            kbn_buffer_printf(name, "-%s-%s", one_origin ? "from" : "to", site.data);
    }
    size_t stem = name->size;
    for (size_t number = 2; kbn_table_get_text(taken, name->data); number++) {
        kbn_buffer_truncate(name, stem);
        kbn_buffer_printf(name, "-%zu", number);
    }
    kbn_table_put_text(taken, name->data, taken);
}

static int by_place(const void *a, const void *b) {
    const kbn_mosquitto_option *first = *(const kbn_mosquitto_option *const *)a;
    const kbn_mosquitto_option *second = *(const kbn_mosquitto_option *const *)b;
    int order = strcmp(first->file, second->file);
    return order ? order : KBN_ORDER(first->line, second->line);
}

static void add_sources(kbn_buffer *out, const kbn_merged_flow *flow) {
    KBN_ARRAY(const kbn_mosquitto_option *) sources = {0};
    KBN_TABLE_EACH (const kbn_mosquitto_option, source, flow->sources)
        KBN_APPEND(sources, source);
    KBN_SORT(sources, by_place);
    size_t shown = sources.count > MAX_SOURCES_SHOWN ? MAX_SOURCES_SHOWN - 1 : sources.count;
    for (size_t i = 0; i < shown; i++)
        add_comment(out, kbn_format("%s:%d: topic %s", sources.items[i]->file, sources.items[i]->line,
                                    sources.items[i]->value));
    if (shown < sources.count)
        add_comment(out, kbn_format("There are %zu more such lines.", sources.count - shown));
    free(sources.items);
}

static void add_prefix(kbn_buffer *out, const char *key, const char *prefix) {
    if (!*prefix)
        return;
    kbn_buffer_printf(out, "%s = ", key);
    kbn_name_write(out, prefix);
    kbn_buffer_add_char(out, '\n');
}

/* Without quotes, the mesh file takes a slash at the end for a forgotten wildcard. */
static void write_exception(kbn_buffer *out, const char *filter) {
    KBN_AUTO_BUFFER written = {0};
    kbn_name_write(&written, filter);
    kbn_buffer_printf(out, written.data[written.size - 1] == '/' ? "\"%s\"" : "%s", written.data);
}

static void add_flow(kbn_buffer *out, const kbn_merged_flow *flow, int64_t max_age_ms, kbn_table *names) {
    KBN_AUTO_BUFFER name = {0};
    name_flow(&name, flow, names);
    kbn_buffer_add_char(out, '\n');
    add_sources(out, flow);
    if (flow->bare_prefix)
        kbn_buffer_add_text(
            out, "# A bridge also takes its bare prefix, as \"a/#\" matches \"a\". Remove this flow if "
                 "nobody uses that.\n");
    kbn_buffer_printf(out, "[flow %s]\n", name.data);
    add_sites(out, "from", &flow->from);
    add_sites(out, "to", &flow->to);
    add_list(out, "topics", &flow->topics, kbn_name_write);
    add_list(out, "except", &flow->exceptions, write_exception);
    add_prefix(out, "strip_prefix", flow->strip);
    add_prefix(out, "add_prefix", flow->add);
    if (flow->queue_ms != KBN_NEVER)
        kbn_buffer_printf(out, "max_age = %s\n",
                          kbn_duration_format(flow->queue_ms ? flow->queue_ms : max_age_ms).text);
}

void kbn_converted_mesh_write(const kbn_converted_mesh *mesh, kbn_buffer *out) {
    kbn_buffer_add_text(
        out,
        "# Converted from Mosquitto bridges. Remove them as the routers start, or messages come twice.\n"
        "# A flow has a max_age where its bridges would not have queued its messages through an outage.\n");
    if (mesh->problems->count)
        kbn_buffer_add_text(out, "#\n# It was forced, and differs from the bridges:\n");
    KBN_EACH (problem, *mesh->problems)
        add_comment(out, kbn_strdup(*problem));
    kbn_buffer_add_text(out, "\n[aggregator]\n# url = https://ops.example.org:8460\n");
    add_router(out, mesh);
    KBN_EACH (site, mesh->sites->all)
        add_broker(out, mesh->sites, *site);
    KBN_EACH (site, mesh->sites->all)
        KBN_EACH (connection, (*site)->connections)
            add_link(out, connection);
    kbn_table names = {0};
    /* The flows that people use come first, and get the plain names. */
    for (int bare_prefix = 0; bare_prefix <= 1; bare_prefix++)
        KBN_EACH (flow, *mesh->flows)
            if ((*flow)->bare_prefix == bare_prefix)
                add_flow(out, *flow, mesh->max_age_ms, &names);
    kbn_table_clear(&names, NULL);
}
