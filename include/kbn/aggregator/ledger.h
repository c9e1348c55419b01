/* ledger.h: the bytes that one link's near end has counted in the present month, by UTC. No clock or I/O.
 *
 * A daemon reports its counts since it started, so a lost or repeated report changes nothing. */
#pragma once

#include "kbn/base/binary.h"
#include "kbn/model/usage.h"

typedef enum { KBN_BY_MONITOR, KBN_BY_ROUTER, KBN_COUNTER_KIND_COUNT } kbn_counter_kind;

/* What one daemon says. */
typedef struct {
    kbn_counter_kind by;
    uint64_t run;          /* It differs from start to start. */
    int64_t began_wall_ms; /* The run began then, or not long after. */
    kbn_usage counts;
} kbn_usage_reading;

/* A zeroed ledger has counted nothing. */
typedef struct {
    kbn_usage month;
    int64_t since_wall_ms, until_wall_ms; /* `month` covers this time. */
    struct {
        uint64_t run, former_run;
        kbn_usage counts;
    } latest[KBN_COUNTER_KIND_COUNT];
} kbn_ledger;

void kbn_ledger_add(kbn_ledger *ledger, const kbn_usage_reading *reading, int64_t wall_ms);
void kbn_ledger_encode(const kbn_ledger *ledger, kbn_buffer *out);
void kbn_ledger_decode(kbn_cursor *in, kbn_ledger *ledger);

typedef struct {
    kbn_usage used;
    int64_t forecast_bytes; /* The month ends with this many, if it goes on at its mean rate. */
} kbn_month;

/* Sums up the two ends of a link, in the month of the later. One of them may be NULL. */
kbn_month kbn_ledger_month(const kbn_ledger *one, const kbn_ledger *other);
