kbn_library(router/daemon USES router/pipeline router/broker/mqtt router/link/selector client PACKAGES openssl)
