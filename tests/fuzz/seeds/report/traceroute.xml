<report broker="a"><link to="b" state="down"><traceroute cut="true"><hop address="192.0.2.1" rtt_ms="1"/><hop/></traceroute></link>
<link to="c"><traceroute time="2026-03-01T09:30:00Z" path_mtu="1400" mtu_black_hole="true" black_hole_hop="2">
<hop address="2001:db8::1" rtt_ms="0.2" loss_pct="0" balanced="true"/><hop/><hop address="2001:db8::9" rtt_ms="51" loss_pct="10"/>
</traceroute></link></report>
