#include "merge.h"

#include <assert.h>
#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "kbn/base/text.h"
#include "kbn/model/flow.h"
#include "kbn/model/topic.h"

/* A form is a chain's remap as one template, with a line for each of these and then one for each exception.
 * No topic has a line end. The spelling says which names are replaced in it. */
enum { STRIP, ADD, FILTER, FIRST_EXCEPTION };
enum { SPELL_FROM = 1, SPELL_TO = 2, SPELLING_COUNT = 4 };

/* The chains that have one form and one queue. */
typedef struct {
    char *form;
    size_t candidates; /* So many chains can be spelled this way. */
    kbn_bridge_chains chains;
} group;

/* Some origins that send to the same sites. */
typedef struct {
    size_t candidates;
    kbn_bridge_chains chains;
} audience;

static bool is_word_byte(char byte) {
    return isalnum((unsigned char)byte) || (unsigned char)byte > 127;
}

static bool is_word_at(const char *text, const char *at, const char *name) {
    return kbn_text_starts_with(at, name) && (at == text || !is_word_byte(at[-1])) &&
           !is_word_byte(at[strlen(name)]) && !strpbrk(name, "/+#$");
}

static void add_spelled(kbn_buffer *form, const char *text, const kbn_bridge_chain *chain,
                        unsigned spelling) {
    const char *from = chain->origin->name, *to = chain->hop->to->name;
    for (const char *at = text; *at;) {
        if ((spelling & SPELL_FROM) && is_word_at(text, at, from)) {
            kbn_buffer_add_text(form, KBN_TEMPLATE_FROM);
            at += strlen(from);
        } else if ((spelling & SPELL_TO) && is_word_at(text, at, to)) {
            kbn_buffer_add_text(form, KBN_TEMPLATE_TO);
            at += strlen(to);
        } else {
            kbn_buffer_add_char(form, *at++);
        }
    }
    kbn_buffer_add_char(form, '\n');
}

/* Returns the form, which the caller frees. It is NULL if the filter would no longer start with the prefix.
 */
static char *spell(const kbn_bridge_chain *chain, const kbn_remap *remap, unsigned spelling) {
    KBN_AUTO_BUFFER form = {0};
    add_spelled(&form, remap->strip, chain, spelling);
    size_t strip_length = form.size - 1;
    add_spelled(&form, remap->add, chain, spelling);
    size_t filter_start = form.size;
    add_spelled(&form, remap->filter, chain, spelling);
    if (strncmp(form.data + filter_start, form.data, strip_length) != 0)
        return NULL;
    for (size_t i = 0; i < remap->exception_count; i++)
        if (!kbn_topic_is_local(remap->exceptions[i]))
            add_spelled(&form, remap->exceptions[i], chain, spelling);
    return kbn_buffer_take(&form);
}

static group *find_group(kbn_table *groups, const char *form, int64_t queue_ms) {
    KBN_AUTO_FREE char *key = kbn_format("%" PRId64 "\n%s", queue_ms, form);
    group *found = kbn_table_get_text(groups, key);
    if (!found) {
        found = kbn_alloc(1, sizeof *found);
        found->form = kbn_strdup(form);
        kbn_table_put_text(groups, key, found);
    }
    return found;
}

static void group_free(void *value) {
    group *self = value;
    free(self->form);
    free(self->chains.items);
    free(self);
}

typedef struct {
    kbn_bridge_chain *chain;
    group *groups[SPELLING_COUNT]; /* The first is never NULL. */
} choice;

static choice offer_spellings(kbn_bridge_chain *chain, kbn_table *groups, kbn_remap_space *space) {
    kbn_remap remap = kbn_remap_shorten(space, &chain->remap);
    choice offered = {.chain = chain};
    for (unsigned spelling = 0; spelling < SPELLING_COUNT; spelling++) {
        KBN_AUTO_FREE char *form = spell(chain, &remap, spelling);
        group *found = form ? find_group(groups, form, chain->shortest_queue_ms) : NULL;
        for (unsigned earlier = 0; earlier < spelling; earlier++)
            if (offered.groups[earlier] == found)
                found = NULL;
        if (found)
            found->candidates++;
        offered.groups[spelling] = found;
    }
    return offered;
}

