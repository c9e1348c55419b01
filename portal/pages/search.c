#include "search.h"

#include <string.h>

#include "kbn/base/text.h"

static void add_words(kbn_strings *words, char *text) {
    static const char blanks[] = " \t\r\n";
    for (const char *at = kbn_text_trim(text); *(at += strspn(at, blanks));) {
        size_t length = words->count + 1 < KBN_MAX_SEARCH_WORDS ? strcspn(at, blanks) : strlen(at);
        KBN_APPEND(*words, kbn_strndup(at, length));
        at += length;
    }
}

kbn_search kbn_search_parse(const char *text) {
    static const char *const arrows[] = {"→", "->"};
    kbn_search search = {0};
    KBN_AUTO_FREE char *copy = kbn_strdup(text ? text : "");
    char *rest = copy;
    for (size_t i = 0; i < KBN_COUNT(arrows) && !search.has_arrow; i++) {
        char *arrow = strstr(copy, arrows[i]);
        if (!arrow)
            continue;
        rest = arrow + strlen(arrows[i]);
        *arrow = '\0';
        add_words(&search.words, copy);
        search.has_arrow = true;
        search.arrow = search.words.count;
    }
    add_words(&search.words, rest);
    return search;
}

void kbn_search_free(kbn_search *search) {
    kbn_strings_free(&search->words);
}

bool kbn_search_finds_any(const kbn_search *search, const char *text) {
    KBN_EACH (word, search->words)
        if (strcasestr(text, *word))
            return true;
    return !search->words.count;
}
