/* The flows with their rates, and where a message would go. */
#include "kbn/base/text.h"
#include "listing.h"
#include "pages.h"
#include "typed.h"

static bool build_if_quick(kbn_panel *panel) {
    return kbn_reader_flows_are_quick(panel->reader) && panel->kind->build(panel, NULL);
}

/* ---- Flows ---- */

enum {
    HEALTH,
    NAME,
    FROM,
    TO,
    TOPICS,
    SENT,
    RECEIVED,
    SENT_BYTES,
    RECEIVED_BYTES,
    TOO_OLD,
    EXCEPT,
    STRIP_PREFIX,
    ADD_PREFIX,
    SERVICE,
    TROUBLE
};
static const kbn_listing_column flow_columns[] = {
    {.name = "health", .title = "State", .type = KBN_CELL_RANKED},
    {.name = "name", .title = "Flow", .type = KBN_CELL_TEXT},
    {.name = "from", .title = "From", .type = KBN_CELL_TEXT},
    {.name = "to", .title = "To", .type = KBN_CELL_TEXT},
    {.name = "topics", .title = "Topics", .type = KBN_CELL_TEXT},
    {.name = "sent_per_s", .title = "Sent", .type = KBN_CELL_NUMBER, .unit = "msg/s"},
    {.name = "received_per_s", .title = "Received", .type = KBN_CELL_NUMBER, .unit = "msg/s"},
    {.name = "sent_kb_per_s", .title = "Sent", .type = KBN_CELL_NUMBER, .unit = "kB/s"},
    {.name = "received_kb_per_s", .title = "Received", .type = KBN_CELL_NUMBER, .unit = "kB/s"},
    {.name = "too_old", .title = "Too old", .type = KBN_CELL_NUMBER},
    {.name = "except", .shown = true},
    {.name = "strip_prefix", .shown = true},
    {.name = "add_prefix", .shown = true},
    {.name = "service", .shown = true},
    {.name = "trouble", .shown = true},
};

typedef struct {
    const kbn_visible_flow *flow;
    const char *topics, *except, *service;
} flow_row;

static const char *joined(const kbn_strings *items, kbn_arena *arena) {
    KBN_AUTO_BUFFER text = {0};
    KBN_EACH (item, *items)
        kbn_buffer_printf(&text, "%s%s", text.size ? ", " : "", *item);
    return kbn_arena_strdup(arena, text.data);
}

/* It names only what differs from the defaults. */
static const char *service_in_words(kbn_flow_service service, kbn_arena *arena) {
    KBN_AUTO(kbn_strings_free) kbn_strings words = {0};
    if (service.priority != KBN_PRIORITY_NORMAL)
        KBN_APPEND(words, kbn_format("%s priority", kbn_priority_names[service.priority]));
    if (service.max_age_ms != KBN_ANY_AGE)
        KBN_APPEND(words, kbn_format("max age %s", kbn_duration_format(service.max_age_ms).text));
    if (service.redundant)
        kbn_strings_add(&words, "redundant");
    if (!service.metered)
        kbn_strings_add(&words, "no metered links");
    return joined(&words, arena);
}

static void read_rate(const kbn_visible_flow *flow, kbn_flow_counter counter, double scale,
                      kbn_value *value) {
    if (flow->has_rate[counter])
        kbn_cell_number(value, kbn_milli_from_double(flow->rates[counter] * scale));
}

static void read_flow(void *context, const void *item, size_t column, kbn_value *value) {
    (void)context;
    const flow_row *row = item;
    const kbn_visible_flow *flow = row->flow;
    const char *const texts[] = {[NAME] = flow->name,
                                 [FROM] = flow->from.text,
                                 [TO] = flow->to.text,
                                 [TOPICS] = row->topics,
                                 [EXCEPT] = row->except,
                                 [STRIP_PREFIX] = flow->strip_prefix,
                                 [ADD_PREFIX] = flow->add_prefix,
                                 [SERVICE] = row->service,
                                 [TROUBLE] = flow->trouble};
    if (column == HEALTH)
        kbn_cell_ranked(value, kbn_health_names[flow->health], flow->health);
    else if (column == SENT || column == RECEIVED)
        read_rate(flow, column == SENT ? KBN_FLOW_SENT : KBN_FLOW_RECEIVED, 1, value);
    else if (column == SENT_BYTES || column == RECEIVED_BYTES)
        read_rate(flow, column == SENT_BYTES ? KBN_FLOW_SENT_BYTES : KBN_FLOW_RECEIVED_BYTES, 0.001, value);
    else if (column == TOO_OLD)
        kbn_cell_number(value, flow->counts[KBN_FLOW_TOO_OLD] * 1000);
    else
        kbn_cell_text(value, texts[column]);
}

