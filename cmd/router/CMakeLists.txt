kbn_program(kbn-router USES router/daemon daemon)
