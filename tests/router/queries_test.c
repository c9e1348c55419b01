/* One router's queries, on a virtual clock. */
#include <inttypes.h>
#include <jansson.h>
#include <string.h>

#include "semantic/modules.h"
#include "testing.h"

#define START_MS INT64_C(1700000000000)
#define ONTOLOGY "@prefix : <x:> . :Probe <" KBN_RDFS_NS "subClassOf> :Sensor . :a :limit 5 ."
#define SUM_EACH(window) "SELECT (SUM(?v) AS ?s) FROM STREAM :s [RANGE " window "] { ?m field:v ?v }"
#define EACH_VALUE "SELECT ?v FROM STREAM :s [RANGE 1m] { ?m field:v ?v }"
#define PRODUCT                                                                                              \
    "SELECT (COUNT(*) AS ?n) FROM STREAM :s [RANGE 1h STEP 100ms] { ?a field:v ?b . ?c field:v ?d }"

typedef struct {
    kbn_mesh *mesh;
    kbn_ontology *ontology;
    kbn_spool *log;
    kbn_router_context context;
    kbn_core *core;
    kbn_semantic *semantic;
    kbn_strings interest;
    bool interest_changed;
    int64_t wake_ms;
    KBN_ARRAY(kbn_delivery_id) unanswered;
    kbn_buffer
        results;       /* of o/q: each as its time in ms from the start, ~ if partial, and its first column */
    kbn_buffer status; /* of o/q */
    int others;        /* results and matches of other subscriptions */
} rig;

/* ---- The rig is the broker adapter too, and answers at once. ---- */

static void on_publish(void *context, kbn_broker_delivery delivery, const kbn_message *message) {
    rig *r = context;
    KBN_APPEND(r->unanswered, delivery.id);
    if (strcmp(message->topic, "kbn/match/o/q") != 0) {
        r->others++;
        return;
    }
    json_auto_t *result = json_loadb(message->payload, message->payload_size, 0, NULL);
    json_t *time = json_object_get(result, "time"), *rows = json_object_get(result, "rows");
    kbn_buffer_printf(&r->results, "%" PRId64 "%s",
                      (int64_t)json_integer_value(time ? time : json_object_get(result, "close")) - START_MS,
                      message->properties_size ? "~" : "");
    for (size_t i = 0; i < json_array_size(rows); i++) {
        json_t *cell = json_object_iter_value(json_object_iter(json_array_get(rows, i)));
        kbn_buffer_printf(&r->results, "=%s", json_string_value(json_object_get(cell, "value")));
    }
    kbn_buffer_add_char(&r->results, ' ');
}

static bool on_status(void *context, const char *name, const char *json) {
    rig *r = context;
    if (strcmp(name, "o/q") == 0) {
        kbn_buffer_truncate(&r->status, 0);
        kbn_buffer_add_text(&r->status, json);
    }
    return true;
}

static void on_interest(void *context, const kbn_strings *filters) {
    rig *r = context;
    kbn_strings_set(&r->interest, filters);
    r->interest_changed = true;
}

static void on_ack(void *context, kbn_ack_token token) {
    (void)context, (void)token;
}

static kbn_broker_problems no_problems(void *context) {
    (void)context;
    return (kbn_broker_problems){0};
}

static bool is_ready(const void *context) {
    (void)context;
    return true;
}

static bool has_room(const void *context, kbn_broker_delivery delivery) {
    (void)delivery;
    return ((const rig *)context)->unanswered.count < 100;
}

/* ---- Running it ---- */

static void configure(rig *r, const char *settings, const char *ontology) {
    rig old = *r;
    KBN_AUTO(kbn_problems_free) kbn_problems problems = {0};
    KBN_AUTO_FREE char *text =
        kbn_format("[broker a]\nhost = a\nurl = mqtt://a\n[mapping timed]\ntime = {at}\n"
                   "[knowledge]\nsubscribable = #\n%s\n",
                   settings);
    r->mesh = kbn_mesh_load(scratch_file("mesh.conf", text), NULL, &problems);
    r->ontology = kbn_ontology_parse(ontology, NULL);
    require(!problems.count && r->ontology);
    r->context.mesh = r->mesh;
    if (r->core) {
        kbn_core_configure(r->core);
        kbn_semantic_configure(r->semantic, r->ontology);
    }
    kbn_mesh_free(old.mesh);
    kbn_ontology_free(old.ontology);
}

