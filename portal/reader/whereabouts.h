/* whereabouts.h: the queues, dead letters and traces of the routers that a reader sees. */
#pragma once

#include "routers.h"

/* What concerns a hidden site is summed without a name, and a trace through one is left out. The caller frees
 * the result, which is empty if the reader sees no router there. */
kbn_whereabouts kbn_reader_whereabouts(const kbn_reader *reader, const kbn_visible_broker *broker);

typedef struct {
    const char *from;
    kbn_queue_status queue;
    int64_t reported_wall_ms;
    bool is_stale; /* Its router has stopped reporting. */
} kbn_visible_queue;
typedef KBN_ARRAY(kbn_visible_queue) kbn_visible_queues;

/* Lists the queues in the order of their origins. `from` and `to` may be NULL for any site. It fails if
 * either is no broker that the reader sees. The caller frees the list in any case. */
bool kbn_reader_backlog(const kbn_reader *reader, const char *from, const char *to,
                        kbn_visible_queues *queues, kbn_error *err);
void kbn_visible_queues_free(kbn_visible_queues *queues);
/* Returns whether there are so few queues that they can be listed on the event loop. */
bool kbn_reader_backlog_is_quick(const kbn_reader *reader);
