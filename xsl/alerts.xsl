<?xml version="1.0" encoding="UTF-8"?>
<!-- Alerts, what operators do about them, and the timeline. -->
<xsl:stylesheet version="1.0" xmlns:xsl="http://www.w3.org/1999/XSL/Transform" xmlns:kbn="urn:kbn:portal">

  <xsl:template match="/alerts">
    <xsl:call-template name="table">
      <xsl:with-param name="title">Alerts</xsl:with-param>
      <xsl:with-param name="empty">No alert is firing or pending.</xsl:with-param>
      <xsl:with-param name="row-actions" select="true()"/>
    </xsl:call-template>
  </xsl:template>

  <xsl:template match="alerts/alert" mode="row">
    <tr>
      <td><xsl:apply-templates select="@health" mode="health"/></td>
      <td class="text">
        <xsl:apply-templates select="." mode="subject-link"><xsl:with-param name="text" select="@summary"/></xsl:apply-templates>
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
            <a class="button" href="act?do=silence&amp;rule={kbn:url(@rule)}&amp;about={kbn:url(@about)}&amp;{kbn:link()}">Silence</a>
          </xsl:when>
        </xsl:choose>
      </td>
    </tr>
  </xsl:template>

  <xsl:template name="response">
    <xsl:if test="@traffic">
      <a href="map?from={kbn:url(@from)}&amp;to={kbn:url(@to)}" class="{@traffic}">
        <xsl:choose>
          <xsl:when test="@traffic = 'detoured'">↪ Routed through <xsl:value-of select="@through"/></xsl:when>
          <xsl:when test="@traffic = 'cut-off'">✕ No route is left</xsl:when>
          <xsl:otherwise>Still in use</xsl:otherwise>
        </xsl:choose>
      </a>
    </xsl:if>
    <xsl:if test="@action and @health != 'pending'"><span class="tag"><xsl:value-of select="@action"/></span></xsl:if>
  </xsl:template>

  <xsl:template match="/overrides">
    <xsl:call-template name="table">
      <xsl:with-param name="title">Silences, drains and pins</xsl:with-param>
      <xsl:with-param name="empty">Nothing is silenced, drained or pinned.</xsl:with-param>
      <xsl:with-param name="row-actions" select="@role != 'viewer'"/>
      <xsl:with-param name="actions">
        <xsl:if test="@role != 'viewer'"><span class="actions"><a class="button" href="act">New</a></span></xsl:if>
      </xsl:with-param>
    </xsl:call-template>
  </xsl:template>

  <xsl:template match="overrides/override" mode="row">
    <tr>
      <td><span class="tag"><xsl:value-of select="@kind"/></span></td>
      <td class="text">
        <xsl:if test="@rule"><xsl:value-of select="concat(@rule, ' on ')"/></xsl:if>
        <xsl:choose>
          <xsl:when test="@from and @to"><xsl:apply-templates select="." mode="link-name"/></xsl:when>
          <xsl:when test="@to">links to <xsl:value-of select="@to"/></xsl:when>
          <xsl:when test="@from"><xsl:apply-templates select="@from" mode="broker"/></xsl:when>
          <xsl:when test="@about"><xsl:value-of select="@about"/></xsl:when>
          <xsl:otherwise>the whole network</xsl:otherwise>
        </xsl:choose>
        <xsl:if test="@next"> through <xsl:value-of select="@next"/></xsl:if>
      </td>
      <td class="name"><xsl:value-of select="@who"/></td>
      <td class="text"><xsl:value-of select="@comment"/></td>
      <td><xsl:apply-templates select="@until" mode="age"/></td>
      <xsl:if test="../@role != 'viewer'">
        <td class="act">
          <xsl:call-template name="delete-button">
            <xsl:with-param name="target" select="concat('api/v1/overrides?id=', @id)"/>
            <xsl:with-param name="return">alerts</xsl:with-param>
            <xsl:with-param name="label">Lift</xsl:with-param>
          </xsl:call-template>
        </td>
      </xsl:if>
    </tr>
  </xsl:template>

  <xsl:template match="/act">
    <div class="head">
      <h1>Step in</h1>
      <span class="switch">
        <xsl:call-template name="act-choice"><xsl:with-param name="kind">silence</xsl:with-param></xsl:call-template>
        <xsl:call-template name="act-choice"><xsl:with-param name="kind">drain</xsl:with-param></xsl:call-template>
        <xsl:call-template name="act-choice"><xsl:with-param name="kind">pin</xsl:with-param></xsl:call-template>
      </span>
    </div>
    <form class="editor" method="post" action="api/v1/overrides">
      <input type="hidden" name="kind" value="{@do}"/>
      <input type="hidden" name="return" value="alerts"/>
      <xsl:apply-templates select="." mode="subject-fields"/>
      <div class="pairs">
        <label>For <input name="for" value="1h" required=""/><small>Such as 30m, 4h or 2d. Then it ends by itself.</small></label>
        <label>Why <input name="comment" maxlength="256"/><small>It goes into the timeline, with your name.</small></label>
      </div>
      <div class="buttons"><button class="primary capital"><xsl:value-of select="@do"/></button></div>
    </form>
    <xsl:apply-templates select="choices"/>
  </xsl:template>

  <xsl:template name="act-choice">
    <xsl:param name="kind"/>
    <xsl:call-template name="choice">
      <xsl:with-param name="href" select="concat('act?do=', $kind, '&amp;', kbn:link())"/>
      <xsl:with-param name="current" select="@do = $kind"/>
      <xsl:with-param name="label" select="$kind"/>
    </xsl:call-template>
  </xsl:template>

  <xsl:template match="act[@do = 'silence']" mode="subject-fields">
    <p>Nobody is notified of the alerts that match. They still show here, and their actions still steer traffic.
      A blank field matches all.</p>
    <div class="pairs">
      <label>Rule <input name="rule" value="{@rule}"/></label>
      <xsl:if test="@about"><label>About <input name="about" value="{@about}"/></label></xsl:if>
      <label>Broker <input name="from" value="{@from}" list="brokers"/></label>
      <label>Its link to <input name="to" value="{@to}" list="brokers"/></label>
      <label>Link's name <input name="name" value="{@name}"/></label>
    </div>
  </xsl:template>

  <xsl:template match="act[@do = 'drain']" mode="subject-fields">
    <p>Routes avoid the link, in this direction, wherever another way exists. Without a link, they avoid passing
      through the broker.</p>
    <div class="pairs">
      <label>Broker <input name="from" value="{@from}" list="brokers" required=""/></label>
      <label>Its link to <input name="to" value="{@to}" list="brokers"/></label>
      <label>Link's name <input name="name" value="{@name}"/></label>
    </div>
  </xsl:template>

  <xsl:template match="act[@do = 'pin']" mode="subject-fields">
    <p>The broker sends through that neighbour whatever it costs, for as long as that way works.</p>
    <div class="pairs">
      <label>From <input name="from" value="{@from}" list="brokers" required=""/></label>
      <label>To <input name="to" value="{@to}" list="brokers" required=""/></label>
      <label>Through <input name="next" value="{@next}" list="brokers" required=""/></label>
    </div>
  </xsl:template>

  <xsl:template match="/timeline">
    <xsl:variable name="about">
      <xsl:for-each select="listing/filter[@name = 'from' or @name = 'to' or @name = 'name' or @name = 'q']">
        <xsl:value-of select="concat(@name, '=', kbn:url(@value), '&amp;')"/>
      </xsl:for-each>
    </xsl:variable>
    <xsl:variable name="type" select="string(listing/filter[@name = 'type']/@value)"/>
    <xsl:call-template name="table">
      <xsl:with-param name="title">Timeline</xsl:with-param>
      <xsl:with-param name="empty">
        <xsl:choose>
          <xsl:when test="@compact">Nothing has happened lately.</xsl:when>
          <xsl:otherwise>Nothing happened in this range.</xsl:otherwise>
        </xsl:choose>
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
            <xsl:for-each select="listing/filter[not(contains(' range start end ', concat(' ', @name, ' ')))]">
              <input type="hidden" name="{@name}" value="{@value}"/>
            </xsl:for-each>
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
    <xsl:param name="list" select="':All alert:Alerts reroute:Reroutes action:Audit '"/>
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
    <tr>
      <td>
        <xsl:choose>
          <xsl:when test="../@compact"><xsl:apply-templates select="@time" mode="age"/> ago</xsl:when>
          <xsl:otherwise><xsl:apply-templates select="@time" mode="moment"/></xsl:otherwise>
        </xsl:choose>
      </td>
      <td><xsl:apply-templates select="@type" mode="health"/></td>
      <td class="text">
        <xsl:choose>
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
