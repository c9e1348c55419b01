<?xml version="1.0" encoding="UTF-8"?>
<!-- Alerts, and the timeline. -->
<xsl:stylesheet version="1.0" xmlns:xsl="http://www.w3.org/1999/XSL/Transform" xmlns:kbn="urn:kbn:portal">

  <xsl:template match="/alerts">
    <xsl:call-template name="table">
      <xsl:with-param name="title">
        <xsl:text>Alerts</xsl:text>
        <xsl:if test="not(@compact)"><xsl:apply-templates select="listing" mode="subject"/></xsl:if>
      </xsl:with-param>
      <xsl:with-param name="empty">No alert is firing or pending.<xsl:call-template name="hidden-note"/></xsl:with-param>
      <xsl:with-param name="row-actions" select="true()"/>
    </xsl:call-template>
  </xsl:template>

  <!-- A filter of the address that has no control shows in the title. -->
  <xsl:template match="listing" mode="subject">
    <xsl:for-each select="filter[@name = 'rule' or @name = 'broker']"> of <xsl:value-of select="@value"/></xsl:for-each>
    <xsl:for-each select="filter[@name = 'incident']"> of an incident</xsl:for-each>
    <xsl:for-each select="filter[@name = 'from' or @name = 'to']"><xsl:value-of select="concat(' ', @name, ' ', @value)"/></xsl:for-each>
  </xsl:template>

  <xsl:template match="alerts/alert" mode="row">
    <tr data-key="{kbn:key(concat(@rule, '&amp;', kbn:link(), '&amp;', @about))}">
      <td><xsl:apply-templates select="@health" mode="health"/></td>
      <td class="text">
        <xsl:apply-templates select="." mode="alert-text"/>
      </td>
      <td class="name"><a class="plain" href="rule?name={kbn:url(@rule)}"><xsl:value-of select="@rule"/></a></td>
      <td>
        <xsl:apply-templates select="@since" mode="age"/>
        <xsl:text> ago</xsl:text>
      </td>
      <td class="response"><xsl:call-template name="response"/></td>
      <td class="act">
        <xsl:choose>
          <xsl:when test="@silenced_until">
            <a class="plain" href="overrides">silenced for <xsl:apply-templates select="@silenced_until" mode="age"/></a>
          </xsl:when>
          <xsl:when test="../@role != 'viewer'">
            <a class="button" href="act?do=silence&amp;rule={kbn:url(@rule)}&amp;about={kbn:url(@about)}&amp;{kbn:link()}"
               aria-label="Silence {normalize-space(concat(@rule, ' ', @about, @from, ' ', @to, ' ', @name))}">Silence</a>
          </xsl:when>
        </xsl:choose>
      </td>
    </tr>
  </xsl:template>

  <xsl:template name="response">
    <xsl:if test="@traffic">
      <a href="map?from={kbn:url(@from)}&amp;to={kbn:url(@to)}" class="{@traffic}">
        <xsl:choose>
          <xsl:when test="@traffic = 'detoured'">↪ </xsl:when>
          <xsl:when test="@traffic = 'cut-off'">✕ </xsl:when>
        </xsl:choose>
        <xsl:value-of select="@response"/>
      </a>
    </xsl:if>
    <xsl:if test="@action"><span class="tag"><xsl:value-of select="@action"/></span></xsl:if>
  </xsl:template>

  <xsl:template match="/timeline">
    <xsl:variable name="about">
      <xsl:apply-templates select="listing" mode="query"><xsl:with-param name="without">type range start end</xsl:with-param></xsl:apply-templates>
    </xsl:variable>
    <xsl:variable name="type" select="string(listing/filter[@name = 'type']/@value)"/>
    <xsl:call-template name="table">
      <xsl:with-param name="title">
        <xsl:text>Timeline</xsl:text>
        <xsl:if test="not(@compact)"><xsl:apply-templates select="listing" mode="subject"/></xsl:if>
      </xsl:with-param>
      <xsl:with-param name="empty">
        <xsl:choose>
          <xsl:when test="@compact">Nothing has happened lately.</xsl:when>
          <xsl:otherwise>Nothing happened in this range.</xsl:otherwise>
        </xsl:choose>
        <xsl:call-template name="hidden-note"/>
      </xsl:with-param>
      <xsl:with-param name="controls">
        <span class="switch">
          <xsl:variable name="when"><xsl:apply-templates select="range" mode="query"/></xsl:variable>
          <xsl:call-template name="timeline-choices">
            <xsl:with-param name="address" select="concat('timeline?', $about, $when)"/>
            <xsl:with-param name="type" select="$type"/>
          </xsl:call-template>
        </span>
        <xsl:apply-templates select="range">
          <xsl:with-param name="page">timeline</xsl:with-param>
          <xsl:with-param name="query" select="concat($about, 'type=', $type, '&amp;')"/>
          <xsl:with-param name="fields">
            <xsl:apply-templates select="listing" mode="fields"><xsl:with-param name="without">range start end</xsl:with-param></xsl:apply-templates>
          </xsl:with-param>
        </xsl:apply-templates>
      </xsl:with-param>
    </xsl:call-template>
    <xsl:if test="@cut_at and not(@compact)">
      <p class="empty">These are the newest of the range.
        <a href="timeline?{$about}type={$type}&amp;start={range/@start}&amp;end={@cut_at}">See those before.</a>
      </p>
    </xsl:if>
  </xsl:template>

  <xsl:template name="timeline-choices">
    <xsl:param name="address"/>
    <xsl:param name="type"/>
    <xsl:param name="list" select="':All alert:Alerts reroute:Reroutes path:Paths action:Audit '"/>
    <xsl:if test="$list">
      <xsl:variable name="value" select="substring-before($list, ':')"/>
      <xsl:call-template name="choice">
        <xsl:with-param name="href" select="concat($address, '&amp;type=', $value)"/>
        <xsl:with-param name="current" select="$type = $value"/>
        <xsl:with-param name="label" select="substring-after(substring-before($list, ' '), ':')"/>
      </xsl:call-template>
      <xsl:call-template name="timeline-choices">
        <xsl:with-param name="address" select="$address"/>
        <xsl:with-param name="type" select="$type"/>
        <xsl:with-param name="list" select="substring-after($list, ' ')"/>
      </xsl:call-template>
    </xsl:if>
  </xsl:template>

  <xsl:template match="timeline/event" mode="row">
    <tr data-key="{kbn:key(concat(@time, @type, @what))}">
      <td>
        <xsl:choose>
          <xsl:when test="../@compact"><xsl:apply-templates select="@time" mode="age"/> ago</xsl:when>
          <xsl:otherwise><xsl:apply-templates select="@time" mode="moment"/></xsl:otherwise>
        </xsl:choose>
      </td>
      <td><xsl:apply-templates select="@type" mode="health"/></td>
      <td class="text">
        <xsl:choose>
          <xsl:when test="string-length(@what) > 240">
            <details class="long">
              <summary><xsl:value-of select="substring(@what, 1, 160)"/>…</summary>
              <xsl:value-of select="@what"/>
            </details>
          </xsl:when>
          <xsl:when test="@from">
            <xsl:apply-templates select="." mode="subject-link"><xsl:with-param name="text" select="@what"/></xsl:apply-templates>
          </xsl:when>
          <xsl:otherwise><xsl:value-of select="@what"/></xsl:otherwise>
        </xsl:choose>
        <xsl:if test="@why and (@type = 'reroute' or not(../@compact))"><small title="{@why}"><xsl:if test="@type != 'reroute'">rule </xsl:if><xsl:value-of select="@why"/></small></xsl:if>
      </td>
    </tr>
  </xsl:template>

</xsl:stylesheet>
