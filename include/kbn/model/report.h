/* report.h: what one broker's monitor says about it and its links, and the XML that carries it. */
#pragma once

#include "kbn/base/arena.h"
#include "kbn/base/clock.h"
#include "kbn/model/link.h"
#include "kbn/model/service.h"
#include "kbn/model/traceroute.h"
#include "kbn/model/usage.h"

enum {
    KBN_REPORT_VERSION = 1,
    KBN_MAX_REPORT_BYTES = 4 << 20,
    KBN_MAX_REPORTS_PER_BATCH = 20000,
    KBN_MAX_LINKS_PER_BROKER = 10000,
    KBN_DEFAULT_INTERVAL_MS = 30000,
};
#define KBN_MAX_INTERVAL_MS (INT64_C(366) * 86400 * 1000)
#define KBN_NOT_GIVEN INT64_C(-1)

/* Returns how long after a report its sender counts as silent: when it has missed three, with a little grace.
 */
static inline int64_t kbn_silent_after_ms(int64_t interval_ms) {
    return 3 * interval_ms + KBN_MIN(interval_ms / 2, 1000);
}

typedef struct {
    const char *to;
    const char *name; /* Only a parallel link has a name. Others have NULL. */
    kbn_link_kind kind;
    kbn_link_state state;
    const char *notes[KBN_NOTE_COUNT]; /* A note that is absent is NULL. */
    kbn_values values;
    /* These count since the run began, by kbn_purpose. All are 0 if the report does not say. */
    int64_t used_bytes[KBN_MONITOR_PURPOSE_COUNT];
    const kbn_traceroute *traceroute; /* Most reports have none, and the last one then holds. */
    int line;                         /* The link stood on this line of the XML. */
} kbn_link_report;

/* A report borrows everything that it points to. */
typedef struct {
    const char *broker;
    const char *run;     /* It identifies one run of the sender, or is NULL. */
    int64_t seq;         /* It numbers the reports of that run, or is KBN_NOT_GIVEN. */
    int64_t time_ms;     /* This is the sender's wall clock, or KBN_NOT_GIVEN. */
    int64_t interval_ms; /* The next report is due after this time. */
    bool partial;        /* Links that are left out stay as they are, and are not retired. */
    bool backlog;        /* The report is old, and goes only to history. */
    /* The site's certificate ends then, or its copy of the authority's if that is sooner. 0 means none. */
    int64_t certificate_ends_ms;
    const kbn_service *service; /* It is NULL if the report says nothing of the broker itself. */
    kbn_link_report *links;
    size_t link_count;
} kbn_report;

/* The reports of one request, with the memory that they point to. A zeroed batch is empty. */
typedef struct {
    KBN_ARRAY(kbn_report) reports;
    size_t ignored; /* This counts unknown attributes and elements. */
    kbn_arena arena;
} kbn_report_batch;

/* Reads a <report> or <reports> into an empty batch, and checks all of it. Afterwards each report's links
 * are in the order of kbn_link_key_compare(). On failure the error starts with "line N: ". The caller
 * frees the batch, even after a failure. */
bool kbn_report_parse(const char *xml, size_t size, kbn_report_batch *batch, kbn_error *err);
void kbn_report_batch_free(kbn_report_batch *batch);

/* Appends one <report> element and a line end. */
void kbn_report_write(const kbn_report *report, kbn_buffer *out);

/* These four write and read the compact binary form that is stored on disk. A decoded report points into
 * `in` and `arena`. If `arena` is NULL, its links and what follows them are left unread. A report must be
 * the last thing in its record. */
void kbn_report_encode(const kbn_report *report, kbn_buffer *out);
bool kbn_report_decode(kbn_cursor *in, kbn_arena *arena, kbn_report *report);
void kbn_link_report_encode(const kbn_link_report *link, kbn_buffer *out);
void kbn_link_report_decode(kbn_cursor *in, kbn_arena *arena, kbn_link_report *link);

bool kbn_link_report_has_usage(const kbn_link_report *link);
kbn_link_key kbn_link_report_key(const kbn_report *report, const kbn_link_report *link);
/* Puts the links in the order that kbn_report_parse() gives. */
void kbn_report_sort(kbn_report *report);
