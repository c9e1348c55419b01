/* spool_migration.h: keeps a spool for each URL in one folder, and moves the records of a URL that has gone.
 * Nothing tells a new aggregator from an old one at a new address, and both count a duplicate once. So the
 * records go to the URLs that are new, or to all that remain if none is new. */
#pragma once

#include "kbn/base/spool.h"

/* Opens the URL's spool, without a limit yet. With a NULL folder it is in memory. It fails if the spool has
 * records of a later `version`. */
kbn_spool *kbn_spool_open_for(const char *folder, const char *url, uint64_t version, kbn_error *err);

typedef KBN_ARRAY(kbn_spool *) kbn_spools;

/* A migration covers one change of the list of URLs. */
typedef struct {
    const char *folder;
    uint64_t version;
    kbn_strings
        unclaimed; /* These spools were in the folder at the beginning, and belong to no current URL. */
    kbn_spools added, remaining, retired;
} kbn_spool_migration;

/* Call this before opening the spools of new URLs. It borrows the folder, which may be NULL. */
kbn_spool_migration kbn_spool_migration_begin(const char *folder, uint64_t version);
/* Borrows the spool of a URL that is in use from now on. */
void kbn_spool_migration_add_current(kbn_spool_migration *migration, const char *url, kbn_spool *spool,
                                     bool just_opened);
/* Takes over the spool of a URL that has gone. */
void kbn_spool_migration_add_retired(kbn_spool_migration *migration, kbn_spool *spool);
/* Moves the records of the retired spools, and of those that earlier runs have left, and removes these
 * spools. A spool that cannot be moved is logged, and stays. */
void kbn_spool_migration_run(kbn_spool_migration *migration);
void kbn_spool_migration_free(kbn_spool_migration *migration);
