#include "engine/router_troubles.h"

#include <string.h>

#include "kbn/base/text.h"

#define NO_CAUSE "it gives no cause; see its log"

/* A bit stands for each counter. */
#define OF(counter) (UINT64_C(1) << KBN_ROUTER_##counter)
_Static_assert(KBN_ROUTER_COUNTER_COUNT <= 64, "each counter needs a bit");

static const uint64_t troubles_of_concerns[KBN_CONCERN_COUNT] = {
    [KBN_CONCERN_CUT_OFF] = OF(BROKER_DOWN) | OF(UNREACHABLE),
    [KBN_CONCERN_FAILING] = OF(FAILURES),
    [KBN_CONCERN_OVERFLOW] = OF(OVERFLOWED),
    [KBN_CONCERN_REFUSALS] = OF(REFUSED) | OF(MALFORMED),
    [KBN_CONCERN_ECHOES] = OF(ECHOES),
    [KBN_CONCERN_STOPPED_QUERIES] = OF(STOPPED_QUERIES),
    [KBN_CONCERN_DAMAGED] = OF(DAMAGED),
    [KBN_CONCERN_MISSED] = OF(MISSED),
    [KBN_CONCERN_MISCONFIGURED] = OF(MISCONFIGURED),
    [KBN_CONCERN_DUPLICATE_SITE] = OF(DUPLICATE_SITE),
    [KBN_CONCERN_DISK_FAILING] = OF(DISK_FAILING),
    [KBN_CONCERN_RETAINED_INCOMPLETE] = OF(RETAINED_INCOMPLETE),
    [KBN_CONCERN_DENIED] = OF(DENIED),
    [KBN_CONCERN_SINGLE_PATHS] = OF(SINGLE_PATHS),
};

const char *kbn_router_general_cause(kbn_router_counter counter) {
    static const char *const causes[KBN_ROUTER_COUNTER_COUNT] = {
        [KBN_ROUTER_UNREACHABLE] =
            "messages cannot reach another site; check this site's links and its router's log",
        [KBN_ROUTER_OVERFLOWED] =
            "messages or retained values were dropped; the router's log says which, and why",
        [KBN_ROUTER_REFUSED] = "a message was set aside; see kbnctl dead-letters on the router's host",
        [KBN_ROUTER_MALFORMED] = "another site has sent what cannot be read; see the router's log",
        [KBN_ROUTER_ECHOES] = "messages come twice, or go in a circle; remove any bridge of the broker's own",
        [KBN_ROUTER_DENIED] = "another site has sent what this site's mesh file does not allow",
        [KBN_ROUTER_SINGLE_PATHS] = "only one path leads to a destination of a redundant flow",
    };
    return causes[counter];
}

bool kbn_router_concern_looks_beyond(kbn_router_concern concern) {
    for (kbn_router_counter i = 0; i < KBN_ROUTER_COUNTER_COUNT; i++)
        if (troubles_of_concerns[concern] >> i & 1 && kbn_router_general_cause(i))
            return true;
    return false;
}

/* A cause that several troubles share is told once. */
static void join_causes(const kbn_router_record *router, uint64_t counters, bool in_general, char **slot) {
    KBN_AUTO(kbn_strings_free) kbn_strings told = {0};
    KBN_AUTO_BUFFER text = {0};
    for (kbn_router_counter i = 0; i < KBN_ROUTER_COUNTER_COUNT; i++) {
        const char *cause = router->troubles[i].cause;
        if (cause && in_general && kbn_router_general_cause(i))
            cause = kbn_router_general_cause(i);
        if (!cause || !(counters >> i & 1) || kbn_strings_has(&told, cause))
            continue;
        kbn_buffer_printf(&text, "%s%s", told.count ? ". Also: " : "", cause);
        kbn_strings_add(&told, cause);
    }
    kbn_string_set(slot, text.data);
}

static void derive_attributes(kbn_router_record *router) {
    KBN_AUTO_BUFFER names = {0};
    for (size_t i = 0; i < KBN_ROUTER_COUNTER_COUNT; i++)
        if (router->troubles[i].cause)
            kbn_buffer_printf(&names, "%s%s", names.size ? " " : "", kbn_router_counters[i].name);
    kbn_string_set(&router->trouble, names.data);
    join_causes(router, UINT64_MAX, false, &router->problem);
    join_causes(router, UINT64_MAX, true, &router->general_problem);
    for (size_t i = 0; i < KBN_CONCERN_COUNT; i++)
        join_causes(router, troubles_of_concerns[i], false, &router->concerns[i]);
}

