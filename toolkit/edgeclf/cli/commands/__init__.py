"""One module a command, named after it. Each imports its API only when it runs."""
