"""One module for each screen. Screens wire sources to widgets and keys to actions."""
