/* scene.h: the brokers and links that one reader's map shows, and their places.
 * Nothing in it depends on what is hidden from that reader. */
#pragma once

#include "health.h"
#include "layout.h"
#include "page.h"

/* A network beyond these is shown as the surroundings of one broker, or of one route. */
enum { KBN_MAX_MAP_BROKERS = 300, KBN_MAX_MAP_LINKS = 900 };

typedef struct {
    const kbn_broker *broker;
    bool visible; /* or else only its name is, as the far end of a link */
    bool on_route;
} kbn_scene_node;

typedef struct {
    const kbn_link *link;
    bool on_route;
} kbn_scene_link;

typedef struct {
    KBN_ARRAY(kbn_scene_node) nodes;
    KBN_ARRAY(kbn_scene_link) links;
    kbn_pair *ends;    /* of each link, as indexes of nodes */
    kbn_point *places; /* of each node */
    kbn_point size;
    const char *around; /* NULL if the whole network is shown */
} kbn_scene;

/* Reads the options from, to, channel and around. Either way the caller frees the scene, which starts zeroed.
 */
bool kbn_scene_make(const kbn_panel *panel, kbn_scene *scene, kbn_error *err);
void kbn_scene_free(kbn_scene *scene);