static void turn(rig *r) {
    kbn_core_commit commit = kbn_core_prepare_commit(r->core);
    kbn_core_finish_commit(r->core, &commit);
    r->wake_ms = kbn_core_step(r->core);
    if (r->interest_changed)
        kbn_core_on_subscribed(r->core, &r->interest, true);
    r->interest_changed = false;
    KBN_EACH (id, r->unanswered) {
        kbn_core_on_delivered(r->core, *id, KBN_DELIVERY_OK, NULL);
        r->wake_ms = r->context.now.steady_ms;
    }
    r->unanswered.count = 0;
}

/* It steps only when the core asks, so a missed wake-up shows. */
static void run(rig *r, int64_t duration_ms) {
    turn(r);
    for (int64_t end_ms = r->context.now.steady_ms + duration_ms;
         r->wake_ms <= end_ms || r->context.now.steady_ms < end_ms; turn(r)) {
        int64_t gap_ms = KBN_MAX(0, KBN_MIN(r->wake_ms, end_ms) - r->context.now.steady_ms);
        r->context.now = (kbn_instant){r->context.now.steady_ms + gap_ms, r->context.now.wall_ms + gap_ms};
    }
}

static void ask(rig *r, const char *name, const char *topic, const char *query) {
    KBN_AUTO_BUFFER json = {0};
    kbn_buffer_printf(&json, "{\"topic\": \"%s\", \"query\": ", topic);
    kbn_buffer_add_json(&json, query);
    kbn_buffer_add_char(&json, '}');
    kbn_semantic_on_request(
        r->semantic, name,
        &(kbn_message){.topic = name, .payload = json.data, .payload_size = json.size, .retain = true});
    run(r, 100);
}

/* The query begins at START_MS + 100, and the clock then stands at 200. */
static void start(rig *r, const char *settings, const char *topic, const char *query) {
    static const kbn_broker_ops ops = {.set_interest = on_interest,
                                       .ack_through = on_ack,
                                       .problems = no_problems,
                                       .is_ready = is_ready,
                                       .has_room = has_room,
                                       .publish = on_publish,
                                       .publish_status = on_status};
    kbn_broker_adapter broker = {.ops = &ops, .self = r};
    *r = (rig){.log = kbn_spool_open(NULL, 0, NULL), .context.now = {.steady_ms = 1000, .wall_ms = START_MS}};
    configure(r, settings, ONTOLOGY);
    r->core = kbn_core_new(
        &(kbn_core_options){.context = &r->context, .site = "a", .log = r->log, .broker = broker});
    r->semantic = kbn_semantic_new(&r->context, r->core, broker);
    require(kbn_core_start(r->core, NULL));
    kbn_semantic_configure(r->semantic, r->ontology);
    kbn_core_on_broker_up(r->core, (kbn_broker_caps){0}, false, KBN_MARKER_CURRENT);
    run(r, 100);
    ask(r, "o/q", topic, query);
}

static void finish(rig *r) {
    kbn_semantic_free(r->semantic);
    kbn_core_free(r->core);
    kbn_strings_free(&r->interest);
    free(r->unanswered.items);
    kbn_spool_close(r->log);
    kbn_mesh_free(r->mesh);
    kbn_ontology_free(r->ontology);
    kbn_buffer_free(&r->results);
    kbn_buffer_free(&r->status);
}

static void say(rig *r, const char *topic, const char *payload) {
    kbn_core_on_message(
        r->core,
        &(kbn_message){.topic = topic, .payload = payload, .payload_size = strlen(payload), .qos = 1},
        (kbn_broker_arrival){0});
}

