#include "subscriptions.h"

#include <string.h>

#include "kbn/base/text.h"
#include "kbn/model/topic.h"

enum { MAX_REQUESTS_BYTES = 2 << 20, SKIPPED_GAP_MS = 1000 };
_Static_assert(2 * MAX_REQUESTS_BYTES <= KBN_MAX_TABLE_BYTES, "the table of any site's requests must fit");

/* ---- Keeping them ---- */

/* An empty payload records the subscription's end. */
static void save(kbn_subscriptions *all, const char *name, kbn_cursor payload) {
    kbn_buffer *out = kbn_router_journal_begin(all->env->journal, KBN_JOURNAL_SUBSCRIPTION);
    kbn_put_string(out, name);
    kbn_put_bytes(out, payload.at, kbn_cursor_left(payload));
    kbn_router_journal_end(all->env->journal);
    kbn_site_tables_await_journal(all->tables);
    kbn_router_wake_now(all->env->context);
}

static kbn_subscription *add(kbn_subscriptions *all, const char *name, kbn_cursor payload) {
    kbn_subscription *subscription = kbn_alloc(1, sizeof *subscription);
    subscription->name = kbn_strdup(name);
    kbn_buffer_add(&subscription->payload, payload.at, kbn_cursor_left(payload));
    kbn_table_put_text(&all->set->by_name, name, subscription);
    all->bytes += subscription->payload.size;
    all->set->revision++;
    return subscription;
}

static void forget(kbn_subscriptions *all, kbn_subscription *subscription) {
    kbn_query_scheduler_remove(all->queries, subscription);
    kbn_covering_remove(all->covering, subscription);
    kbn_matcher_remove(&all->matcher, &subscription->entry);
    kbn_table_remove_text(&all->set->by_name, subscription->name);
    all->bytes -= subscription->payload.size;
    all->set->revision++;
    kbn_subscription_request_free(&subscription->request);
    kbn_buffer_free(&subscription->payload);
    free(subscription->warning);
    free(subscription->name);
    free(subscription);
}

static void end(kbn_subscriptions *all, kbn_subscription *subscription) {
    save(all, subscription->name, kbn_cursor_over(NULL, 0));
    forget(all, subscription);
}

void kbn_subscriptions_save_all(kbn_subscriptions *all) {
    KBN_TABLE_EACH (kbn_subscription, subscription, all->set->by_name)
        save(all, subscription->name, kbn_cursor_of(&subscription->payload));
}

void kbn_subscriptions_load(kbn_subscriptions *all, kbn_cursor in) {
    const char *name = kbn_get_text(&in);
    kbn_cursor payload = kbn_get_bytes(&in);
    kbn_subscription *former = kbn_table_get_text(&all->set->by_name, name);
    if (former)
        forget(all, former);
    if (kbn_cursor_more(&payload))
        add(all, name, payload);
}

void kbn_subscriptions_free(kbn_subscriptions *all) {
    kbn_covering_remove_all(all->covering);
    KBN_TABLE_EACH (kbn_subscription, subscription, all->set->by_name)
        forget(all, subscription);
}

/* ---- Bringing them into force ---- */

static bool check_room(const kbn_subscriptions *all, kbn_error *err) {
    if (kbn_table_count(&all->set->by_name) <= KBN_MAX_SUBSCRIPTIONS && all->bytes <= MAX_REQUESTS_BYTES)
        return true;
    return kbn_fail(err, "a site may have at most %d subscriptions, of %d MiB together; end others first",
                    KBN_MAX_SUBSCRIPTIONS, MAX_REQUESTS_BYTES >> 20);
}

static bool check_topic(kbn_semantic_env *env, const char *topic, kbn_error *err) {
    const kbn_strings *allowed = kbn_subscribable_at(env, env->sites->self);
    KBN_EACH (filter, *allowed)
        if (kbn_topic_filters_overlap(*filter, topic))
            return true;
    if (!allowed->count)
        return kbn_fail(err, "no topic is subscribable at this site; see \"subscribable\" in the mesh file");
    KBN_AUTO_BUFFER list = {0};
    KBN_EACH (filter, *allowed)
        kbn_buffer_printf(&list, "%s%s", list.size ? ", " : "", *filter);
    return kbn_fail(err, "topic: \"%.100s\" is not subscribable; this site allows %.400s", topic, list.data);
}

