#include "testing.h"

#include <string.h>

#include "kbn/base/random.h"
#include "kbn/model/report.h"

#define AUTO_BATCH KBN_AUTO(kbn_report_batch_free) kbn_report_batch
#define WITH_LINK(attributes) "<report broker='a'>\n<link " attributes "/></report>"

static const char full[] =
    "<report version=\"1\" broker=\"Z\u00fcrich &amp; &lt;&quot;x&quot;&gt; \" run=\"r\" seq=\"42\" "
    "time=\"2026-03-01T09:30:00.000Z\" interval_ms=\"1000\" partial=\"true\" backlog=\"true\">\n"
    "  <link to=\"b\" state=\"up\" rtt_ms=\"17.214\" loss_pct=\"0\" x_depth=\"-3.5\"/>\n"
    "  <link to=\"b\" name=\"vpn\" state=\"down\" reason=\"no reply\"/>\n"
    "  <link to=\"a\" kind=\"client\" state=\"unknown\"/>\n"
    "</report>\n";

static void assert_written_as(const kbn_report *report, const char *want) {
    KBN_AUTO_BUFFER out = {0};
    kbn_report_write(report, &out);
    assert_string_equal(kbn_buffer_text(&out), want);
}

static const kbn_report *parse(const char *xml, size_t size, kbn_report_batch *batch) {
    kbn_error err;
    if (!kbn_report_parse(xml, size, batch, &err))
        fail_with("%s: %s", xml, err.text);
    return batch->reports.items;
}

static void assert_refused(const char *xml, size_t size, const char *cause) {
    AUTO_BATCH batch = {0};
    kbn_error err;
    KBN_AUTO_FREE char *exact = kbn_memdup(xml, size); /* so that a read past the end shows */
    if (kbn_report_parse(exact, size, &batch, &err))
        fail_with("accepted: %.*s", (int)KBN_MIN(size, 200), xml);
    assert_contains(err.text, cause);
}

TEST(a_report_survives_xml_and_the_compact_form) {
    AUTO_BATCH batch = {0};
    const kbn_report *report = parse(full, strlen(full), &batch);
    assert_string_equal(report->broker, "Zürich & <\"x\"> ");
    assert_written_as(report, full);
    KBN_AUTO_BUFFER compact = {0};
    kbn_report_encode(report, &compact);
    kbn_report back;
    for (size_t size = 0; size <= compact.size; size++) {
        kbn_cursor in = kbn_cursor_over(compact.data, size);
        assert_int_equal(kbn_report_decode(&in, &batch.arena, &back), size == compact.size);
    }
    assert_written_as(&back, full);
}

TEST(a_traceroute_survives_xml_and_the_compact_form) {
    static const char xml[] =
        "<report version=\"1\" broker=\"a\" interval_ms=\"1000\">\n"
        "  <link to=\"b\" state=\"up\"/>\n"
        "  <link to=\"c\" state=\"up\">\n"
        "    <traceroute time=\"2026-03-01T09:30:00.250Z\" path_mtu=\"1400\" mtu_black_hole=\"true\" "
        "black_hole_hop=\"3\">\n"
        "      <hop address=\"192.0.2.1\" rtt_ms=\"0.25\" loss_pct=\"0\" balanced=\"true\"/>\n"
        "      <hop/>\n"
        "      <hop address=\"2001:db8::1\" rtt_ms=\"600000\" loss_pct=\"100\"/>\n"
        "    </traceroute>\n"
        "  </link>\n"
        "  <link to=\"d\" state=\"down\">\n"
        "    <traceroute cut=\"true\">\n"
        "      <hop/>\n"
        "    </traceroute>\n"
        "  </link>\n"
        "</report>\n";
    AUTO_BATCH batch = {0};
    KBN_AUTO_BUFFER compact = {0};
    kbn_report_encode(parse(xml, strlen(xml), &batch), &compact);
    assert_int_equal(batch.ignored, 0);
    kbn_report back;
    for (size_t size = 0; size <= compact.size; size++) {
        kbn_cursor in = kbn_cursor_over(compact.data, size);
        assert_true(kbn_report_decode(&in, &batch.arena, &back) || size < compact.size);
    }
    assert_written_as(&back, xml);
}

