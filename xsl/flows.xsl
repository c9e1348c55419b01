<?xml version="1.0" encoding="UTF-8"?>
<!-- Flows with their rates, and where a message would go. -->
<xsl:stylesheet version="1.0" xmlns:xsl="http://www.w3.org/1999/XSL/Transform" xmlns:kbn="urn:kbn:portal">

  <xsl:template match="/flows">
    <xsl:call-template name="table">
      <xsl:with-param name="title">Flows<xsl:if test="@broker"> of <xsl:value-of select="@broker"/></xsl:if></xsl:with-param>
      <xsl:with-param name="actions">
        <xsl:if test="not(@compact or @hides_metrics)"><a class="button" href="messages">Where are my messages?</a></xsl:if>
      </xsl:with-param>
      <xsl:with-param name="empty">
        <xsl:choose>
          <xsl:when test="@hides_metrics">This account is limited to some metrics, so it sees no flows.</xsl:when>
          <xsl:when test="@broker">No flow starts or ends at <xsl:value-of select="@broker"/>.</xsl:when>
          <xsl:when test="@hides_brokers">No flow starts or ends at this account's brokers.</xsl:when>
          <xsl:otherwise>
            The aggregator's mesh file has no flow. Add a <code>[flow NAME]</code> with <code>topics</code>, and send
            the aggregator and the routers SIGHUP.
          </xsl:otherwise>
        </xsl:choose>
      </xsl:with-param>
    </xsl:call-template>
  </xsl:template>

  <!-- A line below a flow's topics. -->
  <xsl:template match="@*" mode="flow-note">
    <xsl:param name="label"/>
    <small><xsl:value-of select="concat($label, ' ')"/><code><xsl:value-of select="."/></code></small>
  </xsl:template>

  <xsl:template match="flows/flow" mode="row">
    <tr class="{@health}" data-key="{kbn:key(@name)}">
      <td><xsl:apply-templates select="@health" mode="health"/></td>
      <td class="text">
        <b><xsl:value-of select="@name"/></b>
        <xsl:for-each select="@service"><small><xsl:value-of select="."/></small></xsl:for-each>
        <xsl:for-each select="@trouble"><small class="cause"><xsl:value-of select="."/></small></xsl:for-each>
      </td>
      <td class="name" data-label="from"><span><xsl:value-of select="@from"/></span></td>
      <td class="name" data-label="to"><span><xsl:value-of select="@to"/></span></td>
      <td class="text">
        <code><xsl:value-of select="@topics"/></code>
        <xsl:apply-templates select="@except" mode="flow-note"><xsl:with-param name="label">except</xsl:with-param></xsl:apply-templates>
        <xsl:apply-templates select="@strip_prefix" mode="flow-note"><xsl:with-param name="label">strips</xsl:with-param></xsl:apply-templates>
        <xsl:apply-templates select="@add_prefix" mode="flow-note"><xsl:with-param name="label">adds</xsl:with-param></xsl:apply-templates>
      </td>
      <td class="number" data-label="sent msg/s"><xsl:value-of select="kbn:number(@sent_per_s)"/></td>
      <td class="number" data-label="received msg/s"><xsl:value-of select="kbn:number(@received_per_s)"/></td>
      <td class="number" data-label="sent kB/s"><xsl:value-of select="kbn:number(@sent_kb_per_s)"/></td>
      <td class="number" data-label="received kB/s"><xsl:value-of select="kbn:number(@received_kb_per_s)"/></td>
      <td class="number" data-label="too old"><xsl:value-of select="format-number(@too_old, '#,##0')"/></td>
    </tr>
  </xsl:template>

  <xsl:template match="/flow-question">
    <div class="head">
      <xsl:element name="h{1 + (@page = 'flows')}">Where would this go?</xsl:element>
      <form class="controls" action="deliveries" aria-label="Where would this go?" autocomplete="off">
        <input name="topic" value="{@topic}" placeholder="Any topic" aria-label="Topic, as it is published" autocapitalize="none"/>
        <input name="from" value="{@from}" list="brokers" placeholder="From any site" aria-label="From"/>
        <input name="to" value="{@to}" list="brokers" placeholder="To any site" aria-label="To"/>
        <button class="primary">Ask</button>
        <xsl:apply-templates select="choices"/>
      </form>
    </div>
    <p class="empty">The answer comes from the aggregator's mesh file. Nothing is sent.</p>
  </xsl:template>

  <xsl:template match="/deliveries">
    <xsl:call-template name="table">
      <xsl:with-param name="empty">
        <xsl:choose>
          <xsl:when test="@hides_metrics">This account is limited to some metrics, so it sees no flows.</xsl:when>
          <xsl:when test="@hides_brokers">No flow carries it from one of this account's brokers to another.<xsl:call-template name="hidden-note"/></xsl:when>
          <xsl:otherwise>No flow carries it. Name a topic and a site to see why not.</xsl:otherwise>
        </xsl:choose>
      </xsl:with-param>
    </xsl:call-template>
  </xsl:template>

  <xsl:template match="deliveries/delivery" mode="row">
    <tr data-key="{kbn:key(concat(@from, ' ', @to, ' ', @topic, ' ', @arrives_as, ' ', @flow))}">
      <td>
        <xsl:choose>
          <xsl:when test="@why_not"><span class="tag"><xsl:value-of select="@outcome"/></span></xsl:when>
          <xsl:otherwise><span class="health up"><xsl:value-of select="@outcome"/></span></xsl:otherwise>
        </xsl:choose>
      </td>
      <td class="name" data-label="from"><xsl:apply-templates select="@from" mode="broker"/></td>
      <td class="name" data-label="to"><xsl:apply-templates select="@to" mode="broker"/></td>
      <td class="text">
        <xsl:for-each select="@topic"><code><xsl:value-of select="."/></code></xsl:for-each>
        <xsl:apply-templates select="@except" mode="flow-note"><xsl:with-param name="label">except</xsl:with-param></xsl:apply-templates>
      </td>
      <td class="text">
        <xsl:if test="@arrives_as"><code><xsl:value-of select="@arrives_as"/></code></xsl:if>
        <xsl:for-each select="@why_not"><small class="cause"><xsl:value-of select="."/></small></xsl:for-each>
      </td>
      <td class="name" data-label="flow">
        <xsl:if test="@flow">
          <span>
            <xsl:value-of select="@flow"/>
            <xsl:for-each select="@priority"><small><xsl:value-of select="."/> priority</small></xsl:for-each>
            <xsl:for-each select="@max_age"><small>max age <xsl:value-of select="."/></small></xsl:for-each>
          </span>
        </xsl:if>
      </td>
      <td class="name" data-label="via"><xsl:for-each select="@via"><span><xsl:value-of select="."/></span></xsl:for-each></td>
    </tr>
  </xsl:template>

</xsl:stylesheet>
