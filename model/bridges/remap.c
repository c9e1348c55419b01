#include "remap.h"

#include <assert.h>
#include <string.h>

#include "kbn/base/buffer.h"
#include "kbn/base/text.h"
#include "kbn/model/bridges.h"
#include "kbn/model/topic.h"

enum { BYTES_READ_PER_STEP = 32, BYTES_KEPT_PER_STEP = 4 };

bool kbn_remap_space_is_spent(const kbn_remap_space *space) {
    return space->steps > KBN_MAX_BRIDGE_STEPS;
}

static void count_comparison(kbn_remap_space *space, const char *a, const char *b) {
    space->steps += 1 + (strlen(a) + strlen(b)) / BYTES_READ_PER_STEP;
}

static void *allocate(kbn_remap_space *space, size_t count, size_t size) {
    space->steps += 4 + count * size / BYTES_KEPT_PER_STEP;
    return kbn_arena_alloc(&space->arena, count, size);
}

static char *concatenate(kbn_remap_space *space, const char *start, const char *end) {
    size_t first = strlen(start), second = strlen(end);
    char *text = allocate(space, first + second + 1, 1);
    memcpy(text, start, first + 1);
    memcpy(text + first, end, second + 1);
    return text;
}

static const char *shortened_by(kbn_remap_space *space, const char *text, size_t bytes) {
    char *copy = concatenate(space, text, "");
    copy[strlen(text) - bytes] = '\0';
    return copy;
}

/* The caller frees the result, which is NULL if no topic matches both. */
static char *intersect(kbn_remap_space *space, const char *a, const char *b) {
    count_comparison(space, a, b);
    return kbn_topic_filters_intersect(a, b);
}

static bool covers(kbn_remap_space *space, const char *wide, const char *narrow) {
    count_comparison(space, wide, narrow);
    return kbn_topic_filter_covers(wide, narrow);
}

kbn_remap kbn_remap_of(const char *filter) {
    return (kbn_remap){.filter = filter, .strip = "", .add = ""};
}

const char *kbn_remap_image(kbn_remap_space *space, const kbn_remap *remap) {
    assert(kbn_text_starts_with(remap->filter, remap->strip));
    const char *rest = remap->filter + strlen(remap->strip);
    return *remap->add ? concatenate(space, remap->add, rest) : rest;
}

const char *kbn_remap_parent(kbn_remap_space *space, const kbn_remap *remap) {
    size_t length = strlen(remap->strip);
    return length > 1 && strcmp(remap->filter + length, "#") == 0 ? shortened_by(space, remap->strip, 1)
                                                                  : NULL;
}

