kbn_library(router/semantic USES router/mesh knowledge)
