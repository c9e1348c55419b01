<?xml version="1.0" encoding="UTF-8"?>
<!-- Routing tables, and why a route is as it is. -->
<xsl:stylesheet version="1.0" xmlns:xsl="http://www.w3.org/1999/XSL/Transform" xmlns:kbn="urn:kbn:portal">

  <xsl:template match="/routes">
    <xsl:call-template name="table">
      <xsl:with-param name="title">Routes<xsl:if test="@from"> from <xsl:value-of select="@from"/></xsl:if></xsl:with-param>
      <xsl:with-param name="controls">
        <form class="controls" action="routes">
          <input name="from" list="brokers" placeholder="Another broker" aria-label="Broker" required=""/>
          <button>Show</button>
          <xsl:apply-templates select="choices"/>
        </form>
      </xsl:with-param>
      <xsl:with-param name="empty">
        <xsl:choose>
          <xsl:when test="@hidden = 'true'">Routes derive from metrics that this account may not see.</xsl:when>
          <xsl:when test="@from">This broker reaches no other.</xsl:when>
          <xsl:otherwise>Routes follow once links are reported. <a href="./">Add the first monitor.</a></xsl:otherwise>
        </xsl:choose>
      </xsl:with-param>
    </xsl:call-template>
  </xsl:template>

  <xsl:template match="routes/route" mode="row">
    <tr>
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
      </td>
      <td class="number"><xsl:value-of select="kbn:number(@cost)"/></td>
      <td class="number"><xsl:value-of select="kbn:number(@direct)"/></td>
      <td class="number"><xsl:value-of select="@hops"/></td>
    </tr>
  </xsl:template>

  <xsl:template match="/explanation">
    <div class="head"><h2>From <xsl:value-of select="@from"/> to <xsl:value-of select="@to"/></h2></div>
    <xsl:if test="not(chosen)"><p class="problem">There is no route.</p></xsl:if>
    <div class="scroll"><table><tbody>
      <xsl:apply-templates select="chosen | alternative"/>
      <xsl:apply-templates select="unusable"/>
    </tbody></table></div>
    <xsl:if test="@margin_pct and not(alternative | unusable)"><p class="empty">There is no other way.</p></xsl:if>
  </xsl:template>

  <xsl:template match="explanation/chosen | explanation/alternative">
    <tr>
      <th scope="row">
        <xsl:choose>
          <xsl:when test="self::chosen"><span class="health reroute">In use</span></xsl:when>
          <xsl:when test="position() = 2">Runner-up</xsl:when>
          <xsl:otherwise>Other</xsl:otherwise>
        </xsl:choose>
      </th>
      <td class="text">
        <xsl:value-of select="../@from"/>
        <xsl:for-each select="hop">
          <xsl:choose>
            <xsl:when test="@cost">
              <a class="hop" href="link?{kbn:link()}"><xsl:value-of select="concat(kbn:number(@cost), ' ', @name, ' →')"/></a>
            </xsl:when>
            <xsl:otherwise><span class="hop">→</span></xsl:otherwise>
          </xsl:choose>
          <xsl:value-of select="concat(' ', @to, ' ')"/>
        </xsl:for-each>
      </td>
      <td class="number"><xsl:value-of select="kbn:number(@cost)"/> ms</td>
      <td class="text"><xsl:call-template name="verdict"/></td>
      <td class="act">
        <xsl:if test="../@role != 'viewer' and not(@pinned = 'true')">
          <xsl:for-each select="hop[number(../@fork)]">
            <a class="button" href="act?do=pin&amp;from={kbn:url(@from)}&amp;to={kbn:url(/*/@to)}&amp;next={kbn:url(@to)}">Pin</a>
          </xsl:for-each>
        </xsl:if>
      </td>
    </tr>
  </xsl:template>

  <xsl:template name="verdict">
    <xsl:choose>
      <xsl:when test="@pinned = 'true'">An operator <a href="overrides">pinned</a> it.</xsl:when>
      <xsl:when test="@lost = 'pinned'">The route is pinned elsewhere.</xsl:when>
      <xsl:when test="@lost = 'avoided'">A drain or a rule says to avoid part of it.</xsl:when>
      <xsl:when test="@lost = 'costlier'">It costs <xsl:value-of select="kbn:number(@more)"/> ms more.</xsl:when>
      <xsl:when test="@more = 0">It costs the same, and routes do not move for nothing.</xsl:when>
      <xsl:when test="@lost">It would save <xsl:value-of select="kbn:number(-@more)"/> ms, within the
        <xsl:value-of select="kbn:number(../@margin_pct)"/>% margin that keeps routes calm.</xsl:when>
    </xsl:choose>
  </xsl:template>

  <xsl:template match="explanation/unusable">
    <tr>
      <th scope="row">Direct</th>
      <td class="text"><a href="link?{kbn:link()}"><xsl:apply-templates select="." mode="link-name"/></a></td>
      <td/>
      <td class="text" colspan="2">
        <xsl:choose>
          <xsl:when test="@why = 'held'">It was down, and must stay up for a while before it returns.</xsl:when>
          <xsl:when test="@why = 'down'">It is down.</xsl:when>
          <xsl:otherwise>A rule has disabled it, or it was never measured.</xsl:otherwise>
        </xsl:choose>
      </td>
    </tr>
  </xsl:template>

</xsl:stylesheet>
