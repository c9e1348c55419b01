/* doctor.h: the findings of "kbnctl doctor", and its checks of brokers. */
#pragma once

#include "kbn/model/document.h"
#include "kbn/router/router.h"

typedef enum { KBNCTL_OK, KBNCTL_WARNING, KBNCTL_PROBLEM } kbnctl_verdict;

void kbnctl_find(xmlNode *findings, kbnctl_verdict verdict, const char *check, const char *format, ...)
    KBN_PRINTF(4, 5);

/* Visits this site's broker and its neighbours' at once. Returns the messages a second that other sites want
 * from here, or -1 if the broker did not answer. */
double kbnctl_visit_brokers(const kbn_router_config *config, xmlNode *findings);
