#include "testing.h"

#include <string.h>

#include "kbn/base/csv.h"
#include "kbn/base/file.h"

/* Returns the rows as "LINE:from|to|rtt ", and then any error without its folder. */
static char *read_all(const char *bytes, size_t size) {
    static const char *const required[] = {"from", "to", "rtt_ms"};
    KBN_AUTO_FREE char *path = kbn_format("%s/t.csv", scratch_folder());
    require(kbn_file_replace(path, bytes, size, 0600, NULL));
    kbn_buffer out = {0};
    kbn_error err = {0};
    KBN_AUTO_CSV *csv = kbn_csv_open(path, required, KBN_COUNT(required), &err);
    while (csv && kbn_csv_next(csv, &err) == KBN_CSV_ROW) {
        size_t rtt = kbn_csv_find(csv, "rtt_ms");
        kbn_milli value = -1000;
        if (!kbn_csv_is_empty(csv, rtt) && !kbn_csv_number(csv, rtt, "ms", &value, &err))
            break;
        kbn_buffer_printf(&out, "%d:%s|%s|%s ", kbn_csv_line(csv),
                          kbn_csv_text(csv, kbn_csv_find(csv, "from")),
                          kbn_csv_text(csv, kbn_csv_find(csv, "to")), kbn_milli_format(value).text);
    }
    const char *name = strstr(err.text, "t.csv");
    kbn_buffer_add_text(&out, name ? name : err.text);
    return kbn_buffer_take(&out);
}

#define HEADER "from,to,rtt_ms\n"

TEST(tables_are_read_as_people_save_them) {
    static const struct {
        const char *name, *text, *want;
    } cases[] = {
        {"no last line end", HEADER "a,b,1.5", "2:a|b|1.5 "},
        {"a mark and CRLF", "\ufefffrom,to,rtt_ms\r\na,b,1\r\n\r\nc,d,2\r\n", "2:a|b|1 4:c|d|2 "},
        {"CR alone", "from,to,rtt_ms\ra,b,1\r", "2:a|b|1 "},
        {"a title, other names and order", "My \"links\nsep=;\nRTT (ms);TO;From\n1,234;b;a\n",
         "4:a|b|1.234 "},
        {"tabs", "from\tto\trtt_ms\na, x\tb\t0,125\nc\td\t11,276\n", "2:a, x|b|0.125 3:c|d|11.276 "},
        {"quotes", HEADER "\"a,\"\"x\"\"\",\"b\nc\",1\nd,e\"f,2\n", "2:a,\"x\"|b\nc|1 4:d|e\"f|2 "},
        {"blanks around a cell", HEADER "a ,\t b c\u00a0, 1 \n", "2:a|b c|1 "},
        {"blanks inside quotes", "from , to, rtt_ms\na , \" b\" , 1\n", "2:a| b|1 "},
        {"comments and empty rows", HEADER "# note\n,,\n#1,b,1\n" HEADER, "4:#1|b|1 "},
        {"a separator at the end", "from,to,rtt_ms,\na,b,1,,\n", "2:a|b|1 "},
        {"no value", HEADER "a,b,\na,c,N/A\n", "2:a|b|-1 3:a|c|-1 "},
        {"units and groups", HEADER "a,b,\"1,234.5 ms\"\na,c,1 234 567\n", "2:a|b|1234.5 3:a|c|1234567 "},
        {"points as groups", "from;to;rtt_ms\na;b;1.234,5\n", "2:a|b|1234.5 "},
        {"a guarded formula", HEADER "'=a,'b,1\n", "2:=a|'b|1 "},
    };
    for (size_t i = 0; i < KBN_COUNT(cases); i++) {
        KBN_AUTO_FREE char *got = read_all(cases[i].text, strlen(cases[i].text));
        if (strcmp(got, cases[i].want) != 0)
            fail_with("%s: got %s", cases[i].name, got);
    }
}

TEST(utf16_is_refused_in_both_orders_with_a_mark_or_without) {
    static const uint16_t text[] = u"\ufefffrom,to,rtt_ms\r\n\u010a,\U0001f600,1\r\n";
    for (unsigned variant = 0; variant < 4; variant++) {
        KBN_AUTO_BUFFER bytes = {0};
        for (const uint16_t *unit = text + variant / 2; *unit; unit++) {
            kbn_buffer_add_char(&bytes, (char)(variant % 2 ? *unit >> 8 : *unit));
            kbn_buffer_add_char(&bytes, (char)(variant % 2 ? *unit : *unit >> 8));
        }
        KBN_AUTO_FREE char *got = read_all(bytes.data, bytes.size);
        assert_contains(got, "t.csv:1: the byte 0x");
        assert_contains(got, "save the file as UTF-8");
    }
}

TEST(what_would_be_a_guess_is_refused_by_line) {
    static const struct {
        const char *text, *want;
    } cases[] = {
        {"", "t.csv: there is no header; the table needs the columns from,to,rtt_ms"},
        {"title\nfrom,to,delay\n", "t.csv:2: the header has no column \"rtt_ms\""},
        {"from,to,rtt_ms,To\n", "t.csv:1: two columns are called \"To\""},
        {HEADER "a,b,1,5\n", "t.csv:2: the row has more cells"},
        {HEADER "\"a\nZ\xfcrich\",b,1\n", "t.csv:3: the byte 0xFC is not UTF-8"},
        {HEADER "a,b\n", "t.csv:2: the row has fewer cells"},
        {HEADER "\"a,b,1\nc,d,2\n", "t.csv:2: a quote opens here"},
        {HEADER "a,b,\"1,234\"\n", "t.csv:2: rtt_ms: the comma in \"1,234\" could mark"},
        {"from;to;rtt_ms\na;b;1,5\na;c;1.234\n", "t.csv:3: rtt_ms: \"1.234\" has \".\" where earlier"},
        {HEADER "a,b,NaN\n", "t.csv:2: rtt_ms: \"NaN\" is not a number"},
        {HEADER "a,b,2 s\n", "\"2 s\" is not a number"},
        {HEADER "a,b,1.2.3\n", "\"1.2.3\" is not a number"},
        {HEADER "a,b,1 2\n", "\"1 2\" is not a number"},
    };
    for (size_t i = 0; i < KBN_COUNT(cases); i++) {
        KBN_AUTO_FREE char *got = read_all(cases[i].text, strlen(cases[i].text));
        assert_contains(got, cases[i].want);
    }
    KBN_AUTO_FREE char *binary = read_all("PK\3\4\0\0", 6);
    assert_contains(binary, "t.csv:1: the byte 0x00 is not UTF-8 text");
    KBN_AUTO_FREE char *row = kbn_format(HEADER "%0*d\n", KBN_MAX_CSV_ROW + 1, 0);
    KBN_AUTO_FREE char *too_long = read_all(row, strlen(row));
    assert_contains(too_long, "t.csv:2: the row is longer than the limit");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tables_are_read_as_people_save_them),
        cmocka_unit_test(utf16_is_refused_in_both_orders_with_a_mark_or_without),
        cmocka_unit_test(what_would_be_a_guess_is_refused_by_line),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
