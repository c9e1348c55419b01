/* pages.h: every page, and the panels that more than one file uses. docs/portal.md describes each. */
#pragma once

#include "page.h"

extern const kbn_page kbn_home_page, kbn_arrange_page, kbn_portlets_page, kbn_map_page, kbn_matrix_page,
    kbn_links_page, kbn_link_page, kbn_brokers_page, kbn_broker_page, kbn_alerts_page, kbn_overrides_page,
    kbn_act_page, kbn_routes_page, kbn_rules_page, kbn_rule_page, kbn_timeline_page, kbn_console_page,
    kbn_accounts_page, kbn_account_page, kbn_profile_page, kbn_sign_in_page, kbn_subscriptions_page,
    kbn_table_page, kbn_channels_page;

extern const kbn_panel_kind kbn_map_panel, kbn_matrix_panel, kbn_links_panel, kbn_charts_panel,
    kbn_alerts_panel, kbn_overrides_panel, kbn_routes_panel, kbn_explanation_panel, kbn_timeline_panel,
    kbn_result_panel, kbn_custom_panel, kbn_subscriptions_panel, kbn_table_panel, kbn_channel_panel;

kbn_handler kbn_get_sign_in, kbn_post_arrange, kbn_post_portlet, kbn_delete_portlet, kbn_add_savings;

/* Adds a <choice name> for each broker that the reader sees, if they are few enough for a menu. */
void kbn_add_broker_choices(const kbn_panel *panel);
const char *kbn_first_visible_broker(const kbn_panel *panel); /* Or NULL. */
/* Adds a <metric name title unit> for each that the reader sees. */
void kbn_add_metric_choices(const kbn_panel *panel);
/* Title and unit of a link's numeric attribute. False if there is none such, or it is hidden. */
typedef struct {
    const char *name, *title, *unit;
} kbn_quantity;
bool kbn_find_quantity(const kbn_panel *panel, const char *name, kbn_quantity *quantity, kbn_error *err);
/* Reads the option "metric", and tells the view of it. */
bool kbn_choose_quantity(kbn_panel *panel, kbn_quantity *quantity, kbn_error *err);
/* The round trip, or else the first that the reader sees. */
const char *kbn_default_quantity(const kbn_grant *grant);
/* Gives a compact panel the options that name one link. */
void kbn_panel_set_link(kbn_panel *panel, const kbn_link_key *key);
/* Whether `subject` has all of the from, to and name that the panel's options give. */
bool kbn_panel_covers(const kbn_panel *panel, const kbn_link_key *subject);
