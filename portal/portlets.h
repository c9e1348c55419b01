/* portlets.h: stores the portlets of each account's home page, and the custom portlets that administrators
 * write. A portlet on a home page is a query string such as "portlet=matrix&metric=loss_pct", which gives its
 * kind and its panel's options. */
#pragma once

#include "versions.h"

enum { KBN_MAX_PORTLETS = 12, KBN_MAX_CUSTOM_PORTLETS = 100, KBN_MAX_STYLESHEET = 32 << 10 };

/* Adds the portlets of the request's account to the list. It returns false if the account has saved none. */
bool kbn_home_load(const kbn_request *request, kbn_strings *portlets);
bool kbn_home_save(const kbn_request *request, const kbn_strings *portlets, kbn_error *err);
kbn_setting_version kbn_home_version(const kbn_request *request);
/* Gives an account its role's default home page again. */
bool kbn_home_reset(const kbn_request *request, const kbn_account *account, kbn_error *err);

/* Returns the names in order. The caller frees the list. */
kbn_strings kbn_custom_portlet_names(const kbn_request *request);
kbn_setting_version kbn_custom_portlet_version(const kbn_request *request, const char *name);
/* Sets the fields xpath and stylesheet of `portlet`. */
bool kbn_custom_portlet_load(const kbn_request *request, const char *name, kbn_fields *portlet,
                             kbn_error *err);
/* Stores the fields xpath and stylesheet of `portlet`. */
bool kbn_custom_portlet_save(const kbn_request *request, const char *name, const kbn_fields *portlet,
                             kbn_error *err);
/* Fails if there is no such portlet. */
bool kbn_custom_portlet_remove(const kbn_request *request, const char *name, kbn_error *err);
