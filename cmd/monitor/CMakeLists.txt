kbn_program(kbn-monitor USES monitor daemon)
