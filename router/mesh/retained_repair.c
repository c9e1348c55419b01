#include "retained_repair.h"

#include <string.h>

enum {
    CHECK_GAP_MS = 100,
    DIRTY_GAP_MS = 100,
    SHARE_GAP_MS = 2000,
    /* No more than this is put before a live message. */
    MAX_QUEUED_MESSAGES = 500,
    MAX_QUEUED_BYTES = 128 << 10,
};

/* A repair of one site. It begins anew if the site's needs change, or if it misses a message meanwhile. */
typedef struct {
    uint64_t tag, losses;
    size_t next_slot;
    bool sends_all;
} repair_progress;

typedef struct {
    repair_progress progress;
    uint64_t refusals; /* those of the site's that have been acted on */
} site_repair;

static site_repair *repair_of(kbn_retained_repair *repair, const kbn_site *site) {
    return kbn_per_site_get(&repair->progress, site, sizeof(site_repair));
}

void kbn_retained_repair_free(kbn_retained_repair *repair) {
    kbn_per_site_free(&repair->progress, NULL);
}

/* ---- This site's broker ---- */

static void republish_dirty(kbn_retained_repair *repair) {
    kbn_retained_store *store = repair->store;
    if (!repair->next_dirty_slot) {
        if (!store->any_dirty || !kbn_router_is_due(repair->context, repair->next_dirty_ms))
            return;
        store->any_dirty = false;
    }
    while (repair->next_dirty_slot < store->slots.count) {
        if (repair->next_dirty_slot && kbn_deliveries_bytes(repair->deliveries) >= MAX_QUEUED_BYTES)
            return;
        kbn_retained_entry *entry = store->slots.items[repair->next_dirty_slot++];
        if (entry && entry->dirty) {
            kbn_batch_item value = kbn_retained_store_value(store, entry);
            kbn_deliveries_add_retained(repair->deliveries, &value);
        }
    }
    repair->next_dirty_slot = 0;
    repair->next_dirty_ms = repair->context->now.steady_ms + DIRTY_GAP_MS;
}

/* ---- The other sites ---- */

static void send_to_all(kbn_retained_repair *repair, const kbn_retained_entry *entry) {
    kbn_site_list destinations = {0};
    kbn_batch_item value = kbn_retained_store_value(repair->store, entry);
    kbn_interest_find_sites(repair->interest, value.message.topic, &destinations);
    for (size_t i = destinations.count; i--;)
        if (!kbn_retained_may_pass(repair->sharing, &value, repair->sites->self, destinations.items[i]))
            KBN_REMOVE(destinations, i);
    if (destinations.count)
        kbn_ingest_add_repair(repair->ingest, &value, &destinations);
    free(destinations.items);
}

static void send_unshared(kbn_retained_repair *repair) {
    KBN_TABLE_EACH (kbn_retained_entry, entry, repair->store->by_topic) {
        if (entry->unshared)
            send_to_all(repair, entry);
        entry->unshared = false;
    }
    repair->store->any_unshared = false;
    repair->next_share_ms = repair->context->now.steady_ms + SHARE_GAP_MS;
}

/* The tag changes when the site loses its state, and when the flows to it change. It is never 0. */
static uint64_t needs_of(const kbn_retained_repair *repair, const kbn_site *site) {
    uint64_t tag = site->advert.state_id + 2 * kbn_receive_windows_incarnation(repair->received, site);
    return (tag + site->flows_hash) | 1;
}

/* Returns a hash of the mesh files that differ from this site's on the way to the site, or 0 if none does.
 * Those may refuse or misname a value, so a repair counts only until they change. */
static uint64_t disagreement_with(const kbn_sites *sites, const kbn_site *site) {
    uint64_t hash = 0;
    KBN_EACH (edge, site->route.edges) {
        uint64_t theirs = sites->all.items[(*edge)->to]->advert.mesh_hash;
        if (theirs != sites->mesh_hash)
            hash = kbn_hash_number(hash, theirs) | 2;
    }
    return hash & ~UINT64_C(1);
}

/* It is no use to send a refused value again while the files still differ in the same way. */
static void act_on_refusals(kbn_retained_repair *repair, const kbn_site *site) {
    kbn_send_progress sent = kbn_send_windows_progress(repair->windows, site);
    site_repair *state = repair_of(repair, site);
    bool has_new = sent.refusals && sent.refusals != state->refusals;
    state->refusals = sent.refusals;
    if (!has_new)
        return;
    uint64_t needs = needs_of(repair, site), disagreement = disagreement_with(repair->sites, site);
    if (!disagreement)
        kbn_send_windows_note_loss(repair->windows, site);
    else if (sent.repaired == needs)
        kbn_send_windows_set_repaired(repair->windows, site, needs ^ disagreement);
}

