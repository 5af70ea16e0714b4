"""The web page that `stowage ui` serves."""
