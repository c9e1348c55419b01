#include "flow_guard.h"

#include <string.h>

/* A deferred batch is asked for again after this time. That renews router-denied before it would end. */
enum { DEFERRAL_MS = 240000 };

/* The first batch of a window that this site has not let through. Zeroed means none. */
typedef struct {
    uint64_t epoch, end;
    uint64_t rights_hash; /* the origin's, at that time */
    int64_t until_ms;
} deferral;

static void free_targets(void *targets) {
    kbn_per_site_free(targets, NULL);
}

void kbn_flow_guard_configure(kbn_flow_guard *guard, uint64_t log_end) {
    kbn_per_site_free(&guard->deferrals, free_targets);
    guard->deferrals = (kbn_per_site){0};
    guard->configured_end = log_end;
    guard->least_max_age_ms = KBN_ANY_AGE;
    KBN_EACH (flow, guard->context->mesh->flows)
        if (kbn_site_set_find(&flow->from, guard->sites->self->name))
            guard->least_max_age_ms = KBN_MIN(guard->least_max_age_ms, flow->service.max_age_ms);
}

void kbn_flow_guard_free(kbn_flow_guard *guard) {
    kbn_flow_matches_free(&guard->matches);
    kbn_per_site_free(&guard->deferrals, free_targets);
}

/* One packet's check. */
typedef struct {
    kbn_flow_guard *guard;
    const kbn_packet *packet;
    const kbn_mesh_broker *origin; /* NULL if the mesh file does not have it */
    bool is_own;
} check;

/* The latest value of a topic goes however old it is, so that the sites converge. */
static bool is_superseded(const kbn_flow_guard *guard, const kbn_batch_item *item) {
    const kbn_retained_entry *entry = kbn_retained_store_find(guard->retained, item->message.topic);
    return entry && strcmp(entry->item.version.author, guard->sites->self->name) == 0 &&
           kbn_retained_version_compare(entry->item.version, item->version) > 0;
}

static bool is_too_old(const check *job, const kbn_batch_item *item) {
    KBN_EACH (match, job->guard->matches)
        if ((int64_t)job->packet->age_ms <= match->flow->service.max_age_ms)
            return false;
    return !item->message.retain || is_superseded(job->guard, item);
}

/* A flow takes the item's topic to the target, so the mesh file has both sites. */
static bool may_pass(const check *job, const kbn_batch_item *item, const kbn_tree_node *target) {
    const kbn_sites *sites = job->guard->sites;
    return !item->message.retain ||
           kbn_retained_may_pass(job->guard->sharing, item, kbn_sites_find(sites, job->packet->origin),
                                 kbn_sites_find(sites, target->site));
}

static kbn_withdrawal judge(const check *job, const kbn_batch_item *item, const kbn_tree_node *target) {
    kbn_flow_guard *guard = job->guard;
    const kbn_mesh *mesh = guard->context->mesh;
    const char *topic = item->message.topic;
    /* A subscription needs no flow, and a flow's greatest age does not bind it. */
    if (item->subscribable &&
        kbn_mesh_lets_subscribe(mesh, job->origin, kbn_mesh_find_broker(mesh, target->site, NULL), topic))
        return KBN_NOT_WITHDRAWN;
    kbn_flows_find(mesh, job->origin, target->site, topic, &guard->matches);
    if (!guard->matches.count || !may_pass(job, item, target))
        return job->is_own ? KBN_WITHDRAWN_BY_ORIGIN : KBN_WITHDRAWN_IN_TRANSIT;
    return job->is_own && is_too_old(job, item) ? KBN_WITHDRAWN_TOO_OLD : KBN_NOT_WITHDRAWN;
}

static void withdraw(const check *job, const kbn_tree_node *target, kbn_batch_withdrawn withdrawn,
                     kbn_buffer *out) {
    if (withdrawn.reason == KBN_WITHDRAWN_IN_TRANSIT && withdrawn.ends_message)
        kbn_router_report(job->guard->context, KBN_ROUTER_DENIED, 1,
                          "%s has sent a message on %.80s for %.128s, which no flow in this site's mesh file "
                          "allows; give both sites the same file",
                          job->packet->origin, withdrawn.topic, target->site);
    /* Only a site that might have had the message may know its topic. */
    if (withdrawn.reason != KBN_WITHDRAWN_TOO_OLD)
        withdrawn.topic = NULL;
    KBN_AUTO_BUFFER mask = {0}, encoded = {0};
    kbn_mask_set(&mask, target->slot);
    kbn_batch_withdrawn_encode(&withdrawn, &encoded);
    kbn_batch_add(out, (kbn_batch_entry){.mask = kbn_cursor_of(&mask), .item = kbn_cursor_of(&encoded)});
}

static void check_entry(const check *job, kbn_batch_entry entry, kbn_buffer *allowed, kbn_buffer *out) {
    kbn_batch_withdrawn earlier;
    kbn_batch_item item;
    bool is_withdrawn = kbn_batch_withdrawn_decode(entry.item, &earlier);
    bool is_readable = !is_withdrawn && kbn_batch_head_decode(entry.item, &item);
    kbn_buffer_truncate(allowed, 0);
    for (size_t i = 1; i < job->packet->node_count; i++) {
        const kbn_tree_node *target = &job->packet->nodes[i];
        if (!target->target || !kbn_mask_has(entry.mask, target->slot))
            continue;
        kbn_batch_withdrawn withdrawn = {.reason = KBN_WITHDRAWN_IN_TRANSIT,
                                         .ends_message = kbn_batch_entry_ends_message(entry),
                                         .topic = "a topic that cannot be read"};
        if (is_readable) {
            withdrawn.reason = judge(job, &item, target);
            withdrawn.topic = item.message.topic;
            withdrawn.was_retained = item.message.retain;
        }
        if (is_withdrawn || withdrawn.reason == KBN_NOT_WITHDRAWN)
            kbn_mask_set(allowed, target->slot);
        else
            withdraw(job, target, withdrawn, out);
    }
    if (allowed->size)
        kbn_batch_add(out, (kbn_batch_entry){.mask = kbn_cursor_of(allowed), .item = entry.item});
}

