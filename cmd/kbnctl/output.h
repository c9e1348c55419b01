/* output.h: one document, as an aligned table for people or as JSON, CSV or XML for scripts. */
#pragma once

#include "kbn/model/document.h"
#include "kbnctl.h"

typedef enum {
    KBNCTL_TEXT,
    KBNCTL_NUMBER,  /* It is aligned right, with three significant digits or more. */
    KBNCTL_AGE,     /* It is a time, shown as its distance from now. */
    KBNCTL_BYTES,   /* It is shown in kB, MB or GB. */
    KBNCTL_EXACT,   /* It is aligned right, and is not rounded. */
    KBNCTL_SECONDS, /* It is a number of seconds, shown as a duration. */
} kbnctl_cell_kind;

typedef struct {
    const char *attribute;
    const char *title; /* A column without a title appears only in CSV. */
    kbnctl_cell_kind kind;
    bool optional; /* A table leaves the column out if no row has it. */
} kbnctl_column;

/* The root's children are the rows. CSV has all the columns, and then the rows' other attributes. A table
 * without columns shows every attribute. */
typedef struct {
    const kbnctl_column *columns;
    size_t column_count;
    const char *when_empty; /* It is printed in place of a table without rows. */
} kbnctl_table;

/* People are shown this much of an incident's id. */
enum { KBNCTL_SHORT_ID = 8 };

#define KBNCTL_COLUMNS(table) .columns = (table), .column_count = KBN_COUNT(table)

/* Loops over the elements among the children of `parent`. */
/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define KBNCTL_EACH_CHILD(child, parent)                                                                     \
    for (xmlNode *child = xmlFirstElementChild(parent); child; child = xmlNextElementSibling(child))
/* NOLINTEND(bugprone-macro-parentheses) */

/* Prints the document in the format that the user chose. */
void kbnctl_print(const kbnctl *ctl, xmlNode *root, const kbnctl_table *table);

/* Prints the answer to `request`: JSON and XML as the aggregator sends them, and the other formats by
 * `table`. `arrange`, unless NULL, first makes the answer into rows. Returns the exit code. */
int kbnctl_show(const kbnctl *ctl, kbn_api_request request, const kbnctl_table *table,
                void (*arrange)(xmlNode *answer, xmlNode *rows));
/* Pass this as `arrange` to make the answer's root the only row. */
void kbnctl_as_one_row(xmlNode *answer, xmlNode *rows);
