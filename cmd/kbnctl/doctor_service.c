/* Runs the monitor's own watch for a moment. */
#include "doctor.h"
#include "kbn/base/clock.h"
#include "kbn/monitor/service_watch.h"
#include "kbn/net/handle.h"

enum { POLL_MS = 50, PATIENCE_MS = 15000 };

typedef struct {
    kbn_service_watch *watch;
    int64_t deadline_ms;
    xmlNode *findings;
} inspection;

static void add_findings(const kbn_service *service, xmlNode *findings) {
    const char *problem = service->notes[KBN_SERVICE_PROBLEM],
               *bridges = service->notes[KBN_SERVICE_LOST_BRIDGES];
    if (service->state == KBN_SERVICE_DOWN)
        kbnctl_add_finding(findings, KBNCTL_PROBLEM, "service", "%s", service->notes[KBN_SERVICE_REASON]);
    else if (service->state == KBN_SERVICE_UP)
        kbnctl_add_finding(findings, KBNCTL_OK, "service", "the broker answers the monitor in %s ms%s",
                           kbn_milli_format(service->of[KBN_SERVICE_RTT]).text,
                           problem ? "" : ", and shows its figures");
    if (problem)
        kbnctl_add_finding(findings, KBNCTL_WARNING, "service", "some of the broker's values are missing: %s",
                           problem);
    if (bridges)
        kbnctl_add_finding(findings, KBNCTL_WARNING, "service", "the broker's bridges are down: %s", bridges);
}

static void on_poll(uv_timer_t *timer) {
    inspection *self = timer->data;
    if (kbn_service_watch_has_looked(self->watch)) {
        add_findings(kbn_service_watch_read(self->watch), self->findings);
    } else if (kbn_steady_ms() >= self->deadline_ms) {
        kbnctl_add_finding(self->findings, KBNCTL_PROBLEM, "service",
                           "no address of the broker has answered in %d s", PATIENCE_MS / 1000);
    } else {
        kbn_timer_set(timer, on_poll, POLL_MS);
        return;
    }
    kbn_service_watch_close(self->watch);
    kbn_handle_free(timer);
}

static void ignore_change(void *context) {
    (void)context;
}

void kbnctl_check_service(const kbnctl_site *site, xmlNode *findings) {
    uv_loop_t loop;
    uv_loop_init(&loop);
    inspection self = {.watch = kbn_service_watch_open(&loop, ignore_change, NULL),
                       .deadline_ms = kbn_steady_ms() + PATIENCE_MS,
                       .findings = findings};
    kbn_service_watch_configure(self.watch, site->mesh, site->broker);
    kbn_timer_set(kbn_timer_new(&loop, &self), on_poll, POLL_MS);
    uv_run(&loop, UV_RUN_DEFAULT);
    uv_loop_close(&loop);
}
