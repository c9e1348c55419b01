/* random_flows.h: random flows, as a mesh file and as a model of what they allow. The model shares no code
 * with the product. */
#pragma once

#include "world.h"

enum { MAX_FLOWS = 5 };

typedef struct {
    unsigned from, to, topics; /* Each has a bit for each site or topic. */
    bool excepts_retained;
    enum { PLAIN, BY_ORIGIN, MERGED, ADDRESSED, NAMING_COUNT } naming;
    int max_age_ms; /* or 0 */
    int priority;
    bool is_redundant, avoids_metered;
} model_flow;

typedef struct {
    model_flow flows[MAX_FLOWS];
    int flow_count;
    unsigned transit;
    unsigned metered[MAX_SITES]; /* For each site, it has the peers whose links with it are metered. */
    unsigned wants[MAX_SITES], keeps[MAX_SITES]; /* the settings `topics` and `private` */
    bool is_subscribable;
} flow_model;

/* `transit` is given, since it stays the same through a reload. */
flow_model flow_model_new(world *w, unsigned transit, bool is_subscribable);
kbn_mesh *flow_model_write(const flow_model *model, const world *w);

typedef struct {
    char prefix[8]; /* It stands where the publication has its own. */
    int max_age_ms;
} model_arrival;

typedef struct {
    model_arrival items[MAX_FLOWS + 1];
    int count;
    bool may_avoid_metered;
} model_arrivals;

model_arrivals flow_model_arrivals(const flow_model *model, const publication *sent, int to);
bool flow_model_is_private(const flow_model *model, const publication *sent);
/* Whether wires lead from one site to the other through sites with transit. */
bool flow_model_has_path(const flow_model *model, const world *w, int from, int to, bool avoids_metered);
