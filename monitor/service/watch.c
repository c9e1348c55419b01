#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "kbn/base/clock.h"
#include "kbn/base/text.h"
#include "kbn/monitor/service_watch.h"
#include "kbn/probes/broker_check.h"
#include "service/bridges.h"
#include "service/endpoint.h"
#include "service/host.h"
#include "service/sys_tree.h"

#define USUAL_MOSQUITTO_CONFIG "/etc/mosquitto/mosquitto.conf"

enum {
    LONGEST_START_MS =
        30000,              /* For this long, a value that is not known yet stays as it was last reported. */
    RESUBSCRIBE_MS = 60000, /* An ACL that has been mended does not bring the retained values by itself. */
};

struct kbn_service_watch {
    uv_loop_t *loop;
    void (*on_change)(void *context);
    void *context;
    int64_t opened_ms;
    kbn_host *host;
    kbn_service_state notified;

    char *check_settings; /* This text holds all that the check was opened with, to show when that changes. */
    kbn_broker_check *check;
    bool has_login;

    char *mosquitto_config; /* It is NULL if the settings name none. */
    char *config_problem;
    kbn_sys_tree sys_tree;
    kbn_bridge_states bridges;
    int64_t subscribed_ms;
    bool must_subscribe;
    /* These are taken after each answer, so that no report sees a subscription that is half answered. */
    kbn_service sys_values;
    kbn_buffer lost_bridges;
    char *sys_problem;

    char *endpoint_settings; /* This is the same for the endpoint, which takes the place of $SYS. */
    kbn_endpoint_reader *endpoint;
    kbn_figures figures;
    enum { ENDPOINT_AWAITED, ENDPOINT_FAILING, ENDPOINT_READ } endpoint_state;
    char *endpoint_problem;

    /* These hold the result of the latest read. */
    kbn_service service;
    kbn_custom_value custom[KBN_MAX_CUSTOM_METRICS];
    char notes[KBN_SERVICE_NOTE_COUNT][KBN_MAX_NOTE + 1];
};

static kbn_broker_status status_of(const kbn_service_watch *watch) {
    return watch->check ? kbn_broker_check_status(watch->check) : (kbn_broker_status){0};
}

/* A broker's public address often cannot be reached from behind its own NAT, which is no fault of the broker.
 */
kbn_service_state kbn_service_watch_state(const kbn_service_watch *watch) {
    kbn_broker_status status = status_of(watch);
    if (status.failure)
        return status.was_reached ? KBN_SERVICE_DOWN : KBN_SERVICE_UNKNOWN;
    return status.confirmed_ms ? KBN_SERVICE_UP : KBN_SERVICE_UNKNOWN;
}

/* ---- What comes in ---- */

void kbn_service_watch_list_filters(kbn_strings *filters) {
    for (kbn_sys_topic topic = 0; topic < KBN_SYS_TOPIC_COUNT; topic++)
        kbn_strings_add(filters, kbn_sys_topics[topic]);
    kbn_strings_add(filters, KBN_BRIDGE_STATES);
}

/* Mosquitto reads its bridges when it starts, which ends our connection. So they are read for each new one.
 */
static void begin_bridges(kbn_service_watch *watch, kbn_strings *filters) {
    KBN_AUTO(kbn_mosquitto_free) kbn_mosquitto_config config = {0};
    const char *path = watch->mosquitto_config;
    kbn_error err;
    bool is_read = kbn_mosquitto_read(path ? path : USUAL_MOSQUITTO_CONFIG, &config, &err);
    kbn_string_set(&watch->config_problem, path && !is_read ? err.text : NULL);
    char host_name[256] = "";
    gethostname(host_name, sizeof host_name - 1);
    kbn_bridge_states_begin(&watch->bridges, is_read ? &config : &(kbn_mosquitto_config){0}, path && is_read,
                            host_name, filters);
}

static void list_filters(void *context, bool is_new_session, kbn_strings *filters) {
    kbn_service_watch *watch = context;
    int64_t now_ms = kbn_steady_ms();
    bool is_due = !kbn_sys_tree_check(&watch->sys_tree, now_ms, NULL) &&
                  now_ms - watch->subscribed_ms >= RESUBSCRIBE_MS;
    if (watch->endpoint || !(is_new_session || is_due || watch->must_subscribe))
        return;
    watch->subscribed_ms = now_ms;
    watch->must_subscribe = false;
    kbn_sys_tree_begin(&watch->sys_tree);
    kbn_service_watch_list_filters(filters);
    begin_bridges(watch, filters);
}

static void on_message(void *context, const kbn_message *message) {
    kbn_service_watch *watch = context;
    kbn_sys_tree_take(&watch->sys_tree, message, kbn_steady_ms());
    kbn_bridge_states_take(&watch->bridges, message);
}

static void forget_sys_values(kbn_service_watch *watch) {
    watch->sys_values = (kbn_service){0};
    kbn_buffer_free(&watch->lost_bridges);
    kbn_string_set(&watch->sys_problem, NULL);
}