/* A sender that does not tell its runs apart gives a restart away by a counter that falls. */
bool kbn_router_has_restarted(const kbn_router_record *router, const kbn_router_status *status) {
    if (status->started_ms || router->started_ms)
        return status->started_ms != router->started_ms;
    for (size_t i = 0; i < KBN_ROUTER_COUNTER_COUNT; i++)
        if (!kbn_router_counters[i].gauge && status->counters[i] < router->status.counters[i])
            return true;
    return false;
}

void kbn_router_troubles_take(kbn_router_record *router, const kbn_router_status *status, int64_t now_ms) {
    bool is_new_run = kbn_router_has_restarted(router, status);
    for (size_t i = 0; i < KBN_ROUTER_COUNTER_COUNT; i++) {
        const kbn_counter_info *info = &kbn_router_counters[i];
        kbn_router_trouble *trouble = &router->troubles[i];
        int64_t count = status->counters[i];
        if (!info->trouble)
            continue;
        /* Without an earlier count, the errors may be old ones. */
        bool has_risen = count && (is_new_run || (router->has_counts && count != trouble->count));
        const char *cause = status->causes[i];
        if (info->gauge)
            trouble->until_ms = count ? KBN_NEVER : 0;
        else if (has_risen)
            trouble->until_ms = now_ms + KBN_ROUTER_TROUBLE_MS;
        if (!count && info->gauge)
            kbn_string_set(&trouble->cause, NULL);
        else if (count && (info->gauge || has_risen || (trouble->cause && cause)))
            kbn_string_set(&trouble->cause, cause ? cause : NO_CAUSE);
        trouble->count = count;
    }
    router->started_ms = status->started_ms;
    router->has_counts = true;
    derive_attributes(router);
}

bool kbn_router_troubles_lapse(kbn_router_record *router, int64_t now_ms) {
    bool has_lapsed = false;
    for (size_t i = 0; i < KBN_ROUTER_COUNTER_COUNT; i++) {
        kbn_router_trouble *trouble = &router->troubles[i];
        if (trouble->cause && trouble->until_ms <= now_ms) {
            kbn_string_set(&trouble->cause, NULL);
            has_lapsed = true;
        }
    }
    if (has_lapsed)
        derive_attributes(router);
    return has_lapsed;
}

/* The counts are stored too, so that what a router counts while we are away is not taken for old. */
void kbn_router_troubles_save(const kbn_router_record *router, json_t *stored) {
    json_t *counts = json_object(), *causes = json_object();
    for (size_t i = 0; i < KBN_ROUTER_COUNTER_COUNT; i++) {
        const kbn_router_trouble *trouble = &router->troubles[i];
        if (trouble->count && !kbn_router_counters[i].gauge)
            json_object_set_new(counts, kbn_router_counters[i].name, json_integer(trouble->count));
        if (trouble->cause)
            json_object_set_new(causes, kbn_router_counters[i].name, json_string(trouble->cause));
    }
    json_object_set_new(stored, "started_ms", json_integer(router->started_ms));
    json_object_set_new(stored, "causes", causes);
    if (router->has_counts)
        json_object_set(stored, "counts", counts);
    json_decref(counts);
}

/* Earlier releases stored the names of the troubles as "trouble", and one "problem" for all. */
void kbn_router_troubles_restore(kbn_router_record *router, json_t *stored, int64_t now_ms) {
    const json_t *counts = json_object_get(stored, "counts"), *causes = json_object_get(stored, "causes");
    const char *names = json_string_value(json_object_get(stored, "trouble"));
    const char *problem = json_string_value(json_object_get(stored, "problem"));
    router->started_ms = json_integer_value(json_object_get(stored, "started_ms"));
    router->has_counts = counts || !router->mesh;
    for (size_t i = 0; i < KBN_ROUTER_COUNTER_COUNT; i++) {
        const char *name = kbn_router_counters[i].name;
        const char *cause = json_string_value(json_object_get(causes, name));
        if (names && strstr(names, name))
            cause = problem && kbn_text_equal(names, name) ? problem : NO_CAUSE;
        router->troubles[i] = (kbn_router_trouble){.count = json_integer_value(json_object_get(counts, name)),
                                                   .until_ms = now_ms + KBN_ROUTER_TROUBLE_MS,
                                                   .cause = kbn_strdup(cause)};
    }
    derive_attributes(router);
}
