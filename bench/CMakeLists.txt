kbn_program(kbn-bench USES aggregator knowledge)