static bool read_request(kbn_subscriptions *all, kbn_subscription *subscription, kbn_error *err) {
    kbn_subscription_request *request = &subscription->request;
    kbn_subscription_request_free(request);
    if (!kbn_subscription_request_parse(subscription->name, kbn_cursor_of(&subscription->payload), request,
                                        err) ||
        !check_topic(all->env, request->filter.topic, err))
        return false;
    if (request->query && !kbn_query_scheduler_add(all->queries, subscription, err))
        return kbn_fail_within(err, "query");
    subscription->entry =
        (kbn_matcher_entry){.topic = request->filter.topic,
                            .filter = kbn_filter_parse(request->filter.where, all->env->ontology, err),
                            .owner = subscription};
    return subscription->entry.filter || kbn_fail_within(err, "where");
}

static void check_for_slips(kbn_subscription *subscription) {
    kbn_error err;
    bool is_sound = subscription->query ? kbn_query_check_spelling(subscription->query, &err)
                                        : kbn_filter_check_types(subscription->entry.filter, &err);
    if (!is_sound)
        kbn_text_make_plain(err.text);
    kbn_string_set(&subscription->warning, is_sound ? NULL : err.text);
}

/* After a failure its status says why, and the caller must forget it. */
static bool put_in_force(kbn_subscriptions *all, kbn_subscription *subscription) {
    kbn_error err;
    if (!check_room(all, &err) || !read_request(all, subscription, &err)) {
        kbn_status_publish_refused(all->statuses, subscription->name, err.text);
        return false;
    }
    check_for_slips(subscription);
    kbn_matcher_add(&all->matcher, &subscription->entry, all->env->ontology);
    if (subscription->request.until_wall_ms <= all->env->context->now.wall_ms) {
        kbn_status_publish_expired(all->statuses, subscription->name);
        return false;
    }
    kbn_covering_add(all->covering, subscription);
    all->expiry_wall_ms = KBN_MIN(all->expiry_wall_ms, subscription->request.until_wall_ms);
    return true;
}

void kbn_subscriptions_configure(kbn_subscriptions *all) {
    /* The matcher must be empty before it takes a filter of another ontology. */
    kbn_covering_remove_all(all->covering);
    KBN_TABLE_EACH (kbn_subscription, subscription, all->set->by_name)
        kbn_matcher_remove(&all->matcher, &subscription->entry);
    KBN_TABLE_EACH (kbn_subscription, subscription, all->set->by_name)
        if (!put_in_force(all, subscription))
            end(all, subscription);
    all->set->statuses_stale = true;
}

/* ---- Requests ---- */

static bool is_unchanged(const kbn_subscription *subscription, kbn_cursor payload) {
    return subscription->payload.size == kbn_cursor_left(payload) &&
           memcmp(subscription->payload.data, payload.at, subscription->payload.size) == 0;
}

bool kbn_subscriptions_take_request(kbn_subscriptions *all, const char *name, const kbn_message *request) {
    kbn_cursor payload = kbn_cursor_over(request->payload, request->payload_size);
    kbn_subscription *subscription = kbn_table_get_text(&all->set->by_name, name);
    all->set->statuses_stale = true;
    /* The broker still retains the former request, which would come back at the next replay. */
    if (subscription && !request->retain && !is_unchanged(subscription, payload)) {
        kbn_string_set(&subscription->warning, "a change or an end was ignored, because it was not retained");
        return false;
    }
    if (subscription) {
        bool awaited = subscription->presence != KBN_REQUEST_SEEN;
        /* Publishing a stopped query again starts it anew, but the broker's replay does not. */
        bool restarts = subscription->stopped && !awaited;
        if (is_unchanged(subscription, payload) && !restarts) {
            subscription->presence = KBN_REQUEST_SEEN;
            subscription->published_status = 0;
            return awaited;
        }
        end(all, subscription);
    }
    if (!request->payload_size) {
        kbn_status_remove(all->statuses, name);
    } else if (!request->retain) {
        kbn_status_publish_refused(all->statuses, name, "publish it retained, so that it outlasts a restart");
    } else {
        subscription = add(all, name, payload);
        if (put_in_force(all, subscription))
            save(all, name, payload);
        else
            forget(all, subscription);
    }
    return false;
}

void kbn_subscriptions_expect_replay(kbn_subscriptions *all) {
    KBN_TABLE_EACH (kbn_subscription, subscription, all->set->by_name) {
        subscription->presence = KBN_REQUEST_UNSEEN;
        subscription->published_status = 0;
    }
    all->set->statuses_stale = true;
}

