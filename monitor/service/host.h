/* host.h: the CPU, memory and disk of this host. A thread asks the disk, which may hang. */
#pragma once

#include <uv.h>

#include "kbn/model/service.h"

typedef struct kbn_host kbn_host;

KBN_NONNULL kbn_host *kbn_host_open(uv_loop_t *loop);
/* Starts to sample, and copies the path. */
void kbn_host_configure(kbn_host *host, const char *disk_path, int64_t interval_ms);
/* Adds the values that are known. Returns why one is missing, until the loop's next turn, or else NULL. */
const char *kbn_host_report(const kbn_host *host, kbn_service *service);
/* Returns whether it has sampled twice, as the CPU's share takes. */
bool kbn_host_is_settled(const kbn_host *host);
void kbn_host_close(kbn_host *host); /* Accepts NULL. */

/* These count the kernel's ticks of all CPUs since the start. */
typedef struct {
    double busy, all;
} kbn_cpu_time;

/* These two read the start of /proc/stat and of /proc/meminfo, and return false if it is not as expected. */
bool kbn_host_read_cpu(const char *text, kbn_cpu_time *time);
bool kbn_host_read_memory(const char *text, double *used_pct);
