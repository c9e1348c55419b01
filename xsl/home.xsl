<?xml version="1.0" encoding="UTF-8"?>
<!-- The overview, arranging it, and the portlets that administrators write. -->
<xsl:stylesheet version="1.0" xmlns:xsl="http://www.w3.org/1999/XSL/Transform" xmlns:kbn="urn:kbn:portal">

  <xsl:template match="/summary">
    <xsl:variable name="blind" select="@links_unknown + @brokers_silent"/>
    <div>
      <xsl:attribute name="class">
        <xsl:text>headline </xsl:text>
        <xsl:choose>
          <xsl:when test="@alerts_critical > 0 or @links_down > 0">critical</xsl:when>
          <xsl:when test="@alerts_firing > 0">warning</xsl:when>
          <xsl:when test="$blind > 0 or @links = 0">unknown</xsl:when>
          <xsl:otherwise>resolved</xsl:otherwise>
        </xsl:choose>
      </xsl:attribute>
      <h1><xsl:call-template name="headline"><xsl:with-param name="blind" select="$blind"/></xsl:call-template></h1>
      <p>
        <xsl:if test="@since">
          <span>Since <xsl:apply-templates select="@since" mode="moment"/>, <xsl:apply-templates select="@since" mode="age"/> ago</span>
        </xsl:if>
        <a href="brokers">
          <xsl:call-template name="counted"><xsl:with-param name="count" select="@brokers"/><xsl:with-param name="noun">broker</xsl:with-param></xsl:call-template>
          <xsl:if test="@brokers_silent > 0">, <b><xsl:value-of select="@brokers_silent"/> silent</b></xsl:if>
        </a>
        <a href="links">
          <xsl:call-template name="counted"><xsl:with-param name="count" select="@links"/><xsl:with-param name="noun">link</xsl:with-param></xsl:call-template>
          <xsl:if test="@links_down > 0">, <b><xsl:value-of select="@links_down"/> down</b></xsl:if>
          <xsl:if test="@links_unknown > 0">, <b><xsl:value-of select="@links_unknown"/> unknown</b></xsl:if>
        </a>
        <xsl:if test="@alerts_pending > 0"><a href="alerts"><xsl:value-of select="@alerts_pending"/> pending</a></xsl:if>
        <xsl:call-template name="hidden-note"/>
      </p>
      <a class="button" href="arrange">Arrange</a>
    </div>
    <xsl:for-each select="@store_trouble">
      <p class="problem">The aggregator cannot store reports, so history waits at the monitors, and no setting can be changed. <xsl:value-of select="."/></p>
    </xsl:for-each>
  </xsl:template>

  <xsl:template name="headline">
    <xsl:param name="blind"/>
    <xsl:choose>
      <xsl:when test="@alerts_firing > 0">
        <xsl:if test="@incidents_open > 0">
          <xsl:call-template name="counted"><xsl:with-param name="count" select="@incidents_open"/><xsl:with-param name="noun">incident</xsl:with-param></xsl:call-template>
          <xsl:text>, </xsl:text>
        </xsl:if>
        <xsl:call-template name="counted"><xsl:with-param name="count" select="@alerts_firing"/><xsl:with-param name="noun">alert</xsl:with-param></xsl:call-template>
        <xsl:text> firing</xsl:text>
      </xsl:when>
      <xsl:when test="@links_down > 0">
        <xsl:call-template name="counted"><xsl:with-param name="count" select="@links_down"/><xsl:with-param name="noun">link</xsl:with-param></xsl:call-template>
        <xsl:text> down</xsl:text>
      </xsl:when>
      <xsl:when test="@links = 0">No links are reported yet</xsl:when>
      <xsl:when test="$blind > 0">Part of the network is not measured</xsl:when>
      <xsl:otherwise>All links are well</xsl:otherwise>
    </xsl:choose>
  </xsl:template>

  <xsl:template match="/welcome">
    <div class="head"><h1>Add the first monitor</h1></div>
    <p>No broker<xsl:if test="@hides_brokers"> of this account</xsl:if> has reported yet. This page fills in by itself when
      one does.<xsl:if test="@hides_brokers"><xsl:call-template name="hidden-note"/></xsl:if></p>
    <ol class="steps">
      <li>
        <p>Describe the brokers in <code>mesh.conf</code>, and copy that file to each of their hosts.</p>
        <xsl:if test="not(@url)">
          <p>This aggregator listens on <code><xsl:value-of select="@listening"/></code>. For other hosts to reach it,
            start it with <code>--config mesh.conf</code> too.</p>
        </xsl:if>
        <pre>[aggregator]
url = <xsl:value-of select="@url"/><xsl:if test="not(@url)">http://ops.example.org:8460
listen = 0.0.0.0:8460</xsl:if>

[broker east]
host = east.example.org
peers = west

