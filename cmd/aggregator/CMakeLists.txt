kbn_program(kbn-aggregator USES portal daemon)
