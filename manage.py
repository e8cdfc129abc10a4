#!/usr/bin/env python
"""The `toolhub` command, under the name that Django projects use."""

from toolhub_site.cli import main

if __name__ == "__main__":
    main()
