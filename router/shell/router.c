/* One turn of the loop: read what has come, commit it, let the core step, and send. The disk is synced on
 * another thread, and meanwhile only the connection whose acknowledgements wait for it stands still. */
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "kbn/base/file.h"
#include "kbn/base/log.h"
#include "kbn/base/random.h"
#include "kbn/net/handle.h"
#include "shell/shell.h"

enum {
    RETRY_MS = 1000,
    /* Under load it pays to let messages gather between syncs, unless a full read is waiting already. */
    BUSY_MESSAGES = 12,
    FULL_MESSAGES = 200,
    GATHER_MS = 4,
    TELL_GAP_MS = 1000,
    WATCH_MS = 5000,
    FINISH_MS = 3000,
    RELEASE_MS = 200,
};

static void sync_files(uv_work_t *work) {
    kbn_router *self = work->data;
    for (size_t i = 0; i < KBN_COUNT(self->sync.descriptors); i++) {
        int descriptor = self->sync.descriptors[i];
        if (descriptor >= 0 && fdatasync(descriptor) != 0)
            self->sync.error = errno;
        if (descriptor >= 0)
            close(descriptor);
    }
}

static void disk_failed(kbn_router *self, const char *cause) {
    KBN_AUTO_FREE char *problem = kbn_format("%s; taking no messages until that works", cause);
    kbn_core_complain(self->core, problem);
    self->sync.retry_ms = kbn_steady_ms() + RETRY_MS;
}

static void on_synced(uv_work_t *work, int status) {
    (void)status;
    kbn_router *self = work->data;
    self->sync.state = self->sync.error ? KBN_SYNC_FAILED : KBN_SYNC_IDLE;
    if (self->sync.error) {
        KBN_AUTO_FREE char *cause = kbn_format("cannot write the log: %s", strerror(self->sync.error));
        disk_failed(self, cause);
        return;
    }
    kbn_core_synced(self->core, &self->sync.commit);
    self->owes_sync &= !self->sync.holds_home;
}

static void begin_sync(kbn_router *self) {
    kbn_spool *spools[] = {self->sync.commit.log ? self->log : NULL,
                           self->sync.commit.journal ? self->journal : NULL};
    self->sync.error = 0;
    for (size_t i = 0; i < KBN_COUNT(spools); i++) {
        self->sync.descriptors[i] = spools[i] ? kbn_spool_begin_sync(spools[i], NULL) : -1;
        if (spools[i] && self->sync.descriptors[i] < 0)
            self->sync.error = errno ? errno : EIO;
    }
    self->sync.state = KBN_SYNC_RUNNING;
    self->sync.work.data = self;
    uv_queue_work(self->loop, &self->sync.work, sync_files, on_synced);
}

static void commit(kbn_router *self, kbn_instant now) {
    kbn_error err;
    if (self->sync.state == KBN_SYNC_RUNNING || now.steady_ms < self->sync.retry_ms)
        return;
    if (self->sync.state == KBN_SYNC_FAILED) {
        begin_sync(self);
    } else if (!kbn_core_commit(self->core, now, &self->sync.commit, &err)) {
        disk_failed(self, err.text);
    } else if (self->sync.commit.log || self->sync.commit.journal) {
        bool busy = self->home.taken >= BUSY_MESSAGES && self->home.taken < FULL_MESSAGES;
        self->home.gather_ms = busy ? now.steady_ms + GATHER_MS : 0;
        self->home.taken = 0;
        self->sync.holds_home = self->owes_sync;
        begin_sync(self);
    } else {
        self->owes_sync = false;
    }
}

static void tell(kbn_router *self, kbn_instant now) {
    if (kbn_core_troubles(self->core) != self->troubles_told && now.steady_ms >= self->tell_ms) {
        KBN_AUTO(kbn_router_status_free) kbn_router_status status = kbn_core_status(self->core, now);
        uint64_t others = kbn_core_troubles(self->core) - self->troubles_told - 1;
        if (others)
            kbn_log_warning("%s (and %zu more)", status.problem, (size_t)others);
        else
            kbn_log_warning("%s", status.problem);
        self->troubles_told = kbn_core_troubles(self->core);
        self->tell_ms = now.steady_ms + TELL_GAP_MS;
        kbn_control_report_soon(self->control);
    }
    if (self->config->mesh->router.watch_only && now.steady_ms >= self->watch_ms) {
        KBN_AUTO(kbn_strings_free) kbn_strings lines = {0};
        kbn_core_tell_watched(self->core, &lines);
        KBN_EACH (line, lines)
            kbn_log_info("%s", *line);
        self->watch_ms = lines.count ? now.steady_ms + WATCH_MS : 0;
    }
}

static void free_router(uv_handle_t *turn) {
    free(turn->data);
}

static void close_all(kbn_router *self) {
    kbn_control_close(self->control);
    kbn_liaison_close(self->liaison);
    kbn_home_close(self);
    kbn_desk_close(&self->desk);
    kbn_connection_close(&self->inbox);
    kbn_core_close(self->core);
    kbn_spool_close(self->log);
    kbn_spool_close(self->journal);
    kbn_router_config_free(self->config);
    kbn_handle_free(self->timer);
    uv_close((uv_handle_t *)&self->turn, free_router);
}

