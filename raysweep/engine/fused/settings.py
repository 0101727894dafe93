"""Launch settings."""


def launch_settings(width, capability):
    u = min(width, 128)
    return {
        "x": {"save": 1},
        "embedding_forward": {"num_warps": 8},
        "embedding_update": {"UNITS": 64, "num_warps": 4, "num_stages": 3},
        "attention_forward": {"num_warps": 4, "num_stages": 2},
        "attention_backward": {"SPLIT": 0, "num_warps": 4, "num_stages": 2},
        "linear_backward": {"ROWS": 128, "UNITS": 64, "num_warps": 8, "num_stages": 2},
        "linear_update": {"UNITS": u, "num_warps": u // 16, "num_stages": 3},
        "feedforward_forward": {"ROWS": 64, "UNITS": 32, "num_warps": 4, "num_stages": 3},
        "feedforward_backward": {"ROWS": 64, "UNITS": 64, "num_warps": 4, "num_stages": 2},
        "feedforward_update": {"UNITS": 64, "num_warps": 4, "num_stages": 2},
        "norm_forward": {"num_warps": 4},
        "norm_backward": {"num_warps": 4},
        "sums_update": {"num_warps": 4},
        "output_score": {"ROWS": 128, "UNITS": 64, "num_warps": 8, "num_stages": 2},
        "output_loss": {"ROWS": 128, "UNITS": 64, "num_warps": 8, "num_stages": 2},
        "output_update": {"UNITS": 64, "num_warps": 4, "num_stages": 3},
    }
