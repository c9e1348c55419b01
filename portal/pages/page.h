/* page.h: a page is a list of panels inside the base page.
 *
 * A panel reads through its reader and builds a small XML view of one screenful, which its template in xsl/
 * turns into HTML. With format=xml the views themselves are the answer. The home page's portlets are the same
 * panels. */
#pragma once

#include "answer.h"
#include "cache.h"
#include "describe.h"
#include "reader/health.h"

typedef struct kbn_panel kbn_panel;

typedef struct {
    const char *name; /* It names the root of the view. */
    /* Fills in `panel->view`. One that must wait sets `panel->waiting`, and calls kbn_panel_done() later. */
    bool (*build)(kbn_panel *panel, kbn_error *err);
    /* A user decides how long the panel takes, so it is built in a child process that can be killed. */
    bool isolated;
    /* The panel's CSV grows with the links, so that of a large network is written in a child process too. */
    bool grows_with_links;
    /* May build an isolated panel on the event loop where that is quick, and returns whether it did. */
    bool (*try_on_loop)(kbn_panel *panel);
    /* How long the HTML may be reused. It is 0 for a panel that is cheap, or is about one account. */
    int64_t cache_ms;
} kbn_panel_kind;

/* An event or a changed setting ends a view's time in the cache early, unless the view is of the past. */
enum { KBN_LIVE_CACHE_MS = 1000, KBN_PAST_CACHE_MS = 60000 };

struct kbn_panel {
    const kbn_panel_kind *kind;
    kbn_request *request;
    const kbn_reader *reader;
    kbn_fields options;
    bool compact;  /* It is not its page's subject, so it has few rows, no controls, and a link to all. */
    bool required; /* If it fails, the whole page does. */
    xmlNode *view;
    kbn_buffer text; /* It holds the HTML, or with format=csv what `build` wrote. */
    kbn_arena arena; /* It holds texts that are made for the view. */
    bool waiting;
    void *state;
    void (*release_state)(void *state);
    kbn_cache_key key; /* This field and the next are private. */
    kbn_revisions revisions;
};

/* Ends a panel that was waiting. It can serve as a kbn_done. */
void kbn_panel_done(void *panel, const kbn_error *err);
/* Gives the panel zeroed state. `release` frees what the state points to, and may be NULL. */
KBN_NONNULL void *kbn_panel_new_state(kbn_panel *panel, size_t size, void (*release)(void *state));
/* Copies options to the view's attributes. The list of names ends in NULL. */
void kbn_panel_copy_options(kbn_panel *panel, const char *const *names);

typedef struct kbn_page {
    const char *title;
    const kbn_panel_kind *subject; /* It is the main panel, and may be NULL. */
    kbn_handler *add_more;         /* It adds the other panels, and may be NULL. */
    /* It stands above the subject and stays if that fails, so that the question can be mended. It may be
     * NULL. */
    const kbn_panel_kind *form;
} kbn_page;

/* These are for `add_more`. The first gives the panel the request's fields as its options. The second makes a
 * compact panel without options. */
KBN_NONNULL kbn_panel *kbn_page_add(kbn_request *request, const kbn_panel_kind *kind);
KBN_NONNULL kbn_panel *kbn_page_add_compact(kbn_request *request, const kbn_panel_kind *kind);
void kbn_page_set_title(kbn_request *request, const char *title);

/* The handler of every route that has a page. */
kbn_handler kbn_get_page;
