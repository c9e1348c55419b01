#include <string.h>

#include "kbn/base/random.h"
#include "kbn/knowledge/index.h"
#include "testing.h"

#define PREFIXES                                                                                             \
    "@prefix e: <http://e.example/> . @prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> .\n"             \
    "@prefix owl: <http://www.w3.org/2002/07/owl#> .\n"

static const char plant[] =
    PREFIXES "e:Heat rdfs:subClassOf e:Sensor . e:Air rdfs:subClassOf e:Heat .\n"
             "e:Flow rdfs:subClassOf e:Sensor . e:Temp owl:equivalentClass e:Heat .\n"
             "e:t1 a e:Air ; e:in e:room . e:room e:in e:hall . e:Heat a e:Concept .\n"
             "e:in a owl:TransitiveProperty ; rdfs:subPropertyOf e:near .\n";
/* The same terms, related in quite another way. */
static const char upside_down[] =
    PREFIXES "e:Sensor rdfs:subClassOf e:Air . e:Temp rdfs:subClassOf e:Flow .\n"
             "e:room a e:Heat ; e:in e:t1 . e:hall e:near e:Concept .\n";

static void release(kbn_ontology **ontology) {
    kbn_ontology_free(*ontology);
}
#define ONTOLOGY KBN_AUTO(release) kbn_ontology

static kbn_filter *parse(const char *text, const kbn_ontology *ontology) {
    kbn_error err;
    kbn_filter *filter = kbn_filter_parse(text, ontology, &err);
    if (!filter)
        fail_with("%s: %s", text, err.text);
    return filter;
}

static bool matches(const char *text, const kbn_ontology *ontology, kbn_content *message) {
    kbn_filter *filter = parse(text, ontology);
    kbn_index *index = kbn_index_new(ontology);
    kbn_index_add(index, filter);
    bool plain = kbn_filter_matches(filter, message);
    if (kbn_index_match(index, message)->count != plain)
        fail_with("the index disagrees on %s", text);
    kbn_index_free(index);
    kbn_filter_free(filter);
    return plain;
}

