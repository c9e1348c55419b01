/* The core's life, the order of a step, and what it tells people. */
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "core/parts.h"
#include "kbn/base/text.h"

enum { UNREACHABLE_AFTER_MS = 10000 };

kbn_site *kbn_site_find(const kbn_core *core, const char *name) {
    return kbn_table_get_text(&core->sites_by_name, name);
}

kbn_site *kbn_site_add(kbn_core *core, const char *name) {
    kbn_site *site = kbn_site_find(core, name);
    /* Names that only others know of must leave room for those of the mesh file. */
    if (site || (core->sites.count >= KBN_MAX_SITES && !kbn_mesh_find_broker(core->mesh, name, NULL)))
        return site;
    site = kbn_alloc(1, sizeof *site);
    *site = (kbn_site){kbn_strdup(name), (uint32_t)core->sites.count, .out.round = 1,
                       .calling_until_ms = INT64_MIN};
    kbn_table_put_text(&core->sites_by_name, name, site);
    KBN_APPEND(core->sites, site);
    return site;
}

static void free_site(void *value) {
    kbn_site *site = value;
    KBN_EACH (receiver, site->receivers)
        kbn_hop_receiver_free(receiver);
    free(site->receivers.items);
    kbn_advert_free(&site->advert);
    kbn_buffer_free(&site->advert_bytes);
    kbn_strings_free(&site->subscribable);
    kbn_site_table_free(&site->table);
    KBN_EACH (early, site->early)
        kbn_buffer_free(&early->batch);
    free(site->early.items);
    free(site->way.edges.items);
    free(site->out.flights.items);
    free(site->name);
    free(site);
}

bool kbn_site_is_reachable(const kbn_core *core, const kbn_site *site) {
    return site == core->self || site->way.first;
}

void kbn_core_wake(kbn_core *core, int64_t at_ms) {
    core->wake_ms = KBN_MIN(core->wake_ms, at_ms);
}

bool kbn_core_due(kbn_core *core, int64_t at_ms) {
    if (at_ms > core->now.steady_ms)
        kbn_core_wake(core, at_ms);
    return at_ms <= core->now.steady_ms;
}

void kbn_core_trouble(kbn_core *core, kbn_router_counter counter, int64_t count, const char *format, ...) {
    core->counters[counter] += count;
    core->troubles++;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(core->problem.text, sizeof core->problem.text, format, arguments);
    va_end(arguments);
    kbn_text_make_plain(core->problem.text);
}

void kbn_core_refuse(kbn_core *core, const kbn_message *message, const kbn_site *origin, const char *reason) {
    kbn_core_trouble(core, KBN_ROUTER_REFUSED, 1, "a message from %s on %.80s was set aside: %s",
                     origin->name, message->topic, reason);
    core->hooks.set_aside(core->hooks.context, message, origin->name, reason);
}

bool kbn_core_is_echo(kbn_core *core, const kbn_message *message, uint64_t fingerprint,
                      kbn_direction direction) {
    kbn_echo_verdict verdict =
        kbn_echo_guard_check(&core->echoes, fingerprint, direction, core->bridged, core->now.steady_ms);
    if (verdict != KBN_GENUINE)
        kbn_core_trouble(
            core, KBN_ROUTER_ECHOES, 1,
            "messages on %.80s %sgo in a circle; remove any bridge of the broker's own for that topic",
            message->topic, verdict == KBN_SUSPECT ? "seem to " : "");
    return verdict == KBN_ECHO;
}

static void adopt_sites(kbn_core *core) {
    KBN_EACH (broker, core->mesh->brokers)
        kbn_site_add(core, broker->name);
    KBN_EACH (entry, core->sites) {
        kbn_site *site = *entry;
        site->broker = kbn_mesh_find_broker(core->mesh, site->name, NULL);
        if (!site->broker && site->out.queued)
            kbn_outflow_overflow(site, kbn_spool_status_of(core->log).end, (size_t)site->out.queued);
    }
}

