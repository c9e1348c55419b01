<?xml version="1.0" encoding="UTF-8"?>
<!-- Incidents: the open ones on the overview, the table of all, and one incident's page. -->
<xsl:stylesheet version="1.0" xmlns:xsl="http://www.w3.org/1999/XSL/Transform" xmlns:kbn="urn:kbn:portal">

  <xsl:template match="incident" mode="incident-health">
    <xsl:choose>
      <xsl:when test="@until or @quiet_since"><span class="health resolved">resolved</span></xsl:when>
      <xsl:otherwise><xsl:apply-templates select="@severity" mode="health"/></xsl:otherwise>
    </xsl:choose>
  </xsl:template>

  <xsl:template match="incident" mode="incident-tags">
    <xsl:if test="@acknowledged_by"><span class="tag">acknowledged by <xsl:value-of select="@acknowledged_by"/></span></xsl:if>
    <xsl:if test="@silenced"><span class="tag">silenced</span></xsl:if>
  </xsl:template>

  <xsl:template match="@runbook" mode="runbook">
    <a class="button" href="{.}" rel="noreferrer">Runbook</a>
  </xsl:template>

  <xsl:template match="/open-incidents">
    <xsl:if test="incident">
      <div class="head">
        <h2>Incidents</h2>
        <a class="more" href="incidents">All<xsl:if test="@total > count(incident)"><xsl:value-of select="format-number(@total, ' #,##0')"/></xsl:if></a>
      </div>
      <ol class="incidents"><xsl:apply-templates select="incident"/></ol>
    </xsl:if>
  </xsl:template>

  <xsl:template match="open-incidents/incident">
    <li data-key="{kbn:key(@id)}">
      <xsl:apply-templates select="." mode="incident-health"/>
      <p>
        <a href="incident?id={@id}"><xsl:value-of select="@summary"/></a>
        <small>
          <xsl:call-template name="counted"><xsl:with-param name="count" select="@alerts"/><xsl:with-param name="noun">alert</xsl:with-param></xsl:call-template>
          <xsl:text>, began </xsl:text><xsl:apply-templates select="@since" mode="age"/><xsl:text> ago</xsl:text>
          <xsl:apply-templates select="." mode="incident-tags"/>
        </small>
      </p>
      <span class="actions">
        <xsl:apply-templates select="@runbook" mode="runbook"/>
        <xsl:if test="@version and not(@acknowledged or @quiet_since)">
          <form method="post" action="api/v1/acknowledgements" data-stay="" data-done="The incident is acknowledged.">
            <xsl:apply-templates select="@id | @version" mode="hidden"/>
            <input type="hidden" name="return" value="./"/>
            <button aria-label="Acknowledge: {@title}">Acknowledge</button>
          </form>
        </xsl:if>
      </span>
    </li>
  </xsl:template>

  <xsl:template match="/incidents">
    <xsl:call-template name="table">
      <xsl:with-param name="title">Incidents</xsl:with-param>
      <xsl:with-param name="empty">There was no incident in this range.<xsl:call-template name="hidden-note"/></xsl:with-param>
      <xsl:with-param name="controls">
        <xsl:apply-templates select="range">
          <xsl:with-param name="page">incidents</xsl:with-param>
          <xsl:with-param name="query">
            <xsl:apply-templates select="listing" mode="query"><xsl:with-param name="without">range start end</xsl:with-param></xsl:apply-templates>
          </xsl:with-param>
          <xsl:with-param name="fields">
            <xsl:apply-templates select="listing" mode="fields"><xsl:with-param name="without">range start end</xsl:with-param></xsl:apply-templates>
          </xsl:with-param>
        </xsl:apply-templates>
      </xsl:with-param>
    </xsl:call-template>
  </xsl:template>

  <xsl:template match="incidents/incident" mode="row">
    <tr data-key="{kbn:key(@id)}">
      <td><xsl:apply-templates select="@health" mode="health"/></td>
      <td class="text">
        <a href="incident?id={@id}"><xsl:value-of select="@summary"/></a>
        <xsl:apply-templates select="." mode="incident-tags"/>
      </td>
      <td><xsl:value-of select="@cause"/></td>
      <td><xsl:apply-templates select="@since" mode="moment"/></td>
      <td class="number"><xsl:value-of select="@lasted"/></td>
      <td class="number"><xsl:value-of select="format-number(@alerts, '#,##0')"/></td>
    </tr>
  </xsl:template>

  <xsl:template match="/incident-facts">
    <xsl:for-each select="incident">
      <div class="head">
        <h1><xsl:value-of select="@title"/></h1>
        <xsl:apply-templates select="." mode="incident-health"/>
        <xsl:if test="@silenced"><span class="tag">silenced</span></xsl:if>
        <span class="actions"><xsl:apply-templates select="@runbook" mode="runbook"/></span>
      </div>
      <p class="story"><xsl:value-of select="@summary"/><xsl:call-template name="hidden-note"/></p>
      <dl class="facts">
        <div><dt>Cause</dt><dd><xsl:value-of select="@cause"/></dd></div>
        <div><dt>Began</dt><dd><xsl:apply-templates select="@since" mode="moment"/></dd></div>
        <xsl:for-each select="@until | @quiet_since"><div><dt>Ended</dt><dd><xsl:apply-templates select="." mode="moment"/></dd></div></xsl:for-each>
        <div><dt>Lasted</dt><dd><xsl:value-of select="@lasted"/></dd></div>
      </dl>
      <xsl:call-template name="acknowledgement"/>
      <xsl:call-template name="incident-alerts"/>
    </xsl:for-each>
  </xsl:template>

  <xsl:template name="acknowledgement">
    <xsl:choose>
      <xsl:when test="@acknowledged">
        <div class="acknowledgement" data-key="acknowledged">
          <span>
            <xsl:text>Acknowledged by </xsl:text><b><xsl:value-of select="@acknowledged_by"/></b>
            <xsl:text> </xsl:text><xsl:apply-templates select="@acknowledged" mode="age"/>
            <xsl:text> ago</xsl:text><xsl:for-each select="@comment">: <xsl:value-of select="."/></xsl:for-each>
          </span>
          <xsl:if test="@version">
            <xsl:call-template name="delete-button">
              <xsl:with-param name="target" select="concat('api/v1/acknowledgements?id=', @id)"/>
              <xsl:with-param name="return" select="concat('incident?id=', @id)"/>
              <xsl:with-param name="label">Take back</xsl:with-param>
              <xsl:with-param name="subject">the acknowledgement</xsl:with-param>
              <xsl:with-param name="question">Take back the acknowledgement by <xsl:value-of select="@acknowledged_by"/>, so that reminders are sent again?</xsl:with-param>
              <xsl:with-param name="done">The acknowledgement is taken back.</xsl:with-param>
              <xsl:with-param name="stay" select="true()"/>
            </xsl:call-template>
          </xsl:if>
        </div>
      </xsl:when>
      <xsl:when test="@version and not(@quiet_since)">
        <form class="acknowledgement" method="post" action="api/v1/acknowledgements" data-key="acknowledge" data-stay="" data-done="The incident is acknowledged.">
          <xsl:apply-templates select="@id | @version" mode="hidden"/>
          <input type="hidden" name="return" value="incident?id={@id}"/>
          <input name="comment" maxlength="256" placeholder="What you are doing about it" aria-label="Comment" autocomplete="off"/>
          <button class="primary">Acknowledge</button>
          <small>This ends the reminders, until the incident gets worse.</small>
        </form>
      </xsl:when>
    </xsl:choose>
  </xsl:template>

  <xsl:template name="incident-alerts">
    <div class="scroll stacks">
      <table class="of-incident-alerts">
        <thead><tr><th scope="col">State</th><th scope="col">Alert</th><th scope="col">Rule</th><th scope="col">Began</th><th scope="col">Ended</th></tr></thead>
        <tbody>
          <xsl:for-each select="alert">
            <xsl:sort select="@since"/>
            <tr data-key="{kbn:key(@id)}">
              <td><xsl:apply-templates select="@severity[not(../@until)] | @state[../@until]" mode="health"/></td>
              <td class="text">
                <xsl:choose>
                  <xsl:when test="@gone or not(@from or @broker)"><xsl:value-of select="@summary"/></xsl:when>
                  <xsl:otherwise>
                    <xsl:apply-templates select="." mode="subject-link"><xsl:with-param name="text" select="@summary"/></xsl:apply-templates>
                  </xsl:otherwise>
                </xsl:choose>
              </td>
              <td class="name">
                <xsl:value-of select="@rule"/>
                <xsl:if test="@runbook != ../@runbook or (@runbook and not(../@runbook))"> (<a href="{@runbook}" rel="noreferrer">runbook</a>)</xsl:if>
              </td>
              <td><xsl:apply-templates select="@since" mode="moment"/></td>
              <td><xsl:apply-templates select="@until" mode="moment"/></td>
            </tr>
          </xsl:for-each>
        </tbody>
      </table>
    </div>
    <xsl:if test="@alerts > count(alert)">
      <p class="empty">These are the first <xsl:value-of select="count(alert)"/> of its <xsl:value-of select="format-number(@alerts, '#,##0')"/> alerts.</p>
    </xsl:if>
  </xsl:template>

</xsl:stylesheet>