static void enter(kbn_router *self, kbn_router_phase phase, int64_t longest_ms) {
    self->phase = phase;
    self->phase_end_ms = kbn_steady_ms() + longest_ms;
}

/* Returns whether all is done. */
static bool wind_down(kbn_router *self, kbn_instant now, bool settled) {
    bool late = now.steady_ms >= self->phase_end_ms;
    if (self->phase == KBN_FINISHING_DELIVERIES &&
        ((kbn_core_wind_down(self->core) && !self->owes_sync) || late)) {
        enter(self, KBN_TAKING_RELEASED, RELEASE_MS);
    } else if (self->phase == KBN_TAKING_RELEASED && late) {
        kbn_mqtt_pause(self->home.connection.mqtt);
        kbn_core_save(self->core);
        enter(self, KBN_SAVING, FINISH_MS);
    } else if (self->phase == KBN_SAVING) {
        return self->sync.state != KBN_SYNC_RUNNING && (settled || late);
    }
    return false;
}

static void wake(uv_timer_t *timer) {
    (void)timer;
}

/* Returns when it has to be called again. */
static int64_t flush_home(kbn_router *self, kbn_instant now) {
    kbn_mqtt *home = self->home.connection.mqtt;
    if (self->phase > KBN_FINISHING_DELIVERIES)
        return KBN_NEVER;
    if (!self->owes_sync)
        kbn_mqtt_flush(home);
    bool gathering = self->phase == KBN_RUNNING && now.steady_ms < self->home.gather_ms &&
                     !kbn_core_is_delivering(self->core);
    if (self->owes_sync || gathering)
        kbn_mqtt_pause(home);
    return gathering ? self->home.gather_ms : KBN_NEVER;
}

static void on_turn(uv_prepare_t *turn) {
    kbn_router *self = turn->data;
    kbn_instant now = kbn_now();
    commit(self, now);
    bool settled = self->sync.state == KBN_SYNC_IDLE && now.steady_ms >= self->sync.retry_ms;
    int64_t wake_ms = kbn_core_step(self->core, now);
    self->answered = false;
    kbn_neighbours_dial(self, false);
    kbn_neighbours_flush(self);
    if (self->desk.connection.mqtt)
        kbn_mqtt_flush(self->desk.connection.mqtt);
    kbn_home_follow_cover(self);
    int64_t flush_ms = flush_home(self, now);
    wake_ms = KBN_MIN(wake_ms, flush_ms);
    tell(self, now);
    if (self->phase != KBN_RUNNING && wind_down(self, now, settled)) {
        close_all(self);
        return;
    }
    if (self->answered || self->phase != KBN_RUNNING)
        wake_ms = KBN_MIN(wake_ms, now.steady_ms + (self->answered ? 0 : 10));
    kbn_timer_set(self->timer, wake, wake_ms - now.steady_ms);
}

static bool open_spools(kbn_router *self, kbn_error *err) {
    const char *folder = self->config->options.data;
    if (!folder) {
        kbn_log_warning("without --data, messages that wait in the router are lost when it stops");
        return (self->log = kbn_spool_open(NULL, 0, err));
    }
    KBN_AUTO_FREE char *log = kbn_format("%s/log", folder), *journal = kbn_format("%s/journal", folder);
    return kbn_folder_make(folder, err) && (self->log = kbn_spool_open(log, 0, err)) &&
           (self->journal = kbn_spool_open(journal, 0, err));
}

static void configure(kbn_router *self) {
    kbn_neighbours_configure(self);
    kbn_home_configure(self);
    kbn_desk_configure(self);
    kbn_control_configure(self->control);
}

static bool open_core(kbn_router *self, kbn_error *err) {
    kbn_core_options options = {self->config->mesh,
                                self->config->ontology,
                                self->config->broker->name,
                                self->log,
                                self->journal,
                                kbn_random_from_system().state,
                                {.publish = kbn_home_publish,
                                 .set_aside = kbn_home_set_aside,
                                 .recheck = kbn_home_recheck,
                                 .rerouted = kbn_control_rerouted,
                                 .status = kbn_desk_status,
                                 .context = self}};
    kbn_neighbours_hooks(&options.hooks);
    return (self->core = kbn_core_open(&options, kbn_now(), err)) ||
           kbn_fail_within(err, "cannot use %s", self->config->options.data);
}

kbn_router *kbn_router_start(uv_loop_t *loop, kbn_router_config *config, kbn_error *err) {
    kbn_router *self = kbn_alloc(1, sizeof *self);
    *self = (kbn_router){loop, config, .timer = kbn_timer_new(loop, self)};
    uv_prepare_init(loop, &self->turn);
    self->turn.data = self;
    if (!open_spools(self, err) || !open_core(self, err)) {
        close_all(self);
        return NULL;
    }
    self->liaison = kbn_liaison_open(self);
    self->control = kbn_control_open(self);
    configure(self);
    uv_prepare_start(&self->turn, on_turn);
    return self;
}

void kbn_router_reload(kbn_router *self, kbn_router_config *config) {
    kbn_router_config *old = self->config;
    self->config = config;
    kbn_core_configure(self->core, config->mesh, config->ontology, kbn_now());
    configure(self);
    kbn_router_config_free(old);
}

void kbn_router_stop(kbn_router *self) {
    enter(self, KBN_FINISHING_DELIVERIES, FINISH_MS);
}
