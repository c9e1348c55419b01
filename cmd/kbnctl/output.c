#include "output.h"

#include <locale.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <wchar.h>

#include "kbn/base/arena.h"
#include "kbn/base/clock.h"
#include "kbn/base/table.h"
#include "kbn/base/text.h"

typedef KBN_ARRAY(kbnctl_column) column_list;

static void add_other_attributes(xmlNode *root, column_list *columns) {
    kbn_table seen = {0};
    KBN_EACH (column, *columns)
        kbn_table_put_text(&seen, column->attribute, root);
    KBNCTL_EACH_CHILD (row, root) {
        for (const xmlAttr *attribute = row->properties; attribute; attribute = attribute->next) {
            const char *name = (const char *)attribute->name;
            if (!kbn_table_put_text(&seen, name, root))
                KBN_APPEND(*columns, (kbnctl_column){.attribute = name, .title = name});
        }
    }
    kbn_table_clear(&seen, NULL);
}

static bool any_row_has(xmlNode *root, const char *attribute) {
    KBNCTL_EACH_CHILD (row, root) {
        if (kbn_element_get(row, attribute))
            return true;
    }
    return false;
}

static column_list choose_columns(xmlNode *root, const kbnctl_table *table, bool all) {
    column_list columns = {0};
    for (size_t i = 0; i < table->column_count; i++) {
        const kbnctl_column *column = &table->columns[i];
        if (all || (column->title && (!column->optional || any_row_has(root, column->attribute))))
            KBN_APPEND(columns, *column);
    }
    if (all || !table->column_count)
        add_other_attributes(root, &columns);
    return columns;
}

static void write_csv_row(const xmlNode *row, const column_list *columns, kbn_buffer *out) {
    for (size_t i = 0; i < columns->count; i++) {
        const char *name = columns->items[i].attribute, *value = row ? kbn_element_get(row, name) : name;
        kbn_buffer_add_csv(out, value ? value : "");
        kbn_buffer_add_char(out, i + 1 < columns->count ? ',' : '\n');
    }
}

static void write_csv(xmlNode *root, const column_list *columns, kbn_buffer *out) {
    write_csv_row(NULL, columns, out);
    KBNCTL_EACH_CHILD (row, root) {
        write_csv_row(row, columns, out);
    }
}

/* Returns the number of columns that `text` takes on a terminal. */
static size_t width_of(const char *text) {
    size_t width = 0;
    uint32_t character;
    for (size_t size = strlen(text), length; (length = kbn_utf8_next(text, size, &character));
         text += length, size -= length) {
        int cells = wcwidth((wchar_t)character);
        width += cells < 0 ? 1 : (size_t)cells;
    }
    return width;
}

static const char *bytes_text(double bytes, kbn_arena *arena) {
    static const char *const units[] = {"kB", "MB", "GB"};
    size_t unit = 0;
    double size = bytes / 1000;
    for (; size >= 1000 && unit + 1 < KBN_COUNT(units); unit++)
        size /= 1000;
    KBN_AUTO_FREE char *text =
        kbn_format("%s %s", kbn_milli_format(llround(size * 10) * 100).text, units[unit]);
    return kbn_arena_strdup(arena, text);
}

static const char *cell_text(const char *value, kbnctl_cell_kind kind, int64_t now_ms, kbn_arena *arena) {
    if (!value)
        return "-";
    int64_t number;
    if (kind == KBNCTL_AGE && kbn_time_parse(value, &number, NULL))
        return kbn_arena_strdup(arena, kbn_age_format(llabs(now_ms - number)).text);
    if (kind == KBNCTL_SECONDS && kbn_milli_parse(value, strlen(value), &number))
        return kbn_arena_strdup(arena, kbn_length_format(number).text);
    if (kind == KBNCTL_BYTES && kbn_milli_parse(value, strlen(value), &number))
        return bytes_text((double)number / 1000, arena);
    if (kind == KBNCTL_NUMBER && kbn_milli_parse(value, strlen(value), &number)) {
        kbn_milli step = 1;
        if (llabs(number) >= 10000)
            step = 100;
        else if (llabs(number) >= 1000)
            step = 10;
        return kbn_arena_strdup(arena, kbn_milli_format(llround((double)number / (double)step) * step).text);
    }
    char *text = kbn_arena_strndup(arena, value, strlen(value));
    kbn_text_make_plain(text);
    return text;
}

