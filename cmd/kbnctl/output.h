/* output.h: one document, as an aligned table for people or as JSON, CSV or XML for scripts. */
#pragma once

#include "kbn/model/document.h"
#include "kbnctl.h"

typedef enum {
    KBNCTL_TEXT,
    KBNCTL_NUMBER, /* to the right, with three significant digits or more */
    KBNCTL_AGE,    /* a time, shown as how far it is from now */
} kbnctl_cell_kind;

typedef struct {
    const char *attribute;
    const char *title; /* NULL: only in CSV */
    kbnctl_cell_kind kind;
    bool optional; /* left out of a table in which no row has it */
} kbnctl_column;

/* The root's children are the rows. CSV has all the columns, and then the rows' other attributes. A table
 * without columns shows every attribute. */
typedef struct {
    const kbnctl_column *columns;
    size_t column_count;
    const char *when_empty; /* said in place of a table without rows */
} kbnctl_table;

#define KBNCTL_COLUMNS(table) .columns = (table), .column_count = KBN_COUNT(table)

/* The elements among the children of `parent`. */
/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define KBNCTL_EACH_CHILD(child, parent)                                                                     \
    for (xmlNode *child = xmlFirstElementChild(parent); child; child = xmlNextElementSibling(child))
/* NOLINTEND(bugprone-macro-parentheses) */

void kbnctl_print(const kbnctl *ctl, xmlNode *root, const kbnctl_table *table);

/* Prints the answer to `request`: JSON and XML as the aggregator sends them, and the other formats by
 * `table`. `arrange`, unless NULL, first makes the answer into rows. Returns the exit code. */
int kbnctl_show(const kbnctl *ctl, kbn_api_request request, const kbnctl_table *table,
                void (*arrange)(xmlNode *answer, xmlNode *rows));
void kbnctl_as_one_row(xmlNode *answer, xmlNode *rows); /* An `arrange` that makes the root the only row. */
