#include "covering.h"

#include "kbn/model/topic.h"

enum { STEP_COMPARISONS = 100000, MIN_TABLE_GAP_MS = 10, TABLE_BYTES_PER_MS = 1000 };

struct kbn_covering {
    kbn_semantic_env *env;
    kbn_subscription_set *subscriptions;
    kbn_site_tables *tables;
    KBN_ARRAY(kbn_subscription *) widest;
    bool complete, table_stale;
    int64_t next_table_ms;
};

kbn_covering *kbn_covering_new(kbn_semantic_env *env, kbn_subscription_set *subscriptions,
                               kbn_site_tables *tables) {
    kbn_covering *covering = kbn_alloc(1, sizeof *covering);
    *covering = (kbn_covering){.env = env, .subscriptions = subscriptions, .tables = tables};
    return covering;
}

void kbn_covering_free(kbn_covering *covering) {
    free(covering->widest.items);
    free(covering);
}

void kbn_covering_add(kbn_covering *covering, kbn_subscription *subscription) {
    subscription->form = kbn_filter_form_new(subscription->entry.filter, true);
    covering->table_stale = true;
}

static void drop_form(kbn_subscription *subscription) {
    kbn_filter_form_free(subscription->form);
    subscription->form = NULL;
    subscription->coverer = NULL;
}

void kbn_covering_remove(kbn_covering *covering, kbn_subscription *gone) {
    if (!gone->form)
        return;
    /* Those that it covered pass to its own coverer. If it had none, they must be placed anew. */
    bool was_widest = gone->coverer == gone;
    kbn_subscription *heir = was_widest ? NULL : gone->coverer;
    for (size_t i = 0; was_widest && i < covering->widest.count; i++)
        if (covering->widest.items[i] == gone)
            KBN_REMOVE(covering->widest, i);
    drop_form(gone);
    gone->table_version = 0;
    KBN_TABLE_EACH (kbn_subscription, other, covering->subscriptions->by_name)
        if (other->coverer == gone)
            other->coverer = heir;
    covering->table_stale = true;
}

void kbn_covering_remove_all(kbn_covering *covering) {
    covering->widest.count = 0;
    KBN_TABLE_EACH (kbn_subscription, subscription, covering->subscriptions->by_name)
        drop_form(subscription);
    covering->table_stale = true;
}

void kbn_covering_set_complete(kbn_covering *covering) {
    covering->table_stale |= !covering->complete;
    covering->complete = true;
}

static bool covers(const kbn_subscription *wide, const kbn_subscription *narrow) {
    return kbn_filter_covers(wide->form, narrow->form) &&
           kbn_topic_filter_covers(wide->request.filter.topic, narrow->request.filter.topic);
}

static void place(kbn_covering *covering, kbn_subscription *subscription) {
    KBN_EACH (wide, covering->widest) {
        if (covers(*wide, subscription)) {
            subscription->coverer = *wide;
            return;
        }
    }
    size_t kept = 0;
    KBN_EACH (other, covering->widest) {
        if (covers(subscription, *other))
            (*other)->coverer = subscription;
        else
            covering->widest.items[kept++] = *other;
    }
    covering->widest.count = kept;
    subscription->coverer = subscription;
    KBN_APPEND(covering->widest, subscription);
}

/* Returns whether all subscriptions have their place. */
static bool place_some(kbn_covering *covering) {
    size_t comparisons = 0;
    KBN_TABLE_EACH (kbn_subscription, subscription, covering->subscriptions->by_name) {
        if (subscription->coverer || subscription->stopped)
            continue;
        if (comparisons > STEP_COMPARISONS)
            return false;
        comparisons += 2 * covering->widest.count;
        place(covering, subscription);
    }
    return true;
}

/* It shortens the chain of coverers as it goes. */
static kbn_subscription *widest_over(kbn_subscription *subscription) {
    for (; subscription->coverer != subscription; subscription = subscription->coverer)
        subscription->coverer = subscription->coverer->coverer;
    return subscription;
}

/* A filter in the table must be as prompt as any that it stands for. */
static void find_tightest_delays(kbn_covering *covering) {
    KBN_EACH (wide, covering->widest)
        (*wide)->tightest_delay_ms = 0;
    KBN_TABLE_EACH (kbn_subscription, subscription, covering->subscriptions->by_name) {
        if (subscription->stopped)
            continue;
        kbn_subscription *wide = widest_over(subscription);
        wide->tightest_delay_ms =
            kbn_tighter_delay_ms(wide->tightest_delay_ms, subscription->request.filter.max_delay_ms);
    }
}

static void make_table(kbn_covering *covering) {
    int64_t now_ms = covering->env->context->now.steady_ms;
    find_tightest_delays(covering);
    KBN_AUTO(kbn_subscription_table_free)
    kbn_subscription_table table = {.ontology = covering->env->ontology_digest.text};
    KBN_EACH (wide, covering->widest) {
        kbn_subscription_filter filter = (*wide)->request.filter;
        filter.max_delay_ms = (*wide)->tightest_delay_ms;
        KBN_APPEND(table.filters, filter);
    }
    kbn_site_tables_set_own(covering->tables, &table);

    kbn_held_table own = kbn_site_tables_get(covering->tables, covering->env->sites->self);
    KBN_TABLE_EACH (kbn_subscription, subscription, covering->subscriptions->by_name) {
        if (subscription->table_version || subscription->stopped)
            continue;
        subscription->table_version = own.version;
        subscription->tabled_ms = now_ms;
    }
    covering->subscriptions->revision++;
    covering->subscriptions->statuses_stale = true;
    covering->table_stale = false;
    covering->next_table_ms = now_ms + MIN_TABLE_GAP_MS + (int64_t)own.bytes / TABLE_BYTES_PER_MS;
}

void kbn_covering_step(kbn_covering *covering) {
    kbn_router_context *context = covering->env->context;
    if (!covering->table_stale || context->mesh->router.watch_only)
        return;
    /* An empty first table would stop the messages for subscriptions that the broker has yet to show. */
    bool has_table = kbn_site_tables_get(covering->tables, covering->env->sites->self).version;
    if (!covering->complete && !has_table && !kbn_table_count(&covering->subscriptions->by_name))
        return;
    if (!kbn_router_is_due(context, covering->next_table_ms))
        return;
    if (place_some(covering))
        make_table(covering);
    else
        kbn_router_wake_now(context);
}
