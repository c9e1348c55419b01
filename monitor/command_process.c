#include "command_process.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "kbn/base/file.h"
#include "kbn/base/log.h"
#include "kbn/base/units.h"
#include "kbn/net/handle.h"

enum { READS_AT_ONCE = 16 };

struct kbn_command_process {
    uv_process_t process;
    uv_timer_t *timer;
    uv_poll_t *poll;
    int output;
    char *name;
    int64_t timeout_ms;
    kbn_buffer captured;
    bool truncated, timed_out;
    void (*on_end)(void *context);
    void *context;
};

static void on_output(uv_poll_t *poll, int status, int events) {
    (void)status, (void)events;
    kbn_command_process *self = poll->data;
    char bytes[4096];
    ssize_t size = 1;
    for (int i = 0; i < READS_AT_ONCE && (size = read(self->output, bytes, sizeof bytes)) > 0; i++) {
        size_t kept = KBN_MIN((size_t)size, KBN_MAX_COMMAND_OUTPUT - self->captured.size);
        kbn_buffer_add(&self->captured, bytes, kept);
        self->truncated |= kept < (size_t)size;
    }
    if (size == 0)
        uv_poll_stop(poll);
}

static void on_closed(uv_handle_t *process) {
    kbn_command_process *self = process->data;
    kbn_buffer_free(&self->captured);
    free(self->name);
    free(self);
}

static void release(kbn_command_process *self) {
    kbn_handle_free(self->timer);
    kbn_handle_free(self->poll);
    close(self->output);
    uv_close((uv_handle_t *)&self->process, on_closed);
}

static void on_ended(uv_process_t *process, int64_t status, int signal_number) {
    kbn_command_process *self = process->data;
    on_output(self->poll, 0, 0);
    for (char *rest = self->captured.data, *line; (line = strsep(&rest, "\n"));)
        if (*line)
            kbn_log_info("command %s says: %s", self->name, line);
    if (self->truncated)
        kbn_log_warning("command %s: its output beyond %d bytes is left out", self->name,
                        KBN_MAX_COMMAND_OUTPUT);
    if (self->timed_out)
        kbn_log_error("command %s was killed at its timeout of %s", self->name,
                      kbn_duration_format(self->timeout_ms).text);
    else if (status || signal_number)
        kbn_log_error("command %s failed with %s %d", self->name, signal_number ? "signal" : "exit code",
                      signal_number ? signal_number : (int)status);
    else
        kbn_log_info("command %s is done", self->name);
    release(self);
    self->on_end(self->context);
}

static void on_timeout(uv_timer_t *timer) {
    kbn_command_process *self = timer->data;
    self->timed_out = true;
    kill(-self->process.pid, SIGKILL);
}

static int spawn(uv_loop_t *loop, kbn_command_process *self, const kbn_command *command,
                 char *const *variables, int input, int output) {
    KBN_ARRAY(char *) environment = {0};
    for (char **each = environ; *each; each++)
        KBN_APPEND(environment, *each);
    for (char *const *each = variables; *each; each++)
        KBN_APPEND(environment, *each);
    KBN_APPEND(environment, NULL);
    char shell[] = "/bin/sh", flag[] = "-c";
    KBN_AUTO_FREE char *text = kbn_strdup(command->run);
    uv_stdio_container_t files[] = {{UV_INHERIT_FD, .data.fd = input},
                                    {UV_INHERIT_FD, .data.fd = output},
                                    {UV_INHERIT_FD, .data.fd = output}};
    uv_process_options_t options = {
        .exit_cb = on_ended,
        .file = shell,
        .args = (char *[]){shell, flag, text, NULL},
        .env = environment.items,
        .cwd = command->folder,
        .flags = UV_PROCESS_DETACHED, /* It gets a process group of its own, which one signal ends. */
        .stdio_count = KBN_COUNT(files),
        .stdio = files,
    };
    /* nats.c does not mark its sockets as close-on-exec. */
    close_range(STDERR_FILENO + 1, ~0U, CLOSE_RANGE_CLOEXEC);
    int status = uv_spawn(loop, &self->process, &options);
    self->process.data = self;
    free(environment.items);
    return status;
}

kbn_command_process *kbn_command_process_start(uv_loop_t *loop, const kbn_command *command, const char *input,
                                               char *const *variables, void (*on_end)(void *context),
                                               void *context) {
    /* The input is a file, so that a command that never reads cannot hold us up. */
    int file = memfd_create("event", MFD_CLOEXEC), ends[2];
    if (file < 0 || !kbn_write_all(file, input, strlen(input)) || lseek(file, 0, SEEK_SET) != 0 ||
        pipe2(ends, O_CLOEXEC) != 0) {
        kbn_log_error("command %s cannot start: %s", command->name, uv_strerror(-errno));
        if (file >= 0)
            close(file);
        return NULL;
    }
    kbn_command_process *self = kbn_alloc(1, sizeof *self);
    *self = (kbn_command_process){.timer = kbn_timer_new(loop, self),
                                  .poll = kbn_poll_new(loop, ends[0], self),
                                  .output = ends[0],
                                  .name = kbn_strdup(command->name),
                                  .timeout_ms = command->timeout_ms,
                                  .on_end = on_end,
                                  .context = context};
    int status = spawn(loop, self, command, variables, file, ends[1]);
    close(file);
    close(ends[1]);
    if (status != 0) {
        kbn_log_error("command %s cannot start in %s: %s", command->name, command->folder,
                      uv_strerror(status));
        release(self);
        return NULL;
    }
    uv_poll_start(self->poll, UV_READABLE, on_output);
    kbn_timer_set(self->timer, on_timeout, command->timeout_ms);
    return self;
}

void kbn_command_process_kill(kbn_command_process *self) {
    if (!self)
        return;
    kbn_log_warning("command %s is killed, because the monitor stops", self->name);
    kill(-self->process.pid, SIGKILL);
    release(self);
}
