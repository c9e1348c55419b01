#include "exits.h"

#include <string.h>

#include "kbn/base/buffer.h"
#include "testing.h"

#define SITES "[broker a]\nhost = a.example\n[broker b]\nhost = b.example\n"
#define DSL "[link b -> a dsl]\n"
#define LTE "[link b -> a lte]\nmetered = on\n"
#define FROM(last) "source = 192.0.2." #last "\n"

/* Writes each of b's exits as SOURCE, with $ if it is metered, ? if it is suspect, and >LINK if one is
 * charged. */
static void describe(const char *sections, const char *down, kbn_buffer *out) {
    KBN_AUTO_FREE char *text = kbn_format(SITES "%s", sections);
    kbn_problems problems = {0};
    kbn_mesh *mesh = kbn_mesh_load(scratch_file("mesh.conf", text), NULL, &problems);
    const kbn_mesh_broker *site = kbn_mesh_find_broker(mesh, "b", NULL);
    require(site && !problems.count);
    bool is_down[4] = {0};
    for (size_t i = 0; i < site->links.count; i++)
        is_down[i] = strstr(down, site->links.items[i].key.name);
    kbn_exits exits = kbn_exits_of(site, is_down);
    for (const kbn_exit *way = exits.items; way < exits.items + exits.count; way++)
        kbn_buffer_printf(out, "%s%s%s%s%s ", way->source ? strrchr(way->source, '.') + 1 : "default",
                          way->metered ? "$" : "", way->suspect ? "?" : "", way->charged ? ">" : "",
                          way->charged ? way->charged->key.name : "");
    kbn_mesh_free(mesh);
}

TEST(uplinks_follow_from_the_links_and_their_states) {
    static const struct {
        const char *name, *sections, *down, *want;
    } cases[] = {
        {"no links", "", "", "default "},
        {"a free link", DSL, "", "default "},
        {"a free link that is down", DSL, "dsl", "default? "},
        {"a free link with a budget", DSL "monthly_budget = 1GB\n", "", "default>dsl "},
        {"only a metered link", LTE, "", "default$>lte "},
        {"the kernel chooses between two", DSL LTE, "", "default "},
        {"the kernel is left with the metered one", DSL LTE, "dsl", "default$>lte "},
        {"a second uplink", DSL LTE FROM(2), "", "default 2$>lte "},
        {"the first has died", DSL LTE FROM(2), "dsl", "default$? 2$>lte "},
        {"the second has died", DSL LTE FROM(2), "lte", "default 2$?>lte "},
        {"the default route is the metered one", DSL FROM(1) LTE, "", "1>dsl default$>lte "},
        {"the only link has a source", LTE FROM(2), "", "default$>lte 2$>lte "},
        {"two links share a source", DSL FROM(1) LTE FROM(1), "", "default 1>dsl "},
    };
    for (size_t i = 0; i < KBN_COUNT(cases); i++) {
        KBN_AUTO_BUFFER got = {0};
        describe(cases[i].sections, cases[i].down, &got);
        if (strcmp(kbn_buffer_text(&got), cases[i].want) != 0)
            fail_msg("%s: \"%s\", want \"%s\"", cases[i].name, got.data, cases[i].want);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(uplinks_follow_from_the_links_and_their_states),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
