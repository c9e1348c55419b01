/* pages.h: every page, and the panels that more than one file uses. docs/portal.md describes each. */
#pragma once

#include "options.h"
#include "page.h"

extern const kbn_page kbn_home_page, kbn_arrange_page, kbn_portlets_page, kbn_map_page, kbn_matrix_page,
    kbn_links_page, kbn_link_page, kbn_brokers_page, kbn_broker_page, kbn_alerts_page, kbn_overrides_page,
    kbn_act_page, kbn_routes_page, kbn_rules_page, kbn_rule_page, kbn_timeline_page, kbn_console_page,
    kbn_accounts_page, kbn_account_page, kbn_profile_page, kbn_sign_in_page, kbn_subscriptions_page,
    kbn_table_page, kbn_channels_page, kbn_flows_page, kbn_deliveries_page;
extern const kbn_page kbn_availability_page;
extern const kbn_page kbn_messages_page;

extern const kbn_panel_kind kbn_map_panel, kbn_matrix_panel, kbn_links_panel, kbn_charts_panel,
    kbn_alerts_panel, kbn_overrides_panel, kbn_routes_panel, kbn_explanation_panel, kbn_timeline_panel,
    kbn_result_panel, kbn_custom_panel, kbn_subscriptions_panel, kbn_table_panel, kbn_channel_panel,
    kbn_flows_panel;

extern const kbn_page kbn_incidents_page, kbn_incident_page;
extern const kbn_panel_kind kbn_open_incidents_panel, kbn_incident_timeline_panel;

kbn_handler kbn_get_asset, kbn_get_sign_in, kbn_post_arrange, kbn_post_portlet, kbn_delete_portlet,
    kbn_add_savings, kbn_add_drains_and_pins;
