/* scan.h: runs one scan of the broker's retained values, and judges whether it is complete.
 *
 *   1. A probe shows that the broker has all that the session has sent.
 *   2. The replay client makes passes. A long one may have holes, so it is repeated until two agree.
 *   3. A second probe shows that the session has had all that was published before the values were shown. */
#pragma once

#include "probes.h"
#include "replay.h"

/* Set the first three fields, and zero the rest. */
typedef struct {
    kbn_mqtt_env *env;
    kbn_mqtt_probes *probes;
    kbn_mqtt_replay *replay;
    bool marker_shown;  /* The broker has shown the marker since the session connected. */
    bool marker_hidden; /* It has been asked for the marker after that was written, and has not shown it. */
    bool lacks_client;  /* The replay client has not got in. */

    enum {
        KBN_SCAN_IDLE,
        KBN_SCAN_FENCE_BEFORE,
        KBN_SCAN_MARKER,
        KBN_SCAN_PASSES,
        KBN_SCAN_FENCE_AFTER
    } phase;
    kbn_strings filters;
    uint64_t probe;
    int passes;
    kbn_mqtt_pass previous;
    uint64_t changes_before,
        changes_after; /* of retained values, at the start and the end of the previous pass */
    bool complete;
    int64_t give_up_ms;
} kbn_mqtt_scan;

/* Copies the filters. */
void kbn_mqtt_scan_begin(kbn_mqtt_scan *scan, const kbn_strings *filters);
/* Call it at each flush. `changes` counts the retained messages that have passed the session in either
 * direction. It sends the `scan_done` event. */
void kbn_mqtt_scan_step(kbn_mqtt_scan *scan, uint64_t changes, int max_qos);
/* Ends any scan without an event. */
void kbn_mqtt_scan_cancel(kbn_mqtt_scan *scan);