static void say_at(rig *r, int value, int64_t time_ms) {
    KBN_AUTO_FREE char *json = kbn_format("{\"v\": %d, \"at\": %" PRId64 "}", value, START_MS + time_ms);
    say(r, "timed", json);
}

static void say_values(rig *r, int count) {
    for (int i = 0; i < count; i++) {
        KBN_AUTO_FREE char *json = kbn_format("{\"v\": %d}", i);
        say(r, "t", json);
    }
}

static void say_array(rig *r, int count) {
    KBN_AUTO_BUFFER json = {0};
    for (int i = 0; i < count; i++)
        kbn_buffer_printf(&json, "%s%d", i ? "," : "{\"v\": [", i);
    kbn_buffer_add_text(&json, "]}");
    say(r, "t", json.data);
}

static void expect(rig *r, int64_t duration_ms, const char *results) {
    run(r, duration_ms);
    assert_string_equal(kbn_buffer_text(&r->results), results);
    kbn_buffer_truncate(&r->results, 0);
}

static const kbn_subscription *first_query(const rig *r) {
    return kbn_query_scheduler_all(r->semantic->queries)->items[0];
}

static int64_t stopped_queries(const rig *r) {
    KBN_AUTO(kbn_router_status_free) kbn_router_status status = kbn_core_status(r->core);
    kbn_semantic_add_status(r->semantic, &status);
    return status.counters[KBN_ROUTER_STOPPED_QUERIES];
}

TEST(windows_close_by_the_clock) {
    rig r;
    start(&r, "", "t", SUM_EACH("2s STEP 1s"));
    assert_string_equal(r.status.data, "{\"state\":\"active\",\"pending_sites\":[]}");
    say(&r, "t", "{\"v\": 3}");
    say(&r, "other", "{\"v\": 100}");
    expect(&r, 799, "");
    expect(&r, 1, "1000~=3 ");
    say(&r, "t", "{\"v\": 3}");
    expect(&r, 3000, "2000~=6 3000=3 4000=0 ");
    finish(&r);
}

TEST(a_match_comes_at_once_by_the_schema_and_the_background) {
    rig r;
    start(&r, "", "t",
          "SELECT ?v FROM STREAM :s [RANGE 1m] { ?x a :Sensor; :v ?v; :limit ?l FILTER(?v > ?l) }");
    say(&r, "t", ":a a :Probe; :v 4, 6 . :b a :Probe; :v 7 .");
    expect(&r, 0, "200=6 ");
    finish(&r);
}

TEST(stated_times_are_put_in_order_and_the_rest_is_counted) {
    rig r;
    start(&r, "", "timed", SUM_EACH("1s TUMBLING"));
    expect(&r, 2300, "-1000~=0 0~=0 ");
    say_at(&r, 1, 1500);
    say_at(&r, 2, 900);
    say_at(&r, 4, 86400000);
    say_at(&r, 8, -5000);
    expect(&r, 2500, "1000~=2 2000=1 3000=4 ");
    assert_contains(r.status.data,
                    "\"unreadable\":0,\"late\":1,\"problem\":\"timed: its time is 2023-11-14T22:13:15");
    say(&r, "timed", "{");
    say(&r, "timed", "");
    run(&r, 1000);
    assert_contains(r.status.data, "\"unreadable\":1,\"late\":1,\"problem\":\"timed: it is not JSON");
    finish(&r);
}

TEST(a_step_of_the_clock_neither_floods_nor_stalls) {
    rig r;
    start(&r, "", "t", SUM_EACH("1s TUMBLING"));
    say(&r, "t", "{\"v\": 3}");
    run(&r, 0);
    r.context.now.wall_ms += 3600000;
    expect(&r, 800, "1000~=3 2000=0 3000=0 4000=0 3601000=0 ");
    r.context.now.wall_ms -= 3600000 - 1;
    say(&r, "t", "{\"v\": 4}");
    expect(&r, 999, "2000~=4 ");
    finish(&r);
}

