# What each release's backup holds, besides the demo tenant, a key, some calls and a replaced file.
sources:
  probe: {kind: probe, address: "a:${PORT}", token: "${TOKEN}", tools: {leak: {does: leak}}}
  billing:
    kind: http
    base_url: https://billing.example.com
    headers: {Authorization: "Bearer ${TOKEN}"}
    tools:
      get_invoice:
        description: Look up one invoice.
        path: /invoices/{id}
        input_schema: {type: object, properties: {id: {type: string}, team: {type: string}}, required: [id]}
tenants:
  acme:
    name: Acme
    daily_quota: 1000
    roots:
      notes: {writable: true}
    tools: [basics/*, files/*, probe/*, billing/*]
    approval: [files/delete_file]
    grants:
      billing/get_invoice: {name: invoice, fixed_arguments: {team: sales}}
