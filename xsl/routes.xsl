<?xml version="1.0" encoding="UTF-8"?>
<!-- Routing tables, and why a route is as it is. -->
<xsl:stylesheet version="1.0" xmlns:xsl="http://www.w3.org/1999/XSL/Transform" xmlns:kbn="urn:kbn:portal">

  <xsl:template match="/routes">
    <xsl:call-template name="table">
      <xsl:with-param name="title">Routes<xsl:if test="@from"> from <xsl:value-of select="@from"/></xsl:if></xsl:with-param>
      <xsl:with-param name="controls"><xsl:if test="@hidden = 'false'"><xsl:call-template name="broker-form"/></xsl:if></xsl:with-param>
      <xsl:with-param name="empty">
        <xsl:choose>
          <xsl:when test="@hidden = 'true'">Routes are hidden from this account, because they derive from metrics that it may not see.</xsl:when>
          <xsl:when test="@from">This broker reaches no other.</xsl:when>
          <xsl:otherwise>Routes follow once links are reported. <a href="./">Add the first monitor.</a></xsl:otherwise>
        </xsl:choose>
      </xsl:with-param>
    </xsl:call-template>
  </xsl:template>

  <xsl:template match="routes/route" mode="row">
    <tr data-key="{kbn:key(@to)}">
      <td class="name"><a href="map?from={kbn:url(../@from)}&amp;to={kbn:url(@to)}"><xsl:value-of select="@to"/></a></td>
      <td class="text">
        <xsl:choose>
          <xsl:when test="via">
            <b><xsl:value-of select="@next"/></b>
            <xsl:if test="@link_name"> (<xsl:value-of select="@link_name"/>)</xsl:if>
            <span class="aside">
              <xsl:for-each select="via[position() > 1]"> → <xsl:value-of select="@broker"/></xsl:for-each>
              <xsl:if test="@hops > count(via) + 1"> → …</xsl:if>
            </span>
          </xsl:when>
          <xsl:otherwise>
            <span class="aside">direct<xsl:if test="@link_name"> (<xsl:value-of select="@link_name"/>)</xsl:if></span>
          </xsl:otherwise>
        </xsl:choose>
        <xsl:if test="@pin = @next"><span class="tag">pinned</span></xsl:if>
        <xsl:if test="@pin != @next"><xsl:text> </xsl:text><span class="health warning">its pin does not hold</span></xsl:if>
        <xsl:if test="@drained"><xsl:text> </xsl:text><span class="health drained">crosses a drain</span></xsl:if>
      </td>
      <td class="number"><xsl:value-of select="kbn:number(@cost)"/></td>
      <td class="number"><xsl:value-of select="kbn:number(@direct)"/></td>
      <td class="number"><xsl:value-of select="@hops"/></td>
    </tr>
  </xsl:template>

  <xsl:template match="/explanation">
    <div class="head"><h2>From <xsl:value-of select="@from"/> to <xsl:value-of select="@to"/></h2></div>
    <xsl:if test="@from = @to"><p class="empty">Both ends are the same broker. Pick another for a route.</p></xsl:if>
    <xsl:if test="@from != @to and not(path/@cost)"><p class="problem">There is no route.</p></xsl:if>
    <div class="scroll stacks"><table><tbody><xsl:apply-templates select="path"/></tbody></table></div>
  </xsl:template>

  <xsl:template match="explanation/path">
    <xsl:variable name="hops"><xsl:for-each select="hop"><xsl:value-of select="kbn:link()"/></xsl:for-each></xsl:variable>
    <tr data-key="{kbn:key($hops)}">
      <th scope="row">
        <xsl:choose>
          <xsl:when test="@standing != 'in use' and @standing != 'pinned'"><span class="tag"><xsl:value-of select="@standing"/></span></xsl:when>
          <xsl:otherwise><span class="health reroute"><xsl:value-of select="@standing"/></span></xsl:otherwise>
        </xsl:choose>
      </th>
      <td class="text"><xsl:value-of select="../@from"/><xsl:apply-templates select="hop"/></td>
      <td class="number"><xsl:if test="@cost"><xsl:value-of select="kbn:number(@cost)"/> ms</xsl:if></td>
      <td class="text"><xsl:value-of select="@why"/></td>
      <td class="act">
        <xsl:for-each select="hop[number(../@fork)][/*/@may_steer and ../@standing != 'pinned']">
          <a class="button" href="act?do=pin&amp;from={kbn:url(@from)}&amp;to={kbn:url(/*/@to)}&amp;next={kbn:url(@to)}"
             aria-label="Pin the {../@standing} route, from {@from} through {@to}">Pin</a>
        </xsl:for-each>
      </td>
    </tr>
  </xsl:template>

  <xsl:template match="path/hop">
    <a class="hop">
      <xsl:if test="@cost or not(../@cost)">
        <xsl:attribute name="href">link?<xsl:value-of select="kbn:link()"/></xsl:attribute>
      </xsl:if>
      <xsl:value-of select="concat(kbn:number(@cost), ' ', @name, ' →')"/>
    </a>
    <xsl:value-of select="concat(' ', @to, ' ')"/>
  </xsl:template>

</xsl:stylesheet>
