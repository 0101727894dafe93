"""Corpora: users' files, splits, the vocabulary and the download."""
