/* home.h: each account's home page, as a list of portlets. A portlet is a query string such as
 * "portlet=matrix&metric=loss_pct": its kind, and its panel's options. */
#pragma once

#include "request.h"

enum { KBN_MAX_PORTLETS = 12, KBN_MAX_CUSTOM_PORTLETS = 100, KBN_MAX_STYLESHEET = 32 << 10 };

/* Back to the role's default. */
bool kbn_home_reset(kbn_engine *engine, const char *account_key, kbn_error *err);

/* The names of those that administrators have added, in order. */
kbn_strings kbn_custom_portlet_names(const kbn_settings *settings);
