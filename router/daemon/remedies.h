/* remedies.h: applies the remedies `next-url` and `standby` while this site's alerts fire. An alert names
 * only its rule, and the remedy is in the mesh file. */
#pragma once

#include "kbn/router/daemon.h"
#include "kbn/router/mesh/core.h"

/* Both lists have ids of firing alerts. Zeroed means none. */
typedef struct {
    kbn_strings applied; /* those that were acted on */
    kbn_strings standby; /* those that ask for the standby links */
} kbn_link_remedies;

/* Takes one alert that has begun to fire, or is resolved. */
void kbn_link_remedies_take(kbn_link_remedies *remedies, const kbn_router_config *config, kbn_core *core,
                            const json_t *alert);
/* Takes the list of all alerts that fire. */
void kbn_link_remedies_take_all(kbn_link_remedies *remedies, const kbn_router_config *config, kbn_core *core,
                                const json_t *alerts);
void kbn_link_remedies_free(kbn_link_remedies *remedies);
