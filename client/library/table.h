/* table.h: what the client needs of a table, beyond kbn/client.h. */
#pragma once

#include <jansson.h>

#include "kbn/base/error.h"
#include "kbn/client.h"

/* Reads the answer of /api/v1/routes?from=. The caller holds the result. NULL on failure. */
kbn_client_table *kbn_client_table_parse(const json_t *document, kbn_error *err);
kbn_client_table *kbn_client_table_hold(kbn_client_table *table); /* Accepts NULL. */
bool kbn_client_table_same_paths(const kbn_client_table *a, const kbn_client_table *b);
