<?xml version="1.0" encoding="UTF-8"?>
<!-- The IP hops of one link, now and before. -->
<xsl:stylesheet version="1.0" xmlns:xsl="http://www.w3.org/1999/XSL/Transform" xmlns:kbn="urn:kbn:portal">

  <xsl:template match="/path">
    <div class="head"><h2>Path</h2></div>
    <div class="traceroutes"><xsl:apply-templates select="traceroute"/></div>
  </xsl:template>

  <xsl:template match="link-facts/path-fault">
    <p class="problem">
      <xsl:value-of select="concat('On its path, ', @summary, '. ')"/>
      <a href="link?{kbn:link()}#path-0">See the hops.</a>
    </p>
  </xsl:template>

  <xsl:template match="path/traceroute">
    <div class="scroll" data-key="{@when}">
      <table>
        <caption>
          <b><xsl:choose><xsl:when test="@when = 'now'">Now</xsl:when><xsl:otherwise>Before</xsl:otherwise></xsl:choose></b>
          <span class="aside">
            <xsl:text> as of </xsl:text><xsl:apply-templates select="@time" mode="moment"/>
            <xsl:if test="@path_mtu">, with an MTU of <xsl:value-of select="@path_mtu"/></xsl:if>
          </span>
          <xsl:if test="@mtu_black_hole"><xsl:text> </xsl:text><span class="health warning">black hole</span></xsl:if>
        </caption>
        <thead>
          <tr>
            <th scope="col" class="number">Hop</th>
            <th scope="col">Address</th>
            <th scope="col" class="number">RTT <small>ms</small></th>
            <th scope="col" class="number">Loss <small>%</small></th>
          </tr>
        </thead>
        <tbody>
          <xsl:apply-templates select="hop"/>
          <xsl:if test="not(hop)"><tr><td colspan="4" class="aside">The hops are not known.</td></tr></xsl:if>
        </tbody>
      </table>
    </div>
  </xsl:template>

  <xsl:template match="traceroute/hop">
    <tr data-key="{../@when}-{@number}">
      <xsl:if test="@fault"><xsl:attribute name="class">at-fault</xsl:attribute></xsl:if>
      <td class="number"><xsl:value-of select="@number"/></td>
      <td class="text">
        <xsl:value-of select="@address"/>
        <xsl:if test="not(@address)"><span class="aside">no answer</span></xsl:if>
        <xsl:if test="@balanced"><span class="tag">one of several</span></xsl:if>
        <xsl:if test="@number = /path/@changed_hop"><span class="tag">first change</span></xsl:if>
        <xsl:if test="@fault">
          <xsl:text> </xsl:text>
          <span class="health critical">first bad hop: <xsl:value-of select="translate(@fault, '-', ' ')"/></span>
        </xsl:if>
      </td>
      <td class="number"><xsl:value-of select="kbn:number(@rtt_ms)"/></td>
      <td class="number"><xsl:value-of select="kbn:number(@loss_pct)"/></td>
    </tr>
  </xsl:template>

</xsl:stylesheet>
