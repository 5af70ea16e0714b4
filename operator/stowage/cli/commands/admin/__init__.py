"""The commands that install and run Stowage itself."""
