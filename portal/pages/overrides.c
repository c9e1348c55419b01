/* The table of silences, drains and pins, and the form that makes one, each with its effect. */
#include "kbn/base/text.h"
#include "listing.h"
#include "override_form.h"
#include "pages.h"
#include "reader/effects.h"
#include "reader/names.h"
#include "versions.h"

static const kbn_listing_column override_columns[] = {
    {.name = "kind", .title = "Kind", .type = KBN_CELL_TEXT},
    {.name = "from", .title = "Subject", .type = KBN_CELL_TEXT},
    {.name = "to", .shown = true},
    {.name = "name", .shown = true},
    {.name = "rule", .shown = true},
    {.name = "next", .shown = true},
    {.name = "about", .shown = true},
    {.name = "who", .title = "By", .type = KBN_CELL_TEXT},
    {.name = "comment", .title = "Why", .type = KBN_CELL_TEXT},
    {.name = "until", .title = "Ends in", .type = KBN_CELL_TIME},
};

static void read_override(void *context, const void *item, size_t column, kbn_value *value) {
    (void)context;
    const kbn_override *override = item;
    const char *const texts[] = {kbn_override_kind_names[override->kind],
                                 override->from,
                                 override->to,
                                 override->name,
                                 override->rule,
                                 override->next,
                                 override->about,
                                 override->who,
                                 override->comment};
    if (column < KBN_COUNT(texts))
        kbn_cell_text(value, texts[column]);
    else
        kbn_cell_number(value, override->until_wall_ms);
}

typedef struct {
    const kbn_panel *panel;
    size_t drains; /* The drains among the rows so far. */
} table;

/* The table must appear in any network, because it has the buttons that lift. So it is the counts that go. */
static void add_details(void *context, const void *item, xmlNode *row) {
    table *shown = context;
    const kbn_panel *panel = shown->panel;
    bool is_drain = ((const kbn_override *)item)->kind == KBN_DRAIN;
    shown->drains += is_drain;
    kbn_set_text(row, "id", kbn_uuid_format(kbn_override_id(item)).text);
    kbn_set_text(row, "version", kbn_version_of_overrides(panel->request, item, 1).text);
    if (is_drain && !kbn_reader_can_count_routes(panel->reader, shown->drains))
        kbn_set_flag(row, "uncounted", true);
    else
        kbn_reader_describe_effect(panel->reader, item, row);
}

static bool build_overrides(kbn_panel *panel, kbn_error *err) {
    kbn_listing_spec spec = {.row_name = "override",
                             .page = "overrides",
                             .columns = override_columns,
                             .column_count = KBN_COUNT(override_columns),
                             .default_sort = "until",
                             .read = read_override,
                             .extend = add_details,
                             .context = &(table){.panel = panel}};
    bool only_steering = false;
    if (!kbn_fields_get_switch(&panel->options, "steering", &only_steering, err))
        return false;
    kbn_listing *listing = kbn_listing_start(panel, &spec, err);
    if (!listing)
        return false;
    KBN_EACH_OVERRIDE (override, panel->reader)
        if (!only_steering || override->kind != KBN_SILENCE)
            kbn_listing_offer(listing, override);
    return kbn_listing_finish(listing);
}

static bool build_overrides_if_quick(kbn_panel *panel) {
    bool is_empty = !kbn_reader_next_override(panel->reader, &(kbn_reader_position){0});
    return (is_empty || kbn_reader_effects_are_quick(panel->reader)) && build_overrides(panel, NULL);
}

const kbn_panel_kind kbn_overrides_panel = {.name = "overrides",
                                            .build = build_overrides,
                                            .isolated = true,
                                            .try_on_loop = build_overrides_if_quick,
                                            .cache_ms = KBN_LIVE_CACHE_MS};
const kbn_page kbn_overrides_page = {.title = "Silences, drains and pins", .subject = &kbn_overrides_panel};

