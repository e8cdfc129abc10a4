"""One module for each resource of the API. `toolhub.api.operations` says how to write one."""
