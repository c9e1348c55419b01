#include "kbn/client/egress.h"
#include "kbn/client/api.h"

#include <string.h>
#include <strings.h>

#include "exits.h"
#include "kbn/base/clock.h"
#include "kbn/base/log.h"
#include "kbn/base/table.h"
#include "kbn/base/text.h"
#include "kbn/net/address.h"
#include "kbn/net/handle.h"

enum {
    WATCH_MS = 100,
    SUSPECT_WAIT_MS = 300, /* Where an uplink's links are down, an answer is late after this long. */
    FIRST_TRIAL_GAP_MS = 2000,
    LONGEST_TRIAL_GAP_MS = 30000,
    LONGEST_METERED_TRIAL_GAP_MS = 300000,
    TRIAL_SILENCE_MS = 10000,
    MAX_TRIAL_ANSWER_BYTES = 4096,
};

typedef struct target target;

/* This is one uplink to one aggregator. */
typedef struct {
    target *target;
    kbn_http *http; /* It is NULL unless this way is in use or on trial. */
    bool thrifty;   /* The client was opened so. */
    int64_t counted_bytes;
    int64_t next_trial_ms, trial_gap_ms;
    unsigned trials;
} way;

struct target {
    kbn_egress *egress;
    char *url;
    bool is_local;           /* It runs on this host, so no uplink leads to it. */
    way ways[KBN_MAX_EXITS]; /* These are in the order of the egress's exits. */
    size_t current;
    char *source; /* This is a copy of the current exit's, which outlasts a reload. */
};

typedef struct {
    kbn_uuid id;
    bool is_down;
    int64_t bytes;
} link_record;

struct kbn_egress {
    uv_loop_t *loop;
    void (*on_change)(void *context);
    void *context;
    const kbn_mesh_broker *site;
    char *ca_file;
    kbn_exits exits;
    link_record *charged[KBN_MAX_EXITS]; /* These stand for the exits' links, and outlast a reload. */
    kbn_table links;
    KBN_ARRAY(target *) targets;
    kbn_http *plain; /* It serves a URL that is no target. */
    uv_timer_t *timer;
};

/* ---- Counting ---- */

static link_record *record_of(kbn_egress *self, const kbn_link_key *key) {
    link_record fresh = {.id = kbn_link_id(key)};
    link_record *known = kbn_table_get(&self->links, &fresh.id, sizeof fresh.id);
    if (!known) {
        known = kbn_memdup(&fresh, sizeof fresh);
        kbn_table_put(&self->links, &fresh.id, sizeof fresh.id, known);
    }
    return known;
}

static void count_way(target *to, size_t index) {
    way *used = &to->ways[index];
    link_record *charged = to->egress->charged[index];
    if (!used->http)
        return;
    int64_t bytes = KBN_MAX(kbn_http_ip_bytes(used->http), used->counted_bytes);
    if (charged && !to->is_local)
        charged->bytes += bytes - used->counted_bytes;
    used->counted_bytes = bytes;
}

static void count_all(kbn_egress *self) {
    KBN_EACH (to, self->targets)
        for (size_t i = 0; i < self->exits.count; i++)
            count_way(*to, i);
}

int64_t kbn_egress_bytes(kbn_egress *self, const kbn_link_key *link) {
    const link_record *record = record_of(self, link);
    for (size_t i = 0; i < self->exits.count; i++)
        if (self->charged[i] == record)
            count_all(self);
    return record->bytes;
}

/* ---- Choosing a way ---- */

static bool is_thrifty(const target *to, size_t index) {
    return !to->is_local && to->egress->exits.items[index].metered;
}

static void open_way(target *to, size_t index) {
    way *opened = &to->ways[index];
    const char *source = to->is_local ? NULL : to->egress->exits.items[index].source;
    opened->target = to;
    opened->thrifty = is_thrifty(to, index);
    opened->http = kbn_http_open_from(to->egress->loop, source, opened->thrifty);
    opened->counted_bytes = 0;
}

static void end_trial(target *to, size_t index) {
    count_way(to, index);
    kbn_http_close(to->ways[index].http);
    to->ways[index].http = NULL;
}

static void announce(const target *to) {
    const kbn_egress *self = to->egress;
    if (!self->on_change)
        return;
    kbn_log_info("reaching %s %s%s%s", to->url, to->source ? "from " : "by the default route",
                 to->source ? to->source : "",
                 to->ways[to->current].thrifty ? ", thriftily, since that is metered" : "");
}

