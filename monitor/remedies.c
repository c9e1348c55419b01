#include "remedies.h"

#include <string.h>
#include <unistd.h>

#include "command_process.h"
#include "kbn/base/file.h"
#include "kbn/base/log.h"
#include "kbn/base/table.h"
#include "kbn/base/text.h"
#include "kbn/client/follower.h"
#include "pending_events.h"

enum { STATE_VERSION = 1 };

/* There is one runner for each name, so that a command never runs beside itself, even across a reload. */
typedef struct {
    kbn_remedies *owner;
    kbn_pending_events pending;
    const kbn_command *command; /* This is NULL once the local file has dropped the command. */
    kbn_command_process *process;
    json_t *event; /* The running process was given this event. */
    bool overflowed;
} runner;

struct kbn_remedies {
    uv_loop_t *loop;
    const kbn_egress *egress;
    const kbn_monitor_config *config;
    char *data, *path; /* Each may be NULL. */
    json_t *saved;     /* This holds each command's open alerts. */
    kbn_table runners;
    kbn_follower *follower;
    char *following; /* This text holds all that the follower was started with, to show when that changes. */
    json_t *firing;  /* This is NULL until an aggregator has listed the firing alerts. */
    bool watch_only, failing;
};

static void load(kbn_remedies *self) {
    json_error_t fault;
    json_auto_t *state = json_load_file(self->path, 0, &fault);
    json_t *commands = json_object_get(state, "commands");
    json_int_t version = json_integer_value(json_object_get(state, "version"));
    if (version == STATE_VERSION && json_is_object(commands)) {
        json_object_update(self->saved, commands);
    } else if (version > STATE_VERSION) {
        kbn_log_error("%s was written by a newer release, so nothing is saved in it; "
                      "undo by hand what commands did before, remove it and restart",
                      self->path);
        kbn_string_set(&self->path, NULL);
    } else if (access(self->path, F_OK) == 0) {
        kbn_log_error("%s is damaged; undo by hand what commands did before", self->path);
    }
}

static void save(kbn_remedies *self, const kbn_pending_events *pending) {
    json_object_set_new(self->saved, pending->command, json_copy(pending->open));
    if (!self->path)
        return;
    json_auto_t *state = json_pack("{sisO}", "version", STATE_VERSION, "commands", self->saved);
    KBN_AUTO_FREE char *text = json_dumps(state, JSON_COMPACT);
    kbn_error err;
    if (!kbn_folder_make(self->data, &err) || !kbn_file_replace(self->path, text, strlen(text), 0600, &err))
        kbn_log_error("%s; after a restart, command %s may not hear that an alert has ended", err.text,
                      pending->command);
}

static void finish(runner *self, bool ran) {
    kbn_pending_events_done(&self->pending, self->event);
    if (ran && !kbn_alert_fires(self->event))
        save(self->owner, &self->pending);
    json_decref(self->event);
    self->event = NULL;
}

static void run_next(runner *self);

static void on_process_end(void *context) {
    runner *self = context;
    self->process = NULL;
    finish(self, true);
    run_next(self);
}

static void start_process(runner *self) {
    bool fires = kbn_alert_fires(self->event);
    if (fires)
        save(self->owner, &self->pending);
    KBN_AUTO_FREE char *json = json_dumps(self->event, JSON_COMPACT);
    KBN_AUTO_FREE char *line = kbn_format("%s\n", json);
    KBN_AUTO_FREE char *state = kbn_format("KBN_STATE=%s", fires ? "firing" : "resolved");
    KBN_AUTO_FREE char *count = kbn_format("KBN_FIRING=%zu", json_object_size(self->pending.open) - !fires);
    self->process = kbn_command_process_start(self->owner->loop, self->command, line,
                                              (char *[]){state, count, NULL}, on_process_end, self);
}

static void run_next(runner *self) {
    kbn_remedies *owner = self->owner;
    while (self->command && !self->event &&
           (self->event = kbn_pending_events_next(&self->pending, owner->config->mesh, owner->firing))) {
        kbn_log_info("%s command %s: alert %s of rule %s is %s",
                     owner->watch_only ? "watch only: would run" : "running", self->command->name,
                     kbn_alert_text(self->event, "id"), kbn_alert_text(self->event, "rule"),
                     kbn_alert_text(self->event, "state"));
        if (!owner->watch_only)
            start_process(self);
        if (!self->process)
            finish(self, false);
    }
    self->overflowed = self->overflowed && self->event;
}

static void run_all(kbn_remedies *self, bool needs_resync) {
    KBN_TABLE_EACH (runner, each, self->runners) {
        each->pending.needs_resync |= needs_resync;
        run_next(each);
    }
}

static bool track(kbn_remedies *self, json_t *alert) {
    const char *id = kbn_alert_text(alert, "id");
    if (!kbn_alert_fires(alert))
        json_object_del(self->firing, id);
    else if (json_object_size(self->firing) < KBN_MAX_FOLLOWED_ALERTS || json_object_get(self->firing, id))
        json_object_set(self->firing, id, alert);
    else
        return false;
    return *id;
}

static void handle_alert(kbn_remedies *self, json_t *alert) {
    if (!track(self, alert)) {
        kbn_log_error("an alert is passed over: it has no id, or over %d are firing",
                      KBN_MAX_FOLLOWED_ALERTS);
        return;
    }
    KBN_TABLE_EACH (runner, each, self->runners) {
        if (!each->command || kbn_pending_events_add(&each->pending, self->config->mesh, alert) ||
            each->overflowed)
            continue;
        each->overflowed = true;
        kbn_log_warning("command %s is %d events behind; of later ones it will hear only the outcome",
                        each->command->name, KBN_MAX_WAITING_EVENTS);
    }
    run_all(self, false);
}

