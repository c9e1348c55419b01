/* inquiry.h: what the API and the page about availability share: the question, and the answer's columns. */
#pragma once

#include "range.h"
#include "reader/history.h"

/* A zeroed inquiry is empty. */
typedef struct {
    kbn_range range;
    bool is_month; /* The range was given as a month of the calendar, by UTC. */
    kbn_availability_query query;
    kbn_availability_snapshot snapshot;
    kbn_availability result;
} kbn_inquiry;

/* Reads by, from, to, and month or a range, which it borrows from `fields`. Call it on the loop. */
bool kbn_inquiry_begin(kbn_inquiry *inquiry, const kbn_reader *reader, const kbn_fields *fields,
                       kbn_error *err);
/* Fills in `result`. Call it on a worker thread. */
bool kbn_inquiry_answer(kbn_inquiry *inquiry, const kbn_reader *reader, kbn_error *err);
void kbn_inquiry_free(kbn_inquiry *inquiry);
/* Sets the attributes that are about the whole answer. */
void kbn_inquiry_describe(const kbn_inquiry *inquiry, xmlNode *element);

typedef struct {
    const char *name;
    const char *title, *unit; /* A figure without a title has no column on the page. */
    size_t offset;            /* This is its place in a kbn_availability_row. */
    bool is_count;
} kbn_figure;
enum { KBN_FIGURE_COUNT = 11 };
extern const kbn_figure kbn_figures[KBN_FIGURE_COUNT];

/* Returns the figure in thousandths, or KBN_NO_VALUE. */
kbn_milli kbn_figure_of(const kbn_figure *figure, const kbn_availability_row *row);
/* These fill in the element of a link or a group, and of an outage. */
void kbn_describe_availability(const kbn_availability_row *row, xmlNode *element);
void kbn_describe_outage(const kbn_outage *outage, xmlNode *element);