TEST(a_reload_keeps_the_windows_unless_the_ontology_changes) {
    rig r;
    start(&r, "", "t", SUM_EACH("1m STEP 1s"));
    say(&r, "t", "{\"v\": 3}");
    run(&r, 0);
    configure(&r, "channels = off", "# A comment\n" ONTOLOGY);
    expect(&r, 800, "1000~=3 ");
    configure(&r, "", ONTOLOGY " :a :limit 6 .");
    expect(&r, 1000, "2000~=0 ");
    configure(&r, "", "");
    assert_contains(r.status.data, "refused\",\"error\":\"query: line 1, column 36: the prefix of :s is not");
    expect(&r, 2000, "");
    finish(&r);
}

TEST(a_burst_is_worked_off_in_slices_with_the_same_result) {
    rig r;
    start(&r, "", "t", SUM_EACH("1s TUMBLING"));
    run(&r, 790);
    say_values(&r, 5000);
    expect(&r, 10, "");
    expect(&r, 900, "1000~=12497500 ");
    finish(&r);
}

TEST(a_burst_that_waits_for_its_lateness_is_not_one_piece_of_work) {
    rig r;
    start(&r, "", "#",
          "ASK FROM STREAM :s [RANGE 1m TUMBLING] { ?a field:v ?b . ?c field:v ?d FILTER(?b + ?d < 0) }");
    say_values(&r, 1500);
    expect(&r, 45000, "40000~ ");
    assert_contains(r.status.data, "active");
    assert_true(first_query(&r)->steps > KBN_QUERY_STEPS);
    finish(&r);
}

TEST(a_query_that_passes_a_bound_stops_alone) {
    static const struct {
        const char *settings, *query, *cause;
        int messages;
    } cases[] = {
        {"query_memory = 1MiB", PRODUCT, "memory bound of 1 MiB", 200},
        {"", "ASK FROM STREAM :s [RANGE 1m] { ?m field:topic ?t . ?m field:v ?a, ?b FILTER(?a + ?b < 0) }",
         "2000000 steps", 0},
        {"", "SELECT * FROM STREAM :s [RANGE 1s TUMBLING] { ?a field:v ?b . ?c field:v ?d }",
         "a result is over", 200},
    };
    for (size_t i = 0; i < KBN_COUNT(cases); i++) {
        rig r;
        start(&r, cases[i].settings, "t", cases[i].query);
        ask(&r, "o/light", "u", EACH_VALUE);
        say_values(&r, cases[i].messages);
        if (!cases[i].messages)
            say_array(&r, 2000);
        run(&r, 2000);
        assert_contains(r.status.data, "{\"state\":\"stopped\",\"error\":");
        assert_contains(r.status.data, cases[i].cause);
        assert_int_equal(stopped_queries(&r), 1);
        assert_int_equal(
            kbn_site_tables_get(r.semantic->tables, r.semantic->env.sites->self).table->filters.count, 1);
        say(&r, "u", "{\"v\": 1}");
        run(&r, 0);
        assert_int_equal(r.others, 1);

        kbn_semantic_on_requests_replaying(r.semantic);
        ask(&r, "o/q", "t", cases[i].query);
        assert_int_equal(stopped_queries(&r), 1);
        if (i % 2)
            ask(&r, "o/q", "t", cases[i].query);
        else
            configure(&r, cases[i].settings, ONTOLOGY);
        run(&r, 100);
        assert_contains(r.status.data, "active");
        assert_int_equal(stopped_queries(&r), 0);
        finish(&r);
    }
}

TEST(a_heavy_query_lags_behind_a_light_one_until_it_is_stopped) {
    rig r;
    start(&r, "", "t", "SELECT (COUNT(*) AS ?n) FROM STREAM :s [RANGE 1h] { ?a field:v ?b . ?c field:v ?d }");
    ask(&r, "o/light", "t", EACH_VALUE);
    say_values(&r, 300);
    run(&r, 100);
    assert_int_equal(r.others, 300);
    assert_contains(r.status.data, "active");
    r.context.now.steady_ms += KBN_QUERY_QUEUE_MS;
    kbn_query_offer(first_query(&r)->query, &(kbn_message){.topic = "t", .payload = "1", .payload_size = 1},
                    r.context.now);
    run(&r, 100);
    assert_contains(r.status.data, "60 s behind");
    finish(&r);
}

