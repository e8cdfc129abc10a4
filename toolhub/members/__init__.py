"""The members' site, under /me/. People log in here, connect their hosts and keep their own keys and credentials."""
