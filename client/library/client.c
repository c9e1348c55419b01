/* The installed library runs a follower on a loop and a thread of its own. */
#include "kbn/client.h"

#include <pthread.h>
#include <signal.h>
#include <string.h>

#include "kbn/base/file.h"
#include "kbn/client/follower.h"
#include "kbn/model/link.h"
#include "kbn/net/address.h"
#include "table.h"

struct kbn_client {
    char *broker;
    kbn_api api;
    char *fallback_source;
    kbn_error error;
    kbn_client_routes_callback *on_routes;
    kbn_client_event_callback *on_event;
    kbn_client_status_callback *on_status;
    void *routes_context, *event_context, *status_context;

    bool started;
    pthread_t thread;
    uv_loop_t loop;
    uv_async_t stop;
    kbn_follower *follower;
    /* With a fallback source, the egress takes the host for a site with an ordinary link and a metered one.
     */
    kbn_egress *egress;
    kbn_mesh_broker site;
    kbn_mesh_link links[2];

    pthread_mutex_t lock; /* This guards `table`, which only the client's thread writes. */
    kbn_client_table *table;
};

kbn_client *kbn_client_new(const char *broker) {
    kbn_client *client = kbn_alloc(1, sizeof *client);
    client->broker = kbn_strdup(broker ? broker : "");
    pthread_mutex_init(&client->lock, NULL);
    return client;
}

static bool set_fallback_source(kbn_client *client, const char *value, kbn_error *err) {
    if (!kbn_address_parse(value, 0, &(kbn_address){0}))
        return kbn_fail(err, "\"%.60s\" is not an address; give one of this host's, such as 192.0.2.7",
                        value);
    kbn_string_set(&client->fallback_source, value);
    return true;
}

static bool set_option(kbn_client *client, const char *option, const char *value, kbn_error *err) {
    kbn_api *api = &client->api;
    if (!option || !value)
        return kbn_fail(err, "an option needs a name and a value");
    if (strcmp(option, "url") == 0)
        return kbn_api_set_urls(api, value, err);
    if (strcmp(option, "fallback_source") == 0)
        return set_fallback_source(client, value, err);
    if (strcmp(option, "token_file") == 0) {
        KBN_AUTO_FREE char *token = kbn_file_read_secret(value, err);
        if (token)
            kbn_string_set(&api->token, token);
        return token;
    }
    if (strcmp(option, "token") == 0)
        kbn_string_set(&api->token, value);
    else if (strcmp(option, "ca_file") == 0)
        kbn_string_set(&api->ca_file, value);
    else
        return kbn_fail(
            err, "unknown option \"%.60s\"; there are url, token, token_file, ca_file and fallback_source",
            option);

    return true;
}

static bool check_not_started(kbn_client *client) {
    return !client->started || kbn_fail(&client->error, "the client has started already");
}

int kbn_client_set(kbn_client *client, const char *option, const char *value) {
    return check_not_started(client) && set_option(client, option, value, &client->error) ? 0 : -1;
}

const char *kbn_client_error(const kbn_client *client) {
    return client->error.text;
}

void kbn_client_on_routes(kbn_client *client, kbn_client_routes_callback *callback, void *context) {
    client->on_routes = callback;
    client->routes_context = context;
}

void kbn_client_on_event(kbn_client *client, kbn_client_event_callback *callback, void *context) {
    client->on_event = callback;
    client->event_context = context;
}

void kbn_client_on_status(kbn_client *client, kbn_client_status_callback *callback, void *context) {
    client->on_status = callback;
    client->status_context = context;
}

kbn_client_table *kbn_client_routes(kbn_client *client) {
    pthread_mutex_lock(&client->lock);
    kbn_client_table *table = kbn_client_table_hold(client->table);
    pthread_mutex_unlock(&client->lock);
    return table;
}

static bool replace_table(void *context, json_t *document, kbn_error *err) {
    kbn_client *client = context;
    kbn_client_table *table = kbn_client_table_parse(document, err), *previous = client->table;
    if (!table)
        return false;
    pthread_mutex_lock(&client->lock);
    client->table = table;
    pthread_mutex_unlock(&client->lock);
    if (client->on_routes && (!previous || !kbn_client_table_same_paths(table, previous)))
        client->on_routes(client->routes_context, table, previous);
    kbn_client_table_release(previous);
    return true;
}

