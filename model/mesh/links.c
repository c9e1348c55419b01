/* Works out each link, with its defaults and the link that leads back. */
#include <string.h>

#include "drafts.h"

void kbn_link_draft_put(kbn_link_draft *link) {
    kbn_uuid id = kbn_link_id(&link->key);
    kbn_table_put(&link->from->links, &id, sizeof id, link);
    kbn_table_put_text(&link->from->neighbours, link->key.to, link->to);
}

kbn_link_draft *kbn_link_draft_put_plain(kbn_mesh_reader *reader, kbn_broker_draft *from,
                                         kbn_broker_draft *to) {
    kbn_link_draft *link = kbn_arena_alloc(&reader->scratch, 1, sizeof *link);
    *link =
        (kbn_link_draft){.key = {.from = from->broker.name, .to = to->broker.name}, .from = from, .to = to};
    kbn_link_draft_put(link);
    return link;
}

/* Returns the link of the same name that leads back, or NULL. */
static kbn_link_draft *find_reverse(const kbn_link_draft *link) {
    kbn_uuid id =
        kbn_link_id(&(kbn_link_key){.from = link->key.to, .to = link->key.from, .name = link->key.name});
    return kbn_table_get(&link->to->links, &id, sizeof id);
}

/* What either direction says holds for both. If neither says anything, a standby link is metered. */
static bool is_metered(const kbn_link_draft *link) {
    const kbn_link_draft *reverse = find_reverse(link);
    if (link->metered_setting)
        return link->metered;
    if (reverse && reverse->metered_setting)
        return reverse->metered;
    return link->standby || (reverse && reverse->standby);
}

static void check_metered(kbn_mesh_reader *reader, const kbn_link_draft *link) {
    const kbn_link_draft *reverse = find_reverse(link);
    if (reverse && link->metered_setting && reverse->metered_setting && reverse->metered && !link->metered)
        kbn_problem_at(
            reader, link->metered_setting->location,
            "metered is off here, but on for the link that leads back, on line %d; it holds for both "
            "directions, so remove one of the two",
            reverse->metered_setting->location.line);
}

static kbn_period every(int64_t interval_ms) {
    return (kbn_period){.interval_ms = interval_ms, .idle_ms = interval_ms};
}

static void resolve_intervals(const kbn_link_draft *draft, const kbn_monitor_settings *monitor,
                              kbn_mesh_link *link) {
    link->probes = monitor->probes;
    link->bandwidth_tests = monitor->bandwidth_tests;
    if (link->metered) {
        link->probes = every(KBN_MAX(monitor->probes.interval_ms, KBN_METERED_PROBE_INTERVAL_MS));
        link->bandwidth_tests = every(0);
    }
    if (draft->probe_interval_ms)
        link->probes = every(draft->probe_interval_ms);
    if (draft->own_bandwidth_interval)
        link->bandwidth_tests = every(draft->bandwidth_interval_ms);
}

/* ---- How its routers meet ---- */

static size_t count_routers(const kbn_urls *urls) {
    return kbn_urls_count(urls, KBN_SCHEME_BIT(KBN_KBNS));
}

/* Returns the URLs that are written for the link, or else for its far broker. */
static const kbn_urls *written_urls(const kbn_link_draft *link) {
    return link->own_urls ? &link->addressing.urls : &link->to->addressing.urls;
}

/* The far router's port takes the place of its broker, unless a list says otherwise. */
static bool takes_router_port(const kbn_link_draft *link) {
    const kbn_mesh_broker *far = &link->to->broker;
    return far->router_port && !far->dial_only && !link->own_urls && !count_routers(written_urls(link));
}

/* Both accept NULL. */
static bool dials_router(const kbn_link_draft *link) {
    return link &&
           (takes_router_port(link) || (count_routers(written_urls(link)) && !link->to->broker.dial_only));
}

static bool dials_only_router(const kbn_link_draft *link) {
    return dials_router(link) &&
           (takes_router_port(link) || count_routers(written_urls(link)) == written_urls(link)->count);
}

static bool is_plain(const kbn_link_draft *link) {
    return link && takes_router_port(link) && !link->addressing.host.host && !link->source;
}

