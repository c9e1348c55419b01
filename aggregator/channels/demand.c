/* Reads each router's demand, and answers with the channels. */
#include <string.h>

#include "channels/coordination.h"
#include "kbn/base/text.h"
#include "kbn/model/json.h"

enum { MAX_VALUES = 25 * KBN_MAX_SUBSCRIPTIONS };
enum { MAX_LISTED_BYTES = 128 << 20, MAX_INTERVAL_MS = 600000, GRACE_MS = 2000 };
#define HIGHEST_RATE 1e12

static void free_subscriptions(kbn_site_demand *demand) {
    free(demand->subscriptions.items);
    kbn_arena_free(&demand->arena);
}

static void free_demand(void *value) {
    kbn_site_demand *demand = value;
    free_subscriptions(demand);
    free(demand->samples.items);
    free(demand->sampled.items);
    free(demand->site);
    free(demand);
}

void kbn_coordinator_free(kbn_coordinator *coordinator) {
    kbn_table_clear(&coordinator->demands, free_demand);
    kbn_planned_channels_free(&coordinator->channels);
}

void kbn_coordinator_prune(kbn_coordinator *coordinator, const kbn_network *network) {
    KBN_TABLE_EACH (kbn_site_demand, demand, coordinator->demands) {
        const kbn_broker *broker = kbn_network_find_broker(network, demand->site);
        if (broker && broker->router)
            continue;
        coordinator->bytes -= demand->bytes;
        free_demand(kbn_table_remove_text(&coordinator->demands, demand->site));
    }
}

static const char *text_in(const json_t *object, const char *key) {
    const char *text = kbn_json_text(object, key);
    return text ? text : "";
}

static int64_t bounded(int64_t number, int64_t most) {
    return KBN_MIN(KBN_MAX(number, 0), most);
}

static int64_t number_in(const json_t *object, const char *key, int64_t most) {
    return bounded(json_integer_value(json_object_get(object, key)), most);
}

/* The copy is on one line, and is safe to show in a page. */
static const char *copy_text(kbn_arena *arena, const json_t *object, const char *key) {
    char *text = kbn_arena_strdup(arena, text_in(object, key));
    for (char *at = text; (at = strpbrk(at, "\t\r\n"));)
        *at = ' ';
    kbn_text_make_plain(text);
    return text;
}

static const char *copy_optional_text(kbn_arena *arena, const json_t *object, const char *key) {
    return json_object_get(object, key) ? copy_text(arena, object, key) : NULL;
}

static kbn_site_subscription read_subscription(kbn_site_demand *demand, const json_t *item) {
    kbn_arena *arena = &demand->arena;
    kbn_site_subscription read = {.site = demand->site,
                                  .name = copy_text(arena, item, "name"),
                                  .topic = copy_text(arena, item, "topic"),
                                  .where = copy_text(arena, item, "where"),
                                  .filter = strtoull(text_in(item, "filter"), NULL, 16),
                                  .covered_by = copy_optional_text(arena, item, "covered_by"),
                                  .max_delay_ms = number_in(item, "max_delay_ms", INT32_MAX),
                                  .active = json_is_true(json_object_get(item, "active")),
                                  .pending = number_in(item, "pending", KBN_MAX_BROKERS),
                                  .first_pending = copy_text(arena, item, "first_pending"),
                                  .query = copy_optional_text(arena, item, "query"),
                                  .error = copy_optional_text(arena, item, "error")};
    kbn_time_parse(text_in(item, "until"), &read.until_wall_ms, NULL);
    return read;
}

static void read_subscriptions(kbn_site_demand *demand, const json_t *list) {
    free_subscriptions(demand);
    memset(&demand->subscriptions, 0, sizeof demand->subscriptions);
    for (size_t i = 0; i < json_array_size(list); i++)
        KBN_APPEND(demand->subscriptions, read_subscription(demand, json_array_get(list, i)));
}

static void read_matches(kbn_site_demand *demand, const char *counts) {
    char *end;
    KBN_EACH (subscription, demand->subscriptions) {
        subscription->matches = bounded(strtoll(counts, &end, 10), KBN_MILLI_LIMIT / 1000 - 1);
        counts = end;
    }
}

static void read_samples(kbn_site_demand *demand, const json_t *list) {
    demand->samples.count = demand->sampled.count = 0;
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *item = json_array_get(list, i);
        kbn_site_sample sample = {.rate = json_number_value(json_object_get(item, "rate")),
                                  .first = demand->sampled.count};
        const char *ids = text_in(item, "filters");
        for (char *end; demand->sampled.count < KBN_MAX_SAMPLED_FILTERS; ids = end, sample.count++) {
            uint64_t id = strtoull(ids, &end, 16);
            if (end == ids)
                break;
            KBN_APPEND(demand->sampled, id);
        }
        if (sample.rate > 0 && sample.rate < HIGHEST_RATE)
            KBN_APPEND(demand->samples, sample);
    }
}

