<?xml version="1.0" encoding="UTF-8"?>
<!-- Users and tokens. -->
<xsl:stylesheet version="1.0" xmlns:xsl="http://www.w3.org/1999/XSL/Transform" xmlns:kbn="urn:kbn:portal">

  <xsl:template match="/accounts">
    <xsl:call-template name="table">
      <xsl:with-param name="title">Accounts</xsl:with-param>
      <xsl:with-param name="row-actions" select="true()"/>
      <xsl:with-param name="actions">
        <a class="button" href="timeline?type=action&amp;range=90d">Audit log</a>
        <a class="button" href="account?kind=token">New token</a>
        <a class="button primary" href="account?kind=user">New user</a>
      </xsl:with-param>
    </xsl:call-template>
  </xsl:template>

  <xsl:template match="accounts/account" mode="row">
    <tr data-key="{kbn:key(concat(@kind, ' ', @name))}">
      <td class="name"><a href="account?kind={@kind}&amp;name={kbn:url(@name)}"><xsl:value-of select="@name"/></a></td>
      <td><xsl:value-of select="@kind"/></td>
      <td class="text"><xsl:value-of select="@role"/><span class="aside"><xsl:call-template name="limits"/></span></td>
      <td><xsl:apply-templates select="@created" mode="moment"/></td>
      <td class="act">
        <xsl:variable name="must-stay" select="@role = 'admin' and ../@admins = 1"/>
        <xsl:if test="$must-stay"><span class="aside">the last administrator</span></xsl:if>
        <xsl:if test="not($must-stay)">
          <xsl:call-template name="delete-button">
            <xsl:with-param name="target" select="concat('api/v1/', @kind, 's?name=', kbn:url(@name))"/>
            <xsl:with-param name="return">accounts</xsl:with-param>
            <xsl:with-param name="stay" select="true()"/>
            <xsl:with-param name="label">Remove</xsl:with-param>
            <xsl:with-param name="subject" select="concat('the ', @kind, ' ', @name)"/>
            <xsl:with-param name="done" select="concat('The ', @kind, ' ', @name, ' is removed.')"/>
            <xsl:with-param name="question" select="concat('Remove the ', @kind, ' ', @name, '? Its sessions and streams end at once.')"/>
          </xsl:call-template>
        </xsl:if>
      </td>
    </tr>
  </xsl:template>

  <xsl:template name="limits">
    <xsl:if test="sees-broker | sees-metric"> of </xsl:if>
    <xsl:for-each select="sees-broker | sees-metric">
      <xsl:if test="position() > 1">, </xsl:if>
      <xsl:value-of select="@name"/>
    </xsl:for-each>
    <xsl:if test="@broker_count > count(sees-broker)"> and more</xsl:if>
  </xsl:template>

  <xsl:template match="/account-editor">
    <div class="head">
      <h1 class="capital">
        <xsl:if test="not(account)">New </xsl:if>
        <xsl:value-of select="concat(@kind, ' ', account/@name)"/>
      </h1>
    </div>
    <form class="editor" method="post" action="api/v1/{@kind}s{substring('?method=PUT', 1, 11 * count(account))}" data-done="The {@kind} {{name}} is saved.">
      <xsl:choose>
        <xsl:when test="account or @kind = 'user'"><input type="hidden" name="return" value="accounts"/></xsl:when>
        <!-- A new token's answer shows its secret. -->
        <xsl:otherwise><xsl:attribute name="data-outcome"/></xsl:otherwise>
      </xsl:choose>
      <xsl:apply-templates select="account/@name | @version" mode="hidden"/>
      <xsl:if test="not(account)"><label>Name <input name="name" required="" maxlength="128" autocomplete="off"/></label></xsl:if>
      <xsl:if test="@kind = 'user' and not(account)">
        <label>Password
          <input name="password" type="password" minlength="8" autocomplete="new-password">
            <xsl:if test="@single_sign_on = 'false'"><xsl:attribute name="required"/></xsl:if>
          </input>
          <xsl:if test="@single_sign_on = 'true'"><small>Leave it blank for someone who signs in only through the proxy.</small></xsl:if>
        </label>
      </xsl:if>
      <label>Role
        <select name="role">
          <xsl:call-template name="options">
            <xsl:with-param name="list"><xsl:if test="@kind = 'token'">broker </xsl:if>viewer operator admin</xsl:with-param>
            <xsl:with-param name="chosen" select="account/@role"/>
          </xsl:call-template>
        </select>
        <small>A viewer sees. An operator also silences, drains and pins. An admin also writes rules and manages accounts.
          <xsl:if test="@kind = 'token'">A broker reports, and reads routes.</xsl:if></small>
      </label>
      <div class="pairs">
        <label>Only these brokers
          <textarea name="brokers" rows="4"><xsl:apply-templates select="account/sees-broker"/></textarea>
          <small>One a line, or with commas. Blank means all.</small>
        </label>
        <label>Only these metrics
          <textarea name="metrics" rows="4"><xsl:apply-templates select="account/sees-metric"/></textarea>
          <small>For a viewer. Such as <code>rtt_ms</code>.</small>
        </label>
      </div>
      <xsl:call-template name="unknown-brokers"><xsl:with-param name="allowed" select="@knows_brokers = 'false'"/></xsl:call-template>
      <div class="buttons"><button class="primary">Save</button></div>
    </form>
    <xsl:if test="not(account) and @kind = 'token'">
      <div class="outcome" tabindex="-1" hidden="">
        <p>This is the token. Copy it now: it is not shown again.</p>
        <pre class="secret"/>
        <p><a href="accounts">Back to the accounts</a></p>
      </div>
    </xsl:if>
    <xsl:apply-templates select="account[../@kind = 'user']" mode="password"/>
  </xsl:template>

  <xsl:template name="unknown-brokers">
    <xsl:param name="allowed"/>
    <!-- Of two fields with one name, the first counts. -->
    <label class="check">
      <input type="checkbox" name="unknown_brokers" value="allow"><xsl:if test="$allowed"><xsl:attribute name="checked"/></xsl:if></input>
      <xsl:text>Some of these brokers have not reported yet</xsl:text>
    </label>
    <input type="hidden" name="unknown_brokers" value="refuse"/>
  </xsl:template>

  <xsl:template match="sees-broker | sees-metric"><xsl:value-of select="concat(@name, '&#10;')"/></xsl:template>

  <xsl:template match="account" mode="password">
    <div class="head"><h2>Change the password</h2><span class="aside">This ends all of the user's sessions.</span></div>
    <form class="editor" method="post" action="api/v1/users/password" data-outcome="">
      <xsl:apply-templates select="@name" mode="hidden"/>
      <div class="pairs">
        <xsl:if test="@own = 'true'">
          <label>Current password <input name="current_password" type="password" required="" autocomplete="current-password"/></label>
        </xsl:if>
        <label>New password <input name="password" type="password" required="" minlength="8" autocomplete="new-password"/></label>
      </div>
      <div class="buttons"><button>Change it</button></div>
    </form>
    <div class="outcome" tabindex="-1" hidden="">
      <p>
        <span class="health resolved">The password is changed</span>
        <xsl:choose>
          <xsl:when test="@own = 'true'"> Your sessions have ended, so <a href="sign-in">sign in</a> with the new one.</xsl:when>
          <xsl:otherwise> The user's sessions have ended. <a href="accounts">Back to the accounts</a></xsl:otherwise>
        </xsl:choose>
      </p>
    </div>
  </xsl:template>

  <xsl:template match="/profile">
    <div class="head">
      <h1><xsl:value-of select="account/@name"/></h1>
      <xsl:if test="@has_session = 'true'">
        <form class="actions" method="post" action="sign-out"><button>Sign out</button></form>
      </xsl:if>
    </div>
    <p>You are signed in as a <xsl:value-of select="@kind"/>, with the role
      <b><xsl:value-of select="account/@role"/></b><xsl:for-each select="account"><xsl:call-template name="limits"/></xsl:for-each>.</p>
    <xsl:apply-templates select="account[../@kind = 'user' and @has_credential = 'true']" mode="password"/>
  </xsl:template>

</xsl:stylesheet>
