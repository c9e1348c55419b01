#include "service/host.h"

#include <fcntl.h>
#include <string.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "kbn/base/clock.h"
#include "kbn/base/text.h"
#include "kbn/net/handle.h"
#include "kbn/net/worker.h"

enum { SECOND_SAMPLE_MS = 1000, DISK_TIMEOUT_MS = 5000, PROC_BYTES = 1024 };

struct kbn_host {
    uv_timer_t *timer;
    char *disk_path;
    int64_t interval_ms;
    int64_t samples;
    kbn_cpu_time cpu;
    kbn_service values; /* These are the CPU's and the memory's. */
    bool lacks_proc;
    double disk_pct; /* It is negative if it is not known. */
    char *disk_problem;
    kbn_worker worker;
    int64_t asked_ms;
    struct {
        char *path;
        struct statvfs disk;
        int error;
    } job; /* It belongs to the worker while that is busy. */
};

bool kbn_host_read_cpu(const char *text, kbn_cpu_time *time) {
    /* The fields after these count guests, which the first two include already. */
    enum { IDLE = 3, WAITING = 4, FIELDS = 8 };
    if (!kbn_text_starts_with(text, "cpu "))
        return false;
    *time = (kbn_cpu_time){0};
    const char *at = text + strlen("cpu ");
    for (int field = 0; field < FIELDS; field++) {
        char *end;
        double ticks = (double)strtoull(at, &end, 10);
        if (end == at)
            return false;
        at = end;
        time->all += ticks;
        time->busy += field == IDLE || field == WAITING ? 0 : ticks;
    }
    return true;
}

static double kilobytes_of(const char *text, const char *field) {
    const char *line = strstr(text, field);
    return line ? (double)strtoull(line + strlen(field), NULL, 10) : -1;
}

bool kbn_host_read_memory(const char *text, double *used_pct) {
    double total = kilobytes_of(text, "MemTotal:"), available = kilobytes_of(text, "MemAvailable:");
    if (total <= 0 || available < 0)
        return false;
    *used_pct = 100 * (1 - available / total);
    return true;
}

/* The text is empty if the file cannot be read. */
static const char *read_start(const char *path, char text[PROC_BYTES]) {
    int file = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t size = file < 0 ? 0 : read(file, text, PROC_BYTES - 1);
    text[KBN_MAX(size, 0)] = '\0';
    if (file >= 0)
        close(file);
    return text;
}

static void sample_proc(kbn_host *host) {
    char text[PROC_BYTES];
    kbn_cpu_time before = host->cpu;
    double memory_pct;
    host->values.present = 0;
    host->lacks_proc = !kbn_host_read_cpu(read_start("/proc/stat", text), &host->cpu) ||
                       !kbn_host_read_memory(read_start("/proc/meminfo", text), &memory_pct);
    if (host->lacks_proc)
        return;
    kbn_service_measure(&host->values, KBN_MEMORY, memory_pct);
    if (before.all > 0 && host->cpu.all > before.all)
        kbn_service_measure(&host->values, KBN_CPU,
                            100 * (host->cpu.busy - before.busy) / (host->cpu.all - before.all));
}

static void ask_disk(void *context) {
    kbn_host *host = context;
    host->job.error = statvfs(host->job.path, &host->job.disk) == 0 ? 0 : errno;
}

/* The blocks that only root may use count neither way, as for df. */
static void take_disk(void *context) {
    kbn_host *host = context;
    const struct statvfs *disk = &host->job.disk;
    double used = (double)(disk->f_blocks - disk->f_bfree), room = used + (double)disk->f_bavail;
    bool is_known = !host->job.error && room > 0;
    host->disk_pct = is_known ? 100 * used / room : -1;
    free(host->disk_problem);
    host->disk_problem =
        is_known ? NULL
                 : kbn_format("cannot measure the disk of %.100s: %s; set disk_path", host->job.path,
                              host->job.error ? strerror(host->job.error) : "it has no size");
}

static void sample(uv_timer_t *timer) {
    kbn_host *host = timer->data;
    kbn_timer_set(timer, sample, host->samples++ ? host->interval_ms : SECOND_SAMPLE_MS);
    sample_proc(host);
    if (host->worker.busy)
        return;
    kbn_string_set(&host->job.path, host->disk_path);
    host->asked_ms = kbn_steady_ms();
    kbn_worker_run(&host->worker, ask_disk, take_disk);
}

kbn_host *kbn_host_open(uv_loop_t *loop) {
    kbn_host *host = kbn_alloc(1, sizeof *host);
    *host = (kbn_host){.timer = kbn_timer_new(loop, host), .disk_pct = -1};
    kbn_worker_open(&host->worker, loop, host);
    return host;
}

void kbn_host_configure(kbn_host *host, const char *disk_path, int64_t interval_ms) {
    if (kbn_text_equal(host->disk_path, disk_path) && host->interval_ms == interval_ms)
        return;
    kbn_string_set(&host->disk_path, disk_path);
    host->interval_ms = interval_ms;
    kbn_timer_set(host->timer, sample, 0);
}

const char *kbn_host_report(const kbn_host *host, kbn_service *service) {
    service->present |= host->values.present;
    service->of[KBN_CPU] = host->values.of[KBN_CPU];
    service->of[KBN_MEMORY] = host->values.of[KBN_MEMORY];
    if (host->worker.busy && kbn_steady_ms() - host->asked_ms > DISK_TIMEOUT_MS)
        return "the disk of disk_path does not answer";
    if (host->disk_pct >= 0)
        kbn_service_measure(service, KBN_DISK, host->disk_pct);
    return host->lacks_proc ? "cannot read /proc/stat or /proc/meminfo" : host->disk_problem;
}

bool kbn_host_is_settled(const kbn_host *host) {
    return host->samples > 1;
}

void kbn_host_close(kbn_host *host) {
    if (!host)
        return;
    kbn_handle_free(host->timer);
    kbn_worker_close(&host->worker);
    free(host->job.path);
    free(host->disk_path);
    free(host->disk_problem);
    free(host);
}
