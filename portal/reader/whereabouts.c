#include "whereabouts.h"

#include "kbn/base/text.h"
#include "uncut.h"

enum { QUICK_QUEUES = 2000 };

static bool sees_site(const kbn_reader *reader, const char *site) {
    return site ? kbn_sees_broker(reader->grant, site) : kbn_sees_all_brokers(reader->grant);
}

/* The name at the far end of a link is no secret, and the link's own counters show its messages. */
static bool is_neighbour(const kbn_router_status *status, const char *site) {
    KBN_EACH (link, status->links)
        if (kbn_text_equal(link->to, site))
            return true;
    return false;
}

static void add_queues(const kbn_reader *reader, const kbn_router_status *status, kbn_whereabouts *all) {
    kbn_queue_status rest = {0};
    KBN_EACH (queue, status->whereabouts.queues) {
        if (queue->to && (sees_site(reader, queue->to) || is_neighbour(status, queue->to)))
            KBN_APPEND(all->queues, *queue);
        else
            kbn_queue_status_add(&rest, queue);
    }
    if (rest.messages)
        KBN_APPEND(all->queues, rest);
}

/* A cause can quote a topic, so it is hidden with the origin. */
static void add_dead_letters(const kbn_reader *reader, const kbn_router_status *status,
                             kbn_whereabouts *all) {
    kbn_letter_group rest = {0};
    KBN_EACH (group, status->whereabouts.dead_letters) {
        if (sees_site(reader, group->origin))
            KBN_APPEND(all->dead_letters, *group);
        else
            kbn_letter_group_add(&rest, group);
    }
    if (rest.count)
        KBN_APPEND(all->dead_letters, rest);
}

static bool sees_trace(const kbn_reader *reader, const kbn_trace *trace) {
    for (size_t i = 0; i < trace->hop_count; i++)
        if (!sees_site(reader, trace->hops[i].site))
            return false;
    return true;
}

kbn_whereabouts kbn_reader_whereabouts(const kbn_reader *reader, const kbn_visible_broker *broker) {
    const kbn_router_record *router = kbn_reader_router(reader, broker);
    kbn_whereabouts all = {0};
    if (!router)
        return all;
    add_queues(reader, &router->status, &all);
    add_dead_letters(reader, &router->status, &all);
    KBN_EACH (trace, router->status.whereabouts.traces)
        if (sees_trace(reader, trace))
            KBN_APPEND(all.traces, *trace);
    return all;
}

bool kbn_reader_backlog(const kbn_reader *reader, const char *from, const char *to,
                        kbn_visible_queues *queues, kbn_error *err) {
    if ((from && !kbn_reader_find_broker(reader, from, err)) ||
        (to && !kbn_reader_find_broker(reader, to, err)))
        return false;
    KBN_EACH_BROKER (broker, reader) {
        const char *name = kbn_visible_broker_name(broker);
        const kbn_router_record *router = kbn_reader_router(reader, broker);
        if (!router || (from && !kbn_text_equal(from, name)))
            continue;
        KBN_AUTO(kbn_whereabouts_free) kbn_whereabouts all = {0};
        add_queues(reader, &router->status, &all);
        KBN_EACH (queue, all.queues)
            if (!to || kbn_text_equal(to, queue->to))
                KBN_APPEND(*queues, (kbn_visible_queue){.from = name,
                                                        .queue = *queue,
                                                        .reported_wall_ms = router->reported_wall_ms,
                                                        .is_stale = router->state != KBN_ROUTER_UP});
    }
    return true;
}

void kbn_visible_queues_free(kbn_visible_queues *queues) {
    free(queues->items);
}

bool kbn_reader_backlog_is_quick(const kbn_reader *reader) {
    size_t count = 0;
    KBN_EACH_BROKER (broker, reader) {
        const kbn_router_record *router = kbn_reader_router(reader, broker);
        count += router ? router->status.whereabouts.queues.count : 0;
    }
    return count <= QUICK_QUEUES;
}
