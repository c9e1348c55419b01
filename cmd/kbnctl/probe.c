#include <stdio.h>

#include "commands.h"
#include "kbn/net/handle.h"
#include "kbn/probes/prober.h"
#include "path.h"

enum { CHECK_MS = 20, LONGEST_BANDWIDTH_WAIT_MS = 30000, LONGEST_PATH_WAIT_MS = 240000 };

typedef struct {
    const char *duration, *interval, *dscp, *budget, *key_file;
    bool no_bandwidth, trust_clock, path;
} given;

/* Delay and loss are measured first, so that the trains disturb none of their probes. */
typedef struct {
    kbn_arena arena;
    kbn_prober_settings settings;
    kbn_probe_path_settings route;
    int64_t duration_ms, give_up_ms;
    bool wants_bandwidth, wants_path;
    kbn_prober *prober;
    kbn_probe_path *path;
    xmlNode *link;
} measurement;

static void show_values(xmlNode *element, const kbn_link_report *report, kbn_metric_set metrics) {
    for (kbn_metric metric = 0; metric < KBN_METRIC_COUNT; metric++)
        if (report->values.present & metrics & KBN_METRIC_BIT(metric))
            kbn_set_milli(element, kbn_metrics[metric].name, report->values.of[metric]);
    for (kbn_note note = 0; note < KBN_NOTE_COUNT; note++)
        if (!kbn_element_get(element, kbn_notes[note].name))
            kbn_set_text(element, kbn_notes[note].name, report->notes[note]);
}

static void finish(measurement *self, uv_timer_t *timer) {
    kbn_probe_path_close(self->path);
    kbn_prober_close(self->prober);
    kbn_handle_free(timer);
}

static void await_bandwidth(uv_timer_t *timer) {
    measurement *self = timer->data;
    kbn_probe_path_status status = kbn_probe_path_status_of(self->path);
    if (!status.bandwidth_tests && status.state == KBN_LINK_UP && kbn_steady_ms() < self->give_up_ms) {
        kbn_timer_set(timer, await_bandwidth, CHECK_MS);
        return;
    }
    kbn_link_report report = {0};
    kbn_probe_path_report(self->path, &report);
    if (kbn_values_has(&report.values, KBN_BANDWIDTH)) {
        show_values(self->link, &report, KBN_METRIC_BIT(KBN_BANDWIDTH));
        kbn_set_integer(self->link, "bandwidth_bytes", status.bandwidth_bytes);
    }
    finish(self, timer);
}

static void start_bandwidth(uv_timer_t *timer) {
    measurement *self = timer->data;
    if (!self->wants_bandwidth || !kbn_probe_path_status_of(self->path).takes_trains) {
        finish(self, timer);
        return;
    }
    self->give_up_ms = kbn_steady_ms() + LONGEST_BANDWIDTH_WAIT_MS;
    kbn_probe_path_set_tests(self->path, (kbn_period){.interval_ms = LONGEST_BANDWIDTH_WAIT_MS});
    await_bandwidth(timer);
}

/* Nothing says what is usual here, so the hop that adds most delay is named if none is worse. */
static void show_path(xmlNode *link, const kbn_traceroute *traceroute) {
    kbn_path_fault fault = kbn_traceroute_find_fault(traceroute, NULL, NULL);
    if (fault.kind == KBN_PATH_SOUND)
        fault = kbn_traceroute_find_longest_step(traceroute);
    if (traceroute->hop_count && !traceroute->is_cut)
        kbn_set_integer(link, "hops", traceroute->hop_count);
    if (traceroute->mtu)
        kbn_set_integer(link, "path_mtu", traceroute->mtu);
    if (traceroute->has_black_hole)
        kbn_set_flag(link, "mtu_black_hole", true);
    kbn_path_fault_set_attributes(&fault, link);
    kbn_traceroute_describe(traceroute, &fault, link);
}

static void await_path(uv_timer_t *timer) {
    measurement *self = timer->data;
    if (kbn_probe_path_status_of(self->path).is_tracing && kbn_steady_ms() < self->give_up_ms) {
        kbn_timer_set(timer, await_path, CHECK_MS);
        return;
    }
    const kbn_traceroute *traceroute = kbn_probe_path_take_traceroute(self->path, true);
    if (traceroute)
        show_path(self->link, traceroute);
    kbn_probe_path_set_tracing(self->path, false, false);
    start_bandwidth(timer);
}

static void end_probing(uv_timer_t *timer) {
    measurement *self = timer->data;
    kbn_probe_path_status status = kbn_probe_path_status_of(self->path);
    if (status.state == KBN_LINK_UNKNOWN) {
        kbn_timer_set(timer, end_probing, CHECK_MS);
        return;
    }
    kbn_link_report report = {0};
    kbn_probe_path_report(self->path, &report);
    kbn_set_text(self->link, "state", kbn_link_state_names[report.state]);
    show_values(self->link, &report, KBN_ALL_METRICS);
    if (!self->wants_path || !status.address.port) {
        start_bandwidth(timer);
        return;
    }
    self->give_up_ms = kbn_steady_ms() + LONGEST_PATH_WAIT_MS;
    kbn_probe_path_set_tracing(self->path, true, false);
    await_path(timer);
}

static bool measure(measurement *self, kbn_error *err) {
    uv_loop_t loop;
    uv_loop_init(&loop);
    bool opened = (self->prober = kbn_prober_open(&loop, &self->settings, err));
    if (opened) {
        self->path = kbn_probe_path_open(self->prober, &self->route);
        kbn_timer_set(kbn_timer_new(&loop, self), end_probing, self->duration_ms);
    }
    uv_run(&loop, UV_RUN_DEFAULT);
    uv_loop_close(&loop);
    return opened;
}

