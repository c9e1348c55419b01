/* archive.h: backups, and history for other tools. These work on the files, beside a running aggregator. */
#pragma once

#include "kbn/aggregator/history.h"

#define KBN_DEFAULT_DATA_FOLDER "kbn-data"

/* Each `store` below is a data folder or a backup's file. */

/* Fails unless the store has this id, as kbn_aggregator_id() gives it. */
bool kbn_archive_has_id(const char *store, const char *id, kbn_error *err);
/* Writes one consistent state to a new file. */
bool kbn_archive_backup(const char *store, const char *file, kbn_error *err);
/* Puts a backup into a data folder, whose aggregator must be stopped. With `replace`, a store that is there
 * already is renamed, and otherwise it is an error. */
bool kbn_archive_restore(const char *file, const char *folder, bool replace, kbn_error *err);

typedef struct kbn_archive kbn_archive;

/* Opens a store for reading. The archive shows the state at this moment until it is closed. */
kbn_archive *kbn_archive_open(const char *store, kbn_error *err);
void kbn_archive_close(kbn_archive **archive); /* Accepts the address of NULL. */

/* Returns the bytes for kbn_catalog_decode(), which last until the archive is closed. */
kbn_cursor kbn_archive_catalog(const kbn_archive *archive);

/* A visitor returns false to stop. */
typedef bool kbn_histories_visitor(void *context, const kbn_histories *part);
/* Visits history broker by broker, in parts of bounded size, oldest first. A NULL `query->link.from` means
 * all brokers, and a NULL `to` all their links. */
bool kbn_archive_scan(kbn_archive *archive, const kbn_history_query *query, kbn_histories_visitor *visit,
                      void *context, kbn_error *err);
