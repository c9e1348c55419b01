/* status.h: what a reader sees of the aggregator itself. */
#pragma once

#include "kbn/aggregator/accounts.h"
#include "kbn/aggregator/cluster.h"
#include "kbn/model/document.h"
#include "reader.h"

/* Sets the version, the time and the counts of visible brokers, links and alerts. It adds a <contact> for
 * each peer, parent and stream. */
void kbn_reader_describe_status(const kbn_reader *reader, xmlNode *element);
/* Gives only the time, the alerts and the contacts, and so need not visit every link. */
void kbn_reader_describe_brief_status(const kbn_reader *reader, xmlNode *element);
/* Sets the store's path and id, for an administrator. */
void kbn_reader_describe_store(const kbn_reader *reader, xmlNode *element);
/* Sets store_trouble while the store cannot write. Only an administrator is shown the cause. */
void kbn_reader_describe_store_error(const kbn_reader *reader, xmlNode *element);

bool kbn_reader_store_is_failing(const kbn_reader *reader);

/* A number with the store's id before it: the opaque text of a version of the routes, or of an event id. */
typedef struct {
    char text[96];
} kbn_version_text;
kbn_version_text kbn_reader_format_version(const kbn_reader *reader, uint64_t number);
kbn_version_text kbn_reader_routes_version(const kbn_reader *reader);

/* Both cover the whole network, so they return NULL unless the reader has no limits. */
const kbn_counters *kbn_reader_counters(const kbn_reader *reader);
const kbn_contacts *kbn_reader_contacts(const kbn_reader *reader);

/* Both append what patterns read, as kbn/aggregator/triples.h describes. Both fail as the check does. */
bool kbn_reader_write_triples(const kbn_reader *reader, kbn_buffer *out, kbn_error *err);
bool kbn_reader_write_background(const kbn_reader *reader, kbn_buffer *out, kbn_error *err);
/* Fails with KBN_FAULT_DENIED unless the reader has no limits. */
bool kbn_reader_check_triples(const kbn_reader *reader, kbn_error *err);

/* The settings that every reader may know. */
typedef struct {
    const char *listening_url;
    const char *public_url; /* Where monitors should send reports, or NULL if the mesh file does not say. */
    const char *parent_url; /* It is NULL unless routers follow a parent aggregator. */
    bool single_sign_on, channels_enabled;
} kbn_public_settings;
kbn_public_settings kbn_reader_public_settings(const kbn_reader *reader);

/* Only an administrator sees accounts. The caller frees the list, and releases the account unless it is NULL.
 */
kbn_accounts kbn_reader_accounts(const kbn_reader *reader, kbn_account_kind kind);
kbn_account *kbn_reader_find_account(const kbn_reader *reader, kbn_account_kind kind, const char *name);
