"""A sweep folder: its plan, corpus, results and checkpoints, on any pyarrow file system."""
