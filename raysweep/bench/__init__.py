"""Times the engine beside other ways of training the same model, all in one run."""