/* Neither spool may ever drop a record by itself. The core makes room in the log, since it must know whose
 * messages go, and the journal holds three copies of the retained values at most. */
static void set_limits(const kbn_core *core) {
    const kbn_router_settings *settings = &core->mesh->router;
    kbn_spool_set_limit(core->log, 2 * (uint64_t)settings->log_bytes);
    if (core->journal.spool)
        kbn_spool_set_limit(core->journal.spool,
                            8 * (uint64_t)KBN_MAX(settings->retained_bytes, KBN_MAX_MESSAGE_BYTES));
}

void kbn_core_configure(kbn_core *core, const kbn_mesh *mesh, const kbn_ontology *ontology, kbn_instant now) {
    kbn_subscriptions_withdraw(core);
    kbn_tables_withdraw(core);
    core->now = now;
    core->mesh = mesh;
    core->ontology = ontology;
    core->ontology_digest = kbn_uuid_format(kbn_ontology_digest(ontology));
    set_limits(core);
    adopt_sites(core);
    kbn_intake_configure(core);
    kbn_queries_configure(core);
    kbn_subscriptions_configure(core);
    kbn_tables_configure(core);
    kbn_links_configure(core);
    core->advert_due = true;
    kbn_routing_plan(core);
}

kbn_core *kbn_core_open(const kbn_core_options *options, kbn_instant now, kbn_error *err) {
    kbn_core *core = kbn_alloc(1, sizeof *core);
    core->mesh = options->mesh;
    core->hooks = options->hooks;
    core->now = now;
    core->random.state = options->seed;
    core->self = kbn_site_add(core, options->broker);
    core->connected_ms = now.steady_ms;
    core->advert_version = (uint64_t)KBN_MAX(now.wall_ms, 0);
    core->content = kbn_content_new();
    core->overlaps.aged_ms = core->queries.paid_ms = now.steady_ms;
    core->subscribers.revision = 1 + (int64_t)(options->seed >> 16);
    core->log = options->log;
    core->journal.spool = options->journal;
    core->retention.assert_ms = core->retention.replayed_ms = KBN_NEVER;
    set_limits(core);
    if (!kbn_log_check(core, err) || !kbn_journal_load(core, err)) {
        kbn_core_close(core);
        return NULL;
    }
    kbn_core_configure(core, options->mesh, options->ontology, now);
    kbn_log_recount(core);
    /* So that the next start can tell a log that was never needed from one that was removed. */
    if (!kbn_spool_status_of(core->log).end)
        kbn_log_append(core, &(kbn_sites){0}, kbn_cursor_over(NULL, 0), NULL);
    return core;
}

void kbn_core_close(kbn_core *core) {
    if (!core)
        return;
    kbn_links_free(core);
    kbn_subscriptions_free(core);
    kbn_queries_free(&core->queries);
    kbn_tables_withdraw(core);
    kbn_content_free(core->content);
    kbn_overlaps_free(&core->overlaps);
    kbn_core_set_channels(core, &(kbn_channel_plan){0}, 0);
    free(core->channels.members.items);
    kbn_intake_free(&core->intake);
    kbn_deliveries_free(&core->deliveries);
    kbn_retained_free(&core->retention);
    kbn_echo_guard_free(&core->echoes);
    kbn_table_clear(&core->sites_by_name, free_site);
    free(core->sites.items);
    kbn_strings_free(&core->bridges);
    kbn_map_free(&core->map);
    kbn_routes_free(core->plan);
    kbn_buffer_free(&core->journal.record);
    free(core);
}

