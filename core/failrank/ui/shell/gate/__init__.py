"""What stands between the network and the app: the guard, its tickets and the two ways to sign in."""
