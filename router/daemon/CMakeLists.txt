kbn_library(router/daemon USES router/pipeline router/broker/mqtt router/broker/nats router/link/selector client
            PACKAGES openssl)
