"""Reads raw rows once, and keeps them on disk by split."""
