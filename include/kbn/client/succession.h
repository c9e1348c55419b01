/* succession.h: a folder with a spool for each URL, and what becomes of a spool when its URL goes.
 * Nothing tells a new aggregator from an old one at a new address, and both count a repeat once. So the
 * records go to the URLs that are new, or to all that stay if none is. */
#pragma once

#include "kbn/base/spool.h"

/* With a NULL folder it is in memory. It has no limit yet. Records of a later `version` refuse it. */
kbn_spool *kbn_spool_open_for(const char *folder, const char *url, uint64_t version, kbn_error *err);

typedef KBN_ARRAY(kbn_spool *) kbn_spools;

/* One change of the URLs. */
typedef struct {
    const char *folder;
    uint64_t version;
    kbn_strings unclaimed; /* the spools that were in the folder at the beginning */
    kbn_spools newcomers, stayers, orphans;
} kbn_succession;

/* Call it before opening the spools of new URLs. It borrows the folder, which may be NULL. */
kbn_succession kbn_succession_begin(const char *folder, uint64_t version);
/* Borrows the spool of a URL that is in use from now on. */
void kbn_succession_add_heir(kbn_succession *succession, const char *url, kbn_spool *spool, bool just_opened);
/* Takes over the spool of a URL that has gone. */
void kbn_succession_add_orphan(kbn_succession *succession, kbn_spool *spool);
/* Hands on the orphans, and those that earlier runs have left. One that cannot be is logged, and stays. */
void kbn_succession_settle(kbn_succession *succession);
void kbn_succession_free(kbn_succession *succession);
