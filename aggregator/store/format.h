/* format.h: creates the store's tables, and checks that a file is a store that this release can read. */
#pragma once

#include "store/state.h"

#define KBN_STORE_FILE "store.db"
enum { KBN_STORE_FORMAT = 2, KBN_STORE_PAGE_BYTES = 8192 };

/* Returns true for a store that we can read. It fails the connection for any other database but an empty one.
 */
bool kbn_store_check_format(kbn_db *db);
/* Makes an empty database into a store. */
void kbn_store_create(kbn_db *db);
/* Brings a store of an earlier format up to this one, within the open transaction. See conversion.h for the
 * rest. */
void kbn_store_upgrade(kbn_db *db);
/* Reads the catalog. A store of format 1 has none. */
void kbn_store_read_catalog(kbn_store *store);
/* Gives the store a new random id. */
void kbn_store_choose_id(kbn_db *db);
void kbn_store_read_id(kbn_store *store);
/* Returns whether the store has yet to be upgraded, and so lacks the tables of format 2. */
bool kbn_store_has_first_format(kbn_db *db);
