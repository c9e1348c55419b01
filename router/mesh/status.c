/* Describes the core's state for the aggregators and the log. */
#include <inttypes.h>
#include <string.h>

#include "modules.h"

enum { UNREACHABLE_AFTER_MS = 10000, SATURATED_LATELY_MS = 5000 };
enum { UNDER_WAY_MS = 1000 }; /* Younger messages are no backlog, so a healthy router reports no queue. */

bool kbn_core_is_delivering(const kbn_core *core) {
    return !kbn_arrivals_is_empty(core->arrivals) ||
           kbn_deliveries_bytes(core->deliveries) + kbn_deliveries_own_bytes(core->deliveries) > 0;
}

int64_t kbn_core_least_backlog(const kbn_core *core) {
    return kbn_send_windows_least_queued(core->send_windows);
}

/* For a site that has no route, it is the link that its messages would have taken. */
static const kbn_router_link *link_towards(const kbn_core *core, const kbn_site *site) {
    if (site->route.first_link)
        return site->route.first_link;
    const kbn_site *neighbour = site->route.last_next_hop ? site->route.last_next_hop : site;
    return kbn_router_links_find(core->links, neighbour->name, NULL);
}

static kbn_hop_state state_of(const kbn_router_link *link) {
    if (!link->enabled)
        return KBN_HOP_STANDBY;
    return link->up ? KBN_HOP_UP : KBN_HOP_DOWN;
}

/* Of parallel links to a site, only one shows the messages for it: the route's, or else the first. */
static bool shows_queue(const kbn_core *core, const kbn_router_link *link) {
    const kbn_router_link *routed = link->to->route.first_link;
    if (routed && routed->to == link->to)
        return routed == link;
    KBN_EACH (other, *kbn_router_links_all(core->links))
        if ((*other)->to == link->to)
            return *other == link;
    return false;
}

static kbn_hop_status describe_link(const kbn_core *core, const kbn_router_link *link) {
    kbn_hop_status hop = {.to = link->config->key.to,
                          .name = link->config->key.name,
                          .url = link->transport.ops->url(link->transport.self),
                          .state = state_of(link)};
    memcpy(hop.counters, link->counters, sizeof hop.counters);
    const kbn_link_quality *quality = &link->quality;
    if (link->up && quality->full_bytes_per_ms > 0) {
        hop.counters[KBN_HOP_FULL_KBPS] = kbn_kbps(quality->full_bytes_per_ms);
        hop.counters[KBN_HOP_SATURATED] =
            core->context->now.steady_ms - quality->saturated_ms < SATURATED_LATELY_MS;
    }
    hop.counters[KBN_HOP_OFFERED_KBPS] =
        (int64_t)(8 * kbn_router_links_offered_bytes_per_ms(core->links, link));
    int64_t queued = kbn_send_windows_progress(core->send_windows, link->to).queued;
    if (queued && shows_queue(core, link))
        hop.counters[KBN_HOP_QUEUED] = queued;
    return hop;
}

static kbn_queue_state queue_state(const kbn_core *core, const kbn_site *site) {
    if (site == core->sites.self)
        return kbn_deliveries_is_connected(core->deliveries) ? KBN_QUEUE_SENDING : KBN_QUEUE_BROKER_DOWN;
    if (!kbn_site_is_reachable(site))
        return KBN_QUEUE_NO_ROUTE;
    if (site->advert.broker_down)
        return KBN_QUEUE_BROKER_DOWN;
    kbn_send_progress progress = kbn_send_windows_progress(core->send_windows, site);
    if (progress.obstacle)
        return KBN_QUEUE_OTHER_FLOWS;
    if (progress.held)
        return KBN_QUEUE_METERED;
    int64_t silence_ms = core->context->now.steady_ms - progress.heard_ms;
    return silence_ms < UNREACHABLE_AFTER_MS + 2 * site->route.rtt_ms ? KBN_QUEUE_SENDING
                                                                      : KBN_QUEUE_NO_ANSWER;
}

static int oldest_first(const void *left, const void *right) {
    const kbn_queue_status *a = left, *b = right;
    if (a->oldest_s != b->oldest_s)
        return a->oldest_s > b->oldest_s ? -1 : 1;
    return strcmp(a->to, b->to);
}