static void write_aligned(const char *const *cells, size_t count, const column_list *columns,
                          kbn_buffer *out) {
    KBN_AUTO_FREE size_t *widths = kbn_alloc(columns->count, sizeof *widths);
    for (size_t i = 0; i < count; i++)
        widths[i % columns->count] = KBN_MAX(widths[i % columns->count], width_of(cells[i]));
    for (size_t i = 0; i < count; i++) {
        size_t column = i % columns->count;
        int padding = (int)(widths[column] - width_of(cells[i]));
        bool right = columns->items[column].kind != KBNCTL_TEXT, last = column + 1 == columns->count;
        kbn_buffer_printf(out, "%*s%s%*s%s", right ? padding : 0, "", cells[i], right || last ? 0 : padding,
                          "", last ? "\n" : "  ");
    }
}

static void write_table(xmlNode *root, const column_list *columns, kbn_buffer *out) {
    KBN_AUTO(kbn_arena_free) kbn_arena arena = {0};
    KBN_ARRAY(const char *) cells = {0};
    int64_t now_ms = kbn_wall_ms();
    KBN_EACH (column, *columns)
        KBN_APPEND(cells, column->title);
    KBNCTL_EACH_CHILD (row, root) {
        KBN_EACH (column, *columns)
            KBN_APPEND(cells,
                       cell_text(kbn_element_get(row, column->attribute), column->kind, now_ms, &arena));
    }
    /* wcwidth() knows wide and combining characters only in a UTF-8 locale. */
    locale_t utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL), before = uselocale(utf8);
    if (columns->count)
        write_aligned(cells.items, cells.count, columns, out);
    uselocale(before);
    if (utf8)
        freelocale(utf8);
    free(cells.items);
}

void kbnctl_print(const kbnctl *ctl, xmlNode *root, const kbnctl_table *table) {
    KBN_AUTO_BUFFER out = {0};
    if (ctl->format == KBNCTL_JSON) {
        kbn_document_write_json(root, &out);
    } else if (ctl->format == KBNCTL_XML) {
        kbn_document_write_xml(root, &out);
    } else if (ctl->format == KBNCTL_TABLE && !xmlFirstElementChild(root)) {
        kbn_buffer_printf(&out, "%s\n", table->when_empty ? table->when_empty : "Nothing.");
    } else {
        column_list columns = choose_columns(root, table, ctl->format == KBNCTL_CSV);
        if (ctl->format == KBNCTL_CSV)
            write_csv(root, &columns, &out);
        else
            write_table(root, &columns, &out);
        free(columns.items);
    }
    fputs(kbn_buffer_text(&out), stdout);
}

int kbnctl_show(const kbnctl *ctl, kbn_api_request request, const kbnctl_table *table,
                void (*arrange)(xmlNode *answer, xmlNode *rows)) {
    kbn_error err;
    request.json = ctl->format == KBNCTL_JSON;
    if (request.json || ctl->format == KBNCTL_XML) {
        KBN_AUTO_BUFFER body = {0};
        if (!kbn_api_call(&ctl->api, &request, &body, &err))
            return kbnctl_fail(ctl, &err);
        fputs(kbn_buffer_text(&body), stdout);
        return KBN_EXIT_OK;
    }
    KBN_AUTO_DOCUMENT *answer = kbn_api_document(&ctl->api, &request, &err);
    if (!answer)
        return kbnctl_fail(ctl, &err);
    KBN_AUTO_DOCUMENT *rows = kbn_document_new("rows");
    if (arrange)
        arrange(answer, rows);
    kbnctl_print(ctl, arrange ? rows : answer, table);
    return KBN_EXIT_OK;
}

void kbnctl_as_one_row(xmlNode *answer, xmlNode *rows) {
    kbn_element_copy(rows, answer);
}
