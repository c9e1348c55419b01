/* page.h: a page is a frame around panels.
 *
 * A panel builds a small XML view, already cut to the reader and to one screenful, which its template in
 * xsl/ turns into HTML. With format=xml the views themselves are the answer. The home page's portlets are
 * the same panels. */
#pragma once

#include "cache.h"
#include "render.h"
#include "views.h"

typedef struct kbn_panel kbn_panel;

typedef struct {
    const char *name; /* of its view's root */
    /* Fills in `panel->view`. One that must wait sets `panel->waiting`, and calls kbn_panel_done() later. */
    bool (*build)(kbn_panel *panel, kbn_error *err);
    bool isolated; /* a user decides how long it takes, so it is built in a child that can be killed */
    bool grows_with_links;              /* so a large network's CSV is written in a child too */
    bool (*shortcut)(kbn_panel *panel); /* may build an isolated one here and now, and says if it did */
    int64_t cache_ms; /* how long its HTML may be reused; 0 if it tells of one account, or is cheap */
} kbn_panel_kind;

/* An event or a changed setting ends a view's time in the cache early, unless it is of the past. */
enum { KBN_LIVE_CACHE_MS = 1000, KBN_PAST_CACHE_MS = 60000 };

struct kbn_panel {
    const kbn_panel_kind *kind;
    kbn_request *request;
    const kbn_engine *engine;
    const kbn_grant *grant;
    kbn_fields options;
    bool compact; /* it is not its page's subject: few rows, no controls, and a link to all */
    bool vital;   /* its failure is the page's */
    xmlNode *view;
    kbn_buffer text; /* its HTML; or with format=csv, what `build` wrote */
    bool waiting;
    void *state;
    void (*release_state)(void *state);
    kbn_cache_key key; /* private */
    kbn_cache_stamp stamp;
};

/* A kbn_done. */
void kbn_panel_done(void *panel, const kbn_error *err);
/* Gives the panel zeroed state. `release` frees what the state points to, and may be NULL. */
KBN_NONNULL void *kbn_panel_keep(kbn_panel *panel, size_t size, void (*release)(void *state));
/* Copies options to the view's attributes. The list ends in NULL. */
void kbn_panel_echo(kbn_panel *panel, const char *const *names);

typedef struct kbn_page {
    const char *title;
    const kbn_panel_kind *subject; /* its first panel; may be NULL */
    kbn_handler *add_more;         /* may be NULL */
} kbn_page;

/* For `add_more`. The first gives the panel the request's fields; the second makes a compact one. */
KBN_NONNULL kbn_panel *kbn_page_add(kbn_request *request, const kbn_panel_kind *kind);
KBN_NONNULL kbn_panel *kbn_page_add_compact(kbn_request *request, const kbn_panel_kind *kind);
void kbn_page_set_title(kbn_request *request, const char *title);

/* The handler of every route that has a page. */
kbn_handler kbn_get_page;
kbn_handler kbn_get_asset;
/* A page around one element, such as an <error>. */
bool kbn_page_answer_notice(kbn_request *request, unsigned status, const xmlNode *notice);
/* `problem` may be NULL. */
bool kbn_page_answer_sign_in(kbn_request *request, unsigned status, const char *problem);
/* Such as "links?sort=to". The caller frees it. */
KBN_NONNULL char *kbn_page_address(const kbn_request *request);

struct kbn_pages {
    xsltStylesheet *stylesheet;
    kbn_cache cache;
};

void kbn_pages_free(kbn_pages *pages); /* Accepts NULL. */
