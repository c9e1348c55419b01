<?xml version="1.0" encoding="UTF-8"?>
<!-- The map and the matrix. Their coordinates and shades come from C. -->
<xsl:stylesheet version="1.0" xmlns:xsl="http://www.w3.org/1999/XSL/Transform" xmlns:kbn="urn:kbn:portal">

  <xsl:template match="/map">
    <div class="head">
      <xsl:call-template name="heading"><xsl:with-param name="title">Map</xsl:with-param></xsl:call-template>
      <span class="aside">
        <xsl:call-template name="metric-caption"/>
        <xsl:if test="@channel">; the tree of channel <xsl:value-of select="@channel"/></xsl:if>
        <xsl:if test="@around">; only the part around <xsl:value-of select="@around"/></xsl:if>
      </span>
      <xsl:choose>
        <xsl:when test="@compact"><a class="more" href="map?metric={@metric}">Open</a></xsl:when>
        <xsl:otherwise>
          <form class="controls" action="map" autocomplete="off">
            <xsl:call-template name="metric-menu"/>
            <xsl:apply-templates select="@channel | @around[../@keeps_around = 'true']" mode="hidden"/>
            <xsl:if test="not(@hides_routes)">
              <input name="from" value="{@from}" list="brokers" placeholder="Route from" aria-label="Route from"/>
              <input name="to" value="{@to}" list="brokers" placeholder="to" aria-label="Route to"/>
            </xsl:if>
            <button>Show</button>
            <xsl:apply-templates select="choices"/>
          </form>
        </xsl:otherwise>
      </xsl:choose>
    </div>
    <xsl:choose>
      <xsl:when test="node"><xsl:call-template name="drawing"/></xsl:when>
      <xsl:otherwise><p class="empty">The map draws itself once links are reported. <a href="./">Add the first monitor.</a></p></xsl:otherwise>
    </xsl:choose>
  </xsl:template>

  <xsl:template name="metric-caption">
    <xsl:value-of select="@metric_title"/>
    <xsl:if test="@unit != ''"> in <xsl:value-of select="@unit"/></xsl:if>
  </xsl:template>

  <xsl:template name="drawing">
    <div class="scroll">
      <svg viewBox="0 0 {@width} {@height}" role="group" aria-label="Map of brokers and links">
        <xsl:attribute name="class">
          <xsl:text>map</xsl:text>
          <xsl:if test="@roomy = 'true'"> roomy</xsl:if>
          <xsl:if test="@width > 900"> wide</xsl:if>
        </xsl:attribute>
        <xsl:for-each select="arrow/track">
          <line class="track {../@health}{substring(' on-route', 1, 9 * boolean(../@on_route))}"><xsl:copy-of select="@*"/></line>
        </xsl:for-each>
        <xsl:apply-templates select="arrow[@health = 'up' and not(@on_route)]"/>
        <xsl:apply-templates select="arrow[@health != 'up' or @on_route]"/>
        <xsl:apply-templates select="arrow/tag"/>
        <xsl:apply-templates select="node"/>
      </svg>
    </div>
    <div class="foot legend">
      <xsl:call-template name="health-legend"/>
      <xsl:if test="@hides_brokers"><xsl:call-template name="hidden-note"/></xsl:if>
      <xsl:if test="not(@compact)">
        <span class="more">
          <xsl:choose>
            <xsl:when test="@hides_routes">Routes are hidden from this account.</xsl:when>
            <xsl:when test="@from and not(@to)">Now pick where the route ends.</xsl:when>
            <xsl:otherwise>Pick two brokers to see their route.</xsl:otherwise>
          </xsl:choose>
          <span class="with-script"> Double-click to zoom.</span>
        </span>
      </xsl:if>
    </div>
  </xsl:template>

  <xsl:template match="map/arrow">
    <a href="link?{kbn:link()}" data-key="{kbn:key(kbn:link())}" class="arrow {@health}{substring(' on-route', 1, 9 * boolean(@on_route))}">
      <xsl:if test="@health = 'up'"><xsl:attribute name="tabindex">-1</xsl:attribute></xsl:if>
      <title>
        <xsl:apply-templates select="." mode="link-name"/>
        <xsl:value-of select="concat(': ', @health)"/>
        <xsl:if test="@value"><xsl:value-of select="concat(', ', kbn:number(@value), ' ', ../@unit)"/></xsl:if>
      </title>
      <path d="{@d}"/>
    </a>
  </xsl:template>

  <xsl:template match="arrow/tag">
    <xsl:variable name="shape"><xsl:apply-templates select="../@health" mode="shape"/></xsl:variable>
    <xsl:variable name="text">
      <xsl:choose>
        <xsl:when test="../@health = 'down'">✕ down</xsl:when>
        <xsl:otherwise><xsl:value-of select="normalize-space(concat($shape, ' ', kbn:number(../@value)))"/></xsl:otherwise>
      </xsl:choose>
    </xsl:variable>
    <xsl:variable name="width" select="9 + (7 + boolean(string($shape))) * string-length($text)"/>
    <xsl:if test="$text != ''">
      <g class="reading {../@health}">
        <rect x="{@x - $width div 2}" y="{@y - 9}" width="{$width}" height="18" rx="9"/>
        <text x="{@x}" y="{@y + 4}"><xsl:value-of select="$text"/></text>
      </g>
    </xsl:if>
  </xsl:template>

  <xsl:template match="map/node">
    <xsl:variable name="name" select="kbn:url(@name)"/>
    <xsl:variable name="troubled" select="@health != 'up'"/>
    <a data-key="{kbn:key(@name)}">
      <xsl:attribute name="class">
        <xsl:value-of select="concat('node ', @health)"/>
        <xsl:if test="@on_route or @name = ../@from"> on-route</xsl:if>
      </xsl:attribute>
      <xsl:choose>
        <xsl:when test="../@from and not(../@to) and @name != ../@from">
          <xsl:attribute name="href">
            <xsl:value-of select="concat('map?metric=', ../@metric, '&amp;from=', kbn:url(../@from), '&amp;to=', $name)"/>
          </xsl:attribute>
        </xsl:when>
        <xsl:when test="not(@health)"/>
        <xsl:when test="../@compact or ../@hides_routes or (@name = ../@from and not(../@to))">
          <xsl:attribute name="href">broker?name=<xsl:value-of select="$name"/></xsl:attribute>
        </xsl:when>
        <xsl:otherwise>
          <xsl:attribute name="href"><xsl:value-of select="concat('map?metric=', ../@metric, '&amp;from=', $name)"/></xsl:attribute>
        </xsl:otherwise>
      </xsl:choose>
      <title><xsl:value-of select="@name"/><xsl:if test="@health">: <xsl:value-of select="@health"/></xsl:if></title>
      <circle cx="{@x}" cy="{@y}" r="{../@radius + 2 * $troubled}"/>
      <xsl:if test="$troubled"><text class="shape" x="{@x}" y="{@y}"><xsl:apply-templates select="@health" mode="shape"/></text></xsl:if>
      <text x="{label/@x}" y="{label/@y}">
        <xsl:if test="label/@fits = 'false'"><xsl:attribute name="class">crowded</xsl:attribute></xsl:if>
        <xsl:value-of select="label/@text"/>
      </text>
    </a>
  </xsl:template>

  <xsl:template match="/matrix">
    <div class="head">
      <xsl:call-template name="heading"><xsl:with-param name="title">Matrix</xsl:with-param></xsl:call-template>
      <span class="aside"><xsl:call-template name="metric-caption"/>, from each row to each column</span>
      <xsl:choose>
        <xsl:when test="@compact"><a class="more" href="matrix?metric={@metric}">Open</a></xsl:when>
        <xsl:otherwise>
          <form class="controls" action="matrix" autocomplete="off">
            <xsl:call-template name="metric-menu"/>
            <input type="search" name="q" value="{@q}" placeholder="Filter rows" aria-label="Filter rows"/>
            <button>Show</button>
          </form>
        </xsl:otherwise>
      </xsl:choose>
    </div>
    <xsl:choose>
      <xsl:when test="target"><xsl:call-template name="grid"/></xsl:when>
      <xsl:when test="@q"><p class="empty">Nothing matches the filter.</p></xsl:when>
      <xsl:otherwise><p class="empty">No links are reported yet. <a href="./">Add the first monitor.</a></p></xsl:otherwise>
    </xsl:choose>
  </xsl:template>

  <xsl:template name="grid">
    <div class="scroll">
      <table class="matrix{substring(' dense', 1, 6 * (count(target) > 8))}">
        <thead><tr>
          <td/>
          <xsl:for-each select="target"><th scope="col"><span><xsl:value-of select="@name"/></span></th></xsl:for-each>
        </tr></thead>
        <tbody>
          <xsl:for-each select="source">
            <tr data-key="{kbn:key(@name)}"><th scope="row"><xsl:apply-templates select="@name" mode="broker"/></th><xsl:apply-templates/></tr>
          </xsl:for-each>
        </tbody>
      </table>
    </div>
    <div class="foot legend">
      <span class="ramp">
        <xsl:text>0</xsl:text>
        <i class="shade-1"/><i class="shade-2"/><i class="shade-3"/><i class="shade-4"/><i class="shade-5"/>
        <xsl:value-of select="concat(kbn:number(@most), ' ', @unit)"/>
      </span>
      <xsl:if test="not(@compact)"><xsl:call-template name="health-legend"/></xsl:if>
      <xsl:if test="@hides_brokers"><xsl:call-template name="hidden-note"/></xsl:if>
      <xsl:apply-templates select="(rows | columns)[@first > 1 or @last &lt; @total]"/>
    </div>
  </xsl:template>

  <xsl:template match="matrix/rows | matrix/columns">
    <xsl:variable name="rows" select="substring(concat('&amp;rows=', ../rows/@page), 1, 99 * boolean(self::columns))"/>
    <xsl:variable name="address" select="concat('matrix?metric=', ../@metric, '&amp;q=', kbn:url(../@q), $rows, '&amp;', name(), '=')"/>
    <span class="more capital">
      <xsl:value-of select="concat(name(), ' ', @first, '–', @last, ' of ', @total, ' ')"/>
      <xsl:if test="@page > 1"><a class="button" href="{$address}{@page - 1}" aria-label="Previous {name()}">←</a></xsl:if>
      <xsl:if test="@last &lt; @total"><a class="button" href="{$address}{@page + 1}" aria-label="Next {name()}">→</a></xsl:if>
    </span>
  </xsl:template>

  <xsl:template match="source/gap"><td/></xsl:template>

  <xsl:template match="source/cell[@health = 'up']">
    <td class="shade-{@shade}" data-key="{kbn:key(kbn:link())}">
      <a href="link?{kbn:link()}">
        <xsl:value-of select="kbn:number(@value)"/>
        <xsl:if test="not(@value)">–</xsl:if>
      </a>
    </td>
  </xsl:template>

  <xsl:template match="source/cell[@health != 'up']">
    <td class="trouble {@health}" title="{@health}" data-key="{kbn:key(kbn:link())}">
      <a href="link?{kbn:link()}">
        <xsl:apply-templates select="@health" mode="shape"/>
        <xsl:if test="@health != 'down'"><xsl:value-of select="kbn:number(@value)"/></xsl:if>
      </a>
    </td>
  </xsl:template>

</xsl:stylesheet>
