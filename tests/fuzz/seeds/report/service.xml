<report broker="a" service="down" service_partial="true" service_reason="it hangs" clients="3" cpu_pct="1.5" x_load="-2" service_lost_bridges="up"><link to="b" x_load="1"/></report>
