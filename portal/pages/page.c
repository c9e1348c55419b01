#include "page.h"

#include <string.h>

#include "base_page.h"
#include "kbn/base/text.h"
#include "reader/routes.h"
#include "reader/status.h"

/* A page while its panels are built. */
typedef struct {
    char *title;
    KBN_ARRAY(kbn_panel *) panels;
    size_t unfinished;
    bool failed;
    kbn_error failure;
} pending_page;

static void release_pending_page(void *state) {
    pending_page *page = state;
    KBN_EACH (each, page->panels) {
        kbn_panel *panel = *each;
        if (panel->release_state)
            panel->release_state(panel->state);
        free(panel->state);
        kbn_fields_free(&panel->options);
        kbn_document_free(&panel->view);
        kbn_buffer_free(&panel->text);
        kbn_arena_free(&panel->arena);
        free(panel->key.text);
        free(panel);
    }
    free(page->panels.items);
    free(page->title);
}

kbn_panel *kbn_page_add_compact(kbn_request *request, const kbn_panel_kind *kind) {
    pending_page *page = request->state;
    kbn_panel *panel = kbn_alloc(1, sizeof *panel);
    *panel = (kbn_panel){.kind = kind, .request = request, .reader = &request->reader, .compact = true};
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
    kbn_string_set(&((pending_page *)request->state)->title, title);
}

void *kbn_panel_new_state(kbn_panel *panel, size_t size, void (*release)(void *state)) {
    panel->release_state = release;
    panel->state = kbn_alloc(1, size);
    return panel->state;
}

void kbn_panel_copy_options(kbn_panel *panel, const char *const *names) {
    for (; *names; names++)
        kbn_set_text(panel->view, *names, kbn_fields_get(&panel->options, *names));
}

static void answer_csv(kbn_request *request, kbn_panel *panel) {
    KBN_AUTO_FREE char *disposition = kbn_format("attachment; filename=\"%s.csv\"", panel->kind->name);
    KBN_AUTO_BUFFER body = {0};
    kbn_buffer_add_text(&body, "\xEF\xBB\xBF"); /* Without this mark, spreadsheets misread accents. */
    kbn_buffer_add(&body, panel->text.data, panel->text.size);
    kbn_answer(request, 200, kbn_media_type(KBN_CSV), &body);
    kbn_exchange_add_header(request->exchange, "Content-Disposition", disposition);
}

static void answer_page(kbn_request *request, const pending_page *page) {
    KBN_AUTO_DOCUMENT *document = kbn_base_page_new(request, page->title);
    KBN_EACH (panel, page->panels) {
        if (request->media != KBN_HTML) {
            kbn_element_copy(document, (*panel)->view);
            continue;
        }
        xmlNode *slot = kbn_element_add(document, "panel");
        kbn_set_text(slot, "kind", (*panel)->kind->name);
        kbn_element_add_text(slot, kbn_buffer_text(&(*panel)->text));
    }
    if (request->media == KBN_HTML)
        kbn_page_answer_html(request, 200, document);
    else
        kbn_answer_document(request, document);
}