static void handle_firing(kbn_remedies *self, const json_t *alerts) {
    json_decref(self->firing);
    self->firing = json_object();
    for (size_t i = 0; i < json_array_size(alerts); i++)
        track(self, json_array_get(alerts, i));
    run_all(self, true);
}

static void on_event(void *context, const char *kind, const char *data) {
    json_auto_t *event = json_loads(data, 0, NULL);
    if (strcmp(kind, "alert") == 0)
        handle_alert(context, event);
    else if (strcmp(kind, "firing") == 0 && json_is_array(json_object_get(event, "alerts")))
        handle_firing(context, json_object_get(event, "alerts"));
}

static void on_connected(void *context, const char *url) {
    ((kbn_remedies *)context)->failing = false;
    kbn_log_info("following alerts at %s, for this host's commands", url);
}

static void on_failure(void *context, const kbn_error *err) {
    kbn_remedies *self = context;
    if (!self->failing)
        kbn_log_warning("cannot follow alerts, so commands wait: %s", err->text);
    self->failing = true;
}

/* A follower whose settings are unchanged is kept, because it knows where to resume. */
static void follow(kbn_remedies *self) {
    const kbn_mesh *mesh = self->config->mesh;
    kbn_api api = {.token = kbn_strdup(self->config->token), .ca_file = kbn_strdup(mesh->aggregator.ca_file)};
    KBN_AUTO_BUFFER wanted = {0};
    kbn_form_add(&wanted, "token", api.token);
    kbn_form_add(&wanted, "ca", api.ca_file);
    const kbn_urls *urls = kbn_mesh_aggregators_of(mesh, self->config->broker->domain);
    for (size_t i = 0; mesh->commands.count && i < urls->count; i++) {
        kbn_strings_add(&api.urls, urls->items[i].text);
        kbn_form_add(&wanted, "url", api.urls.items[i]);
    }
    if (!kbn_text_equal(self->following, wanted.data)) {
        kbn_string_set(&self->following, wanted.data);
        kbn_follower_stop(self->follower);
        json_decref(self->firing);
        self->firing = NULL;
        kbn_follower_options options = {.api = &api,
                                        .egress = self->egress,
                                        .broker = self->config->broker->name,
                                        .firing = true,
                                        .on_connected = on_connected,
                                        .on_event = on_event,
                                        .on_failure = on_failure,
                                        .context = self};
        self->follower = api.urls.count ? kbn_follower_start(self->loop, &options) : NULL;
    }
    kbn_api_free(&api);
}

static void warn_of_missing_settings(const kbn_remedies *self) {
    const kbn_mesh *mesh = self->config->mesh;
    if (mesh->commands.count && !kbn_mesh_aggregators_of(mesh, self->config->broker->domain)->count)
        kbn_log_warning("no command will run: [aggregator] has no url");
    KBN_EACH (rule, mesh->rules)
        KBN_EACH (remedy, rule->remedies) {
            const runner *known =
                remedy->command ? kbn_table_get_text(&self->runners, remedy->command) : NULL;
            if (remedy->command && !(known && known->command))
                kbn_log_warning("rule %s will run nothing here: the --local file has no [command %s]",
                                rule->name, remedy->command);
        }
}

static void ensure_runner(kbn_remedies *self, const kbn_command *command, bool start_over) {
    runner *found = kbn_table_get_text(&self->runners, command->name);
    if (!found) {
        found = kbn_alloc(1, sizeof *found);
        kbn_table_put_text(&self->runners, command->name, found);
    }
    if (!found->owner || start_over) {
        kbn_pending_events_free(&found->pending);
        found->pending = kbn_pending_events_make(command->name, json_object_get(self->saved, command->name));
    }
    found->owner = self;
    found->command = command;
}

void kbn_remedies_configure(kbn_remedies *remedies, const kbn_monitor_config *config) {
    /* In watch-only mode commands were only logged, so when it ends they must all still run. */
    bool start_over = remedies->watch_only && !config->mesh->router.watch_only;
    remedies->config = config;
    remedies->watch_only = config->mesh->router.watch_only;
    KBN_TABLE_EACH (runner, each, remedies->runners)
        each->command = NULL;
    KBN_EACH (command, config->mesh->commands)
        ensure_runner(remedies, command, start_over);
    warn_of_missing_settings(remedies);
    follow(remedies);
    run_all(remedies, true);
}

kbn_remedies *kbn_remedies_open(uv_loop_t *loop, const kbn_egress *egress, const char *data) {
    kbn_remedies *self = kbn_alloc(1, sizeof *self);
    *self = (kbn_remedies){.loop = loop, .egress = egress, .data = kbn_strdup(data), .saved = json_object()};
    if (data) {
        self->path = kbn_format("%s/remedies.json", data);
        load(self);
    }
    return self;
}

static void free_runner(void *value) {
    runner *self = value;
    kbn_command_process_kill(self->process);
    json_decref(self->event);
    kbn_pending_events_free(&self->pending);
    free(self);
}

void kbn_remedies_close(kbn_remedies *remedies) {
    kbn_follower_stop(remedies->follower);
    kbn_table_clear(&remedies->runners, free_runner);
    json_decref(remedies->saved);
    json_decref(remedies->firing);
    free(remedies->following);
    free(remedies->data);
    free(remedies->path);
    free(remedies);
}
