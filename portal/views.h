/* views.h: the elements and look-ups that the API and the pages share, each cut to the reader. */
#pragma once

#include "kbn/aggregator/routers.h"
#include "request.h"

/* A hidden broker fails exactly as one that does not exist. */
const kbn_broker *kbn_find_visible_broker(const kbn_request *request, const char *name, kbn_error *err);
/* Reads from, to, name and kind. The key borrows from `fields`. */
bool kbn_read_link_key(const kbn_fields *fields, kbn_link_key *key, kbn_error *err);
bool kbn_fail_no_link(const kbn_link_key *key, kbn_error *err);

/* The <result>, or NULL. Nothing bounds its time, so call it only in an isolated job. */
xmlNode *kbn_query_for(const kbn_request *request, const char *xpath, kbn_error *err);

bool kbn_sees_everything(const kbn_grant *grant);
/* Routes derive from costs, and those from several metrics. */
bool kbn_check_sees_routes(const kbn_request *request, kbn_error *err);
/* NULL if it has none. A reader who is limited to some metrics sees no router's counters. */
const kbn_router *kbn_visible_router(const kbn_grant *grant, const kbn_broker *broker);
bool kbn_sees_override(const kbn_request *request, const kbn_override *override);

/* A number of this aggregator's, as the opaque text of a version or an event id. */
typedef struct {
    char text[96];
} kbn_version_text;
kbn_version_text kbn_version_of(const kbn_portal *portal, uint64_t number);

/* Each fills in the element that it is given. The caller has checked that the reader sees the subject. */
void kbn_describe_status(const kbn_request *request, xmlNode *element);
void kbn_describe_history_reach(const kbn_request *request, xmlNode *element);
void kbn_describe_subject(const kbn_link_key *subject, xmlNode *element);
void kbn_describe_alert(const kbn_request *request, const kbn_alert_facts *alert, xmlNode *element);
void kbn_describe_override(const kbn_override *override, xmlNode *element);
void kbn_describe_router(const kbn_broker *broker, xmlNode *element);
void kbn_describe_account(const kbn_account *account, xmlNode *element);
/* There must be such a route. */
void kbn_describe_route(const kbn_routes *routes, uint32_t from, uint32_t to, xmlNode *element);
