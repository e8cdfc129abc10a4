"""Every write of configuration goes through a service, which authorises it, checks it, saves it and records it."""
