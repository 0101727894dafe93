"""The summary as people read it: sentences, tables, figures and one page."""
