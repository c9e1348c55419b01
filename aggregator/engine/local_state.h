/* local_state.h: what this aggregator must remember across a restart, and that nobody sets as a setting.
 * Each value is a text under a kind and a key. It is committed with the reports that came before it, and is
 * never sent to a peer. */
#pragma once

#include "kbn/aggregator/engine.h"

typedef enum {
    KBN_LOCAL_SESSIONS,      /* An account's sessions, by the account's key. */
    KBN_LOCAL_ROUTER,        /* What rules see of a router, by its broker's name. */
    KBN_LOCAL_NOTIFY_CURSOR, /* The last event that a receiver has accepted, by a digest of its URL. */
    KBN_LOCAL_STREAM_CURSOR, /* The last message that was read from JetStream, by the subject filter. */
    KBN_LOCAL_FULL_LINK,     /* The capacity and the load of a link that is full, by its id. */
    KBN_LOCAL_KIND_COUNT
} kbn_local_kind;

/* Returns the value, which is valid until it is next set, or NULL. */
const char *kbn_local_state_get(const kbn_engine *engine, kbn_local_kind kind, const char *key);
/* Copies and journals the value. NULL removes it. */
bool kbn_local_state_set(kbn_engine *engine, kbn_local_kind kind, const char *key, const char *value,
                         kbn_instant now, kbn_error *err);
/* Takes back a stored record. Returns false, and does nothing, if the record is a setting. */
bool kbn_local_state_restore(kbn_engine *engine, const kbn_setting *stored);
