"""The stages of update-online, and the state that they keep between runs."""