[broker west]
host = west.example.org</pre>
      </li>
      <li>
        <p>Make a token for each monitor<xsl:if test="@role = 'admin'">, <a href="account?kind=token">here</a> or</xsl:if>
          with <code>kbnctl</code>.</p>
        <pre>kbnctl token create east --role broker --brokers east > east.token</pre>
      </li>
      <li>
        <p>Start a monitor beside each broker. They probe each other on UDP port 8620.</p>
        <pre>kbn-monitor --config mesh.conf --broker east --token-file east.token</pre>
        <p>If you ran <code>kbnctl init</code>, it has made the tokens. Give <code>--local east.local.conf</code> in place of
          <code>--token-file</code>.</p>
      </li>
    </ol>
  </xsl:template>

  <xsl:template match="/arrange">
    <div class="head">
      <h1>Arrange your overview</h1>
      <div class="actions">
        <form method="post" action="arrange" data-stay="">
          <xsl:call-template name="arrange-fields"/>
          <input type="hidden" name="ask" value="Give up your arrangement, with its charts and queries?"/>
          <button name="change" value="reset">Back to the default</button>
        </form>
        <a class="button primary" href="./">Done</a>
      </div>
    </div>
    <xsl:if test="not(portlet)"><p class="empty">It is empty. Add portlets from the catalogue.</p></xsl:if>
    <ol class="portlets"><xsl:apply-templates select="portlet"/></ol>
    <div class="head">
      <h2>Catalogue</h2>
      <xsl:if test="@role = 'admin'"><a class="more" href="portlets">Write a custom portlet</a></xsl:if>
    </div>
    <xsl:choose>
      <xsl:when test="@full = 'true'"><p class="empty">The overview is full. Remove a portlet to add another.</p></xsl:when>
      <xsl:otherwise><div class="catalogue"><xsl:call-template name="catalogue"/></div></xsl:otherwise>
    </xsl:choose>
    <xsl:apply-templates select="choices"/>
  </xsl:template>

  <xsl:template name="arrange-fields">
    <input type="hidden" name="return" value="arrange"/>
    <xsl:apply-templates select="/arrange/@version" mode="hidden"/>
  </xsl:template>

  <xsl:template match="arrange/portlet">
    <li data-key="{kbn:key(@definition)}">
      <form method="post" action="arrange" data-stay="">
        <xsl:call-template name="arrange-fields"/>
        <input type="hidden" name="position" value="{position()}"/>
        <b><xsl:value-of select="@title"/></b>
        <span class="aside"><xsl:for-each select="option"><xsl:value-of select="concat(@value, ' ')"/></xsl:for-each></span>
        <button name="change" value="up" aria-label="Move {@title} up">
          <xsl:if test="position() = 1"><xsl:attribute name="disabled"/></xsl:if>↑</button>
        <button name="change" value="down" aria-label="Move {@title} down">
          <xsl:if test="position() = last()"><xsl:attribute name="disabled"/></xsl:if>↓</button>
      </form>
      <form method="post" action="arrange" data-stay="" data-done="{@title} is removed.">
        <xsl:call-template name="arrange-fields"/>
        <input type="hidden" name="position" value="{position()}"/>
        <!-- The others come back with one click. -->
        <xsl:if test="contains(@definition, '&amp;xpath=') or contains(@definition, '&amp;from=')">
          <input type="hidden" name="ask" value="Remove {@title}, with what was typed for it?"/>
        </xsl:if>
        <button name="change" value="remove" aria-label="Remove {@title}">Remove</button>
      </form>
    </li>
  </xsl:template>

  <xsl:template name="catalogue">
    <xsl:variable name="menu"><xsl:call-template name="metric-menu"/></xsl:variable>
    <xsl:for-each select="offer">
      <form method="post" action="arrange" data-stay="" data-key="{kbn:key(concat(@portlet, ' ', @title))}" data-done="{@title} is added.">
        <xsl:call-template name="arrange-fields"/>
        <xsl:if test="@portlet = 'custom'"><input type="hidden" name="title" value="{@title}"/></xsl:if>
        <b><xsl:value-of select="@title"/></b>
        <span>
          <xsl:choose>
            <xsl:when test="@portlet = 'map' or @portlet = 'matrix'"><xsl:copy-of select="$menu"/></xsl:when>
            <xsl:when test="@portlet = 'chart'">
              <input name="from" list="brokers" placeholder="From" aria-label="From" required=""/>
              <input name="to" list="brokers" placeholder="To" aria-label="To" required=""/>
              <input name="name" placeholder="Link's name" aria-label="Link's name, if it has one"/>
              <xsl:copy-of select="$menu"/>
              <input name="range" value="1h" aria-label="Range" size="4"/>
            </xsl:when>
            <xsl:when test="@portlet = 'query'">
              <input name="title" placeholder="Title" aria-label="Title"/>
              <input class="code" name="xpath" value="{../@xpath}" placeholder="XPath" aria-label="XPath" required=""/>
            </xsl:when>
          </xsl:choose>
        </span>
        <button name="portlet" value="{@portlet}" aria-label="Add {@title}">Add</button>
      </form>
    </xsl:for-each>
  </xsl:template>

  <xsl:template match="/portlet-editor">
    <div class="head">
      <h1>Custom portlets</h1>
      <span class="switch">
        <xsl:call-template name="choice">
          <xsl:with-param name="href">portlets</xsl:with-param>
          <xsl:with-param name="current" select="not(@name)"/>
          <xsl:with-param name="label">New</xsl:with-param>
        </xsl:call-template>
        <xsl:for-each select="offer">
          <xsl:call-template name="choice">
            <xsl:with-param name="href" select="concat('portlets?name=', kbn:url(@title))"/>
            <xsl:with-param name="current" select="@title = ../@name"/>
            <xsl:with-param name="label" select="@title"/>
          </xsl:call-template>
        </xsl:for-each>
      </span>
      <xsl:if test="@name">
        <div class="actions">
          <xsl:call-template name="delete-button">
            <xsl:with-param name="target" select="concat('portlets?name=', kbn:url(@name))"/>
            <xsl:with-param name="return">portlets</xsl:with-param>
            <xsl:with-param name="label">Delete</xsl:with-param>
            <xsl:with-param name="question">Delete the portlet <xsl:value-of select="@name"/> for everyone?</xsl:with-param>
            <xsl:with-param name="done">The portlet is deleted. The audit log has its text.</xsl:with-param>
          </xsl:call-template>
        </div>
      </xsl:if>
    </div>
    <form class="editor" method="post" action="portlets" data-then="portlets?name={{name}}" data-done="The portlet {{name}} is saved.">
      <xsl:apply-templates select="@version" mode="hidden"/>
      <input type="hidden" name="return" value="{concat('portlets?name=', kbn:url(@name))}"/>
      <p>Everyone finds it in <a href="arrange">the catalogue</a>, and it shows each of them only what they may see.</p>
      <label>Name
        <input name="name" value="{@name}" required="" maxlength="128"><xsl:if test="@name"><xsl:attribute name="readonly"/></xsl:if></input>
        <xsl:if test="@name"><small>Overviews know it by this name, so the name cannot change.</small></xsl:if>
      </label>
      <label>XPath <input class="code" name="xpath" value="{@xpath}" required="" placeholder="//link[@loss_pct > 0]"/></label>
      <label>Stylesheet
        <textarea name="stylesheet" rows="12" required="" spellcheck="false">
          <xsl:value-of select="@stylesheet"/>
          <xsl:if test="not(@stylesheet)"><![CDATA[<xsl:stylesheet version="1.0" xmlns:xsl="http://www.w3.org/1999/XSL/Transform">
  <xsl:template match="/result">
    <ul>
      <xsl:for-each select="link">
        <li><xsl:value-of select="concat(@from, ' to ', @to, ': ', @state)"/></li>
      </xsl:for-each>
    </ul>
  </xsl:template>
</xsl:stylesheet>]]></xsl:if>
        </textarea>
        <small>XSLT 1.0 over the query's <code>&lt;result></code>. Text, lists and tables are kept; scripts and styles are not.</small>
      </label>
      <div class="buttons"><button class="primary">Save</button></div>
    </form>
  </xsl:template>

  <xsl:template match="/custom">
    <div class="head"><h2><xsl:value-of select="@title"/></h2></div>
    <div class="scroll authored"><xsl:apply-templates select="output/node()" mode="harmless"/></div>
  </xsl:template>

  <xsl:template match="text()" mode="harmless"><xsl:value-of select="."/></xsl:template>
  <xsl:template match="*[local-name() = 'script' or local-name() = 'style']" mode="harmless"/>

  <xsl:template match="*" mode="harmless">
    <xsl:variable name="allowed"> a b br code dd div dl dt em h3 h4 hr i li meter ol p pre small span strong table tbody td th thead tr ul </xsl:variable>
    <xsl:choose>
      <xsl:when test="contains($allowed, concat(' ', local-name(), ' '))">
        <xsl:element name="{local-name()}">
          <!-- An address without a colon or a slash stays within the portal. -->
          <xsl:for-each select="@class | @title | @colspan | @rowspan | @value | @min | @max
                                | @href[translate(substring-before(concat(., '?'), '?'), ':/\', '') = substring-before(concat(., '?'), '?')]">
            <xsl:attribute name="{name()}"><xsl:value-of select="."/></xsl:attribute>
          </xsl:for-each>
          <xsl:apply-templates mode="harmless"/>
        </xsl:element>
      </xsl:when>
      <xsl:otherwise><xsl:apply-templates mode="harmless"/></xsl:otherwise>
    </xsl:choose>
  </xsl:template>

</xsl:stylesheet>
