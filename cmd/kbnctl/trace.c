/* Asks a site's router for a trace, on that site's broker and with the router's own login. */
#include <libxml/parser.h>
#include <string.h>

#include "commands.h"
#include "host_files.h"
#include "kbn/base/clock.h"
#include "kbn/base/file.h"
#include "kbn/base/random.h"
#include "kbn/base/text.h"
#include "kbn/model/whereabouts.h"
#include "kbn/net/handle.h"
#include "kbn/net/mqtt.h"
#include "kbn/net/nats.h"
#include "kbn/net/nats_subject.h"
#include "kbn/router/broker.h"
#include "output.h"

enum { PATIENCE_MS = KBN_TRACE_PATIENCE_MS + 10000, REPEAT_MS = 1000, MAX_ANSWER_BYTES = 64 << 10 };

typedef struct {
    kbn_mqtt *mqtt; /* One of these two is NULL. */
    kbn_nats *nats;
    uv_timer_t *timer;
    int64_t end_ms;
    size_t tries_left; /* to connect */
    const char *site;
    char *word, *request, *request_topic, *answer_topic;
    bool is_over;
    xmlNode *answer; /* If this is NULL at the end, `failure` says why. */
    kbn_error failure;
} inquiry;

/* A router that has only just connected may miss the first request. It knows a repeated one by its word. */
static void send_request(inquiry *self) {
    kbn_message request = {.topic = self->request_topic,
                           .payload = self->request,
                           .payload_size = strlen(self->request),
                           .qos = 1};
    if (self->mqtt && kbn_mqtt_is_up(self->mqtt))
        kbn_mqtt_publish(self->mqtt, &request, NULL, NULL);
    KBN_AUTO_BUFFER subject = {0};
    if (kbn_nats_is_up(self->nats) && kbn_nats_subject_of(request.topic, &subject, NULL))
        kbn_nats_publish(
            self->nats,
            &(kbn_nats_message){.subject = subject.data,
                                .payload = kbn_cursor_over(request.payload, request.payload_size)},
            NULL);
}

static void begin_asking(inquiry *self) {
    kbn_fail(
        &self->failure,
        "the router of %s does not answer; check that it runs and forwards, and that this login may read "
        "and write kbn/router/#",
        self->site);
    send_request(self);
}

static void on_up(void *context, kbn_mqtt_connack connack) {
    (void)connack;
    inquiry *self = context;
    kbn_mqtt_subscribe(self->mqtt, (kbn_mqtt_subscription){.filter = self->answer_topic, .no_replay = true});
    begin_asking(self);
}

static void on_nats_up(void *context) {
    inquiry *self = context;
    KBN_AUTO_BUFFER subject = {0};
    if (kbn_nats_subject_of(self->answer_topic, &subject, NULL))
        kbn_nats_subscribe(self->nats, subject.data, NULL, 1);
    begin_asking(self);
}

static void on_down(void *context, const kbn_error *err) {
    inquiry *self = context;
    if (self->is_over)
        return;
    kbn_fail(&self->failure, "cannot use the broker of %s: %s%s", self->site, err->text,
             err->fault == KBN_FAULT_DENIED ? "; give that site's local file as --local" : "");
    self->is_over = !--self->tries_left;
}

static void on_refusal(void *context, const kbn_mqtt_answer *answer) {
    inquiry *self = context;
    if (answer->verdict != KBN_MQTT_REFUSED || self->is_over)
        return;
    kbn_fail(
        &self->failure,
        "the broker of %s refuses kbn/router/# to this login (%s); give that site's local file as --local",
        self->site, answer->reason);
    self->is_over = true;
}

static void on_nats_denied(void *context, kbn_nats_violation violation, const char *subject) {
    (void)violation, (void)subject;
    on_refusal(context, &(kbn_mqtt_answer){.verdict = KBN_MQTT_REFUSED, .reason = "a permissions violation"});
}

static void take_answer(inquiry *self, const void *payload, size_t size) {
    if (self->is_over || !size || size > MAX_ANSWER_BYTES || memmem(payload, size, "<!", 2))
        return;
    xmlDoc *document = xmlReadMemory(payload, (int)size, NULL, "UTF-8",
                                     XML_PARSE_NONET | XML_PARSE_NOERROR | XML_PARSE_NOWARNING);
    xmlNode *root = xmlDocGetRootElement(document);
    self->is_over = root && kbn_text_equal(kbn_element_get(root, "word"), self->word);
    if (self->is_over)
        self->answer = root;
    else
        xmlFreeDoc(document);
}