TEST(a_site_runs_only_so_many_queries) {
    rig r;
    start(&r, "max_queries = 1", "t", "nonsense");
    ask(&r, "o/first", "t", EACH_VALUE);
    ask(&r, "o/q", "t", EACH_VALUE);
    assert_contains(r.status.data,
                    "query: a site may have at most 1; end others first, or raise max_queries");
    say_values(&r, 1);
    expect(&r, 0, "");
    assert_int_equal(r.others, 1);
    configure(&r, "max_queries = 0", ONTOLOGY);
    assert_int_equal(kbn_table_count(&r.semantic->set.by_name), 0);
    finish(&r);
}

TEST(a_term_that_seems_mistyped_is_named_in_the_status) {
    static const struct {
        const char *pattern, *meant; /* NULL for no warning */
    } cases[] = {
        {"?m a :Sensor; :celsius ?v; field:value ?w", NULL},
        {"?m :humidity ?v", NULL},
        {"?m :limit2 ?v", NULL},
        {"?m <http://example.org/limit> ?v", NULL},
        {"?m a :Senser", "x:Sensor"},
        {"?m :humidity ?v; :celcius ?w", "x:celsius"},
        {"?m field:type ?v FILTER(?v = :probe)", "x:Probe"},
        {"?m <https://www.w3.org/2000/01/rdf-schema#subClassOf> ?v", KBN_RDFS_NS "subClassOf"},
    };
    for (size_t i = 0; i < KBN_COUNT(cases); i++) {
        rig r;
        KBN_AUTO_FREE char *query = kbn_format("ASK FROM STREAM :s [RANGE 1m] { %s }", cases[i].pattern);
        KBN_AUTO_FREE char *want =
            cases[i].meant ? kbn_format("did you mean <%s>?\"}", cases[i].meant) : kbn_strdup("[]}");
        start(&r, "[mapping t]\ntriples = :celsius {v}", "t", query);
        assert_contains(r.status.data, "\"active\"");
        assert_contains(r.status.data, want);
        finish(&r);
    }
}

TEST(a_reload_that_makes_the_term_known_ends_the_warning) {
    rig r;
    start(&r, "", "t", "ASK FROM STREAM :s [RANGE 1m] { ?m :limits ?v }");
    assert_contains(r.status.data, "\"warning\":\"unknown term <x:limits>; did you mean <x:limit>?\"");
    configure(&r, "[mapping t]\ntriples = :limits {v}", ONTOLOGY);
    run(&r, 100);
    assert_string_equal(r.status.data, "{\"state\":\"active\",\"pending_sites\":[]}");
    ask(&r, "o/q", "t", "ASK FROM STREAM :s [RANGE 1m] { ?m :limit ?v FILTER(?w) }");
    assert_contains(r.status.data, "\"warning\":\"nothing gives ?w a value\"");
    finish(&r);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(windows_close_by_the_clock),
        cmocka_unit_test(a_match_comes_at_once_by_the_schema_and_the_background),
        cmocka_unit_test(stated_times_are_put_in_order_and_the_rest_is_counted),
        cmocka_unit_test(a_step_of_the_clock_neither_floods_nor_stalls),
        cmocka_unit_test(a_reload_keeps_the_windows_unless_the_ontology_changes),
        cmocka_unit_test(a_burst_is_worked_off_in_slices_with_the_same_result),
        cmocka_unit_test(a_burst_that_waits_for_its_lateness_is_not_one_piece_of_work),
        cmocka_unit_test(a_query_that_passes_a_bound_stops_alone),
        cmocka_unit_test(a_heavy_query_lags_behind_a_light_one_until_it_is_stopped),
        cmocka_unit_test(a_site_runs_only_so_many_queries),
        cmocka_unit_test(a_term_that_seems_mistyped_is_named_in_the_status),
        cmocka_unit_test(a_reload_that_makes_the_term_known_ends_the_warning),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
