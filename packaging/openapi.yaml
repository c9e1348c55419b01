openapi: 3.0.3
info:
  title: KBN aggregator
  version: "1"
  description: docs/api.md describes the documents. Each operation's x-role is the least role that may use it.
servers: [{url: "http://127.0.0.1:8460"}]
security: [{token: []}]

paths:
  /api/v1/reports:
    post:
      operationId: postReports
      summary: Take a report, or several
      x-role: broker
      requestBody:
        required: true
        description: report.xsd describes it
        content: {application/xml: {schema: {type: string}}}
      responses:
        "204": {description: Done}
        default: {$ref: "#/components/responses/error"}
  /api/v1:
    get:
      operationId: getIndex
      summary: List every route
      x-role: any
      parameters:
        - {$ref: "#/components/parameters/format"}
      responses:
        "200":
          description: The document <api>
          content: {application/xml: {schema: {type: object, xml: {name: api}}}, application/json: {}}
        default: {$ref: "#/components/responses/error"}
  /api/v1/status:
    get:
      operationId: getStatus
      summary: Count brokers, links and alerts
      x-role: viewer
      parameters:
        - {$ref: "#/components/parameters/format"}
      responses:
        "200":
          description: The document <status>
          content: {application/xml: {schema: {type: object, xml: {name: status}}}, application/json: {}}
        default: {$ref: "#/components/responses/error"}
  /api/v1/network:
    get:
      operationId: getNetwork
      summary: Get the network document, which network.xsd describes
      x-role: viewer
      parameters:
        - {$ref: "#/components/parameters/format"}
      responses:
        "200":
          description: The document <network>
          content: {application/xml: {schema: {type: object, xml: {name: network}}}, application/json: {}}
        default: {$ref: "#/components/responses/error"}
  /api/v1/query:
    get:
      operationId: getQuery
      summary: Ask the network document
      x-role: viewer
      parameters:
        - {name: xpath, in: query, required: true, schema: {type: string}, description: "An XPath 1.0 expression on the network document"}
        - {$ref: "#/components/parameters/format"}
      responses:
        "200":
          description: The document <result>
          content: {application/xml: {schema: {type: object, xml: {name: result}}}, application/json: {}}
        default: {$ref: "#/components/responses/error"}
  /api/v1/alerts:
    get:
      operationId: getAlerts
      summary: List firing and pending alerts
      x-role: viewer
      parameters:
        - {$ref: "#/components/parameters/format"}
      responses:
        "200":
          description: The document <alerts>
          content: {application/xml: {schema: {type: object, xml: {name: alerts}}}, application/json: {}}
        default: {$ref: "#/components/responses/error"}
  /api/v1/incidents:
    get:
      operationId: getIncidents
      summary: List the open incidents, those of a range, or one
      x-role: viewer
      parameters:
        - {name: start, in: query, schema: {type: string}, description: "RFC 3339"}
        - {name: end, in: query, schema: {type: string}, description: "RFC 3339"}
        - {name: id, in: query, schema: {type: string}, description: "Of one incident"}
        - {name: alert, in: query, schema: {type: string}, description: "The id of one of its alerts"}
        - {name: at, in: query, schema: {type: string}, description: "When it had that alert, in RFC 3339"}
        - {$ref: "#/components/parameters/format"}
      responses:
        "200":
          description: The document <incidents>
          content: {application/xml: {schema: {type: object, xml: {name: incidents}}}, application/json: {}}
        default: {$ref: "#/components/responses/error"}
  /api/v1/acknowledgements:
    post:
      operationId: postAcknowledgements
      summary: Acknowledge an open incident
      x-role: operator
      requestBody:
        required: true
        content:
          application/x-www-form-urlencoded:
            schema:
              type: object
              required: [id]
              properties:
                id: {type: string, description: "Of the incident"}
                comment: {type: string}
                version: {type: string, description: "The incident's, as it was seen"}
      responses:
        "204": {description: Done}
        default: {$ref: "#/components/responses/error"}
    delete:
      operationId: deleteAcknowledgements
      summary: Take an acknowledgement back
      x-role: operator
      parameters:
        - {name: id, in: query, required: true, schema: {type: string}, description: "Of the incident"}
      responses:
        "204": {description: Done}
        default: {$ref: "#/components/responses/error"}
  /api/v1/routes:
    get:
      operationId: getRoutes
      summary: Get one broker's routing table; without from, all of them in <tables>
      x-role: any
      parameters:
        - {name: from, in: query, schema: {type: string}, description: "A broker"}
        - {$ref: "#/components/parameters/format"}
      responses:
        "200":
          description: The document <routes>
          content: {application/xml: {schema: {type: object, xml: {name: routes}}}, application/json: {}}
        default: {$ref: "#/components/responses/error"}
  /api/v1/why:
    get:
      operationId: getWhy
      summary: Explain a route
      x-role: viewer
      parameters:
        - {name: from, in: query, required: true, schema: {type: string}, description: "A broker"}
        - {name: to, in: query, required: true, schema: {type: string}, description: "A broker"}
        - {$ref: "#/components/parameters/format"}
      responses:
        "200":
          description: The document <explanation>
          content: {application/xml: {schema: {type: object, xml: {name: explanation}}}, application/json: {}}
        default: {$ref: "#/components/responses/error"}
  /api/v1/path:
    get:
      operationId: getPath
      summary: Show a link's IP hops, now and before, and the first bad one
      x-role: viewer
      parameters:
        - {name: from, in: query, required: true, schema: {type: string}, description: "A broker"}
        - {name: to, in: query, required: true, schema: {type: string}, description: "The link's far end"}
        - {name: name, in: query, schema: {type: string}, description: "The name of a parallel link"}
        - {$ref: "#/components/parameters/format"}
      responses:
        "200":
          description: The document <path>
          content: {application/xml: {schema: {type: object, xml: {name: path}}}, application/json: {}}
        default: {$ref: "#/components/responses/error"}
  /api/v1/routers:
    get:
      operationId: getRouters
      summary: List the routers, with their counters and the causes of their troubles
      x-role: viewer
      parameters:
        - {$ref: "#/components/parameters/format"}
      responses:
        "200":
          description: The document <routers>
          content: {application/xml: {schema: {type: object, xml: {name: routers}}}, application/json: {}}
        default: {$ref: "#/components/responses/error"}
    post:
      operationId: postRouters
      summary: Take a router's status
      x-role: broker
      requestBody:
        required: true
        description: A router element, with a trouble element for the cause of each trouble
        content: {application/xml: {schema: {type: string}}}
      responses:
        "204": {description: Done}
        default: {$ref: "#/components/responses/error"}
  /api/v1/flows:
    get:
      operationId: getFlows
      summary: List the flows of the mesh file, with their counts, rates and trouble
      x-role: viewer
      parameters:
        - {name: broker, in: query, description: "Only this broker's flows, with its router's counts", schema: {type: string}}
        - {$ref: "#/components/parameters/format"}
      responses:
        "200":
          description: The document <flows>
          content: {application/xml: {schema: {type: object, xml: {name: flows}}}, application/json: {}}
        default: {$ref: "#/components/responses/error"}
  /api/v1/backlog:
    get:
      operationId: getBacklog
      summary: List the messages that wait in the routers, by origin and final destination
      x-role: viewer
      parameters:
        - {name: from, in: query, description: Only those that wait at this site, schema: {type: string}}
        - {name: to, in: query, description: Only those for this site, schema: {type: string}}
        - {$ref: "#/components/parameters/format"}
      responses:
        "200":
          description: The document <backlog>
          content: {application/xml: {schema: {type: object, xml: {name: backlog}}}, application/json: {}}
        default: {$ref: "#/components/responses/error"}
  /api/v1/demand:
    post:
      operationId: postDemand
      summary: Take a router's subscriptions and rates, and give the channels
      x-role: broker
      requestBody:
        required: true
        description: See docs/channels.md
        content: {application/json: {schema: {type: object}}}
      responses:
        "200": {description: The answer, content: {application/json: {}}}
        default: {$ref: "#/components/responses/error"}
  /api/v1/map:
    get:
      operationId: getMap
      summary: Get one version of all costs, pins, drains and next hops
      x-role: broker
      parameters:
        - {$ref: "#/components/parameters/format"}
      responses:
        "200":
          description: The document <map>
          content: {application/xml: {schema: {type: object, xml: {name: map}}}, application/json: {}}
        default: {$ref: "#/components/responses/error"}
  /api/v1/history:
    get:
      operationId: getHistory
      summary: Get a link's or a broker's samples, oldest first
      x-role: viewer
      parameters:
        - {name: from, in: query, schema: {type: string}, description: "A broker"}
        - {name: to, in: query, schema: {type: string}, description: "A broker"}
        - {name: broker, in: query, schema: {type: string}, description: "In place of from and to, for its own values"}
        - {name: name, in: query, schema: {type: string}, description: "Of a parallel link"}
        - {name: kind, in: query, schema: {type: string}, description: "broker or client"}
        - {name: start, in: query, schema: {type: string}, description: "RFC 3339"}
        - {name: end, in: query, schema: {type: string}, description: "RFC 3339"}
        - {name: step, in: query, schema: {type: string}, description: "A duration, such as 5m"}
        - {$ref: "#/components/parameters/format"}
      responses:
        "200":
          description: The document <history>
          content: {application/xml: {schema: {type: object, xml: {name: history}}}, application/json: {}}
        default: {$ref: "#/components/responses/error"}
  /api/v1/availability:
    get:
      operationId: getAvailability
      summary: Get time up, outages, round trips and loss over a range, by link or by label
      x-role: viewer
      parameters:
        - {name: start, in: query, schema: {type: string}, description: "RFC 3339"}
        - {name: end, in: query, schema: {type: string}, description: "RFC 3339; it is not included"}
        - {name: range, in: query, schema: {type: string}, description: "A duration before the end; 30d by default"}
        - {name: month, in: query, schema: {type: string}, description: "In place of those: last, this, or one such as 2026-03, by UTC"}
        - {name: by, in: query, schema: {type: string}, description: "A label, or from, to or name"}
        - {name: from, in: query, schema: {type: string}, description: "Only the links from this broker"}
        - {name: to, in: query, schema: {type: string}, description: "Only the links to this broker"}
        - {name: outages, in: query, schema: {type: string}, description: "true lists the outages instead"}
        - {$ref: "#/components/parameters/format"}
      responses:
        "200":
          description: The document <availability>
          content: {application/xml: {schema: {type: object, xml: {name: availability}}}, application/json: {}, text/csv: {}}
        default: {$ref: "#/components/responses/error"}
  /api/v1/events:
    get:
      operationId: getEvents
      summary: Follow alerts, reroutes and changed paths; Last-Event-ID resumes
      x-role: any
      parameters:
        - {name: broker, in: query, schema: {type: string}, description: "Only this broker's"}
        - {name: actions, in: query, schema: {type: string}, description: "true adds what people did"}
        - {name: firing, in: query, schema: {type: string}, description: "true adds the event that lists all firing alerts"}
        - {name: failover, in: query, schema: {type: string}, description: "true for a reader that has another aggregator to go to"}
      responses:
        "200": {description: The answer, content: {text/event-stream: {}}}
        default: {$ref: "#/components/responses/error"}
  /api/v1/triples:
    get:
      operationId: getTriples
      summary: Read the stream that patterns read, as timed N-Triples; for an account without limits
      x-role: viewer
      responses:
        "200": {description: The answer, content: {text/plain: {}}}
        default: {$ref: "#/components/responses/error"}
  /api/v1/triples/background:
    get:
      operationId: getTriplesBackground
      summary: Read the patterns' ontology and the labels; for an account without limits
      x-role: viewer
      responses:
        "200": {description: The answer, content: {text/turtle: {}}}
        default: {$ref: "#/components/responses/error"}
  /api/v1/overrides:
    get:
      operationId: getOverrides
      summary: List silences, drains and pins
      x-role: viewer
      parameters:
        - {$ref: "#/components/parameters/format"}
      responses:
        "200":
          description: The document <overrides>
          content: {application/xml: {schema: {type: object, xml: {name: overrides}}}, application/json: {}}
        default: {$ref: "#/components/responses/error"}
    post:
      operationId: postOverrides
      summary: Silence, drain or pin
      x-role: operator
      parameters:
        - {$ref: "#/components/parameters/format"}
      requestBody:
        required: true
        content:
          application/x-www-form-urlencoded:
            schema:
              type: object
              required: [kind]
              properties:
                kind: {type: string}
                from: {type: string}
                to: {type: string}
                name: {type: string}
                rule: {type: string}
                next: {type: string}
                about: {type: string}
                for: {type: string}
                comment: {type: string}
                both: {type: string, description: "With on, a link is drained in both directions"}
                version: {type: string, description: "The version to replace, or none; any other gets 409"}
      responses:
        "200":
          description: The document <override>
          content: {application/xml: {schema: {type: object, xml: {name: override}}}, application/json: {}}
        default: {$ref: "#/components/responses/error"}
    delete:
      operationId: deleteOverrides
      summary: Lift one
      x-role: operator
      parameters:
        - {name: id, in: query, required: true, schema: {type: string}, description: "An override's id"}
        - {name: version, in: query, schema: {type: string}, description: "If it has another version, the answer is 409"}
      responses:
        "204": {description: Done}
        default: {$ref: "#/components/responses/error"}
  /api/v1/rules:
    get:
      operationId: getRules
      summary: List the rules
      x-role: viewer
      parameters:
        - {$ref: "#/components/parameters/format"}
      responses:
        "200":
          description: The document <rules>
          content: {application/xml: {schema: {type: object, xml: {name: rules}}}, application/json: {}}
        default: {$ref: "#/components/responses/error"}
    post:
      operationId: postRules
      summary: Save a rule
      x-role: admin
      requestBody:
        required: true
        content:
          application/x-www-form-urlencoded:
            schema:
              type: object
              required: [name, when]
              properties:
                name: {type: string}
                when: {type: string}
                clear: {type: string}
                for: {type: string}
                severity: {type: string}
                action: {type: string}
                summary: {type: string}
                labels: {type: string, description: "Such as team=network, tier=1"}
                runbook: {type: string, description: "A URL"}
                version: {type: string, description: "The version to replace, or none; any other gets 409"}
      responses:
        "204": {description: Done}
        default: {$ref: "#/components/responses/error"}
    delete:
      operationId: deleteRules
      summary: Delete a saved rule
      x-role: admin
      parameters:
        - {name: name, in: query, required: true, schema: {type: string}, description: "Its name"}
      responses:
        "204": {description: Done}
        default: {$ref: "#/components/responses/error"}
  /api/v1/backtest:
    get:
      operationId: getBacktest
      summary: Run a rule over history
      x-role: operator
      parameters:
        - {name: rule, in: query, schema: {type: string}, description: "A rule's name"}
        - {name: when, in: query, schema: {type: string}, description: "XPath that selects what is wrong"}
        - {name: clear, in: query, schema: {type: string}, description: "XPath that ends the alert"}
        - {name: for, in: query, schema: {type: string}, description: "A duration, such as 90s"}
        - {name: start, in: query, schema: {type: string}, description: "RFC 3339"}
        - {name: end, in: query, schema: {type: string}, description: "RFC 3339"}
        - {$ref: "#/components/parameters/format"}
      responses:
        "200":
          description: The document <backtest>
          content: {application/xml: {schema: {type: object, xml: {name: backtest}}}, application/json: {}}
        default: {$ref: "#/components/responses/error"}
  /api/v1/brokers:
    delete:
      operationId: deleteBrokers
      summary: Forget a broker that is gone
      x-role: admin
      parameters:
        - {name: name, in: query, required: true, schema: {type: string}, description: "Its name"}
        - {name: only_if_silent, in: query, schema: {type: boolean}, description: "Refuse it if the broker reports"}
      responses:
        "204": {description: Done}
        default: {$ref: "#/components/responses/error"}
  /api/v1/tokens:
    get:
      operationId: getTokens
      summary: List the tokens
      x-role: admin
      parameters:
        - {$ref: "#/components/parameters/format"}
      responses:
        "200":
          description: The document <tokens>
          content: {application/xml: {schema: {type: object, xml: {name: tokens}}}, application/json: {}}
        default: {$ref: "#/components/responses/error"}
    post:
      operationId: postTokens
      summary: Create a token; its secret is shown only now
      x-role: admin
      parameters:
        - {$ref: "#/components/parameters/format"}
      requestBody:
        required: true
        content:
          application/x-www-form-urlencoded:
            schema:
              type: object
              required: [name, role]
              properties:
                name: {type: string}
                role: {type: string}
                brokers: {type: array, items: {type: string}}
                metrics: {type: array, items: {type: string}}
      responses:
        "200":
          description: The document <token>
          content: {application/xml: {schema: {type: object, xml: {name: token}}}, application/json: {}}
        default: {$ref: "#/components/responses/error"}
    put:
      operationId: putTokens
      summary: Replace a token's role and limits
      x-role: admin
      parameters:
        - {$ref: "#/components/parameters/format"}
      requestBody:
        required: true
        content:
          application/x-www-form-urlencoded:
            schema:
              type: object
              required: [name, role]
              properties:
                name: {type: string}
                role: {type: string}
                brokers: {type: array, items: {type: string}}
                metrics: {type: array, items: {type: string}}
      responses:
        "200":
          description: The document <token>
          content: {application/xml: {schema: {type: object, xml: {name: token}}}, application/json: {}}
        default: {$ref: "#/components/responses/error"}
    delete:
      operationId: deleteTokens
      summary: Delete a token
      x-role: admin
      parameters:
        - {name: name, in: query, required: true, schema: {type: string}, description: "Its name"}
      responses:
        "204": {description: Done}
        default: {$ref: "#/components/responses/error"}
  /api/v1/users:
    get:
      operationId: getUsers
      summary: List the users
      x-role: admin
      parameters:
        - {$ref: "#/components/parameters/format"}
      responses:
        "200":
          description: The document <users>
          content: {application/xml: {schema: {type: object, xml: {name: users}}}, application/json: {}}
        default: {$ref: "#/components/responses/error"}
    post:
      operationId: postUsers
      summary: Create a user
      x-role: admin
      parameters:
        - {$ref: "#/components/parameters/format"}
      requestBody:
        required: true
        content:
          application/x-www-form-urlencoded:
            schema:
              type: object
              required: [name, role]
              properties:
                name: {type: string}
                role: {type: string}
                brokers: {type: array, items: {type: string}}
                metrics: {type: array, items: {type: string}}
                password: {type: string}
      responses:
        "200":
          description: The document <user>
          content: {application/xml: {schema: {type: object, xml: {name: user}}}, application/json: {}}
        default: {$ref: "#/components/responses/error"}
    put:
      operationId: putUsers
      summary: Replace a user's role and limits
      x-role: admin
      parameters:
        - {$ref: "#/components/parameters/format"}
      requestBody:
        required: true
        content:
          application/x-www-form-urlencoded:
            schema:
              type: object
              required: [name, role]
              properties:
                name: {type: string}
                role: {type: string}
                brokers: {type: array, items: {type: string}}
                metrics: {type: array, items: {type: string}}
      responses:
        "200":
          description: The document <user>
          content: {application/xml: {schema: {type: object, xml: {name: user}}}, application/json: {}}
        default: {$ref: "#/components/responses/error"}
    delete:
      operationId: deleteUsers
      summary: Delete a user
      x-role: admin
      parameters:
        - {name: name, in: query, required: true, schema: {type: string}, description: "Its name"}
      responses:
        "204": {description: Done}
        default: {$ref: "#/components/responses/error"}
  /api/v1/users/password:
    post:
      operationId: postUsersPassword
      summary: Set a password
      x-role: viewer
      parameters:
        - {$ref: "#/components/parameters/format"}
      requestBody:
        required: true
        content:
          application/x-www-form-urlencoded:
            schema:
              type: object
              required: [name, password]
              properties:
                name: {type: string}
                password: {type: string}
                current_password: {type: string}
      responses:
        "200":
          description: The document <user>
          content: {application/xml: {schema: {type: object, xml: {name: user}}}, application/json: {}}
        default: {$ref: "#/components/responses/error"}
  /api/v1/peer:
    post:
      operationId: postPeer
      summary: Exchange changed settings with the other aggregator of a pair
      x-role: peer
      requestBody:
        required: true
        description: Only aggregators send it
        content: {application/json: {schema: {type: object}}}
      responses:
        "200": {description: The answer, content: {application/json: {}}}
        default: {$ref: "#/components/responses/error"}
  /metrics:
    get:
      operationId: getMetrics
      summary: Get Prometheus metrics
      x-role: viewer
      parameters:
        - {name: clients, in: query, schema: {type: string}, description: "true adds client links"}
        - {name: links, in: query, schema: {type: string}, description: "false leaves out the series of links"}
      responses:
        "200": {description: The answer, content: {text/plain: {}}}
        default: {$ref: "#/components/responses/error"}
  /healthz:
    get:
      operationId: getHealthz
      summary: Say ok, or answer 503 while the store cannot write
      x-role: anyone
      security: []
      responses:
        "200": {description: The answer, content: {text/plain: {}}}
        default: {$ref: "#/components/responses/error"}

components:
  securitySchemes:
    token: {type: http, scheme: bearer}
  parameters:
    format: {name: format, in: query, schema: {type: string}, description: "xml (the default) or json; for history also csv"}
  schemas:
    error:
      type: object
      xml: {name: error}
      properties:
        status: {type: integer, xml: {attribute: true}}
        message: {type: string, xml: {attribute: true}}
  responses:
    error:
      description: The request has failed. 429 and 503 come with Retry-After.
      content:
        application/xml: {schema: {$ref: "#/components/schemas/error"}}
        application/json: {schema: {$ref: "#/components/schemas/error"}}