static int by_text(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

void kbn_remap_exclude(kbn_remap_space *space, kbn_remap *remap, const char *filter) {
    KBN_AUTO_FREE char *within = intersect(space, remap->filter, filter);
    if (!within || !*within || !kbn_text_starts_with(within, remap->strip) || kbn_remap_space_is_spent(space))
        return;
    for (size_t i = 0; i < remap->exception_count; i++)
        if (covers(space, remap->exceptions[i], within))
            return;
    const char **exceptions = allocate(space, remap->exception_count + 1, sizeof *exceptions);
    size_t count = 0;
    for (size_t i = 0; i < remap->exception_count; i++)
        if (!covers(space, within, remap->exceptions[i]))
            exceptions[count++] = remap->exceptions[i];
    exceptions[count++] = concatenate(space, within, "");
    kbn_sort(exceptions, count, sizeof *exceptions, by_text);
    remap->exceptions = exceptions;
    remap->exception_count = count;
}

static bool takes(kbn_remap_space *space, const kbn_remap *remap, const char *topic) {
    for (size_t i = 0; i < remap->exception_count; i++) {
        count_comparison(space, remap->exceptions[i], topic);
        if (kbn_topic_matches(remap->exceptions[i], topic))
            return false;
    }
    return *topic && kbn_text_starts_with(topic, remap->strip);
}

static size_t count_levels(const char *filter) {
    size_t count = 1;
    for (; *filter; filter++)
        count += *filter == '/';
    return count;
}

/* Several exceptions may cover a filter between them, as "a" and "a/+/#" cover "a/#". So this fills the
 * wildcards with a level that no filter can name, and tries the topic at each length that could matter. */
bool kbn_remap_is_empty(kbn_remap_space *space, const kbn_remap *remap) {
    const char unnamed = '\1';
    KBN_AUTO_BUFFER topic = {0};
    for (const char *at = remap->filter; *at && *at != '#'; at++)
        kbn_buffer_add(&topic, *at == '+' ? &unnamed : at, 1);
    if (!strchr(remap->filter, '#'))
        return !takes(space, remap, kbn_buffer_text(&topic));
    KBN_AUTO_FREE char *parent = kbn_strndup(kbn_buffer_text(&topic), topic.size ? topic.size - 1 : 0);
    if (takes(space, remap, parent))
        return false;
    size_t most_levels = 0;
    for (size_t i = 0; i < remap->exception_count; i++)
        most_levels = KBN_MAX(most_levels, count_levels(remap->exceptions[i]));
    for (size_t added = 0; added <= most_levels && !kbn_remap_space_is_spent(space); added++) {
        kbn_buffer_add_char(&topic, unnamed);
        if (takes(space, remap, topic.data))
            return false;
        kbn_buffer_add_char(&topic, '/');
    }
    return true;
}

/* Returns the filter for the topics that `remap` turns into those of `filter`, or NULL if there are none. */
static const char *preimage(kbn_remap_space *space, const kbn_remap *remap, const char *filter) {
    KBN_AUTO_FREE char *image = kbn_format("%s%s", remap->add, remap->filter + strlen(remap->strip));
    KBN_AUTO_FREE char *met = intersect(space, image, filter);
    if (!met || !*met || !kbn_text_starts_with(met, remap->add))
        return NULL;
    return concatenate(space, remap->strip, met + strlen(remap->add));
}

bool kbn_remap_compose(kbn_remap_space *space, const kbn_remap *first, const kbn_remap *second,
                       kbn_remap *both) {
    const char *filter = preimage(space, first, second->filter);
    if (!filter)
        return false;
    *both = (kbn_remap){.filter = filter, .strip = first->strip, .add = second->add};
    if (kbn_text_starts_with(second->strip, first->add))
        both->strip = concatenate(space, first->strip, second->strip + strlen(first->add));
    else if (kbn_text_starts_with(first->add, second->strip))
        both->add = concatenate(space, second->add, first->add + strlen(second->strip));
    else
        return false;
    if (!kbn_text_starts_with(filter, both->strip))
        return false;
    for (size_t i = 0; i < first->exception_count; i++)
        kbn_remap_exclude(space, both, first->exceptions[i]);
    for (size_t i = 0; i < second->exception_count; i++) {
        const char *exception = preimage(space, first, second->exceptions[i]);
        if (exception)
            kbn_remap_exclude(space, both, exception);
    }
    bool leaves_a_topic = *both->add || strcmp(filter, both->strip) != 0;
    return leaves_a_topic && !kbn_remap_is_empty(space, both);
}

/* Makes the remap of the topics that both take and turn into the same topic. It returns false for none. */
static bool agreement(kbn_remap_space *space, const kbn_remap *a, const kbn_remap *b, kbn_remap *agreed) {
    const kbn_remap *shorter = a, *longer = b;
    if (strlen(a->strip) > strlen(b->strip)) {
        shorter = b;
        longer = a;
    }
    count_comparison(space, a->add, b->add);
    if (!kbn_text_starts_with(longer->strip, shorter->strip) ||
        !kbn_text_starts_with(longer->add, shorter->add) ||
        strcmp(longer->strip + strlen(shorter->strip), longer->add + strlen(shorter->add)) != 0)
        return false;
    KBN_AUTO_FREE char *filter = intersect(space, a->filter, b->filter);
    if (!filter || !kbn_text_starts_with(filter, longer->strip))
        return false;
    *agreed =
        (kbn_remap){.filter = concatenate(space, filter, ""), .strip = longer->strip, .add = longer->add};
    for (size_t i = 0; i < a->exception_count; i++)
        kbn_remap_exclude(space, agreed, a->exceptions[i]);
    for (size_t i = 0; i < b->exception_count; i++)
        kbn_remap_exclude(space, agreed, b->exceptions[i]);
    return !kbn_remap_is_empty(space, agreed);
}

bool kbn_remap_overlaps(kbn_remap_space *space, const kbn_remap *a, const kbn_remap *b) {
    kbn_remap agreed;
    return agreement(space, a, b, &agreed);
}

static bool takes_some_of(kbn_remap_space *space, const kbn_remap *remap, const char *filter) {
    kbn_remap only = kbn_remap_of(filter), met;
    return filter && kbn_remap_compose(space, &only, remap, &met);
}

bool kbn_remap_covers(kbn_remap_space *space, const kbn_remap *wide, const kbn_remap *narrow) {
    if (!kbn_remap_overlaps(space, wide, narrow) ||
        takes_some_of(space, narrow, kbn_remap_parent(space, wide)))
        return false;
    for (size_t i = 0; i < wide->exception_count; i++)
        if (takes_some_of(space, narrow, wide->exceptions[i]))
            return false;
    kbn_remap outside = *narrow;
    kbn_remap_exclude(space, &outside, wide->filter);
    return kbn_remap_is_empty(space, &outside);
}

static bool starts_level(const char *text, size_t position) {
    return position == 0 || text[position - 1] == '/';
}

kbn_remap kbn_remap_shorten(kbn_remap_space *space, const kbn_remap *remap) {
    size_t strip_length = strlen(remap->strip), add_length = strlen(remap->add), shared = 0;
    for (size_t i = 1; i <= KBN_MIN(strip_length, add_length) &&
                       remap->strip[strip_length - i] == remap->add[add_length - i];
         i++)
        if (starts_level(remap->strip, strip_length - i) && starts_level(remap->add, add_length - i))
            shared = i;
    kbn_remap shortened = *remap;
    if (!shared)
        return shortened;
    shortened.strip = shortened_by(space, remap->strip, shared);
    shortened.add = shortened_by(space, remap->add, shared);
    const char *parent = kbn_remap_parent(space, remap);
    if (parent)
        kbn_remap_exclude(space, &shortened, parent);
    return shortened;
}
