<?xml version="1.0" encoding="UTF-8"?>
<!-- Rules, their editor, and the XPath console. -->
<xsl:stylesheet version="1.0" xmlns:xsl="http://www.w3.org/1999/XSL/Transform" xmlns:kbn="urn:kbn:portal">

  <xsl:template match="/rules">
    <xsl:call-template name="table">
      <xsl:with-param name="title">Rules</xsl:with-param>
      <xsl:with-param name="empty">There are no rules to show.</xsl:with-param>
      <xsl:with-param name="actions">
        <xsl:if test="@role = 'admin'"><a class="button primary" href="rule">New rule</a></xsl:if>
      </xsl:with-param>
    </xsl:call-template>
  </xsl:template>

  <xsl:template match="rules/rule" mode="row">
    <tr class="{@health}" data-key="{kbn:key(@name)}">
      <td><xsl:apply-templates select="@health" mode="health"/></td>
      <td class="name"><a href="rule?name={kbn:url(@name)}"><xsl:value-of select="@name"/></a></td>
      <td class="text">
        <code><xsl:value-of select="substring(@when, 1, 400)"/><xsl:if test="string-length(@when) > 400">…</xsl:if></code>
        <xsl:if test="not(@when)"><span class="aside">hidden from this account</span></xsl:if>
        <xsl:if test="details/@for != '0s' and details/@for != '0'"><span class="tag">for <xsl:value-of select="details/@for"/></span></xsl:if>
        <xsl:if test="details/@action != 'none'"><span class="tag"><xsl:value-of select="details/@action"/></span></xsl:if>
        <xsl:for-each select="details/@failure"><p class="problem"><xsl:value-of select="."/></p></xsl:for-each>
        <xsl:for-each select="example">
          <div class="example" data-key="{kbn:key(@id)}">
            <xsl:apply-templates select="." mode="alert-text"/>
            <span class="aside"> for <xsl:apply-templates select="@since" mode="age"/></span>
          </div>
        </xsl:for-each>
      </td>
      <xsl:for-each select="@firing | @pending">
        <td class="number" data-label="{name()}"><xsl:if test=". > 0"><a href="alerts?rule={kbn:url(../@name)}"><xsl:value-of select="."/></a></xsl:if></td>
      </xsl:for-each>
      <td class="aside"><xsl:apply-templates select="@origin" mode="origin"/></td>
    </tr>
  </xsl:template>

  <xsl:template match="@origin" mode="origin">
    <xsl:choose>
      <xsl:when test=". = 'stock'">the stock rules</xsl:when>
      <xsl:when test=". = 'file'">the mesh file</xsl:when>
      <xsl:otherwise>the portal</xsl:otherwise>
    </xsl:choose>
  </xsl:template>

  <xsl:template match="/rule-editor">
    <xsl:variable name="fixed" select="@origin != 'portal'"/>
    <div class="head">
      <h1><xsl:choose><xsl:when test="@origin"><xsl:value-of select="@name"/></xsl:when><xsl:otherwise>New rule</xsl:otherwise></xsl:choose></h1>
      <xsl:if test="$fixed"><span class="aside">Read-only: it is one of <xsl:apply-templates select="@origin" mode="origin"/>
        <xsl:if test="@origin = 'file'">'s rules</xsl:if>.</span></xsl:if>
      <xsl:if test="@origin = 'portal' and @role = 'admin'">
        <div class="actions">
          <xsl:call-template name="delete-button">
            <xsl:with-param name="target" select="concat('api/v1/rules?name=', kbn:url(@name))"/>
            <xsl:with-param name="return">rules</xsl:with-param>
            <xsl:with-param name="label">Delete</xsl:with-param>
            <xsl:with-param name="question">Delete the rule <xsl:value-of select="@name"/>? Its alerts resolve.</xsl:with-param>
            <xsl:with-param name="done">The rule is deleted. The audit log has its text.</xsl:with-param>
          </xsl:call-template>
        </div>
      </xsl:if>
    </div>
    <form class="editor" method="post" action="api/v1/rules" data-preview="rule" data-done="The rule {{name}} is saved.">
      <xsl:apply-templates select="@version" mode="hidden"/>
      <input type="hidden" name="return" value="rules"/>
      <input type="hidden" name="draft" value="on"/>
      <!-- Enter presses a form's first button, which must neither save nor rewrite the rule. -->
      <xsl:if test="not($fixed)"><button formmethod="get" formaction="rule" formnovalidate="" hidden="">Try it</button></xsl:if>
      <fieldset>
        <xsl:if test="$fixed"><xsl:attribute name="disabled"/></xsl:if>
        <xsl:call-template name="rule-fields"/>
      </fieldset>
      <xsl:variable name="draft">
        <xsl:text>rule?draft=on</xsl:text>
        <xsl:for-each select="@when | @clear | @for | @severity | @action | @summary | @labels | @runbook">
          <xsl:value-of select="concat('&amp;', name(), '=', kbn:url(.))"/>
        </xsl:for-each>
      </xsl:variable>
      <div class="buttons">
        <xsl:choose>
          <xsl:when test="$fixed">
            <xsl:if test="@role != 'viewer'"><a class="button" href="{$draft}&amp;name={kbn:url(@name)}">Try it on the last day</a></xsl:if>
            <a class="button" href="{$draft}">Start a new rule from it</a>
          </xsl:when>
          <xsl:otherwise>
            <button formmethod="get" formaction="rule" formnovalidate="">
              <xsl:text>Try it</xsl:text><xsl:if test="@role != 'viewer'"> on the last day</xsl:if>
            </button>
            <xsl:choose>
              <xsl:when test="@role = 'admin'"><button class="primary">Save</button></xsl:when>
              <xsl:otherwise><span class="aside">Only an administrator can save a rule.</span></xsl:otherwise>
            </xsl:choose>
            <xsl:if test="@origin"><a class="button" href="{$draft}">Start a new rule from it</a></xsl:if>
          </xsl:otherwise>
        </xsl:choose>
      </div>
    </form>
    <xsl:if test="not($fixed)"><xsl:call-template name="attributes"/></xsl:if>
  </xsl:template>

  <xsl:template match="/rule-editor[@hidden = 'true']" priority="2">
    <div class="head">
      <h1><xsl:value-of select="@name"/></h1>
      <div class="actions"><a class="button" href="alerts?rule={kbn:url(@name)}">Its alerts</a></div>
    </div>
    <p>What this rule tests is hidden from this account, because it could name other brokers.</p>
    <dl class="facts">
      <xsl:for-each select="@for | @severity | @action">
        <div><dt class="capital"><xsl:value-of select="name()"/></dt><dd><xsl:value-of select="."/></dd></div>
      </xsl:for-each>
    </dl>
  </xsl:template>

  <xsl:template match="/rule-editor[@pattern = 'true']" priority="1">
    <div class="head">
      <h1><xsl:value-of select="@name"/></h1>
      <span class="aside">A pattern, written in <xsl:apply-templates select="@origin" mode="origin"/>.</span>
      <div class="actions"><a class="button" href="alerts?rule={kbn:url(@name)}">Its alerts</a></div>
    </div>
    <xsl:for-each select="details/@failure"><p class="problem"><xsl:value-of select="."/></p></xsl:for-each>
    <form class="editor">
      <fieldset disabled="">
        <xsl:for-each select="details/@query">
          <label>Query
            <textarea rows="{string-length() - string-length(translate(., '&#10;', '')) + 2}"><xsl:value-of select="."/></textarea>
            <small>Over the stream of changes, which <code>kbnctl triples</code> prints.</small>
          </label>
        </xsl:for-each>
        <div class="pairs">
          <label>For <input value="{@for}"/></label>
          <label>Severity <input value="{@severity}"/></label>
          <label>Action <input value="{@action}"/></label>
        </div>
        <xsl:if test="@summary"><label>Summary <input class="code" value="{@summary}"/></label></xsl:if>
      </fieldset>
    </form>
  </xsl:template>

  <xsl:template name="rule-fields">
    <label>Name
      <input name="name" value="{@name}" required="" maxlength="128" placeholder="slow-link">
        <xsl:if test="@origin"><xsl:attribute name="readonly"/></xsl:if>
      </input>
      <xsl:if test="@origin = 'portal'"><small>Alerts and silences know it by this name. For another name, start a new rule from it.</small></xsl:if>
    </label>
    <xsl:if test="not(@origin != 'portal')"><xsl:call-template name="threshold-fields"/></xsl:if>
    <label>When
      <textarea name="when" rows="3" required="" spellcheck="false" placeholder="//link[@rtt_ms > 150]"><xsl:value-of select="@when"/></textarea>
      <small>XPath over the network. Each link or broker that it selects gets an alert.</small>
    </label>
    <label>Clear when
      <input class="code" name="clear" value="{@clear}" spellcheck="false" placeholder="@rtt_ms &lt; 120"/>
      <small>Left blank, the alert clears when it is no longer selected.</small>
    </label>
    <div class="pairs">
      <label>For <input name="for" value="{@for}" placeholder="0s"/></label>
      <label>Severity
        <select name="severity">
          <xsl:call-template name="options">
            <xsl:with-param name="list">warning critical info</xsl:with-param>
            <xsl:with-param name="chosen" select="@severity"/>
          </xsl:call-template>
        </select>
      </label>
      <label>Action <input name="action" value="{@action}" list="actions" placeholder="none"/></label>
    </div>
    <label>Summary
      <input class="code" name="summary" value="{@summary}" spellcheck="false" placeholder="{{@from}} to {{@to}} takes {{@rtt_ms}} ms"/>
    </label>
    <label>Labels
      <input name="labels" value="{@labels}" spellcheck="false" placeholder="team=network, tier=1"/>
      <small>Notifications carry them, so that a receiver can choose whom to tell.</small>
    </label>
    <label>Runbook <input name="runbook" value="{@runbook}" inputmode="url" spellcheck="false" placeholder="https://"/></label>
    <datalist id="actions"><option value="none"/><option value="penalize 100ms"/><option value="avoid"/><option value="disable"/></datalist>
  </xsl:template>

  <xsl:template name="threshold-fields">
    <div class="pairs threshold" role="group" aria-label="Build a threshold rule">
      <label>Alert when a link's
        <select name="metric">
          <xsl:for-each select="metric">
            <option value="{@name}">
              <xsl:if test="@name = ../@metric"><xsl:attribute name="selected"/></xsl:if>
              <xsl:value-of select="@title"/><xsl:if test="@unit != ''">, in <xsl:value-of select="@unit"/></xsl:if>
            </option>
          </xsl:for-each>
        </select>
      </label>
      <label>is
        <select name="is">
          <xsl:variable name="chosen" select="@is"/>
          <option value="above">above</option>
          <option value="at-least"><xsl:if test="$chosen = 'at-least'"><xsl:attribute name="selected"/></xsl:if>at least</option>
          <option value="below"><xsl:if test="$chosen = 'below'"><xsl:attribute name="selected"/></xsl:if>below</option>
          <option value="at-most"><xsl:if test="$chosen = 'at-most'"><xsl:attribute name="selected"/></xsl:if>at most</option>
        </select>
      </label>
      <label>this number <input name="threshold" type="number" step="any" min="-1000000000" max="1000000000"/></label>
      <button name="build" value="on" formmethod="get" formaction="rule" formnovalidate="">Write the XPath</button>
    </div>
  </xsl:template>

  <xsl:template name="attributes">
    <details class="attributes">
      <summary>What an XPath can read</summary>
      <p>The document is <code>/network/broker/link</code>. Text needs quotes, as in <code>@state = 'up'</code>.
        <xsl:call-template name="hidden-note"/></p>
      <h2>Numbers of a link</h2>
      <ul>
        <xsl:for-each select="metric">
          <li><code>@<xsl:value-of select="@name"/></code><small><xsl:value-of select="concat(' ', @title, ' ', @unit)"/></small></li>
        </xsl:for-each>
      </ul>
      <h2>More of a link</h2>
      <ul><xsl:for-each select="attribute[@of = 'link']"><li><code>@<xsl:value-of select="@name"/></code></li></xsl:for-each></ul>
      <h2>Of a broker</h2>
      <ul><xsl:for-each select="attribute[@of = 'broker']"><li><code>@<xsl:value-of select="@name"/></code></li></xsl:for-each></ul>
    </details>
  </xsl:template>

  <xsl:template match="/rule-check">
    <p class="verdict" role="status">
      <span class="health resolved">valid</span>
      <xsl:choose>
        <xsl:when test="@why_not_native"> It runs on the whole network, in the background: <xsl:value-of select="@why_not_native"/>.</xsl:when>
        <xsl:otherwise> It runs on each link or broker as its report arrives.</xsl:otherwise>
      </xsl:choose>
    </p>
  </xsl:template>

  <xsl:template match="/backtest">
    <div class="head"><h2>Over the last day</h2></div>
    <p role="status">
      <xsl:choose>
        <xsl:when test="@episode_count > 0">It would have fired
          <b><xsl:call-template name="counted">
            <xsl:with-param name="count" select="@episode_count"/>
            <xsl:with-param name="noun">time</xsl:with-param>
          </xsl:call-template></b>, for <xsl:value-of select="kbn:duration(@firing_ms)"/> in all,</xsl:when>
        <xsl:otherwise>It would <b>never</b> have fired</xsl:otherwise>
      </xsl:choose>
      <xsl:value-of select="concat(' in ', format-number(@samples, '#,##0'), ' samples. ')"/>
      <xsl:if test="@step_ms">It saw the means of each <xsl:value-of select="kbn:duration(@step_ms)"/>. </xsl:if>
      <xsl:if test="@brokers_skipped > 0">Time ran out before <xsl:value-of select="@brokers_skipped"/> of the brokers.</xsl:if>
    </p>
    <xsl:if test="episode">
      <div class="scroll"><table><tbody>
        <xsl:apply-templates select="episode"><xsl:sort select="@fired" order="descending"/></xsl:apply-templates>
      </tbody></table></div>
    </xsl:if>
  </xsl:template>

  <xsl:template match="backtest/episode">
    <tr data-key="{kbn:key(concat(@fired, @summary))}">
      <td class="aside"><xsl:apply-templates select="@fired" mode="moment"/></td>
      <td class="text">
        <xsl:apply-templates select="." mode="subject-link"><xsl:with-param name="text" select="@summary"/></xsl:apply-templates>
      </td>
      <td class="number"><xsl:value-of select="kbn:duration(@duration_ms)"/><xsl:if test="not(@resolved)"> so far</xsl:if></td>
    </tr>
  </xsl:template>

  <xsl:template match="/console">
    <div class="head"><h1>Console</h1><span class="aside">XPath 1.0 over <a href="api/v1/network" download="network.xml">the network document</a></span></div>
    <form class="editor" action="console" data-preview="console">
      <textarea name="xpath" rows="2" spellcheck="false" aria-label="XPath" placeholder="Type an expression, or pick an example"><xsl:value-of select="@xpath"/></textarea>
      <div class="buttons without-script"><button class="primary">Run</button></div>
    </form>
    <div class="examples">
      <xsl:call-template name="example"><xsl:with-param name="xpath">//link[@state != 'up']</xsl:with-param></xsl:call-template>
      <xsl:call-template name="example"><xsl:with-param name="xpath">//broker[count(link[@state = 'up']) &lt; 2]</xsl:with-param></xsl:call-template>
      <xsl:if test="metric/@name = 'rtt_ms'">
        <xsl:call-template name="example"><xsl:with-param name="xpath">//link[@rtt_ms > 2 * @baseline_rtt_ms]</xsl:with-param></xsl:call-template>
        <xsl:call-template name="example"><xsl:with-param name="xpath">sum(//link/@rtt_ms) div count(//link/@rtt_ms)</xsl:with-param></xsl:call-template>
      </xsl:if>
      <xsl:if test="metric/@name = 'loss_pct'">
        <xsl:call-template name="example"><xsl:with-param name="xpath">//link[@loss_pct > 0]</xsl:with-param></xsl:call-template>
      </xsl:if>
    </div>
    <xsl:call-template name="attributes"/>
  </xsl:template>

  <xsl:template name="example">
    <xsl:param name="xpath"/>
    <a href="console?xpath={kbn:url($xpath)}"><code><xsl:value-of select="$xpath"/></code></a>
  </xsl:template>

  <xsl:template match="/selection">
    <div class="head">
      <h2><xsl:value-of select="@title"/><xsl:if test="not(@title)">Result</xsl:if></h2>
      <xsl:if test="@count">
        <span class="aside" role="status">
          <xsl:value-of select="format-number(@count, '#,##0')"/> selected<xsl:if test="@count > count(match)">; the first
          <xsl:value-of select="count(match)"/> are shown</xsl:if>
        </span>
      </xsl:if>
      <xsl:choose>
        <xsl:when test="@compact"><a class="more" href="console?xpath={kbn:url(@xpath)}">Console</a></xsl:when>
        <xsl:otherwise>
          <div class="actions">
            <xsl:if test="@role = 'admin' and (@count or @value = 'true' or @value = 'false')">
              <a class="button" href="rule?draft=on&amp;when={kbn:url(@xpath)}">Make it a rule</a>
            </xsl:if>
            <a class="button" href="arrange?xpath={kbn:url(@xpath)}">Add to the overview</a>
            <a class="button" href="api/v1/query?xpath={kbn:url(@xpath)}" download="result.xml">XML</a>
          </div>
        </xsl:otherwise>
      </xsl:choose>
    </div>
    <xsl:choose>
      <xsl:when test="@value"><p class="figure"><xsl:value-of select="@value"/></p></xsl:when>
      <xsl:when test="match"><div class="scroll"><table><tbody><xsl:apply-templates select="match/*" mode="match"/></tbody></table></div></xsl:when>
      <xsl:otherwise><p class="empty">It selects nothing at present.</p></xsl:otherwise>
    </xsl:choose>
    <xsl:if test="@hides_brokers or @hides_metrics"><p class="empty"><xsl:call-template name="hidden-note"/></p></xsl:if>
  </xsl:template>

  <xsl:template match="*" mode="match">
    <xsl:variable name="xpath" select="/selection/@xpath"/>
    <xsl:variable name="others" select="@*[not(contains(' id from to name kind since ', concat(' ', name(), ' ')))]"/>
    <xsl:variable name="asked" select="$others[contains($xpath, concat('@', name()))]"/>
    <tr>
      <xsl:if test="@id"><xsl:attribute name="data-key"><xsl:value-of select="kbn:key(@id)"/></xsl:attribute></xsl:if>
      <td class="name">
        <xsl:choose>
          <xsl:when test="self::link"><a href="link?{kbn:link()}"><xsl:apply-templates select="." mode="link-name"/></a></xsl:when>
          <xsl:when test="self::broker"><xsl:apply-templates select="@id" mode="broker"/></xsl:when>
          <xsl:when test="self::attribute"><code>@<xsl:value-of select="@name"/></code></xsl:when>
          <xsl:otherwise><code><xsl:value-of select="name()"/></code></xsl:otherwise>
        </xsl:choose>
      </td>
      <td class="text">
        <xsl:value-of select="."/>
        <xsl:apply-templates select="$asked" mode="pair"/>
        <xsl:if test="not($asked and /selection/@compact)">
          <span class="aside">
            <xsl:apply-templates select="$others[not(contains($xpath, concat('@', name())))][position() &lt; 7]" mode="pair"/>
          </span>
        </xsl:if>
      </td>
    </tr>
  </xsl:template>

  <xsl:template match="@*" mode="pair">
    <span class="pair"><small><xsl:value-of select="name()"/></small><xsl:value-of select="."/></span>
  </xsl:template>

</xsl:stylesheet>
