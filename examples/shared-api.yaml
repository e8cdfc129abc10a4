# Two teams share one HTTP API, and each reaches only its own account.
#
#   BILLING_TOKEN=... toolhub apply examples/shared-api.yaml
sources:
  billing:
    kind: http
    base_url: https://billing.example
    headers: {Authorization: "Bearer ${BILLING_TOKEN}"}
    tools:
      list_invoices:
        description: List the account's invoices, newest first.
        method: GET
        path: /accounts/{account}/invoices
        input_schema:
          type: object
          properties:
            account: {type: string}
            since: {type: string, format: date, examples: [2026-01-31]}
          required: [account]

tenants:
  north:
    tools: [basics/calculate, billing/list_invoices]
    grants:
      billing/list_invoices:
        fixed_arguments: {account: north}   # the model neither sees nor overrides this
  south:
    rate_limit: 600/minute
    tools: [billing/list_invoices]
    grants:
      billing/list_invoices:
        name: our_invoices
        rate_limit: 10/minute
        fixed_arguments: {account: south}
