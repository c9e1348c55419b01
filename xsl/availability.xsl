<?xml version="1.0" encoding="UTF-8"?>
<!-- The report on availability. On paper it loses its controls, so its heading says all that was asked. -->
<xsl:stylesheet version="1.0" xmlns:xsl="http://www.w3.org/1999/XSL/Transform" xmlns:kbn="urn:kbn:portal">

  <xsl:template match="/availability">
    <div class="head">
      <h1>
        <xsl:text>Availability</xsl:text>
        <xsl:apply-templates select="months/@shown" mode="month-name"/>
      </h1>
      <xsl:call-template name="availability-range"/>
    </div>
    <p class="empty period">
      <xsl:text>From </xsl:text><xsl:apply-templates select="@start" mode="utc"/>
      <xsl:text> to </xsl:text><xsl:apply-templates select="@end" mode="utc"/>
      <xsl:for-each select="listing/filter[@name = 'from' or @name = 'to']">
        <xsl:value-of select="concat(', links ', @name, ' ', @value)"/>
      </xsl:for-each>
      <xsl:text>.</xsl:text>
      <xsl:if test="translate(@history_since, '-T:.Z', '') > translate(@start, '-T:.Z', '')">
        <xsl:text> History begins at </xsl:text><xsl:apply-templates select="@history_since" mode="utc"/>
        <xsl:text>, and the time before that is unknown.</xsl:text>
      </xsl:if>
      <xsl:if test="@rough"> Figures marked “rough” are estimates from history that an earlier release stored.</xsl:if>
    </p>
    <xsl:apply-templates select="total[@links > 0]"/>
    <div class="part">
      <xsl:call-template name="table">
        <xsl:with-param name="heading">
          <h2>By <xsl:value-of select="@by"/><xsl:if test="not(@by)">link</xsl:if></h2>
        </xsl:with-param>
        <xsl:with-param name="empty">
          <xsl:choose>
            <xsl:when test="@unlabelled > 0">No link has this label.</xsl:when>
            <xsl:otherwise>No link was reported in this range. Choose another range above.</xsl:otherwise>
          </xsl:choose>
          <xsl:call-template name="hidden-note"/>
        </xsl:with-param>
        <xsl:with-param name="controls"><xsl:call-template name="availability-grouping"/></xsl:with-param>
      </xsl:call-template>
    </div>
    <xsl:for-each select="listing/filter[@name = 'q']">
      <p class="empty">The table has only the rows that match “<xsl:value-of select="@value"/>”. The totals and the outages are of all.</p>
    </xsl:for-each>
    <xsl:if test="@unlabelled > 0 and total/@links > 0">
      <p class="empty">
        <xsl:text>This report leaves out </xsl:text>
        <xsl:call-template name="counted">
          <xsl:with-param name="count" select="@unlabelled"/>
          <xsl:with-param name="noun">link</xsl:with-param>
        </xsl:call-template>
        <xsl:text> without this label.</xsl:text>
      </p>
    </xsl:if>
    <xsl:apply-templates select="outages[outage]"/>
    <div class="foot">
      Up is a share of the time that is known. Round trips and loss are of the time up. Each direction counts as a link.
    </div>
  </xsl:template>

  <!-- A month is one by UTC, so these times are not put into the browser's zone. -->
  <xsl:template match="@*" mode="utc">
    <xsl:value-of select="concat(translate(substring(., 1, 19), 'T', ' '), ' UTC')"/>
  </xsl:template>

  <xsl:template match="@*" mode="month-name">
    <xsl:variable name="names" select="'January   February  March     April     May       June      July      August    September October   November  December'"/>
    <xsl:value-of select="concat(' in ', normalize-space(substring($names, 10 * substring(., 6) - 9, 10)), ' ', substring(., 1, 4))"/>
  </xsl:template>

  <xsl:template name="availability-range">
    <xsl:variable name="query">
      <xsl:apply-templates select="listing" mode="query"><xsl:with-param name="without">month range start end</xsl:with-param></xsl:apply-templates>
    </xsl:variable>
    <xsl:variable name="address" select="concat('availability?', $query)"/>
    <div class="range actions">
      <span class="switch">
        <xsl:call-template name="choice">
          <xsl:with-param name="href" select="concat($address, 'month=', months/@last)"/>
          <xsl:with-param name="current" select="months/@shown = months/@last"/>
          <xsl:with-param name="label">Last month</xsl:with-param>
        </xsl:call-template>
        <xsl:call-template name="choice">
          <xsl:with-param name="href" select="concat($address, 'month=', months/@this)"/>
          <xsl:with-param name="current" select="months/@shown = months/@this"/>
          <xsl:with-param name="label">This month</xsl:with-param>
        </xsl:call-template>
        <xsl:for-each select="range">
          <xsl:call-template name="presets">
            <xsl:with-param name="address" select="$address"/>
            <xsl:with-param name="list" select="'1d 7d 30d 90d '"/>
          </xsl:call-template>
        </xsl:for-each>
      </span>
      <xsl:if test="months/@shown">
        <span class="switch">
          <xsl:for-each select="months/@earlier | months/@later">
            <a href="{$address}month={.}" title="{name()} month" aria-label="{name()} month">
              <xsl:value-of select="translate(substring(name(), 1, 1), 'el', '←→')"/>
            </a>
          </xsl:for-each>
        </span>
      </xsl:if>
      <details>
        <summary>Other range</summary>
        <form class="editor" action="availability" autocomplete="off">
          <xsl:apply-templates select="listing" mode="fields"><xsl:with-param name="without">month range start end</xsl:with-param></xsl:apply-templates>
          <label>From <input class="instant" name="start" value="{@start}" required=""/></label>
          <label>To <input class="instant" name="end" value="{@end}" required=""/></label>
          <button>Show this range</button>
        </form>
      </details>
    </div>
  </xsl:template>

  <!-- Another grouping has other columns, so the filter and the order are left behind. -->
  <xsl:template name="availability-grouping">
    <form class="controls" action="availability" aria-label="Group the links" autocomplete="off">
      <xsl:for-each select="listing/filter[not(contains(' by q format ', concat(' ', @name, ' ')))]">
        <input type="hidden" name="{@name}" value="{@value}"/>
      </xsl:for-each>
      <select name="by" aria-label="Group by">
        <option value="">each link</option>
        <xsl:call-template name="options">
          <xsl:with-param name="list">
            <xsl:text>from to </xsl:text>
            <xsl:for-each select="grouping[position() &lt;= 200]"><xsl:value-of select="concat(@name, ' ')"/></xsl:for-each>
          </xsl:with-param>
          <xsl:with-param name="chosen" select="@by"/>
        </xsl:call-template>
        <xsl:for-each select="@by[. != 'from' and . != 'to' and not(. = ../grouping/@name)]">
          <option value="{.}" selected=""><xsl:value-of select="."/></option>
        </xsl:for-each>
      </select>
      <button>Group</button>
    </form>
  </xsl:template>

  <!-- A share is never rounded here, so that 99.999 stays apart from 100. -->
  <xsl:template match="@*" mode="share">
    <xsl:value-of select="format-number(., '0.000')"/>
  </xsl:template>

  <xsl:template match="@*" mode="seconds">
    <xsl:if test=". > 0"><xsl:value-of select="kbn:length(.)"/></xsl:if>
  </xsl:template>

  <xsl:template match="/availability/total">
    <dl class="facts">
      <div><dt>Links</dt><dd><xsl:value-of select="format-number(@links, '#,##0')"/></dd></div>
      <xsl:for-each select="@up_pct"><div><dt>Up</dt><dd><xsl:apply-templates select="." mode="share"/> %</dd></div></xsl:for-each>
      <div><dt>Unknown</dt><dd><xsl:apply-templates select="@unknown_pct" mode="share"/> %</dd></div>
      <div><dt>Outages</dt><dd><xsl:value-of select="format-number(@outages, '#,##0')"/></dd></div>
      <xsl:for-each select="@longest_outage_s[. > 0]">
        <div><dt>Longest outage</dt><dd><xsl:apply-templates select="." mode="seconds"/></dd></div>
      </xsl:for-each>
    </dl>
  </xsl:template>

  <xsl:template match="availability/link" mode="row">
    <tr data-key="{kbn:key(kbn:link())}">
      <td class="name"><span><xsl:value-of select="@from"/></span></td>
      <td class="name">
        <span>
          <a href="link?{kbn:link()}&amp;start={../range/@start}&amp;end={../range/@end}">
            <xsl:value-of select="@to"/>
            <xsl:if test="@name"> (<xsl:value-of select="@name"/>)</xsl:if>
          </a>
          <xsl:for-each select="label"><xsl:text> </xsl:text><small title="{@name}"><xsl:value-of select="@value"/></small></xsl:for-each>
        </span>
      </td>
      <xsl:call-template name="availability-figures"/>
    </tr>
  </xsl:template>

  <xsl:template match="availability/group" mode="row">
    <tr data-key="{kbn:key(@value)}">
      <td class="name"><span><xsl:value-of select="@value"/></span></td>
      <td class="number"><xsl:value-of select="format-number(@links, '#,##0')"/></td>
      <xsl:call-template name="availability-figures"/>
    </tr>
  </xsl:template>

  <xsl:template name="availability-figures">
    <td class="number up-share">
      <xsl:if test="@rough"><small>rough </small></xsl:if>
      <xsl:apply-templates select="@up_pct" mode="share"/>
    </td>
    <td class="number"><xsl:apply-templates select="@unknown_pct" mode="share"/></td>
    <td class="number"><xsl:value-of select="format-number(@outages, '#,##0')"/></td>
    <td class="number"><xsl:apply-templates select="@down_s" mode="seconds"/></td>
    <td class="number"><xsl:apply-templates select="@longest_outage_s" mode="seconds"/></td>
    <td class="number"><xsl:value-of select="kbn:number(@rtt_p50_ms)"/></td>
    <td class="number"><xsl:value-of select="kbn:number(@rtt_p95_ms)"/></td>
    <td class="number"><xsl:value-of select="kbn:number(@rtt_p99_ms)"/></td>
    <td class="number"><xsl:apply-templates select="@loss_pct" mode="share"/></td>
  </xsl:template>

  <xsl:template match="/availability/outages">
    <div class="head part">
      <h2>Outages</h2>
      <xsl:if test="count(outage) &lt; ../@outage_count">
        <small>the longest <xsl:value-of select="concat(count(outage), ' of ', format-number(../@outage_count, '#,##0'))"/></small>
      </xsl:if>
      <a class="more" download="outages.csv">
        <xsl:attribute name="href">
          <xsl:text>api/v1/availability?outages=true&amp;format=csv</xsl:text>
          <xsl:for-each select="../range/@start | ../range/@end"><xsl:value-of select="concat('&amp;', name(), '=', .)"/></xsl:for-each>
          <xsl:for-each select="../listing/filter[@name = 'from' or @name = 'to' or @name = 'by']">
            <xsl:value-of select="concat('&amp;', @name, '=', kbn:url(@value))"/>
          </xsl:for-each>
        </xsl:attribute>
        <xsl:text>Outages as CSV</xsl:text>
      </a>
    </div>
    <div class="scroll stacks compact">
      <table class="of-outages">
        <thead>
          <tr><th scope="col">Link</th><th scope="col">Began</th><th scope="col">Ended</th><th scope="col" class="number">Down for</th></tr>
        </thead>
        <tbody>
          <xsl:for-each select="outage">
            <tr data-key="{kbn:key(concat(kbn:link(), @start))}">
              <td class="text">
                <a href="link?{kbn:link()}&amp;start={@chart_start}&amp;end={@chart_end}"><xsl:apply-templates select="." mode="link-name"/></a>
                <xsl:if test="@site_silent"><small><xsl:value-of select="concat(' ', @from, ' was cut off')"/></small></xsl:if>
              </td>
              <td data-label="began"><xsl:apply-templates select="@start" mode="utc"/></td>
              <td data-label="ended">
                <xsl:choose>
                  <xsl:when test="@lasts">not within the range</xsl:when>
                  <xsl:otherwise><xsl:apply-templates select="@end" mode="utc"/></xsl:otherwise>
                </xsl:choose>
              </td>
              <td class="number" data-label="down for"><xsl:apply-templates select="@down_s" mode="seconds"/></td>
            </tr>
          </xsl:for-each>
        </tbody>
      </table>
    </div>
  </xsl:template>

</xsl:stylesheet>