TEST(each_test_is_true_false_or_unknown) {
    static const char json[] =
        "{\"n\": 30.5, \"zero\": -0.0, \"s\": \"it's 50%\", \"on\": true, \"nil\": null, \"type\": "
        "\"e:Air\", \"\xc3\xa9\": "
        "\"\\u00e9t\xc3\xa9\", \"a\": {\"b\": {\"c\": 1e2}, \"x-y\": 2}, \"id\": \"http://e.example/t1\", "
        "\"p\": \"e:in\", "
        "\"topic\": \"forged\", \"prop\": {\"unit\": \"forged\", \"other\": 1}, \"bag\": [1, 1, \"x\"], "
        "\"empty\": [], "
        "\"kinds\": [\"e:Air\", \"e:Flow\"], \"deep\": [[1], {\"n\": 2}], \"last\": 1, \"last\": 2, "
        "\"long\": 9007199254740993, \"low\": -9223372036854775807, \"most\": [18446744073709551615]}";
    static const char *const truths[] = {
        "n > 30 and N is null",
        "30 < n",
        "n BETWEEN 30.5 AND 31",
        "n NOT BETWEEN 1 AND 2",
        "n <> 3",
        "zero = 0",
        "zero >= 0",
        "-n * 2 + 1 = -60",
        "n-1 < 30",
        "a.b.c = 100L",
        "long = 9007199254740993L",
        "long = 0x20000000000001",
        "long <> 9007199254740992",
        "long > 9007199254740992",
        "long > 9.007199254740992e15",
        "long NOT IN (1, 9007199254740992)",
        "low > -9223372036854775808 AND low < -9223372036854775806",
        "most EQUALBAG (18446744073709551615) AND most NOT SUPERBAG (18446744073709551614)",
        "a.\"x-y\" = 2",
        "last = (\"a\".\"x-y\")",
        "a.b IS NOT NULL",
        "nil IS NULL",
        "last = 2",
        "s = 'it''s 50%'",
        "s LIKE 'i_''%'",
        "s LIKE '%50!%' ESCAPE '!'",
        "s NOT LIKE '%!_' ESCAPE '!'",
        "\xc3\xa9 LIKE '_t_'",
        "s IN ('a', 'it''s 50%')",
        "n NOT IN (1, 2)",
        "on",
        "on = TRUE",
        "on <> false",
        "(n > 1) = on",
        "missing = 1 OR n > 1",
        "NOT (missing = 1 AND n < 1)",
        "topic = 'plant/1'",
        "prop.unit = 'C'",
        "prop.other IS NULL",
        "type IS_A e:Air",
        "type is_a e:Sensor",
        "type IS_A e:Temp",
        "id IS_A <http://e.example/Heat>",
        "p IS_A 'e:near'",
        "type NOT IS_A e:Flow",
        "NOT s IS_A e:Flow",
        "type SUBSUMES e:t1",
        "type EQUIVALENT_TO e:Air",
        "id IN (e:t1)",
        "RELATED(id, e:near, e:hall)",
        "NOT RELATED(type, e:in, e:hall)",
        "bag SUPERBAG (1, 1)",
        "bag SUPERBAG ()",
        "bag SUBBAG ('x', 1, 2, 1)",
        "bag EQUALBAG ('x', 1, 1)",
        "bag NOT SUPERBAG (1, 1, 1)",
        "bag NOT SUBBAG (1, 'x')",
        "empty SUBBAG (1)",
        "kinds EQUALBAG (e:Sensor, e:Heat) USING IS_A",
        "kinds NOT SUPERBAG (e:Heat, e:Temp) USING IS_A",
        "bag SUPERBAG (0, 0.5) USING >",
        "kinds SUBBAG ('%', '%r') USING LIKE",
        "deep NOT SUPERBAG (1)",
        " ",
    };
    static const char *const unknowns[] = {
        "missing > 1",
        "nil = 1",
        "s > 1",
        "n = '30.5'",
        "n LIKE '%'",
        "on = 1",
        "n IN ('a')",
        "n / 0 > 1",
        "s + 1 = 2",
        "n",
        "n IS_A e:Air",
        "missing IS_A e:Air",
        "RELATED(n, e:in, e:hall)",
        "n SUPERBAG ()",
        "bag = 1",
        "a = a",
        "missing = 1 AND n > 1",
        "missing = 1 OR n < 1",
        "missing BETWEEN 1 AND 2",
    };
    ONTOLOGY *ontology = kbn_ontology_parse(plant, NULL);
    kbn_content *message = kbn_content_new();
    assert_true(kbn_content_read(message, "plant/1", json, strlen(json)));
    kbn_content_add_property(message, "unit", "C");
    kbn_content_add_property(message, "unit", "F");
    for (size_t i = 0; i < KBN_COUNT(truths) + KBN_COUNT(unknowns); i++) {
        bool truth = i < KBN_COUNT(truths);
        const char *text = truth ? truths[i] : unknowns[i - KBN_COUNT(truths)];
        KBN_AUTO_FREE char *negated = kbn_format("NOT (%s)", *text == ' ' ? "TRUE" : text);
        if (matches(text, ontology, message) != truth || matches(negated, ontology, message))
            fail_with("%s is not %s", text, truth ? "true" : "unknown");
    }
    static const char *const not_json[] = {"", "{\"n\": 1", "{\"n\": 1} x", "\xff\xd8", "{\"n\": NaN}"};
    for (size_t i = 0; i < KBN_COUNT(not_json); i++) {
        assert_false(kbn_content_read(message, "t", not_json[i], strlen(not_json[i])));
        assert_true(matches("topic = 't' AND n IS NULL", ontology, message));
    }
    assert_true(kbn_content_read(message, "t", "21.5", 4) && matches("payload > 21", ontology, message));
    kbn_content_free(message);
}

