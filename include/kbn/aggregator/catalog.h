/* catalog.h: what the mesh file says of sites and links that history needs: labels, `formerly` and `planned`.
 *
 * The store keeps it, so that an export or a backup has the labels too. What leaves the mesh file stays in
 * the catalog for as long as its history does. */
#pragma once

#include "kbn/aggregator/visibility.h"

/* A zeroed catalog is empty. */
typedef struct {
    kbn_table entries, renamed;
    kbn_arena arena;
} kbn_catalog;

/* Appends the stored form of the mesh's catalog. It takes over from `before`, which may be empty, what has
 * left the mesh file no more than `keep_ms` ago. */
void kbn_catalog_encode(const kbn_mesh *mesh, kbn_cursor before, int64_t wall_ms, int64_t keep_ms,
                        kbn_buffer *out);
/* Fills an empty catalog, which borrows the bytes. It reads as far as they make sense. */
void kbn_catalog_decode(kbn_cursor in, kbn_catalog *catalog);
void kbn_catalog_free(kbn_catalog *catalog);

/* Returns the site's name of today, which is `name` unless it has been renamed. */
KBN_NONNULL const char *kbn_catalog_present_name(const kbn_catalog *catalog, const char *name);
/* Returns the site's earlier name, or NULL. */
const char *kbn_catalog_former_name(const kbn_catalog *catalog, const char *name);
bool kbn_catalog_is_planned(const kbn_catalog *catalog, const char *name);

/* Returns a link's labels as the columns of a table: its own, and then its sites' as from.NAME and to.NAME.
 * One of its own that could be taken for another column becomes label.NAME. The far site's are left out if
 * `grant` hides it. A broker's own series has the broker's labels, as its own. All of the result lies in
 * `arena`. */
kbn_labels kbn_catalog_labels(const kbn_catalog *catalog, const kbn_grant *grant, const kbn_link_key *key,
                              kbn_arena *arena);
/* Returns the value of the label with that name, or NULL. */
const char *kbn_labels_get(kbn_labels labels, const char *name);
/* Adds the labels' names that the list does not have yet. */
void kbn_labels_add_names(kbn_labels labels, kbn_strings *names);