TEST(a_bad_traceroute_is_refused_with_its_cause) {
    static const struct {
        const char *traceroute, *cause;
    } cases[] = {
        {"<traceroute><hop address='gateway'/></traceroute>", "address: \"gateway\" is not an IP address"},
        {"<traceroute><hop address='::2' loss_pct='101'/></traceroute>", "not a number from 0 to 100"},
        {"<traceroute><hop address='::2' rtt_ms='-1'/></traceroute>", "not a number from 0 to 600000"},
        {"<traceroute><hop/></traceroute>", "give the traceroute cut=\"true\""},
        {"<traceroute cut='true'/>", "must end with an empty <hop/>"},
        {"<traceroute path_mtu='67'/>", "path_mtu"},
        {"<traceroute mtu_black_hole='true'/>", "needs path_mtu"},
        {"<traceroute black_hole_hop='1'/>", "only 0 hops"},
        {"<traceroute/><traceroute/>", "only one <traceroute>"},
    };
    for (size_t i = 0; i < KBN_COUNT(cases); i++) {
        KBN_AUTO_FREE char *xml =
            kbn_format("<report broker='a'><link to='b'>%s</link></report>", cases[i].traceroute);
        assert_refused(xml, strlen(xml), cases[i].cause);
    }
    KBN_AUTO_BUFFER xml = {0};
    kbn_buffer_add_text(&xml, "<report broker='a'><link to='b'><traceroute>");
    for (int hop = 0; hop <= KBN_MAX_IP_HOPS; hop++)
        kbn_buffer_add_text(&xml, "<hop/>");
    assert_refused(xml.data, xml.size, "at most 32 hops");
}

TEST(a_report_is_read_as_people_write_it) {
    static const struct {
        const char *xml;
        size_t ignored;
    } cases[] = {
        {WITH_LINK("to='é' rtt_ms='1.5'"), 0},
        {"\ufeff<?xml version='1.0'?>\r\n" WITH_LINK("to='&#233;' rtt_ms=' 15e-1 ' name=''"), 0},
        {"\n  <?xml version='1.0'?><!-- note -->" WITH_LINK("to='é' rtt_ms='1.5004'"), 0},
        {"<?xml version='1.0' encoding='ISO-8859-1'?>" WITH_LINK("to='\xe9' rtt_ms='1.5'"), 0},
        {"\n <?xml version='1.0' encoding='IBM850'?>" WITH_LINK("to='\x82' rtt_ms='1.5'"), 0},
        {"<Reports><REPORT Broker='a'><Link TO='é' State='UP' RTT_ms='1.5'/></REPORT></Reports>", 0},
        {"<report broker='a' v2='x'><new/><link to='é' rtt_ms='1.5' hops='3' x_note='hi'/></report>", 4},
    };
    for (size_t i = 0; i < KBN_COUNT(cases); i++) {
        AUTO_BATCH batch = {0};
        assert_written_as(parse(cases[i].xml, strlen(cases[i].xml), &batch),
                          "<report version=\"1\" broker=\"a\" interval_ms=\"30000\">\n"
                          "  <link to=\"é\" state=\"up\" rtt_ms=\"1.5\"/>\n</report>\n");
        assert_int_equal(batch.ignored, cases[i].ignored);
    }
    static const uint16_t wide[] = u"\ufeff<report broker='é'/>";
    AUTO_BATCH batch = {0};
    assert_string_equal(parse((const char *)wide, sizeof wide - 2, &batch)->broker, "é");
}

