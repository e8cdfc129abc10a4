"""The admin's pages, one subject to a module. The package above says how to add one."""
