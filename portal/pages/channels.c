/* The channels, and one channel's filters below its tree. */
#include "listing.h"
#include "pages.h"
#include "reader/status.h"

typedef struct {
    const kbn_channel *channel;
    const kbn_planned_filter *head;
    kbn_number_text name;
} row;

enum { NAME, TOPIC, WHERE, RENDEZVOUS, FILTERS, SITES, LINKS, COST, RATE };
static const kbn_listing_column columns[] = {
    {.name = "name", .title = "Channel", .type = KBN_CELL_TEXT},
    {.name = "topic", .title = "Topic", .type = KBN_CELL_TEXT},
    {.name = "where", .title = "Made for", .type = KBN_CELL_TEXT},
    {.name = "rendezvous", .title = "Rendezvous", .type = KBN_CELL_TEXT},
    {.name = "filters", .title = "Filters", .type = KBN_CELL_NUMBER},
    {.name = "sites", .title = "Sites", .type = KBN_CELL_NUMBER},
    {.name = "links", .title = "Links", .type = KBN_CELL_NUMBER},
    {.name = "cost", .title = "Tree's cost", .type = KBN_CELL_NUMBER, .unit = "ms"},
    {.name = "rate", .title = "Rate", .type = KBN_CELL_NUMBER, .unit = "kB/s"},
};

static void read_channel(void *context, const void *item, size_t column, kbn_value *value) {
    (void)context;
    const row *shown = item;
    const kbn_channel *channel = shown->channel;
    const char *const texts[] = {[NAME] = shown->name.text,
                                 [TOPIC] = shown->head->topic,
                                 [WHERE] = shown->head->where,
                                 [RENDEZVOUS] = channel->rendezvous};
    const size_t counts[] = {[FILTERS] = channel->filters.count,
                             [SITES] = channel->members.count,
                             [LINKS] = channel->branches.count};
    if (column <= RENDEZVOUS)
        kbn_cell_text(value, texts[column]);
    else if (column <= LINKS)
        kbn_cell_number(value, (int64_t)counts[column] * 1000);
    else
        kbn_cell_number(value, column == COST ? channel->cost : (int64_t)channel->rate);
}

static bool build_channels(kbn_panel *panel, kbn_error *err) {
    const kbn_channels *all = kbn_reader_channels(panel->reader);
    kbn_listing_spec spec = {.row_name = "channel",
                             .page = "channels",
                             .columns = columns,
                             .column_count = KBN_COUNT(columns),
                             .default_sort = "-rate",
                             .read = read_channel};
    kbn_listing *listing = kbn_listing_start(panel, &spec, err);
    if (!listing)
        return false;
    size_t count = all ? all->plan.channels.count : 0;
    kbn_set_flag(panel->view, "hidden", !all);
    kbn_set_flag(panel->view, "off", !kbn_reader_public_settings(panel->reader).channels_enabled);
    KBN_AUTO_FREE row *rows = kbn_alloc(count + 1, sizeof *rows);
    for (size_t i = 0; i < count; i++) {
        const kbn_channel *channel = &all->plan.channels.items[i];
        rows[i] = (row){.channel = channel,
                        .head = &all->filters.items[channel->filters.items[0]],
                        .name = kbn_channel_name(all, channel)};
        kbn_listing_offer(listing, &rows[i]);
    }
    return kbn_listing_finish(listing);
}

static const kbn_panel_kind channels_panel = {
    .name = "channels", .build = build_channels, .cache_ms = KBN_LIVE_CACHE_MS};
const kbn_page kbn_channels_page = {
    .title = "Channels", .subject = &channels_panel, .add_more = kbn_add_savings};

static bool build_channel(kbn_panel *panel, kbn_error *err) {
    const char *name = kbn_fields_get(&panel->options, "channel");
    const kbn_channel *channel = kbn_reader_find_channel(panel->reader, name, err);
    if (!channel)
        return false;
    kbn_set_text(panel->view, "name", name);
    kbn_set_text(panel->view, "rendezvous", channel->rendezvous);
    kbn_set_flag(panel->view, "noise", channel->noise);
    kbn_set_milli(panel->view, "cost", channel->cost);
    kbn_set_integer(panel->view, "filters", (int64_t)channel->filters.count);
    KBN_EACH (member, channel->members)
        kbn_set_text(kbn_element_add(panel->view, "member"), "name", *member);
    for (size_t i = 0; i < KBN_MIN(channel->filters.count, KBN_ROWS_PER_PAGE); i++) {
        const kbn_planned_filter *filter =
            &kbn_reader_channels(panel->reader)->filters.items[channel->filters.items[i]];
        xmlNode *element = kbn_element_add(panel->view, "filter");
        kbn_set_text(element, "topic", filter->topic);
        kbn_set_text(element, "where", filter->where);
    }
    KBN_EACH (branch, channel->branches) {
        xmlNode *element = kbn_element_add(panel->view, "branch");
        kbn_set_text(element, "from", branch->from);
        kbn_set_text(element, "to", branch->to);
    }
    return true;
}

const kbn_panel_kind kbn_channel_panel = {
    .name = "channel-facts", .build = build_channel, .cache_ms = KBN_LIVE_CACHE_MS};