TEST(a_bad_report_is_refused_with_line_and_cause) {
    static const struct {
        const char *xml, *cause;
    } cases[] = {
        {"", "line 1: the body is empty"},
        {"{\"broker\": \"a\"}", "line 1: this is not XML"},
        {"<report broker='a'>\n<link to='b'/>", "line 2: the XML is cut short"},
        {"<report broker='a'/><report broker='b'/>", "not well formed"},
        {"\n<!DOCTYPE report [<!ENTITY e 'x'>]><report broker='&e;'/>", "line 2: a DOCTYPE is not allowed"},
        {"\n\n<?xml version='1.0'?>\n<report/>", "line 4: <report> needs broker"},
        {"<?xml version='1.0' encoding='UTF-16'?><report broker='a'/>",
         "line 1: the XML declaration is wrong"},
        {"\n<?xml version='1.0' encoding='runes'?><report broker='a'/>",
         "line 2: the XML declaration is wrong"},
        {"<?xml version='1.0' encoding='windows-1252'?>" WITH_LINK("to='\x81'"), "line 2: this is not valid"},
        {"<?xml version='1.0' encoding='US-ASCII'?>" WITH_LINK("to='\xe9'"), "line 2: this is not valid"},
        {"<links/>", "the root is <links>"},
        {"<report broker='a' version='2'/>", "version: \"2\" is not known"},
        {"<report broker='a' seq='-1'/>", "seq: \"-1\" is not a whole number"},
        {"<report broker='a' interval_ms='0'/>", "interval_ms: \"0\" is not a whole number"},
        {"<report broker='a' time='noon'/>", "time: \"noon\" is not a time"},
        {"<reports><link to='b'/></reports>", "<link> must stand directly inside <report>"},
        {"<report broker='a'><links><link to='b'/></links></report>", "<link> must stand directly"},
        {"<reports><report broker='a'/>\n<report broker=''/></reports>",
         "line 2: broker: a name cannot be empty"},
        {WITH_LINK("to='b' rtt_ms='-1'"), "line 2: rtt_ms: -1 is negative"},
        {WITH_LINK("to='b' loss_pct='100.1'"), "line 2: loss_pct: 100.1 is over 100"},
        {WITH_LINK("to='b' rtt_ms='NaN'"), "line 2: rtt_ms: \"NaN\" is not a number"},
        {WITH_LINK("to='b' rtt_ms='inf'"), "is not a number"},
        {WITH_LINK("to='b' x_bytes='1e15'"), "x_bytes: 1e15 is too large"},
        {WITH_LINK("to='b' x_ns='-1766000000000000000'"), "is too large"},
        {WITH_LINK("to='b' rtt_ms='1,5'"), "is not a number"},
        {WITH_LINK("to='b' rtt_ms='1' RTT_MS='2'"), "RTT_MS: it is given twice"},
        {WITH_LINK("to='b' state='fine'"), "\"fine\" is not up, down or unknown"},
        {WITH_LINK("rtt_ms='1'"), "<link> needs to="},
        {WITH_LINK("to='a'"), "link to itself"},
        {WITH_LINK("to='b&#10;'"), "holds a control character"},
        {WITH_LINK("to='R&D'"), "line 2: the XML is not well formed"},
        {WITH_LINK("to='\xe9'"), "line 2: the XML is not well formed"},
        {WITH_LINK("to='b'/>\n<link to='b'"), "line 3: the link to \"b\" is listed twice"},
    };
    for (size_t i = 0; i < KBN_COUNT(cases); i++)
        assert_refused(cases[i].xml, strlen(cases[i].xml), cases[i].cause);
    static const char after_nul[] = "<report broker='a'/>\0<report broker='b'/>";
    assert_refused(after_nul, sizeof after_nul - 1, "line 1: ");
}

TEST(a_long_report_in_another_encoding_is_converted_whole) {
    KBN_AUTO_BUFFER xml = {0};
    kbn_buffer_add_text(&xml, "<?xml version='1.0' encoding='Shift_JIS'?><reports><!--");
    /* The characters have two bytes, and one of them lies across the end of each block of 64 KiB. */
    for (size_t i = 0; i < 100000; i++)
        kbn_buffer_add_text(&xml, "\x93\x8c");
    kbn_buffer_add_text(&xml, "--><report broker='\x93\x8c\x8b\x9e'/></reports>");
    AUTO_BATCH batch = {0};
    assert_string_equal(parse(xml.data, xml.size, &batch)->broker, "東京");
}

TEST(no_part_of_a_report_passes_for_all_of_it) {
    for (size_t size = 0; size < strlen(full) - 1; size++)
        assert_refused(full, size, "line ");
}

