/* What the coordinator needs to know of this site: its subscriptions, and which sets of other sites' filters
 * its messages match. docs/channels.md has the format. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "core/parts.h"
#include "kbn/model/demand.h"

enum { MEMORY_MS = 30000 };
#define FORGOTTEN_BYTES 1.0

typedef struct {
    double bytes; /* fading with time */
    size_t count;
    uint64_t filters[];
} overlap;

uint64_t kbn_wish_id(const kbn_wish *wish) {
    return kbn_hash_text(kbn_hash_text(0, wish->topic), wish->where);
}

static int by_number(const void *a, const void *b) {
    return KBN_ORDER(*(const uint64_t *)a, *(const uint64_t *)b);
}

static bool is_full(const kbn_overlaps *all, size_t filters) {
    return kbn_table_count(&all->by_filters) >= KBN_MAX_SAMPLES ||
           all->filters + filters > KBN_MAX_SAMPLED_FILTERS;
}

void kbn_overlaps_count(kbn_overlaps *all, size_t bytes) {
    KBN_SORT(all->matched, by_number);
    uint64_t *ids = all->matched.items;
    size_t count = 0;
    KBN_EACH (id, all->matched)
        if (!count || *id != ids[count - 1])
            ids[count++] = *id;
    all->matched.count = 0;
    overlap *known = count ? kbn_table_get(&all->by_filters, ids, count * sizeof *ids) : NULL;
    if (!known && count && !is_full(all, count)) {
        known = kbn_alloc(1, sizeof *known + count * sizeof *ids);
        known->count = count;
        memcpy(known->filters, ids, count * sizeof *ids);
        kbn_table_put(&all->by_filters, ids, count * sizeof *ids, known);
        all->filters += count;
    }
    if (known)
        known->bytes += (double)bytes;
}

void kbn_overlaps_free(kbn_overlaps *all) {
    kbn_table_clear(&all->by_filters, free);
    free(all->matched.items);
}

/* When it is nearly full, those below the mean make room for new ones. */
static double least_kept(const kbn_overlaps *all) {
    size_t count = kbn_table_count(&all->by_filters);
    if (count < KBN_MAX_SAMPLES && all->filters < KBN_MAX_SAMPLED_FILTERS * 9 / 10)
        return FORGOTTEN_BYTES;
    double sum = 0;
    KBN_TABLE_EACH (overlap, each, all->by_filters)
        sum += each->bytes;
    return sum / (double)count;
}

void kbn_core_age_demand(kbn_core *core, kbn_instant now) {
    kbn_overlaps *all = &core->overlaps;
    double fading = exp((double)(all->aged_ms - now.steady_ms) / MEMORY_MS), least = least_kept(all);
    all->aged_ms = now.steady_ms;
    KBN_TABLE_EACH (overlap, each, all->by_filters) {
        if (each->bytes > least) {
            each->bytes *= fading;
            continue;
        }
        all->filters -= each->count;
        free(kbn_table_remove(&all->by_filters, each->filters, each->count * sizeof *each->filters));
    }
}

static void add_text(kbn_buffer *out, const char *key, const char *text) {
    if (!text)
        return;
    kbn_buffer_printf(out, ",\"%s\":", key);
    kbn_buffer_add_json(out, text);
}

static void add_subscription(kbn_buffer *out, const kbn_subscriber *subscriber) {
    const kbn_request *request = &subscriber->request;
    const kbn_subscriber *coverer = subscriber->coverer;
    kbn_buffer_printf(out,
                      "{\"filter\":\"%" PRIx64 "\",\"active\":%s,\"pending\":%zu,\"max_delay_ms\":%" PRId64,
                      kbn_wish_id(&request->wish), subscriber->active ? "true" : "false", subscriber->pending,
                      request->wish.max_delay_ms);
    add_text(out, "name", subscriber->name);
    add_text(out, "topic", request->wish.topic);
    add_text(out, "where", request->wish.where);
    add_text(out, "query", request->query);
    add_text(out, "error",
             subscriber->stopped ? kbn_query_standing_of(subscriber->query)->problem.text : NULL);
    add_text(out, "until",
             request->until_wall_ms == KBN_NEVER ? NULL : kbn_time_format(request->until_wall_ms).text);
    add_text(out, "covered_by", coverer && coverer != subscriber ? coverer->name : NULL);
    add_text(out, "first_pending", subscriber->first_pending);
    kbn_buffer_add_char(out, '}');
}

static void add_subscriptions(const kbn_subscribers *all, kbn_buffer *out) {
    const char *separator = "";
    kbn_buffer_add_text(out, ",\"subscriptions\":[");
    KBN_TABLE_EACH (kbn_subscriber, subscriber, all->by_name) {
        kbn_buffer_add_text(out, separator);
        add_subscription(out, subscriber);
        separator = ",";
    }
    kbn_buffer_add_char(out, ']');
}

static void add_samples(const kbn_overlaps *all, kbn_buffer *out) {
    const char *separator = "";
    kbn_buffer_add_text(out, ",\"samples\":[");
    KBN_TABLE_EACH (overlap, each, all->by_filters) {
        kbn_buffer_printf(out, "%s{\"rate\":%.6g,\"filters\":\"", separator, each->bytes * 1000 / MEMORY_MS);
        for (size_t i = 0; i < each->count; i++)
            kbn_buffer_printf(out, "%s%" PRIx64, i ? " " : "", each->filters[i]);
        kbn_buffer_add_text(out, "\"}");
        separator = ",";
    }
    kbn_buffer_add_char(out, ']');
}

void kbn_core_write_demand(const kbn_core *core, const kbn_demand_asked *asked, kbn_buffer *out) {
    const kbn_subscribers *all = &core->subscribers;
    kbn_buffer_printf(out, "{\"version\":%d,\"interval_ms\":%" PRId64 ",\"revision\":%" PRId64,
                      KBN_DEMAND_VERSION, asked->interval_ms, all->revision);
    add_text(out, "broker", core->self->name);
    add_text(out, "plan", asked->plan);
    if (asked->known_revision != all->revision)
        add_subscriptions(all, out);
    kbn_buffer_add_text(out, ",\"matches\":\"");
    KBN_TABLE_EACH (kbn_subscriber, subscriber, all->by_name)
        kbn_buffer_printf(out, "%" PRId64 " ", subscriber->matches);
    kbn_buffer_add_char(out, '"');
    add_samples(&core->overlaps, out);
    kbn_buffer_add_char(out, '}');
}