/* The mesh file takes a filter that starts with "!" for a mistake. */
static bool can_be_written(const kbn_remap *remap) {
    for (size_t i = 0; i < remap->exception_count; i++)
        if (*remap->exceptions[i] == '!')
            return false;
    return *remap->filter != '!';
}

/* Each chain takes the spelling that it shares with the most others. So a name that is in a topic by chance
 * stays as it is. */
static void group_by_form(const kbn_bridge_chains *chains, kbn_table *groups, kbn_remap_space *space,
                          kbn_remarks *remarks) {
    KBN_ARRAY(choice) choices = {0};
    KBN_EACH (chain, *chains)
        KBN_APPEND(choices, offer_spellings(*chain, groups, space));
    KBN_EACH (each, choices) {
        group *best = each->groups[0];
        if (!can_be_written(&each->chain->remap)) {
            kbn_findings_add(
                &remarks->problems, each->chain->rule->subscriber,
                "topics that start with \"!\" cannot be named in a flow, so these messages are left out; "
                "Mosquitto reads no negation there either, so remove the line that has one");
            continue;
        }
        for (unsigned spelling = 1; spelling < SPELLING_COUNT; spelling++)
            if (each->groups[spelling] && each->groups[spelling]->candidates > best->candidates)
                best = each->groups[spelling];
        KBN_APPEND(best->chains, each->chain);
    }
    free(choices.items);
}

static int by_index(const void *a, const void *b) {
    return KBN_ORDER((*(const kbn_bridged_site *const *)a)->index,
                     (*(const kbn_bridged_site *const *)b)->index);
}

static void sort_and_unique(kbn_bridged_site_list *sites) {
    KBN_SORT(*sites, by_index);
    size_t kept = 0;
    KBN_EACH (site, *sites)
        if (!kept || sites->items[kept - 1] != *site)
            sites->items[kept++] = *site;
    sites->count = kept;
}

static void add_indexes(kbn_buffer *key, const kbn_bridged_site_list *sites) {
    KBN_EACH (site, *sites)
        kbn_buffer_printf(key, "%zu ", (*site)->index);
    kbn_buffer_add_char(key, '\n');
}

/* Returns the audience of chains from one origin. A flow never delivers to its origin, so the origin may
 * count as one of the audience. That lets sites which all send to each other share one. */
static audience *find_audience(kbn_table *audiences, kbn_bridge_chain *const *chains, size_t count,
                               bool with_origin) {
    kbn_bridged_site_list sites = {0};
    for (size_t i = 0; i < count; i++)
        KBN_APPEND(sites, chains[i]->hop->to);
    if (with_origin)
        KBN_APPEND(sites, chains[0]->origin);
    sort_and_unique(&sites);
    KBN_AUTO_BUFFER key = {0};
    add_indexes(&key, &sites);
    free(sites.items);
    audience *found = kbn_table_get_text(audiences, key.data);
    if (!found) {
        found = kbn_alloc(1, sizeof *found);
        kbn_table_put_text(audiences, key.data, found);
    }
    return found;
}

static size_t count_from_one_origin(const kbn_bridge_chains *chains, size_t start) {
    size_t end = start + 1;
    while (end < chains->count && chains->items[end]->origin == chains->items[start]->origin)
        end++;
    return end - start;
}

static void group_by_audience(const kbn_bridge_chains *chains, kbn_table *audiences) {
    for (size_t start = 0, count; start < chains->count; start += count) {
        count = count_from_one_origin(chains, start);
        find_audience(audiences, chains->items + start, count, false)->candidates++;
        find_audience(audiences, chains->items + start, count, true)->candidates++;
    }
    for (size_t start = 0, count; start < chains->count; start += count) {
        count = count_from_one_origin(chains, start);
        audience *best = find_audience(audiences, chains->items + start, count, false);
        audience *wider = find_audience(audiences, chains->items + start, count, true);
        if (wider->candidates > best->candidates)
            best = wider;
        for (size_t i = start; i < start + count; i++)
            KBN_APPEND(best->chains, chains->items[i]);
    }
}

