#include "scan.h"

#include <assert.h>

enum { MAX_PASSES = 5, CLIENT_WAIT_MS = 10000 };

static const char flaw[] = "the broker has cut the replay of its retained values short, so some may not "
                           "reach the other sites; raise max_queued_messages in Mosquitto, and reload it";

void kbn_mqtt_scan_begin(kbn_mqtt_scan *scan, const kbn_strings *filters) {
    assert(scan->phase == KBN_SCAN_IDLE);
    kbn_strings_set(&scan->filters, filters);
    scan->phase = KBN_SCAN_FENCE_BEFORE;
    scan->probe = kbn_mqtt_probes_request(scan->probes);
    scan->passes = 0;
    scan->complete = false;
    scan->give_up_ms = 0;
}

void kbn_mqtt_scan_cancel(kbn_mqtt_scan *scan) {
    scan->phase = KBN_SCAN_IDLE;
    kbn_strings_free(&scan->filters);
    kbn_mqtt_replay_cancel(scan->replay);
}

static void end_passes(kbn_mqtt_scan *scan) {
    scan->phase = KBN_SCAN_FENCE_AFTER;
    scan->probe = kbn_mqtt_probes_request(scan->probes);
}

/* A hole would hardly be of the same size twice. Clients' changes meanwhile may account for a difference. */
static bool is_complete(const kbn_mqtt_scan *scan, const kbn_mqtt_pass *pass, uint64_t changes) {
    if (kbn_mqtt_pass_is_short(pass))
        return pass->has_marker || !scan->marker_shown;
    const kbn_mqtt_pass *previous = &scan->previous;
    bool both_ended = (pass->ends_with_marker && previous->ends_with_marker) || !scan->marker_shown;
    size_t difference = KBN_MAX(pass->count, previous->count) - KBN_MIN(pass->count, previous->count);
    return scan->passes > 0 && both_ended && difference <= changes - scan->changes_before;
}

static void run_passes(kbn_mqtt_scan *scan, uint64_t changes, int max_qos) {
    kbn_mqtt_pass pass;
    while (scan->phase == KBN_SCAN_PASSES &&
           kbn_mqtt_replay_run(scan->replay, &scan->filters, scan->passes ? 0 : max_qos, &pass)) {
        scan->complete = is_complete(scan, &pass, changes);
        scan->previous = pass;
        scan->changes_before = scan->changes_after;
        scan->changes_after = changes;
        if (++scan->passes == MAX_PASSES || scan->complete)
            end_passes(scan);
    }
}

/* Deliveries of retained values wait for a scan, so it must end even if its client never gets in. */
static void check_client(kbn_mqtt_scan *scan) {
    if (kbn_logged_mqtt_is_up(&scan->replay->client)) {
        scan->give_up_ms = 0;
        scan->lacks_client = false;
        return;
    }
    if (!scan->give_up_ms)
        scan->give_up_ms = scan->env->now_ms + (scan->lacks_client ? 0 : CLIENT_WAIT_MS);
    if (kbn_mqtt_env_is_due(scan->env, scan->give_up_ms)) {
        scan->lacks_client = true;
        end_passes(scan);
    }
}

void kbn_mqtt_scan_step(kbn_mqtt_scan *scan, uint64_t changes, int max_qos) {
    const kbn_broker_events *events = &scan->env->events;
    kbn_mqtt_pass pass;
    scan->lacks_client &= !kbn_logged_mqtt_is_up(&scan->replay->client);
    if (scan->phase == KBN_SCAN_FENCE_BEFORE && kbn_mqtt_probes_has_returned(scan->probes, scan->probe)) {
        scan->phase = scan->marker_shown ? KBN_SCAN_PASSES : KBN_SCAN_MARKER;
        scan->changes_after = changes;
    }
    if (scan->phase == KBN_SCAN_MARKER && kbn_mqtt_replay_run(scan->replay, &(kbn_strings){0}, 0, &pass)) {
        scan->marker_shown = pass.has_marker;
        scan->marker_hidden = !pass.has_marker;
        scan->phase = KBN_SCAN_PASSES;
    }
    run_passes(scan, changes, max_qos);
    if (scan->phase == KBN_SCAN_MARKER || scan->phase == KBN_SCAN_PASSES)
        check_client(scan);
    if (scan->phase == KBN_SCAN_FENCE_AFTER && kbn_mqtt_probes_has_returned(scan->probes, scan->probe)) {
        kbn_mqtt_scan_cancel(scan);
        events->scan_done(events->context, (kbn_scan_result){.flaw = scan->complete ? NULL : flaw,
                                                             .marker_usable = scan->marker_shown});
    }
}
