#include "interest.h"

#include "kbn/model/topic.h"

struct kbn_interest {
    const kbn_router_context *context;
    const kbn_sites *sites;
    kbn_router_journal *journal;
    kbn_broker_adapter broker;
    kbn_flow_matches matches;
    kbn_strings wanted; /* These are what the flows take. */
    kbn_strings extra;
    kbn_strings filters;   /* These are the wanted and the extra ones that no other covers. */
    kbn_strings confirmed; /* The broker's session has these. */
    bool is_confirmed;
    uint64_t flows_hash; /* of all that start here; 0 before the first file */
};

kbn_interest *kbn_interest_new(const kbn_router_context *context, const kbn_sites *sites,
                               kbn_router_journal *journal, kbn_broker_adapter broker) {
    kbn_interest *interest = kbn_alloc(1, sizeof *interest);
    *interest = (kbn_interest){.context = context, .sites = sites, .journal = journal, .broker = broker};
    return interest;
}

void kbn_interest_free(kbn_interest *interest) {
    kbn_flow_matches_free(&interest->matches);
    kbn_strings_free(&interest->wanted);
    kbn_strings_free(&interest->extra);
    kbn_strings_free(&interest->filters);
    kbn_strings_free(&interest->confirmed);
    free(interest);
}

/* Filters that merely overlap stay apart. One that matched both would also take topics that nobody wants, and
 * those could fill the broker's queue while the router is away. */
static void update_filters(kbn_interest *interest) {
    KBN_AUTO(kbn_strings_free) kbn_strings filters = {0};
    kbn_strings_set(&filters, &interest->wanted);
    KBN_EACH (filter, interest->extra)
        kbn_topic_filters_add(&filters, *filter);
    if (kbn_strings_equal(&filters, &interest->filters))
        return;
    kbn_strings_set(&interest->filters, &filters);
    interest->is_confirmed = false;
    interest->broker.ops->set_interest(interest->broker.self, &filters);
}

bool kbn_interest_configure(kbn_interest *interest) {
    kbn_strings_free(&interest->wanted);
    kbn_flows_sent_filters(interest->context->mesh, interest->sites->self->config, &interest->wanted);
    update_filters(interest);
    uint64_t former = interest->flows_hash;
    interest->flows_hash = 1;
    KBN_EACH (site, interest->sites->all)
        if ((*site)->flows_hash)
            interest->flows_hash += kbn_hash_text((*site)->flows_hash, (*site)->name);
    return former && former != interest->flows_hash;
}

void kbn_interest_set_extra(kbn_interest *interest, const kbn_strings *filters) {
    kbn_strings_set(&interest->extra, filters);
    update_filters(interest);
}

const kbn_flow_matches *kbn_interest_find_flows(kbn_interest *interest, const char *topic,
                                                const kbn_site *site) {
    kbn_flows_find(interest->context->mesh, interest->sites->self->config, site ? site->name : NULL, topic,
                   &interest->matches);
    return &interest->matches;
}

const kbn_flow_matches *kbn_interest_find_sites(kbn_interest *interest, const char *topic,
                                                kbn_site_list *destinations) {
    /* A router that only watches counts what it would send, also to others that only watch. */
    bool watching = interest->context->mesh->router.watch_only;
    destinations->count = 0;
    kbn_interest_find_flows(interest, topic, NULL);
    const char *previous = NULL;
    KBN_EACH (match, interest->matches) {
        if (match->to == previous)
            continue;
        previous = match->to;
        kbn_site *site = kbn_sites_find(interest->sites, match->to);
        if (kbn_site_may_have_router(site) && (watching || !site->advert.watch_only))
            KBN_APPEND(*destinations, site);
    }
    return &interest->matches;
}

bool kbn_interest_has(kbn_interest *interest, const char *topic) {
    return kbn_interest_find_flows(interest, topic, NULL)->count;
}

bool kbn_interest_confirm(kbn_interest *interest, const kbn_strings *filters, bool is_current) {
    bool has_new = false;
    KBN_EACH (filter, *filters)
        has_new |= !kbn_strings_has(&interest->confirmed, *filter);
    kbn_strings_set(&interest->confirmed, filters);
    interest->is_confirmed = is_current;
    kbn_interest_save(interest);
    return has_new;
}

bool kbn_interest_is_confirmed(const kbn_interest *interest) {
    return interest->is_confirmed;
}

void kbn_interest_save(const kbn_interest *interest) {
    kbn_buffer *out = kbn_router_journal_begin(interest->journal, KBN_JOURNAL_INTEREST);
    KBN_EACH (filter, interest->confirmed)
        kbn_put_string(out, *filter);
    kbn_router_journal_end(interest->journal);
}

void kbn_interest_load(kbn_interest *interest, kbn_cursor in) {
    kbn_strings_free(&interest->confirmed);
    while (kbn_cursor_more(&in))
        kbn_strings_add(&interest->confirmed, kbn_get_text(&in));
    interest->broker.ops->restore_interest(interest->broker.self, &interest->confirmed);
}
