<?xml version="1.0" encoding="UTF-8"?>
<!-- Subscriptions by meaning, KBN tables, channels, and what they save. -->
<xsl:stylesheet version="1.0" xmlns:xsl="http://www.w3.org/1999/XSL/Transform" xmlns:kbn="urn:kbn:portal">

  <xsl:template match="/savings">
    <div class="head">
      <h2>Traffic saved</h2>
      <span class="aside">since each router started</span>
      <span class="switch more">
        <xsl:call-template name="choice">
          <xsl:with-param name="href">subscriptions</xsl:with-param>
          <xsl:with-param name="current" select="@page = 'subscriptions'"/>
          <xsl:with-param name="label">Subscriptions</xsl:with-param>
        </xsl:call-template>
        <xsl:call-template name="choice">
          <xsl:with-param name="href">kbn-table</xsl:with-param>
          <xsl:with-param name="current" select="@page = 'kbn-table'"/>
          <xsl:with-param name="label">KBN tables</xsl:with-param>
        </xsl:call-template>
        <xsl:call-template name="choice">
          <xsl:with-param name="href">channels</xsl:with-param>
          <xsl:with-param name="current" select="@page = 'channels'"/>
          <xsl:with-param name="label">Channels</xsl:with-param>
        </xsl:call-template>
      </span>
    </div>
    <xsl:choose>
      <xsl:when test="@hides_metrics"><p class="empty">Hidden from this account.</p></xsl:when>
      <xsl:otherwise><xsl:call-template name="savings"/></xsl:otherwise>
    </xsl:choose>
  </xsl:template>

  <xsl:template name="savings">
    <xsl:if test="@hides_brokers"><p class="empty">These count the routers of this account.<xsl:call-template name="hidden-note"/></p></xsl:if>
    <dl class="facts">
      <xsl:call-template name="share">
        <xsl:with-param name="title">Kept at their site by filters</xsl:with-param>
        <xsl:with-param name="part" select="@withheld"/>
        <xsl:with-param name="whole" select="@screened"/>
        <xsl:with-param name="of">of <xsl:value-of select="format-number(@screened, '#,##0')"/> messages</xsl:with-param>
      </xsl:call-template>
      <xsl:call-template name="share">
        <xsl:with-param name="title">Link cost saved by channels</xsl:with-param>
        <xsl:with-param name="part" select="@routes_cost - @trees_cost"/>
        <xsl:with-param name="whole" select="@routes_cost"/>
        <xsl:with-param name="of">against plain routes</xsl:with-param>
      </xsl:call-template>
      <xsl:call-template name="share">
        <xsl:with-param name="title">Covered by another</xsl:with-param>
        <xsl:with-param name="part" select="@subscriptions - @announced"/>
        <xsl:with-param name="whole" select="@subscriptions"/>
        <xsl:with-param name="of">of <xsl:value-of select="format-number(@subscriptions, '#,##0')"/> subscriptions</xsl:with-param>
      </xsl:call-template>
      <div><dt>Sent over channels</dt><dd><xsl:value-of select="format-number(@channelled, '#,##0')"/></dd></div>
      <div><dt>Matches delivered</dt><dd><xsl:value-of select="format-number(@matched, '#,##0')"/></dd></div>
    </dl>
  </xsl:template>

  <xsl:template name="share">
    <xsl:param name="title"/>
    <xsl:param name="part"/>
    <xsl:param name="whole"/>
    <xsl:param name="of"/>
    <div>
      <dt><xsl:value-of select="$title"/></dt>
      <dd>
        <xsl:choose>
          <xsl:when test="$whole > 0">
            <xsl:value-of select="format-number($part div $whole, '0%')"/>
            <small><xsl:value-of select="concat(' ', $of)"/></small>
          </xsl:when>
          <xsl:otherwise>–</xsl:otherwise>
        </xsl:choose>
      </dd>
    </div>
  </xsl:template>

  <xsl:template name="no-subscriptions">
    <xsl:choose>
      <xsl:when test="@hidden = 'true'">This account is limited to some metrics, so it sees no subscriptions.</xsl:when>
      <xsl:when test="self::subscriptions/@from">No client of <xsl:value-of select="@from"/> has a subscription.</xsl:when>
      <xsl:when test="@hides_brokers">Subscriptions at other brokers are hidden from this account.</xsl:when>
      <xsl:otherwise>
        No router tells of a subscription. Set <code>subscribable</code> in the mesh file's <code>[knowledge]</code>, and
        publish such as <code>{"topic": "plant/#", "where": "value > 30"}</code>, retained, on
        <code>kbn/subscribe/OWNER/ID</code>.
      </xsl:otherwise>
    </xsl:choose>
  </xsl:template>

  <!-- For an element with topic and where. -->
  <xsl:template name="filter-cells">
    <td class="name"><code><xsl:value-of select="@topic"/></code></td>
    <td class="text">
      <code><xsl:value-of select="@where"/></code>
      <xsl:if test="normalize-space(@where) = ''"><span class="aside">everything</span></xsl:if>
      <xsl:for-each select="@error"><p class="problem"><xsl:value-of select="."/></p></xsl:for-each>
    </td>
  </xsl:template>

  <xsl:template match="/subscriptions">
    <xsl:call-template name="table">
      <xsl:with-param name="title">Subscriptions<xsl:if test="@from"> at <xsl:value-of select="@from"/></xsl:if></xsl:with-param>
      <xsl:with-param name="empty"><xsl:call-template name="no-subscriptions"/></xsl:with-param>
    </xsl:call-template>
  </xsl:template>

  <xsl:template match="subscriptions/subscription" mode="row">
    <tr class="{@state}" data-key="{kbn:key(concat(@site, ' ', @name))}">
      <td>
        <span class="health {@state}{substring(' up', 1, 3 * (@state = 'active'))}"><xsl:value-of select="@state"/></span>
        <xsl:for-each select="@until">
          <span class="tag" title="{.}">until <xsl:value-of select="translate(substring(., 1, 16), 'T', ' ')"/> UTC</span>
        </xsl:for-each>
        <xsl:if test="@pending_sites">
          <span class="tag">
            <xsl:value-of select="concat('not yet at ', @first_pending)"/>
            <xsl:if test="@pending_sites > 1"> and <xsl:value-of select="@pending_sites - 1"/> more</xsl:if>
          </span>
        </xsl:if>
      </td>
      <td class="name"><xsl:apply-templates select="@site" mode="broker"/></td>
      <td class="name"><span><xsl:value-of select="@name"/></span></td>
      <xsl:call-template name="filter-cells"/>
      <td class="name aside" data-label="covered by"><xsl:for-each select="@covered_by"><span><xsl:value-of select="."/></span></xsl:for-each></td>
      <td class="number" data-label="delay bound in ms"><xsl:value-of select="kbn:number(@max_delay)"/></td>
      <td class="number" data-label="matches"><xsl:value-of select="format-number(@matches, '#,##0')"/></td>
    </tr>
  </xsl:template>

  <xsl:template match="/kbn-table">
    <xsl:call-template name="table">
      <xsl:with-param name="title">KBN table<xsl:if test="@from"> of <xsl:value-of select="@from"/></xsl:if></xsl:with-param>
      <xsl:with-param name="controls"><xsl:if test="@hidden = 'false'"><xsl:call-template name="broker-form"/></xsl:if></xsl:with-param>
      <xsl:with-param name="empty"><xsl:call-template name="no-subscriptions"/></xsl:with-param>
    </xsl:call-template>
  </xsl:template>

  <xsl:template match="kbn-table/entry" mode="row">
    <tr data-key="{kbn:key(concat(@to, ' ', @topic, ' ', @where))}">
      <td class="name"><a href="subscriptions?from={kbn:url(@to)}"><xsl:value-of select="@to"/></a></td>
      <td class="name">
        <xsl:choose>
          <xsl:when test="@to = ../@from"><span class="aside">here</span></xsl:when>
          <xsl:when test="@next = @to"><span class="aside">direct</span></xsl:when>
          <xsl:when test="@next"><b><xsl:value-of select="@next"/></b></xsl:when>
          <xsl:otherwise><span class="aside">no measured route</span></xsl:otherwise>
        </xsl:choose>
      </td>
      <xsl:call-template name="filter-cells"/>
    </tr>
  </xsl:template>

  <xsl:template match="/channels">
    <xsl:call-template name="table">
      <xsl:with-param name="title">Channels</xsl:with-param>
      <xsl:with-param name="empty">
        <xsl:choose>
          <xsl:when test="@hidden = 'true'">Channels derive from brokers or metrics that this account may not see.</xsl:when>
          <xsl:when test="@off = 'true'">The mesh file says <code>channels = off</code>, so all messages follow the routes.</xsl:when>
          <xsl:otherwise>A channel forms once messages match the subscriptions of several sites, and monitors measure the links between them.</xsl:otherwise>
        </xsl:choose>
      </xsl:with-param>
    </xsl:call-template>
  </xsl:template>

  <xsl:template match="channels/channel" mode="row">
    <tr data-key="{kbn:key(@name)}">
      <td class="name"><a href="map?channel={@name}"><xsl:value-of select="@name"/></a></td>
      <xsl:call-template name="filter-cells"/>
      <td class="name"><xsl:apply-templates select="@rendezvous" mode="broker"/></td>
      <xsl:for-each select="@filters | @sites | @links">
        <td class="number"><xsl:value-of select="format-number(., '#,##0')"/></td>
      </xsl:for-each>
      <xsl:for-each select="@cost | @rate"><td class="number"><xsl:value-of select="kbn:number(.)"/></td></xsl:for-each>
    </tr>
  </xsl:template>

  <xsl:template match="/channel-facts">
    <div class="head">
      <h2>Channel <xsl:value-of select="@name"/></h2>
      <xsl:if test="@noise = 'true'"><span class="aside">for the messages that its first filter's other channels do not carry</span></xsl:if>
      <a class="more" href="channels">All channels</a>
    </div>
    <dl class="facts">
      <div><dt>Rendezvous</dt><dd><xsl:apply-templates select="@rendezvous" mode="broker"/></dd></div>
      <div><dt>Tree's cost</dt><dd><xsl:value-of select="kbn:number(@cost)"/><small> ms</small></dd></div>
      <div>
        <dt>Sites</dt>
        <dd>
          <xsl:for-each select="member[position() &lt;= 20]">
            <xsl:if test="position() > 1">, </xsl:if>
            <xsl:apply-templates select="@name" mode="broker"/>
          </xsl:for-each>
          <xsl:if test="member[21]"><small> and <xsl:value-of select="count(member) - 20"/> more</small></xsl:if>
        </dd>
      </div>
    </dl>
    <div class="scroll">
      <table>
        <thead><tr><th>Topic</th><th>Filter</th></tr></thead>
        <tbody><xsl:for-each select="filter"><tr><xsl:call-template name="filter-cells"/></tr></xsl:for-each></tbody>
      </table>
    </div>
    <xsl:if test="@filters > count(filter)"><p class="empty">And <xsl:value-of select="@filters - count(filter)"/> more.</p></xsl:if>
  </xsl:template>

</xsl:stylesheet>
