<?xml version="1.0" encoding="UTF-8"?>
<!-- Small things that many panels show. -->
<xsl:stylesheet version="1.0" xmlns:xsl="http://www.w3.org/1999/XSL/Transform" xmlns:kbn="urn:kbn:portal">

  <!-- A state is always a word and a shape, besides its colour. -->
  <xsl:template match="@*" mode="health">
    <span class="health {.}">
      <xsl:choose>
        <xsl:when test=". = 'held'">coming back</xsl:when>
        <xsl:otherwise><xsl:value-of select="."/></xsl:otherwise>
      </xsl:choose>
    </span>
  </xsl:template>

  <xsl:template match="@*" mode="shape">
    <xsl:choose>
      <xsl:when test=". = 'down' or . = 'silent'">✕</xsl:when>
      <xsl:when test=". = 'critical'">◆</xsl:when>
      <xsl:when test=". = 'warning'">▲</xsl:when>
      <xsl:when test=". = 'pending'">△</xsl:when>
      <xsl:when test=". = 'unknown'">?</xsl:when>
      <xsl:when test=". = 'held'">↑</xsl:when>
      <xsl:when test=". = 'drained'">‖</xsl:when>
      <xsl:when test=". = 'info'">i</xsl:when>
    </xsl:choose>
  </xsl:template>

  <xsl:template match="@*" mode="age">
    <time class="age" datetime="{.}"><xsl:value-of select="kbn:age(.)"/></time>
  </xsl:template>

  <xsl:template match="@*" mode="moment">
    <time class="moment" datetime="{.}"><xsl:value-of select="kbn:moment(.)"/></time>
  </xsl:template>

  <xsl:template match="@*" mode="broker">
    <a href="broker?name={kbn:url(.)}"><xsl:value-of select="."/></a>
  </xsl:template>

  <!-- For an element with from, to and name. -->
  <xsl:template match="*" mode="link-name">
    <xsl:value-of select="concat(@from, ' → ', @to)"/>
    <xsl:if test="@name"> (<xsl:value-of select="@name"/>)</xsl:if>
  </xsl:template>

  <xsl:template match="*" mode="subject-address">
    <xsl:choose>
      <xsl:when test="@to">link?<xsl:value-of select="kbn:link()"/></xsl:when>
      <xsl:when test="@gone">timeline?range=90d&amp;broker=<xsl:value-of select="kbn:url(@from)"/></xsl:when>
      <xsl:when test="@from | @broker">broker?name=<xsl:value-of select="kbn:url(@from | @broker)"/></xsl:when>
      <xsl:otherwise>alerts</xsl:otherwise>
    </xsl:choose>
  </xsl:template>

  <xsl:template match="*" mode="subject-link">
    <xsl:param name="text"/>
    <a>
      <xsl:attribute name="href"><xsl:apply-templates select="." mode="subject-address"/></xsl:attribute>
      <xsl:value-of select="$text"/>
    </a>
  </xsl:template>

  <xsl:template name="counted">
    <xsl:param name="count"/>
    <xsl:param name="noun"/>
    <xsl:value-of select="concat(format-number($count, '#,##0'), ' ', $noun)"/>
    <xsl:if test="$count != 1">s</xsl:if>
  </xsl:template>

  <xsl:template name="heading">
    <xsl:param name="title"/>
    <xsl:choose>
      <xsl:when test="@title"><h2><xsl:value-of select="@title"/></h2></xsl:when>
      <xsl:when test="@compact"><h2><xsl:value-of select="$title"/></h2></xsl:when>
      <xsl:otherwise><h1><xsl:value-of select="$title"/></h1></xsl:otherwise>
    </xsl:choose>
  </xsl:template>

  <xsl:template name="options">
    <xsl:param name="list"/>
    <xsl:param name="chosen"/>
    <xsl:variable name="first" select="substring-before(concat($list, ' '), ' ')"/>
    <xsl:if test="$first">
      <option value="{$first}">
        <xsl:if test="$first = $chosen"><xsl:attribute name="selected"/></xsl:if>
        <xsl:value-of select="$first"/>
      </option>
      <xsl:call-template name="options">
        <xsl:with-param name="list" select="substring-after($list, ' ')"/>
        <xsl:with-param name="chosen" select="$chosen"/>
      </xsl:call-template>
    </xsl:if>
  </xsl:template>

  <xsl:template name="metric-menu">
    <select name="metric" aria-label="Metric">
      <xsl:for-each select="metric">
        <option value="{@name}">
          <xsl:if test="@name = ../@metric"><xsl:attribute name="selected"/></xsl:if>
          <xsl:value-of select="@title"/>
        </option>
      </xsl:for-each>
    </select>
  </xsl:template>

  <xsl:template match="choices">
    <datalist id="brokers"><xsl:for-each select="choice"><option value="{@name}"/></xsl:for-each></datalist>
  </xsl:template>

  <xsl:template match="@*" mode="hidden">
    <input type="hidden" name="{name()}" value="{.}"/>
  </xsl:template>

  <!-- A button that removes something, after a question. The target has a query string. The version is that of
       what is shown, and with `stay` the script refreshes this page instead of going to `return`. -->
  <xsl:template name="delete-button">
    <xsl:param name="target"/>
    <xsl:param name="return"/>
    <xsl:param name="label"/>
    <xsl:param name="subject"/>
    <xsl:param name="question"/>
    <xsl:param name="done"/>
    <xsl:param name="stay" select="false()"/>
    <form method="post" action="{$target}&amp;method=DELETE" data-done="{$done}">
      <xsl:if test="$stay"><xsl:attribute name="data-stay"/></xsl:if>
      <input type="hidden" name="return" value="{$return}"/>
      <input type="hidden" name="ask" value="{$question}"/>
      <xsl:apply-templates select="@version" mode="hidden"/>
      <button class="danger" aria-label="{normalize-space(concat($label, ' ', $subject))}"><xsl:value-of select="$label"/></button>
    </form>
  </xsl:template>

  <!-- Tells a limited account that what it is shown is not all there is. -->
  <xsl:template name="hidden-note">
    <xsl:for-each select="/*[@hides_brokers or @hides_metrics]">
      <span class="hidden-note">
        <xsl:text> Other </xsl:text>
        <xsl:if test="@hides_brokers">brokers<xsl:if test="@hides_metrics"> and </xsl:if></xsl:if>
        <xsl:if test="@hides_metrics">metrics</xsl:if>
        <xsl:text> are hidden from this account.</xsl:text>
      </span>
    </xsl:for-each>
  </xsl:template>

  <!-- For an alert: what is so now, or else what was so when it fired. -->
  <xsl:template match="*" mode="alert-text">
    <xsl:apply-templates select="." mode="subject-link">
      <xsl:with-param name="text" select="@summary"/>
    </xsl:apply-templates>
    <xsl:for-each select="@as_of"><span class="tag"><xsl:value-of select="."/></span></xsl:for-each>
  </xsl:template>

  <xsl:template name="health-legend">
    <span class="health up">up</span>
    <span class="health pending">pending</span>
    <span class="health warning">warning</span>
    <span class="health critical">critical</span>
    <span class="health down">down</span>
    <span class="health held">coming back</span>
    <span class="health drained">drained</span>
    <span class="health unknown">unknown</span>
  </xsl:template>

</xsl:stylesheet>
