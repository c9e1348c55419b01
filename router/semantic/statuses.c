#include "statuses.h"

#include "kbn/base/text.h"
#include "kbn/model/topic.h"

enum {
    /* A first status waits this long for every site to apply the subscription, and then names those that do
       not. */
    FIRST_STATUS_WAIT_MS = 3000,
    RETRY_MS = 3000,
    MIN_REVIEW_GAP_MS = 10,
    SUBSCRIPTIONS_PER_MS = 50,
    STOPPED_STATUS_HASH = 1,
};

/* Takes over `status`. Returns false if the broker cannot take it now. */
static bool publish(const kbn_status_publisher *publisher, const char *name, json_t *status) {
    KBN_AUTO_BUFFER json = {0};
    kbn_json_write(status, &json);
    json_decref(status);
    return publisher->broker.ops->publish_status(publisher->broker.self, name, kbn_buffer_text(&json));
}

static json_t *failure_status(const char *state, const char *why) {
    KBN_AUTO_FREE char *plain = kbn_strdup(why);
    kbn_text_make_plain(plain);
    return json_pack("{ss ss}", "state", state, "error", plain);
}

void kbn_status_publish_refused(const kbn_status_publisher *publisher, const char *name, const char *why) {
    publish(publisher, name, failure_status("refused", why));
}

void kbn_status_publish_expired(const kbn_status_publisher *publisher, const char *name) {
    publish(publisher, name, json_pack("{ss}", "state", "expired"));
}

void kbn_status_remove(const kbn_status_publisher *publisher, const char *name) {
    publisher->broker.ops->publish_status(publisher->broker.self, name, "");
}

/* The sites that do not yet apply one version of this site's table. */
typedef struct {
    uint64_t table_version;
    kbn_site_list sites;
    uint64_t hash; /* of their names */
    bool any_reachable;
} pending_sites;

static bool could_have_a_router(const kbn_site *site) {
    return site->config && !site->advert.watch_only &&
           (site->advert.site || kbn_mesh_expects_router(site->config));
}

static void find_pending(const kbn_status_publisher *publisher, uint64_t table_version,
                         pending_sites *pending) {
    *pending = (pending_sites){.table_version = table_version, .sites = pending->sites};
    pending->sites.count = 0;
    KBN_EACH (site, publisher->env->sites->all) {
        if (!could_have_a_router(*site) ||
            kbn_site_tables_applied_at(publisher->tables, *site) >= table_version)
            continue;
        KBN_APPEND(pending->sites, *site);
        pending->hash = kbn_hash_text(pending->hash, (*site)->name);
        pending->any_reachable |= kbn_site_is_reachable(*site);
    }
}

/* Returns the parts of `topic` that are subscribable here, or NULL if all of it is. */
static json_t *narrowed_to(kbn_semantic_env *env, const char *topic) {
    const kbn_strings *subscribable = kbn_subscribable_at(env, env->sites->self);
    KBN_EACH (filter, *subscribable)
        if (kbn_topic_filter_covers(*filter, topic))
            return NULL;
    json_t *parts = json_array();
    KBN_EACH (filter, *subscribable) {
        KBN_AUTO_FREE char *both = kbn_topic_filters_intersect(*filter, topic);
        if (both)
            json_array_append_new(parts, json_string(both));
    }
    return parts;
}

static json_t *running_status(kbn_semantic_env *env, const kbn_subscription *subscription,
                              const pending_sites *pending) {
    json_t *names = json_array();
    KBN_EACH (site, pending->sites)
        json_array_append_new(names, json_string((*site)->name));
    json_t *status =
        json_pack("{ss so so* ss*}", "state", subscription->active ? "active" : "pending", "pending_sites",
                  names, "narrowed_to", narrowed_to(env, subscription->request.filter.topic), "warning",
                  subscription->warning);
    const kbn_query_state *query = subscription->query ? kbn_query_state_of(subscription->query) : NULL;
    if (query && (query->unreadable || query->late)) {
        json_object_set_new(status, "unreadable", json_integer(query->unreadable));
        json_object_set_new(status, "late", json_integer(query->late));
        json_object_set_new(status, "problem", json_string(query->problem.text));
    }
    return status;
}

static void publish_or_retry(kbn_status_publisher *publisher, kbn_subscription *subscription, uint64_t hash,
                             json_t *status) {
    if (publish(publisher, subscription->name, status))
        subscription->published_status = hash;
    else
        publisher->retry_ms = KBN_MIN(publisher->retry_ms, publisher->env->context->now.steady_ms + RETRY_MS);
}

static void review_running(kbn_status_publisher *publisher, kbn_subscription *subscription,
                           const pending_sites *pending) {
    int64_t wait_until_ms = subscription->tabled_ms + FIRST_STATUS_WAIT_MS;
    if (pending->sites.count && !subscription->active &&
        publisher->env->context->now.steady_ms < wait_until_ms) {
        publisher->retry_ms = KBN_MIN(publisher->retry_ms, wait_until_ms);
        return;
    }
    bool was_active = subscription->active;
    subscription->active |= !pending->any_reachable;
    uint64_t hash =
        kbn_hash_number(pending->hash, 2 * (uint64_t)subscription->skipped + subscription->active);
    hash = kbn_hash_text(hash, subscription->warning ? subscription->warning : "") | 1;
    if (hash == subscription->published_status)
        return;
    const char *first = pending->sites.count ? pending->sites.items[0]->name : NULL;
    if (subscription->active != was_active || subscription->pending_sites != pending->sites.count ||
        subscription->first_pending_site != first)
        publisher->subscriptions->revision++;
    subscription->pending_sites = pending->sites.count;
    subscription->first_pending_site = first;
    publish_or_retry(publisher, subscription, hash, running_status(publisher->env, subscription, pending));
}

void kbn_status_publisher_step(kbn_status_publisher *publisher) {
    kbn_router_context *context = publisher->env->context;
    kbn_subscription_set *all = publisher->subscriptions;
    all->statuses_stale |= kbn_router_is_due(context, publisher->retry_ms);
    if (!all->statuses_stale || !kbn_router_is_due(context, publisher->next_review_ms))
        return;
    all->statuses_stale = false;
    publisher->retry_ms = KBN_NEVER;
    publisher->next_review_ms = context->now.steady_ms + MIN_REVIEW_GAP_MS +
                                (int64_t)kbn_table_count(&all->by_name) / SUBSCRIPTIONS_PER_MS;
    pending_sites pending = {0};
    KBN_TABLE_EACH (kbn_subscription, subscription, all->by_name) {
        const kbn_query_state *query = subscription->query ? kbn_query_state_of(subscription->query) : NULL;
        if (query && subscription->stopped && !subscription->published_status)
            publish_or_retry(publisher, subscription, STOPPED_STATUS_HASH,
                             failure_status("stopped", query->problem.text));
        if (!subscription->table_version || (query && !query->begun))
            continue;
        if (subscription->table_version != pending.table_version)
            find_pending(publisher, subscription->table_version, &pending);
        review_running(publisher, subscription, &pending);
    }
    free(pending.sites.items);
    kbn_router_wake_at(context, publisher->retry_ms);
}
