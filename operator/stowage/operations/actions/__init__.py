"""The changes that the console can make. Each is planned first, and runs only on the state that was planned on."""
