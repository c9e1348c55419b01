kbn_library(model USES base PACKAGES libxml-2.0 jansson uuid)
