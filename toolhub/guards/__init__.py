"""Guards stand between a tool and the machine: sandboxed paths and secrets."""
