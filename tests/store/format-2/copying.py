# The digest of this file is in a stored trial's id, so it must not change.
class Copying:
    def __init__(self, data, settings, seed, device):
        pass

    def train(self, steps):
        pass

    def predict(self, sentences, language):
        return sentences

    def save(self, folder):
        (folder / "state").write_text("none")

    def load(self, folder):
        pass
