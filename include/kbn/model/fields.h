/* fields.h: the attributes of <link> and <broker> that are neither metrics nor notes. The network document is
 * built from these lists, and the mesh file refuses their names as labels. */
#pragma once

/* Those before the cost stand before the metrics and notes in the document, and the rest after them. */
typedef enum {
    KBN_LINK_FIELD_ID,
    KBN_LINK_FIELD_FROM,
    KBN_LINK_FIELD_TO,
    KBN_LINK_FIELD_NAME,
    KBN_LINK_FIELD_KIND,
    KBN_LINK_FIELD_STATE,
    KBN_LINK_FIELD_SINCE,
    KBN_LINK_FIELD_COST,
    KBN_LINK_FIELD_FORECAST,
    KBN_LINK_FIELD_BASELINE,
    KBN_LINK_FIELD_HELD,
    KBN_LINK_FIELD_DRAINED,
    KBN_LINK_FIELD_HOPS,
    KBN_LINK_FIELD_PATH_MTU,
    KBN_LINK_FIELD_BLACK_HOLE,
    KBN_LINK_FIELD_FULL,
    KBN_LINK_FIELD_OFFERED,
    KBN_LINK_FIELD_SATURATED,
    KBN_LINK_FIELD_COUNT
} kbn_link_field;
extern const char *const kbn_link_field_names[KBN_LINK_FIELD_COUNT];

typedef enum {
    KBN_BROKER_FIELD_ID,
    KBN_BROKER_FIELD_STATE,
    KBN_BROKER_FIELD_SINCE,
    KBN_BROKER_FIELD_REPORTED,
    KBN_BROKER_FIELD_INTERVAL,
    KBN_BROKER_FIELD_CLOCK_OFFSET,
    KBN_BROKER_FIELD_CERTIFICATE_DAYS,
    KBN_BROKER_FIELD_ROUTER,
    KBN_BROKER_FIELD_ROUTER_MESH_DIFFERS,
    KBN_BROKER_FIELD_ROUTER_ONTOLOGY_DIFFERS,
    KBN_BROKER_FIELD_ROUTER_TROUBLE,
    KBN_BROKER_FIELD_ROUTER_PROBLEM,
    KBN_BROKER_FIELD_ROUTER_LOG,
    KBN_BROKER_FIELD_DRAINED,
    KBN_BROKER_FIELD_SERVICE,
    KBN_BROKER_FIELD_COUNT
} kbn_broker_field;
extern const char *const kbn_broker_field_names[KBN_BROKER_FIELD_COUNT];
