#include "page.h"

#include <string.h>

#include "embedded.h"
#include "kbn/base/text.h"
#include "routes.h"

/* A page while its panels are built. */
typedef struct {
    char *title;
    KBN_ARRAY(kbn_panel *) panels;
    size_t unfinished;
    bool failed;
    kbn_error failure;
} draft;

static kbn_pages *pages_of(kbn_portal *portal) {
    if (!portal->pages) {
        portal->pages = kbn_alloc(1, sizeof *portal->pages);
        portal->pages->stylesheet = kbn_stylesheet_load();
    }
    return portal->pages;
}

void kbn_pages_free(kbn_pages *pages) {
    if (!pages)
        return;
    xsltFreeStylesheet(pages->stylesheet);
    kbn_cache_free(&pages->cache);
    free(pages);
}

char *kbn_page_address(const kbn_request *request) {
    kbn_buffer address = {0};
    kbn_buffer_printf(&address, "%s%s", request->path + 1, request->fields.all.count ? "?" : "");
    kbn_fields_write(&request->fields, &address);
    return kbn_buffer_take(&address);
}

static xmlNode *new_frame(const kbn_request *request, const char *title) {
    xmlNode *frame = kbn_document_new("page");
    KBN_AUTO_FREE char *root = kbn_request_root(request);
    kbn_set_text(frame, "title", title);
    kbn_set_text(frame, "root", root);
    if (request->route && request->route->page)
        kbn_set_text(frame, "name", request->path + 1);
    if (request->account && kbn_audience_includes(KBN_FOR_VIEWERS, request->grant->role)) {
        kbn_set_text(frame, "user", request->account->name);
        kbn_set_text(frame, "role", kbn_role_names[request->grant->role]);
        kbn_describe_status(request, kbn_element_add(frame, "status"));
    }
    return frame;
}

static bool answer_html(kbn_request *request, unsigned status, const xmlNode *frame) {
    KBN_AUTO_BUFFER html = {0};
    kbn_buffer_add_text(&html, "<!DOCTYPE html>\n");
    kbn_render(pages_of(request->portal)->stylesheet, frame, &html);
    return kbn_answer(request, status, kbn_media_type(KBN_HTML), &html);
}

bool kbn_page_answer_notice(kbn_request *request, unsigned status, const xmlNode *notice) {
    KBN_AUTO_DOCUMENT *frame = new_frame(request, status == 200   ? "Done"
                                                  : status == 404 ? "Not found"
                                                                  : "Not done");
    kbn_element_copy(kbn_element_add(frame, "notice"), notice);
    return answer_html(request, status, frame);
}

bool kbn_page_answer_sign_in(kbn_request *request, unsigned status, const char *problem) {
    KBN_AUTO_DOCUMENT *frame = new_frame(request, "Sign in");
    xmlNode *form = kbn_element_add(frame, "sign-in");
    kbn_set_text(form, "problem", problem);
    kbn_set_text(form, "name", kbn_fields_get(&request->fields, "name"));
    kbn_set_text(form, "next", kbn_fields_get(&request->fields, "next"));
    return answer_html(request, status, frame);
}

static void release_draft(void *state) {
    draft *page = state;
    KBN_EACH (each, page->panels) {
        kbn_panel *panel = *each;
        if (panel->release_state)
            panel->release_state(panel->state);
        free(panel->state);
        kbn_fields_free(&panel->options);
        kbn_document_free(&panel->view);
        kbn_buffer_free(&panel->text);
        free(panel->key.text);
        free(panel);
    }
    free(page->panels.items);
    free(page->title);
}

kbn_panel *kbn_page_add_compact(kbn_request *request, const kbn_panel_kind *kind) {
    draft *page = request->state;
    kbn_panel *panel = kbn_alloc(1, sizeof *panel);
    *panel = (kbn_panel){kind, request, request->engine, request->grant, .compact = true};
    KBN_APPEND(page->panels, panel);
    return panel;
}

kbn_panel *kbn_page_add(kbn_request *request, const kbn_panel_kind *kind) {
    kbn_panel *panel = kbn_page_add_compact(request, kind);
    panel->compact = false;
    KBN_EACH (field, request->fields.all)
        if (strcmp(field->name, "format") != 0)
            kbn_fields_set(&panel->options, field->name, field->value);
    return panel;
}

