<reports><report version="1" broker="a" run="r" seq="2" time="2026-03-01T09:30:00.000+01:00" interval_ms="1000" partial="false">
<link to="b" state="up" rtt_ms="17.214" jitter_ms="0.3" loss_pct="6" sent="10" x_a="-1e3"/><link to="c" name="n" kind="client" state="down" reason="r"/>
</report><report broker="b" backlog="false"><link to="a" state="unknown" broker_rtt_ms="4"/></report></reports>