static void finish_panel(kbn_request *request) {
    pending_page *page = request->state;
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
    pending_page *page = panel->request->state;
    if (panel->required) {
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
    kbn_pages *pages = kbn_request_pages(request);
    if (err)
        show_failure(panel, err);
    if (request->media == KBN_HTML && !panel->text.size)
        kbn_render(kbn_pages_stylesheet(pages), panel->view, &panel->text);
    /* A query that ran out of time is kept too, or each refresh would run it again. */
    if (panel->key.text && (!err || (!panel->required && err->fault == KBN_FAULT_INVALID)))
        kbn_cache_put(kbn_pages_cache(pages), panel->key, panel->revisions,
                      kbn_steady_ms() + panel->kind->cache_ms, &panel->text);
    finish_panel(request);
}

/* Returns whether a panel's result is its `text`, as opposed to its view. */
static bool is_text(kbn_media media) {
    return media == KBN_HTML || media == KBN_CSV;
}

static bool build_in_child(void *context, kbn_buffer *out, kbn_error *err) {
    kbn_panel *panel = context;
    if (!panel->kind->build(panel, err))
        return false;
    if (is_text(panel->request->media)) {
        if (panel->request->media == KBN_HTML)
            kbn_render(kbn_pages_stylesheet(kbn_request_pages(panel->request)), panel->view, &panel->text);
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
    if (panel->kind->cache_ms < KBN_PAST_CACHE_MS)
        panel->revisions = kbn_reader_revisions(panel->reader);
    bool cheap = panel->kind->cache_ms <= KBN_LIVE_CACHE_MS && kbn_request_network_is_small(panel->request);
    if (!cheap)
        panel->revisions.reports = 0;
    KBN_AUTO_BUFFER view = {0};
    kbn_buffer_printf(&view, "%s %d ", panel->kind->name, panel->compact);
    kbn_fields_write(&panel->options, &view);
    panel->key = kbn_cache_key_of(panel->reader->grant, view.data);
    const kbn_buffer *html = kbn_cache_get(kbn_pages_cache(kbn_request_pages(panel->request)), panel->key,
                                           panel->revisions, kbn_steady_ms());
    if (html)
        kbn_buffer_add(&panel->text, html->data, html->size);
    return html != NULL;
}

/* Templates offer only the controls that this account can use, and say what is hidden from it. */
static void describe_account(const kbn_reader *reader, xmlNode *view) {
    kbn_role role = kbn_reader_role(reader);
    kbn_set_text(view, "role", kbn_role_names[role]);
    if (!kbn_reader_sees_all_brokers(reader))
        kbn_set_flag(view, "hides_brokers", true);
    if (kbn_reader_metric_limit(reader)->count)
        kbn_set_flag(view, "hides_metrics", true);
    if (!kbn_reader_check_routes(reader, NULL))
        kbn_set_flag(view, "hides_routes", true);
    if (role != KBN_VIEWER && !kbn_reader_public_settings(reader).parent_url)
        kbn_set_flag(view, "may_steer", true);
}

static void start_panel(kbn_panel *panel) {
    kbn_request *request = panel->request;
    if (request->media == KBN_HTML && panel->kind->cache_ms && take_from_cache(panel))
        return;
    ((pending_page *)request->state)->unfinished++;
    panel->view = kbn_document_new(panel->kind->name);
    describe_account(panel->reader, panel->view);
    if (panel->compact) {
        kbn_set_flag(panel->view, "compact", true);
        kbn_set_text(panel->view, "title", kbn_fields_get(&panel->options, "title"));
    }
    kbn_error err;
    bool built = panel->kind->try_on_loop && panel->kind->try_on_loop(panel);
    bool long_export =
        request->media == KBN_CSV && panel->kind->grows_with_links && !kbn_request_network_is_small(request);
    if (!built && (panel->kind->isolated || long_export))
        kbn_request_isolate(request, long_export ? KBN_WHOLE_VIEW_LIMIT_MS : KBN_ISOLATED_LIMIT_MS,
                            build_in_child, on_built_in_child, panel);
    else if (!built && !panel->kind->build(panel, &err))
        kbn_panel_done(panel, &err);
    else if (!panel->waiting)
        kbn_panel_done(panel, NULL);
}

bool kbn_get_page(kbn_request *request, kbn_error *err) {
    const kbn_page *plan = request->route->page;
    /* The stylesheets are compiled now, so that no child process has to compile them for itself. */
    kbn_pages_stylesheet(kbn_request_pages(request));
    pending_page *page = kbn_request_new_state(request, sizeof *page, release_pending_page);
    page->title = kbn_strdup(plan->title);
    page->unfinished = 1;
    bool shows_form = plan->form && request->media == KBN_HTML;
    if (shows_form)
        kbn_page_add(request, plan->form);
    if (plan->subject)
        kbn_page_add(request, plan->subject)->required = !shows_form;
    if (plan->add_more && request->media != KBN_CSV && !plan->add_more(request, err))
        return false;
    KBN_EACH (panel, page->panels)
        if (!page->failed)
            start_panel(*panel);
    finish_panel(request);
    return true;
}