void kbn_page_set_title(kbn_request *request, const char *title) {
    kbn_string_set(&((draft *)request->state)->title, title);
}

void *kbn_panel_keep(kbn_panel *panel, size_t size, void (*release)(void *state)) {
    panel->release_state = release;
    return panel->state = kbn_alloc(1, size);
}

void kbn_panel_echo(kbn_panel *panel, const char *const *names) {
    for (; *names; names++)
        kbn_set_text(panel->view, *names, kbn_fields_get(&panel->options, *names));
}

static void answer_csv(kbn_request *request, kbn_panel *panel) {
    KBN_AUTO_FREE char *disposition = kbn_format("attachment; filename=\"%s.csv\"", panel->kind->name);
    KBN_AUTO_BUFFER body = {0};
    kbn_buffer_add_text(&body, "\xEF\xBB\xBF"); /* without this mark, spreadsheets misread accents */
    kbn_buffer_add(&body, panel->text.data, panel->text.size);
    kbn_answer(request, 200, kbn_media_type(KBN_CSV), &body);
    kbn_exchange_add_header(request->exchange, "Content-Disposition", disposition);
}

static void answer_page(kbn_request *request, const draft *page) {
    KBN_AUTO_DOCUMENT *frame = new_frame(request, page->title);
    KBN_EACH (panel, page->panels) {
        if (request->media != KBN_HTML) {
            kbn_element_copy(frame, (*panel)->view);
            continue;
        }
        xmlNode *slot = kbn_element_add(frame, "panel");
        kbn_set_text(slot, "kind", (*panel)->kind->name);
        kbn_element_add_text(slot, kbn_buffer_text(&(*panel)->text));
    }
    if (request->media == KBN_HTML)
        answer_html(request, 200, frame);
    else
        kbn_answer_document(request, frame);
}

static void finish_one(kbn_request *request) {
    draft *page = request->state;
    if (--page->unfinished)
        return;
    if (page->failed)
        kbn_answer_error(request, &page->failure);
    else if (request->media == KBN_CSV)
        answer_csv(request, page->panels.items[0]);
    else
        answer_page(request, page);
}

static void show_failure(kbn_panel *panel, const kbn_error *err) {
    draft *page = panel->request->state;
    if (panel->vital) {
        page->failed = true;
        page->failure = *err;
    }
    kbn_error plain = *err;
    kbn_text_make_plain(plain.text);
    kbn_document_free(&panel->view);
    panel->view = kbn_document_new("failure");
    kbn_set_text(panel->view, "of", panel->kind->name);
    kbn_set_text(panel->view, "title", kbn_fields_get(&panel->options, "title"));
    kbn_set_text(panel->view, "message", plain.text);
}

void kbn_panel_done(void *context, const kbn_error *err) {
    kbn_panel *panel = context;
    kbn_request *request = panel->request;
    kbn_pages *pages = request->portal->pages;
    if (err)
        show_failure(panel, err);
    if (request->media == KBN_HTML && !panel->text.size)
        kbn_render(pages->stylesheet, panel->view, &panel->text);
    /* A query that ran out of time is kept too, or each refresh would run it again. */
    if (panel->key.text && (!err || (!panel->vital && err->fault == KBN_FAULT_INVALID)))
        kbn_cache_put(&pages->cache, panel->key, panel->stamp, kbn_steady_ms() + panel->kind->cache_ms,
                      &panel->text);
    finish_one(request);
}

/* Whether a panel's result is its `text`, as opposed to its view. */
static bool is_text(kbn_media media) {
    return media == KBN_HTML || media == KBN_CSV;
}

static bool build_in_child(void *context, kbn_buffer *out, kbn_error *err) {
    kbn_panel *panel = context;
    if (!panel->kind->build(panel, err))
        return false;
    if (is_text(panel->request->media)) {
        if (panel->request->media == KBN_HTML)
            kbn_render(panel->request->portal->pages->stylesheet, panel->view, &panel->text);
        *out = panel->text;
        return true;
    }
    xmlChar *xml;
    int size;
    xmlDocDumpMemoryEnc(panel->view->doc, &xml, &size, "UTF-8");
    kbn_buffer_add(out, xml, (size_t)size);
    xmlFree(xml);
    return true;
}

