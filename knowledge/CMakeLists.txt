kbn_library(knowledge USES model topology PACKAGES yajl serd-0 libpcre2-8 jansson)
