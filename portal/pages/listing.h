/* listing.h: a table that is filtered, sorted and paged before any XML is made of it.
 * It reads the panel's options q, sort and page. A row matches q if it shows every word; the words around an
 * arrow must be in its columns "from" and "to", if it has those. With format=csv it writes all rows that
 * match. */
#pragma once

#include "page.h"

enum { KBN_ROWS_PER_PAGE = 100, KBN_ROWS_WHEN_COMPACT = 8 };

typedef enum {
    KBN_CELL_TEXT,   /* The cell is its `text`, which q searches. */
    KBN_CELL_RANKED, /* The same, but the cell sorts by its `number`. */
    KBN_CELL_NUMBER, /* The cell is its `number`, in thousandths. */
    KBN_CELL_TIME,   /* The cell is its `number`, which is a wall time. */
} kbn_cell_type;

typedef struct {
    const char *name;  /* It names the row's attribute. */
    const char *title; /* Without a title, it has no column on the page and does not sort. */
    kbn_cell_type type;
    bool shown; /* It has no title, but shows within another column, so q searches it too. */
    const char *unit;
} kbn_listing_column;

typedef struct {
    const char *row_name;
    const char *page; /* The page that shows the table in full. */
    const kbn_listing_column *columns;
    size_t column_count;
    const char *default_sort; /* A column's name, after "-" for descending order. */
    size_t rows_per_page;     /* If it is 0, a page has KBN_ROWS_PER_PAGE. */
    /* Reads one cell into `value`, which starts absent. A text must last as long as the item. */
    void (*read)(void *context, const void *item, size_t column, kbn_value *value);
    void (*extend)(void *context, const void *item,
                   xmlNode *row); /* It adds more to a row, and may be NULL. */
    void *context;
} kbn_listing_spec;

typedef struct kbn_listing kbn_listing;

/* Borrows the spec, and returns NULL for a bad option. Otherwise offer each item, and then finish, which
 * frees it. */
kbn_listing *kbn_listing_start(kbn_panel *panel, const kbn_listing_spec *spec, kbn_error *err);
/* Items that tie stay in the order offered. Each must last until the finish. */
void kbn_listing_offer(kbn_listing *listing, const void *item);
bool kbn_listing_finish(kbn_listing *listing); /* Returns true. */

/* `read` sets its value with one of these. A NULL text leaves it absent. */
void kbn_cell_text(kbn_value *value, const char *text);
void kbn_cell_ranked(kbn_value *value, const char *text, int64_t rank);
void kbn_cell_number(kbn_value *value, int64_t number);