bool kbn_add_drains_and_pins(kbn_request *request, kbn_error *err) {
    (void)err;
    KBN_EACH_OVERRIDE (override, &request->reader) {
        if (override->kind == KBN_SILENCE)
            continue;
        kbn_panel *panel = kbn_page_add_compact(request, &kbn_overrides_panel);
        kbn_fields_set(&panel->options, "steering", "on");
        kbn_fields_set(&panel->options, "title", "Drains and pins");
        return true;
    }
    return true;
}

static bool build_act(kbn_panel *panel, kbn_error *err) {
    (void)err;
    kbn_panel_copy_options(panel, (const char *[]){"do", "from", "to", "name", "rule", "next", "about",
                                                   "both", "for", "comment", NULL});
    const char *to = kbn_fields_get(&panel->options, "to");
    if (kbn_reader_sees_all_brokers(panel->reader) || (to && kbn_reader_covers_broker(panel->reader, to)))
        kbn_set_flag(panel->view, "may_drain_both", true);
    if (to && !kbn_reader_match_name(panel->reader, KBN_NAME_OF_DESTINATION, to, NULL))
        kbn_set_flag(panel->view, "to_no_broker", true);
    kbn_add_broker_choices(panel);
    return true;
}

static bool build_effect(kbn_panel *panel, kbn_error *err) {
    kbn_override_draft draft;
    if (!kbn_read_override_draft(panel->request, &panel->options, kbn_now(), &draft, err))
        return false;
    kbn_panel_copy_options(panel, (const char *[]){"kind", "from", "to", "rule", NULL});
    if (draft.overrides[0].kind != KBN_SILENCE && !kbn_reader_can_forecast_routes(panel->reader))
        kbn_set_flag(panel->view, "uncounted", true);
    else
        kbn_reader_forecast_effect(panel->reader, draft.overrides, draft.count, panel->view);
    const kbn_override *replaced = kbn_override_draft_replaces(panel->reader, &draft);
    if (replaced)
        kbn_describe_override(replaced, kbn_element_add(panel->view, "replaced"));
    return true;
}

/* A silence needs one look at each alert, as the count in every page's header does. */
static bool build_effect_if_quick(kbn_panel *panel) {
    const char *kind = kbn_fields_get(&panel->options, "kind");
    bool is_silence = kbn_text_equal(kind, kbn_override_kind_names[KBN_SILENCE]);
    return (is_silence || kbn_reader_effects_are_quick(panel->reader)) && build_effect(panel, NULL);
}

static const kbn_panel_kind act_panel = {.name = "act", .build = build_act};
static const kbn_panel_kind effect_panel = {.name = "effect",
                                            .build = build_effect,
                                            .isolated = true,
                                            .try_on_loop = build_effect_if_quick,
                                            .cache_ms = KBN_LIVE_CACHE_MS};

static bool names_its_subject(const kbn_request *request, size_t kind) {
    const kbn_fields *fields = &request->fields;
    if (!kbn_fields_get(fields, "from"))
        return kind == KBN_SILENCE && kbn_reader_sees_all_brokers(&request->reader);
    return kind != KBN_PIN || (kbn_fields_get(fields, "to") && kbn_fields_get(fields, "next"));
}

static bool add_act_panels(kbn_request *request, kbn_error *err) {
    size_t kind = KBN_SILENCE;
    if (!kbn_fields_get_word(&request->fields, "do", kbn_override_kind_names, KBN_OVERRIDE_KIND_COUNT, &kind,
                             err))
        return false;
    kbn_fields_set(&request->fields, "do", kbn_override_kind_names[kind]);
    kbn_page_add(request, &act_panel);
    if (!names_its_subject(request, kind))
        return true;
    kbn_fields *options = &kbn_page_add(request, &effect_panel)->options;
    kbn_fields_set(options, "kind", kbn_override_kind_names[kind]);
    kbn_fields_set(options, "title", "What it would do");
    if (kind == KBN_PIN) /* The address can come from a parallel link, and a pin names none. */
        kbn_fields_set(options, "name", NULL);
    return true;
}

const kbn_page kbn_act_page = {.title = "Silence, drain or pin", .add_more = add_act_panels};