static void describe_queues(const kbn_core *core, kbn_whereabouts *all) {
    KBN_EACH (site, core->sites.all) {
        kbn_queue_status queue = {.to = (*site)->name};
        int64_t age_ms = 0;
        for (kbn_log_slot slot = {.site = *site}; slot.traffic < KBN_CLASS_COUNT; slot.traffic++) {
            kbn_send_queue window = kbn_send_windows_queue(core->send_windows, slot);
            if (!window.messages)
                continue;
            int64_t own_age_ms = kbn_send_windows_age_ms(core->send_windows, slot);
            queue.messages += window.messages;
            queue.bytes += window.bytes;
            age_ms = KBN_MAX(age_ms, own_age_ms);
        }
        if (age_ms < UNDER_WAY_MS)
            continue;
        queue.oldest_s = age_ms / 1000;
        queue.state = queue_state(core, *site);
        KBN_APPEND(all->queues, queue);
    }
    if (all->queues.count)
        qsort(all->queues.items, all->queues.count, sizeof *all->queues.items, oldest_first);
}

/* A site also counts if it answers polls, but no data has got through to it. */
static bool is_stuck(const kbn_core *core, const kbn_site *site) {
    kbn_send_progress progress = kbn_send_windows_progress(core->send_windows, site);
    const kbn_router_link *link = link_towards(core, site);
    int64_t patience_ms = UNREACHABLE_AFTER_MS + 2 * site->route.rtt_ms;
    bool is_silent = core->context->now.steady_ms - progress.heard_ms >= patience_ms;
    bool is_stalled = core->context->now.steady_ms - progress.progress_ms >= patience_ms;
    bool is_awaited = site->config && site->config->planned && progress.membership != KBN_MEMBER_JOINED;
    if (progress.obstacle && core->context->now.steady_ms - progress.obstacle_ms >= patience_ms)
        return true;
    return site != core->sites.self && !is_awaited && progress.queued > progress.held &&
           (is_silent || (is_stalled && link && link->sender.stalls > 0));
}

/* That needs an operator, so it is a trouble even while no message waits. */
static bool is_refused(const kbn_router_link *link) {
    const kbn_error *failure = link->transport.ops->failure(link->transport.self);
    return link->enabled && !link->up && failure && failure->fault == KBN_FAULT_DENIED;
}

static void explain_stuck(const kbn_core *core, const kbn_site *site, kbn_buffer *out) {
    kbn_send_progress progress = kbn_send_windows_progress(core->send_windows, site);
    int64_t queued = progress.queued;
    kbn_buffer_printf(out, "%s%" PRId64 " message%s for %s, because ", out->size ? "; and " : "", queued,
                      queued == 1 ? " waits" : "s wait", site->name);
    const kbn_mesh *mesh = core->context->mesh;
    if (!site->route.next_hop && site->config && !mesh->router.transit.is_all &&
        !kbn_mesh_find_path(mesh, core->sites.self->config, site->config, NULL)) {
        kbn_buffer_add_text(out,
                            "the mesh file has no path there through sites with transit; see kbnctl check");
        return;
    }
    const kbn_router_link *link = link_towards(core, site);
    if (link && kbn_router_links_explain(core->links, link, out))
        return;
    if (!site->route.next_hop) {
        KBN_EACH (other, *kbn_router_links_all(core->links))
            if (!link && kbn_router_links_explain(core->links, *other, out))
                return;
        kbn_buffer_printf(out, "no path of working links leads there%s; check its router and its links",
                          mesh->router.transit.is_all ? "" : " through sites with transit");
        return;
    }
    const kbn_site *obstacle = kbn_new_flows_find_obstacle(&core->new_flows, &site->route);
    if (obstacle && progress.obstacle)
        kbn_buffer_printf(
            out, "the mesh file of %s has other flows; give all sites the same file, and reload them",
            obstacle->name);
    else if (obstacle)
        kbn_buffer_printf(out,
                          "its router does not answer on the route, where %s has other flows in its mesh "
                          "file; give all sites the same file",
                          obstacle->name);
    else
        kbn_buffer_add_text(out,
                            "its router does not answer on the route; check its log, and its routes back");
}

void kbn_core_review_conditions(kbn_core *core) {
    kbn_router_context *context = core->context;
    kbn_broker_problems broker = core->broker.ops->problems(core->broker.self);
    kbn_router_set_condition(context, KBN_ROUTER_MISCONFIGURED, broker.misconfigured);
    const char *duplicate = broker.duplicate;
    bool has_twin = kbn_link_state_db_has_twin(core->link_state);
    KBN_EACH (link, *kbn_router_links_all(core->links))
        has_twin |= kbn_link_sender_has_twin(&(*link)->sender, context->now.steady_ms);
    if (!duplicate && has_twin)
        duplicate = "its neighbours hear another router under this site's name, as from a cloned host; stop "
                    "one of the two";
    kbn_router_set_condition(context, KBN_ROUTER_DUPLICATE_SITE, duplicate);
}

