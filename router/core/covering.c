/* Makes this site's table: those of its subscriptions that no other covers. Each is compared with the widest
 * so far, a few at each step, so that thousands delay no heartbeat. */
#include "core/parts.h"
#include "kbn/model/topic.h"

enum { STEP_COMPARISONS = 100000, TABLE_GAP_MS = 10, TABLE_BYTES_PER_MS = 1000 };

void kbn_covering_add(kbn_subscribers *all, kbn_subscriber *subscriber) {
    subscriber->form = kbn_filter_form_new(subscriber->candidate.filter, true);
    all->table_due = true;
}

static void drop_form(kbn_subscriber *subscriber) {
    kbn_filter_form_free(subscriber->form);
    subscriber->form = NULL;
    subscriber->coverer = NULL;
}

void kbn_covering_remove(kbn_subscribers *all, kbn_subscriber *gone) {
    kbn_subscriber *heir = gone->coverer == gone ? NULL : gone->coverer;
    for (size_t i = 0; gone->coverer == gone && i < all->widest.count; i++)
        if (all->widest.items[i] == gone)
            KBN_REMOVE(all->widest, i);
    all->table_due |= gone->form != NULL;
    bool may_cover = gone->form;
    drop_form(gone);
    if (!may_cover)
        return;
    KBN_TABLE_EACH (kbn_subscriber, other, all->by_name)
        if (other->coverer == gone)
            other->coverer = heir;
}

void kbn_covering_clear(kbn_subscribers *all) {
    all->widest.count = 0;
    KBN_TABLE_EACH (kbn_subscriber, subscriber, all->by_name)
        drop_form(subscriber);
}

static bool covers(const kbn_subscriber *wide, const kbn_subscriber *narrow) {
    return kbn_filter_covers(wide->form, narrow->form) &&
           kbn_topic_filter_covers(wide->request.wish.topic, narrow->request.wish.topic);
}

static void place(kbn_subscribers *all, kbn_subscriber *subscriber) {
    KBN_EACH (wide, all->widest) {
        if (covers(*wide, subscriber)) {
            subscriber->coverer = *wide;
            return;
        }
    }
    size_t kept = 0;
    KBN_EACH (other, all->widest) {
        if (covers(subscriber, *other))
            (*other)->coverer = subscriber;
        else
            all->widest.items[kept++] = *other;
    }
    all->widest.count = kept;
    KBN_APPEND(all->widest, subscriber->coverer = subscriber);
}

/* Returns whether all have their place. */
static bool place_some(kbn_subscribers *all) {
    size_t comparisons = 0;
    KBN_TABLE_EACH (kbn_subscriber, subscriber, all->by_name) {
        if (subscriber->coverer || subscriber->stopped)
            continue;
        if (comparisons > STEP_COMPARISONS)
            return false;
        comparisons += 2 * all->widest.count;
        place(all, subscriber);
    }
    return true;
}

static kbn_subscriber *widest_over(kbn_subscriber *subscriber) {
    for (; subscriber->coverer != subscriber; subscriber = subscriber->coverer)
        subscriber->coverer = subscriber->coverer->coverer;
    return subscriber;
}

static void announce(kbn_core *core) {
    kbn_subscribers *all = &core->subscribers;
    KBN_EACH (wide, all->widest)
        (*wide)->tightest_ms = 0;
    KBN_TABLE_EACH (kbn_subscriber, subscriber, all->by_name) {
        if (subscriber->stopped)
            continue;
        int64_t asked_ms = subscriber->request.wish.max_delay_ms,
                *tightest_ms = &widest_over(subscriber)->tightest_ms;
        if (asked_ms && (!*tightest_ms || asked_ms < *tightest_ms))
            *tightest_ms = asked_ms;
    }
    KBN_AUTO(kbn_wishes_free) kbn_wishes table = {.ontology = core->ontology_digest.text};
    KBN_EACH (wide, all->widest) {
        const kbn_wish *wish = &(*wide)->request.wish;
        KBN_APPEND(table.wishes, (kbn_wish){wish->topic, wish->where, (*wide)->tightest_ms});
    }
    kbn_tables_announce(core, &table);
    KBN_TABLE_EACH (kbn_subscriber, subscriber, all->by_name) {
        if (subscriber->version || subscriber->stopped)
            continue;
        subscriber->version = core->self->table.version;
        subscriber->since_ms = core->now.steady_ms;
    }
    all->revision++;
    all->table_due = false;
    all->statuses_due = true;
    all->table_ms =
        core->now.steady_ms + TABLE_GAP_MS + (int64_t)core->self->table.bytes.size / TABLE_BYTES_PER_MS;
}

void kbn_covering_step(kbn_core *core) {
    kbn_subscribers *all = &core->subscribers;
    /* An empty table would stop messages for subscriptions that the broker has yet to show. */
    bool too_soon = !all->complete && !core->self->table.version && !kbn_table_count(&all->by_name);
    if (!all->table_due || too_soon || core->mesh->router.watch_only || !kbn_core_due(core, all->table_ms))
        return;
    if (place_some(all))
        announce(core);
    else
        kbn_core_wake(core, core->now.steady_ms);
}
