<?xml version="1.0" encoding="UTF-8"?>
<!-- The frame around every page. -->
<xsl:stylesheet version="1.0" xmlns:xsl="http://www.w3.org/1999/XSL/Transform" xmlns:kbn="urn:kbn:portal"
                exclude-result-prefixes="kbn">
  <xsl:template match="/page">
    <html lang="en"><body><h1><xsl:value-of select="@title"/></h1></body></html>
  </xsl:template>
</xsl:stylesheet>