static void on_built_in_child(void *context, kbn_buffer *out, const kbn_error *err) {
    kbn_panel *panel = context;
    xmlDoc *view = NULL;
    if (!err && is_text(panel->request->media)) {
        kbn_buffer_add(&panel->text, out->data, out->size);
    } else if (!err && (view = xmlReadDoc(BAD_CAST kbn_buffer_text(out), NULL, NULL, XML_PARSE_NONET))) {
        kbn_document_free(&panel->view);
        panel->view = xmlDocGetRootElement(view);
    }
    kbn_panel_done(panel, err);
}

/* New reports spoil a cached view only where making another is cheap. */
static bool take_from_cache(kbn_panel *panel) {
    const kbn_engine *engine = panel->engine;
    bool cheap =
        panel->kind->cache_ms <= KBN_LIVE_CACHE_MS && engine->network.link_count <= KBN_SMALL_NETWORK_LINKS;
    if (panel->kind->cache_ms < KBN_PAST_CACHE_MS)
        panel->stamp = (kbn_cache_stamp){cheap ? engine->counters.reports : 0, engine->events.stored,
                                         engine->settings.revision, engine->routes_version};
    KBN_AUTO_BUFFER view = {0};
    kbn_buffer_printf(&view, "%s %d ", panel->kind->name, panel->compact);
    kbn_fields_write(&panel->options, &view);
    panel->key = kbn_cache_key_of(panel->grant, view.data);
    const kbn_buffer *html =
        kbn_cache_get(&panel->request->portal->pages->cache, panel->key, panel->stamp, kbn_steady_ms());
    if (html)
        kbn_buffer_add(&panel->text, html->data, html->size);
    return html != NULL;
}

static void start_panel(kbn_panel *panel) {
    kbn_request *request = panel->request;
    if (request->media == KBN_HTML && panel->kind->cache_ms && take_from_cache(panel))
        return;
    ((draft *)request->state)->unfinished++;
    panel->view = kbn_document_new(panel->kind->name);
    kbn_set_text(panel->view, "role", kbn_role_names[panel->grant->role]);
    if (panel->compact) {
        kbn_set_flag(panel->view, "compact", true);
        kbn_set_text(panel->view, "title", kbn_fields_get(&panel->options, "title"));
    }
    kbn_error err;
    bool built = panel->kind->shortcut && panel->kind->shortcut(panel);
    bool long_export = request->media == KBN_CSV && panel->kind->grows_with_links &&
                       panel->engine->network.link_count > KBN_SMALL_NETWORK_LINKS;
    if (!built && (panel->kind->isolated || long_export))
        kbn_aggregator_isolate(request->portal->aggregator,
                               long_export ? KBN_WHOLE_VIEW_LIMIT_MS : KBN_ISOLATED_LIMIT_MS, build_in_child,
                               on_built_in_child, panel);
    else if (!built && !panel->kind->build(panel, &err))
        kbn_panel_done(panel, &err);
    else if (!panel->waiting)
        kbn_panel_done(panel, NULL);
}

bool kbn_get_page(kbn_request *request, kbn_error *err) {
    const kbn_page *plan = request->route->page;
    pages_of(request->portal);
    draft *page = kbn_request_keep(request, sizeof *page, release_draft);
    page->title = kbn_strdup(plan->title);
    page->unfinished = 1;
    if (plan->subject)
        kbn_page_add(request, plan->subject)->vital = true;
    if (plan->add_more && request->media != KBN_CSV && !plan->add_more(request, err))
        return false;
    KBN_EACH (panel, page->panels)
        if (!page->failed)
            start_panel(*panel);
    finish_one(request);
    return true;
}

bool kbn_get_asset(kbn_request *request, kbn_error *err) {
    const char *name = request->path + strlen("/assets/");
    for (const kbn_embedded_file *file = kbn_embedded_files; file->name; file++) {
        if (strcmp(file->name, name) == 0) {
            kbn_buffer_add_text(&request->output, file->text);
            kbn_answer_output(request, NULL);
            return true;
        }
    }
    return kbn_fail_as(err, KBN_FAULT_SYSTEM, "%s was not built into the program", name);
}
