<tests>
  <test name="a slow link is avoided after three seconds, until it is well again">
    <report broker="oslo"><link to="paris" rtt_ms="100"/></report>
    <repeat times="3" every="1s">
      <report broker="dublin"><link to="paris" rtt_ms="160"/><link to="oslo" rtt_ms="100"/></report>
      <alerts><alert rule="too-slow" state="pending"/></alerts>
    </repeat>
    <route from="dublin" to="paris" next="paris"/>
    <wait for="1s"/>
    <alerts><alert rule="too-slow" from="dublin" to="paris" summary="dublin to paris takes 160 ms"/></alerts>
    <route from="dublin" to="paris" next="oslo"/>
    <report broker="dublin" partial="true"><link to="paris" rtt_ms="110"/></report>
    <alerts/>
  </test>

  <test name="a site with two dead links carries no transit">
    <report broker="dublin"><link to="paris" state="down"/><link to="oslo" state="down"/></report>
    <alerts rule="shaky-site"><alert broker="dublin" summary="dublin has lost 2 of its 2 links"/></alerts>
    <alerts rule="wide-outage"><alert severity="critical"/></alerts>
    <route from="dublin" to="paris"/>
  </test>

  <test name="a broker that stops reporting is noticed">
    <report broker="dublin" interval_ms="1000"/>
    <wait for="4s"/>
    <alerts><alert rule="broker-silent" broker="dublin"/></alerts>
  </test>
  <test name="delay and then loss on two links name their provider">
    <repeat times="10" every="1s">
      <report broker="dublin"><link to="paris" rtt_ms="20"/><link to="oslo" rtt_ms="30"/></report>
    </repeat>
    <report broker="dublin"><link to="paris" rtt_ms="55"/><link to="oslo" rtt_ms="70"/></report>
    <wait for="10s"/>
    <alerts rule="provider-congested"/>
    <report broker="dublin"><link to="paris" rtt_ms="55" loss_pct="4"/><link to="oslo" rtt_ms="70" loss_pct="3"/></report>
    <alerts rule="provider-congested"><alert about="acme"/></alerts>
  </test>
</tests>
