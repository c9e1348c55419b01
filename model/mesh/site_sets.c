/* Lists of sites, by name or by label: the settings `from`, `to` and `transit`. */
#include <string.h>
#include <strings.h>

#include "kbn/base/text.h"
#include "schema.h"

#define BLANKS " \t"

static int by_text(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

const char *kbn_site_set_find(const kbn_site_set *set, const char *name) {
    if (!set->names.count)
        return NULL;
    const char **found = bsearch(&name, set->names.items, set->names.count, sizeof name, by_text);
    return found ? *found : NULL;
}

/* The list of sites is read when all brokers are known. */
static bool note_setting(const kbn_mesh_value *value, void *slot, kbn_error *err) {
    (void)err;
    ((kbn_site_set *)slot)->setting =
        (kbn_located_text){.text = value->text, .file = value->location.file, .line = value->location.line};
    return true;
}

const kbn_value_kind kbn_as_sites = {
    .read = note_setting, .size = sizeof(kbn_site_set), .keeps_quotes = true};

typedef struct {
    kbn_mesh *mesh;
    bool *chosen; /* for each broker */
    KBN_ARRAY(kbn_site_selector) selectors;
    size_t labels;
    bool has_all;
} selection;

static bool select_name(selection *sites, const char *name, kbn_error *err) {
    const kbn_mesh_broker *site = kbn_mesh_find_broker(sites->mesh, name, err);
    if (!site)
        return false;
    sites->chosen[site - sites->mesh->brokers.items] = true;
    KBN_APPEND(sites->selectors, (kbn_site_selector){.text = site->name, .name = site->name});
    return true;
}

static char *hint_for(const kbn_mesh *mesh, const char *name, const char *value) {
    kbn_suggestion near_name = {.word = name}, near_value = {.word = value};
    bool is_label_known = false;
    KBN_EACH (site, mesh->brokers) {
        KBN_EACH (label, site->labels) {
            if (strcasecmp(label->name, name) == 0) {
                is_label_known = true;
                kbn_suggestion_offer(&near_value, label->value);
            } else if (!is_label_known) {
                kbn_suggestion_offer(&near_name, label->name);
            }
        }
    }
    if (near_value.best)
        return kbn_format("did you mean %s=%s?", name, near_value.best);
    if (near_name.best && !is_label_known)
        return kbn_format("did you mean %s=%s?", near_name.best, value);
    return kbn_format("give a [broker] the line \"label.%s = %s\", or leave it out here", name, value);
}

static bool select_label(selection *sites, const char *name, const char *value, kbn_error *err) {
    if (!*name || !*value)
        return kbn_fail(err, "write a label as NAME=VALUE, such as role=hub");
    if (++sites->labels > KBN_MAX_LABEL_SELECTORS)
        return kbn_fail(err, "a list may have at most %d labels", KBN_MAX_LABEL_SELECTORS);
    if (name[strlen(name) - 1] == '!')
        return kbn_fail(err, "a list cannot leave sites out with !=; give the others a label of their own");
    bool has_match = false;
    KBN_EACH (site, sites->mesh->brokers)
        KBN_EACH (label, site->labels)
            if (strcmp(label->value, value) == 0 && strcasecmp(label->name, name) == 0)
                sites->chosen[site - sites->mesh->brokers.items] = has_match = true;
    KBN_AUTO_FREE char *text = kbn_format("%s=%s", name, value);
    KBN_AUTO_FREE char *hint = has_match ? NULL : hint_for(sites->mesh, name, value);
    KBN_APPEND(sites->selectors, (kbn_site_selector){.text = kbn_arena_strdup(&sites->mesh->arena, text),
                                                     .hint = kbn_arena_strdup(&sites->mesh->arena, hint)});
    return true;
}

/* Takes the text up to one of `ends` or a comment, or else a quoted text. */
static char *take_word(const char **at, const char *ends, kbn_arena *scratch, bool *is_quoted) {
    *at += strspn(*at, BLANKS);
    char *word = kbn_ini_take_quoted(at, scratch);
    *is_quoted = word;
    if (word)
        return word;
    size_t length = strcspn(*at, ends);
    word = kbn_text_trim(kbn_arena_strndup(scratch, *at, length));
    *at += length;
    return word;
}

static bool select_word(selection *sites, const char *word, kbn_error *err) {
    bool is_all = strcasecmp(word, "all") == 0, is_none = strcasecmp(word, "none") == 0;
    if (!is_all && !is_none)
        return select_name(sites, word, err);
    if (kbn_mesh_find_broker(sites->mesh, word, NULL))
        return kbn_fail(err, "%s may mean the site of that name, or %s; put quotes round the site's name",
                        word, is_all ? "every site" : "no site");
    sites->has_all |= is_all;
    KBN_APPEND(sites->selectors, (kbn_site_selector){.text = is_all ? "all" : "none"});
    return true;
}

static bool select_item(selection *sites, const char **at, kbn_arena *scratch, kbn_error *err) {
    bool is_quoted;
    char *word = take_word(at, ",=", scratch, &is_quoted);
    if (is_quoted)
        return select_name(sites, word, err);
    if (**at != '=')
        return select_word(sites, word, err);
    ++*at;
    const char *value = take_word(at, ",", scratch, &is_quoted);
    if (!is_quoted && value != kbn_ini_find_comment(value) && kbn_ini_find_comment(value))
        return kbn_fail(
            err, "the label's value would be all of \"%.60s\"; put it in quotes if it is meant so", value);
    /* The label's own line has that prefix, so it is often copied. */
    if (strncasecmp(word, "label.", strlen("label.")) == 0)
        word += strlen("label.");
    return select_label(sites, word, value, err);
}

static bool select_all_items(selection *sites, const char *text, kbn_arena *scratch, kbn_error *err) {
    const char *at = text;
    while (*(at += strspn(at, BLANKS ","))) {
        const char *start = at;
        if (!select_item(sites, &at, scratch, err))
            return false;
        if (*at == '#' || *at == ';')
            break;
        if (*at && *at != ',')
            return kbn_fail(err, "a comma must follow %.*s", (int)KBN_MIN(at - start, 60), start);
    }
    return sites->selectors.count || kbn_fail(err, "the list is empty; name a site, or remove the line");
}

static kbn_strings copy_names(const selection *sites) {
    kbn_mesh *mesh = sites->mesh;
    size_t count = 0;
    for (size_t i = 0; i < mesh->brokers.count; i++)
        count += sites->has_all || sites->chosen[i];
    kbn_strings names = {.items = kbn_arena_alloc(&mesh->arena, count + 1, sizeof(char *))};
    for (size_t i = 0; i < mesh->brokers.count; i++)
        if (sites->has_all || sites->chosen[i])
            names.items[names.count++] = (char *)mesh->brokers.items[i].name;
    return names;
}

void kbn_site_set_resolve(kbn_mesh_reader *reader, kbn_site_set *set, const char *key) {
    kbn_mesh *mesh = reader->mesh;
    if (!reader->all_sites.items)
        reader->all_sites = copy_names(&(selection){.mesh = mesh, .has_all = true});
    set->is_all = !set->setting.text;
    set->names = reader->all_sites;
    if (set->is_all)
        return;
    selection sites = {.mesh = mesh, .chosen = kbn_alloc(mesh->brokers.count + 1, sizeof(bool))};
    kbn_error err;
    if (!select_all_items(&sites, set->setting.text, &reader->scratch, &err))
        kbn_problem_at(reader, set->setting, "%s: %s%s", key, err.text,
                       kbn_ini_find_comment(set->setting.text) ? KBN_COMMENT_HINT : "");
    set->is_all = sites.has_all;
    if (!set->is_all)
        set->names = copy_names(&sites);
    set->selectors.items =
        kbn_arena_alloc(&mesh->arena, sites.selectors.count + 1, sizeof(kbn_site_selector));
    KBN_EACH (selector, sites.selectors)
        set->selectors.items[set->selectors.count++] = *selector;
    free(sites.selectors.items);
    free(sites.chosen);
}