/* Each author repairs its own values, which keeps them in order with its other messages. Others step in for
 * an author that is away. */
static bool is_ours_to_send(const kbn_sites *sites, const kbn_batch_item *value) {
    const kbn_site *author = kbn_sites_find(sites, value->version.author);
    bool is_away = !author || !author->config || !kbn_site_is_reachable(author);
    return author == sites->self || is_away;
}

/* Returns whether the repair is unfinished, and can go on soon. */
static bool repair_site(kbn_retained_repair *repair, kbn_site *site) {
    const kbn_retained_store *store = repair->store;
    act_on_refusals(repair, site);
    kbn_send_progress sent = kbn_send_windows_progress(repair->windows, site);
    uint64_t needs = needs_of(repair, site), tag = needs ^ disagreement_with(repair->sites, site);
    if (sent.repaired == needs || sent.repaired == tag)
        return false;
    /* In a log that is nearly full, a repair would only overflow again. */
    size_t room = KBN_MIN((size_t)repair->context->mesh->router.log_bytes / 4, MAX_QUEUED_BYTES);
    bool is_tight = kbn_backlog_bytes(repair->backlog) > (size_t)repair->context->mesh->router.log_bytes / 2;
    if ((is_tight && sent.queued) || sent.queued - sent.held >= MAX_QUEUED_MESSAGES)
        return true;
    repair_progress *progress = &repair_of(repair, site)->progress;
    if (progress->tag != tag || progress->losses != sent.losses)
        *progress = (repair_progress){.tag = tag, .losses = sent.losses, .sends_all = progress->sends_all};
    for (size_t bytes = 0; progress->next_slot < store->slots.count; progress->next_slot++) {
        const kbn_retained_entry *entry = store->slots.items[progress->next_slot];
        if (bytes >= room)
            return true;
        if (entry && site != repair->sites->self && strcmp(entry->item.version.author, site->name) == 0) {
            /* The site may have lost its own value before all others had it. */
            send_to_all(repair, entry);
        } else if (entry && (progress->sends_all || is_ours_to_send(repair->sites, &entry->item)) &&
                   kbn_retained_may_pass(repair->sharing, &entry->item, repair->sites->self, site)) {
            kbn_batch_item value = kbn_retained_store_value(store, entry);
            kbn_ingest_add_repair(repair->ingest, &value, &(kbn_site_list){.items = &site, .count = 1});
        } else {
            continue;
        }
        bytes += entry->size;
    }
    kbn_send_windows_set_repaired(repair->windows, site, tag);
    *progress = (repair_progress){0};
    return false;
}

void kbn_retained_repair_send_all(kbn_retained_repair *repair, const kbn_site *site) {
    repair_of(repair, site)->progress.sends_all = true;
    kbn_send_windows_note_loss(repair->windows, site);
}

/* A site misses all changes for as long as it only watches. */
static void note_watchers(kbn_retained_repair *repair) {
    KBN_EACH (site, repair->sites->all)
        if ((*site)->advert.watch_only && kbn_send_windows_progress(repair->windows, *site).repaired)
            kbn_send_windows_note_loss(repair->windows, *site);
}

void kbn_retained_repair_step(kbn_retained_repair *repair) {
    kbn_router_context *context = repair->context;
    if (context->mesh->router.watch_only)
        return;
    if (kbn_retained_scan_is_settled(repair->scan))
        republish_dirty(repair);
    note_watchers(repair);
    if (!kbn_retained_scan_is_verified(repair->scan))
        return;
    if (repair->store->any_unshared && kbn_router_is_due(context, repair->next_share_ms))
        send_unshared(repair);
    if (!kbn_router_is_due(context, repair->next_check_ms))
        return;
    bool goes_on = false;
    KBN_EACH (site, repair->sites->all)
        if ((*site)->config && (*site)->route.next_hop && !(*site)->advert.watch_only)
            goes_on |= repair_site(repair, *site);
    repair->next_check_ms = context->now.steady_ms + (goes_on ? CHECK_GAP_MS / 10 : CHECK_GAP_MS);
    if (goes_on)
        kbn_router_wake_at(context, repair->next_check_ms);
}

bool kbn_retained_repair_is_everywhere(void *context, const char *topic) {
    const kbn_retained_repair *repair = context;
    KBN_AUTO(kbn_flow_matches_free) kbn_flow_matches matches = {0};
    kbn_flows_find(repair->context->mesh, repair->sites->self->config, NULL, topic, &matches);
    KBN_EACH (match, matches) {
        const kbn_site *site = kbn_sites_find(repair->sites, match->to);
        if (kbn_site_may_have_router(site) &&
            (!kbn_site_is_reachable(site) ||
             kbn_send_windows_progress(repair->windows, site).repaired != needs_of(repair, site)))
            return false;
    }
    return true;
}