static bool read_options(const given *options, const char *host, measurement *self, kbn_error *err) {
    int64_t dscp;
    if (!kbn_endpoint_parse(host, KBN_DEFAULT_PROBE_PORT, &self->arena, &self->route.far, err))
        return false;
    if (!kbn_parse_duration(options->duration, &self->duration_ms, err))
        return kbn_fail_within(err, "--duration");
    if (!kbn_parse_duration(options->interval, &self->route.probes.interval_ms, err))
        return kbn_fail_within(err, "--interval");
    if (self->route.probes.interval_ms < 1 || self->route.probes.interval_ms > self->duration_ms)
        return kbn_fail(err, "--interval must be at least 1ms, and no longer than --duration");
    if (!kbn_parse_size(options->budget, &self->settings.bandwidth_budget_bytes, err))
        return kbn_fail_within(err, "--budget");
    if (!kbn_parse_integer(options->dscp, 0, 63, &dscp, err))
        return kbn_fail_within(err, "--dscp");
    self->settings.dscp = (uint8_t)dscp;
    self->settings.trust_clock = options->trust_clock;
    self->wants_path = options->path;
    self->wants_bandwidth = !options->no_bandwidth;
    KBN_AUTO_FREE char *key = options->key_file ? kbn_prober_read_key(options->key_file, err) : NULL;
    self->settings.key = kbn_arena_strdup(&self->arena, key);
    return key || !options->key_file;
}

static void print_for_people(const xmlNode *link) {
    printf("%-18s %s is %s\n", "Link", kbn_element_get(link, "address"), kbn_element_get(link, "state"));
    for (const kbn_metric_info *metric = kbn_metrics; metric < kbn_metrics + KBN_METRIC_COUNT; metric++) {
        const char *value = kbn_element_get(link, metric->name);
        if (value)
            printf("%-18s %s%s%s\n", metric->title, value, *metric->unit->symbol ? " " : "",
                   metric->unit->symbol);
    }
    if (kbn_element_get(link, "bandwidth_bytes"))
        printf("%-18s %s, from %s bytes\n", "Confidence", kbn_element_get(link, "bandwidth_confidence"),
               kbn_element_get(link, "bandwidth_bytes"));
}

static int show(const kbnctl *ctl, const measurement *self, xmlNode *links) {
    const char *reason = kbn_element_get(self->link, "reason");
    if (ctl->format == KBNCTL_CSV && self->wants_path)
        kbnctl_print_path(ctl, self->link);
    else if (ctl->format != KBNCTL_TABLE)
        kbnctl_print(ctl, ctl->format == KBNCTL_CSV ? links : self->link, &(kbnctl_table){0});
    else if (!reason)
        print_for_people(self->link);
    if (ctl->format == KBNCTL_TABLE && self->wants_path && kbn_element_get(self->link, "address")) {
        fputs(reason ? "" : "\n", stdout);
        kbnctl_print_path(ctl, self->link);
    }
    if (!reason)
        return KBN_EXIT_OK;
    fprintf(stderr, "%s: %s: %s\n", ctl->command, kbnctl_argument(ctl, 0), reason);
    if (kbn_element_get(self->link, "address"))
        fprintf(stderr,
                "A monitor answers only its peers and its reflect_for, on UDP port %u, and only with its key "
                "if it has one.\n",
                self->route.far.port);
    return KBN_EXIT_FAILURE;
}

int kbnctl_probe(kbnctl *ctl, int argc, char **argv) {
    given values = {.duration = "3s", .interval = "20ms", .dscp = "0", .budget = "1500kB", .key_file = NULL};
    const kbn_option options[] = {
        {"duration", "TIME", "how long to probe (default: 3s)", .value = &values.duration},
        {"interval", "TIME", "between probes (default: 20ms)", .value = &values.interval},
        {"dscp", "NUMBER", "the class of service, 0 to 63", .value = &values.dscp},
        {"key-file", "FILE", "the key for authenticated mode", .value = &values.key_file},
        {"budget", "SIZE", "the most that the bandwidth test may send (default: 1500kB)",
         .value = &values.budget},
        {"path", NULL, "also find the hops and the MTU; placing a loss takes a minute", .flag = &values.path},
        {"no-bandwidth", NULL, "send no packet trains", .flag = &values.no_bandwidth},
        {"trust-clock", NULL, "take this host's clock as synchronized", .flag = &values.trust_clock},
    };
    kbn_command_line line = {.name = "kbnctl probe",
                             .synopsis = "HOST[:PORT] [OPTIONS]",
                             .about =
                                 "Measures the link to a monitor, or to any STAMP or TWAMP Light reflector.",
                             .options = options,
                             .option_count = KBN_COUNT(options),
                             .least_arguments = 1,
                             .most_arguments = 1};
    if (!kbnctl_parse(ctl, KBNCTL_FORMATS, line, argc, argv))
        return ctl->exit_code;
    KBN_AUTO_DOCUMENT *links = kbn_document_new("links");
    measurement self = {.link = kbn_element_add(links, "link")};
    kbn_set_text(self.link, "to", kbnctl_argument(ctl, 0));
    kbn_error err;
    int exit_code = !read_options(&values, kbnctl_argument(ctl, 0), &self, &err)
                        ? kbn_usage_error(line.name, "%s", err.text)
                    : measure(&self, &err) ? show(ctl, &self, links)
                                           : kbnctl_fail(ctl, &err);
    kbn_arena_free(&self.arena);
    return exit_code;
}