static void take_sys_values(kbn_service_watch *watch) {
    forget_sys_values(watch);
    kbn_sys_tree_settle(&watch->sys_tree);
    kbn_error err;
    bool is_whole = kbn_sys_tree_check(&watch->sys_tree, kbn_steady_ms(), &err) &&
                    kbn_sys_tree_report(&watch->sys_tree, &watch->sys_values, &err) &&
                    kbn_bridge_states_report(&watch->bridges, &watch->sys_values, &watch->lost_bridges, &err);
    kbn_string_set(&watch->sys_problem, is_whole ? NULL : err.text);
    if (watch->config_problem) {
        free(watch->sys_problem);
        watch->sys_problem = kbn_format("mosquitto_config: %s", watch->config_problem);
    }
}

static void notify_change(kbn_service_watch *watch) {
    kbn_service_state state = kbn_service_watch_state(watch);
    if (state != watch->notified)
        watch->on_change(watch->context);
    watch->notified = state;
}

/* The values stay while a lost connection is made again, until the broker has failed or refused us. */
static void on_outcome(void *context) {
    kbn_service_watch *watch = context;
    kbn_broker_status status = status_of(watch);
    if (status.in_session && kbn_url_is_mqtt(status.url) && !watch->endpoint && !watch->must_subscribe)
        take_sys_values(watch);
    else if (status.failure || status.refusal || (status.in_session && !kbn_url_is_mqtt(status.url)))
        forget_sys_values(watch);
    notify_change(watch);
}

/* Counters go on from the last good reading, so that drops during a failure are not missed. */
static void on_reading(void *context, const kbn_reading *reading, const kbn_error *err) {
    kbn_service_watch *watch = context;
    kbn_string_set(&watch->endpoint_problem, err ? err->text : NULL);
    watch->endpoint_state = reading->count ? ENDPOINT_READ : ENDPOINT_FAILING;
    if (reading->count)
        kbn_figures_add(&watch->figures, reading, kbn_steady_ms());
}

/* ---- What goes out ---- */

static void set_note(kbn_service_watch *watch, kbn_service_note note, const char *text) {
    if (!text || !*text)
        return;
    if (snprintf(watch->notes[note], sizeof watch->notes[note], "%s", text) > KBN_MAX_NOTE)
        memcpy(watch->notes[note] + KBN_MAX_NOTE - strlen("..."), "...", strlen("..."));
    kbn_text_make_plain(watch->notes[note]);
    watch->service.notes[note] = watch->notes[note];
}

/* Returns the first cause of missing values that there is to mend, or NULL. The caller frees it. */
static char *explain_gaps(const kbn_service_watch *watch, const kbn_broker_status *status,
                          const char *host_problem) {
    if (status->failure && !status->was_reached)
        return kbn_format("this host has never reached %.100s; in its local file, give the [broker] a url "
                          "that it can reach",
                          status->url->text);
    if (status->failure)
        return kbn_strdup(host_problem);
    if (watch->endpoint_problem)
        return kbn_strdup(watch->endpoint_problem);
    if (status->refusal)
        return kbn_format("the monitor cannot log in: %s%s", status->refusal,
                          watch->has_login ? "" : "; give it a login under [monitor] in its local file");
    if (watch->sys_problem)
        return kbn_strdup(watch->sys_problem);
    if (!host_problem && status->confirmed_ms && !watch->endpoint && !kbn_url_is_mqtt(status->url))
        return kbn_strdup("set metrics_url and metrics_mapping in the [broker] to get its clients and rates");
    return kbn_strdup(host_problem);
}

bool kbn_service_watch_has_looked(const kbn_service_watch *watch) {
    kbn_broker_status status = status_of(watch);
    return (!watch->check || status.confirmed_ms || status.failure) &&
           (!watch->endpoint || watch->endpoint_state != ENDPOINT_AWAITED);
}

static bool is_starting(const kbn_service_watch *watch) {
    bool awaits_rates = watch->endpoint ? watch->endpoint_state == ENDPOINT_READ && !watch->figures.has_rates
                                        : watch->sys_values.present && !watch->sys_tree.figures.has_rates;
    return kbn_steady_ms() - watch->opened_ms < LONGEST_START_MS &&
           (!kbn_service_watch_has_looked(watch) || !kbn_host_is_settled(watch->host) || awaits_rates);
}

const kbn_service *kbn_service_watch_read(kbn_service_watch *watch) {
    kbn_broker_status status = status_of(watch);
    kbn_service *service = &watch->service;
    *service = watch->sys_values;
    service->custom = watch->custom;
    service->state = kbn_service_watch_state(watch);
    service->partial = is_starting(watch);
    if (service->state == KBN_SERVICE_UP)
        kbn_service_measure(service, KBN_SERVICE_RTT, status.rtt_ms);
    if (service->state == KBN_SERVICE_DOWN)
        set_note(watch, KBN_SERVICE_REASON, status.failure);
    else if (watch->endpoint_state == ENDPOINT_READ)
        kbn_figures_report(&watch->figures, service);
    set_note(watch, KBN_SERVICE_LOST_BRIDGES, watch->lost_bridges.data);
    KBN_AUTO_FREE char *problem = explain_gaps(watch, &status, kbn_host_report(watch->host, service));
    set_note(watch, KBN_SERVICE_PROBLEM, problem);
    return service;
}

