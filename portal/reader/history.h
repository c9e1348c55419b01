/* history.h: the stored samples that a reader sees. A series comes without the columns of hidden metrics. */
#pragma once

#include "kbn/aggregator/availability.h"
#include "kbn/aggregator/catalog.h"
#include "kbn/aggregator/history.h"
#include "kbn/model/document.h"
#include "reader.h"

/* Fails if the account's limits exclude the link or broker, in the same words as if it had no history. */
bool kbn_reader_check_history(const kbn_reader *reader, const kbn_history_query *query, kbn_error *err);

/* Both read the disk, so call them on a worker thread. Both fail in that way if the reader
 * sees no such history. The caller frees the result, which starts zeroed, also after a failure. */
bool kbn_reader_read_history(const kbn_reader *reader, const kbn_history_query *query, kbn_series *series,
                             kbn_error *err);
/* This one reads the parallel links too, if the query asks for them. */
bool kbn_reader_read_histories(const kbn_reader *reader, const kbn_history_query *query, kbn_histories *past,
                               kbn_error *err);

/* Take the snapshot on the loop, and then read on a worker thread. The snapshot is not cut to the reader, and
 * is only for passing on. See availability.h. */
kbn_availability_snapshot kbn_reader_snapshot_for_availability(const kbn_reader *reader);
bool kbn_reader_read_availability(const kbn_reader *reader, const kbn_availability_snapshot *snapshot,
                                  const kbn_availability_query *query, kbn_availability *availability,
                                  kbn_error *err);

/* The labels that history is written with. A zeroed value is empty, and its fields are private. */
typedef struct {
    kbn_buffer bytes;
    kbn_catalog catalog;
    bool is_decoded;
    kbn_arena arena;
} kbn_history_labels;

/* Call this on the loop. */
void kbn_reader_copy_history_labels(const kbn_reader *reader, kbn_history_labels *labels);
/* Returns a visible link's labels as kbn_catalog_labels() does. They last as long as `labels`. */
kbn_labels kbn_reader_history_labels_of(const kbn_reader *reader, kbn_history_labels *labels,
                                        const kbn_link_key *key);
void kbn_history_labels_free(kbn_history_labels *labels);

/* Sets history_since, unless the oldest sample could be a hidden broker's. */
void kbn_reader_describe_history_reach(const kbn_reader *reader, xmlNode *element);
/* Returns whether the aggregator began to keep history less than `age_ms` ago. */
bool kbn_reader_history_is_younger(const kbn_reader *reader, int64_t age_ms);

/* Lets the query take in what was stored under the earlier names of its link's ends. Call it on the loop. */
void kbn_reader_add_former_names(const kbn_reader *reader, kbn_history_query *query);
