<router broker="mill" interval_ms="600000"><link to="hub"/>
<queue to="hub" messages="1" bytes="10" oldest_s="5"/>
<queue to="rival" messages="20" bytes="200" oldest_s="70" state="no-route"/>
<queue messages="300" bytes="3000" oldest_s="9"/>
<dead-letter-group origin="rival" count="4" first="2026-03-01T12:00:00Z" last="2026-03-01T13:00:00Z"
 topic="rival/&lt;b>plans" cause="Not authorized"/>
<trace time="2026-03-01T12:00:00Z" round_trip_ms="9"><hop site="mill" outcome="passed" wait_ms="1" delay_ms="4"/>
<hop site="rival" outcome="arrived"/></trace></router>