static bool refuse_size(kbn_error *err) {
    return kbn_fail_as(err, KBN_FAULT_TOO_LARGE,
                       "a router may tell of at most %d subscriptions and %d samples", KBN_MAX_SUBSCRIPTIONS,
                       KBN_MAX_SAMPLES);
}

static bool check(const json_t *json, const kbn_grant *grant, kbn_error *err) {
    const char *site = text_in(json, "broker");
    if (json_integer_value(json_object_get(json, "version")) != KBN_DEMAND_VERSION)
        return kbn_fail(err, "version: this release reads only version %d", KBN_DEMAND_VERSION);
    if (!kbn_name_check(site, err))
        return kbn_fail_within(err, "broker");
    if (!kbn_may_report(grant, site))
        return kbn_fail_as(err, KBN_FAULT_DENIED, "this token may not report for \"%s\"", site);
    if (json_array_size(json_object_get(json, "subscriptions")) > KBN_MAX_SUBSCRIPTIONS ||
        json_array_size(json_object_get(json, "samples")) > KBN_MAX_SAMPLES)
        return refuse_size(err);
    return true;
}

static kbn_site_demand *need_demand(kbn_coordinator *coordinator, const char *site) {
    kbn_site_demand *demand = kbn_table_get_text(&coordinator->demands, site);
    if (!demand) {
        demand = kbn_alloc(1, sizeof *demand);
        demand->site = kbn_strdup(site);
        kbn_table_put_text(&coordinator->demands, site, demand);
    }
    return demand;
}

static bool apply(kbn_coordinator *coordinator, kbn_site_demand *demand, const json_t *json, size_t bytes,
                  kbn_error *err) {
    const json_t *subscriptions = json_object_get(json, "subscriptions");
    int64_t revision = number_in(json, "revision", INT64_MAX);
    if (subscriptions && coordinator->bytes - demand->bytes + bytes > MAX_LISTED_BYTES)
        return kbn_fail_as(err, KBN_FAULT_TOO_LARGE, "all sites' subscriptions may have %d MiB together",
                           MAX_LISTED_BYTES >> 20);
    if (subscriptions) {
        read_subscriptions(demand, subscriptions);
        coordinator->bytes += bytes - demand->bytes;
        demand->bytes = bytes;
        demand->revision = revision;
    }
    if (revision == demand->revision)
        read_matches(demand, text_in(json, "matches"));
    size_t samples = demand->samples.count;
    read_samples(demand, json_object_get(json, "samples"));
    coordinator->demand_moved |= subscriptions || demand->samples.count > samples + samples / 4;
    return true;
}

/* A parsed value takes up to a hundred times the memory of its text, so the values are counted first. */
static size_t count_values(const kbn_buffer *json) {
    size_t count = 0;
    bool in_string = false;
    for (size_t i = 0; i < json->size; i++) {
        char byte = json->data[i];
        in_string ^= byte == '"';
        i += in_string && byte == '\\';
        count += !in_string && (byte == ',' || byte == '[' || byte == '{');
    }
    return count;
}

/* A router that names the plan that it has gets the current one if that is another. */
static void write_answer(const kbn_channels *channels, const kbn_site_demand *demand, const json_t *request,
                         kbn_buffer *out) {
    json_auto_t *answer =
        json_pack("{sI ss}", "revision", (json_int_t)demand->revision, "plan", channels->version.text);
    kbn_json_write(answer, out);
    if (json_object_get(request, "plan") && strcmp(text_in(request, "plan"), channels->version.text) != 0) {
        kbn_buffer_truncate(out, out->size - 1); /* The plan's members go before the closing brace. */
        kbn_buffer_add(out, kbn_buffer_text(&channels->json), channels->json.size);
        kbn_buffer_add_char(out, '}');
    }
}

bool kbn_coordinator_ingest_demand(kbn_coordinator *coordinator, const kbn_network *network,
                                   const kbn_grant *grant, const kbn_buffer *body, kbn_instant now,
                                   kbn_buffer *answer, kbn_error *err) {
    if (count_values(body) > MAX_VALUES)
        return refuse_size(err);
    json_error_t problem;
    json_auto_t *json = json_loadb(kbn_buffer_text(body), body->size, 0, &problem);
    if (!json)
        return kbn_fail(err, "line %d, column %d: send one JSON object", problem.line, problem.column);
    if (!check(json, grant, err))
        return false;
    const kbn_broker *broker = kbn_network_find_broker(network, text_in(json, "broker"));
    if (!broker || !broker->router)
        return kbn_fail_as(err, KBN_FAULT_UNAVAILABLE, "that router has not yet sent its status");
    kbn_site_demand *demand = need_demand(coordinator, broker->name);
    if (!apply(coordinator, demand, json, body->size, err))
        return false;
    demand->fresh_until_ms = now.steady_ms + 3 * number_in(json, "interval_ms", MAX_INTERVAL_MS) + GRACE_MS;
    write_answer(&coordinator->channels, demand, json, answer);
    return true;
}