void kbn_subscriptions_find_missing(kbn_subscriptions *all, size_t limit, kbn_strings *missing) {
    KBN_TABLE_EACH (kbn_subscription, subscription, all->set->by_name) {
        if (subscription->presence == KBN_REQUEST_ASKED) {
            /* The broker does not have it even when asked by name, so its client has ended it. */
            kbn_status_remove(all->statuses, subscription->name);
            end(all, subscription);
        } else if (subscription->presence == KBN_REQUEST_UNSEEN && missing->count < limit) {
            subscription->presence = KBN_REQUEST_ASKED;
            kbn_strings_add(missing, subscription->name);
        }
    }
    kbn_covering_set_complete(all->covering);
}

/* ---- As time passes ---- */

/* The subscription stays, so that its status can say why. It gets no more messages. */
static void stop(kbn_subscriptions *all, kbn_subscription *subscription, const char *why) {
    kbn_covering_remove(all->covering, subscription);
    kbn_matcher_remove(&all->matcher, &subscription->entry);
    subscription->stopped = true;
    subscription->active = false;
    subscription->published_status = 0;
    all->set->statuses_stale = true;
    all->set->revision++;
    kbn_router_report(all->env->context, KBN_ROUTER_STOPPED_QUERIES, 0, "%s was stopped: %s",
                      subscription->name, why);
}

static void review_query(kbn_subscriptions *all, kbn_subscription *subscription) {
    kbn_router_context *context = all->env->context;
    const kbn_query_state *query = kbn_query_state_of(subscription->query);
    if (query->stopped && !subscription->stopped)
        stop(all, subscription, query->problem.text);
    int64_t skipped = query->unreadable + query->late;
    if (skipped != subscription->skipped && kbn_router_is_due(context, subscription->next_skipped_ms)) {
        subscription->skipped = skipped;
        subscription->next_skipped_ms = context->now.steady_ms + SKIPPED_GAP_MS;
        all->set->statuses_stale = true;
    }
}

static void end_expired(kbn_subscriptions *all) {
    all->expiry_wall_ms = KBN_NEVER;
    KBN_TABLE_EACH (kbn_subscription, subscription, all->set->by_name) {
        if (subscription->request.until_wall_ms > all->env->context->now.wall_ms) {
            all->expiry_wall_ms = KBN_MIN(all->expiry_wall_ms, subscription->request.until_wall_ms);
            continue;
        }
        kbn_status_publish_expired(all->statuses, subscription->name);
        end(all, subscription);
    }
}

void kbn_subscriptions_step(kbn_subscriptions *all) {
    kbn_router_context *context = all->env->context;
    const kbn_subscription_list *with_query = kbn_query_scheduler_all(all->queries);
    KBN_EACH (subscription, *with_query)
        review_query(all, *subscription);
    if (all->expiry_wall_ms != KBN_NEVER &&
        kbn_router_is_due(context, context->now.steady_ms + all->expiry_wall_ms - context->now.wall_ms))
        end_expired(all);
}

/* ---- Matching ---- */

/* A bridge makes a message start at both of its ends. Two clients could do the same, so both are matched. */
static void check_for_bridge(const kbn_semantic_env *env, const kbn_site *origin,
                             const kbn_message *message) {
    const kbn_site *other = kbn_core_find_bridged_origin(env->core, origin, message);
    if (other)
        kbn_router_report(env->context, KBN_ROUTER_ECHOES, 1,
                          "subscribers get messages on %.80s from both %s and %s; remove any bridge of the "
                          "brokers' own for that topic",
                          message->topic, other->name, origin->name);
}

void kbn_subscriptions_match(kbn_subscriptions *all, const kbn_site *origin, const kbn_message *message,
                             kbn_content *content, kbn_strings *topics) {
    if (!all->matcher.count || !kbn_is_subscribable_at(all->env, all->env->sites->self, message->topic))
        return;
    kbn_content_read_message(message, content);
    const kbn_matcher_entries *found = kbn_matcher_find(&all->matcher, message->topic, content);
    if (found->count)
        check_for_bridge(all->env, origin, message);
    KBN_EACH (entry, *found) {
        kbn_subscription *subscription = (*entry)->owner;
        if (subscription->query) {
            kbn_query_offer(subscription->query, message, all->env->context->now);
            kbn_router_wake_now(all->env->context);
        } else {
            subscription->matches++;
            KBN_APPEND(*topics, kbn_format("kbn/match/%s/%s", subscription->name, message->topic));
        }
    }
}