static bool build_flows(kbn_panel *panel, kbn_error *err) {
    if (!kbn_take_name(panel->reader, &panel->options, "broker", KBN_NAME_OF_BROKER, err))
        return false;
    kbn_listing_spec spec = {.row_name = "flow",
                             .page = "flows",
                             .columns = flow_columns,
                             .column_count = KBN_COUNT(flow_columns),
                             .default_sort = "health",
                             .read = read_flow};
    kbn_listing *listing = kbn_listing_start(panel, &spec, err);
    if (!listing)
        return false;
    const char *broker = kbn_fields_get(&panel->options, "broker");
    kbn_set_text(panel->view, "broker", broker);
    KBN_AUTO(kbn_visible_flows_free) kbn_visible_flows flows = kbn_reader_flows(panel->reader, broker);
    KBN_EACH (flow, flows) {
        flow_row *row = kbn_arena_alloc(&panel->arena, 1, sizeof *row);
        *row = (flow_row){.flow = flow,
                          .topics = joined(&flow->topics, &panel->arena),
                          .except = joined(&flow->except, &panel->arena),
                          .service = service_in_words(flow->service, &panel->arena)};
        kbn_listing_offer(listing, row);
    }
    return kbn_listing_finish(listing);
}

const kbn_panel_kind kbn_flows_panel = {.name = "flows",
                                        .build = build_flows,
                                        .isolated = true,
                                        .try_on_loop = build_if_quick,
                                        .cache_ms = KBN_LIVE_CACHE_MS};

/* ---- Where a message would go ---- */

static const kbn_listing_column delivery_columns[] = {
    {.name = "outcome", .title = "Outcome", .type = KBN_CELL_TEXT},
    {.name = "from", .title = "From", .type = KBN_CELL_TEXT},
    {.name = "to", .title = "To", .type = KBN_CELL_TEXT},
    {.name = "topic", .title = "Topic", .type = KBN_CELL_TEXT},
    {.name = "arrives_as", .title = "Arrives as", .type = KBN_CELL_TEXT},
    {.name = "flow", .title = "Flow", .type = KBN_CELL_TEXT},
    {.name = "via", .title = "Via", .type = KBN_CELL_TEXT},
    {.name = "except", .shown = true},
    {.name = "priority", .shown = true},
    {.name = "max_age", .shown = true},
    {.name = "why_not", .shown = true},
};

static void read_delivery(void *context, const void *item, size_t column, kbn_value *value) {
    (void)context;
    const kbn_flow_outcome *row = item;
    const char *const texts[] = {row->why_not ? "stays" : "arrives",
                                 row->from,
                                 row->to,
                                 row->topic,
                                 row->arrives_as,
                                 row->flow,
                                 row->via,
                                 row->except,
                                 row->priority,
                                 row->max_age,
                                 row->why_not};
    kbn_cell_text(value, texts[column]);
}

static bool build_deliveries(kbn_panel *panel, kbn_error *err) {
    kbn_fields *options = &panel->options;
    KBN_AUTO(kbn_flow_outcomes_free) kbn_flow_outcomes deliveries = {0};
    if (!kbn_take_name(panel->reader, options, "from", KBN_NAME_OF_BROKER, err) ||
        !kbn_take_name(panel->reader, options, "to", KBN_NAME_OF_BROKER, err) ||
        !kbn_reader_find_deliveries(panel->reader, kbn_fields_get(options, "from"),
                                    kbn_fields_get(options, "to"), kbn_fields_get(options, "topic"),
                                    &deliveries, err))
        return false;
    kbn_listing_spec spec = {.row_name = "delivery",
                             .page = "deliveries",
                             .columns = delivery_columns,
                             .column_count = KBN_COUNT(delivery_columns),
                             .default_sort = "outcome",
                             .read = read_delivery};
    kbn_listing *listing = kbn_listing_start(panel, &spec, err);
    if (!listing)
        return false;
    kbn_set_text(panel->view, "title", "Answer");
    KBN_EACH (delivery, deliveries)
        kbn_listing_offer(listing, delivery);
    return kbn_listing_finish(listing);
}

static bool build_question(kbn_panel *panel, kbn_error *err) {
    (void)err;
    kbn_panel_copy_options(panel, (const char *[]){"from", "to", "topic", NULL});
    kbn_set_text(panel->view, "page", panel->request->path + 1);
    kbn_add_broker_choices(panel);
    return true;
}

static const kbn_panel_kind question_panel = {.name = "flow-question", .build = build_question};
static const kbn_panel_kind deliveries_panel = {.name = "deliveries",
                                                .build = build_deliveries,
                                                .isolated = true,
                                                .try_on_loop = build_if_quick,
                                                .cache_ms = KBN_LIVE_CACHE_MS};

static bool add_question(kbn_request *request, kbn_error *err) {
    (void)err;
    if (kbn_reader_sees_routers(&request->reader))
        kbn_page_add(request, &question_panel);
    return true;
}

const kbn_page kbn_flows_page = {.title = "Flows", .subject = &kbn_flows_panel, .add_more = add_question};
const kbn_page kbn_deliveries_page = {
    .title = "Where it would go", .subject = &deliveries_panel, .form = &question_panel};
