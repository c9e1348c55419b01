#include "company.h"

#include <string.h>

#include "kbn/base/text.h"

#define FACTORY(name)                                                                                        \
    "[broker " name "]\nhost = 127.0.0.1\npeers = dc1, dc2\n"                                                \
    "[link " name " -> dc1]\nlabel.provider = acme\n[link " name " -> dc2]\nlabel.provider = acme\n"
#define COMPANY                                                                                              \
    "[broker dc1]\nhost = 127.0.0.1\npeers = dc2\n[broker dc2]\nhost = 127.0.0.1\n" FACTORY("mill")          \
        FACTORY("mine") FACTORY("port")

static const char *const sites[] = {"dc1", "dc2", "mill", "mine", "port"};
enum { HUBS = 2 };

static bool has_word(const char *list, const char *word) {
    KBN_AUTO_FREE char *padded = kbn_format(" %s ", list ? list : ""), *sought = kbn_format(" %s ", word);
    return strstr(padded, sought);
}

static bool has_link(const char *list, const char *from, const char *to) {
    const char *const forms[][3] = {
        {from, ">", to}, {from, "-", to}, {to, "-", from}, {from, "-", "*"}, {to, "-", "*"}};
    for (size_t i = 0; i < KBN_COUNT(forms); i++) {
        KBN_AUTO_FREE char *word = kbn_format("%s%s%s", forms[i][0], forms[i][1], forms[i][2]);
        if (has_word(list, word))
            return true;
    }
    return false;
}

static const char *link_values(trouble t, const char *from, const char *to) {
    if (has_link(t.down, from, to))
        return "state='down' reason='no reply'";
    if (has_word(t.hung, to))
        return "state='down' reason='its broker is silent' rtt_ms='10'";
    return has_link(t.lossy, from, to) ? "rtt_ms='10' loss_pct='15'" : "rtt_ms='10' loss_pct='0'";
}

static void report(world *w, trouble t) {
    for (size_t from = 0; from < KBN_COUNT(sites); from++) {
        KBN_AUTO_BUFFER links = {0};
        for (size_t to = 0; to < KBN_COUNT(sites); to++)
            if (to != from && (from < HUBS || to < HUBS))
                kbn_buffer_printf(&links, "<link to='%s' %s/>", sites[to],
                                  link_values(t, sites[from], sites[to]));
        if (!has_word(t.silent, sites[from]))
            world_report(w,
                         "<report broker='%s' interval_ms='1000' service='%s' bridges_down='%d' "
                         "dropped_per_s='%d' disk_pct='%d'>%s</report>",
                         sites[from], has_word(t.hung, sites[from]) ? "down" : "up",
                         has_word(t.without_bridge, sites[from]), has_word(t.dropping, sites[from]),
                         has_word(t.full, sites[from]) ? 99 : 10, links.data);
    }
}

void live(world *w, int seconds, trouble t) {
    for (int i = 0; i < seconds; i++) {
        world_wait(w, 1000);
        report(w, t);
    }
}

const trouble well = {0};
const trouble power_cut = {.down = "mill-*", .silent = "mill"};

world company(const char *more) {
    KBN_AUTO_FREE char *mesh = kbn_format("%s%s", COMPANY, more);
    world w = world_new(mesh);
    live(&w, 20, well);
    return w;
}

const char *titles_for(world *w, const kbn_grant *grant) {
    kbn_buffer_truncate(&w->text, 0);
    KBN_AUTO(kbn_arena_free) kbn_arena arena = {0};
    KBN_EACH (incident, w->engine->incidents.all) {
        kbn_incident cut;
        if ((*incident)->is_merged || !kbn_incident_cut(*incident, grant, w->now.wall_ms, &arena, &cut))
            continue;
        KBN_AUTO_FREE char *title = kbn_incident_title(&cut);
        kbn_buffer_printf(&w->text, "%s%s;", cut.is_closed ? "closed: " : "", title);
    }
    return kbn_buffer_text(&w->text);
}

const char *titles(world *w) {
    return titles_for(w, &(kbn_grant){0});
}

kbn_incident *newest(const world *w) {
    for (size_t i = w->engine->incidents.all.count; i--;)
        if (!w->engine->incidents.all.items[i]->is_merged)
            return w->engine->incidents.all.items[i];
    fail_with("there is no incident");
}