static void on_message(void *context, const kbn_message *message, const kbn_mqtt_arrival *arrival) {
    (void)arrival;
    take_answer(context, message->payload, message->payload_size);
}

static void on_nats_message(void *context, const kbn_nats_message *message) {
    take_answer(context, message->payload.at, kbn_cursor_left(message->payload));
}

static void talk_nats(inquiry *self, uv_loop_t *loop, const kbn_nats_target *target) {
    self->nats = kbn_nats_open(loop, target,
                               (kbn_nats_hooks){.up = on_nats_up,
                                                .down = on_down,
                                                .message = on_nats_message,
                                                .denied = on_nats_denied,
                                                .context = self});
    while (!self->is_over) {
        kbn_nats_flush(self->nats);
        uv_run(loop, UV_RUN_ONCE);
    }
    kbn_nats_close(self->nats);
}

static void talk_mqtt(inquiry *self, uv_loop_t *loop, const kbn_mqtt_target *target) {
    self->mqtt = kbn_mqtt_open(loop, target,
                               (kbn_mqtt_hooks){.up = on_up,
                                                .down = on_down,
                                                .message = on_message,
                                                .published = on_refusal,
                                                .subscribed = on_refusal,
                                                .context = self});
    while (!self->is_over) {
        kbn_mqtt_flush(self->mqtt);
        uv_run(loop, UV_RUN_ONCE);
    }
    kbn_mqtt_leave(self->mqtt);
    kbn_mqtt_close(self->mqtt);
}

static void on_timer(uv_timer_t *timer) {
    inquiry *self = timer->data;
    self->is_over |= kbn_steady_ms() >= self->end_ms;
    send_request(self);
}

/* Returns the router's answer, which the caller frees, or NULL. */
static xmlNode *ask(const kbn_mesh *mesh, const kbn_mesh_broker *from, const char *to, kbn_error *err) {
    KBN_AUTO_FREE char *word =
        kbn_format("%012llx", (unsigned long long)kbn_random_from_system().state >> 16);
    KBN_AUTO_FREE char *id = kbn_format("kbn-trace-%s", word), *request = kbn_format("%s %s", word, to);
    KBN_AUTO_FREE char *request_topic = kbn_router_own_topic(from->name, KBN_TRACE_REQUESTS);
    KBN_AUTO_FREE char *answer_topic = kbn_router_own_topic(from->name, KBN_TRACE_ANSWERS);
    inquiry self = {.end_ms = kbn_steady_ms() + PATIENCE_MS,
                    .tries_left = 2 * from->urls.count,
                    .site = from->name,
                    .word = word,
                    .request = request,
                    .request_topic = request_topic,
                    .answer_topic = answer_topic};
    kbn_fail(&self.failure, "the broker of %s does not answer", from->name);
    uv_loop_t loop;
    uv_loop_init(&loop);
    self.timer = kbn_timer_new(&loop, &self);
    uv_timer_start(self.timer, on_timer, REPEAT_MS, REPEAT_MS);
    kbn_login login = kbn_mesh_login(mesh, from);
    if (kbn_urls_are_nats(&from->urls))
        talk_nats(&self, &loop,
                  &(kbn_nats_target){.urls = from->urls, .name = id, .login = login, .nearby = true});
    else
        talk_mqtt(
            &self, &loop,
            &(kbn_mqtt_target){
                .urls = from->urls, .client_id = id, .login = login, .nearby = true, .allow_311 = true});
    kbn_handle_free(self.timer);
    uv_run(&loop, UV_RUN_DEFAULT);
    uv_loop_close(&loop);
    *err = self.failure;
    return self.answer;
}