static void pass_event(void *context, const char *kind, const char *data) {
    const kbn_client *client = context;
    if (client->on_event)
        client->on_event(client->event_context, kind, data);
}

static void pass_connected(void *context, const char *url) {
    const kbn_client *client = context;
    if (client->on_status)
        client->on_status(client->status_context, 1, url);
}

static void pass_failure(void *context, const kbn_error *err) {
    const kbn_client *client = context;
    if (client->on_status)
        client->on_status(client->status_context, 0, err->text);
}

static void on_stop(uv_async_t *stop) {
    const kbn_client *client = stop->data;
    kbn_follower_stop(client->follower);
    kbn_egress_close(client->egress);
    uv_close((uv_handle_t *)stop, NULL);
}

static void open_egress(kbn_client *client) {
    client->links[0] = (kbn_mesh_link){.key = {.from = client->broker, .to = "default"}};
    client->links[1] = (kbn_mesh_link){.key = {.from = client->broker, .to = "fallback"},
                                       .metered = true,
                                       .source = client->fallback_source};
    client->site = (kbn_mesh_broker){.name = client->broker,
                                     .probe.host = "",
                                     .links = {.items = client->links, .count = KBN_COUNT(client->links)}};
    KBN_AUTO(kbn_arena_free) kbn_arena arena = {0};
    kbn_url items[KBN_MAX_API_URLS];
    kbn_urls urls = {.items = items};
    KBN_EACH (url, client->api.urls)
        urls.count += kbn_url_parse(*url, KBN_WEB_SCHEMES, &arena, &items[urls.count], NULL);
    client->egress = kbn_egress_open(&client->loop, NULL, NULL);
    kbn_egress_configure(client->egress, &client->site, &urls, client->api.ca_file);
}

static void *run(void *argument) {
    kbn_client *client = argument;
    KBN_AUTO_BUFFER path = {0};
    kbn_buffer_add_text(&path, "/api/v1/routes?from=");
    kbn_buffer_add_url(&path, client->broker);
    if (client->fallback_source)
        open_egress(client);
    kbn_follower_options options = {.api = &client->api,
                                    .egress = client->egress,
                                    .broker = client->broker,
                                    .document = path.data,
                                    .on_document = replace_table,
                                    .on_connected = pass_connected,
                                    .on_event = pass_event,
                                    .on_failure = pass_failure,
                                    .context = client};
    client->follower = kbn_follower_start(&client->loop, &options);
    uv_run(&client->loop, UV_RUN_DEFAULT);
    return NULL;
}

/* Returns 0 or an errno. The thread inherits a full mask, so the program's signals pass it by. */
static int start_thread(kbn_client *client) {
    int status = uv_async_init(&client->loop, &client->stop, on_stop);
    if (status != 0)
        return -status;
    client->stop.data = client;
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    status = pthread_create(&client->thread, NULL, run, client);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (status != 0) {
        on_stop(&client->stop);
        uv_run(&client->loop, UV_RUN_DEFAULT);
    }
    return status;
}

static bool start(kbn_client *client, kbn_error *err) {
    if (!kbn_name_check(client->broker, err))
        return kbn_fail_within(err, "the broker");
    if (!client->api.urls.count)
        return kbn_fail(err, "set the option \"url\" first");
    int status = -uv_loop_init(&client->loop);
    if (status == 0 && (status = start_thread(client)) != 0)
        uv_loop_close(&client->loop);
    client->started = status == 0;
    return client->started || kbn_fail_as(err, KBN_FAULT_SYSTEM, "cannot start: %s", strerror(status));
}

int kbn_client_start(kbn_client *client) {
    return check_not_started(client) && start(client, &client->error) ? 0 : -1;
}

void kbn_client_free(kbn_client *client) {
    if (!client)
        return;
    if (client->started) {
        uv_async_send(&client->stop);
        pthread_join(client->thread, NULL);
        uv_loop_close(&client->loop);
    }
    kbn_client_table_release(client->table);
    pthread_mutex_destroy(&client->lock);
    kbn_api_free(&client->api);
    free(client->fallback_source);
    free(client->broker);
    free(client);
}
