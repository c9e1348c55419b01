<?xml version="1.0" encoding="UTF-8"?>
<!-- Silences, drains and pins: their table, their form, and what they do. -->
<xsl:stylesheet version="1.0" xmlns:xsl="http://www.w3.org/1999/XSL/Transform" xmlns:kbn="urn:kbn:portal">

  <xsl:template match="/overrides">
    <xsl:call-template name="table">
      <xsl:with-param name="title">Silences, drains and pins</xsl:with-param>
      <xsl:with-param name="empty">Nothing is silenced, drained or pinned.<xsl:if test="@hides_brokers"><xsl:call-template name="hidden-note"/></xsl:if></xsl:with-param>
      <xsl:with-param name="row-actions" select="@role != 'viewer'"/>
      <xsl:with-param name="actions">
        <xsl:if test="@role != 'viewer'">
          <span class="actions"><a class="button" href="act{substring('?do=drain', 1, 9 * boolean(@may_steer and listing/filter/@name = 'steering'))}">New</a></span>
        </xsl:if>
      </xsl:with-param>
    </xsl:call-template>
  </xsl:template>

  <xsl:template match="overrides/override" mode="row">
    <xsl:variable name="subject"><xsl:apply-templates select="." mode="subject"/></xsl:variable>
    <tr data-key="{kbn:key(@id)}">
      <td><span class="tag"><xsl:value-of select="@kind"/></span></td>
      <td class="text">
        <xsl:value-of select="$subject"/>
        <div class="effect"><xsl:apply-templates select="." mode="effect"/></div>
      </td>
      <td class="name"><span><xsl:value-of select="@who"/></span></td>
      <td class="text why"><xsl:value-of select="@comment"/></td>
      <td data-label="ends in"><xsl:apply-templates select="@until" mode="age"/></td>
      <xsl:if test="../@role != 'viewer'">
        <td class="act">
          <xsl:call-template name="delete-button">
            <xsl:with-param name="target" select="concat('api/v1/overrides?id=', @id)"/>
            <xsl:with-param name="return">alerts</xsl:with-param>
            <xsl:with-param name="stay" select="true()"/>
            <xsl:with-param name="label">Lift</xsl:with-param>
            <xsl:with-param name="subject" select="concat('the ', @kind, ' of ', $subject)"/>
            <xsl:with-param name="question">
              <xsl:value-of select="concat('Lift the ', @kind, ' of ', $subject, ', by ', @who)"/>
              <xsl:if test="@comment"> (<xsl:value-of select="@comment"/>)</xsl:if>
              <xsl:text>?</xsl:text>
            </xsl:with-param>
            <xsl:with-param name="done" select="concat('The ', @kind, ' of ', $subject, ' is lifted.')"/>
          </xsl:call-template>
        </td>
      </xsl:if>
    </tr>
  </xsl:template>

  <xsl:template match="override" mode="subject">
    <xsl:if test="@rule"><xsl:value-of select="concat(@rule, ' on ')"/></xsl:if>
    <xsl:choose>
      <xsl:when test="@from and @to"><xsl:value-of select="concat(@from, ' → ', @to)"/></xsl:when>
      <xsl:when test="@to">links to <xsl:value-of select="@to"/></xsl:when>
      <xsl:when test="@from | @about"><xsl:value-of select="@from | @about"/></xsl:when>
      <xsl:otherwise>the whole network</xsl:otherwise>
    </xsl:choose>
    <xsl:if test="@name"> (<xsl:value-of select="@name"/>)</xsl:if>
    <xsl:if test="@next"> through <xsl:value-of select="@next"/></xsl:if>
  </xsl:template>

  <xsl:template match="override" mode="effect">
    <xsl:variable name="own"><xsl:if test="../@hides_brokers or ../@hides_metrics"> that this account sees</xsl:if></xsl:variable>
    <xsl:choose>
      <xsl:when test="@uncounted">the network is too large to count its routes</xsl:when>
      <xsl:when test="@alerts">
        <xsl:text>covers </xsl:text>
        <xsl:call-template name="counted"><xsl:with-param name="count" select="@alerts"/><xsl:with-param name="noun">alert</xsl:with-param></xsl:call-template>
        <xsl:value-of select="$own"/>
      </xsl:when>
      <xsl:when test="@routes > 0">
        <span class="health warning">still carries <xsl:call-template name="counted"><xsl:with-param name="count" select="@routes"/><xsl:with-param name="noun">route</xsl:with-param></xsl:call-template></span>
        <xsl:value-of select="$own"/>
      </xsl:when>
      <xsl:when test="@routes and ../@hides_brokers">may carry other brokers' routes, which are hidden from this account</xsl:when>
      <xsl:when test="@routes">carries no route<xsl:value-of select="$own"/></xsl:when>
      <xsl:when test="@holds = 'true'">holds</xsl:when>
      <xsl:when test="@obstacle"><span class="health warning">does not hold</span><xsl:value-of select="concat(' ', @obstacle)"/></xsl:when>
      <xsl:when test="@holds"><span class="health pending">does not hold yet</span></xsl:when>
      <xsl:otherwise>its routes are hidden from this account</xsl:otherwise>
    </xsl:choose>
  </xsl:template>

  <xsl:template match="/act">
    <div class="head">
      <h1>Step in</h1>
      <span class="switch">
        <xsl:call-template name="act-choice"><xsl:with-param name="kind">silence</xsl:with-param></xsl:call-template>
        <xsl:if test="@may_steer">
          <xsl:call-template name="act-choice"><xsl:with-param name="kind">drain</xsl:with-param></xsl:call-template>
          <xsl:call-template name="act-choice"><xsl:with-param name="kind">pin</xsl:with-param></xsl:call-template>
        </xsl:if>
      </span>
    </div>
    <form class="editor" method="post" action="api/v1/overrides" data-preview="act" data-done="The {@do} is made.">
      <input type="hidden" name="do" value="{@do}"/>
      <input type="hidden" name="version" value="none"/>
      <input type="hidden" name="kind" value="{@do}"/>
      <input type="hidden" name="return" value="alerts"/>
      <xsl:apply-templates select="." mode="subject-fields"/>
      <div class="pairs">
        <label>For <input name="for" value="{@for}{substring('1h', 1, 2 * not(@for))}" required=""/><small>Such as 30m, 4h or 2d. Then it ends by itself.</small></label>
        <label>Why <input name="comment" value="{@comment}" maxlength="256"/><small>It goes into the timeline, with your name.</small></label>
      </div>
      <div class="buttons">
        <button class="primary capital"><xsl:value-of select="@do"/></button>
        <button class="without-script" formmethod="get" formaction="act">Show what it would do</button>
      </div>
    </form>
    <xsl:apply-templates select="choices"/>
  </xsl:template>

  <xsl:template name="act-choice">
    <xsl:param name="kind"/>
    <xsl:call-template name="choice">
      <xsl:with-param name="href">
        <xsl:value-of select="concat('act?do=', $kind, '&amp;')"/>
        <!-- A link to a client can only be silenced, and the end of a pinned route need not be a neighbour. -->
        <xsl:choose>
          <xsl:when test="$kind != @do and (@to_no_broker or @do = 'pin')">from=<xsl:value-of select="kbn:url(@from)"/></xsl:when>
          <xsl:otherwise><xsl:value-of select="kbn:link()"/></xsl:otherwise>
        </xsl:choose>
        <xsl:for-each select="(@next | @rule | @about)[$kind = ../@do] | @for | @comment">
          <xsl:value-of select="concat('&amp;', name(), '=', kbn:url(.))"/>
        </xsl:for-each>
      </xsl:with-param>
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
      <label>Broker
        <input name="from" value="{@from}" list="brokers"><xsl:if test="@hides_brokers"><xsl:attribute name="required"/></xsl:if></input>
      </label>
      <label>Its link to <input name="to" value="{@to}" list="brokers"/></label>
      <label>Link's name <input name="name" value="{@name}"/></label>
    </div>
  </xsl:template>

  <xsl:template match="act[@do = 'drain']" mode="subject-fields">
    <p>Routes avoid the link wherever another way exists. Without a link, they avoid passing
      through the broker.</p>
    <div class="pairs">
      <label>Broker <input name="from" value="{@from}" list="brokers" required=""/></label>
      <label>Its link to <input name="to" value="{@to}" list="brokers"/></label>
      <label>Link's name <input name="name" value="{@name}"/></label>
    </div>
    <xsl:if test="@may_drain_both">
      <label class="check">
        <input type="checkbox" name="both" value="on"><xsl:if test="@both = 'on'"><xsl:attribute name="checked"/></xsl:if></input>
        <xsl:text>Drain the link in both directions</xsl:text>
      </label>
    </xsl:if>
  </xsl:template>

  <xsl:template match="act[@do = 'pin']" mode="subject-fields">
    <p>The broker sends through that neighbour whatever it costs, for as long as that way works.</p>
    <div class="pairs">
      <label>From <input name="from" value="{@from}" list="brokers" required=""/></label>
      <label>To <input name="to" value="{@to}" list="brokers" required=""/></label>
      <label>Through <input name="next" value="{@next}" list="brokers" required=""/></label>
    </div>
  </xsl:template>

  <xsl:template match="/effect">
    <div class="head"><h2>What it would do</h2></div>
    <p role="status"><xsl:apply-templates select="." mode="forecast"/><xsl:call-template name="hidden-note"/></p>
    <xsl:for-each select="replaced">
      <p class="problem">
        <xsl:value-of select="concat('There is a ', @kind, ' of this already, by ', @who)"/>
        <xsl:if test="@next"> through <xsl:value-of select="@next"/></xsl:if>
        <xsl:if test="@comment"> (<xsl:value-of select="@comment"/>)</xsl:if>
        <xsl:text>, which ends in </xsl:text>
        <xsl:apply-templates select="@until" mode="age"/>
        <xsl:text>. It is not replaced without asking.</xsl:text>
      </p>
    </xsl:for-each>
  </xsl:template>

  <xsl:template match="effect[@uncounted]" mode="forecast" priority="1">It can be made, but the network is too large to plan its routes beforehand.</xsl:template>

  <xsl:template match="effect[@kind = 'silence']" mode="forecast">
    <xsl:text>It covers </xsl:text>
    <b><xsl:call-template name="counted"><xsl:with-param name="count" select="@alerts"/><xsl:with-param name="noun">alert</xsl:with-param></xsl:call-template></b>
    <xsl:text> now, and any later one that matches.</xsl:text>
    <xsl:if test="not(@from | @to | @rule)"> <b> It names no rule and no broker, so it silences the whole network.</b></xsl:if>
  </xsl:template>

  <xsl:template match="effect[@kind = 'drain']" mode="forecast">
    <xsl:variable name="moved" select="@routes_before - @routes"/>
    <xsl:choose>
      <xsl:when test="@routes_before = 0 and @hides_brokers">No route of this account's brokers crosses it, but it may carry those of others.</xsl:when>
      <xsl:when test="@routes_before = 0">No route crosses it now, so nothing moves.</xsl:when>
      <xsl:otherwise>
        <xsl:text>It moves </xsl:text>
        <b><xsl:call-template name="counted"><xsl:with-param name="count" select="$moved * ($moved > 0)"/><xsl:with-param name="noun">route</xsl:with-param></xsl:call-template></b>
        <xsl:text>. </xsl:text>
      </xsl:otherwise>
    </xsl:choose>
    <xsl:if test="@routes > 0">
      <span class="health warning">It would still carry <xsl:call-template name="counted"><xsl:with-param name="count" select="@routes"/><xsl:with-param name="noun">route</xsl:with-param></xsl:call-template></span>
      <xsl:text> that a pin holds there, or that no other way serves.</xsl:text>
    </xsl:if>
  </xsl:template>

  <xsl:template match="effect[@kind = 'pin']" mode="forecast">
    <xsl:text>The route would be </xsl:text><b><xsl:apply-templates select="after"/></b>
    <xsl:text>. Now it is </xsl:text><xsl:apply-templates select="before"/><xsl:text>.</xsl:text>
  </xsl:template>

  <xsl:template match="effect/before | effect/after">
    <xsl:if test="not(via)">none</xsl:if>
    <xsl:if test="via">
      <xsl:value-of select="../@from"/>
      <xsl:for-each select="via"> → <xsl:value-of select="@broker"/></xsl:for-each>
      <xsl:value-of select="concat(', at ', kbn:number(@cost), ' ms')"/>
    </xsl:if>
  </xsl:template>

</xsl:stylesheet>