static void print_trace(const kbnctl *ctl, const kbn_trace *trace) {
    static const kbnctl_column columns[] = {{"site", "SITE", KBNCTL_TEXT, false},
                                            {"outcome", "OUTCOME", KBNCTL_TEXT, false},
                                            {"wait_ms", "WAIT ms", KBNCTL_EXACT, false},
                                            {"delay_ms", "DELAY TO NEXT ms", KBNCTL_NUMBER, false}};
    KBN_AUTO_FREE char *summary = kbn_trace_explain(trace);
    KBN_AUTO_DOCUMENT *root = kbn_document_new("trace");
    kbn_set_text(root, "from", trace->hops->site);
    kbn_trace_describe(trace, root);
    kbn_set_flag(root, "arrived", kbn_trace_has_arrived(trace));
    kbn_set_text(root, "summary", summary);
    kbnctl_print(ctl, root, &(kbnctl_table){KBNCTL_COLUMNS(columns)});
    if (ctl->format != KBNCTL_TABLE)
        return;
    printf("\n%s", summary);
    if (kbn_trace_has_arrived(trace))
        printf(" The answer was back after %lld ms.", (long long)trace->round_trip_ms);
    putchar('\n');
}

static bool trace(const kbnctl *ctl, const kbn_mesh *mesh, const kbn_mesh_broker *from, const char *to,
                  bool *has_arrived, kbn_error *err) {
    kbn_login login = kbn_mesh_login(mesh, from);
    KBN_AUTO_DOCUMENT *answer = kbn_login_check(&login, err) ? ask(mesh, from, to, err) : NULL;
    if (!answer)
        return false;
    KBN_AUTO_FREE char *refusal = kbn_strdup(kbn_element_get(answer, "refusal"));
    if (refusal) {
        kbn_text_make_plain(refusal);
        return kbn_fail(err, "the router of %s sends no tracer to %s: %s", from->name, to, refusal);
    }
    KBN_AUTO(kbn_arena_free) kbn_arena arena = {0};
    KBN_AUTO(kbn_whereabouts_free) kbn_whereabouts told = {0};
    if (!kbn_whereabouts_read(answer, &told, &arena, NULL) || !told.traces.count)
        return kbn_fail(err, "the router's answer cannot be read; use the kbnctl of its release");
    print_trace(ctl, told.traces.items);
    *has_arrived = kbn_trace_has_arrived(told.traces.items);
    return true;
}

static int run(const kbnctl *ctl, const kbn_mesh *mesh) {
    kbn_error err;
    const kbn_mesh_broker *from = kbn_mesh_find_broker(mesh, kbnctl_argument(ctl, 0), &err);
    const kbn_mesh_broker *to = from ? kbn_mesh_find_broker(mesh, kbnctl_argument(ctl, 1), &err) : NULL;
    if (!to)
        return kbn_usage_error(ctl->command, "%s", err.text);
    if (from == to)
        return kbn_usage_error(ctl->command, "name two different sites");
    if (!kbn_urls_allow_router(&from->urls))
        return kbn_usage_error(ctl->command,
                               "[broker %s] has no MQTT or NATS url, so it has no router to ask", from->name);
    bool has_arrived = false;
    if (!trace(ctl, mesh, from, to->name, &has_arrived, &err))
        return kbnctl_fail(ctl, &err);
    return has_arrived ? KBN_EXIT_OK : KBN_EXIT_FAILURE;
}

int kbnctl_trace(kbnctl *ctl, int argc, char **argv) {
    const char *path = "mesh.conf", *local = NULL;
    const kbn_option options[] = {
        {"config", "FILE", "the mesh file (default: mesh.conf)", .value = &path},
        {"local", "FILE", "the login of FROM's router (default: FROM.local.conf beside the mesh file)",
         .value = &local},
    };
    kbn_command_line line = {
        .name = "kbnctl trace",
        .synopsis = "[OPTIONS] FROM TO",
        .about =
            "Has the router of FROM send a tracer along the path of its messages for TO, and prints each\n"
            "hop with its wait and delay. It exits with 1 unless the tracer arrives.",
        .options = options,
        .option_count = KBN_COUNT(options),
        .least_arguments = 2,
        .most_arguments = 2};
    if (!kbnctl_parse(ctl, KBNCTL_FORMATS | KBNCTL_NO_PROFILE, line, argc, argv))
        return ctl->exit_code;
    KBN_AUTO_FREE char *folder = kbn_path_beside(path, ".");
    KBN_AUTO(kbn_host_files_free) kbn_host_files found = kbn_host_files_find(folder, kbnctl_argument(ctl, 0));
    KBN_AUTO(kbn_problems_free) kbn_problems problems = {0};
    kbn_mesh *mesh = kbn_mesh_load(path, local ? local : found.local, &problems);
    kbn_problems_print(&problems);
    int exit_code = problems.count ? KBN_EXIT_USAGE : run(ctl, mesh);
    kbn_mesh_free(mesh);
    return exit_code;
}