static void notify_change(const kbn_egress *self) {
    if (self->on_change)
        self->on_change(self->context);
}

static void move_to(target *to, size_t index) {
    count_way(to, to->current);
    kbn_http_retire(to->ways[to->current].http, "the site has moved to another uplink");
    to->ways[to->current].http = NULL;
    to->current = index;
    kbn_string_set(&to->source, to->egress->exits.items[index].source);
    announce(to);
    notify_change(to->egress);
}

static bool is_failing(const target *to) {
    const kbn_http *http = to->ways[to->current].http;
    return kbn_http_is_failing(http) ||
           (to->egress->exits.items[to->current].suspect && kbn_http_is_late(http, SUSPECT_WAIT_MS));
}

static void on_trial_done(void *context, const kbn_http_answer *answer) {
    way *tried = context;
    target *to = tried->target;
    size_t index = (size_t)(tried - to->ways);
    int64_t longest_ms = tried->thrifty ? LONGEST_METERED_TRIAL_GAP_MS : LONGEST_TRIAL_GAP_MS;
    tried->trial_gap_ms = KBN_MIN(KBN_MAX(2 * tried->trial_gap_ms, FIRST_TRIAL_GAP_MS), longest_ms);
    tried->next_trial_ms = kbn_steady_ms() + tried->trial_gap_ms;
    /* An aggregator whose store is failing answers 503, and still acts on reports. */
    KBN_AUTO_FREE char *refusal = answer->status == 503 ? kbn_api_refusal(answer) : NULL;
    if ((answer->status == 200 || refusal) && (index < to->current || is_failing(to)))
        move_to(to, index);
    else
        end_trial(to, index);
}

static void start_trial(target *to, size_t index) {
    open_way(to, index);
    /* Every other trial asks the resolver, since the aggregator may have moved. */
    if (to->egress->exits.items[index].source && to->ways[index].trials++ % 2 == 0)
        kbn_http_inherit_address(to->ways[index].http, to->ways[to->current].http);
    KBN_AUTO_FREE char *url = kbn_format("%s/healthz?format=json", to->url);
    kbn_http_start(to->ways[index].http, &(kbn_http_request){.url = url,
                                                             .ca_file = to->egress->ca_file,
                                                             .silence_ms = TRIAL_SILENCE_MS,
                                                             .max_answer_bytes = MAX_TRIAL_ANSWER_BYTES,
                                                             .on_done = on_trial_done,
                                                             .context = &to->ways[index]});
}

static void watch(uv_timer_t *timer) {
    kbn_egress *self = timer->data;
    kbn_timer_set(timer, watch, WATCH_MS);
    KBN_EACH (slot, self->targets) {
        target *to = *slot;
        size_t worth_trying = !to->is_local && is_failing(to) ? self->exits.count : to->current;
        for (size_t i = 0; i < worth_trying; i++)
            if (!to->ways[i].http && kbn_steady_ms() >= to->ways[i].next_trial_ms)
                start_trial(to, i);
    }
}

/* ---- Following the site's links ---- */

static void end_trials(target *to) {
    for (size_t i = 0; i < KBN_MAX_EXITS; i++)
        if (i != to->current)
            end_trial(to, i);
}

/* Finds the target's way among new exits, and returns whether its client has had to be replaced. */
static bool resettle(target *to) {
    const kbn_exits *exits = &to->egress->exits;
    way used = to->ways[to->current];
    memset(to->ways, 0, sizeof to->ways);
    to->current = 0;
    for (size_t i = 0; used.http && !to->is_local && i < exits->count; i++)
        if (kbn_text_equal(exits->items[i].source, to->source))
            to->current = i;
    const char *source = to->is_local ? NULL : exits->items[to->current].source;
    if (used.http && kbn_text_equal(source, to->source) && used.thrifty == is_thrifty(to, to->current)) {
        to->ways[to->current] = used;
        return false;
    }
    kbn_string_set(&to->source, source);
    open_way(to, to->current);
    if (used.http && to->egress->exits.count > 1)
        kbn_http_inherit_address(to->ways[to->current].http, used.http);
    if (used.http)
        kbn_http_retire(used.http, "the site's uplink has changed");
    if (used.http || to->ways[to->current].thrifty)
        announce(to);
    return used.http != NULL;
}

static kbn_exits read_exits(kbn_egress *self) {
    const kbn_mesh_broker *site = self->site;
    KBN_AUTO_FREE bool *is_down = kbn_alloc(site->links.count, sizeof *is_down);
    for (size_t i = 0; i < site->links.count; i++)
        is_down[i] = record_of(self, &site->links.items[i].key)->is_down;
    return kbn_exits_of(site, is_down);
}

