openapi: 3.0.3
info: {title: Shop, version: 1}
servers:
  - url: /{version}
    variables: {version: {default: v2}}
paths:
  /orders:
    get:
      operationId: listOrders
      summary: List orders.
      tags: [orders]
      parameters:
        - {name: StartTime<, in: query, schema: {type: string}}
        - {name: "ids[]", in: query, schema: {type: array, items: {type: integer}}}
        - {name: $filter, in: query, style: deepObject, schema: {type: object}}
        - {name: country, in: query, schema: {type: string, nullable: true, enum: [NO, SE]}}
        - {name: shop_pass, in: query, required: true, schema: {type: string}}
        - {name: Authorization, in: header, schema: {type: string}}
        - {name: page_token, in: cookie, schema: {type: string}}
      responses:
        200: {description: Orders, content: {application/xml: {}, application/json: {}}}
  /orders/{id}:
    parameters:
      - {name: id, in: path, required: true, schema: {type: integer, minimum: 0, exclusiveMinimum: true}}
    put:
      operationId: replaceOrder
      tags: [orders]
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Order"}}}
    delete:
      tags: [orders]
  /notes:
    post:
      operationId: addNote
      tags: [notes]
      requestBody:
        content:
          application/x-www-form-urlencoded:
            schema: {properties: {text: {type: string}, labels: {type: array, items: {type: string}}}}
            encoding: {labels: {style: pipeDelimited}}
    put:
      operationId: replaceNotes
      tags: [notes]
      requestBody:
        content: {application/json: {schema: {$ref: "other.yaml#/Notes"}}}
components:
  securitySchemes:
    pass: {type: apiKey, in: query, name: shop_pass}
  schemas:
    Record:
      required: [id, created]
      properties: {id: {type: string}, created: {type: string, readOnly: true}}
    Order:
      allOf:
        - $ref: "#/components/schemas/Record"
        - properties:
            status: {type: string, nullable: true, enum: [open, paid]}
            parts: {type: array, items: {$ref: "#/components/schemas/Order"}}
