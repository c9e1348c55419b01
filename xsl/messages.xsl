<?xml version="1.0" encoding="UTF-8"?>
<!-- Where the messages are: those that wait, those that were refused, and the latest traces. -->
<xsl:stylesheet version="1.0" xmlns:xsl="http://www.w3.org/1999/XSL/Transform" xmlns:kbn="urn:kbn:portal">

  <xsl:template match="/backlog">
    <xsl:call-template name="table">
      <xsl:with-param name="title">Messages that wait</xsl:with-param>
      <xsl:with-param name="empty">
        <xsl:choose>
          <xsl:when test="@hides_metrics">This account is limited to some metrics, so it sees no routers.</xsl:when>
          <xsl:otherwise>No router reports messages that have waited for a second.<xsl:call-template name="hidden-note"/></xsl:otherwise>
        </xsl:choose>
      </xsl:with-param>
    </xsl:call-template>
  </xsl:template>

  <xsl:template match="backlog/queue" mode="row">
    <tr data-key="{kbn:key(concat(@from, ' → ', @to))}">
      <td class="name" data-label="from"><xsl:apply-templates select="@from" mode="broker"/></td>
      <td class="name" data-label="for"><span><xsl:value-of select="@to"/><xsl:if test="not(@to)"><i>other sites</i></xsl:if></span></td>
      <td class="number" data-label="messages"><xsl:value-of select="format-number(@messages, '#,##0')"/></td>
      <td class="number" data-label="kB"><xsl:value-of select="kbn:number(@kb)"/></td>
      <td class="number" data-label="oldest"><xsl:value-of select="kbn:length(@oldest_s)"/></td>
      <td class="text">
        <xsl:value-of select="@why"/>
        <xsl:for-each select="@stale_since">
          <small><span class="health warning">stale</span> Its router last reported at <xsl:apply-templates select="." mode="moment"/>.</small>
        </xsl:for-each>
      </td>
    </tr>
  </xsl:template>

  <!-- Called on a panel that has the latest of its rows. -->
  <xsl:template name="latest-note">
    <xsl:if test="@total > count(*)">
      <p class="empty">These are the latest <xsl:value-of select="count(*)"/> of <xsl:value-of select="format-number(@total, '#,##0')"/>.</p>
    </xsl:if>
  </xsl:template>

  <xsl:template match="/dead-letters">
    <div class="head"><h2>Dead letters</h2></div>
    <xsl:if test="not(group)"><p class="empty">No router keeps a message that was refused.</p></xsl:if>
    <xsl:if test="group">
      <div class="scroll stacks compact">
        <table class="of-messages">
          <thead><tr><th>At</th><th>From</th><th class="number">Messages</th><th>Refused</th><th>Cause</th><th>Once that is mended, run on its host</th></tr></thead>
          <tbody><xsl:apply-templates select="group" mode="row"/></tbody>
        </table>
      </div>
    </xsl:if>
    <xsl:call-template name="latest-note"/>
  </xsl:template>

  <xsl:template match="dead-letters/group" mode="row">
    <tr data-key="{kbn:key(concat(@broker, ' ', @origin, ' ', @cause))}">
      <td class="name" data-label="at"><xsl:apply-templates select="@broker" mode="broker"/></td>
      <td class="name" data-label="from"><span><xsl:value-of select="@origin"/><xsl:if test="not(@origin)"><i>others</i></xsl:if></span></td>
      <td class="number" data-label="messages"><xsl:value-of select="format-number(@count, '#,##0')"/></td>
      <td class="text">
        <xsl:apply-templates select="@last" mode="moment"/>
        <xsl:if test="@first != @last"><small>first <xsl:apply-templates select="@first" mode="moment"/></small></xsl:if>
      </td>
      <td class="text">
        <xsl:value-of select="@cause"/>
        <xsl:if test="not(@cause)">See <code>kbnctl dead-letters list</code>.</xsl:if>
        <xsl:apply-templates select="@topic" mode="flow-note"><xsl:with-param name="label">latest on</xsl:with-param></xsl:apply-templates>
      </td>
      <td class="text"><code>kbnctl dead-letters resend --broker <xsl:value-of select="@quoted_broker"/></code></td>
    </tr>
  </xsl:template>

  <xsl:template match="/traces">
    <div class="head"><h2>Traces</h2></div>
    <xsl:if test="trace">
      <div class="scroll stacks compact">
        <table class="of-messages">
          <thead><tr><th>Outcome</th><th>Trace</th><th>When</th><th>Hops</th></tr></thead>
          <tbody><xsl:apply-templates select="trace" mode="row"/></tbody>
        </table>
      </div>
    </xsl:if>
    <xsl:call-template name="latest-note"/>
    <p class="empty">
      To follow the path of a site's messages, run <code>kbnctl trace FROM TO</code> on its host. The result stays here for an hour.
      <xsl:call-template name="hidden-note"/>
    </p>
  </xsl:template>

  <xsl:template match="traces/trace" mode="row">
    <tr data-key="{kbn:key(concat(@from, ' → ', @to, ' ', @time))}">
      <td>
        <xsl:choose>
          <xsl:when test="@arrived = 'true'"><span class="health up">arrived</span></xsl:when>
          <xsl:otherwise><span class="health down">stopped</span></xsl:otherwise>
        </xsl:choose>
      </td>
      <td class="text">
        <b><xsl:apply-templates select="." mode="link-name"/></b>
        <small class="cause">
          <xsl:value-of select="@summary"/>
          <xsl:if test="@arrived = 'true'"> The answer was back after <xsl:value-of select="@round_trip_ms"/> ms.</xsl:if>
        </small>
      </td>
      <td class="text"><xsl:apply-templates select="@time" mode="moment"/></td>
      <td class="text">
        <xsl:for-each select="hop">
          <small class="cause">
            <b><xsl:value-of select="@site"/></b>
            <xsl:choose>
              <xsl:when test="@wait_ms">: waited <xsl:value-of select="@wait_ms"/> ms, then <xsl:value-of select="kbn:number(@delay_ms)"/> ms on the link</xsl:when>
              <xsl:otherwise>: <xsl:value-of select="translate(@outcome, '-', ' ')"/></xsl:otherwise>
            </xsl:choose>
          </small>
        </xsl:for-each>
      </td>
    </tr>
  </xsl:template>

</xsl:stylesheet>