static bool has_single_path(const kbn_site *site) {
    if (site->has_redundant_flow && site->route.next_hop && !site->second_route.next_hop)
        return true;
    return site->has_unmetered_redundant_flow && kbn_site_unmetered_route(site)->next_hop &&
           !site->second_unmetered_route.next_hop;
}

static void count_single_paths(const kbn_core *core, kbn_router_status *status) {
    KBN_AUTO_BUFFER names = {0};
    KBN_EACH (entry, core->sites.all) {
        const kbn_site *site = *entry;
        if (!has_single_path(site))
            continue;
        status->counters[KBN_ROUTER_SINGLE_PATHS]++;
        if (names.size < KBN_MAX_CAUSE_BYTES / 2)
            kbn_buffer_printf(&names, "%s%s", names.size ? ", " : "", site->name);
    }
    if (!names.size)
        return;
    KBN_AUTO_FREE char *cause = kbn_format("only one path leads to %s, so a redundant flow has no second "
                                           "copy; bring a link back or add one, or turn redundant off",
                                           names.data);
    status->causes[KBN_ROUTER_SINGLE_PATHS] = kbn_arena_strdup(&status->arena, cause);
}

kbn_router_status kbn_core_status(const kbn_core *core) {
    const kbn_router_context *context = core->context;
    kbn_router_status status = {.broker = core->sites.self->name,
                                .watch_only = context->mesh->router.watch_only};
    memcpy(status.counters, context->counters, sizeof status.counters);
    for (size_t i = 0; i < KBN_ROUTER_COUNTER_COUNT; i++)
        if (*context->causes[i].text)
            status.causes[i] = context->causes[i].text;
    status.counters[KBN_ROUTER_LOG_BYTES] = (int64_t)kbn_backlog_bytes(core->backlog);
    status.counters[KBN_ROUTER_LOG_LIMIT_BYTES] = context->mesh->router.log_bytes;
    status.counters[KBN_ROUTER_RETAINED] = (int64_t)kbn_table_count(&core->retained.by_topic);
    /* While the first attempt is under way, there is no cause and no trouble. */
    status.causes[KBN_ROUTER_BROKER_DOWN] = core->broker.ops->problems(core->broker.self).down;
    status.counters[KBN_ROUTER_BROKER_DOWN] = status.causes[KBN_ROUTER_BROKER_DOWN] != NULL;
    KBN_AUTO_BUFFER stuck = {0};
    KBN_EACH (site, core->sites.all) {
        if (!is_stuck(core, *site))
            continue;
        status.counters[KBN_ROUTER_UNREACHABLE]++;
        if (stuck.size < KBN_MAX_CAUSE_BYTES)
            explain_stuck(core, *site, &stuck);
    }
    /* Only a router with messages of its own knows that any wait, and it may be far from the link that is
     * refused. */
    KBN_EACH (link, *kbn_router_links_all(core->links)) {
        if (!is_refused(*link) || is_stuck(core, (*link)->to))
            continue;
        status.counters[KBN_ROUTER_UNREACHABLE]++;
        kbn_buffer_add_text(&stuck, stuck.size ? "; and " : "");
        kbn_router_links_explain(core->links, *link, &stuck);
    }
    if (stuck.size)
        status.causes[KBN_ROUTER_UNREACHABLE] = kbn_arena_strdup(&status.arena, stuck.data);
    KBN_EACH (link, *kbn_router_links_all(core->links))
        KBN_APPEND(status.links, describe_link(core, *link));
    count_single_paths(core, &status);
    kbn_flow_counts_describe(&core->flow_counts, &status);
    describe_queues(core, &status.whereabouts);
    kbn_mesh_tracer_list(core->tracer, &status.whereabouts);
    return status;
}

void kbn_core_describe_watched(kbn_core *core, kbn_strings *lines) {
    KBN_EACH (entry, core->sites.all) {
        const kbn_site *site = *entry;
        int64_t count = kbn_ingest_reset_watched(core->ingest, site);
        const char *noun = count == 1 ? "message" : "messages";
        if (count && site->route.next_hop)
            KBN_APPEND(*lines, kbn_format("would have sent %" PRId64 " %s for %s over the link to %s", count,
                                          noun, site->name, site->route.next_hop->name));
        else if (count)
            KBN_APPEND(*lines, kbn_format("would have kept %" PRId64 " %s for %s, which has no route", count,
                                          noun, site->name));
    }
}
