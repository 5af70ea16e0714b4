"""What the console shows, answered from watched objects with the same functions that the commands use."""
