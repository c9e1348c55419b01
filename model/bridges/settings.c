#include "settings.h"

#include <string.h>
#include <strings.h>

#include "kbn/base/text.h"

typedef enum {
    CARRIED, /* The links or the flows have it. */
    NEAR_LOGIN,
    FAR_LOGIN,
    NOTE,
    PROBLEM,
} fate;

typedef struct {
    const char *key;
    fate fate;
    bool is_switch;
    const char *text;     /* For a login, this is the setting that takes its place. */
    const char *harmless; /* With this value, a problem is only a note. */
} setting_row;

static const char no_such_setting[] = "routers have no such setting";
static const char own_client_ids[] = "routers have client ids of their own, such as kbn-link-SITE, so mend "
                                     "any ACL that goes by the id";
static const char own_tls[] = "routers use the versions and ciphers that the system allows";
static const char heartbeats[] =
    "routers send heartbeats, and dead_after in [router] says how soon a link is dead";
static const char stay_connected[] = "routers stay connected, and always connect again";
static const char site_states[] =
    "each router tells of the other sites on kbn/sites/NAME, so subscribe to that";
static const char no_psk[] =
    "routers cannot use a pre-shared key; give the far broker a listener with a certificate";

static const setting_row rows[] = {
    {.key = "address"},
    {.key = "addresses"},
    {.key = "topic"},
    {.key = "bridge_bind_address"},
    {.key = "bridge_session_expiry_interval"},
    {.key = "bridge_attempt_unsubscribe", .is_switch = true},
    {.key = "bridge_tls_use_os_certs", .is_switch = true},
    {.key = "cleansession", .is_switch = true},
    {.key = "local_cleansession", .is_switch = true},
    {.key = "try_private", .is_switch = true},
    {"local_username", NEAR_LOGIN, .text = "username"},
    {"local_password", NEAR_LOGIN, .text = "password"},
    {"remote_username", FAR_LOGIN, .text = "username"},
    {"remote_password", FAR_LOGIN, .text = "password"},
    {"username", FAR_LOGIN, .text = "username"},
    {"password", FAR_LOGIN, .text = "password"},
    {"bridge_cafile", FAR_LOGIN, .text = "ca_file"},
    {"bridge_capath", FAR_LOGIN, .text = "ca_file"},
    {"bridge_certfile", FAR_LOGIN, .text = "tls_certificate"},
    {"bridge_keyfile", FAR_LOGIN, .text = "tls_key"},
    {"clientid", NOTE, .text = own_client_ids},
    {"local_clientid", NOTE, .text = own_client_ids},
    {"remote_clientid", NOTE, .text = own_client_ids},
    {"bridge_protocol_version", NOTE, .text = "routers choose the version of MQTT themselves"},
    {"bridge_tls_version", NOTE, .text = own_tls},
    {"bridge_ciphers", NOTE, .text = own_tls},
    {"bridge_ciphers_tls1.3", NOTE, .text = own_tls},
    {"bridge_insecure", NOTE, .text = "routers always check that the certificate is for the host in the url"},
    {"bridge_require_ocsp", NOTE, .text = "routers do not ask whether a certificate has been revoked"},
    {"keepalive_interval", NOTE, .text = heartbeats},
    {"bridge_tcp_keepalive", NOTE, .text = heartbeats},
    {"bridge_tcp_user_timeout", NOTE, .text = heartbeats},
    {"start_type", NOTE, .text = stay_connected},
    {"idle_timeout", NOTE, .text = stay_connected},
    {"threshold", NOTE, .text = stay_connected},
    {"restart_timeout", NOTE, .text = stay_connected},
    {"round_robin", NOTE, .text = "a router keeps to one url until that fails"},
    {"notifications", NOTE, .text = site_states},
    {"notifications_local_only", NOTE, .text = site_states},
    {"notification_topic", PROBLEM, .text = site_states},
    {"bridge_max_topic_alias", NOTE, .text = no_such_setting},
    {"bridge_receive_maximum", NOTE, .text = no_such_setting},
    {"bridge_reload_type", NOTE, .text = no_such_setting},
    {"bridge_psk", PROBLEM, .text = no_psk},
    {"bridge_identity", PROBLEM, .text = no_psk},
    {"bridge_alpn", PROBLEM,
     .text = "routers do not offer ALPN; give the far broker a listener that needs none"},
    {"bridge_max_packet_size", PROBLEM, .harmless = "0",
     .text = "a flow carries messages of any size, so set message_size_limit at the far broker"},
    {"bridge_outgoing_retain", PROBLEM, .harmless = "true", .is_switch = true,
     .text = "a flow keeps the retain flag, so the far broker will retain messages unless it has "
             "retain_available false"},
};

