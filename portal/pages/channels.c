/* The channels, and one channel's filters below its tree. */
#include "channels.h"

#include "listing.h"
#include "pages.h"

static const kbn_channels *channels_of(const kbn_request *request) {
    return &kbn_aggregator_coordinator(request->portal->aggregator)->channels;
}

/* A channel is made from every site's filters and every link's cost. */
static bool sees_channels(const kbn_request *request) {
    return kbn_sees_all_brokers(request->grant) && !request->grant->metrics.count;
}

const kbn_channel *kbn_find_visible_channel(const kbn_request *request, const char *name, kbn_error *err) {
    const kbn_channel *channel =
        sees_channels(request) ? kbn_channel_named(channels_of(request), name) : NULL;
    if (!channel)
        kbn_error_set(err, KBN_FAULT_MISSING, "there is no channel \"%.60s\"; they change with demand", name);
    return channel;
}

typedef struct {
    const kbn_channel *channel;
    const kbn_planned_filter *head;
    kbn_number_text name;
} row;

enum { NAME, TOPIC, WHERE, RENDEZVOUS, FILTERS, SITES, LINKS, COST, RATE };
static const kbn_listing_column columns[] = {
    {"name", "Channel", .type = KBN_WORDS},     {"topic", "Topic", .type = KBN_WORDS},
    {"where", "Made for", .type = KBN_WORDS},   {"rendezvous", "Rendezvous", .type = KBN_WORDS},
    {"filters", "Filters", .type = KBN_AMOUNT}, {"sites", "Sites", .type = KBN_AMOUNT},
    {"links", "Links", .type = KBN_AMOUNT},     {"cost", "Tree's cost", KBN_AMOUNT, "ms"},
    {"rate", "Rate", KBN_AMOUNT, "kB/s"},
};

static void read_channel(void *context, const void *item, size_t column, kbn_value *value) {
    (void)context;
    const row *of = item;
    const kbn_channel *channel = of->channel;
    const char *const texts[] = {of->name.text, of->head->topic, of->head->where, channel->rendezvous};
    const size_t counts[] = {
        [FILTERS] = channel->filters.count, channel->members.count, channel->branches.count};
    if (column <= RENDEZVOUS)
        kbn_cell_text(value, texts[column]);
    else if (column <= LINKS)
        kbn_cell_number(value, (int64_t)counts[column] * 1000);
    else
        kbn_cell_number(value, column == COST ? channel->cost : (int64_t)channel->rate);
}

static bool build_channels(kbn_panel *panel, kbn_error *err) {
    const kbn_channels *all = channels_of(panel->request);
    kbn_listing_spec spec = {"channel",          "channels", columns,
                             KBN_COUNT(columns), "-rate",    .read = read_channel};
    kbn_listing *listing = kbn_listing_start(panel, &spec, err);
    if (!listing)
        return false;
    size_t count = sees_channels(panel->request) ? all->plan.channels.count : 0;
    kbn_set_flag(panel->view, "hidden", !sees_channels(panel->request));
    kbn_set_flag(panel->view, "off", !panel->engine->mesh->knowledge.channels);
    KBN_AUTO_FREE row *rows = kbn_alloc(count + 1, sizeof *rows);
    for (size_t i = 0; i < count; i++) {
        const kbn_channel *channel = &all->plan.channels.items[i];
        rows[i] =
            (row){channel, &all->filters.items[channel->filters.items[0]], kbn_channel_name(all, channel)};
        kbn_listing_offer(listing, &rows[i]);
    }
    return kbn_listing_finish(listing);
}

static const kbn_panel_kind channels_panel = {"channels", build_channels, .cache_ms = KBN_LIVE_CACHE_MS};
const kbn_page kbn_channels_page = {"Channels", &channels_panel, kbn_add_savings};

static bool build_channel(kbn_panel *panel, kbn_error *err) {
    const char *name = kbn_fields_get(&panel->options, "channel");
    const kbn_channel *channel = kbn_find_visible_channel(panel->request, name, err);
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
            &channels_of(panel->request)->filters.items[channel->filters.items[i]];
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

const kbn_panel_kind kbn_channel_panel = {"channel-facts", build_channel, .cache_ms = KBN_LIVE_CACHE_MS};
