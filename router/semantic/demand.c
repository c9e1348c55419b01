#include "demand.h"

#include <inttypes.h>

/* A NULL text sets nothing. */
static void set_text(json_t *object, const char *key, const char *text) {
    if (text)
        json_object_set_new(object, key, json_string(text));
}

static json_t *describe_subscription(const kbn_subscription *subscription) {
    const kbn_subscription_request *request = &subscription->request;
    json_t *object = json_object();
    json_object_set_new(object, "filter",
                        json_sprintf("%" PRIx64, kbn_subscription_filter_id(&request->filter)));
    json_object_set_new(object, "active", json_boolean(subscription->active));
    json_object_set_new(object, "pending", json_integer((json_int_t)subscription->pending_sites));
    json_object_set_new(object, "max_delay_ms", json_integer(request->filter.max_delay_ms));
    set_text(object, "name", subscription->name);
    set_text(object, "topic", request->filter.topic);
    set_text(object, "where", request->filter.where);
    set_text(object, "query", request->query);
    if (subscription->stopped)
        set_text(object, "error", kbn_query_state_of(subscription->query)->problem.text);
    if (request->until_wall_ms != KBN_NEVER)
        set_text(object, "until", kbn_time_format(request->until_wall_ms).text);
    if (subscription->coverer && subscription->coverer != subscription)
        set_text(object, "covered_by", subscription->coverer->name);
    set_text(object, "first_pending", subscription->first_pending_site);
    return object;
}

void kbn_demand_write(const char *site, const kbn_subscription_set *subscriptions,
                      const kbn_match_samples *samples, const kbn_demand_options *options, kbn_buffer *out) {
    json_auto_t *demand = json_object();
    json_object_set_new(demand, "version", json_integer(KBN_DEMAND_VERSION));
    json_object_set_new(demand, "interval_ms", json_integer(options->interval_ms));
    json_object_set_new(demand, "revision", json_integer(subscriptions->revision));
    set_text(demand, "broker", site);
    set_text(demand, "plan", options->plan);
    if (options->known_revision != subscriptions->revision) {
        json_t *list = json_array();
        KBN_TABLE_EACH (kbn_subscription, subscription, subscriptions->by_name)
            json_array_append_new(list, describe_subscription(subscription));
        json_object_set_new(demand, "subscriptions", list);
    }
    KBN_AUTO_BUFFER matches = {0};
    KBN_TABLE_EACH (kbn_subscription, subscription, subscriptions->by_name)
        kbn_buffer_printf(&matches, "%" PRId64 " ", subscription->matches);
    set_text(demand, "matches", kbn_buffer_text(&matches));
    json_object_set_new(demand, "samples", kbn_match_samples_to_json(samples));
    kbn_json_write(demand, out);
}
