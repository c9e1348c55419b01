/* Describes the core's state for the aggregators and the log. */
#include <inttypes.h>
#include <string.h>

#include "modules.h"

enum { UNREACHABLE_AFTER_MS = 10000 };

bool kbn_core_is_delivering(const kbn_core *core) {
    return !kbn_deliveries_is_empty(core->deliveries);
}

/* Messages for a site that has no route are shown at the link that they would have taken. */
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

static kbn_hop_status describe_link(const kbn_core *core, const kbn_router_link *link) {
    kbn_hop_status hop = {.to = link->config->key.to,
                          .name = link->config->key.name,
                          .url = link->transport.ops->url(link->transport.self),
                          .state = state_of(link)};
    memcpy(hop.counters, link->counters, sizeof hop.counters);
    KBN_EACH (site, core->sites.all)
        if (link_towards(core, *site) == link)
            hop.counters[KBN_HOP_QUEUED] += kbn_send_windows_progress(core->send_windows, *site).queued;
    return hop;
}

static int64_t count_unreachable(const kbn_core *core) {
    int64_t count = 0;
    KBN_EACH (site, core->sites.all) {
        kbn_send_progress progress = kbn_send_windows_progress(core->send_windows, *site);
        count += progress.queued && core->context->now.steady_ms - progress.heard_ms >= UNREACHABLE_AFTER_MS;
    }
    return count;
}

kbn_router_status kbn_core_status(const kbn_core *core) {
    const kbn_router_context *context = core->context;
    kbn_router_status status = {.broker = core->sites.self->name,
                                .watch_only = context->mesh->router.watch_only};
    memcpy(status.counters, context->counters, sizeof status.counters);
    for (size_t i = 0; i < KBN_ROUTER_COUNTER_COUNT; i++)
        status.causes[i] = *context->causes[i].text ? context->causes[i].text : NULL;
    status.counters[KBN_ROUTER_BROKER_DOWN] = !kbn_deliveries_is_connected(core->deliveries);
    status.counters[KBN_ROUTER_LOG_BYTES] = (int64_t)kbn_message_log_used_bytes(core->log);
    status.counters[KBN_ROUTER_LOG_LIMIT_BYTES] = context->mesh->router.log_bytes;
    status.counters[KBN_ROUTER_RETAINED] = (int64_t)kbn_retained_store_count(core->retained);
    status.counters[KBN_ROUTER_UNREACHABLE] = count_unreachable(core);
    KBN_EACH (link, *kbn_router_links_all(core->links))
        KBN_APPEND(status.links, describe_link(core, *link));
    return status;
}

void kbn_core_describe_watched(kbn_core *core, kbn_strings *lines) {
    KBN_EACH (entry, core->sites.all) {
        const kbn_site *site = *entry;
        int64_t count = kbn_ingest_take_watched(core->ingest, site);
        const char *noun = count == 1 ? "message" : "messages";
        if (count && site->route.next_hop)
            KBN_APPEND(*lines, kbn_format("would have sent %" PRId64 " %s for %s over the link to %s", count,
                                          noun, site->name, site->route.next_hop->name));
        else if (count)
            KBN_APPEND(*lines, kbn_format("would have kept %" PRId64 " %s for %s, which has no route", count,
                                          noun, site->name));
    }
}
