#include "trace/rations.h"

enum { BURST = 4, GAPS_UNTIL_FORGOTTEN = 10 };

typedef struct {
    kbn_ip address;
    int64_t paid_until_ns, answered_ns;
    bool is_silent;
} ration;

static ration *ration_of(kbn_rations *rations, const kbn_ip *router) {
    ration *known = kbn_table_get(&rations->by_address, router, sizeof *router);
    if (!known) {
        known = kbn_memdup(&(ration){.address = *router}, sizeof *known);
        kbn_table_put(&rations->by_address, router, sizeof *router, known);
    }
    return known;
}

static void charge(ration *router, int64_t now_ns) {
    router->paid_until_ns = KBN_MAX(router->paid_until_ns, now_ns) + KBN_ICMP_GAP_NS;
}

int64_t kbn_rations_book(kbn_rations *rations, const kbn_ip *router, int64_t now_ns) {
    ration *known = ration_of(rations, router);
    charge(known, now_ns);
    return KBN_MAX(known->paid_until_ns - BURST * KBN_ICMP_GAP_NS, now_ns);
}

bool kbn_rations_take_spare(kbn_rations *rations, const kbn_ip *router, int64_t now_ns) {
    ration *known = ration_of(rations, router);
    if (known->paid_until_ns > now_ns)
        return false;
    charge(known, now_ns);
    return true;
}

void kbn_rations_note_answer(kbn_rations *rations, const kbn_ip *router, bool was_counted, int64_t now_ns) {
    ration *known = ration_of(rations, router);
    /* A router that answers faster than its ration runs up no debt beyond a burst. */
    if ((!was_counted || known->is_silent) && known->paid_until_ns < now_ns + 2 * KBN_ICMP_GAP_NS * BURST)
        charge(known, now_ns);
    known->is_silent = false;
    known->answered_ns = now_ns;
}

void kbn_rations_note_silence(kbn_rations *rations, const kbn_ip *router, int64_t sent_ns) {
    ration *known = ration_of(rations, router);
    if (known->answered_ns > sent_ns)
        return;
    known->is_silent = true;
    known->paid_until_ns = sent_ns;
}

bool kbn_rations_is_silent(const kbn_rations *rations, const kbn_ip *router) {
    const ration *known = kbn_table_get(&rations->by_address, router, sizeof *router);
    return known && known->is_silent;
}

void kbn_rations_tidy(kbn_rations *rations, int64_t now_ns) {
    KBN_TABLE_EACH (ration, known, rations->by_address)
        if (now_ns - known->paid_until_ns > GAPS_UNTIL_FORGOTTEN * KBN_ICMP_GAP_NS)
            free(kbn_table_remove(&rations->by_address, &known->address, sizeof known->address));
}

void kbn_rations_free(kbn_rations *rations) {
    kbn_table_clear(&rations->by_address, free);
}
