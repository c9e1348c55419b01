#include "retained_audit.h"

enum { GAP_MS = 10000, MAX_ROUNDS = 30, AGREEMENTS = 2 };

typedef struct {
    int64_t next_ms;
    int rounds, agreements; /* of the audit that this site has begun */
    uint64_t difference;    /* a hash of the last two digests, if they differed */
    uint64_t repaired_difference;
} site_audit;

void kbn_retained_audit_free(kbn_retained_audit *audit) {
    kbn_per_site_free(&audit->by_site, NULL);
}

/* A deletion counts like no value, and one that expires ends at another moment on each site. */
static uint64_t digest_for(const kbn_retained_repair *repair, const kbn_site *site) {
    uint64_t digest = 0;
    KBN_TABLE_EACH (kbn_retained_entry, entry, repair->store->by_topic) {
        const kbn_message *value = &entry->item.message;
        if (value->payload_size && !value->expires &&
            kbn_retained_is_common(repair->sharing, &entry->item, site))
            digest += kbn_hash_text(kbn_retained_content(value), value->topic);
    }
    return digest;
}

static bool is_quiet(const kbn_retained_repair *repair, const kbn_site *site) {
    return kbn_retained_scan_is_verified(repair->scan) && !repair->context->mesh->router.watch_only &&
           site != repair->sites->self && site->flows_hash && site->sends_to_here &&
           kbn_site_is_reachable(site) && !site->advert.watch_only &&
           !kbn_send_windows_progress(repair->windows, site).queued;
}

static void send_digest(const kbn_retained_audit *audit, const kbn_site *site, uint64_t digest,
                        bool is_answer) {
    KBN_AUTO(kbn_delivery_tree_free) kbn_delivery_tree tree = {0};
    kbn_delivery_tree_add_target(&tree, audit->repair->sites, site);
    kbn_packet packet = {.kind = is_answer ? KBN_PACKET_DIGEST_ANSWER : KBN_PACKET_DIGEST, .end = digest};
    kbn_forwarder_send(audit->forwarder, &tree, packet, false);
}

void kbn_retained_audit_step(kbn_retained_audit *audit) {
    const kbn_retained_repair *repair = audit->repair;
    int64_t now_ms = repair->context->now.steady_ms;
    KBN_EACH (site, repair->sites->all) {
        site_audit *state = kbn_per_site_get(&audit->by_site, *site, sizeof *state);
        if (!state->next_ms)
            state->next_ms = now_ms + GAP_MS;
        if (state->agreements >= AGREEMENTS || state->rounds >= MAX_ROUNDS || now_ms < state->next_ms ||
            !is_quiet(repair, *site))
            continue;
        state->rounds++;
        state->next_ms = now_ms + GAP_MS;
        send_digest(audit, *site, digest_for(repair, *site), false);
    }
}

void kbn_retained_audit_take(kbn_retained_audit *audit, kbn_site *site, const kbn_packet *packet) {
    if (!is_quiet(audit->repair, site))
        return;
    site_audit *state = kbn_per_site_get(&audit->by_site, site, sizeof *state);
    uint64_t own = digest_for(audit->repair, site);
    uint64_t difference = own == packet->end ? 0 : kbn_hash_number(own, packet->end);
    if (packet->kind == KBN_PACKET_DIGEST)
        send_digest(audit, site, own, true);
    else
        state->agreements = difference ? 0 : state->agreements + 1;
    /* A difference that a repair does not end, as between two mesh files, is repaired only once. */
    if (difference && difference == state->difference && difference != state->repaired_difference) {
        state->repaired_difference = difference;
        kbn_retained_repair_send_all(audit->repair, site);
    }
    state->difference = difference;
}
