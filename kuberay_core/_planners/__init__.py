"""The decisions. Every function here is pure: a snapshot in, values out."""
