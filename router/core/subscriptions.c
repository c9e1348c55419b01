/* The subscriptions of this site's clients. The broker's retained messages are the truth. The journal has a
 * copy, so that what arrives just after a restart finds its subscribers. */
#include <string.h>

#include "core/parts.h"
#include "kbn/base/text.h"
#include "kbn/model/topic.h"

/* A table is at most three times its requests, which are recoded as UTF-8. */
enum { MOST_BYTES = 2 << 20 };
_Static_assert(3 * MOST_BYTES <= KBN_MAX_TABLE_BYTES, "every table must fit");

static void save(kbn_core *core, const char *name, kbn_cursor payload) {
    kbn_buffer *out = kbn_journal_begin(core, KBN_SAVED_SUBSCRIPTION);
    kbn_put_string(out, name);
    kbn_put_bytes(out, payload.at, kbn_cursor_left(payload));
    kbn_journal_end(core);
    core->journal.urgent = true;
    core->tables.changes++;
    kbn_core_wake(core, core->now.steady_ms);
}

void kbn_subscriptions_save_all(kbn_core *core) {
    KBN_TABLE_EACH (kbn_subscriber, subscriber, core->subscribers.by_name)
        save(core, subscriber->name, kbn_cursor_of(&subscriber->payload));
}

static bool check_topic(const kbn_core *core, const char *topic, kbn_error *err) {
    const kbn_strings *allowed = &core->self->subscribable;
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

static bool read_request(kbn_core *core, kbn_subscriber *subscriber, kbn_error *err) {
    kbn_request *request = &subscriber->request;
    kbn_request_free(request);
    if (!kbn_request_parse(subscriber->name, kbn_cursor_of(&subscriber->payload), request, err) ||
        !check_topic(core, request->wish.topic, err))
        return false;
    if (request->query && !kbn_queries_add(core, subscriber, err))
        return kbn_fail_within(err, "query");
    subscriber->candidate = (kbn_candidate){
        request->wish, kbn_filter_parse(request->wish.where, core->ontology, err), .owner = subscriber};
    return subscriber->candidate.filter || kbn_fail_within(err, "where");
}

static void look_for_slips(kbn_subscriber *subscriber) {
    kbn_error err;
    bool sound = subscriber->query ? kbn_query_check_spelling(subscriber->query, &err)
                                   : kbn_filter_check_types(subscriber->candidate.filter, &err);
    free(subscriber->warning);
    subscriber->warning = sound ? NULL : kbn_strdup(err.text);
    if (!sound)
        kbn_text_make_plain(subscriber->warning);
}

void kbn_subscription_halt(kbn_core *core, kbn_subscriber *subscriber) {
    kbn_subscribers *all = &core->subscribers;
    kbn_covering_remove(all, subscriber);
    kbn_matcher_remove(&all->matcher, &subscriber->candidate);
    subscriber->stopped = all->statuses_due = true;
    subscriber->active = false;
    subscriber->version = subscriber->told = 0;
    all->revision++;
}

static void forget(kbn_core *core, kbn_subscriber *subscriber) {
    kbn_subscribers *all = &core->subscribers;
    kbn_queries_remove(&core->queries, subscriber);
    kbn_covering_remove(all, subscriber);
    kbn_matcher_remove(&all->matcher, &subscriber->candidate);
    kbn_table_remove_text(&all->by_name, subscriber->name);
    all->bytes -= subscriber->payload.size;
    all->revision++;
    kbn_request_free(&subscriber->request);
    kbn_buffer_free(&subscriber->payload);
    free(subscriber->warning);
    free(subscriber->name);
    free(subscriber);
}

static void end(kbn_core *core, kbn_subscriber *subscriber) {
    save(core, subscriber->name, kbn_cursor_over(NULL, 0));
    forget(core, subscriber);
}

static kbn_subscriber *keep(kbn_core *core, const char *name, kbn_cursor payload) {
    kbn_subscriber *subscriber = kbn_alloc(1, sizeof *subscriber);
    subscriber->name = kbn_strdup(name);
    kbn_buffer_add(&subscriber->payload, payload.at, kbn_cursor_left(payload));
    kbn_table_put_text(&core->subscribers.by_name, name, subscriber);
    core->subscribers.bytes += subscriber->payload.size;
    core->subscribers.revision++;
    return subscriber;
}

void kbn_subscriptions_load(kbn_core *core, kbn_cursor *in) {
    const char *name = kbn_get_text(in);
    kbn_cursor payload = kbn_get_bytes(in);
    kbn_subscriber *former = kbn_table_get_text(&core->subscribers.by_name, name);
    if (former)
        forget(core, former);
    if (kbn_cursor_more(&payload))
        keep(core, name, payload);
}

static bool check_room(const kbn_subscribers *all, kbn_error *err) {
    return (kbn_table_count(&all->by_name) <= KBN_MAX_SUBSCRIPTIONS && all->bytes <= MOST_BYTES) ||
           kbn_fail(err, "a site may have at most %d subscriptions, of %d MiB together; end others first",
                    KBN_MAX_SUBSCRIPTIONS, MOST_BYTES >> 20);
}

/* Otherwise its status says why not. */
static bool put_in_force(kbn_core *core, kbn_subscriber *subscriber) {
    kbn_subscribers *all = &core->subscribers;
    kbn_error err;
    if (!check_room(all, &err) || !read_request(core, subscriber, &err)) {
        kbn_status_refuse(core, subscriber->name, &err);
        return false;
    }
    look_for_slips(subscriber);
    kbn_matcher_add(&all->matcher, &subscriber->candidate, core->ontology);
    if (subscriber->request.until_wall_ms <= core->now.wall_ms) {
        kbn_status_expire(core, subscriber->name);
        return false;
    }
    kbn_covering_add(all, subscriber);
    all->expiry_wall_ms = KBN_MIN(all->expiry_wall_ms, subscriber->request.until_wall_ms);
    return true;
}

static bool is_unchanged(const kbn_subscriber *subscriber, kbn_cursor payload) {
    return subscriber->payload.size == kbn_cursor_left(payload) &&
           memcmp(subscriber->payload.data, payload.at, subscriber->payload.size) == 0;
}

bool kbn_core_subscribe(kbn_core *core, const char *name, const kbn_message *request, kbn_instant now) {
    core->now = now;
    kbn_cursor payload = kbn_cursor_over(request->payload, request->payload_size);
    kbn_subscriber *subscriber = kbn_table_get_text(&core->subscribers.by_name, name);
    core->subscribers.statuses_due = true;
    /* Publishing a stopped query again starts it, but the broker's replay does not. */
    if (subscriber && is_unchanged(subscriber, payload) &&
        !(subscriber->stopped && subscriber->presence == KBN_SEEN)) {
        bool awaited = subscriber->presence != KBN_SEEN;
        subscriber->presence = KBN_SEEN;
        subscriber->told = 0;
        return awaited;
    }
    if (subscriber)
        end(core, subscriber);
    if (!request->payload_size) {
        kbn_status_clear(core, name);
    } else if (!request->retain) {
        kbn_status_refuse(core, name,
                          &(kbn_error){.text = "publish it retained, so that it outlasts a restart"});
    } else if (put_in_force(core, subscriber = keep(core, name, payload))) {
        save(core, name, payload);
    } else {
        forget(core, subscriber);
    }
    return false;
}

void kbn_core_doubt_subscriptions(kbn_core *core) {
    KBN_TABLE_EACH (kbn_subscriber, subscriber, core->subscribers.by_name) {
        subscriber->presence = KBN_UNSEEN;
        subscriber->told = 0;
    }
    core->subscribers.statuses_due = true;
}

void kbn_core_seek_subscriptions(kbn_core *core, size_t most, kbn_strings *names) {
    kbn_subscribers *all = &core->subscribers;
    KBN_TABLE_EACH (kbn_subscriber, subscriber, all->by_name) {
        if (subscriber->presence == KBN_SOUGHT) {
            kbn_status_clear(core, subscriber->name);
            end(core, subscriber);
        } else if (subscriber->presence == KBN_UNSEEN && names->count < most) {
            subscriber->presence = KBN_SOUGHT;
            kbn_strings_add(names, subscriber->name);
        }
    }
    all->table_due |= !all->complete;
    all->complete = true;
}

void kbn_subscriptions_withdraw(kbn_core *core) {
    kbn_covering_clear(&core->subscribers);
    KBN_TABLE_EACH (kbn_subscriber, subscriber, core->subscribers.by_name)
        kbn_matcher_remove(&core->subscribers.matcher, &subscriber->candidate);
}

void kbn_subscriptions_configure(kbn_core *core) {
    core->subscribers.table_due = core->subscribers.statuses_due = true;
    KBN_TABLE_EACH (kbn_subscriber, subscriber, core->subscribers.by_name)
        if (!put_in_force(core, subscriber))
            end(core, subscriber);
}

static void expire(kbn_core *core) {
    kbn_subscribers *all = &core->subscribers;
    all->expiry_wall_ms = KBN_NEVER;
    KBN_TABLE_EACH (kbn_subscriber, subscriber, all->by_name) {
        if (subscriber->request.until_wall_ms > core->now.wall_ms) {
            all->expiry_wall_ms = KBN_MIN(all->expiry_wall_ms, subscriber->request.until_wall_ms);
            continue;
        }
        kbn_status_expire(core, subscriber->name);
        end(core, subscriber);
    }
}

void kbn_subscriptions_step(kbn_core *core) {
    int64_t expiry_wall_ms = core->subscribers.expiry_wall_ms;
    if (expiry_wall_ms != KBN_NEVER &&
        kbn_core_due(core, core->now.steady_ms + expiry_wall_ms - core->now.wall_ms))
        expire(core);
    kbn_covering_step(core);
}

/* A bridge makes a message start at both of its ends. Two clients could do the same, so both are matched. */
static void look_for_bridge(kbn_core *core, const kbn_site *origin, const kbn_message *message) {
    uint32_t node = kbn_echo_guard_first_origin(&core->echoes, kbn_fingerprint(message), origin->node,
                                                core->now.steady_ms);
    const kbn_site *first = core->sites.items[node];
    if (kbn_sites_are_bridged(first, origin))
        kbn_core_trouble(core, KBN_ROUTER_ECHOES, 1,
                         "subscribers get messages on %.80s from both %s and %s; remove any bridge of the "
                         "brokers' own for that topic",
                         message->topic, first->name, origin->name);
}

void kbn_subscriptions_match(kbn_core *core, const kbn_site *origin, const kbn_message *message,
                             kbn_strings *topics) {
    kbn_matcher *matcher = &core->subscribers.matcher;
    if (!matcher->count || !kbn_site_may_see(core->self, message->topic))
        return;
    kbn_content_of(message, core->content);
    const kbn_candidates *found = kbn_matcher_find(matcher, message->topic, core->content);
    if (found->count && origin->advert.bridges.count)
        look_for_bridge(core, origin, message);
    KBN_EACH (candidate, *found) {
        kbn_subscriber *subscriber = (*candidate)->owner;
        if (subscriber->query) {
            kbn_query_offer(subscriber->query, message, core->now);
            kbn_core_wake(core, core->now.steady_ms);
            continue;
        }
        subscriber->matches++;
        KBN_APPEND(*topics, kbn_format("kbn/match/%s/%s", subscriber->name, message->topic));
    }
}

void kbn_subscriptions_free(kbn_core *core) {
    kbn_covering_clear(&core->subscribers);
    KBN_TABLE_EACH (kbn_subscriber, subscriber, core->subscribers.by_name)
        forget(core, subscriber);
    free(core->subscribers.widest.items);
}
