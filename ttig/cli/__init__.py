"""The `ttig` command. Each handler imports what it needs when called, so that --help is instant."""
