/* sys_tree.h: a Mosquitto's figures, from its $SYS topics. No clock or I/O.
 *
 * Every sys_interval Mosquitto publishes its uptime, and then in one burst the values that have changed.
 * Older releases, such as 2.0.11, let a retained value expire after a minute, so a counter that stands still
 * may never be seen. */
#pragma once

#include "kbn/model/message.h"
#include "service/figures.h"

typedef enum {
    KBN_SYS_UPTIME,
    KBN_SYS_VERSION,
    KBN_SYS_CLIENTS,
    KBN_SYS_STORED,
    KBN_SYS_RETAINED,
    KBN_SYS_RECEIVED,
    KBN_SYS_SENT,
    KBN_SYS_DROPPED,
    KBN_SYS_DROP_LOAD,
    KBN_SYS_TOPIC_COUNT
} kbn_sys_topic;
/* Subscribe in this order, so that the retained uptime comes before the values of its round. */
extern const char *const kbn_sys_topics[KBN_SYS_TOPIC_COUNT];

typedef struct {
    bool is_known;
    double value;
} kbn_sys_value;

/* A zeroed value knows nothing. */
typedef struct {
    char version[48];
    kbn_sys_value now[KBN_SYS_TOPIC_COUNT], settled[KBN_SYS_TOPIC_COUNT];
    bool is_round_open;
    int64_t round_ms,
        interval_s;      /* The latest round came at this time, and this long after the one before. */
    double unseen_drops; /* The counter stood at about this when the first reading took it for 0. */
    double own_messages, own_before_session; /* The broker has sent so many to the monitor. */
    const char *bad_topic;                   /* Its latest payload was no number. */
    kbn_figures figures;
} kbn_sys_tree;

/* Call it for each new connection. Counters go on from the last one, unless the broker has restarted. */
void kbn_sys_tree_begin(kbn_sys_tree *tree);
/* Takes every message that the connection gets. */
void kbn_sys_tree_take(kbn_sys_tree *tree, const kbn_message *message, int64_t now_ms);
/* Call it when the broker has answered a ping, which it never does within a burst. */
void kbn_sys_tree_settle(kbn_sys_tree *tree);
/* Returns whether the broker shows the topics of a known Mosquitto, and goes on publishing them. */
bool kbn_sys_tree_check(const kbn_sys_tree *tree, int64_t now_ms, kbn_error *err);
/* Adds the values that are known, unless a payload was unreadable. */
bool kbn_sys_tree_report(const kbn_sys_tree *tree, kbn_service *service, kbn_error *err);
