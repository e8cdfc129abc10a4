"""Guards stand between a tool and the machine: sandboxed paths, outbound connections, child processes and secrets."""
