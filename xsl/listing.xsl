<?xml version="1.0" encoding="UTF-8"?>
<!-- Tables that sort, filter, page and export. Each kind of row has a template in mode "row". -->
<xsl:stylesheet version="1.0" xmlns:xsl="http://www.w3.org/1999/XSL/Transform" xmlns:kbn="urn:kbn:portal">

  <!-- Called on a panel that holds a listing, and its rows after that. -->
  <xsl:template name="table">
    <xsl:param name="title"/>
    <xsl:param name="heading">
      <xsl:call-template name="heading"><xsl:with-param name="title" select="$title"/></xsl:call-template>
    </xsl:param>
    <xsl:param name="empty"/>
    <xsl:param name="controls"/>
    <xsl:param name="actions"/>
    <xsl:param name="row-actions" select="false()"/>
    <div class="head">
      <xsl:copy-of select="$heading"/>
      <xsl:apply-templates select="listing" mode="controls">
        <xsl:with-param name="controls" select="$controls"/>
      </xsl:apply-templates>
      <xsl:copy-of select="$actions"/>
    </div>
    <xsl:choose>
      <xsl:when test="listing/@total > 0">
        <!-- On a phone, the cells of a row that holds sentences go below each other. -->
        <xsl:variable name="stacks" select="not(contains(' links brokers routes channels availability ', concat(' ', listing/@of, ' ')))"/>
        <div class="scroll{substring(' stacks', 1, 7 * $stacks)}{substring(' compact', 1, 8 * boolean(@compact))}">
          <table class="of-{listing/@of}">
            <thead>
              <tr>
                <xsl:apply-templates select="listing/column"/>
                <xsl:if test="$row-actions"><th><span class="unseen">Actions</span></th></xsl:if>
              </tr>
            </thead>
            <tbody><xsl:apply-templates select="listing/following-sibling::*" mode="row"/></tbody>
          </table>
        </div>
        <xsl:if test="not(@compact)"><xsl:apply-templates select="listing" mode="pager"/></xsl:if>
      </xsl:when>
      <xsl:when test="listing/filter[@name = 'q']"><p class="empty">Nothing matches the filter.<xsl:call-template name="hidden-note"/></p></xsl:when>
      <xsl:otherwise><p class="empty"><xsl:copy-of select="$empty"/></p></xsl:otherwise>
    </xsl:choose>
  </xsl:template>

  <xsl:template match="*" mode="row"/>

  <xsl:template match="listing[../@compact]" mode="controls">
    <xsl:if test="@total > 0">
      <a class="more" href="{@address}">
        <xsl:text>All</xsl:text>
        <xsl:if test="@total > @last"><xsl:value-of select="format-number(@total, ' #,##0')"/></xsl:if>
      </a>
    </xsl:if>
  </xsl:template>

  <xsl:template match="listing" mode="controls">
    <xsl:param name="controls"/>
    <form class="controls" action="{@of}" role="search" aria-label="Filter the table" autocomplete="off">
      <xsl:apply-templates select="." mode="fields"><xsl:with-param name="without">q</xsl:with-param></xsl:apply-templates>
      <input type="search" name="q" value="{filter[@name = 'q']/@value}" placeholder="Filter" aria-label="Filter"/>
      <button>Filter</button>
    </form>
    <xsl:copy-of select="$controls"/>
  </xsl:template>

  <xsl:template match="listing/column">
    <xsl:variable name="rising" select="../@sort = @name"/>
    <xsl:variable name="falling" select="../@sort = concat('-', @name)"/>
    <!-- Numbers start with the largest. -->
    <xsl:variable name="sign" select="substring('-', 1, number($rising or (@unit and not($falling))))"/>
    <th scope="col">
      <xsl:if test="@unit"><xsl:attribute name="class">number</xsl:attribute></xsl:if>
      <xsl:if test="$rising"><xsl:attribute name="aria-sort">ascending</xsl:attribute></xsl:if>
      <xsl:if test="$falling"><xsl:attribute name="aria-sort">descending</xsl:attribute></xsl:if>
      <a href="{../@address}sort={$sign}{@name}"><xsl:value-of select="@title"/></a>
      <xsl:if test="@unit != ''"><small><xsl:value-of select="concat(' ', @unit)"/></small></xsl:if>
    </th>
  </xsl:template>

  <xsl:template match="listing" mode="pager">
    <xsl:variable name="sorted" select="concat(@address, 'sort=', @sort)"/>
    <div class="foot">
      <span>
        <xsl:if test="@first > 1 or @last &lt; @total">
          <xsl:value-of select="concat(format-number(@first, '#,##0'), '–', format-number(@last, '#,##0'), ' of ')"/>
        </xsl:if>
        <xsl:call-template name="counted">
          <xsl:with-param name="count" select="@total"/>
          <xsl:with-param name="noun">row</xsl:with-param>
        </xsl:call-template>
      </span>
      <xsl:call-template name="hidden-note"/>
      <xsl:if test="@page > 1"><a rel="prev" href="{$sorted}&amp;page={@page - 1}">← Previous</a></xsl:if>
      <xsl:if test="@last &lt; @total"><a rel="next" href="{$sorted}&amp;page={@page + 1}">Next →</a></xsl:if>
      <a class="more" href="{$sorted}&amp;format=csv" download="{@of}.csv">CSV</a>
      <a href="{$sorted}&amp;page={@page}&amp;format=xml" download="{@of}.xml">XML</a>
    </div>
  </xsl:template>

  <!-- The table's filters and its order, but for those named, as a query that ends in an ampersand. A control
       that changes one part of the view carries the rest along with this, or with the fields below. -->
  <xsl:template match="listing" mode="query">
    <xsl:param name="without"/>
    <xsl:for-each select="filter[not(contains(concat(' format ', $without, ' '), concat(' ', @name, ' ')))]">
      <xsl:value-of select="concat(kbn:url(@name), '=', kbn:url(@value), '&amp;')"/>
    </xsl:for-each>
    <xsl:value-of select="concat('sort=', @sort, '&amp;')"/>
  </xsl:template>

  <xsl:template match="listing" mode="fields">
    <xsl:param name="without"/>
    <xsl:for-each select="filter[not(contains(concat(' format ', $without, ' '), concat(' ', @name, ' ')))]">
      <input type="hidden" name="{@name}" value="{@value}"/>
    </xsl:for-each>
    <input type="hidden" name="sort" value="{@sort}"/>
  </xsl:template>

  <!-- Shows the same table for another broker. -->
  <xsl:template name="broker-form">
    <form class="controls" action="{listing/@of}" autocomplete="off">
      <xsl:apply-templates select="listing" mode="fields"><xsl:with-param name="without">from</xsl:with-param></xsl:apply-templates>
      <input name="from" list="brokers" placeholder="Another broker" aria-label="Broker" required=""/>
      <button>Show</button>
      <xsl:apply-templates select="choices"/>
    </form>
  </xsl:template>

  <!-- One of several views of the same thing. -->
  <xsl:template name="choice">
    <xsl:param name="href"/>
    <xsl:param name="current"/>
    <xsl:param name="label"/>
    <a href="{$href}">
      <xsl:if test="$current"><xsl:attribute name="aria-current">true</xsl:attribute></xsl:if>
      <xsl:value-of select="$label"/>
    </a>
  </xsl:template>

</xsl:stylesheet>