TEST(each_limit_is_named) {
    static const struct {
        const char *head, *before_number, *after_number, *tail;
        int count;
        const char *cause;
    } cases[] = {
        {"<report broker='a'>", "<link to='", "'/>", "</report>", KBN_MAX_LINKS_PER_BROKER + 1,
         "10000 links"},
        {"<reports>", "<report broker='", "'/>", "</reports>", KBN_MAX_REPORTS_PER_BATCH + 1,
         "20000 reports"},
        {"<report broker='a'><link to='b'", " x_", "='1'", "/></report>", 17, "16 custom metrics"},
        {"<report broker='a'", " a", "=''", "/>", 129, "128 attributes"},
        {"<report broker='a'", " xmlns:a", "='u:x'", "/>", 129, "128 attributes"},
        {"<report broker='a'", " a", "=''", "/>", 100000, "128 attributes"},
        {"<report broker='a'>", "<a", ">", "", 17, "nested more than 16"},
        {"<report broker='", "x", "", "'/>", 50, "the limit is 128"},
        {"<report broker='a'/>", "<!-- thirty bytes or so ", " -->", "", 150000, "limit of 4 MiB"},
    };
    for (size_t i = 0; i < KBN_COUNT(cases); i++) {
        KBN_AUTO_BUFFER xml = {0};
        kbn_buffer_add_text(&xml, cases[i].head);
        for (int number = 0; number < cases[i].count; number++)
            kbn_buffer_printf(&xml, "%s%d%s", cases[i].before_number, number, cases[i].after_number);
        kbn_buffer_add_text(&xml, cases[i].tail);
        assert_refused(xml.data, xml.size, cases[i].cause);
    }
}

static char *outcome_of(const char *xml) {
    AUTO_BATCH batch = {0};
    kbn_error err;
    kbn_buffer out = {0};
    if (kbn_report_parse(xml, strlen(xml), &batch, &err)) {
        kbn_buffer_printf(&out, "%zu ignored", batch.ignored);
        KBN_EACH (report, batch.reports)
            kbn_report_write(report, &out);
    }
    return kbn_buffer_take(&out);
}

TEST(the_quick_reader_of_plain_xml_agrees_with_libxml2) {
    static const char plain[] =
        "<reports><report broker=\"a b\" seq=\"1\">\n <link to=\"b\" rtt_ms=\"1.5\" aa=\"\" ab=\"\"/>"
        "<link to=\"c>\" x_a=\"2\" ></link><link to=\"d\" x_a=\"2\" aa=\"\" "
        "x_b=\"1\"/><note/></report><report broker=\"b\"/></reports>\n";
    static const char marks[] = "<>/=\"'& \t\r\nabx1_:.-;!?\x7f\xc3";
    kbn_random r = {1};
    size_t accepted = 0;
    for (int round = 0; round < 5000; round++) {
        char xml[sizeof plain];
        memcpy(xml, plain, sizeof plain);
        for (uint64_t edits = 1 + kbn_random_below(&r, 2); edits; edits--) {
            size_t at = kbn_random_below(&r, strlen(xml));
            if (kbn_random_chance(&r, 0.3))
                memmove(xml + at, xml + at + 1, strlen(xml + at));
            else
                xml[at] = marks[kbn_random_below(&r, sizeof marks - 1)];
        }
        KBN_AUTO_FREE char *commented = kbn_format("<!-- so not plain -->%s", xml);
        KBN_AUTO_FREE char *quick = outcome_of(xml);
        KBN_AUTO_FREE char *thorough = outcome_of(commented);
        if (strcmp(quick, thorough) != 0)
            fail_with("%s\nreads as %s\nand not as %s", xml, quick, thorough);
        accepted += *quick != '\0';
    }
    assert_in_range(accepted, 200, 4800);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_report_survives_xml_and_the_compact_form),
        cmocka_unit_test(a_traceroute_survives_xml_and_the_compact_form),
        cmocka_unit_test(a_bad_traceroute_is_refused_with_its_cause),
        cmocka_unit_test(a_report_is_read_as_people_write_it),
        cmocka_unit_test(a_bad_report_is_refused_with_line_and_cause),
        cmocka_unit_test(a_long_report_in_another_encoding_is_converted_whole),
        cmocka_unit_test(no_part_of_a_report_passes_for_all_of_it),
        cmocka_unit_test(each_limit_is_named),
        cmocka_unit_test(the_quick_reader_of_plain_xml_agrees_with_libxml2),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
