/* doctor.h: the findings of "kbnctl doctor", and its checks of aggregators and brokers. */
#pragma once

#include "kbn/model/document.h"
#include "kbn/router/router.h"

typedef enum { KBNCTL_OK, KBNCTL_WARNING, KBNCTL_PROBLEM } kbnctl_verdict;

void kbnctl_find(xmlNode *findings, kbnctl_verdict verdict, const char *check, const char *format, ...)
    KBN_PRINTF(4, 5);

/* NULL if there is none, or no `parent`. */
xmlNode *kbnctl_child_with(xmlNode *parent, const char *attribute, const char *value);

typedef struct {
    const kbn_mesh *mesh;
    const kbn_mesh_broker *broker;
    const kbn_api *api;
    bool has_router;
} kbnctl_site;

void kbnctl_visit_aggregators(const kbnctl_site *site, xmlNode *findings);

/* Visits this site's broker and its neighbours' at once. Returns the messages a second that other sites want
 * from here, or -1 if the broker did not answer. */
double kbnctl_visit_brokers(const kbn_router_config *config, xmlNode *findings);
