/* doctor.h: the findings of "kbnctl doctor", and its checks of aggregators and brokers. */
#pragma once

#include "kbn/model/document.h"
#include "kbn/router/daemon.h"

typedef enum { KBNCTL_OK, KBNCTL_WARNING, KBNCTL_PROBLEM } kbnctl_verdict;

/* Adds the result of one check to `findings`. */
void kbnctl_add_finding(xmlNode *findings, kbnctl_verdict verdict, const char *check, const char *format, ...)
    KBN_PRINTF(4, 5);

/* Returns the first child whose attribute has this value. It returns NULL if there is none, or if `parent`
 * is NULL. */
xmlNode *kbnctl_child_with(xmlNode *parent, const char *attribute, const char *value);

typedef struct {
    const kbn_mesh *mesh;
    const kbn_mesh_broker *broker;
    const kbn_api *api;
    bool has_router;
} kbnctl_site;

/* Checks what each of the site's aggregators knows about it. */
void kbnctl_check_aggregators(const kbnctl_site *site, xmlNode *findings);

/* Checks when the certificates of the site, the authority and the aggregators end, and what goes unprotected.
 */
void kbnctl_check_security(const kbnctl_site *site, xmlNode *findings);

/* Watches the site's broker as its monitor would, and says which values that gets, or why it does not. */
void kbnctl_check_service(const kbnctl_site *site, xmlNode *findings);

/* Finds out what this site's broker can do, and what that means for its router. It returns false if a further
 * connection with the router's login would throw the router out. A broker that does not answer adds nothing.
 */
bool kbnctl_try_broker(const kbn_router_config *config, xmlNode *findings);

/* Checks this site's broker and its neighbours' brokers, all at once. It returns the messages a second
 * that other sites want from here, or -1 if the broker did not answer. */
double kbnctl_check_brokers(const kbn_router_config *config, xmlNode *findings);

/* Does the same for those of them that are NATS servers. */
void kbnctl_check_nats_servers(const kbn_router_config *config, xmlNode *findings);
/* Returns a link whose neighbour may come to this site's broker, or NULL. */
const kbn_mesh_link *kbnctl_find_link_by_broker(const kbn_router_config *config);

/* Checks that the neighbours' routers would take this site's direct links. */
void kbnctl_check_direct_links(const kbn_router_config *config, xmlNode *findings);
