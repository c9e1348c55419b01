#include <jansson.h>

#include "kbn/base/text.h"
#include "kbn/model/json.h"
#include "service/pages.h"

/* NATS counts the consumers that it has cut off for being slow, and not their messages. Each has lost one at
 * least. */
static const struct {
    const char *key;
    kbn_broker_metric metric;
} fields[] = {
    {"connections", KBN_CLIENTS},
    {"in_msgs", KBN_MESSAGES_IN},
    {"out_msgs", KBN_MESSAGES_OUT},
    {"slow_consumers", KBN_DROPPED},
};

static bool read_server(const json_t *server, kbn_reading *reading, kbn_error *err) {
    const char *version = kbn_json_text(server, "version");
    if (!version || !kbn_json_text(server, "server_id"))
        return kbn_fail(err, "this is not the monitoring port of a NATS server, or its page is cut short");
    if (!kbn_text_starts_with(version, "2."))
        return kbn_fail(err, "the server has version %.20s, and only the page of NATS 2 is known", version);
    bool is_whole = true;
    for (size_t i = 0; i < KBN_COUNT(fields); i++) {
        const json_t *number = json_object_get(server, fields[i].key);
        if (json_is_number(number))
            kbn_reading_add(reading, kbn_broker_metrics[fields[i].metric].name, json_number_value(number));
        else
            is_whole = kbn_fail(err, "the page has no number \"%s\"", fields[i].key);
    }
    /* The count of leaf nodes includes those that have dialled this server, so these are down at least. */
    double remotes = (double)json_array_size(json_object_get(json_object_get(server, "leaf"), "remotes"));
    const json_t *connected = json_object_get(server, "leafnodes");
    if (json_is_number(connected))
        kbn_reading_add(reading, kbn_broker_metrics[KBN_BRIDGES_DOWN].name,
                        KBN_MAX(remotes - json_number_value(connected), 0));
    return is_whole;
}

bool kbn_nats_varz_read(const char *page, size_t size, kbn_reading *reading, kbn_error *err) {
    json_t *server = json_loadb(page, size, JSON_DECODE_INT_AS_REAL, NULL);
    bool is_whole = read_server(server, reading, err);
    json_decref(server);
    return is_whole;
}
