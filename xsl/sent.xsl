<?xml version="1.0" encoding="UTF-8"?>
<!-- A form that is given back to a browser without JavaScript: after a question, a refusal or a sign-in. -->
<xsl:stylesheet version="1.0" xmlns:xsl="http://www.w3.org/1999/XSL/Transform" xmlns:kbn="urn:kbn:portal">

  <xsl:template match="notice[question]/sent" priority="1">
    <p><xsl:value-of select="../question/@text"/></p>
    <form class="editor" method="post" action="{@path}?method={@method}">
      <xsl:apply-templates select="field" mode="unseen"/>
      <div class="buttons">
        <button class="danger">Yes</button>
        <a class="button" href="./{field[@name = 'return']/@value}">No</a>
      </div>
    </form>
  </xsl:template>

  <xsl:template match="notice/sent">
    <xsl:variable name="version" select="../error/@version"/>
    <xsl:if test="not(../error)"><p>You are signed in again. This has not been sent.</p></xsl:if>
    <xsl:variable name="blamed" select="field[@name = substring-before(../../error/@message, ': ')]/@name"/>
    <xsl:if test="../error and not($blamed and substring-before(substring-after($field-labels, concat(' ', $blamed, '=')), ';'))">
      <p class="problem"><xsl:value-of select="../error/@message"/></p>
    </xsl:if>
    <form class="editor" method="post" action="{@path}?method={@method}">
      <xsl:apply-templates select="$version" mode="hidden"/>
      <xsl:apply-templates select="field[not($version and @name = 'version')]">
        <xsl:sort select="string-length(substring-before($field-labels, concat(' ', @name, '=')))" data-type="number"/>
      </xsl:apply-templates>
      <div class="buttons">
        <xsl:choose>
          <xsl:when test="$version = 'none'"><button class="danger">Save it anyway</button></xsl:when>
          <xsl:when test="$version"><button class="danger">Replace it with mine</button></xsl:when>
          <xsl:otherwise><button class="primary">Send it</button></xsl:otherwise>
        </xsl:choose>
        <a class="button" href="./{field[@name = 'return']/@value}">Give it up</a>
      </div>
    </form>
  </xsl:template>

  <!-- The fields that someone fills in, in their order, each with its label. -->
  <xsl:variable name="field-labels" select="concat(
    ' rule=Rule; about=About; from=Broker; to=To; next=Through; name=Name; both=; when=When; clear=Clear when;',
    ' for=For; comment=Why; severity=Severity; action=Action; summary=Summary; xpath=XPath; stylesheet=Stylesheet;',
    ' password=Password; role=Role; brokers=Only these brokers; metrics=Only these metrics; unknown_brokers=;')"/>

  <xsl:template match="sent/field" mode="unseen"><input type="hidden" name="{@name}" value="{@value}"/></xsl:template>

  <xsl:template match="sent/field">
    <xsl:variable name="label" select="substring-before(substring-after($field-labels, concat(' ', @name, '=')), ';')"/>
    <xsl:variable name="problem" select="substring-after(../../error/@message[starts-with(., concat(current()/@name, ': '))], ': ')"/>
    <xsl:if test="not($label)"><xsl:apply-templates select="." mode="unseen"/></xsl:if>
    <xsl:if test="$label">
      <label>
        <xsl:if test="@name = 'name' and ../@path = 'api/v1/overrides'">Link's name</xsl:if>
        <xsl:if test="not(@name = 'name' and ../@path = 'api/v1/overrides')"><xsl:value-of select="$label"/></xsl:if>
        <xsl:apply-templates select="." mode="control"/>
        <xsl:if test="$problem"><span class="problem refusal"><xsl:value-of select="$problem"/></span></xsl:if>
      </label>
    </xsl:if>
  </xsl:template>

  <xsl:template match="sent/field[@name = 'both']" priority="1">
    <label class="check"><input type="checkbox" name="both" value="on" checked=""/>Drain the link in both directions</label>
  </xsl:template>

  <!-- The ticked box sends "allow", and a hidden field after it always sends "refuse". -->
  <xsl:template match="sent/field[@name = 'unknown_brokers']" priority="1">
    <xsl:if test="@value = 'refuse'">
      <xsl:call-template name="unknown-brokers">
        <xsl:with-param name="allowed" select="../field[@name = 'unknown_brokers']/@value = 'allow'"/>
      </xsl:call-template>
    </xsl:if>
  </xsl:template>

  <xsl:template match="sent/field" mode="control">
    <xsl:choose>
      <xsl:when test="contains(' when stylesheet brokers metrics ', concat(' ', @name, ' '))">
        <textarea name="{@name}" rows="{3 + 9 * (@name = 'stylesheet')}" spellcheck="false"><xsl:value-of select="@value"/></textarea>
      </xsl:when>
      <xsl:when test="@name = 'password'"><input name="password" type="password" autocomplete="new-password"/></xsl:when>
      <xsl:otherwise><input name="{@name}" value="{@value}"/></xsl:otherwise>
    </xsl:choose>
  </xsl:template>

</xsl:stylesheet>
