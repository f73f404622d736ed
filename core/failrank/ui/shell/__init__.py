"""What the pages share: the server, the session, sign-in and widgets."""