int64_t kbn_core_step(kbn_core *core, kbn_instant now) {
    core->now = now;
    core->wake_ms = now.steady_ms + 1000;
    kbn_links_review(core);
    kbn_adverts_step(core);
    kbn_routing_step(core);
    kbn_queries_step(core);
    kbn_subscriptions_step(core);
    kbn_intake_step(core);
    kbn_tables_step(core);
    kbn_statuses_step(core);
    kbn_retained_step(core);
    kbn_deliveries_step(core);
    kbn_inflow_step(core);
    kbn_outflow_step(core);
    kbn_log_release(core);
    kbn_links_send(core);
    return core->wake_ms;
}

void kbn_core_complain(kbn_core *core, const char *problem) {
    kbn_core_trouble(core, KBN_ROUTER_FAILURES, 1, "%s", problem);
}

uint64_t kbn_core_troubles(const kbn_core *core) {
    return core->troubles;
}

static kbn_hop_status describe_link(const kbn_core *core, const kbn_outlink *link) {
    kbn_hop_status hop = {link->spec->key.to, link->spec->key.name,
                          .state = !link->open ? KBN_HOP_STANDBY
                                   : link->up  ? KBN_HOP_UP
                                               : KBN_HOP_DOWN};
    for (size_t i = 0; i < KBN_HOP_COUNTER_COUNT; i++)
        hop.counters[i] = link->counters[i];
    KBN_EACH (site, core->sites) {
        const kbn_way *way = &(*site)->way;
        /* What has no way waits at the link that it would have taken. */
        if (way->first ? way->first == link
                       : kbn_links_find(core, (way->last_next ? way->last_next : *site)->name, NULL) == link)
            hop.counters[KBN_HOP_QUEUED] += (*site)->out.queued;
    }
    return hop;
}

static int64_t as_counter(double cost) {
    return (int64_t)KBN_MIN(KBN_MAX(cost / 1000, 0), 1e14);
}

kbn_router_status kbn_core_status(const kbn_core *core, kbn_instant now) {
    kbn_router_status status = {core->self->name, .problem = core->troubles ? core->problem.text : NULL,
                                .ontology = core->ontology_digest.text,
                                .watch_only = core->mesh->router.watch_only};
    for (size_t i = 0; i < KBN_ROUTER_COUNTER_COUNT; i++)
        status.counters[i] = core->counters[i];
    status.counters[KBN_ROUTER_BROKER_DOWN] = core->deliveries.window == 0;
    status.counters[KBN_ROUTER_LOG_BYTES] = (int64_t)kbn_log_used(core);
    status.counters[KBN_ROUTER_LOG_LIMIT_BYTES] = core->mesh->router.log_bytes;
    status.counters[KBN_ROUTER_ROUTES_COST] = as_counter(core->channels.routes_cost);
    status.counters[KBN_ROUTER_TREES_COST] =
        as_counter(core->channels.routes_cost - core->channels.saved_cost);
    status.counters[KBN_ROUTER_STOPPED_QUERIES] = kbn_queries_count_stopped(&core->queries);
    status.counters[KBN_ROUTER_RETAINED] = (int64_t)kbn_table_count(&core->retention.by_topic);
    KBN_EACH (site, core->sites)
        status.counters[KBN_ROUTER_UNREACHABLE] +=
            (*site)->out.queued && now.steady_ms - (*site)->out.heard_ms >= UNREACHABLE_AFTER_MS;
    KBN_EACH (link, core->links)
        KBN_APPEND(status.links, describe_link(core, *link));
    return status;
}

void kbn_core_tell_watched(kbn_core *core, kbn_strings *lines) {
    KBN_EACH (entry, core->sites) {
        kbn_site *site = *entry;
        if (site->out.watched)
            KBN_APPEND(*lines, kbn_format("would have %s %" PRId64 " message%s for %s%s%s",
                                          site->way.next ? "sent" : "kept", site->out.watched,
                                          site->out.watched == 1 ? "" : "s", site->name,
                                          site->way.next ? " over the link to " : ", which has no route",
                                          site->way.next ? site->way.next->name : ""));
        site->out.watched = 0;
    }
}