/* Splits a form into its lines, as the file has them. Where a flow has just one site, its name is written. */
static void read_form(const char *form, const kbn_merged_flow *flow, kbn_strings *lines) {
    KBN_AUTO_BUFFER template = {0};
    kbn_template_expand(form, flow->from.count == 1 ? flow->from.items[0]->name : KBN_TEMPLATE_FROM,
                        flow->to.count == 1 ? flow->to.items[0]->name : KBN_TEMPLATE_TO, &template);
    for (char *rest = template.data; rest && *rest;) {
        KBN_AUTO_BUFFER line = {0};
        kbn_template_write(strsep(&rest, "\n"), &line);
        KBN_APPEND(*lines, kbn_buffer_take(&line));
    }
}

static void add_source(kbn_merged_flow *flow, const kbn_mosquitto_option *option) {
    uintptr_t key = (uintptr_t)option;
    if (option)
        kbn_table_put(&flow->sources, &key, sizeof key, (void *)option);
}

static void add_sources(kbn_merged_flow *flow, const kbn_bridge_chains *chains) {
    KBN_EACH (chain, *chains) {
        bool bare_prefix = false;
        for (const kbn_bridge_chain *at = *chain; at; at = at->before) {
            add_source(flow, at->rule->subscriber);
            add_source(flow, at->rule->renamer);
            bare_prefix |= at->rule->bare_prefix;
        }
        flow->bare_prefix &= bare_prefix;
    }
}

/* Adds the chains' filter to the flow that has all else in common with them. */
static void add_to_flow(kbn_table *flows, const char *form, const kbn_bridge_chains *chains) {
    kbn_merged_flow made = {.queue_ms = chains->items[0]->shortest_queue_ms, .bare_prefix = true};
    KBN_EACH (chain, *chains) {
        KBN_APPEND(made.from, (*chain)->origin);
        KBN_APPEND(made.to, (*chain)->hop->to);
    }
    sort_and_unique(&made.from);
    sort_and_unique(&made.to);
    KBN_AUTO(kbn_strings_free) kbn_strings lines = {0};
    read_form(form, &made, &lines);
    assert(lines.count > FILTER);
    KBN_AUTO_BUFFER key = {0};
    add_indexes(&key, &made.from);
    add_indexes(&key, &made.to);
    kbn_buffer_printf(&key, "%" PRId64, made.queue_ms);
    for (size_t i = 0; i < lines.count; i++)
        kbn_buffer_printf(&key, "\n%s", i == FILTER ? "" : lines.items[i]);
    kbn_merged_flow *flow = kbn_table_get_text(flows, key.data);
    if (flow) {
        free(made.from.items);
        free(made.to.items);
    } else {
        flow = kbn_memdup(&made, sizeof made);
        flow->strip = kbn_strdup(lines.items[STRIP]);
        flow->add = kbn_strdup(lines.items[ADD]);
        for (size_t i = FIRST_EXCEPTION; i < lines.count; i++)
            kbn_strings_add(&flow->exceptions, lines.items[i]);
        kbn_table_put_text(flows, key.data, flow);
    }
    if (!kbn_strings_has(&flow->topics, lines.items[FILTER]))
        kbn_strings_add(&flow->topics, lines.items[FILTER]);
    add_sources(flow, chains);
}

void kbn_bridge_chains_merge(const kbn_bridge_chains *chains, kbn_remap_space *space, kbn_merged_flows *flows,
                             kbn_remarks *remarks) {
    kbn_table groups = {0}, merged = {0};
    group_by_form(chains, &groups, space, remarks);
    KBN_TABLE_EACH (group, alike, groups) {
        kbn_table audiences = {0};
        group_by_audience(&alike->chains, &audiences);
        KBN_TABLE_EACH (audience, shared, audiences) {
            if (shared->chains.count)
                add_to_flow(&merged, alike->form, &shared->chains);
            free(shared->chains.items);
        }
        kbn_table_clear(&audiences, free);
    }
    KBN_TABLE_EACH (kbn_merged_flow, flow, merged)
        KBN_APPEND(*flows, flow);
    kbn_table_clear(&merged, NULL);
    kbn_table_clear(&groups, group_free);
}

void kbn_merged_flows_free(kbn_merged_flows *flows) {
    KBN_EACH (each, *flows) {
        kbn_merged_flow *flow = *each;
        free(flow->from.items);
        free(flow->to.items);
        kbn_strings_free(&flow->topics);
        kbn_strings_free(&flow->exceptions);
        free(flow->strip);
        free(flow->add);
        kbn_table_clear(&flow->sources, NULL);
        free(flow);
    }
    free(flows->items);
}