TEST(a_bad_filter_is_refused_with_its_column_and_cause) {
    static const char *const cases[][2] = {
        {"n > ", "column 5: expected a name or a value at the end"},
        {"\xc3\xa9 == 1", "column 4: expected a name or a value at \"= 1\"; write one ="},
        {"a = 1 && b = 2", "write AND"},
        {"a = NULL", "write IS NULL"},
        {"unit = \"C\"", "column 8: write a text in single quotes"},
        {"room <> \"Hall 2\"", "column 9: write a text in single quotes"},
        {"a = 'x", "column 5: this quote is never closed"},
        {"a > 'x'", "column 5: this is a text, where a number is needed"},
        {"a > 30C", "takes no unit"},
        {"a > 1e999", "column 5: this number is too large"},
        {"a + 1", "where a condition is needed"},
        {"a = e:Air", "test a term with IS_A"},
        {"a IS A e:Air", "IS_A, as one word"},
        {"a IS_A x:Air", "column 8: "},
        {"a IS_A e:Sensr", "e:Sensr"},
        {"a IN ()", "at least one value"},
        {"a LIKE 'x!' ESCAPE '!'", "ends in its escape"},
        {"a LIKE 'x' ESCAPE 'ab'", "one character"},
        {"a SUPERBAG (1) USING IS_A", "where a text is needed"},
        {"RELATED(a, e:in)", "expected ,"},
        {"(a = 1", "expected ) at the end"},
        {"((((((((((((((((((((((((((((((((((a))))))))))))))))))))))))))))))))))", "nested more than 32 deep"},
    };
    ONTOLOGY *ontology = kbn_ontology_parse(plant, NULL);
    for (size_t i = 0; i < KBN_COUNT(cases); i++) {
        kbn_error err;
        if (kbn_filter_parse(cases[i][0], ontology, &err))
            fail_with("accepted: %s", cases[i][0]);
        assert_contains(err.text, cases[i][1]);
    }
}

TEST(a_property_that_is_not_taken_as_a_text_is_named) {
    static const char *const cases[][2] = {
        {"prop.level > 3", "prop.level"},
        {"a = 1 AND 3 = prop.level", "prop.level"},
        {"prop.level NOT IN (1, 2)", "prop.level"},
        {"a > 2 * prop.level", "prop.level"},
        {"a OR prop.on", "prop.on"},
        {"prop.on", "prop.on"},
        {"topic SUPERBAG ('a')", "topic"},
        {"prop.level IN (3, '3') AND prop.a <> b AND topic LIKE 'a%' AND prop.b IS NULL", NULL},
        {"prop.type IS_A e:Air OR RELATED(prop.id, e:in, e:hall) OR props.level > -3 OR topics", NULL},
        {"", NULL},
    };
    ONTOLOGY *ontology = kbn_ontology_parse(plant, NULL);
    for (size_t i = 0; i < KBN_COUNT(cases); i++) {
        kbn_error err;
        kbn_filter *filter = parse(cases[i][0], ontology);
        if (kbn_filter_check_types(filter, &err) != !cases[i][1])
            fail_with("%s", cases[i][0]);
        if (cases[i][1])
            assert_contains(err.text, cases[i][1]);
        kbn_filter_free(filter);
    }
}

#define TERMS "e:Sensor", "e:Heat", "e:Air", "e:Flow", "e:Temp", "e:t1", "e:room", "e:Concept"
#define NUMBERS "-1", "0", "1", "2", "2.5", "3", "4", "5", "6", "9007199254740992", "9007199254740993"

