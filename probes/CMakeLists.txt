kbn_library(probes USES net PACKAGES libsodium libpcap openssl jansson)