kbn_address kbn_service_watch_local_address(const kbn_service_watch *watch) {
    return status_of(watch).local;
}

/* ---- Settings ---- */

/* Returns whether the settings differ from the kept ones, which they replace. */
static bool change_settings(char **kept, const kbn_buffer *settings) {
    if (kbn_text_equal(*kept, settings->data))
        return false;
    kbn_string_set(kept, settings->data);
    return true;
}

/* The endpoint's reader borrows the mesh, so it is always made anew. Its figures carry on if they can. */
static void set_endpoint(kbn_service_watch *watch, const kbn_mesh *mesh, const kbn_mesh_broker *broker,
                         const char *ca_file) {
    kbn_endpoint_settings settings = {.url = broker->metrics_url.text,
                                      .ca_file = ca_file,
                                      .mapping = broker->metrics_mapping,
                                      .interval_ms = mesh->monitor.metrics_interval_ms,
                                      .on_reading = on_reading,
                                      .context = watch};
    if (!settings.url) {
        settings.url = mesh->monitor.discover_nats.text;
        settings.mapping = kbn_metric_mapping_shipped("nats", NULL);
    }
    KBN_AUTO_BUFFER text = {0};
    if (settings.url) {
        kbn_buffer_add_text(&text, settings.url);
        KBN_EACH (value, settings.mapping->values)
            kbn_buffer_printf(&text, "\n%s %s", value->name, value->text);
    }
    kbn_endpoint_reader_close(watch->endpoint);
    watch->endpoint = settings.url ? kbn_endpoint_reader_open(watch->loop, settings) : NULL;
    if (!change_settings(&watch->endpoint_settings, &text))
        return;
    watch->figures = (kbn_figures){0};
    watch->endpoint_state = ENDPOINT_AWAITED;
    kbn_string_set(&watch->endpoint_problem, NULL);
}

static void set_check(kbn_service_watch *watch, const kbn_urls *urls, const kbn_login *login) {
    KBN_AUTO_BUFFER text = {0};
    const char *parts[] = {login->username, login->password,        login->password_file,
                           login->ca_file,  login->tls_certificate, login->tls_key};
    for (size_t i = 0; i < KBN_COUNT(parts); i++)
        kbn_buffer_add_json(&text, parts[i]);
    KBN_EACH (url, *urls)
        kbn_buffer_printf(&text, " %s", url->text);
    kbn_buffer_printf(&text, " %d", watch->endpoint != NULL);
    watch->has_login = login->username;
    KBN_EACH (url, *urls)
        watch->has_login |= url->scheme == KBN_MQTTS && login->tls_key;
    if (!change_settings(&watch->check_settings, &text)) {
        if (watch->check)
            kbn_broker_check_renew_login(watch->check);
        return;
    }
    kbn_broker_check_close(watch->check);
    forget_sys_values(watch);
    watch->sys_tree = (kbn_sys_tree){0};
    watch->opened_ms = kbn_steady_ms();
    kbn_broker_hooks hooks = {
        .on_outcome = on_outcome, .list_filters = list_filters, .on_message = on_message, .context = watch};
    watch->check = urls->count ? kbn_broker_check_open_own(watch->loop, urls, login, hooks) : NULL;
}

void kbn_service_watch_configure(kbn_service_watch *watch, const kbn_mesh *mesh,
                                 const kbn_mesh_broker *broker) {
    const kbn_monitor_settings *settings = &mesh->monitor;
    kbn_login login = settings->login;
    if (!login.ca_file)
        login.ca_file = kbn_mesh_login(mesh, broker).ca_file;
    kbn_string_set(&watch->mosquitto_config,
                   settings->mosquitto_config ? settings->mosquitto_config : settings->discover_mosquitto);
    watch->must_subscribe = true;
    kbn_host_configure(watch->host, settings->disk_path, settings->metrics_interval_ms);
    set_endpoint(watch, mesh, broker, login.ca_file);
    set_check(watch, &broker->urls, &login);
    notify_change(watch);
}

kbn_service_watch *kbn_service_watch_open(uv_loop_t *loop, void (*on_change)(void *context), void *context) {
    kbn_service_watch *watch = kbn_alloc(1, sizeof *watch);
    *watch = (kbn_service_watch){
        .loop = loop, .on_change = on_change, .context = context, .host = kbn_host_open(loop)};
    return watch;
}

void kbn_service_watch_close(kbn_service_watch *watch) {
    if (!watch)
        return;
    kbn_broker_check_close(watch->check);
    kbn_endpoint_reader_close(watch->endpoint);
    kbn_host_close(watch->host);
    kbn_bridge_states_free(&watch->bridges);
    forget_sys_values(watch);
    free(watch->check_settings);
    free(watch->mosquitto_config);
    free(watch->config_problem);
    free(watch->endpoint_settings);
    free(watch->endpoint_problem);
    free(watch);
}