static void add_test(kbn_random *r, kbn_buffer *out) {
    const char *field = PICK(r, "a", "b", "c", "d", "e.f"), *number = PICK(r, NUMBERS),
               *term = PICK(r, TERMS);
    switch (kbn_random_below(r, 12)) {
    case 0:
        kbn_buffer_printf(out, "%s %s %s", number, PICK(r, "<", ">=", "=", "<>"), field);
        break;
    case 1:
        kbn_buffer_printf(out, "%s BETWEEN %s AND %s", field, number, PICK(r, NUMBERS));
        break;
    case 2:
        kbn_buffer_printf(out, "%s %s '%s'", field, PICK(r, "=", "=", "<>", "LIKE"), term);
        break;
    case 3:
        kbn_buffer_printf(out, "%s IN (%s, '%s', %s)", field, number, PICK(r, TERMS), term);
        break;
    case 4:
    case 5:
        kbn_buffer_printf(out, "%s IS_A %s", field, term);
        break;
    case 6:
        kbn_buffer_printf(out, "%s %s %s", field, PICK(r, "SUBSUMES", "EQUIVALENT_TO"), term);
        break;
    case 7:
        kbn_buffer_printf(
            out, "%s%s", field,
            PICK(r, " IS NULL", " IS NOT NULL", "", " = FALSE", " > b", " + 1 > 2", " SUPERBAG (1)"));
        break;
    case 8:
        kbn_buffer_printf(out, "RELATED(%s, e:near, %s)", field, PICK(r, "e:hall", "e:room", "e:t1"));
        break;
    default:
        kbn_buffer_printf(out, "%s %s %s", field, PICK(r, "<", "<=", ">", ">=", "=", "="), number);
        break;
    }
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by `depth`. */
static void add_condition(kbn_random *r, int depth, kbn_buffer *out) {
    kbn_buffer_add_text(out, kbn_random_chance(r, 0.1) ? "NOT (" : "(");
    const char *word = PICK(r, " AND ", " AND ", " OR ");
    for (uint64_t left = depth ? 1 + kbn_random_below(r, 4) : 0; left; left--) {
        add_condition(r, (int)kbn_random_below(r, (uint64_t)depth), out);
        kbn_buffer_add_text(out, word);
    }
    add_test(r, out);
    kbn_buffer_add_char(out, ')');
}

static char *some_filter(kbn_random *r, uint64_t depths) {
    kbn_buffer text = {0};
    add_condition(r, (int)kbn_random_below(r, depths), &text);
    return kbn_buffer_take(&text);
}

static void read_some_message(kbn_random *r, kbn_content *message) {
    static const char *const starts[] = {"{\"a\":", ",\"b\":", ",\"c\":", ",\"d\":", ",\"e\":{\"f\":"};
    KBN_AUTO_BUFFER json = {0};
    for (size_t i = 0; i < KBN_COUNT(starts); i++)
        if (kbn_random_chance(r, 0.4))
            kbn_buffer_printf(&json, "%s\"%s\"", starts[i], PICK(r, TERMS, "http://e.example/Air", "other"));
        else
            kbn_buffer_printf(&json, "%s%s", starts[i], PICK(r, NUMBERS, "null", "true", "false", "[1]"));
    kbn_buffer_add_text(&json, "}}");
    require(kbn_content_read(message, "t", json.data, json.size));
}

enum { FILTERS = 1200, MANY_FILTERS = 4000 };

static size_t compare_with_scan(kbn_index *index, kbn_filter *const *filters, size_t count,
                                kbn_content *message, uint64_t seed) {
    const kbn_filter_numbers *found = kbn_index_match(index, message);
    size_t next = 0;
    for (uint32_t number = 0; number < count; number++) {
        bool listed = next < found->count && found->items[next] == number;
        next += listed;
        if (listed != (filters[number] && kbn_filter_matches(filters[number], message)))
            fail_with("seed %d: filter %u", (int)seed, number);
    }
    assert_int_equal(next, found->count);
    return next;
}

TEST(the_index_agrees_with_the_plain_evaluator_as_filters_come_and_go) {
    ONTOLOGY *ontology = kbn_ontology_parse(plant, NULL);
    kbn_content *message = kbn_content_new();
    size_t matched = 0;
    for (uint64_t seed = 1; seed <= 4; seed++) {
        kbn_random r = {seed};
        kbn_index *index = kbn_index_new(ontology);
        kbn_filter *filters[FILTERS] = {0};
        for (int step = 0; step < 5 * FILTERS; step++) {
            uint32_t number = (uint32_t)kbn_random_below(&r, FILTERS);
            if (filters[number] && step / FILTERS % 2) {
                kbn_index_remove(index, number);
                kbn_filter_free(filters[number]);
                filters[number] = NULL;
            } else if (!filters[number] && step / FILTERS % 2 == 0) {
                KBN_AUTO_FREE char *text = some_filter(&r, 4);
                kbn_filter *filter = parse(text, ontology);
                filters[kbn_index_add(index, filter)] = filter;
            }
            if (step % 50 == 0) {
                read_some_message(&r, message);
                matched += compare_with_scan(index, filters, FILTERS, message, seed);
            }
        }
        kbn_index_free(index);
        for (size_t i = 0; i < FILTERS; i++)
            kbn_filter_free(filters[i]);
    }
    assert_true(matched > 10000);
    kbn_content_free(message);
}

/* Most tests are ranges. With one field, they are enough for a node to branch on them. */
static char *some_conjunction(kbn_random *r, uint64_t fields) {
    kbn_buffer text = {0};
    for (uint64_t left = 1 + kbn_random_below(r, 5); left; left--) {
        const char *test = PICK(r, "<", "<=", ">", ">=", ">", ">", "=");
        kbn_buffer_printf(&text, "f%d ", (int)kbn_random_below(r, fields));
        if (kbn_random_chance(r, 0.05))
            kbn_buffer_add_text(&text, PICK(r, "IS NULL", "IS NOT NULL", "<> 3", "= 'x'", "= TRUE"));
        else
            kbn_buffer_printf(&text, "%s %d", test, (int)kbn_random_below(r, 40) - 20);
        kbn_buffer_add_text(&text, left > 1 ? " AND " : "");
    }
    return kbn_buffer_take(&text);
}

static void read_flat_message(kbn_random *r, uint64_t fields, kbn_content *message) {
    KBN_AUTO_BUFFER json = {0};
    for (int field = 0; field < (int)fields; field++) {
        kbn_buffer_printf(&json, "%c\"f%d\":", field ? ',' : '{', field);
        if (kbn_random_chance(r, 0.2))
            kbn_buffer_add_text(&json, PICK(r, "null", "null", "true", "\"x\"", "\"y\"", "0.5", "1e999"));
        else
            kbn_buffer_printf(&json, "%d", (int)kbn_random_below(r, 44) - 22);
    }
    kbn_buffer_add_char(&json, '}');
    require(kbn_content_read(message, "t", json.data, json.size));
}

/* A node gets its range table only after many searches without a change. */
TEST(gates_and_range_tables_hide_no_match) {
    enum { ROUNDS = 4, MESSAGES = 150 };
    static const uint64_t field_counts[] = {1, 3, 12};
    ONTOLOGY *ontology = kbn_ontology_parse(plant, NULL);
    kbn_content *message = kbn_content_new();
    for (uint64_t seed = 1; seed <= KBN_COUNT(field_counts); seed++) {
        kbn_random r = {seed};
        kbn_index *index = kbn_index_new(ontology);
        kbn_filter *filters[MANY_FILTERS] = {0};
        size_t matched = 0, count = 0;
        for (int round = 0; round < ROUNDS; round++) {
            for (; round % 2 == 0 && count < MANY_FILTERS; count++) {
                KBN_AUTO_FREE char *text = some_conjunction(&r, field_counts[seed - 1]);
                kbn_filter *filter = parse(text, ontology);
                filters[kbn_index_add(index, filter)] = filter;
            }
            for (uint32_t number = 0; round % 2 && number < MANY_FILTERS; number++) {
                if (kbn_random_chance(&r, 0.1)) {
                    kbn_index_remove(index, number);
                    kbn_filter_free(filters[number]);
                    filters[number] = NULL;
                    count--;
                }
            }
            for (int i = 0; i < MESSAGES; i++) {
                read_flat_message(&r, field_counts[seed - 1], message);
                matched += compare_with_scan(index, filters, MANY_FILTERS, message, seed);
            }
        }
        require(matched > (size_t)ROUNDS * MESSAGES);
        kbn_index_free(index);
        for (size_t i = 0; i < MANY_FILTERS; i++)
            kbn_filter_free(filters[i]);
    }
    kbn_content_free(message);
}

TEST(covering_finds_what_a_person_would) {
    static const struct {
        const char *wide, *narrow;
        bool by_syntax;
    } cases[] = {
        {"n > 1", "n BETWEEN 2 AND 3 AND s = 'x'", true},
        {"NOT n <= 1", "3 < n", true},
        {"s IN ('a', 'b')", "s = 'a'", true},
        {"s IS NOT NULL", "s = 'a' OR s > 1", true},
        {"s LIKE 'a%'", "n = 1 AND s LIKE 'a%'", true},
        {"", "n = 1", true},
        {"t IS_A e:Sensor", "t IS_A e:Air AND n > 30", false},
        {"t IS_A e:Temp", "t = 'e:t1'", false},
        {"t SUBSUMES e:t1", "t SUBSUMES e:Air AND n = 1", false},
    };
    ONTOLOGY *ontology = kbn_ontology_parse(plant, NULL);
    for (size_t i = 0; i < KBN_COUNT(cases); i++) {
        kbn_filter *pair[] = {parse(cases[i].narrow, ontology), parse(cases[i].wide, ontology)};
        size_t with[2], without[2];
        kbn_filters_cover((const kbn_filter *const *)pair, 2, true, with);
        kbn_filters_cover((const kbn_filter *const *)pair, 2, false, without);
        if (with[0] != 1 || with[1] != 1 || without[0] != cases[i].by_syntax)
            fail_with("%s over %s", cases[i].wide, cases[i].narrow);
        kbn_filter_free(pair[0]);
        kbn_filter_free(pair[1]);
    }
}

/* Covering by syntax alone is judged under another ontology. */
TEST(covering_is_sound) {
    enum { COUNT = 30 };
    ONTOLOGY *own = kbn_ontology_parse(plant, NULL);
    ONTOLOGY *other = kbn_ontology_parse(upside_down, NULL);
    kbn_content *message = kbn_content_new();
    size_t tried = 0;
    for (uint64_t seed = 1; seed <= 120; seed++) {
        kbn_random r = {seed};
        kbn_filter *filters[COUNT], *judged[COUNT];
        size_t coverers[COUNT];
        for (size_t i = 0; i < COUNT; i++) {
            KBN_AUTO_FREE char *text = some_filter(&r, 2 + seed % 3);
            filters[i] = parse(text, own);
            judged[i] = parse(text, seed % 2 ? own : other);
        }
        kbn_filters_cover((const kbn_filter *const *)filters, COUNT, seed % 2, coverers);
        for (int round = 0; round < 100; round++) {
            read_some_message(&r, message);
            for (size_t i = 0; i < COUNT; i++) {
                bool telling = coverers[i] != i && kbn_filter_matches(judged[i], message);
                tried += telling;
                if (coverers[coverers[i]] != coverers[i] ||
                    (telling && !kbn_filter_matches(judged[coverers[i]], message)))
                    fail_with("seed %d: %zu does not cover %zu", (int)seed, coverers[i], i);
            }
        }
        for (size_t i = 0; i < COUNT; i++) {
            kbn_filter_free(filters[i]);
            kbn_filter_free(judged[i]);
        }
    }
    assert_true(tried > 1000);
    kbn_content_free(message);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_test_is_true_false_or_unknown),
        cmocka_unit_test(a_bad_filter_is_refused_with_its_column_and_cause),
        cmocka_unit_test(a_property_that_is_not_taken_as_a_text_is_named),
        cmocka_unit_test(the_index_agrees_with_the_plain_evaluator_as_filters_come_and_go),
        cmocka_unit_test(gates_and_range_tables_hide_no_match),
        cmocka_unit_test(covering_finds_what_a_person_would),
        cmocka_unit_test(covering_is_sound),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
