#include "interest.h"

#include <string.h>

#include "kbn/model/topic.h"

typedef struct {
    const char *filter;
    kbn_site_list sites;
} wanted_filter;

struct kbn_interest {
    const kbn_router_context *context;
    const kbn_sites *sites;
    kbn_router_journal *journal;
    kbn_broker_adapter broker;
    KBN_ARRAY(wanted_filter) wanted;
    kbn_strings extra;
    kbn_strings filters;   /* These are the wanted and the extra ones that no other covers. */
    kbn_strings confirmed; /* The broker's session has these. */
    bool is_confirmed;
};

kbn_interest *kbn_interest_new(const kbn_router_context *context, const kbn_sites *sites,
                               kbn_router_journal *journal, kbn_broker_adapter broker) {
    kbn_interest *interest = kbn_alloc(1, sizeof *interest);
    *interest = (kbn_interest){.context = context, .sites = sites, .journal = journal, .broker = broker};
    return interest;
}

static void clear_wanted(kbn_interest *interest) {
    KBN_EACH (wanted, interest->wanted)
        free(wanted->sites.items);
    interest->wanted.count = 0;
}

void kbn_interest_free(kbn_interest *interest) {
    clear_wanted(interest);
    free(interest->wanted.items);
    kbn_strings_free(&interest->extra);
    kbn_strings_free(&interest->filters);
    kbn_strings_free(&interest->confirmed);
    free(interest);
}

/* Filters that merely overlap stay apart. One that matched both would also take topics that nobody wants, and
 * those could fill the broker's queue while the router is away. */
static void add_unless_covered(kbn_strings *filters, const char *filter) {
    KBN_EACH (other, *filters)
        if (kbn_topic_filter_covers(*other, filter))
            return;
    for (size_t i = filters->count; i--;) {
        if (kbn_topic_filter_covers(filter, filters->items[i])) {
            free(filters->items[i]);
            KBN_REMOVE(*filters, i);
        }
    }
    kbn_strings_add(filters, filter);
}

static void update_filters(kbn_interest *interest) {
    KBN_AUTO(kbn_strings_free) kbn_strings filters = {0};
    KBN_EACH (wanted, interest->wanted)
        add_unless_covered(&filters, wanted->filter);
    KBN_EACH (filter, interest->extra)
        add_unless_covered(&filters, *filter);
    if (kbn_strings_equal(&filters, &interest->filters))
        return;
    kbn_strings_set(&interest->filters, &filters);
    interest->is_confirmed = false;
    interest->broker.ops->set_interest(interest->broker.self, &filters);
}

static wanted_filter *find_or_add(kbn_interest *interest, const char *filter) {
    KBN_EACH (wanted, interest->wanted)
        if (strcmp(wanted->filter, filter) == 0)
            return wanted;
    size_t added = KBN_APPEND(interest->wanted, (wanted_filter){.filter = filter});
    return &interest->wanted.items[added];
}

void kbn_interest_configure(kbn_interest *interest) {
    clear_wanted(interest);
    KBN_EACH (broker, interest->context->mesh->brokers) {
        kbn_site *site = kbn_sites_find(interest->sites, broker->name);
        KBN_EACH (filter, broker->topics)
            if (site != interest->sites->self && !kbn_topic_is_local(*filter))
                kbn_site_list_add(&find_or_add(interest, *filter)->sites, site);
    }
    update_filters(interest);
}

void kbn_interest_set_extra(kbn_interest *interest, const kbn_strings *filters) {
    kbn_strings_set(&interest->extra, filters);
    update_filters(interest);
}

void kbn_interest_find_sites(const kbn_interest *interest, const char *topic, kbn_site_list *destinations) {
    /* A router that only watches counts what it would send, also to others that only watch. */
    bool watching = interest->context->mesh->router.watch_only;
    destinations->count = 0;
    KBN_EACH (wanted, interest->wanted) {
        if (!kbn_topic_matches(wanted->filter, topic))
            continue;
        KBN_EACH (site, wanted->sites)
            if (watching || !(*site)->advert.watch_only)
                kbn_site_list_add(destinations, *site);
    }
}

bool kbn_interest_has(const kbn_interest *interest, const char *topic) {
    KBN_EACH (wanted, interest->wanted)
        if (kbn_topic_matches(wanted->filter, topic))
            return true;
    return false;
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
