/* table.h: what the client needs of a table, beyond kbn/client.h. */
#pragma once

#include <jansson.h>

#include "kbn/base/error.h"
#include "kbn/client.h"

/* Reads the answer of /api/v1/routes?from=. Returns a table that the caller releases, or NULL. */
kbn_client_table *kbn_client_table_parse(const json_t *document, kbn_error *err);
/* Adds a reference to the table, which may be NULL, and returns it. */
kbn_client_table *kbn_client_table_hold(kbn_client_table *table);
/* Returns whether the tables differ in nothing but costs. */
bool kbn_client_table_same_paths(const kbn_client_table *a, const kbn_client_table *b);
