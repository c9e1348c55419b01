/* Runs libmicrohttpd from the event loop, and closes it once the server has stopped. */
#include "connection.h"
#include "kbn/net/handle.h"

static void close_server(kbn_server *server) {
    kbn_handle_free(server->poll);
    kbn_handle_free(server->sweeper);
    uv_close((uv_handle_t *)&server->runner, NULL);
    MHD_stop_daemon(server->daemon);
    server->daemon = NULL;
}

void kbn_server_run(kbn_server *server) {
    uv_idle_stop(&server->runner);
    MHD_run(server->daemon);
    MHD_UNSIGNED_LONG_LONG wait_ms;
    /* Stopping the library with a connection suspended would abort the process. */
    if (server->stopping && !server->suspended && !uv_is_active((uv_handle_t *)&server->runner))
        close_server(server);
    else if (MHD_get_timeout(server->daemon, &wait_ms) == MHD_YES && wait_ms == 0)
        kbn_server_run_soon(server);
}

static void on_idle(uv_idle_t *runner) {
    kbn_server_run(runner->data);
}

void kbn_server_run_soon(kbn_server *server) {
    uv_idle_start(&server->runner, on_idle);
}

int64_t kbn_server_now_ms(const kbn_server *server) {
    return (int64_t)uv_now(server->loop);
}
