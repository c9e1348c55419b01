#include "retained_repair.h"

#include <string.h>

enum { CHECK_GAP_MS = 100 };

static void republish(void *context, const kbn_batch_item *value) {
    const kbn_retained_repair *repair = context;
    KBN_AUTO_BUFFER item = {0}, batch = {0};
    kbn_batch_item_encode(value, &item);
    kbn_batch_add(&batch, (kbn_batch_entry){.item = kbn_cursor_of(&item)});
    kbn_deliveries_add(repair->deliveries, (kbn_batch_source){.origin = repair->sites->self}, &batch);
}

/* A value that the broker has not replayed was deleted at QoS 0 while the router was away. Or else the broker
 * hides it from the router, which can only be so with another site's value; that is put back. */
static void handle_missing(void *context, const kbn_batch_item *value) {
    const kbn_retained_repair *repair = context;
    /* The store is about to replace the value, and with it this string. */
    KBN_AUTO_FREE char *topic = kbn_strdup(value->message.topic);
    kbn_site_list destinations = {0};
    kbn_interest_find_sites(repair->interest, topic, &destinations);
    kbn_batch_item deletion = {.message = {.topic = topic, .qos = 0, .retain = true}, .repair = true};
    if (destinations.count && strcmp(value->version.author, repair->sites->self->name) != 0)
        kbn_retained_store_mark_dirty(repair->store, topic);
    else if (destinations.count && kbn_retained_store_take(repair->store, &deletion))
        kbn_ingest_add_repair(repair->ingest, &deletion, &destinations);
    free(destinations.items);
}

/* The tag changes when the site loses its state, and when its topics change. It is never 0. */
static uint64_t needs_of(const kbn_site *site) {
    uint64_t tag = site->advert.epoch;
    KBN_EACH (filter, site->config->topics)
        tag += kbn_hash_text(0, *filter);
    return tag | 1;
}

typedef struct {
    const kbn_retained_repair *repair;
    kbn_site *site;
} site_repair;

/* Each author repairs its own values, which keeps them in order with its other messages. Others step in only
 * for a site that has lost its own values, and for an author that has left the mesh. */
static void send_to_site(void *context, const kbn_batch_item *value) {
    site_repair *job = context;
    const kbn_sites *sites = job->repair->sites;
    const kbn_site *author = kbn_sites_find(sites, value->version.author);
    bool is_ours_to_send = author == sites->self || author == job->site || !author || !author->config;
    if (is_ours_to_send && kbn_site_wants(job->site, value->message.topic))
        kbn_ingest_add_repair(job->repair->ingest, value, &(kbn_site_list){.items = &job->site, .count = 1});
}

static bool needs_repair(const kbn_retained_repair *repair, const kbn_site *site) {
    if (!site->config || !site->route.next_hop || site->advert.watch_only)
        return false;
    kbn_send_progress progress = kbn_send_windows_progress(repair->windows, site);
    /* In a log that is nearly full, a repair would only overflow again. */
    bool has_room =
        kbn_message_log_used_bytes(repair->log) < (size_t)repair->context->mesh->router.log_bytes / 2;
    return progress.repaired != needs_of(site) && (!progress.queued || has_room);
}

void kbn_retained_repair_step(kbn_retained_repair *repair) {
    if (repair->context->mesh->router.watch_only)
        return;
    if (kbn_deliveries_is_connected(repair->deliveries)) {
        kbn_retained_store_visit_dirty(repair->store, republish, repair);
        kbn_retained_store_visit_missing(repair->store, handle_missing, repair);
    }
    if (!kbn_router_is_due(repair->context, repair->next_check_ms))
        return;
    repair->next_check_ms = repair->context->now.steady_ms + CHECK_GAP_MS;
    KBN_EACH (site, repair->sites->all) {
        if (!needs_repair(repair, *site))
            continue;
        kbn_retained_store_visit_all(repair->store, send_to_site,
                                     &(site_repair){.repair = repair, .site = *site});
        kbn_send_windows_set_repaired(repair->windows, *site, needs_of(*site));
    }
}
