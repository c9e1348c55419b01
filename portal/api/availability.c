/* Availability by link or by label, or the outages. The answer is read and written on a worker. */
#include "inquiry.h"

#include "api.h"

typedef struct {
    kbn_inquiry inquiry;
    bool lists_outages;
} question;

typedef KBN_ARRAY(const char *) column_list;

static void add_columns(column_list *columns, const char *const *names) {
    for (; *names; names++)
        KBN_APPEND(*columns, *names);
}

static column_list columns_of(const question *asked) {
    column_list columns = {0};
    bool is_grouped = asked->inquiry.query.by && !asked->lists_outages;
    if (is_grouped)
        add_columns(&columns, (const char *[]){"value", "links", NULL});
    else
        add_columns(&columns, (const char *[]){"from", "to", "name", NULL});
    if (asked->lists_outages) {
        add_columns(&columns, (const char *[]){"start", "end", "down_s", "lasts", "site_silent", NULL});
        return columns;
    }
    for (size_t i = 0; i < KBN_FIGURE_COUNT; i++)
        KBN_APPEND(columns, kbn_figures[i].name);
    KBN_APPEND(columns, "rough");
    for (size_t i = 0; !is_grouped && i < asked->inquiry.result.label_names.count; i++)
        KBN_APPEND(columns, asked->inquiry.result.label_names.items[i]);
    return columns;
}

/* Without a row, it writes the header. */
static void write_csv_row(const column_list *columns, const xmlNode *row, kbn_buffer *out) {
    for (size_t i = 0; i < columns->count; i++) {
        const char *text = row ? kbn_element_get(row, columns->items[i]) : columns->items[i];
        kbn_buffer_add_csv(out, text ? text : "");
        kbn_buffer_add_char(out, i + 1 < columns->count ? ',' : '\n');
    }
}

static void write_csv(const question *asked, xmlNode *root, kbn_buffer *out) {
    column_list columns = columns_of(asked);
    write_csv_row(&columns, NULL, out);
    for (xmlNode *row = xmlFirstElementChild(root); row; row = xmlNextElementSibling(row))
        write_csv_row(&columns, row, out);
    free(columns.items);
}

static bool read_and_write(void *context, kbn_error *err) {
    kbn_request *request = context;
    question *asked = request->state;
    if (!kbn_inquiry_answer(&asked->inquiry, &request->reader, err))
        return false;
    const kbn_availability *result = &asked->inquiry.result;
    KBN_AUTO_DOCUMENT *root = kbn_document_new("availability");
    kbn_inquiry_describe(&asked->inquiry, root);
    if (asked->lists_outages) {
        kbn_element_lists(root, "outage");
        KBN_EACH (outage, result->outages)
            kbn_describe_outage(outage, kbn_element_add(root, "outage"));
    } else {
        const char *name = asked->inquiry.query.by ? "group" : "link";
        kbn_element_lists(root, name);
        KBN_EACH (row, result->rows)
            kbn_describe_availability(row, kbn_element_add(root, name));
    }
    if (request->media == KBN_CSV)
        write_csv(asked, root, &request->output);
    else
        kbn_media_write(request->media, root, &request->output);
    return true;
}

static void release(void *state) {
    kbn_inquiry_free(&((question *)state)->inquiry);
}

bool kbn_get_availability(kbn_request *request, kbn_error *err) {
    question *asked = kbn_request_new_state(request, sizeof *asked, release);
    return kbn_fields_get_switch(&request->fields, "outages", &asked->lists_outages, err) &&
           kbn_inquiry_begin(&asked->inquiry, &request->reader, &request->fields, err) &&
           kbn_request_run_blocking(request, read_and_write, kbn_answer_output, request, err);
}