static void adopt_exits(kbn_egress *self, const kbn_exits *exits) {
    count_all(self);
    KBN_EACH (to, self->targets)
        end_trials(*to);
    self->exits = *exits;
    for (size_t i = 0; i < exits->count; i++)
        self->charged[i] = exits->items[i].charged ? record_of(self, &exits->items[i].charged->key) : NULL;
    bool changed = false;
    KBN_EACH (to, self->targets)
        changed |= resettle(*to);
    if (exits->count > 1)
        kbn_timer_set(self->timer, watch, 0);
    else
        uv_timer_stop(self->timer);
    if (changed)
        notify_change(self);
}

static bool are_same_exits(const kbn_exits *a, const kbn_exits *b) {
    for (size_t i = 0; i < KBN_MIN(a->count, b->count); i++) {
        const kbn_exit *one = &a->items[i], *other = &b->items[i];
        if (!kbn_text_equal(one->source, other->source) || one->metered != other->metered ||
            one->suspect != other->suspect || one->charged != other->charged)
            return false;
    }
    return a->count == b->count;
}

void kbn_egress_set_link(kbn_egress *self, const kbn_link_key *link, bool is_down) {
    if (!kbn_mesh_find_link(self->site, link))
        return;
    link_record *record = record_of(self, link);
    if (record->is_down == is_down)
        return;
    record->is_down = is_down;
    kbn_exits exits = read_exits(self);
    if (!are_same_exits(&exits, &self->exits))
        adopt_exits(self, &exits);
}

/* ---- Its life ---- */

static target *find_target(const kbn_egress *self, const char *url) {
    KBN_EACH (to, self->targets)
        if (strcmp((*to)->url, url) == 0)
            return *to;
    return NULL;
}

static bool is_own_host(const kbn_mesh_broker *site, const char *host) {
    kbn_address address;
    return strcasecmp(host, "localhost") == 0 || strcasecmp(host, site->probe.host) == 0 ||
           (kbn_address_parse(host, 0, &address) && kbn_address_is_loopback(&address));
}

static void free_target(target *to) {
    count_way(to, to->current);
    end_trials(to);
    kbn_http_retire(to->ways[to->current].http, "the aggregator is no longer in the mesh file");
    free(to->source);
    free(to->url);
    free(to);
}

void kbn_egress_configure(kbn_egress *self, const kbn_mesh_broker *site, const kbn_urls *urls,
                          const char *ca_file) {
    self->site = site;
    kbn_string_set(&self->ca_file, ca_file);
    for (size_t at = self->targets.count; at--;) {
        if (!kbn_urls_has(urls, self->targets.items[at]->url)) {
            free_target(self->targets.items[at]);
            KBN_REMOVE(self->targets, at);
        }
    }
    KBN_EACH (url, *urls) {
        target *to = find_target(self, url->text);
        if (!to) {
            to = kbn_alloc(1, sizeof *to);
            *to = (target){.egress = self, .url = kbn_strdup(url->text)};
            KBN_APPEND(self->targets, to);
        }
        to->is_local = is_own_host(site, url->endpoint.host);
    }
    kbn_exits exits = read_exits(self);
    adopt_exits(self, &exits);
}

kbn_http *kbn_egress_client(const kbn_egress *self, const char *url) {
    const target *to = find_target(self, url);
    return to ? to->ways[to->current].http : self->plain;
}

bool kbn_egress_is_thrifty(const kbn_egress *self, const char *url) {
    KBN_EACH (to, self->targets)
        if ((*to)->ways[(*to)->current].thrifty && (!url || strcmp((*to)->url, url) == 0))
            return true;
    return false;
}

kbn_egress *kbn_egress_open(uv_loop_t *loop, void (*on_change)(void *context), void *context) {
    kbn_egress *self = kbn_alloc(1, sizeof *self);
    *self = (kbn_egress){.loop = loop,
                         .on_change = on_change,
                         .context = context,
                         .plain = kbn_http_open(loop),
                         .timer = kbn_timer_new(loop, self)};
    return self;
}

void kbn_egress_close(kbn_egress *self) {
    if (!self)
        return;
    KBN_EACH (to, self->targets)
        free_target(*to);
    free(self->targets.items);
    kbn_http_close(self->plain);
    kbn_handle_free(self->timer);
    kbn_table_clear(&self->links, free);
    free(self->ca_file);
    free(self);
}