/* This site's own messages were matched when they were taken. And where every site has transit, each can pass
 * as any origin, so a check on the way would add nothing to that of the destination. */
static bool needs_check(const kbn_flow_guard *guard, const kbn_packet *packet, bool is_own) {
    if (packet->node_count < 2 || !kbn_cursor_more(&packet->body))
        return false;
    if (is_own)
        return packet->end <= guard->configured_end || (int64_t)packet->age_ms > guard->least_max_age_ms;
    return !guard->context->mesh->router.transit.is_all;
}

kbn_cursor kbn_flow_guard_check(kbn_flow_guard *guard, const kbn_packet *packet, kbn_buffer *room) {
    bool is_own = strcmp(packet->origin, guard->sites->self->name) == 0;
    if (!needs_check(guard, packet, is_own))
        return packet->body;
    check job = {.guard = guard,
                 .packet = packet,
                 .origin = kbn_mesh_find_broker(guard->context->mesh, packet->origin, NULL),
                 .is_own = is_own};
    KBN_AUTO_BUFFER allowed = {0};
    kbn_buffer_reserve(room, kbn_cursor_left(packet->body));
    kbn_cursor batch = packet->body;
    for (kbn_batch_entry entry; kbn_batch_next(&batch, &entry);)
        check_entry(&job, entry, &allowed, room);
    return kbn_cursor_of(room);
}

static bool are_joined(const kbn_mesh *mesh, const char *from, const char *to) {
    if (mesh->knowledge.subscribable.count && kbn_mesh_find_broker(mesh, from, NULL) &&
        kbn_mesh_find_broker(mesh, to, NULL))
        return true;
    KBN_EACH (flow, mesh->flows)
        if (kbn_flow_joins(flow, from, to))
            return true;
    return false;
}

/* Returns whether the packet has a message for the target that no flow allows, and reports each. */
static bool report_too_early(kbn_flow_guard *guard, const kbn_packet *packet, const kbn_tree_node *target) {
    const kbn_mesh *mesh = guard->context->mesh;
    const kbn_mesh_broker *origin = kbn_mesh_find_broker(mesh, packet->origin, NULL);
    bool is_early = false;
    kbn_cursor batch = packet->body;
    kbn_batch_item item;
    for (kbn_batch_entry entry; kbn_batch_next(&batch, &entry);) {
        if (!kbn_mask_has(entry.mask, target->slot) || !kbn_batch_head_decode(entry.item, &item))
            continue;
        kbn_flows_find(mesh, origin, target->site, item.message.topic, &guard->matches);
        if (guard->matches.count)
            continue;
        is_early = true;
        kbn_router_report(guard->context, KBN_ROUTER_DENIED, 1,
                          "%s has sent a message on %.80s for %.128s, which no flow in this site's mesh "
                          "file allows, so it waits there; give both sites the same file",
                          packet->origin, item.message.topic, target->site);
    }
    return is_early;
}

static deferral *deferral_of(kbn_flow_guard *guard, const kbn_site *origin, const kbn_site *target,
                             kbn_traffic_class traffic) {
    kbn_per_site *targets = kbn_per_site_get(&guard->deferrals, origin, sizeof *targets);
    deferral *by_class = kbn_per_site_get(targets, target, KBN_CLASS_COUNT * sizeof *by_class);
    return &by_class[traffic];
}

bool kbn_flow_guard_defers(kbn_flow_guard *guard, const kbn_packet *packet, const kbn_tree_node *target) {
    const kbn_mesh *mesh = guard->context->mesh;
    if (target != packet->nodes && mesh->router.transit.is_all)
        return false;
    const kbn_site *origin = kbn_sites_find(guard->sites, packet->origin);
    bool differs = !origin || origin->advert.rights_hash != guard->sites->rights_hash;
    if (!kbn_class_is_new(packet->traffic) && (!differs || are_joined(mesh, packet->origin, target->site)))
        return false;
    const kbn_site *destination = kbn_sites_find(guard->sites, target->site);
    if (!origin || !destination)
        return kbn_cursor_more(&packet->body) ? report_too_early(guard, packet, target)
                                              : target->previous_end > target->acked;
    deferral *first = deferral_of(guard, origin, destination, packet->traffic);
    int64_t now_ms = guard->context->now.steady_ms;
    bool stands = differs && now_ms < first->until_ms && first->epoch == packet->epoch &&
                  first->rights_hash == origin->advert.rights_hash && target->acked < first->end;
    /* The answer to a poll or a later batch would tell of the gap, and have all sent again in vain. */
    if (stands && target->previous_end >= first->end)
        return true;
    if (!report_too_early(guard, packet, target)) {
        if (packet->end == first->end)
            *first = (deferral){0};
        return false;
    }
    *first = (deferral){.epoch = packet->epoch,
                        .end = packet->end,
                        .rights_hash = origin->advert.rights_hash,
                        .until_ms = now_ms + DEFERRAL_MS};
    return true;
}
