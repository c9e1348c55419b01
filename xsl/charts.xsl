<?xml version="1.0" encoding="UTF-8"?>
<!-- A link's or a broker's history. Paths run from 0 to 1000 on both axes and are stretched; text is placed in percent. -->
<xsl:stylesheet version="1.0" xmlns:xsl="http://www.w3.org/1999/XSL/Transform" xmlns:kbn="urn:kbn:portal">

  <xsl:template match="/charts">
    <xsl:variable name="when"><xsl:apply-templates select="range" mode="query"/></xsl:variable>
    <div class="head">
      <xsl:choose>
        <xsl:when test="@broker">
          <h2>History</h2>
          <xsl:apply-templates select="range">
            <xsl:with-param name="page">broker</xsl:with-param>
            <xsl:with-param name="query" select="concat('name=', kbn:url(@broker), '&amp;')"/>
            <xsl:with-param name="fields"><input type="hidden" name="name" value="{@broker}"/></xsl:with-param>
          </xsl:apply-templates>
        </xsl:when>
        <xsl:when test="@compact">
          <h2><xsl:apply-templates select="." mode="link-name"/></h2>
          <span class="aside">last <xsl:value-of select="range/@last"/></span>
          <a class="more" href="link?{kbn:link()}&amp;{$when}">Open</a>
        </xsl:when>
        <xsl:otherwise>
          <h2>History</h2>
          <xsl:apply-templates select="range">
            <xsl:with-param name="page">link</xsl:with-param>
            <xsl:with-param name="query" select="concat(kbn:link(), '&amp;')"/>
            <xsl:with-param name="fields"><xsl:apply-templates select="@from | @to | @name | @kind" mode="hidden"/></xsl:with-param>
          </xsl:apply-templates>
        </xsl:otherwise>
      </xsl:choose>
    </div>
    <xsl:if test="not(chart)"><p class="empty">Nothing was measured in this range.</p></xsl:if>
    <div class="charts"><xsl:apply-templates select="chart"/></div>
    <xsl:if test="not(@compact)">
      <div class="foot">
        <span class="with-script">Drag across a chart to zoom.</span>
        <xsl:if test="@history_since">
          <span>History reaches back to <xsl:apply-templates select="@history_since" mode="moment"/>.</span>
        </xsl:if>
        <xsl:for-each select="axis/@unmarked_before">
          <span>Events before <xsl:apply-templates select="." mode="moment"/> are too many to mark.</span>
        </xsl:for-each>
        <xsl:variable name="subject">
          <xsl:choose>
            <xsl:when test="@broker">broker=<xsl:value-of select="kbn:url(@broker)"/></xsl:when>
            <xsl:when test="@kind"><xsl:value-of select="kbn:link()"/></xsl:when>
            <!-- Without a kind, parallel links would be listed too. -->
            <xsl:otherwise><xsl:value-of select="kbn:link()"/>&amp;kind=broker</xsl:otherwise>
          </xsl:choose>
        </xsl:variable>
        <a class="more" href="api/v1/history?{$subject}&amp;start={range/@start}&amp;end={range/@end}&amp;format=csv" download="history.csv">CSV</a>
      </div>
    </xsl:if>
  </xsl:template>

  <xsl:template match="range[@last]" mode="query" priority="1">range=<xsl:value-of select="@last"/></xsl:template>

  <xsl:template match="range | range/*" mode="query">
    <xsl:value-of select="concat('start=', @start, '&amp;end=', @end)"/>
  </xsl:template>

  <!-- The query ends in an ampersand, and the fields say the same for a form. -->
  <xsl:template match="range">
    <xsl:param name="page"/>
    <xsl:param name="query"/>
    <xsl:param name="fields"/>
    <xsl:variable name="address" select="concat($page, '?', $query)"/>
    <div class="range">
      <span class="switch">
        <xsl:call-template name="presets"><xsl:with-param name="address" select="$address"/></xsl:call-template>
      </span>
      <span class="switch">
        <xsl:for-each select="earlier | later | wider">
          <a title="{name()}" aria-label="{name()}">
            <xsl:attribute name="href"><xsl:value-of select="$address"/><xsl:apply-templates select="." mode="query"/></xsl:attribute>
            <xsl:value-of select="translate(substring(name(), 1, 1), 'elw', '←→−')"/>
          </a>
        </xsl:for-each>
      </span>
      <details>
        <summary><xsl:apply-templates select="@start" mode="moment"/> – <xsl:apply-templates select="@end" mode="moment"/></summary>
        <form class="editor" action="{$page}" autocomplete="off">
          <xsl:copy-of select="$fields"/>
          <label>From <input class="instant" name="start" value="{@start}" required=""/></label>
          <label>To <input class="instant" name="end" value="{@end}" required=""/></label>
          <button>Show this range</button>
        </form>
      </details>
    </div>
  </xsl:template>

  <xsl:template name="presets">
    <xsl:param name="address"/>
    <xsl:param name="list" select="'5m 15m 1h 6h 1d 7d 90d '"/>
    <xsl:if test="$list">
      <xsl:variable name="length" select="substring-before($list, ' ')"/>
      <xsl:call-template name="choice">
        <xsl:with-param name="href" select="concat($address, 'range=', $length)"/>
        <xsl:with-param name="current" select="@last = $length"/>
        <xsl:with-param name="label" select="$length"/>
      </xsl:call-template>
      <xsl:call-template name="presets">
        <xsl:with-param name="address" select="$address"/>
        <xsl:with-param name="list" select="substring-after($list, ' ')"/>
      </xsl:call-template>
    </xsl:if>
  </xsl:template>

  <xsl:template match="charts/chart">
    <xsl:variable name="first" select="position() = 1"/>
    <figure data-start="{../range/@start}" data-end="{../range/@end}" data-unit="{@unit}">
      <figcaption>
        <b><xsl:value-of select="@title"/></b>
        <small><xsl:value-of select="@unit"/></small>
        <xsl:if test="series[2]">
          <xsl:for-each select="series"><span class="key {@style}"><xsl:value-of select="@title"/></span></xsl:for-each>
        </xsl:if>
        <xsl:if test="@shows_loss and not(../@compact)"><xsl:call-template name="round-trip-legend"/></xsl:if>
      </figcaption>
      <svg class="plot" role="img" aria-label="{@title} over time">
        <xsl:for-each select="grid">
          <line class="grid" x1="0" x2="100%" y1="{@y div 10}%" y2="{@y div 10}%"/>
          <text class="value" x="-6" y="{@y div 10}%"><xsl:value-of select="format-number(@value, '#,##0.###')"/></text>
        </xsl:for-each>
        <xsl:apply-templates select="../axis/tick"/>
        <svg viewBox="0 0 1000 1000" preserveAspectRatio="none">
          <xsl:for-each select="../axis/outage | band | line"><path class="{name()} {@style}" d="{@d}"/></xsl:for-each>
        </svg>
        <xsl:for-each select="series"><g data-title="{@title}" data-points="{@points}"/></xsl:for-each>
        <xsl:apply-templates select="usual | forecast | ../axis/mark[$first]"/>
      </svg>
    </figure>
  </xsl:template>

  <xsl:template name="round-trip-legend">
    <span class="key series-1">median</span>
    <span class="key spread">least to p99</span>
    <xsl:if test="@shows_loss = 'true'">
      <span class="key loss-1">loss to 2%</span>
      <span class="key loss-2">to 10%</span>
      <span class="key loss-3">above</span>
    </xsl:if>
    <xsl:if test="usual">
      <span class="key usual">usual <xsl:value-of select="kbn:number(usual/@value)"/></span>
      <span class="key forecast">forecast <xsl:value-of select="kbn:number(forecast/@value)"/></span>
    </xsl:if>
    <xsl:for-each select="../axis/outage"><span class="key outage {@style}"><xsl:value-of select="@style"/></span></xsl:for-each>
    <xsl:if test="../axis/mark"><span class="key marks">▲ alert ✓ resolved ↪ reroute ⇢ path ● action</span></xsl:if>
  </xsl:template>

  <xsl:template match="axis/tick">
    <line class="grid" x1="{@x div 10}%" x2="{@x div 10}%" y1="0" y2="100%"/>
    <text class="tick" x="{@x div 10}%" y="100%" dy="16" data-time="{@time}" data-step="{../@tick_ms}">
      <xsl:choose>
        <xsl:when test="../@tick_ms &lt; 60000"><xsl:value-of select="substring(@time, 12, 8)"/></xsl:when>
        <xsl:when test="../@tick_ms &lt; 43200000"><xsl:value-of select="substring(@time, 12, 5)"/></xsl:when>
        <xsl:otherwise><xsl:value-of select="concat(substring(@time, 6, 5), ' ', substring(@time, 12, 5))"/></xsl:otherwise>
      </xsl:choose>
    </text>
  </xsl:template>

  <xsl:template match="chart/usual">
    <line class="usual" x1="0" x2="100%" y1="{@y div 10}%" y2="{@y div 10}%"/>
  </xsl:template>

  <xsl:template match="chart/forecast">
    <circle class="forecast" cx="100%" cy="{@y div 10}%" r="4"><title>Forecast: <xsl:value-of select="kbn:number(@value)"/> ms</title></circle>
  </xsl:template>

  <xsl:template match="axis/mark">
    <g class="mark {@type}" data-events="{@events}">
      <title>
        <xsl:if test="@events > 1"><xsl:value-of select="concat(@events, ' events; the last is ')"/></xsl:if>
        <xsl:value-of select="concat(@type, ': ', @what)"/>
      </title>
      <line x1="{@x div 10}%" x2="{@x div 10}%" y1="0" y2="100%"/>
      <text x="{@x div 10}%" y="-4">
        <xsl:choose>
          <xsl:when test="@type = 'reroute'"><xsl:attribute name="dy">-13</xsl:attribute>↪</xsl:when>
          <xsl:when test="@type = 'resolved'">✓</xsl:when>
          <xsl:when test="@type = 'path'">⇢</xsl:when>
          <xsl:when test="@type = 'action'">●</xsl:when>
          <xsl:otherwise>▲</xsl:otherwise>
        </xsl:choose>
        <xsl:if test="@events > 1"><tspan class="events"><xsl:value-of select="@events"/></tspan></xsl:if>
      </text>
    </g>
  </xsl:template>

</xsl:stylesheet>
