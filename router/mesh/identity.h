/* identity.h: whose folder this is, and which runs of the router have written its log.
 *
 * Each run has a random number, its epoch. A folder can be put back from an older copy, or lose its log, and
 * its positions then stand for other batches than they did. A destination remembers the epoch of what it has
 * received, and the list of runs tells up to which position the present log agrees with that. */
#pragma once

#include "journal.h"

typedef struct {
    uint64_t epoch;
    uint64_t start; /* where the log ended when the run began */
} kbn_log_run;

/* Its owner sets the first three fields, and zeroes the rest. */
typedef struct {
    kbn_router_context *context;
    kbn_router_journal *journal;
    const char *site;
    KBN_ARRAY(kbn_log_run) runs; /* The latest is the last. */
    uint64_t ticket;             /* for the present run's record */
    uint64_t state_id;           /* It changes when this site has lost state that others can give back. */
    int64_t started_ms;          /* on the age clock: when this run began, or stopped only watching */
    bool has_joined;             /* It has had a working link, other than while it only watched. */
    int64_t promised_from_ms;    /* on the age clock; it is owed no message that is older */
} kbn_log_identity;

/* Fails if the record is another site's, or a later release's. */
bool kbn_log_identity_load(kbn_log_identity *identity, kbn_cursor record, kbn_error *err);
/* After loading: begins the present run, in a log that ends at `log_end`. */
void kbn_log_identity_begin_run(kbn_log_identity *identity, uint64_t log_end);
void kbn_log_identity_save(const kbn_log_identity *identity);
void kbn_log_identity_free(kbn_log_identity *identity);

uint64_t kbn_log_identity_epoch(const kbn_log_identity *identity);
/* Nothing may be sent in an epoch until that is sure to outlast a crash. */
bool kbn_log_identity_is_synced(const kbn_log_identity *identity);
/* Sets where the present log stops being that of the earlier run with this epoch. False if it knows no such
 * run. */
bool kbn_log_identity_shared_end(const kbn_log_identity *identity, uint64_t epoch, uint64_t *end);
/* The site joins when it first has a working link, and its promise then starts. */
void kbn_log_identity_review_joining(kbn_log_identity *identity, bool has_link);
/* Makes the other sites send their retained values and tables again. */
void kbn_log_identity_renew_state(kbn_log_identity *identity);
