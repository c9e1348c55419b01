<?xml version="1.0" encoding="UTF-8"?>
<!-- The base page, which surrounds the panels. All stylesheets of this folder are merged into one. -->
<xsl:stylesheet version="1.0" xmlns:xsl="http://www.w3.org/1999/XSL/Transform" xmlns:kbn="urn:kbn:portal">

  <xsl:template match="/page">
    <html lang="en">
      <head>
        <meta charset="utf-8"/>
        <meta name="viewport" content="width=device-width, initial-scale=1"/>
        <meta name="color-scheme" content="light dark"/>
        <xsl:if test="@root != './'"><base href="{@root}"/></xsl:if>
        <title>
          <xsl:if test="status/@alerts_firing > 0">(<xsl:value-of select="status/@alerts_firing"/>) </xsl:if>
          <xsl:value-of select="concat(@title, ' · KBN')"/>
        </title>
        <link rel="icon" href="assets/icon.svg"/>
        <link rel="stylesheet" href="assets/portal.css"/>
        <link rel="modulepreload" href="assets/idiomorph.js"/>
        <link rel="modulepreload" href="assets/live.js"/>
        <script type="module" src="assets/portal.js"/>
      </head>
      <body class="page-{@name}">
        <xsl:if test="panel and not(contains(' arrange availability portlets accounts account profile ', concat(' ', @name, ' ')))">
          <xsl:attribute name="data-live"/>
        </xsl:if>
        <xsl:if test="@user"><xsl:call-template name="masthead"/></xsl:if>
        <p id="stale" role="alert" hidden=""/>
        <main id="main">
          <xsl:apply-templates select="status/contact[@state != 'up' and @state != 'unknown']"/>
          <xsl:apply-templates select="panel | notice | sign-in"/>
        </main>
        <p id="said" role="status"/>
      </body>
    </html>
  </xsl:template>

  <xsl:template name="masthead">
    <a class="skip" href="#main">Skip to the content</a>
    <header>
      <a class="brand" href="./"><xsl:call-template name="logo"/>KBN</a>
      <nav aria-label="Pages">
        <xsl:call-template name="tabs">
          <xsl:with-param name="list">
            <xsl:text>Overview Incidents Map Matrix Links Brokers Alerts Routes Flows Subscriptions Timeline Availability Rules Console </xsl:text>
            <xsl:if test="@role = 'admin'">Accounts </xsl:if>
          </xsl:with-param>
        </xsl:call-template>
      </nav>
      <span class="as-of">as of <time class="clock" datetime="{status/@time}">
        <xsl:value-of select="concat(substring(status/@time, 12, 8), ' UTC')"/>
      </time></span>
      <a class="who" href="profile"><xsl:value-of select="@user"/></a>
    </header>
  </xsl:template>

  <xsl:template match="/page/status/contact">
    <p class="problem contact" role="status">
      <b><xsl:value-of select="concat('The ', @kind, ' ', @name, ' is ', @state)"/></b>
      <xsl:text> since </xsl:text>
      <time datetime="{@since}"><xsl:value-of select="concat(translate(substring(@since, 1, 19), 'T', ' '), ' UTC')"/></time>
      <xsl:if test="@problem"><xsl:value-of select="concat(': ', @problem)"/></xsl:if>
      <xsl:text>. </xsl:text>
      <xsl:choose>
        <xsl:when test="@state = 'degraded'"/>
        <xsl:when test="@kind = 'peer'">It lacks the latest changes, and gets them when it can.</xsl:when>
        <xsl:when test="@kind = 'parent'">Reports wait here for it.</xsl:when>
        <xsl:otherwise>What you see here may be old.</xsl:otherwise>
      </xsl:choose>
    </p>
  </xsl:template>

  <xsl:template name="tabs">
    <xsl:param name="list"/>
    <xsl:variable name="title" select="substring-before($list, ' ')"/>
    <xsl:if test="$title">
      <xsl:variable name="path">
        <xsl:if test="$title != 'Overview'"><xsl:value-of select="translate($title, 'ABCFILMRST', 'abcfilmrst')"/></xsl:if>
      </xsl:variable>
      <a href="./{$path}">
        <xsl:if test="$path = @name or $path = concat(@name, 's') or ($path = 'flows' and (@name = 'deliveries' or @name = 'messages'))
                      or ($path = 'subscriptions' and (@name = 'kbn-table' or @name = 'channels'))">
          <xsl:attribute name="aria-current">page</xsl:attribute>
        </xsl:if>
        <xsl:value-of select="$title"/>
        <xsl:if test="$path = 'alerts' and status/@alerts_firing > 0">
          <span class="count"><xsl:value-of select="status/@alerts_firing"/></span>
        </xsl:if>
      </a>
      <xsl:call-template name="tabs"><xsl:with-param name="list" select="substring-after($list, ' ')"/></xsl:call-template>
    </xsl:if>
  </xsl:template>

  <xsl:template name="logo">
    <svg viewBox="0 0 32 32" aria-hidden="true">
      <path d="M6 24 16 8l10 16"/>
      <circle cx="6" cy="24" r="4"/><circle cx="16" cy="8" r="4"/><circle cx="26" cy="24" r="4"/>
    </svg>
  </xsl:template>

  <!-- Its text is HTML that these same templates wrote. -->
  <xsl:template match="/page/panel">
    <section id="{@kind}-{count(preceding-sibling::panel[@kind = current()/@kind])}" class="panel is-{@kind}">
      <xsl:value-of select="." disable-output-escaping="yes"/>
    </section>
  </xsl:template>

  <xsl:template match="/failure">
    <xsl:if test="@title"><div class="head"><h2><xsl:value-of select="@title"/></h2></div></xsl:if>
    <!-- A message can start with the API's name of a field, which is not the form's word for it. -->
    <xsl:variable name="field" select="substring-before(@message, ': ')"/>
    <xsl:variable name="skipped" select="(string-length($field) + 2) * (@of = 'effect' and $field and not(contains($field, ' ')))"/>
    <p class="problem" role="status"><xsl:value-of select="substring(@message, $skipped + 1)"/></p>
  </xsl:template>

  <xsl:template match="/page/notice">
    <section class="panel narrow">
      <div class="head"><h1><xsl:value-of select="../@title"/></h1></div>
      <xsl:choose>
        <xsl:when test="sent"><xsl:apply-templates select="sent"/></xsl:when>
        <xsl:when test="error">
          <p class="problem"><xsl:value-of select="error/@message"/></p>
          <p>Go back to change it, or to <a href="./">the overview</a>.</p>
        </xsl:when>
        <xsl:when test="token/@secret">
          <p>This is the token <b><xsl:value-of select="token/@name"/></b>. Copy it now: it is not shown again.</p>
          <pre class="secret"><xsl:value-of select="token/@secret"/></pre>
          <p><a href="accounts">Back to the accounts</a></p>
        </xsl:when>
        <xsl:when test="user">
          <p>The user <b><xsl:value-of select="user/@name"/></b> is saved. A new password ends all of the user's sessions.</p>
          <p><a href="./">Back to the overview</a></p>
        </xsl:when>
        <xsl:otherwise><p><a href="./">Back to the overview</a></p></xsl:otherwise>
      </xsl:choose>
    </section>
  </xsl:template>

  <xsl:template match="/page/sign-in">
    <section class="panel sign-in">
      <h1 class="brand"><xsl:call-template name="logo"/>Sign in to KBN</h1>
      <xsl:if test="@problem"><p class="problem" role="alert"><xsl:value-of select="@problem"/></p></xsl:if>
      <form class="editor" method="post" action="sign-in">
        <xsl:apply-templates select="@next | @draft" mode="hidden"/>
        <label>Name <input name="name" value="{@name}" autocomplete="username" autocapitalize="none" required="" autofocus=""/></label>
        <label>Password <input name="password" type="password" autocomplete="current-password" required=""/></label>
        <button class="primary">Sign in</button>
      </form>
      <form class="editor" method="post" action="sign-in">
        <xsl:apply-templates select="@next | @draft" mode="hidden"/>
        <label>Or a token
          <input name="token" type="password" autocomplete="off" required=""/>
          <small>The first one is in <code>admin.token</code>, in the aggregator's data folder.</small>
        </label>
        <button>Sign in with the token</button>
      </form>
    </section>
  </xsl:template>

</xsl:stylesheet>