static kbn_urls resolve_urls(const kbn_link_draft *link, kbn_arena *arena) {
    const kbn_mesh_broker *far = &link->to->broker;
    const kbn_urls *written = written_urls(link);
    const char *host = link->addressing.host.host;
    if (takes_router_port(link)) {
        kbn_url *url = kbn_arena_alloc(arena, 1, sizeof *url);
        *url = kbn_url_with_host(&(kbn_url){.scheme = KBN_KBNS, .endpoint.port = far->router_port},
                                 host ? host : far->probe.host, arena);
        return (kbn_urls){.items = url, .count = 1};
    }
    if (link->own_urls)
        return *written;
    /* The far router's own connection serves this direction too, so its broker needs no login for this site.
     */
    if (!dials_router(link) && dials_only_router(find_reverse(link)))
        return (kbn_urls){0};
    if (!host)
        return *written;
    kbn_urls urls = {.items = kbn_arena_alloc(arena, written->count, sizeof(kbn_url))};
    KBN_EACH (url, *written)
        urls.items[urls.count++] = kbn_url_with_host(url, host, arena);
    return urls;
}

/* ---- All of it ---- */

static kbn_mesh_link resolve_link(const kbn_link_draft *draft, kbn_mesh *mesh) {
    const kbn_link_draft *reverse = find_reverse(draft);
    const char *host = draft->addressing.host.host;
    kbn_mesh_link link = {.key = draft->key,
                          .probe = draft->to->broker.probe,
                          .urls = resolve_urls(draft, &mesh->arena),
                          .is_direct = dials_router(draft) || dials_router(reverse),
                          .shares_connection = is_plain(draft) && is_plain(reverse),
                          .standby = draft->standby,
                          .metered = is_metered(draft),
                          .source = draft->source,
                          .monthly_budget_bytes = draft->monthly_budget_bytes,
                          .labels = draft->labels};
    resolve_intervals(draft, &mesh->monitor, &link);
    link.probe.host = host ? host : link.probe.host;
    link.probe.port = draft->addressing.probe_port ? draft->addressing.probe_port : link.probe.port;
    return link;
}

/* Adds the link from `far` back to `near`. It is a standby, or metered, if all links the other way are. */
static void put_link_back(kbn_mesh_reader *reader, kbn_broker_draft *near, kbn_broker_draft *far) {
    kbn_link_draft *back = kbn_link_draft_put_plain(reader, far, near);
    back->standby = back->metered = true;
    KBN_TABLE_EACH (kbn_link_draft, link, near->links) {
        if (link->to != far)
            continue;
        back->standby &= link->standby;
        back->metered &= link->metered_setting ? link->metered : link->standby;
        if (link->metered_setting)
            back->metered_setting = link->metered_setting;
    }
    /* An unnamed link the other way is this one's reverse, and decides alone. */
    if (find_reverse(back))
        back->metered_setting = NULL;
}

void kbn_brokers_finish(kbn_mesh_reader *reader) {
    kbn_mesh *mesh = reader->mesh;
    /* A reflector answers only its broker's peers, so every link needs one that leads back. */
    KBN_TABLE_EACH (kbn_broker_draft, draft, reader->brokers)
        KBN_TABLE_EACH (kbn_broker_draft, far, draft->neighbours)
            if (!kbn_table_get_text(&far->neighbours, draft->broker.name))
                put_link_back(reader, draft, far);
    KBN_TABLE_EACH (kbn_broker_draft, draft, reader->brokers) {
        kbn_mesh_broker broker = draft->broker;
        broker.links.items =
            kbn_arena_alloc(&mesh->arena, kbn_table_count(&draft->links), sizeof(kbn_mesh_link));
        KBN_TABLE_EACH (kbn_link_draft, link, draft->links) {
            check_metered(reader, link);
            broker.links.items[broker.links.count++] = resolve_link(link, mesh);
        }
        KBN_SORT(broker.links, kbn_mesh_links_by_key);
        KBN_APPEND(mesh->brokers, broker);
    }
    KBN_TABLE_EACH (kbn_broker_draft, draft, reader->brokers) {
        kbn_table_clear(&draft->links, NULL);
        kbn_table_clear(&draft->neighbours, NULL);
    }
    KBN_SORT(mesh->brokers, kbn_mesh_brokers_by_name);
    kbn_table_clear(&reader->brokers, NULL);
}
