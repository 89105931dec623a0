"""The lassoflow command. What is slow to import loads only when a command needs it."""
