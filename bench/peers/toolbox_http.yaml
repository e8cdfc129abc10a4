sources:
  billing:
    kind: http
    baseUrl: ${SERVICE_URL}
    allowPrivateNetworks: true
tools:
  get_invoice:
    kind: http
    source: billing
    description: Look up one invoice.
    method: GET
    path: /invoices/{{.id}}
    pathParams: [{name: id, type: string, description: Its number.}]
    queryParams: [{name: expand, type: string, description: What to include.}]
  list_invoices:
    kind: http
    source: billing
    description: List the invoices.
    method: GET
    path: /list
  export_invoices:
    kind: http
    source: billing
    description: List ten times as many.
    method: GET
    path: /list-all
  add_invoice:
    kind: http
    source: billing
    description: Add an invoice.
    method: POST
    path: /invoices
    headers: {Content-Type: application/json}
    requestBody: '{"customer": {{json .customer}}, "total": {{.total}}}'
    bodyParams:
      - {name: customer, type: string, description: Who pays.}
      - {name: total, type: integer, description: In cents.}
