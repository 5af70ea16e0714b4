"""The read-only web page that `stowage ui` serves."""