static const setting_row *find_row(const char *key) {
    for (size_t i = 0; i < KBN_COUNT(rows); i++)
        if (strcasecmp(rows[i].key, key) == 0)
            return &rows[i];
    return NULL;
}

/* Clients may watch a notification topic among their own, and would find the site down for ever. */
static bool changes_deliveries(const setting_row *row, const kbn_mosquitto_option *option,
                               const kbn_mosquitto_bridge *bridge) {
    if (strcmp(row->key, "notification_topic") == 0)
        return *option->value != '$' &&
               kbn_mosquitto_is_on(kbn_mosquitto_find(bridge, "notifications"), true);
    return row->fate == PROBLEM;
}

static void review(const kbn_connection *connection, const kbn_mosquitto_option *option,
                   kbn_remarks *remarks) {
    const setting_row *row = find_row(option->key);
    if (!row && kbn_text_starts_with(option->key, "bridge_"))
        kbn_findings_add(&remarks->problems, option,
                         "%.60s is a setting that convert does not know; check that it changes no delivery",
                         option->key);
    if (!row || row->fate == CARRIED)
        return;
    if (row->fate == NEAR_LOGIN)
        kbn_findings_add(&remarks->notes, option,
                         "%s is not copied; in this site's --local file, set %s in [router]", row->key,
                         row->text);
    else if (row->fate == FAR_LOGIN)
        kbn_findings_add(&remarks->notes, option,
                         "%s is not copied; in this site's --local file, set %s in [broker %s]", row->key,
                         row->text, connection->far->name);
    else if (row->harmless && kbn_mosquitto_says(option, row->harmless))
        kbn_findings_add(&remarks->notes, option, "%s %s is what routers always do", row->key, row->harmless);
    else
        kbn_findings_add(changes_deliveries(row, option, connection->bridge) ? &remarks->problems
                                                                             : &remarks->notes,
                         option, "%s is not carried over: %s", row->key, row->text);
}

/* `bridge` is the last one that has begun, or NULL. */
static bool check_option(const kbn_mosquitto_option *option, const kbn_mosquitto_bridge *bridge,
                         kbn_error *err) {
    const setting_row *row = find_row(option->key);
    const char *key = strcasecmp(option->key, "connection") == 0 ? "connection" : NULL;
    if (row)
        key = row->key;
    if (key && strcmp(key, option->key) != 0)
        return kbn_fail(err, "Mosquitto does not know %s; write %s", option->key, key);
    if (row && (!bridge || option >= bridge->options + bridge->option_count))
        return kbn_fail(err, "%s belongs to a bridge; put it after a \"connection\" line of the same file",
                        key);
    if (row && row->is_switch && kbn_mosquitto_is_on(option, true) != kbn_mosquitto_is_on(option, false))
        return kbn_fail(err, "%s is true or false", key);
    return true;
}

bool kbn_settings_review(const kbn_bridged_site *site, kbn_remarks *remarks, kbn_error *err) {
    const kbn_mosquitto_bridge *bridge = NULL;
    KBN_EACH (option, site->config->options) {
        if (strcmp(option->key, "connection") == 0)
            bridge = bridge ? bridge + 1 : site->config->bridges.items;
        if (!check_option(option, bridge, err))
            return kbn_fail_within(err, "%s:%d", option->file, option->line);
        if (strcmp(option->key, "bind_address") == 0)
            kbn_findings_add(
                &remarks->notes, option,
                "bind_address is where the broker listens, and no setting of a bridge; it stays, "
                "and the site's url must lead there");
    }
    KBN_EACH (connection, site->connections)
        for (size_t i = 0; i < connection->bridge->option_count; i++)
            review(connection, &connection->bridge->options[i], remarks);
    return true;
}
