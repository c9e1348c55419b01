/* Greets the router at the far end of each direct link, as this site's router would. */
#include "doctor.h"
#include "kbn/router/link/direct.h"

typedef struct {
    const kbn_mesh_link *link;
    bool is_welcome;
    kbn_error failure;
} trial;

static void on_done(void *context, const kbn_error *failure) {
    trial *self = context;
    self->is_welcome = !failure;
    if (failure)
        self->failure = *failure;
}

static bool dials_router(const kbn_mesh *mesh, const kbn_mesh_link *link) {
    return kbn_urls_count(&link->urls, KBN_SCHEME_BIT(KBN_KBNS)) &&
           !kbn_mesh_find_broker(mesh, link->key.to, NULL)->dial_only;
}

void kbnctl_check_direct_links(const kbn_router_config *config, xmlNode *findings) {
    KBN_ARRAY(trial) trials = {0};
    KBN_EACH (link, config->broker->links)
        if (dials_router(config->mesh, link))
            KBN_APPEND(trials, (trial){.link = link});
    uv_loop_t loop;
    uv_loop_init(&loop);
    KBN_EACH (each, trials)
        kbn_direct_try(&loop, each->link, config->tls, on_done, each);
    uv_run(&loop, UV_RUN_DEFAULT);
    uv_loop_close(&loop);
    KBN_EACH (each, trials)
        kbnctl_add_finding(findings, each->is_welcome ? KBNCTL_OK : KBNCTL_PROBLEM, "link", "%s: %s",
                           kbn_link_describe(&each->link->key).text,
                           each->is_welcome ? "the router there takes this site's certificate"
                                            : each->failure.text);
    free(trials.items);
}
