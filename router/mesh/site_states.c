#include "site_states.h"

#include <string.h>

#include "kbn/model/json.h"

enum { CONNECT_MS = 1000 };

typedef enum { UNTOLD, REACHABLE, UNREACHABLE } reachability;

typedef struct {
    reachability told; /* in this run */
    bool is_retained;
} site_state;

static site_state *state_of(kbn_site_states *states, const kbn_site *site) {
    return kbn_per_site_get(&states->by_site, site, sizeof(site_state));
}

void kbn_site_states_free(kbn_site_states *states) {
    kbn_per_site_free(&states->by_site, NULL);
}

static void save(kbn_site_states *states, const kbn_site *site) {
    kbn_buffer *out = kbn_router_journal_begin(states->journal, KBN_JOURNAL_SITE_STATE);
    kbn_put_string(out, site->name);
    kbn_put_uint(out, state_of(states, site)->is_retained);
    kbn_router_journal_end(states->journal);
}

void kbn_site_states_save_all(kbn_site_states *states) {
    KBN_EACH (site, states->sites->all)
        if (state_of(states, *site)->is_retained)
            save(states, *site);
}

void kbn_site_states_load(kbn_site_states *states, kbn_cursor in) {
    const kbn_site *site = kbn_sites_add(states->sites, kbn_get_text(&in));
    if (site)
        state_of(states, site)->is_retained = kbn_get_uint(&in);
}

/* A name stays as it is, but for what would make it a wildcard or several levels. */
static void write_topic(const char *name, kbn_buffer *out) {
    kbn_buffer_add_text(out, "kbn/sites/");
    for (const char *at = name; *at; at++)
        kbn_buffer_printf(out, strchr("/+#%", *at) ? "%%%02X" : "%c", *at);
}

static void tell(kbn_site_states *states, const kbn_site *site, reachability now) {
    KBN_AUTO_BUFFER topic = {0}, payload = {0};
    write_topic(site->name, &topic);
    if (now != UNTOLD) {
        json_t *state = json_pack("{ss ss}", "state", now == REACHABLE ? "reachable" : "unreachable", "since",
                                  kbn_time_format(states->context->now.wall_ms).text);
        kbn_json_write(state, &payload);
        json_decref(state);
    }
    states->broker.ops->retain(states->broker.self, topic.data, kbn_buffer_text(&payload));
    site_state *state = state_of(states, site);
    bool was_retained = state->is_retained;
    *state = (site_state){.told = now, .is_retained = now != UNTOLD};
    if (state->is_retained != was_retained)
        save(states, site);
}

static reachability judge(const kbn_site_states *states, const kbn_site *site, bool is_stopping) {
    bool has_router = site->advert.site || (site->config && site->config->needs_router);
    if (site == states->sites->self || !has_router || !(site->gets_from_here || site->sends_to_here))
        return UNTOLD;
    bool is_passive = is_stopping || states->context->mesh->router.watch_only;
    bool takes_messages = site->route.next_hop && !site->advert.watch_only && !site->advert.broker_down;
    return takes_messages && !is_passive ? REACHABLE : UNREACHABLE;
}

void kbn_site_states_step(kbn_site_states *states, bool is_stopping) {
    kbn_router_context *context = states->context;
    if (!states->settled_ms)
        states->settled_ms = context->now.steady_ms + CONNECT_MS + context->mesh->router.dead_after_ms;
    KBN_EACH (site, states->sites->all) {
        const site_state *state = state_of(states, *site);
        reachability now = judge(states, *site, is_stopping);
        if (now == state->told && (now != UNTOLD || !state->is_retained))
            continue;
        /* A router that only watches publishes nothing, but it must not leave a state standing that is wrong.
         */
        if (context->mesh->router.watch_only && !state->is_retained)
            continue;
        if (now == UNREACHABLE && state->told == UNTOLD && !is_stopping &&
            !kbn_router_is_due(context, states->settled_ms))
            continue;
        tell(states, *site, now);
    }
}
