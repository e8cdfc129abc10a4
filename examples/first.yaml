# One team that can read a folder and keep notes.
#
#   toolhub apply examples/first.yaml
#   toolhub key create acme
tenants:
  acme:
    name: Acme
    instructions: Search the examples before you answer.
    roots:
      examples: {path: .}       # relative paths start at this file
      notes: {writable: true}   # without a path, Toolhub makes the folder and keeps it
    tools: [basics/*, files/*]
