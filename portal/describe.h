/* describe.h: the XML elements that the API and the pages share. Each function fills in the element that it
 * is given, from what a reader has handed out. */
#pragma once

#include "format.h"
#include "kbn/aggregator/accounts.h"
#include "kbn/aggregator/events.h"
#include "reader/alerts.h"
#include "reader/flows.h"
#include "reader/routers.h"

void kbn_describe_alert(const kbn_reader *reader, const kbn_alert_facts *alert, xmlNode *element);
void kbn_describe_path_change(const kbn_path_change *change, xmlNode *element);
void kbn_describe_override(const kbn_override *override, xmlNode *element);
/* Sets the flag `gone` if the element's `from` is a broker that has been forgotten, and so has no page. */
void kbn_mark_if_gone(const kbn_reader *reader, xmlNode *element);
void kbn_describe_router(const kbn_reader *reader, const kbn_router_record *router, const char *broker,
                         xmlNode *element);
void kbn_describe_account(const kbn_account *account, xmlNode *element);
