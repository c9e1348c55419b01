<?xml version="1.0" encoding="UTF-8"?>
<!-- Links and brokers. -->
<xsl:stylesheet version="1.0" xmlns:xsl="http://www.w3.org/1999/XSL/Transform" xmlns:kbn="urn:kbn:portal">

  <xsl:template match="/links">
    <xsl:variable name="clients" select="listing/filter[@name = 'kind']/@value = 'client'"/>
    <xsl:variable name="trouble" select="listing/filter[@name = 'trouble']"/>
    <xsl:variable name="view">
      <xsl:text>links?</xsl:text>
      <xsl:apply-templates select="listing" mode="query"><xsl:with-param name="without">kind trouble</xsl:with-param></xsl:apply-templates>
    </xsl:variable>
    <xsl:call-template name="table">
      <xsl:with-param name="title">
        <xsl:text>Links</xsl:text>
        <xsl:for-each select="listing/filter[@name = 'from' or @name = 'to']">
          <xsl:value-of select="concat(' ', @name, ' ', @value)"/>
        </xsl:for-each>
      </xsl:with-param>
      <xsl:with-param name="controls">
        <span class="switch">
          <xsl:call-template name="choice">
            <xsl:with-param name="href" select="$view"/>
            <xsl:with-param name="current" select="not($clients or $trouble)"/>
            <xsl:with-param name="label">All</xsl:with-param>
          </xsl:call-template>
          <xsl:call-template name="choice">
            <xsl:with-param name="href" select="concat($view, 'trouble=on')"/>
            <xsl:with-param name="current" select="$trouble"/>
            <xsl:with-param name="label">In trouble</xsl:with-param>
          </xsl:call-template>
          <xsl:call-template name="choice">
            <xsl:with-param name="href" select="concat($view, 'kind=client')"/>
            <xsl:with-param name="current" select="$clients"/>
            <xsl:with-param name="label">Clients</xsl:with-param>
          </xsl:call-template>
        </span>
      </xsl:with-param>
      <xsl:with-param name="empty">
        <xsl:choose>
          <xsl:when test="$clients">No clients are reported.</xsl:when>
          <xsl:when test="$trouble">No link is in trouble.<xsl:call-template name="hidden-note"/></xsl:when>
          <xsl:when test="@hides_brokers and listing/filter/@name = 'to'">Links from other brokers are hidden from this account.</xsl:when>
          <xsl:when test="@compact or listing/filter[@name = 'from' or @name = 'to']">No links are reported.</xsl:when>
          <xsl:otherwise>No links are reported yet. <a href="./">Add the first monitor.</a></xsl:otherwise>
        </xsl:choose>
      </xsl:with-param>
    </xsl:call-template>
  </xsl:template>

  <xsl:template match="links/link" mode="row">
    <xsl:variable name="link" select="."/>
    <xsl:variable name="address" select="concat('link?', kbn:link())"/>
    <tr class="{@health}" data-key="{kbn:key($address)}">
      <td title="{@reason}"><xsl:apply-templates select="@health" mode="health"/></td>
      <td class="name"><a href="{$address}" tabindex="-1"><xsl:value-of select="@from"/></a></td>
      <td class="name">
        <a href="{$address}">
          <xsl:value-of select="@to"/>
          <xsl:if test="@name"> (<xsl:value-of select="@name"/>)</xsl:if>
        </a>
      </td>
      <td><xsl:apply-templates select="@since" mode="age"/></td>
      <xsl:for-each select="$quantities">
        <td class="number"><xsl:value-of select="kbn:number(kbn:get($link, .))"/></td>
      </xsl:for-each>
    </tr>
  </xsl:template>

  <xsl:variable name="quantities" select="/links/listing/column[@unit]/@name"/>

  <xsl:template match="/link-facts">
    <div class="head">
      <h1>
        <xsl:apply-templates select="@from[not(../@gone)]" mode="broker"/>
        <xsl:value-of select="concat(@from[../@gone], ' → ')"/>
        <xsl:choose>
          <xsl:when test="reverse"><xsl:apply-templates select="@to" mode="broker"/></xsl:when>
          <xsl:otherwise><xsl:value-of select="@to"/></xsl:otherwise>
        </xsl:choose>
        <xsl:if test="@name"> (<xsl:value-of select="@name"/>)</xsl:if>
      </h1>
      <xsl:choose>
        <xsl:when test="link">
          <xsl:call-template name="condition"/>
          <span class="aside"><xsl:value-of select="link/@reason"/></span>
        </xsl:when>
        <xsl:otherwise><span class="aside">Retired: its broker no longer reports it.</span></xsl:otherwise>
      </xsl:choose>
      <span class="actions">
        <xsl:for-each select="reverse"><a class="button" href="link?{kbn:link()}">⇄ Other direction</a></xsl:for-each>
        <xsl:if test="link/@kind = 'broker'">
          <xsl:if test="not(@hides_routes)"><a class="button" href="map?from={kbn:url(@from)}&amp;to={kbn:url(@to)}">Route</a></xsl:if>
          <a class="button" href="availability?from={kbn:url(@from)}&amp;to={kbn:url(@to)}">Availability</a>
          <xsl:if test="@may_steer"><a class="button" href="act?do=drain&amp;{kbn:link()}">Drain</a></xsl:if>
        </xsl:if>
        <xsl:if test="link and @role != 'viewer'"><a class="button" href="act?do=silence&amp;{kbn:link()}">Silence</a></xsl:if>
      </span>
    </div>
    <xsl:apply-templates select="path-fault[@summary]"/>
    <xsl:for-each select="link[@full_mbps]">
      <p class="problem">
        <xsl:value-of select="concat('This link is full: it carries ', kbn:number(@full_mbps), ' Mbit/s, and ')"/>
        <xsl:choose>
          <xsl:when test="@saturated">is given more. Routes have found no way with room.</xsl:when>
          <xsl:otherwise>its load is <xsl:value-of select="kbn:number(@offered_mbps)"/>. Routes shun it until that has fitted for a while.</xsl:otherwise>
        </xsl:choose>
      </p>
    </xsl:for-each>
    <xsl:if test="link">
      <dl class="facts {link/@state}">
        <xsl:apply-templates select="reading[not(contains(' sent lost_out lost_in ', concat(' ', @name, ' ')))]"/>
        <xsl:for-each select="link/@address"><div><dt>Address</dt><dd><xsl:value-of select="."/></dd></div></xsl:for-each>
        <div><dt>Reported</dt><dd><xsl:apply-templates select="@reported" mode="age"/><small> ago</small></dd></div>
      </dl>
      <xsl:apply-templates select="link[@month_bytes]" mode="usage"/>
    </xsl:if>
  </xsl:template>

  <xsl:template match="link" mode="usage">
    <dl class="facts" aria-label="KBN's own bytes this month, in both directions">
      <xsl:apply-templates select="@month_bytes" mode="bytes"><xsl:with-param name="title">Used this month</xsl:with-param></xsl:apply-templates>
      <xsl:apply-templates select="@month_forecast_bytes" mode="bytes"><xsl:with-param name="title">On course for</xsl:with-param></xsl:apply-templates>
      <xsl:apply-templates select="@monthly_budget_bytes" mode="bytes"><xsl:with-param name="title">Budget</xsl:with-param></xsl:apply-templates>
      <xsl:apply-templates select="@month_message_bytes" mode="bytes"><xsl:with-param name="title">For messages</xsl:with-param></xsl:apply-templates>
      <xsl:apply-templates select="@month_routing_bytes" mode="bytes"><xsl:with-param name="title">For routing</xsl:with-param></xsl:apply-templates>
      <xsl:apply-templates select="@month_heartbeat_bytes" mode="bytes"><xsl:with-param name="title">For heartbeats</xsl:with-param></xsl:apply-templates>
      <xsl:apply-templates select="@month_probe_bytes" mode="bytes"><xsl:with-param name="title">For probes</xsl:with-param></xsl:apply-templates>
      <xsl:apply-templates select="@month_bandwidth_test_bytes" mode="bytes"><xsl:with-param name="title">For bandwidth tests</xsl:with-param></xsl:apply-templates>
      <xsl:apply-templates select="@month_report_bytes" mode="bytes"><xsl:with-param name="title">For reports</xsl:with-param></xsl:apply-templates>
    </dl>
  </xsl:template>

  <xsl:template match="@*" mode="bytes">
    <xsl:param name="title"/>
    <div>
      <dt><xsl:value-of select="$title"/></dt>
      <dd>
        <xsl:choose>
          <xsl:when test=". &lt; 1000000"><xsl:value-of select="kbn:number(. div 1000)"/><small> kB</small></xsl:when>
          <xsl:when test=". &lt; 1000000000"><xsl:value-of select="kbn:number(. div 1000000)"/><small> MB</small></xsl:when>
          <xsl:otherwise><xsl:value-of select="kbn:number(. div 1000000000)"/><small> GB</small></xsl:otherwise>
        </xsl:choose>
      </dd>
    </div>
  </xsl:template>

  <xsl:template name="condition">
    <xsl:apply-templates select="@health" mode="health"/>
    <xsl:if test="@since"><span class="aside">for <xsl:apply-templates select="@since" mode="age"/></span></xsl:if>
  </xsl:template>

  <xsl:template match="/brokers">
    <xsl:call-template name="table">
      <xsl:with-param name="title">Brokers</xsl:with-param>
      <xsl:with-param name="empty">No broker has reported yet. <a href="./">Add the first monitor.</a></xsl:with-param>
    </xsl:call-template>
  </xsl:template>

  <xsl:template match="brokers/broker" mode="row">
    <tr data-key="{kbn:key(@id)}">
      <td><xsl:apply-templates select="@health" mode="health"/></td>
      <td class="name"><xsl:apply-templates select="@id" mode="broker"/></td>
      <td><xsl:apply-templates select="@since" mode="age"/></td>
      <td>
        <xsl:apply-templates select="@reported" mode="age"/>
        <xsl:choose><xsl:when test="@reported"> ago</xsl:when><xsl:otherwise>never</xsl:otherwise></xsl:choose>
      </td>
      <td class="number"><xsl:value-of select="@links"/></td>
      <td class="number">
        <xsl:if test="@troubled > 0">
          <a class="health warning" href="links?from={kbn:url(@id)}&amp;trouble=on"><xsl:value-of select="@troubled"/></a>
        </xsl:if>
      </td>
      <td class="number"><xsl:value-of select="@clients[. > 0]"/></td>
    </tr>
  </xsl:template>

  <xsl:template match="/broker-facts">
    <xsl:variable name="name" select="kbn:url(broker/@id)"/>
    <div class="head">
      <h1><xsl:value-of select="broker/@id"/></h1>
      <xsl:call-template name="condition"/>
      <div class="actions">
        <a class="button" href="map?around={$name}">Map</a>
        <xsl:if test="@may_steer"><a class="button" href="act?do=drain&amp;from={$name}">Drain</a></xsl:if>
        <xsl:if test="@role != 'viewer'"><a class="button" href="act?do=silence&amp;from={$name}">Silence</a></xsl:if>
        <xsl:if test="@role = 'admin' and broker/@state = 'silent' and @in_mesh = 'false'">
          <xsl:call-template name="delete-button">
            <xsl:with-param name="target" select="concat('api/v1/brokers?only_if_silent=on&amp;name=', $name)"/>
            <xsl:with-param name="return">brokers</xsl:with-param>
            <xsl:with-param name="label">Forget</xsl:with-param>
            <xsl:with-param name="question">Take <xsl:value-of select="broker/@id"/> out of the network? Its history stays.</xsl:with-param>
            <xsl:with-param name="done" select="concat('The broker ', broker/@id, ' is forgotten.')"/>
          </xsl:call-template>
        </xsl:if>
      </div>
    </div>
    <xsl:if test="not(broker/@reported)"><p class="empty">No monitor has reported for this broker.</p></xsl:if>
    <xsl:variable name="readings" select="reading/@name"/>
    <dl class="facts"><xsl:apply-templates select="broker/@*[not(name() = $readings)]" mode="fact"/></dl>
    <xsl:apply-templates select="broker[@service or @service_problem or ../reading]" mode="service"/>
    <xsl:apply-templates select="router"/>
  </xsl:template>

  <xsl:template match="broker" mode="service">
    <div class="head part">
      <h2>Broker and host</h2>
      <xsl:apply-templates select="@service" mode="health"/>
    </div>
    <xsl:for-each select="@service_reason"><p class="problem"><strong>Down: </strong><xsl:value-of select="."/></p></xsl:for-each>
    <xsl:for-each select="@service_lost_bridges"><p class="problem"><strong>Bridges down: </strong><xsl:value-of select="."/></p></xsl:for-each>
    <xsl:if test="../reading"><dl class="facts"><xsl:apply-templates select="../reading"/></dl></xsl:if>
    <xsl:for-each select="@service_problem"><p class="empty">Some values are missing: <xsl:value-of select="."/></p></xsl:for-each>
  </xsl:template>

  <xsl:template match="reading">
    <div>
      <dt><xsl:value-of select="@title"/></dt>
      <dd>
        <xsl:variable name="value" select="kbn:get(../link | ../broker, @name)"/>
        <xsl:choose>
          <xsl:when test="@unit = '' and $value = round($value)"><xsl:value-of select="format-number($value, '#,##0')"/></xsl:when>
          <xsl:otherwise><xsl:value-of select="kbn:number($value)"/></xsl:otherwise>
        </xsl:choose>
        <small><xsl:value-of select="concat(' ', @unit)"/></small>
      </dd>
    </div>
  </xsl:template>

  <xsl:template match="@service | @service_reason | @service_problem | @service_lost_bridges" mode="fact"/>

  <xsl:template match="@id | @state | @since | @drained | @router | @router_trouble | @router_problem
                       | @router_mesh_differs | @router_ontology_differs | @router_log_pct
                       | @*[starts-with(name(), 'router_cause_')]" mode="fact"/>

  <xsl:template match="@reported" mode="fact">
    <div><dt>Reported</dt><dd><xsl:apply-templates select="." mode="age"/><small> ago</small></dd></div>
  </xsl:template>

  <xsl:template match="@interval_ms" mode="fact">
    <div><dt>Reports every</dt><dd><xsl:value-of select="kbn:number(. div 1000)"/><small> s</small></dd></div>
  </xsl:template>

  <xsl:template match="@clock_offset_ms" mode="fact">
    <div><dt>Clock is ahead by</dt><dd><xsl:value-of select="kbn:number(. div 1000)"/><small> s</small></dd></div>
  </xsl:template>

  <xsl:template match="@certificate_days" mode="fact">
    <div><dt>Certificate ends in</dt><dd><xsl:value-of select="."/><small> days</small></dd></div>
  </xsl:template>

  <xsl:template match="@*" mode="fact">
    <div><dt><xsl:value-of select="name()"/></dt><dd><xsl:value-of select="."/></dd></div>
  </xsl:template>

  <xsl:template match="broker-facts/router">
    <div class="head part">
      <h2>Router</h2>
      <xsl:apply-templates select="@state" mode="health"/>
      <xsl:if test="@watch_only = 'true'"><span class="tag">only watching</span></xsl:if>
      <xsl:if test="@reported">
        <span class="aside">reported <xsl:apply-templates select="@reported" mode="age"/> ago; counts are since it started</span>
      </xsl:if>
    </div>
    <xsl:for-each select="trouble">
      <p class="problem"><strong><xsl:value-of select="translate(@name, '_', ' ')"/>: </strong><xsl:value-of select="@cause"/></p>
    </xsl:for-each>
    <xsl:for-each select="@problem[not(../trouble)]"><p class="problem"><xsl:value-of select="."/></p></xsl:for-each>
    <xsl:if test="../broker/@router_mesh_differs"><p class="problem">Its mesh file differs from the others.</p></xsl:if>
    <xsl:if test="../broker/@router_ontology_differs"><p class="problem">Its ontology differs from the others.</p></xsl:if>
    <xsl:if test="@accepted"><dl class="facts {@state}"><xsl:apply-templates select="../counter"/></dl></xsl:if>
    <xsl:if test="link">
      <div class="scroll">
        <table>
          <thead><tr>
            <th>State</th><th>To</th><th>Address</th><th class="number">Forwarded</th><th class="number">Queued</th>
            <th class="number">Resent</th><th class="number">Dropped</th>
          </tr></thead>
          <tbody><xsl:apply-templates select="link[position() &lt;= 100]" mode="hop"/></tbody>
        </table>
      </div>
      <xsl:if test="link[101]"><p class="empty"><a href="api/v1/routers" download="routers.xml">All <xsl:value-of select="count(link)"/> links</a></p></xsl:if>
    </xsl:if>
  </xsl:template>

  <!-- A counter of trouble shows only when there was some, and one of subscriptions when it has counted. -->
  <xsl:template match="broker-facts/counter">
    <xsl:variable name="count" select="kbn:get(../router, @name)"/>
    <xsl:if test="(@trouble = 'false' and not(preceding-sibling::counter/@name = 'failures')) or $count > 0">
      <div title="{@help}">
        <dt class="capital"><xsl:value-of select="translate(@name, '_', ' ')"/></dt>
        <dd>
          <xsl:if test="@trouble = 'true'"><xsl:attribute name="class">health warning</xsl:attribute></xsl:if>
          <xsl:value-of select="format-number($count, '#,##0')"/>
        </dd>
      </div>
    </xsl:if>
  </xsl:template>

  <xsl:template match="link" mode="hop">
    <tr data-key="{kbn:key(kbn:link())}">
      <td><xsl:apply-templates select="@state" mode="health"/></td>
      <td class="name"><span><xsl:value-of select="@to"/><xsl:if test="@name"> (<xsl:value-of select="@name"/>)</xsl:if></span></td>
      <td class="name aside"><span><xsl:value-of select="@url"/></span></td>
      <xsl:for-each select="@forwarded | @queued | @resent | @dropped">
        <td class="number"><xsl:value-of select="format-number(., '#,##0')"/></td>
      </xsl:for-each>
    </tr>
  </xsl:template>

</xsl:stylesheet>
